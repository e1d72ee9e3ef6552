"""Name each cluster by its most central common words."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from w2vcli.analysis.points import RecordPoints, WordPoints
from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.inference.keyed_vectors import NO_ROW, KeyedVectors
from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.model.weights import Floats
from w2vcli.readers.metadata import list_values

_NAME_WORD_COUNT = 3
_MIN_CANDIDATE_COUNT, _MAX_CANDIDATE_COUNT = 12, 30
_COMMON_FRACTION = 0.2
"""The fraction of a cluster's words that count as common."""


def select_member_words(points: WordPoints, assignments: NDArray[np.intp], centroids: Floats) -> list[list[str]]:
    """Return for each cluster those of its most frequent words that are nearest to its centroid."""
    names = []
    for cluster, centroid in enumerate(centroids):
        members = np.flatnonzero(assignments == cluster)
        candidates = members[
            : np.clip(int(_COMMON_FRACTION * len(members)), _MIN_CANDIDATE_COUNT, _MAX_CANDIDATE_COUNT)
        ]
        names.append(
            _select_central([points.words[index] for index in candidates], points.vectors[candidates] @ centroid)
        )
    return names


def select_record_words(
    keyed_vectors: KeyedVectors,
    encoder: TextEncoder,
    points: RecordPoints,
    assignments: NDArray[np.intp],
    centroids: Floats,
) -> list[list[str]]:
    """Return for each cluster the most central of the words that its records contain more often than expected."""
    occurrences = _find_occurrences(keyed_vectors, encoder, list_values(points.metadata.texts))
    overall_rates = occurrences.mean(axis=0)
    # All texts share a mean direction, to which function words are nearest.
    directions = centroids - points.vectors.mean(axis=0) * (len(centroids) > 1)
    names = []
    for cluster, direction in enumerate(directions):
        rates = occurrences[assignments == cluster].mean(axis=0)
        rows = np.flatnonzero(rates)
        divergences = rates[rows] * np.log(rates[rows] / overall_rates[rows])
        candidates = rows[np.lexsort((-rates[rows], -divergences))[:_MIN_CANDIDATE_COUNT]]
        words = list(map(keyed_vectors.model.vocabulary.get_word, candidates.tolist()))
        names.append(_select_central(words, keyed_vectors.flat_index.get_unit_vectors(candidates) @ direction))
    return names


def _select_central(words: list[str], scores: Floats) -> list[str]:
    """Return the `words` with the highest `scores`, without one that is another form of an earlier one."""
    selected: list[str] = []
    for index in np.argsort(-scores, kind="stable"):
        if len(selected) < _NAME_WORD_COUNT and not any(_has_same_stem(words[index], word) for word in selected):
            selected.append(words[index])
    return selected


def _has_same_stem(first: str, second: str) -> bool:
    """Return whether both words start with the shorter one, except for a last letter as in `city`, `cities`."""
    shorter_length = min(len(first), len(second))
    length = max(2, shorter_length - (shorter_length > 3))
    return (first + second).isalpha() and first[:length].casefold() == second[:length].casefold()


def _find_occurrences(keyed_vectors: KeyedVectors, encoder: TextEncoder, texts: list[str]) -> Any:
    """Return a sparse boolean matrix, (len(texts), word_count), of the vocabulary words that each text contains."""
    token_rows, is_record_end = [], []
    for block in encoder.tokenize_texts(texts):
        found_rows = map(keyed_vectors.lookup.find, block.words.to_pylist())
        word_rows = np.array([*(NO_ROW if row is None else row for row in found_rows), NO_ROW], np.int32)
        is_record_end.append(block.ids == END_OF_RECORD)
        token_rows.append(word_rows[np.where(is_record_end[-1], -1, block.ids)])
    rows, records = np.concatenate(token_rows), np.concatenate(is_record_end).cumsum()
    is_known = rows != NO_ROW
    coordinates = records[is_known], rows[is_known]
    return sparse.csr_array((np.ones(is_known.sum(), bool), coordinates), (len(texts), len(keyed_vectors.flat_index)))
