"""The structures that the kernel works on. Python fills them with arrays, and the kernel receives pointers."""

from typing import NamedTuple

from w2vcli.jit.pointers import Bytes, Floats, Ints, Longs, Unsigned

SOFTMAX, SIGMOID, TREE, EXPLAIN = range(4)
"""The operations of `classify_lines`."""
LANE_COUNT = 8
"""Rows are read in vectors of this many floats, so the matrix needs that much padding after its last row."""
MAX_CACHED_BYTES = 24
"""The word cache holds tokens of up to this length. A batch needs as many bytes of padding."""
CACHE_KEY_WIDTH = 4
"""A cache key is a token's bytes in three integers, and then its row count and hash in a fourth."""
PENDING_ROW_COUNT = 256
FNV_OFFSET, FNV_PRIME = 2166136261, 16777619


class Dictionary(NamedTuple):
    """Words and labels, sorted by hash."""

    slot_shift: int  # `hash >> slot_shift` is an index into `slot_offsets`
    slot_offsets: Longs  # the first entry of each slot
    hashes: Unsigned
    offsets: Longs  # (entry_count + 1,), into `data`
    data: Bytes
    rows: Ints  # a word's row, or -1 for a label


class Features(NamedTuple):
    dictionary: Dictionary
    min_ngram_length: int
    max_ngram_length: int  # 0 without character n-grams
    word_ngram_length: int  # 1 without word n-grams
    bucket_count: int
    word_count: int  # the rows of buckets follow those of words
    is_pruned: int
    bucket_mask: Bytes  # if pruned: a bit for each bucket that has a row
    bucket_rows: Ints  # if pruned: (bucket_count,)
    width: int
    rows: Floats  # (row_count, width)


class OutputLayer(NamedTuple):
    label_count: int
    is_folded: int  # whether a row of `Features.rows` already holds scores
    weights: Floats  # unless folded: (label_count, padded_width)
    children: Ints  # for TREE: (label_count - 1, 2). Inner node `i` has the id `label_count + i`


class Scratch(NamedTuple):
    """One thread's memory. The cache persists between calls."""

    cache_shift: int
    cache_keys: Longs  # (slot_count, CACHE_KEY_WIDTH), initially zero
    cache_sums: Floats  # (slot_count + 1, padded_width). The last row is for tokens that are too long to cache
    hidden: Floats  # (padded_width,)
    pending_rows: Longs  # (PENDING_ROW_COUNT,): the offsets of rows to add to `hidden`
    heap_nodes: Ints  # (label_count,)
    heap_probabilities: Floats
    cursor: Longs  # the offset of the next line, and for EXPLAIN the number of tokens so far


class Results(NamedTuple):
    lengths: Longs  # (record_count,): labels for TREE, tokens for EXPLAIN, and otherwise whether there are any rows
    column_count: int
    values: Floats  # (record_count, column_count) probabilities, or for EXPLAIN a contribution for each token
    ids: Ints  # TREE: the labels of `values`. EXPLAIN: each token's start and end offset
    directions: Floats  # for EXPLAIN: (label_count, padded_width)
    label_ids: Ints  # for EXPLAIN: (record_count,)


class Arguments(NamedTuple):
    features: Features
    output: OutputLayer
    scratch: Scratch
    results: Results
    padded_width: int
    text: Bytes
    token_hashes: Ints  # room for the tokens of the longest line
