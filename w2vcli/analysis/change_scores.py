"""Score each word's change between two models against the noise of similar words, and estimate the test's power."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.analysis.alignment import SharedVectors, align_vectors
from w2vcli.model.vector_math import make_slices
from w2vcli.model.weights import Floats
from w2vcli.search.flat_index import FlatIndex
from w2vcli.search.ranking import RowIndices

Doubles = NDArray[np.float64]

CHANGED = 6.0
"""The minimum score of a changed word."""
_NEIGHBOUR_COUNT = 30
_MIN_WORDS_FOR_FULL_REGRESSION = 1000
_MIN_STANDARD_DEVIATION = 0.02
"""In radians. Without it, rounding errors would be significant between two copies of one model."""
_STABLE_RETENTION, _MAX_STABLE_SCORE = 0.85, 4.0
"""The score of a word that retains this fraction of its similarity to its neighbours is capped."""


class ChangeScores(NamedTuple):
    """Arrays of shape (word_count,). `comparison.Change` describes the values."""

    scores: Doubles
    cosines: Floats
    powers: Doubles


def compute_change_scores(first: SharedVectors, second: SharedVectors, counts: Doubles) -> ChangeScores:
    """Score the angle between each word's aligned vectors. `counts` is per word, in descending order."""
    alignment = align_vectors(first, second)
    first_features, second_features = (
        _compute_neighbour_features(vectors, alignment.cosines) for vectors in (first, second)
    )
    log_counts = np.log(counts)
    log_counts = (log_counts - log_counts.mean()) / (log_counts.std() + 1)
    is_large = len(counts) > _MIN_WORDS_FOR_FULL_REGRESSION
    count_features = np.vander(log_counts, 4 if is_large else 2)

    def build_features(second_indices: Any) -> Doubles:
        summed = first_features + second_features[second_indices]
        return np.hstack([count_features, summed, summed * log_counts[:, None]]) if is_large else count_features

    features, angles = build_features(slice(None)), np.arccos(alignment.cosines)
    coefficients = _fit_median_regression(features, angles)
    residuals = angles - features @ coefficients
    # 1.48 converts a median absolute deviation to a normal distribution's standard deviation.
    deviations = 1.48 * count_features @ _fit_median_regression(count_features, np.abs(residuals))
    deviations = np.maximum(deviations, _MIN_STANDARD_DEVIATION)
    scores = residuals / deviations

    # A cluster with no ties to the other words, such as a graph's small component, gets another orientation in each
    # run. Its angles are large, but its words keep their neighbours.
    outliers = np.flatnonzero(scores > _MAX_STABLE_SCORE)
    sums = first.to_summed(), second.to_summed()
    retention = np.minimum(*(_compute_retention(source, target, outliers) for source, target in (sums, sums[::-1])))
    scores[outliers[retention >= _STABLE_RETENTION]] = _MAX_STABLE_SCORE

    control_scores = [
        (np.arccos(cosines) - build_features(indices) @ coefficients) / deviations
        for indices, cosines in zip(alignment.control_indices, alignment.control_cosines, strict=True)
    ]
    detected_counts = ((np.array(control_scores) >= CHANGED) & alignment.is_unrelated).sum(axis=0)
    return ChangeScores(scores, alignment.cosines, detected_counts / np.maximum(alignment.is_unrelated.sum(axis=0), 1))


def _compute_neighbour_features(vectors: SharedVectors, aligned_cosines: Floats) -> Floats:
    """Return two predictors of noise, (word_count, 2): the nearest anchors' mean similarity and mean aligned cosine."""
    anchors, neighbour_count = FlatIndex(vectors.anchors), min(_NEIGHBOUR_COUNT, len(vectors) // 8)
    features = np.empty((len(vectors), 2), np.float32)
    for batch in make_slices(len(vectors), 2**14):
        indices, similarities = anchors.search(vectors[batch], neighbour_count + 1)  # the first may be the word itself
        features[batch, 0] = similarities[:, 1:].mean(axis=1)
        features[batch, 1] = aligned_cosines[indices[:, 1:]].mean(axis=1)
    return features


def _compute_retention(source: Any, target: SharedVectors, indices: RowIndices) -> Floats:
    """Return, for each word, its similarity in `target` to its neighbours in `source`, over that in `source`.

    It needs no alignment. A neighbour's weight grows with its margin over the last, so chance neighbours count little.
    """
    retention = np.empty(len(indices), np.float32)
    if not len(indices):
        return retention
    neighbours, similarities = FlatIndex(source).search(source[indices], min(_NEIGHBOUR_COUNT, len(source) // 2) + 1)
    for position, index in enumerate(indices):
        is_other = neighbours[position] != index
        source_similarities = similarities[position, is_other]
        target_similarities = target[neighbours[position, is_other]] @ target[[index]][0]
        weights = (source_similarities - source_similarities[-1]) ** 2 + 1e-9
        retention[position] = weights @ target_similarities / max(weights @ source_similarities, 1e-12)
    return retention


def _fit_median_regression(features: Doubles, values: NDArray[np.floating]) -> Doubles:
    """Return the coefficients with the least absolute error, which is robust to the words that did change.

    Rows are in descending order of frequency. Each decade of ranks has equal weight, or rare words would dominate.
    """
    weights = rank_weights = 1 / (np.arange(len(values)) + 300)
    for _ in range(10):
        weighted = features.T * weights
        coefficients = np.linalg.lstsq(weighted @ features, weighted @ values)[0]
        weights = rank_weights / np.maximum(np.abs(values - features @ coefficients), 1e-3)
    return coefficients
