"""Hash words, their character n-grams and word bigrams into buckets, and find the rows of those buckets."""

from typing import Annotated, Any

from numpy import int64, uint64

from w2vcli.classification.kernels.layout import (
    BUCKET_COUNT,
    CHARACTER_BUCKET_COUNT,
    SEEN_SLOT_COUNT,
    ExtractionArguments,
    WordFeatures,
)
from w2vcli.jit.build import compile_inline, disable_loop_unrolling
from w2vcli.jit.pointers import Bytes, Ints, Longs
from w2vcli.jit.simd import load, offset_pointer, store

_RECORD_BOUNDARY = 0  # the hash of the word before the first and after the last
_RECORD_SALT = 0x2545F4914F6CDD1D
_FNV_OFFSET, _FNV_PRIME = uint64(0xCBF29CE484222325), uint64(0x100000001B3)
_MULTIPLIER = uint64(0x9E3779B97F4A7C15)
_WORD_START, _WORD_END = 0xFE, 0xFF  # neither byte occurs in UTF-8
_MIN_WIDTH, _MAX_WIDTH, _MAX_LENGTH = 3, 6, 5
_FIRST_WIDE_BYTE = 0xE3  # from U+3000: Han, kana, Hangul and emoji


@compile_inline
def mix_hash(value: uint64) -> uint64:
    value = (value ^ value >> uint64(32)) * _MULTIPLIER
    return value ^ value >> uint64(29)


@compile_inline
def hash_bigram(first: int, second: int) -> Any:
    return int64(mix_hash(uint64(first) * _FNV_PRIME + uint64(second) + _MULTIPLIER))


@compile_inline
def count_bits(value: int) -> int:
    """Return the population count of a 32-bit value."""
    value -= value >> 1 & 0x55555555
    value = (value & 0x33333333) + (value >> 2 & 0x33333333)
    return (value + (value >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24 & 0xFF


@compile_inline
def append_row(words: WordFeatures, bucket: int, rows: Ints, row_count: int) -> int:
    """Append the row of `bucket` to `rows`, if it has one, and return the new length."""
    if not words.is_indexed:
        rows[row_count] = bucket
        return row_count + 1
    entry, bit = words.bucket_index[bucket >> 5], bucket & 31
    rows[row_count] = (entry >> 32) + count_bits(entry & (1 << bit) - 1)
    return row_count + (entry >> bit & 1)


@compile_inline
def get_word_bucket(hashed: int) -> int:
    """Return the bucket of a word or bigram."""
    return CHARACTER_BUCKET_COUNT + ((hashed >> 32 & 0xFFFFFFFF) * (BUCKET_COUNT - CHARACTER_BUCKET_COUNT) >> 32)


def extract_word_features(
    pointer: Annotated[Any, WordFeatures], data: Bytes, offsets: Ints, word_count: int, max_bytes: int
) -> None:
    """Fill `hashes`, `row_offsets` and `rows` for the UTF-8 words in `data`. A word has at most 3 * bytes + 4 rows.

    A character of a syllabic or logographic script has width 3, and any other has width 1. An n-gram has at most 5
    characters and a width of 3 to 6: 3 to 5 Latin letters, or 1 to 2 Chinese characters. They are taken from the
    first `max_bytes` bytes of a word.
    """
    words, row_count = pointer[0], 0
    for word in range(word_count):
        start, end, state = int64(offsets[word]), int64(offsets[word + 1]), _FNV_OFFSET
        for index in range(start, end):
            state = (state ^ uint64(data[index])) * _FNV_PRIME
        words.hashes[word] = int64(mix_hash(state))
        row_count = append_row(words, get_word_bucket(words.hashes[word]), words.rows, row_count)
        end = min(end, start + max_bytes)
        for first in range(start - 1, end):
            if first >= start and data[first] & 0xC0 == 0x80:
                continue
            index, width, length, state = first, 0, 0, _FNV_OFFSET
            while index <= end and length < _MAX_LENGTH:
                byte = _WORD_START if index < start else _WORD_END if index == end else int64(data[index])
                state, index = (state ^ uint64(byte)) * _FNV_PRIME, index + 1
                while index < end and data[index] & 0xC0 == 0x80:
                    state, index = (state ^ uint64(data[index])) * _FNV_PRIME, index + 1
                width, length = width + (3 if _FIRST_WIDE_BYTE <= byte < _WORD_START else 1), length + 1
                if width > _MAX_WIDTH:
                    break
                if width >= _MIN_WIDTH:
                    bucket: Any = int64(mix_hash(state) >> uint64(32)) & CHARACTER_BUCKET_COUNT - 1
                    row_count = append_row(words, bucket, words.rows, row_count)
        words.row_offsets[word + 1] = row_count


@compile_inline
def mark_seen(seen: Longs, hashed: int, record: int) -> bool:
    """Return whether this is the first occurrence of `hashed` in `record`."""
    slot, key = hashed & SEEN_SLOT_COUNT - 1, hashed + (record + 1) * _RECORD_SALT
    is_first = seen[slot] != key
    seen[slot] = key
    return is_first


@disable_loop_unrolling
def extract_features(pointer: Annotated[Any, ExtractionArguments], record_count: int) -> None:
    """List the rows of each record's distinct bigrams and words, and add those words' vectors to `vector_sums`."""
    arguments = pointer[0]
    words, table, output, row_count = arguments.words, arguments.vector_table, arguments.output, 0
    for record in range(record_count):
        start, end, previous = arguments.token_offsets[record], arguments.token_offsets[record + 1], _RECORD_BOUNDARY
        # Bigrams have a loop of their own, without unpredictable branches, so that their cache misses overlap.
        for token in range(start, end + (end > start)):
            current = words.hashes[arguments.token_ids[token]] if token < end else _RECORD_BOUNDARY
            bigram, previous = hash_bigram(previous, current), current
            if arguments.has_sources:
                arguments.sources[row_count] = max(token - 1, start) + min(token, end - 1)
            added_count = append_row(words, get_word_bucket(bigram), output.rows, row_count) - row_count
            row_count += added_count * mark_seen(arguments.seen, bigram, record)
        sums = offset_pointer(output.vector_sums, record * table.dim)
        for token in range(start, end):
            word = int64(arguments.token_ids[token])
            if not mark_seen(arguments.seen, words.hashes[word], record):
                continue
            for index in range(words.row_offsets[word], words.row_offsets[word + 1]):
                if arguments.has_sources:
                    arguments.sources[row_count] = 2 * token
                output.rows[row_count] = words.rows[index]
                row_count += 1
            if table.dim and table.indices[word] >= 0:
                vector = offset_pointer(table.vectors, table.indices[word] * table.dim)
                for component in range(0, table.dim, 8):
                    store(sums, component, load(8, sums, component) + load(8, vector, component))
        output.row_offsets[record + 1] = row_count
