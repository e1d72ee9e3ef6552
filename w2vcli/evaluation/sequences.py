"""Measure how well items are predicted from their histories, against baselines that use no vectors."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import stdtrit

from w2vcli import jit
from w2vcli.inference.prediction import HISTORY_DECAY, Predictor
from w2vcli.parallel import map_in_parallel
from w2vcli.search.ranking import RowIndices, top_k_indices
from w2vcli.search.topk.sparse import get_index_arrays
from w2vcli.transitions.histories import Histories

Ids = NDArray[np.int32]
Ranks = NDArray[np.int64]
Ranker = Callable[[Histories, Ids, int], Ranks]
"""Takes histories, a known target outside each, and `n`. Returns each target's rank from 1 among the items outside its
history, or any value above `n` if it is not in the top `n`."""

_DIRECTED_DECAY = 0.6
_MAX_HISTORY_LENGTH = 12
"""The weights of older items are negligible."""


class Sequences(NamedTuple):
    """Record `i` has the known items `ids[offsets[i] : offsets[i + 1]]`, then `last_items[i]`, negative if unknown."""

    ids: Ids
    offsets: NDArray[np.int64]
    last_items: Ids
    counts: NDArray[np.int64]
    """The number of occurrences of each item in the histories."""
    group_hashes: NDArray[np.uint64] | None = None
    """For an event log, the hash of each record's group key."""

    def get_histories(self, records: RowIndices) -> list[list[int]]:
        return [self.ids[self.offsets[record] : self.offsets[record + 1]].tolist() for record in records]


class RankingCases(NamedTuple):
    """The items to predict. `record_indices` gives each one's record, and `baseline_ids` the baselines' corpus."""

    histories: list[list[int]]
    targets: list[int]
    record_indices: NDArray[np.intp]
    baseline_ids: Ids
    """Known items, with a negative id after each record."""


def score_cases(
    rankers: Mapping[str, Ranker], cases: RankingCases, n: int
) -> dict[str, dict[str, NDArray[np.float64]]]:
    """Return for each of `rankers` the hit and the reciprocal rank of each case's target in the top `n`."""
    histories, targets = Histories.from_lists(cases.histories), np.array(cases.targets, np.int32)
    indices = np.flatnonzero(
        (targets >= 0) & (_count_items(histories, histories.rows == targets.repeat(histories.lengths)) == 0)
    )
    histories, targets = histories.select(indices), targets[indices]

    def compute_metrics(rank_targets: Ranker) -> dict[str, NDArray[np.float64]]:
        ranks = np.full(len(cases.targets), np.inf)
        ranks[indices] = rank_targets(histories, targets, n)
        return {"hit_rate": (ranks <= n).astype(float), "mrr": (ranks <= n) / ranks}

    return dict(zip(rankers, map_in_parallel(compute_metrics, rankers.values()), strict=True))


def _count_items(histories: Histories, is_counted: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return the number of true values in each history. `is_counted` has the shape of `histories.rows`."""
    return np.diff(np.append(0, is_counted.cumsum())[histories.offsets])


def estimate_difference(differences: NDArray[np.float64], record_indices: NDArray[np.intp]) -> dict[str, float]:
    """Return the mean of paired `differences` and its 95% interval. Records are the independent units."""
    mean = float(differences.mean())
    residuals = np.bincount(np.unique(record_indices, return_inverse=True)[1], differences - mean)
    margin = 2.0
    if (count := len(residuals)) > 1:
        standard_error = (residuals @ residuals * count / (count - 1)) ** 0.5 / len(differences)
        # Without variation the standard error is 0. The rule of three then bounds the differences not yet observed.
        margin = float(stdtrit(count - 1, 0.975) * standard_error) or 3 / count
    return {"difference": mean, "low": max(-1.0, mean - margin), "high": min(1.0, mean + margin)}


def rank_by_model(
    predictor: Predictor, is_predictable: NDArray[np.bool_], histories: Histories, targets: Ids, n: int
) -> Ranks:
    """Rank as `predict --next` does. Its rows are the items that `is_predictable` marks, and it ignores the others."""
    predictor_rows, is_kept = is_predictable.cumsum(dtype=np.int32) - 1, is_predictable[histories.rows]
    histories = Histories(predictor_rows[histories.rows[is_kept]], np.append(0, is_kept.cumsum())[histories.offsets])
    ranks = np.full(len(targets), n + 1)
    if len(indices := np.flatnonzero(is_predictable[targets] & (histories.lengths > 0))):
        scorer = predictor.next_item_scorer
        ranks[indices] = scorer.rank_targets(histories.select(indices), predictor_rows[targets[indices]], n)
    return ranks


def rank_by_popularity(counts: NDArray[np.int64], histories: Histories, targets: Ids, n: int) -> Ranks:
    item_ranks = 1 + np.argsort(top_k_indices(counts, len(counts)))
    is_above = item_ranks[histories.rows] < item_ranks[targets].repeat(histories.lengths)
    keys = np.arange(len(targets)).repeat(histories.lengths) * len(counts) + histories.rows
    return item_ranks[targets] - np.bincount(np.unique(keys[is_above]) // len(counts), minlength=len(targets))


def rank_by_cooccurrence(transitions: sparse.csr_array, histories: Histories, targets: Ids, n: int) -> Ranks:
    """Rank by undirected counts, summed over the history with the decay of a model without transitions."""
    return _rank_by_matrix(transitions + transitions.T, HISTORY_DECAY, histories, targets, n)


def rank_by_directed_counts(
    transitions: sparse.csr_array, counts: NDArray[np.int64], histories: Histories, targets: Ids, n: int
) -> Ranks:
    """Rank by counts in which a reverse transition weighs half, normalised by both items' `counts`."""
    matrix = transitions + transitions.T / 2
    row_scales, column_scales = ((counts + 5.0) ** power for power in (-0.5, -0.25))
    matrix.data = (row_scales.repeat(np.diff(matrix.indptr)) * matrix.data * column_scales[matrix.indices]).astype(
        np.float32
    )
    return _rank_by_matrix(matrix, _DIRECTED_DECAY, histories, targets, n)


def _rank_by_matrix(matrix: sparse.csr_array, decay: float, histories: Histories, targets: Ids, n: int) -> Ranks:
    matrix.sort_indices()
    weights, ranks = (decay ** np.arange(_MAX_HISTORY_LENGTH)).astype(np.float32), np.empty(len(targets), np.int64)
    # Reversing all arrays puts the latest item of each history first.
    offsets, items = histories.offsets[-1] - histories.offsets[::-1], histories.rows[::-1].copy()
    arrays = *get_index_arrays(matrix), matrix.data, matrix.max(axis=1).toarray(), offsets, items, targets[::-1].copy()
    last_visits = np.full(matrix.shape[1], -1, np.int32)
    jit.load_kernel("w2vcli.evaluation.kernels.ranks.rank_targets")(
        *(array.ctypes.data for array in (*arrays, weights, last_visits, ranks)), len(targets), len(weights), n
    )
    return ranks[::-1]
