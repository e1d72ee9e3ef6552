"""Read edge lists into one graph. Memory holds each node's name once, and two numbers for each edge."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from w2vcli.errors import W2VError
from w2vcli.io.arrow import Ids, replace_bytes, to_string_array
from w2vcli.io.compression import open_chunk_stream
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.messages import Option
from w2vcli.readers.graphs.edge_lists import EdgeParser, read_edges
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import SEPARATOR_ESCAPES, Edges, Input, Source
from w2vcli.readers.statistics import ReadStatistics

_BIPARTITE_PREFIXES = "source:", "target:"
_MIN_EDGES_TO_CHECK, _MAX_ISOLATED_FRACTION = 20, 0.05
Weights = NDArray[np.float64]


class Graph(NamedTuple):
    """Edge `i` leads from `names[sources[i]]` to `names[targets[i]]`."""

    names: pa.StringArray
    sources: Ids
    targets: Ids
    weights: Weights | None


def read_graph(
    inputs: Iterable[Source], options: ReaderOptions, statistics: ReadStatistics, normalize: Callable[[str], str]
) -> Graph:
    """Return the union of the edges of `inputs`. Names that `normalize` makes equal are one node."""
    node_index, index_batches, weights = KeyIndex(pa.string()), [], []
    edge_count, bipartite_evidence = 0, ""
    batches = ((source, edges) for source in inputs for edges in _read_edges(source, options, statistics))
    for source, edges in batches:
        if not edge_count:
            may_have_header = source.read_edges is not None
        bipartite_evidence = bipartite_evidence or edges.bipartite_evidence
        batch_size = min(len(edges.sources), (options.limit or 2**63) - edge_count)
        sides = [edges.sources[:batch_size], edges.targets[:batch_size]]
        if options.bipartite:
            sides = [pc.binary_join_element_wise(*pair, "") for pair in zip(_BIPARTITE_PREFIXES, sides, strict=True)]
        index_batches.append([node_index.add(side) for side in sides])
        weights.append(edges.weights[:batch_size])
        if (edge_count := edge_count + batch_size) == options.limit:
            break
    if not edge_count:
        statistics.check_has_matches()
        hint = t"The first bad line: {statistics.first_bad_record}"
        raise W2VError(
            "The graph has no edges. Lines that start with # or % are comments.",
            hint if statistics.bad_record_count else "Put two nodes on each line.",
        )
    names, (sources, targets) = node_index.keys, np.concatenate(index_batches, axis=1)
    del node_index, index_batches
    if bipartite_evidence and options.bipartite is None:
        _check_sides_are_disjoint(names, sources, targets, bipartite_evidence)
    if may_have_header and options.header is None and "header" not in statistics.notes:
        _check_first_edge(names, sources, targets, statistics)
    nodes = to_string_array(list(map(normalize, names.to_pylist()))).dictionary_encode()
    order = pc.sort_indices(nodes.dictionary).to_numpy()  # by name, so that the order of the lines has no effect
    new_indices = np.argsort(order).astype(np.int32)[nodes.indices.to_numpy()]
    graph = Graph(nodes.dictionary.take(order), new_indices[sources], new_indices[targets], None)
    pa.default_memory_pool().release_unused()
    return graph._replace(weights=np.concatenate(weights)) if options.weights else graph


def _read_edges(source: Source, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[Edges]:
    if source.read_edges:
        yield from source.read_edges()
        return
    batches = (batch for batch in source.read() if batch.lines)
    if (first := next(batches, None)) and not first.is_tokenized:  # lines of text from Python or a plug-in
        stream = open_chunk_stream((batch.lines for batch in chain([first], batches)), source.name)
        yield from read_edges(Input(source.name, member=stream), options, statistics)
        return
    parser, first_number = EdgeParser(f"{source.name}, record", options, statistics), 1
    for batch in chain([first] if first else [], batches):
        lines = pc.split_pattern(pa.array([batch.lines.removesuffix(b"\n")]), b"\n").values
        indices = np.flatnonzero(pc.binary_length(lines).to_numpy())
        cells = pc.split_pattern(lines.take(indices), b" ")
        names = pc.utf8_trim_whitespace(replace_bytes(cells.values, map(reversed, SEPARATOR_ESCAPES)).view(pa.string()))
        yield parser.parse(pa.ListArray.from_arrays(cells.offsets, names), first_number + indices)
        first_number += len(lines)


def _check_sides_are_disjoint(names: pa.StringArray, sources: Ids, targets: Ids, evidence: str) -> None:
    is_source = np.zeros(len(names), bool)
    is_source[sources] = True
    if (is_shared := is_source[targets]).any():
        raise W2VError(
            f"{evidence}, and the id {names[targets[is_shared.argmax()]].as_py()!r} is on both sides.",
            t"Pass {Option('bipartite', True)} if it is two nodes, or {Option('bipartite', False)} if it is one.",
        )


def _check_first_edge(names: pa.StringArray, sources: Ids, targets: Ids, statistics: ReadStatistics) -> None:
    """Raise W2VError if the first edge is probably a header: it joins two words, and is one of few isolated edges."""
    source, target = sources[0], targets[0]
    description = f"{names[source].as_py()} to {names[target].as_py()}"
    if len(sources) <= _MIN_EDGES_TO_CHECK or re.search(r"\d", description):
        return
    is_incident = np.isin(sources, [source, target]) | np.isin(targets, [source, target])
    if ((sources[is_incident] != source) | (targets[is_incident] != target)).any():  # each file may repeat a header
        return
    degrees = np.bincount(sources, minlength=len(names)) + np.bincount(targets, minlength=len(names))
    is_leaf = degrees == 1
    cause = f"The first edge, {description}, meets no other, so it may be a header."
    if (is_leaf[sources] & is_leaf[targets]).mean() <= _MAX_ISOLATED_FRACTION:
        raise W2VError(cause, t"Pass {Option('header', True)} or {Option('header', False)}.")
    statistics.notes["first edge"] = t"Assumed that {description} is an edge. If not, pass {Option('header', True)}."
