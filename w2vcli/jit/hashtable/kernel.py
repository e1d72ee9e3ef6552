"""A hash table with linear probing. A slot holds a key's hash, tag and index, or zeros if it is free.

The tag holds the key's length and its bytes 8 to 10. Given the tag, the hash determines bytes 0 to 7. So a key of up to
11 bytes, as most words are, is found without reading the stored keys.
"""

from numpy import int64, uint64

from w2vcli.jit.build import compile_inline, disable_loop_unrolling
from w2vcli.jit.hashtable import PREFETCH_KEYS
from w2vcli.jit.pointers import Bytes, Ints, Longs
from w2vcli.jit.simd import load_uint64, offset_pointer, prefetch_line

_MAX_INLINE_BYTES = 11
_INDEX_MASK = 2**32 - 1
_MULTIPLIER = uint64(0x9E3779B97F4A7C15)


@compile_inline
def load_prefix(key: Bytes, byte_count: int) -> uint64:
    """Return the first `min(byte_count, 8)` bytes of `key` as an integer."""
    half_shift = uint64(4 * min(byte_count, 8))  # a single shift by 64 bits is undefined
    return load_uint64(key) & ~(~uint64(0) << half_shift << half_shift)


@compile_inline
def mix_bits(value: uint64) -> uint64:
    """Scramble `value`. Each step is invertible, so distinct values never collide."""
    value *= _MULTIPLIER
    value = (value ^ value >> uint64(32)) * _MULTIPLIER
    return value ^ value >> uint64(32)


@compile_inline
def hash_key(key: Bytes, length: int, seed: int) -> tuple[int64, int64]:
    """Return the key's hash, and its tag in the upper 32 bits of an integer."""
    tag = (
        min(length + 1, 127) << 56
        | int64(load_prefix(offset_pointer(key, 8), max(0, min(length, _MAX_INLINE_BYTES) - 8))) << 32
    )
    value, offset = mix_bits(load_prefix(key, length) ^ uint64(seed ^ tag) * uint64(seed)), _MAX_INLINE_BYTES
    while offset < length:
        value, offset = mix_bits(value ^ load_prefix(offset_pointer(key, offset), length - offset)), offset + 8
    return int64(value), tag


@compile_inline
def equals_stored_key(key: Bytes, length: int, stored: Bytes, bounds: Ints) -> bool:
    """Return whether `key` equals `stored[bounds[0] : bounds[1]]`."""
    is_same, offset = bounds[1] - bounds[0] == length, 0
    while is_same and offset < length:
        is_same = load_prefix(offset_pointer(key, offset), length - offset) == load_prefix(
            offset_pointer(stored, bounds[0] + offset), length - offset
        )
        offset += 8
    return is_same


@disable_loop_unrolling
def index_keys(
    data: Bytes,
    starts: Ints,
    indices: Ints,
    slots: Longs,
    stored: Bytes,
    stored_starts: Ints,
    signatures: Longs,
    result: Longs,
    counts: Longs,
    key_count: int,
    slot_mask: int,
    stored_count: int,
    capacity: int,
    missing: int,
    seed: int,
    is_counted: int,
) -> None:
    """Write the index of each key `data[starts[i] : starts[i + 1]]` to `indices[i]`.

    New keys are appended to `stored`, and the function returns early once `stored_count` reaches `capacity`. With
    `capacity` 0 they get the index `missing` instead. `signatures` is scratch space. `result` receives the number of
    keys processed and the new `stored_count`. If `is_counted`, each key increments its index's entry in `counts`.
    """
    for first in range(0, key_count, PREFETCH_KEYS):
        batch_size = min(PREFETCH_KEYS, key_count - first)
        for i in range(batch_size):
            hashed, tag = hash_key(
                offset_pointer(data, starts[first + i]), starts[first + i + 1] - starts[first + i], seed
            )
            signatures[2 * i], signatures[2 * i + 1] = hashed, tag
            prefetch_line(slots, 2 * (hashed & slot_mask))
        for i in range(batch_size):
            key, length = offset_pointer(data, starts[first + i]), starts[first + i + 1] - starts[first + i]
            hashed, tag, slot = signatures[2 * i], signatures[2 * i + 1], signatures[2 * i] & slot_mask
            while True:
                entry = slots[2 * slot + 1]
                is_candidate = (slots[2 * slot] == hashed) & (entry & ~_INDEX_MASK == tag)
                if is_candidate and (
                    length <= _MAX_INLINE_BYTES
                    or equals_stored_key(key, length, stored, offset_pointer(stored_starts, entry & _INDEX_MASK))
                ):
                    break
                if not entry:
                    break
                slot = slot + 1 & slot_mask
            if is_counted and entry:
                counts[entry & _INDEX_MASK] += 1
            elif is_counted:
                counts[stored_count] = 1
            if entry or not capacity:
                indices[first + i] = entry & _INDEX_MASK if entry else missing
                continue
            slots[2 * slot], slots[2 * slot + 1], indices[first + i] = hashed, tag | stored_count, stored_count
            destination, stored_starts[stored_count + 1] = (
                offset_pointer(stored, stored_starts[stored_count]),
                stored_starts[stored_count] + length,
            )
            for byte in range(length):
                destination[byte] = key[byte]
            stored_count += 1
            if stored_count == capacity:
                result[0], result[1] = first + i + 1, stored_count
                return
    result[0], result[1] = key_count, stored_count
