"""Top-k selection whose order does not depend on floating-point summation order."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.vector_math import make_slices
from w2vcli.model.weights import Floats

RowIndices = NDArray[np.intp]

RESCORE_BATCH_SIZE = 512


def select_candidates(scores: NDArray[Any], count: int, tolerance: float = 0) -> RowIndices:
    """Return the ascending indices of the `count` highest `scores`, and of all within `tolerance` of the last."""
    return np.flatnonzero(scores >= np.partition(scores, -count)[-count] - tolerance)


def top_k_indices(scores: NDArray[Any], count: int) -> RowIndices:
    """Return the indices of the `count` highest `scores`, best first. Ties go to the lower index."""
    count = min(count, len(scores))
    indices = select_candidates(scores, count)
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]


def rescore_top_k(
    approximate_scores: Floats,
    tolerance: float,
    count: int,
    queries: Floats,
    get_vectors: Callable[[RowIndices], Floats],
) -> tuple[RowIndices, Floats]:
    """Return each query's top `count` rows and their exact dot products, each (query_count, count).

    A matrix product rounds a query's scores differently depending on its batch. So `approximate_scores` (query_count,
    row_count) only select the candidates: the top `count`, and all within `tolerance` of them. `get_vectors` returns
    the candidates' vectors for rescoring. A score of -inf stays -inf.
    """
    count = min(count, approximate_scores.shape[1])
    candidates = [select_candidates(scores, count, tolerance) for scores in approximate_scores]
    rows = np.concatenate(candidates)
    query_indices = np.arange(len(approximate_scores)).repeat(list(map(len, candidates)))
    batches = make_slices(len(rows), RESCORE_BATCH_SIZE)
    scores = np.concatenate(
        [compute_exact_dots(queries[query_indices[batch]], get_vectors(rows[batch])) for batch in batches]
    )
    scores[np.isneginf(approximate_scores[query_indices, rows])] = -np.inf
    best = np.lexsort((-scores, query_indices))[
        np.searchsorted(query_indices, np.arange(len(approximate_scores)))[:, None] + np.arange(count)
    ]
    return rows[best], scores[best]


def compute_exact_dots(first: Floats, second: Floats) -> Floats:
    """Return row-wise dot products, summed in float64 and rounded once, so the summation order has no effect."""
    return np.vecdot(first, second, dtype=np.float64).astype(np.float32)
