"""Ridge regression from a word's n-grams to its vector. An item's attributes are indexed and fitted as n-grams too."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product

import numpy as np

from w2vcli import jit
from w2vcli.jit.arrays import allocate_aligned
from w2vcli.model.weights import Floats
from w2vcli.parallel import count_threads
from w2vcli.subwords.ngram_index import NgramIndex

ACCUMULATE, FIT, PREDICT = range(3)
"""The operations of `kernel.sweep_words`."""
CACHE_LINE_FLOATS = 16
_SWEEP_COUNT = 3
_WORDS_PER_CALL = 2**16  # signals are handled between calls
_PRIOR_COHERENCE, _PRIOR_WEIGHT = 0.15, 2


def compute_ngram_coherence(index: NgramIndex, vectors: Floats) -> Floats:
    """Return, for each n-gram, the mean pairwise cosine of the unit `vectors` of the words that contain it."""
    sums = _run_sweeps(index, np.ones(len(index.hashes), np.float32), vectors, None, [ACCUMULATE])
    word_counts = index.word_counts
    return ((np.vecdot(sums, sums) - word_counts) / np.maximum(1, word_counts * (word_counts - 1))).astype(np.float32)


def estimate_ngram_weights(index: NgramIndex, coherence: Floats) -> Floats:
    """Return each n-gram's prior variance. A few words can be similar by chance, so `coherence` is shrunk."""
    observations = np.maximum(index.word_counts - 1, 0)
    weights = (coherence * observations + _PRIOR_COHERENCE * _PRIOR_WEIGHT) / (observations + _PRIOR_WEIGHT)
    return weights.astype(np.float32)


def fit_ngram_vectors(
    index: NgramIndex, ngram_weights: Floats, vectors: Floats, l2_penalties: Floats, sweep_count: int | None = None
) -> Floats:
    """Fit n-gram vectors to `vectors` (word_count, dim) by ridge regression, and return them (ngram_count, dim).

    `ngram_weights` are the n-grams' prior variances, and `l2_penalties` the words' noise variances. Overwrites
    `vectors` with the predictions.
    """
    return _run_sweeps(index, ngram_weights, vectors, l2_penalties, [FIT] * (sweep_count or _SWEEP_COUNT) + [PREDICT])


def _run_sweeps(
    index: NgramIndex, ngram_weights: Floats, vectors: Floats, l2_penalties: Floats | None, operations: list[int]
) -> Floats:
    """Run each of `operations` over all words, and return the n-gram vectors.

    Columns are independent and are split among the threads, so the result does not depend on the thread count.
    """
    sweep_words, (word_count, dim) = jit.load_kernel("w2vcli.subwords.kernel.sweep_words"), vectors.shape
    ngram_vectors = allocate_aligned(len(ngram_weights), dim)
    scales = np.maximum(index.ngram_counts, 1).astype(np.float32) ** np.float32(-0.5)
    thread_count = count_threads(max(1, dim // (2 * CACHE_LINE_FLOATS)))
    column_bounds = [
        dim * thread // thread_count // CACHE_LINE_FLOATS * CACHE_LINE_FLOATS for thread in range(thread_count)
    ] + [dim]

    def sweep_columns(operation: int, first_word: int, first_column: int, end_column: int) -> None:
        residual = np.empty(dim, np.float32)
        arrays = (
            index.starts,
            index.ngram_ids,
            ngram_weights,
            ngram_vectors[:, first_column:],
            vectors[:, first_column:],
            l2_penalties,
            scales,
            residual,
        )
        addresses = [None if array is None else array.ctypes.data for array in arrays]
        sweep_words(
            *addresses,
            dim,
            first_word,
            min(word_count, first_word + _WORDS_PER_CALL),
            end_column - first_column,
            operation,
        )

    with ThreadPoolExecutor(thread_count) as pool:
        for operation, first_word in product(operations, reversed(range(0, word_count, _WORDS_PER_CALL))):
            for future in [
                pool.submit(sweep_columns, operation, first_word, *columns) for columns in pairwise(column_bounds)
            ]:
                future.result()
    return ngram_vectors
