"""Test each word for a difference between its groups' mean context vectors. docs/methods.md has the formulas."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.analysis.groups.kernel import BUCKET_COUNT, CONTEXT_DIM
from w2vcli.analysis.groups.sums import ContextSums
from w2vcli.model.vector_math import make_slices
from w2vcli.parallel import map_in_parallel

Doubles = NDArray[np.float64]

MIN_GROUP_RECORDS = 5
"""A group takes part in a word's test if this many of its records have the word."""
MIN_RECORDS = 20
"""A word is tested if at least two groups take part, with this many records in all."""
_BATCH_ROWS = 2**14
_EPSILON = 1e-4  # well above the rounding error of float32 sums of unit vectors


class WordStatistics(NamedTuple):
    """Arrays with a value for each word, which is NaN if the word was not tested."""

    scores: Doubles
    p_values: Doubles


def compute_statistics(sums: ContextSums) -> WordStatistics:
    scores, p_values = np.full((2, len(sums.word_counts)), np.nan)
    counts = sums.counts[sums.slots]
    counts[counts < MIN_GROUP_RECORDS] = 0
    words = np.flatnonzero((np.count_nonzero(counts, axis=0) > 1) & (counts.sum(axis=0) >= MIN_RECORDS))
    batches = [words[batch] for batch in make_slices(len(words), _BATCH_ROWS // (len(counts) + BUCKET_COUNT))]
    for batch, statistics in zip(batches, map_in_parallel(partial(_test_words, sums), batches), strict=True):
        scores[batch], p_values[batch] = statistics
    return WordStatistics(scores, p_values)


def adjust_p_values(p_values: Doubles) -> Doubles:
    """Return the Benjamini-Hochberg q-value of each of `p_values`. NaN is not counted, and stays NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    bounds = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    q_values = np.full(len(p_values), np.nan)
    q_values[order] = np.minimum.accumulate(bounds[::-1])[::-1]
    return q_values


def _test_words(sums: ContextSums, words: NDArray[np.intp]) -> WordStatistics:
    group_sums, counts = sums.get_group_sums(words)
    is_included = counts >= MIN_GROUP_RECORDS
    weights = is_included / np.maximum(counts, 1)
    record_counts, degrees = (counts * is_included).sum(axis=1), is_included.sum(axis=1) - 1
    totals = (group_sums * is_included[:, :, None]).sum(axis=1, dtype=np.float64)
    # An analysis of variance. Every record's vector has norm 1, so the total sum of squares is their number.
    explained = (np.vecdot(group_sums, group_sums, dtype=np.float64) * weights).sum(axis=1)
    between = explained - np.vecdot(totals, totals) / record_counts
    within_variances = np.maximum(record_counts - explained, 0) / (record_counts - degrees - 1)
    excess = between - degrees * within_variances
    square_traces, cube_traces = _estimate_traces(sums, words, group_sums.sum(axis=1))
    # Match three moments of `excess` under the null hypothesis to a scaled chi-squared distribution.
    scales = np.clip(cube_traces / square_traces, square_traces / np.maximum(within_variances, _EPSILON), None)
    scales = np.minimum(scales, np.sqrt(square_traces))
    chi_degrees = degrees * square_traces / scales**2
    sketch_errors = np.maximum(1 / BUCKET_COUNT - 1 / sums.word_counts[words], 0)
    p_values = _compute_f_tail(np.maximum(1 + excess / scales / chi_degrees, 0), chi_degrees, sketch_errors)
    # A lower confidence bound on the variance between groups ranks by size without favouring noisy rare words.
    effective_counts = record_counts - (counts**2 * is_included).sum(axis=1) / record_counts
    lower_bounds = np.maximum(excess - 2 * np.sqrt(2 * degrees * square_traces), 0) / effective_counts
    # The contexts of a word that occurs in a few fixed formulas span few dimensions.
    effective_dims = np.clip(within_variances**2 / square_traces, 1, CONTEXT_DIM)
    return WordStatistics(lower_bounds * np.sqrt(effective_dims) * np.log(2 * record_counts / MIN_RECORDS), p_values)


def _estimate_traces(
    sums: ContextSums, words: NDArray[np.intp], totals: NDArray[np.float32]
) -> tuple[Doubles, Doubles]:
    """Return the traces of the square and the cube of each word's covariance, from products of distinct buckets."""
    record_counts = sums.word_counts[words, None]
    sizes = (record_counts + np.arange(BUCKET_COUNT)[::-1]) // BUCKET_COUNT
    means = (totals / record_counts).astype(np.float32)
    rows = sums.buckets[words]
    rows -= sums.bucket_signs[words, :, None] * means[:, None]
    rows /= np.sqrt(np.maximum(sizes, 1), dtype=np.float32)[:, :, None]
    gram = rows @ rows.transpose(0, 2, 1)
    gram[:, *np.diag_indices(BUCKET_COUNT)] = 0
    count = np.count_nonzero(sizes, axis=1)
    square_traces = np.einsum("wij,wij->w", gram, gram) / (count * (count - 1))
    cube_traces = np.einsum("wij,wij->w", gram @ gram, gram) / (count * (count - 1) * (count - 2))
    return np.maximum(square_traces, _EPSILON**2), cube_traces


def _compute_f_tail(values: Doubles, degrees: Doubles, inverse_denominator_degrees: Doubles) -> Doubles:
    """Return the upper tail of the F distribution by Paulson's approximation, which avoids importing SciPy."""
    roots, first, second = np.cbrt(values), 2 / (9 * degrees), 2 / 9 * inverse_denominator_degrees
    z_scores = ((1 - second) * roots - (1 - first)) / np.sqrt(first + second * roots**2)
    return np.array(list(map(math.erfc, (z_scores / math.sqrt(2)).tolist()))) / 2
