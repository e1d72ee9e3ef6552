"""Split a line as fastText does, and average the rows of its words, character n-grams and word n-grams."""

from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, int8, int32, int64, uint32, uint64

from w2vcli.classification.fasttext.kernels.layout import (
    CACHE_KEY_WIDTH,
    FNV_OFFSET,
    FNV_PRIME,
    LANE_COUNT,
    MAX_CACHED_BYTES,
    PENDING_ROW_COUNT,
    Arguments,
    Dictionary,
    Features,
)
from w2vcli.jit.build import compile_function, compile_inline
from w2vcli.jit.pointers import Bytes, Floats
from w2vcli.jit.simd import fma, load, load_uint64, offset_pointer, splat, store, sum_lanes

_NEWLINE, _SPACE, _WORD_START, _WORD_END = b"\n <>"
_SEPARATOR_MASK = sum(1 << byte for byte in b"\0\t\n\v\f\r ")
_END_OF_SENTENCE = int.from_bytes(b"</s>", "little")
_LABEL_PREFIX_HEAD, _LABEL_PREFIX_TAIL = int.from_bytes(b"__label_", "little"), ord("_")
_WORD_NGRAM_MULTIPLIER, _CACHE_MULTIPLIER = uint64(116049371), uint64(0x9E3779B97F4A7C15)
_LOW_BITS, _HIGH_BITS = uint64(0x0101010101010101), uint64(0x8080808080808080)
_LABEL, _UNKNOWN = -1, -2


@compile_inline
def is_separator(byte: Any) -> Any:
    return byte <= _SPACE and _SEPARATOR_MASK >> byte & 1 == 1


@compile_inline
def find_separator(text: Bytes, offset: Any) -> int:
    """Return the offset of the next separator. Testing eight bytes at once avoids a mispredicted branch per token."""
    while True:
        word = uint64(load_uint64(offset_pointer(text, offset)))
        candidates = (word - _LOW_BITS * uint64(_SPACE + 1)) & ~word & _HIGH_BITS
        if not candidates:
            offset += 8
            continue
        offset += int64(trailing_zeros(candidates)) >> 3
        if is_separator(int64(text[offset])):
            return offset
        offset += 1


@compile_inline
def update_hash(state: Any, byte: Any) -> Any:
    """One step of 32-bit FNV-1a. fastText sign-extends each byte."""
    return uint32((state ^ uint32(int8(byte))) * uint32(FNV_PRIME))


@compile_inline
def add_row(total: Floats, row: Floats, padded_width: int) -> None:
    for column in range(0, padded_width, LANE_COUNT):
        store(total, column, load(LANE_COUNT, total, column) + load(LANE_COUNT, row, column))


@compile_inline
def clear_row(row: Floats, padded_width: int) -> None:
    for column in range(0, padded_width, LANE_COUNT):
        store(row, column, splat(LANE_COUNT, float32(0)))


@compile_inline
def compute_dot_product(first: Floats, second: Floats, padded_width: int) -> Any:
    total = splat(LANE_COUNT, float32(0))
    for column in range(0, padded_width, LANE_COUNT):
        total = fma(load(LANE_COUNT, first, column), load(LANE_COUNT, second, column), total)
    return sum_lanes(total)


@compile_inline
def find_word_row(dictionary: Dictionary, hashed: Any, token: Bytes, length: int) -> int:
    """Return the row of `token`, `_LABEL` or `_UNKNOWN`."""
    slot = hashed >> dictionary.slot_shift
    for entry in range(dictionary.slot_offsets[slot], dictionary.slot_offsets[slot + 1]):
        start = dictionary.offsets[entry]
        if dictionary.hashes[entry] == hashed and dictionary.offsets[entry + 1] - start == length:
            index = 0
            while index < length and dictionary.data[start + index] == token[index]:
                index += 1
            if index == length:
                return dictionary.rows[entry]
    has_prefix = int64(load_uint64(token)) == _LABEL_PREFIX_HEAD and token[8] == _LABEL_PREFIX_TAIL
    return _LABEL if has_prefix else _UNKNOWN


@compile_inline
def find_bucket_row(features: Features, bucket: Any) -> Any:
    """Return the row of `bucket`, or -1 if it was pruned."""
    if not features.is_pruned:
        return features.word_count + bucket
    return int64(features.bucket_rows[bucket]) if features.bucket_mask[bucket >> 3] >> (bucket & 7) & 1 else -1


@compile_inline
def add_character_ngrams(features: Features, token: Bytes, length: int, total: Floats, padded_width: int) -> int:
    """Add the rows of the n-grams of `<token>` to `total`, and return their number."""
    row_count = 0
    for first in range(-1, length):
        if first >= 0 and token[first] & 0xC0 == 0x80:
            continue
        index, character_count, state = first, 0, uint32(FNV_OFFSET)
        while index <= length and character_count < features.max_ngram_length:
            byte = _WORD_START if index < 0 else _WORD_END if index == length else int64(token[index])
            state, index, character_count = update_hash(state, byte), index + 1, character_count + 1
            while index < length and token[index] & 0xC0 == 0x80:
                state, index = update_hash(state, token[index]), index + 1
            if character_count >= features.min_ngram_length and (first >= 0 or character_count > 1):
                row = find_bucket_row(features, int64(state % uint32(features.bucket_count)))
                if row >= 0:
                    add_row(total, offset_pointer(features.rows, row * features.width), padded_width)
                    row_count += 1
    return row_count


@compile_function
def sum_token_rows(pointer: Any, token: Bytes, length: int, total: Floats) -> Any:
    """Set `total` to the sum of a token's rows. Return `row_count << 32 | hash`, with a count of -1 for a label."""
    features, padded_width, state = pointer[0].features, pointer[0].padded_width, uint32(FNV_OFFSET)
    for index in range(length):
        state = update_hash(state, token[index])
    row, row_count = find_word_row(features.dictionary, int64(state), token, length), 0
    if row == _LABEL:
        return -1 << 32
    clear_row(total, padded_width)
    if row >= 0:
        add_row(total, offset_pointer(features.rows, row * features.width), padded_width)
        row_count = 1
    if features.max_ngram_length and load_key(token, length, 0) != _END_OF_SENTENCE:
        row_count += add_character_ngrams(features, token, length, total, padded_width)
    return row_count << 32 | int64(state)


@compile_inline
def load_key(token: Bytes, length: int, offset: int) -> Any:
    """Return eight bytes of `token` from `offset`, with zeros after its end. A token contains no zero byte."""
    shift = uint64(4 * min(max(length - offset, 0), 8))  # applied twice, as a shift by 64 is undefined
    return int64(uint64(load_uint64(offset_pointer(token, offset))) & ~(~uint64(0) << shift << shift))


@compile_inline
def look_up_token(pointer: Any, arguments: Arguments, token: Bytes, length: int) -> Any:
    """Return the result of `sum_token_rows` and a pointer to the sum, from the cache if possible."""
    scratch = arguments.scratch
    if length > MAX_CACHED_BYTES:
        total = offset_pointer(scratch.cache_sums, (1 << 64 - scratch.cache_shift) * arguments.padded_width)
        return sum_token_rows(pointer, token, length, total), total
    first, second, third = load_key(token, length, 0), load_key(token, length, 8), load_key(token, length, 16)
    mixed = (
        uint64(first) + (uint64(second) + uint64(third) * _CACHE_MULTIPLIER) * _CACHE_MULTIPLIER
    ) * _CACHE_MULTIPLIER
    slot = int64(mixed >> uint64(scratch.cache_shift))
    key = offset_pointer(scratch.cache_keys, slot * CACHE_KEY_WIDTH)
    total = offset_pointer(scratch.cache_sums, slot * arguments.padded_width)
    if (key[0] ^ first) | (key[1] ^ second) | (key[2] ^ third):
        key[0], key[1], key[2], key[3] = first, second, third, sum_token_rows(pointer, token, length, total)
    return key[3], total


@compile_inline
def add_pending_rows(arguments: Arguments, row_count: int) -> None:
    """Add rows to the hidden vector in a loop of their own, so that their cache misses overlap."""
    scratch = arguments.scratch
    for column in range(0, arguments.padded_width, LANE_COUNT):
        total = load(LANE_COUNT, scratch.hidden, column)
        for index in range(row_count):
            total = total + load(LANE_COUNT, arguments.features.rows, scratch.pending_rows[index] + column)
        store(scratch.hidden, column, total)


@compile_inline
def add_word_ngrams(arguments: Arguments, token_count: int, explains: bool, direction: Floats, values: Floats) -> int:
    """Add the rows of the line's word n-grams to the hidden vector, and return their number."""
    features, hashes, row_count = arguments.features, arguments.token_hashes, 0
    for first in range(token_count):
        state = uint64(int64(hashes[first]))
        for last in range(first + 1, min(token_count, first + features.word_ngram_length)):
            state = state * _WORD_NGRAM_MULTIPLIER + uint64(int64(hashes[last]))
            row = find_bucket_row(features, int64(state % uint64(features.bucket_count)))
            if row >= 0:
                arguments.scratch.pending_rows[row_count & PENDING_ROW_COUNT - 1] = row * features.width
                row_count += 1
                if not row_count & PENDING_ROW_COUNT - 1:
                    add_pending_rows(arguments, PENDING_ROW_COUNT)
                if explains:  # its words get equal parts, apart from the end-of-sentence token
                    end, vector = min(last + 1, token_count - 1), offset_pointer(features.rows, row * features.width)
                    part = compute_dot_product(direction, vector, arguments.padded_width) / (end - first)
                    for token in range(first, end):
                        values[token] += part
    add_pending_rows(arguments, row_count & PENDING_ROW_COUNT - 1)
    return row_count


@compile_inline
def encode_line(pointer: Any, arguments: Arguments, explains: bool, direction: Floats) -> Any:
    """Set the hidden vector to the mean of the next line's rows. Return the numbers of rows and of tokens.

    With `explains`, append each token's offsets, and its part of `direction . hidden`, to the results.
    """
    text, scratch, padded_width = arguments.text, arguments.scratch, arguments.padded_width
    values = offset_pointer(arguments.results.values, scratch.cursor[1])
    spans = offset_pointer(arguments.results.ids, 2 * scratch.cursor[1])
    offset, row_count, token_count, is_last = scratch.cursor[0], 0, 0, False
    clear_row(scratch.hidden, padded_width)
    while not is_last:
        while text[offset] != _NEWLINE and is_separator(int64(text[offset])):
            offset += 1
        start, offset = offset, find_separator(text, offset)
        length = offset - start
        if not length:  # the newline stands for `</s>`, which is at the start of `text`
            start, length = 0, 4
        token = offset_pointer(text, start)
        is_last = load_key(token, length, 0) == _END_OF_SENTENCE
        count_and_hash, total = look_up_token(pointer, arguments, token, length)
        if count_and_hash >= 0 or is_last:
            if count_and_hash >= 0:
                add_row(scratch.hidden, total, padded_width)
                row_count += count_and_hash >> 32
            arguments.token_hashes[token_count] = int32(count_and_hash)
            if explains and not is_last:
                values[token_count] = compute_dot_product(direction, total, padded_width)
                spans[2 * token_count], spans[2 * token_count + 1] = start, offset
            token_count += 1
        offset += text[offset] == _SPACE
    while text[offset] != _NEWLINE:  # fastText ignores what follows a literal `</s>`
        offset += 1
    scratch.cursor[0] = offset + 1
    if arguments.features.word_ngram_length > 1:
        row_count += add_word_ngrams(arguments, token_count, explains, direction, values)
    scale = float32(1 / max(row_count, 1))
    for column in range(0, padded_width, LANE_COUNT):
        store(scratch.hidden, column, load(LANE_COUNT, scratch.hidden, column) * splat(LANE_COUNT, scale))
    if explains:
        for index in range(token_count - 1):
            values[index] *= scale
        scratch.cursor[1] += token_count - 1
    return row_count, token_count - 1
