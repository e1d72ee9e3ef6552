"""The Word Embedding Association Test of Caliskan, Bryson and Narayanan (2017)."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.analysis.axis import Axis, resolve_word_sets
from w2vcli.errors import W2VError
from w2vcli.inference.bootstrap import compute_bounds, compute_variances, list_optional_floats

_MAX_EXACT_PARTITIONS, _SAMPLED_PARTITIONS = 200_000, 99_999
_BATCH_VALUES = 2**21
_TIE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class WeatResult:
    """How much more the target words X than Y are associated with the positive rather than the negative seeds.

    Attributes:
        effect_size: The difference of their mean associations, over the sample standard deviation of all of them.
        p_value: One-sided: the fraction of the partitions of X and Y with a difference at least as large.
        low: The lower bound of the effect size's 95% interval, or None without bootstrap models.
        high: The upper bound, or None.
    """

    effect_size: float
    p_value: float
    low: float | None = None
    high: float | None = None


def run_weat(axis: Axis, x: Any, y: Any) -> WeatResult:
    """Test the target words `x` against `y`, with the seeds of `axis` as attributes.

    A word's association, its mean cosine with the positive seeds minus that with the negative ones, is its score on
    `axis` times a constant, which cancels in both results.
    """
    first, second = resolve_word_sets(axis.keyed_vectors, ("the targets X", x), ("the targets Y", y))
    scores, x_count = np.concatenate([first.vectors, second.vectors]).astype(float) @ axis.direction, len(first.words)
    if math.isnan(effect_size := _compute_effect_size(scores, x_count)):
        raise W2VError("All target words have the same association, so the effect size is undefined.")
    bounds = []
    if axis.models:
        replicates = axis.compute_replicates(first.term_rows + second.term_rows).T
        effect_sizes = np.array([[_compute_effect_size(model_scores, x_count) for model_scores in replicates]])
        bounds = list_optional_floats(compute_bounds(effect_size, *compute_variances(effect_sizes), math.inf)[:, 0])
    return WeatResult(effect_size, _compute_p_value(scores, x_count), *bounds)


def _compute_effect_size(scores: NDArray[np.floating], x_count: int) -> float:
    """Return the effect size of the first `x_count` of `scores` against the rest, skipping NaN, or NaN if undefined."""
    x_scores, y_scores = (part[~np.isnan(part)] for part in np.split(scores, [x_count]))
    if not (len(x_scores) and len(y_scores) and (deviation := np.nanstd(scores, ddof=1))):
        return math.nan
    return float((x_scores.mean() - y_scores.mean()) / deviation)


def _compute_p_value(scores: NDArray[np.floating], x_count: int) -> float:
    """The test statistic increases with the sum over X, so that sum ranks the partitions. The observed one counts."""
    if 2 * x_count > len(scores):  # enumerate the smaller set
        scores, x_count = -scores[::-1], len(scores) - x_count
    threshold = scores[:x_count].sum() - _TIE_TOLERANCE
    if math.comb(len(scores), x_count) <= _MAX_EXACT_PARTITIONS:
        return float((np.fromiter(map(sum, combinations(scores.tolist(), x_count)), float) >= threshold).mean())
    random, batch_size, extreme_count = np.random.default_rng(0), max(1, _BATCH_VALUES // len(scores)), 0
    for start in range(0, _SAMPLED_PARTITIONS, batch_size):
        shuffled = random.permuted(np.tile(scores, (min(batch_size, _SAMPLED_PARTITIONS - start), 1)), axis=1)
        extreme_count += int((shuffled[:, :x_count].sum(axis=1) >= threshold).sum())
    return (extreme_count + 1) / (_SAMPLED_PARTITIONS + 1)
