"""Recommend items for each group of a log, or links for each node of a graph."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from w2vcli.config.validation import to_word_list
from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.loader import create_corpus_tokenizer, iter_token_blocks
from w2vcli.corpus.tokenization.corpus_tokenizer import CorpusTokenizer
from w2vcli.errors import UsageError, W2VError
from w2vcli.inference.keyed_vectors import NO_ROW
from w2vcli.inference.lookup import Word, to_word
from w2vcli.inference.prediction import Predictor
from w2vcli.io.arrow import to_string_array
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.messages import Option
from w2vcli.model.vector_math import make_slices
from w2vcli.readers.graphs.edges import read_graph
from w2vcli.readers.metadata import MetadataRequest
from w2vcli.search.ranking import RowIndices
from w2vcli.transitions.histories import Histories

SCHEMA = pa.schema(
    {"group": pa.string(), "rank": pa.int32(), "item": pa.string(), "score": pa.float32(), "is_fallback": pa.bool_()}
)
Words = Word | Iterable[Word] | None

_MAX_BATCH_GROUPS, _MAX_BATCH_RESULTS = 2**15, 2**19
_UNKNOWN_ROW = END_OF_RECORD - 1


class Recommender:
    """Makes the top `n` recommendations for each group of a corpus. See `Vectors.recommend` for the arguments."""

    def __init__(self, predictor: Predictor, n: int, among: Words, exclude: Words, allow_repeats: bool) -> None:
        self._keyed_vectors = keyed_vectors = predictor.output_vectors
        self._scorer, self._n, self._allow_repeats = predictor.next_item_scorer, n, allow_repeats
        self._items = to_string_array(keyed_vectors.words)
        self._item_index = KeyIndex.from_keys(self._items)
        self._candidates = keyed_vectors.select_candidates(None, among)
        if exclude is not None:
            rows = (keyed_vectors.lookup.find(to_word(word)) for word in to_word_list(exclude, minimum=0))
            self._candidates = np.setdiff1d(self._list_candidates(), [row for row in rows if row is not None])
            if not len(self._candidates):
                raise W2VError(t"{Option('exclude')} leaves no item to recommend.")
        self._batch_size = max(1, min(_MAX_BATCH_GROUPS, _MAX_BATCH_RESULTS // n))
        self._group_count = self._fallback_count = 0

    def iter_batches(self, corpus: Any, options: Mapping[str, Any]) -> Iterator[pa.RecordBatch]:
        """Return the recommendations for `corpus`, read with `options`, in batches with the columns of `SCHEMA`."""
        model = self._keyed_vectors.stored
        # A group's history spans its sessions, so `gap` does not split it.
        tokenizer = create_corpus_tokenizer(corpus, {**options, "gap": None}, model)
        if tokenizer.options.kind == "graph":
            if self._allow_repeats:
                raise UsageError(t"{Option('allow_repeats', True)} does not apply to a graph.", "Omit it.")
            return self._log_fallbacks(self._iter_link_batches(tokenizer))
        if tokenizer.options.kind == "text" and model.kind != "text":
            hint = t"Pass {Option('field')} and {Option('group_by')} for a log, or {Option('format', 'baskets')}."
            raise UsageError(
                "The options do not say how to read the corpus as items.",
                t"Pass {Option('format', 'edges')}." if model.kind == "graph" else hint,
            )
        if not tokenizer.options.group_by:
            tokenizer = create_corpus_tokenizer(corpus, options, model, metadata=MetadataRequest())
        return self._log_fallbacks(self._iter_log_batches(tokenizer))

    def _log_fallbacks(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield from batches
        if self._fallback_count:
            self._keyed_vectors.reporter.log_warning(
                f"Groups with no known item, which got the popular items: {self._fallback_count:,} of "
                f"{self._group_count:,}."
            )

    def _iter_log_batches(self, tokenizer: CorpusTokenizer) -> Iterator[pa.RecordBatch]:
        open_rows = np.empty(0, np.int32)  # of a record that continues in the next block
        for block in iter_token_blocks(tokenizer, self._keyed_vectors.reporter):
            rows = np.append(self._item_index.find(block.words, _UNKNOWN_ROW), np.int32(END_OF_RECORD)).take(block.ids)
            rows = np.append(open_rows, rows[rows != _UNKNOWN_ROW])
            ends = np.flatnonzero(rows == END_OF_RECORD)
            histories = Histories(rows[rows != END_OF_RECORD], np.append(0, ends - np.arange(len(ends))))
            open_rows = histories.rows[histories.offsets[-1] :]
            if not len(ends):
                continue
            assert block.metadata is not None
            keys = block.metadata.group_keys
            keys = pa.array(block.metadata.record_indices).cast(pa.string()) if keys is None else keys
            keys = pc.replace_substring(keys, "\0", "\t")
            for batch in make_slices(len(ends), self._batch_size):
                selected = histories.select(np.arange(len(ends))[batch])
                no_items = Histories(selected.rows[:0], np.zeros_like(selected.offsets))
                excluded = no_items if self._allow_repeats else selected
                yield self._recommend(keys[batch], selected, excluded, self._candidates)

    def _iter_link_batches(self, tokenizer: CorpusTokenizer) -> Iterator[pa.RecordBatch]:
        """A node's history is itself and its neighbours. If no node is both a source and a target, those are sides."""
        graph = read_graph(tokenizer.sources, tokenizer.options, tokenizer.statistics, tokenizer.rules.normalize)
        tokenizer.statistics.log_notes(self._keyed_vectors.reporter)
        node_count, node_rows = len(graph.names), self._item_index.find(graph.names, NO_ROW)
        known_nodes = np.flatnonzero(node_rows != NO_ROW)
        adjacency = csr_array((np.ones(len(graph.sources), bool), (graph.sources, graph.targets)), (node_count,) * 2)
        is_source, is_target = np.diff(adjacency.indptr) > 0, np.bincount(graph.targets, minlength=node_count) > 0
        if not tokenizer.options.directed:
            adjacency = adjacency + adjacency.T
        to_rows = csr_array(
            (np.ones(len(known_nodes), bool), (known_nodes, node_rows[known_nodes])), (node_count, len(self._items))
        )
        neighbourhoods = (adjacency + eye_array(node_count, dtype=bool, format="csr")) @ to_rows
        neighbourhoods.sort_indices()
        histories = Histories(neighbourhoods.indices.astype(np.int32), neighbourhoods.indptr.astype(np.int64))
        sides: list[tuple[Any, RowIndices | None]] = [(np.arange(node_count), self._candidates)]
        if tokenizer.options.bipartite is not False and not (is_source & is_target).any():
            sides = [
                (np.flatnonzero(is_side), np.intersect1d(self._list_candidates(), node_rows[~is_side]))
                for is_side in (is_source, is_target)[: 1 if tokenizer.options.directed else 2]
            ]
            if tokenizer.options.bipartite:  # the prefixes also give the side of the nodes that this graph lacks
                is_target_item = pc.starts_with(self._items, "target:").to_numpy(zero_copy_only=False)
                rows = self._list_candidates()
                candidates = rows[is_target_item[rows]], rows[~is_target_item[rows]]
                sides = [(nodes, side_rows) for (nodes, _), side_rows in zip(sides, candidates, strict=False)]
        if not len(known_nodes):
            raise W2VError("The model has no node of this graph.", t"Pass the {Option('bipartite')} of its training.")
        for nodes, side_rows in sides:
            for batch in make_slices(len(nodes) if side_rows is None or len(side_rows) else 0, self._batch_size):
                selected = histories.select(nodes[batch])
                values = (1 / selected.lengths.repeat(selected.lengths)).astype(np.float32)
                weights = csr_array((values, *selected), (len(selected.lengths), len(self._items)))
                yield self._recommend(graph.names.take(nodes[batch]), selected, selected, side_rows, weights)

    def _recommend(
        self,
        groups: pa.StringArray,
        histories: Histories,
        excluded: Histories,
        candidates: RowIndices | None,
        weights: csr_array | None = None,
    ) -> pa.RecordBatch:
        is_fallback = histories.lengths == 0
        width = min(self._n, len(self._items if candidates is None else candidates))
        rows, scores = np.empty((len(groups), width), np.int64), np.empty((len(groups), width), np.float32)
        if len(known := np.flatnonzero(~is_fallback)):
            weights = None if weights is None else weights[known]
            rows[known], scores[known] = self._scorer.rank_items(
                histories.select(known), width, candidates, excluded.select(known), weights
            )
        if is_fallback.any():
            rows[is_fallback], scores[is_fallback] = self._rank_popular_items(width, candidates)
        self._group_count += len(groups)
        self._fallback_count += int(is_fallback.sum())
        indices, ranks = (is_item := rows >= 0).nonzero()
        columns = (
            groups.take(indices),
            ranks + 1,
            self._items.take(rows[is_item]),
            scores[is_item],
            is_fallback[indices],
        )
        return pa.record_batch(list(columns), names=SCHEMA.names).cast(SCHEMA)

    def _rank_popular_items(self, count: int, candidates: RowIndices | None) -> tuple[RowIndices, NDArray[Any]]:
        """Return the `count` most frequent of `candidates`, and the logs of their relative frequencies."""
        counts = self._keyed_vectors.counts
        rows = np.arange(len(counts)) if candidates is None else candidates
        rows = rows[np.argsort(-counts[rows], kind="stable")[:count]]
        return rows, np.log((counts[rows] + 1) / (counts + 1).sum())

    def _list_candidates(self) -> RowIndices:
        return np.arange(len(self._items)) if self._candidates is None else self._candidates


def to_frame(batches: Iterable[pa.RecordBatch], corpus: Any, options: Mapping[str, Any]) -> Any:
    """Return `batches` as a frame of the library of `corpus` (pandas or Polars), or else as an Arrow table.

    If `corpus` is a frame with integer ids, `group` and `item` are integers too, so that the two frames can be joined.
    """
    table, library = pa.Table.from_batches(batches, SCHEMA), type(corpus).__module__.partition(".")[0]
    if library in ("pandas", "polars") or isinstance(corpus, pa.Table):
        for name, option in ("group", "group_by"), ("item", "field"):
            names = [] if options.get(option) is None else to_word_list(options[option])
            with suppress(pa.ArrowException, KeyError):  # the model may have other ids, and a column may be nested
                if len(names) == 1 and "int" in str(_get_column_type(corpus, names[0])).lower():
                    table = table.set_column(SCHEMA.names.index(name), name, table[name].cast(pa.int64()))
    if library == "polars":
        return type(corpus)(table)
    return table.to_pandas() if library == "pandas" else table


def _get_column_type(frame: Any, name: Any) -> Any:
    if isinstance(frame, pa.Table):
        return frame.schema.field(name).type
    return dict(zip(frame.columns, frame.dtypes, strict=True))[name]
