"""The inner loop of the subword fit, compiled by `w2vcli.jit`."""

from w2vcli.jit.pointers import Floats, Ints, Longs
from w2vcli.jit.simd import prefetch_line
from w2vcli.subwords.regression import ACCUMULATE, CACHE_LINE_FLOATS, PREDICT


def sweep_words(
    starts: Longs,
    ngram_ids: Ints,
    ngram_weights: Floats,
    ngram_vectors: Floats,
    vectors: Floats,
    l2_penalties: Floats,
    scales: Floats,
    residual: Floats,
    dim: int,
    first_word: int,
    end_word: int,
    column_count: int,
    operation: int,
) -> None:
    """Apply `operation` to the words from `end_word - 1` down to `first_word`, on the first `column_count` columns.

    A word's prediction is `scales[word]` times the sum of its rows of `ngram_vectors`.

    ACCUMULATE  adds the word's vector to the rows of its n-grams.
    FIT         removes the residual between the vector and its prediction. The vector absorbs a part proportional
                to its L2 penalty, and each n-gram row a part proportional to its weight. This is dual coordinate
                ascent for ridge regression.
    PREDICT     replaces the vector with its prediction.

    `residual` is scratch space for one vector.
    """
    for word in range(end_word - 1, first_word - 1, -1):
        word_offset, start, end = word * dim, starts[word], starts[word + 1]
        for position in range(starts[max(0, word - 1)], start):  # the next word's rows
            for column in range(0, column_count, CACHE_LINE_FLOATS):
                prefetch_line(ngram_vectors, ngram_ids[position] * dim + column)
        for column in range(column_count):
            residual[column] = vectors[word_offset + column]
        if operation != ACCUMULATE:
            scale, penalty = scales[word], l2_penalties[word]
            denominator = penalty
            for position in range(start, end):
                row_offset = ngram_ids[position] * dim
                denominator += ngram_weights[ngram_ids[position]] * scale * scale
                for column in range(column_count):
                    residual[column] -= scale * ngram_vectors[row_offset + column]
            for column in range(column_count):
                vectors[word_offset + column] -= (
                    residual[column] if operation == PREDICT else penalty / denominator * residual[column]
                )
                residual[column] *= scale / denominator
        if operation != PREDICT:
            for position in range(start, end):
                row_offset, weight = ngram_ids[position] * dim, ngram_weights[ngram_ids[position]]
                for column in range(column_count):
                    ngram_vectors[row_offset + column] += weight * residual[column]
