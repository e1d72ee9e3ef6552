"""The structures that the kernels work on. Python fills them with arrays, and a kernel receives pointers."""

from typing import NamedTuple

from w2vcli.jit.pointers import Floats, Ints, Longs

COUNT_LABELS, TRAIN, SCORE = range(3)
"""The operations of `process_records`."""

# Stored models depend on the next five values and on the hash functions of `extraction.py`.
BUCKET_COUNT = 2**24
"""Features are hashed into this many buckets."""
CHARACTER_BUCKET_COUNT = BUCKET_COUNT // 4
"""Character n-grams take the first buckets, and word n-grams the rest."""
MAX_WORD_BYTES = 256
"""Character n-grams are taken from this many leading bytes of a word."""
SEEN_SLOT_COUNT = 2**12
"""Size of the direct-mapped cache that removes repeated words and bigrams from a record."""
NORM_SMOOTHING = 0.3
"""Added to a record's squared norm, which is 1 on average, so that weak evidence is not scaled up to full length."""

BIAS_FEATURE = 0.5
"""The value of the constant feature. A larger one regularises the bias less, and slows convergence."""


class WordFeatures(NamedTuple):
    """The features of a list of words."""

    hashes: Longs  # (word_count,), of the lower-case word
    row_offsets: Longs  # (word_count + 1,), into `rows`
    rows: Ints
    bucket_index: Longs  # for 32 buckets each: a bit mask of those with a row, and in the high half the first one's row
    is_indexed: int  # if 0, each bucket is its own row


class VectorTable(NamedTuple):
    dim: int  # a multiple of 8, and 0 to ignore the vectors
    vectors: Floats  # (vector_count, dim)
    indices: Ints  # (word_count,): a row of `vectors`, or -1


class RecordFeatures(NamedTuple):
    """The features of some records. Words may share character n-grams, so those rows may repeat within a record."""

    rows: Ints
    row_offsets: Longs  # (record_count + 1,)
    dim: int
    vector_sums: Floats  # (record_count, dim)


class ExtractionArguments(NamedTuple):
    words: WordFeatures
    vector_table: VectorTable
    token_ids: Ints
    token_offsets: Longs
    seen: Longs  # (SEEN_SLOT_COUNT,), all zero
    output: RecordFeatures
    has_sources: int
    sources: Longs  # for each row: the sum of the indices of its first and last token


class LinearWeights(NamedTuple):
    """A row holds a weight for each label, then its feature's squared scale, then zeros up to `row_width`."""

    label_count: int
    row_width: int
    rows: Floats
    dim: int  # that of the records' features, or 0 to ignore their vectors
    dense_rows: Floats  # (dim + 1, row_width): for each component of the summed vectors, and then the bias


class SolverState(NamedTuple):
    duals: Floats  # (record_count, label_count)
    squared_norms: Floats  # (record_count,), 0 until computed
    character_row_count: int  # the rows of character n-grams come first
    row_counts: Ints  # (character_row_count,), all zero


class LinearArguments(NamedTuple):
    features: RecordFeatures
    weights: LinearWeights
    label_ids: Ints  # for COUNT_LABELS and TRAIN
    label_offsets: Longs
    state: SolverState  # for TRAIN
    output: Floats  # for SCORE: (selected_count, label_count)
    dense_values: Floats  # scratch space: (dim + 1,)
    scores: Floats  # scratch space: (row_width,)
    deltas: Floats  # scratch space: (row_width,), all zero
