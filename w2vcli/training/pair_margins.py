"""Measure how much of a corpus's co-occurrence structure a model has learnt, against a baseline of pair counts.

Two observed (centre, context) pairs are compared with the two pairs that swapping their contexts gives. Word
frequencies, biases and the negative distribution cancel in that log odds ratio, so only association is left.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.settings import Settings
from w2vcli.corpus.encoded import END_OF_RECORD, EncodedCorpus
from w2vcli.model.weights import Floats

_SEGMENT_COUNT, _MIN_SEGMENT_LENGTH, _MAX_SEGMENT_LENGTH = 256, 32, 512
_MAX_COMPARISONS, _MIN_COMPARISONS = 4096, 50
_COUNT_SMOOTHING = 0.5


class PairMargins(NamedTuple):
    """Means of `P(observed pairs) - P(swapped pairs)`: 0 without any association, and at most 1."""

    model: float
    baseline: float
    """From the pair counts of other segments of the corpus."""
    baseline_standard_error: float


def measure_pair_margins(
    inputs: Floats,
    outputs: Floats,
    is_included: NDArray[np.bool_],
    corpus: EncodedCorpus,
    settings: Settings,
    sufficient_margin: float,
) -> PairMargins | None:
    """Return the margins on a fixed-size, seeded sample of `corpus`, or None if it has too few pairs.

    `inputs` and `outputs` are (word_count, dim). Only words that `is_included` (word_count,) marks are paired.
    If the model's margin reaches `sufficient_margin`, it also returns None, without computing the baseline.
    """
    random = np.random.default_rng(0)
    stride = max(_MIN_SEGMENT_LENGTH, corpus.length // _SEGMENT_COUNT)
    segments = corpus.read(list(range(0, corpus.length, stride)), min(stride, _MAX_SEGMENT_LENGTH))
    tested = _sample_pairs(segments[1::2], is_included, settings.window, random)
    chosen = random.choice(len(tested), 2 * min(len(tested) // 2, _MAX_COMPARISONS), replace=False)
    comparisons = tested[chosen].reshape(-1, 4)
    # A word is never paired with itself, so a swap must not give such a pair either.
    comparisons = comparisons[(comparisons[:, 0] != comparisons[:, 3]) & (comparisons[:, 2] != comparisons[:, 1])]
    if len(comparisons) < _MIN_COMPARISONS:
        return None
    centre_a, context_a, centre_b, context_b = comparisons.T
    log_odds = np.vecdot(inputs[centre_a] - inputs[centre_b], outputs[context_a] - outputs[context_b])
    if settings.pooling == "sum" and not settings.is_skipgram:  # one word has only its share of the window's score
        log_odds *= settings.window + 1
    if (model_margin := float(np.tanh(log_odds / 2).mean())) >= sufficient_margin:
        return None
    counted = _sample_pairs(segments[::2], is_included, settings.window, random)
    keys = np.sort(counted[:, 0] * len(is_included) + counted[:, 1])

    def get_log_counts(centres: NDArray[np.int64], contexts: NDArray[np.int64]) -> NDArray[np.float64]:
        queries = centres * len(is_included) + contexts
        return np.log(keys.searchsorted(queries, "right") - keys.searchsorted(queries) + _COUNT_SMOOTHING)

    observed = get_log_counts(centre_a, context_a) + get_log_counts(centre_b, context_b)
    baseline = np.tanh((observed - get_log_counts(centre_a, context_b) - get_log_counts(centre_b, context_a)) / 2)
    standard_error = baseline.std() / np.sqrt(len(baseline))
    return PairMargins(model_margin, float(baseline.mean()), float(standard_error))


def _sample_pairs(
    segments: NDArray[np.int32], is_included: NDArray[np.bool_], window: int, random: np.random.Generator
) -> NDArray[np.int64]:
    """Return pairs (pair_count, 2) of distinct words of one record, at the distances that training draws."""
    ids = np.pad(segments, ((0, 0), (0, 1)), constant_values=END_OF_RECORD).ravel()
    ends = np.flatnonzero(ids == END_OF_RECORD)
    max_distances = np.minimum(ends.repeat(np.diff(ends, prepend=-1)) - np.arange(len(ids)) - 1, window)
    centres = np.flatnonzero(max_distances > 0)
    distances = 1 + (np.minimum(*random.random((2, len(centres)))) * max_distances.take(centres)).astype(np.int64)
    left, right = ids.take(centres), ids.take(centres + distances)
    is_kept = (left != right) & is_included.take(left) & is_included.take(right)
    left, right = left[is_kept], right[is_kept]
    swaps = (left ^ right) * random.integers(2, size=len(left))  # windows have no direction
    return np.column_stack([left ^ swaps, right ^ swaps])
