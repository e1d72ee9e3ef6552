"""Compute the data of a map: its points' texts, positions, neighbours and legends."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from w2vcli.analysis.clustering import Clustering, cluster_records, cluster_words
from w2vcli.analysis.points import iter_records, sample_records, select_words
from w2vcli.errors import W2VError
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.maps.layout import find_neighbours, project_points
from w2vcli.maps.legends import Legend, create_legend
from w2vcli.messages import Option
from w2vcli.model.weights import Floats
from w2vcli.progress import Reporter
from w2vcli.readers.metadata import list_values

MapData = dict[str, Any]
"""The JSON object that static/map.js reads. Each list has an item per point, except in `legends` and `regions`."""

_MAX_TEXT_CHARACTERS = 500
_LISTED_NEIGHBOUR_COUNT = 10
_COORDINATE_RANGE = 50_000
_POINT_NOUNS = {"text": "word", "events": "item", "graph": "node"}


def compute_word_map(keyed_vectors: KeyedVectors, n: int, k: int | None, word_labels: Mapping[str, str]) -> MapData:
    """Return the map of the `n` most frequent words, coloured by `word_labels` if there are any."""
    points, reporter, legends = select_words(keyed_vectors, n), keyed_vectors.reporter, []
    if word_labels:
        missing_count = len(word_labels.keys() - points.words)
        if missing_count == len(word_labels):
            raise W2VError(f"No labelled word is among the {n:,} most frequent.", t"Raise {Option('n')}.")
        if missing_count:
            reporter.log_warning(t"Labelled words not on the map: {missing_count:,}. Raise {Option('n')} to add them.")
        legends.append(create_legend("Label", [word_labels.get(word, "") for word in points.words]))
    noun = _POINT_NOUNS[keyed_vectors.model.kind]
    has_counts = noun != "node" and points.counts.any()  # a node's count only measures the random walks
    return {
        "noun": noun,
        "total": len(keyed_vectors.flat_index),
        "texts": points.words,
        "ids": points.words,
        "fields": [("count", list(map("{:,}".format, points.counts.tolist())))] if has_counts else [],
        **_compute_geometry(points.vectors, cluster_words(points, k), legends, reporter),
    }


def compute_record_map(
    keyed_vectors: KeyedVectors,
    encoder: TextEncoder,
    corpus: Any,
    n: int,
    k: int | None,
    column_names: Sequence[str],
    color_by: str | None,
) -> MapData:
    """Return the map of a sample of up to `n` records of `corpus`, coloured by the column `color_by` if given."""
    column_names = list(dict.fromkeys([*column_names, *filter(None, [color_by])]))
    points, total = sample_records(iter_records(encoder, corpus, column_names), n)
    columns = {name: list(map(_format_cell, list_values(points.metadata.columns[name]))) for name in column_names}
    legends = [create_legend(color_by, columns[color_by])] if color_by else []
    ids = list(map(str, points.metadata.record_indices.tolist()))
    clustering = cluster_records(keyed_vectors, encoder, points, k)
    return {
        "noun": "record",
        "total": total,
        "texts": list(map(_format_cell, list_values(points.metadata.texts))),
        "ids": ids,
        "fields": [*columns.items(), ("record", ids)],
        **_compute_geometry(points.vectors, clustering, legends, keyed_vectors.reporter),
    }


def _compute_geometry(vectors: Floats, clustering: Clustering, legends: list[Legend], reporter: Reporter) -> MapData:
    neighbours, cosines = find_neighbours(vectors)
    positions = project_points(vectors, neighbours, cosines, reporter)
    positions = (positions * _COORDINATE_RANGE / (np.abs(positions).max() or 1)).round().astype(int)
    assignments, names = clustering.assign_vectors(vectors)[0], clustering.names
    return {
        "x": positions[:, 0].tolist(),
        "y": positions[:, 1].tolist(),
        "neighbours": neighbours[:, :_LISTED_NEIGHBOUR_COUNT].tolist(),
        "cosines": cosines[:, :_LISTED_NEIGHBOUR_COUNT].astype(np.float64).round(3).tolist(),
        "legends": [
            legend._asdict() for legend in [*legends, Legend("Cluster", names, assignments.tolist(), len(names))]
        ],
        "regions": [
            {"words": words, "anchor": _find_anchor(positions, np.flatnonzero(assignments == cluster))}
            for cluster, words in enumerate(clustering.name_words)
        ],
    }


def _find_anchor(positions: Any, members: Any) -> int:
    """Return the one of `members` in their densest area. A cluster may be split, with its mean between the parts."""
    candidates = members[:: len(members) // 200 + 1]
    distances = np.linalg.norm(positions[candidates, None] - positions[candidates], axis=2)
    return int(candidates[np.median(distances, axis=1).argmin()])


def _format_cell(value: Any) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
    return text[:_MAX_TEXT_CHARACTERS] + "…" * (len(text) > _MAX_TEXT_CHARACTERS)
