"""The compiled loop that finds the rows of words' character n-grams."""

from typing import Any

from numpy import float32, int8, int64, uint32

from w2vcli.jit.build import compile_inline
from w2vcli.jit.pointers import Bytes, Floats, Ints, Longs, Unsigned
from w2vcli.jit.simd import select_branchless
from w2vcli.model.ngrams import FNV_OFFSET_BASIS, FNV_PRIME

_WORD_START, _WORD_END = b"<>"


@compile_inline
def hash_ngrams(
    data: Bytes, start: Any, end: Any, min_length: int, max_length: int, hashes: Unsigned, sizes: Bytes
) -> int:
    """Write the hash and byte count of each n-gram of `<data[start:end]>`, and return their number."""
    position = 0
    for first in range(start - 1, end):  # the offsets `start - 1` and `end` stand for the boundary markers
        if first >= start and data[first] & 0xC0 == 0x80:
            continue
        offset, length, state = first, 0, uint32(FNV_OFFSET_BASIS)
        while offset <= end and length < max_length:
            byte = _WORD_START if offset < start else _WORD_END if offset == end else int64(int8(data[offset]))
            state, offset, length = uint32((state ^ uint32(byte)) * uint32(FNV_PRIME)), offset + 1, length + 1
            while offset < end and data[offset] & 0xC0 == 0x80:
                state, offset = uint32((state ^ uint32(int8(data[offset]))) * uint32(FNV_PRIME)), offset + 1
            hashes[position], sizes[position] = state, min(255, min(offset, end) - max(first, start))
            position += (length >= min_length) & ((length > 1) | (first >= start))
    return position


def find_ngram_rows(
    data: Bytes,
    offsets: Ints,
    known_hashes: Longs,
    bucket_starts: Ints,
    last_words: Ints,
    hashes: Unsigned,
    sizes: Bytes,
    rows: Ints,
    ngram_counts: Floats,
    informative_counts: Ints,
    row_count: Longs,
    word_count: int,
    first_word_number: int,
    min_length: int,
    max_length: int,
    min_informative_bytes: int,
    table_size: int,
    bucket_shift: int,
) -> None:
    """Write the n-gram rows of each UTF-8 word `data[offsets[i] : offsets[i + 1]]` to `rows`, each followed by -1.

    If `bucket_shift` is 0, a row is fastText's: the hash modulo `table_size`. Otherwise it is an index into the sorted
    `known_hashes`, which end in a sentinel, and the search starts at `bucket_starts[hash >> bucket_shift]`. An unknown
    n-gram is then skipped, as is a repeated one: `last_words` has the number of the last word that used each row.

    `ngram_counts` receives each word's number of n-grams, known or not, `informative_counts` the number of its rows
    whose n-gram has at least `min_informative_bytes`, and `row_count` the number of entries written to `rows`. `hashes`
    and `sizes` are scratch space for one word's n-grams.
    """
    position = 0
    for word in range(word_count):
        start, end = int64(offsets[word]), int64(offsets[word + 1])
        ngram_count = hash_ngrams(data, start, end, min_length, max_length, hashes, sizes)
        first_position, informative_count = position, 0
        if not bucket_shift:
            for index in range(ngram_count):
                rows[position], position = hashes[index] % uint32(table_size), position + 1
        else:
            # Separate loops without unpredictable branches let the cache misses of a word's n-grams overlap.
            for index in range(ngram_count):
                row = int64(bucket_starts[hashes[index] >> bucket_shift])
                row += known_hashes[row] < hashes[index]
                rows[first_position + index] = row + (known_hashes[row] < hashes[index])
            for index in range(ngram_count):
                row = int64(rows[first_position + index])
                while known_hashes[row] < hashes[index]:
                    row += 1
                row = select_branchless(known_hashes[row] == hashes[index], row, table_size)
                is_new = (row < table_size) & (last_words[row] != first_word_number + word)
                last_words[row] = first_word_number + word
                rows[position], position = row, position + is_new
                informative_count += is_new & (sizes[index] >= min_informative_bytes)
        rows[position], position = -1, position + 1
        ngram_counts[word], informative_counts[word] = float32(ngram_count), informative_count
    row_count[0] = position
