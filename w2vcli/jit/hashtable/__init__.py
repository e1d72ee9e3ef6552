"""A hash table from keys to consecutive indices. Arrow has one too, but rebuilds it in every call."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli import jit
from w2vcli.errors import W2VError
from w2vcli.io.arrow import Counts, Ids, get_offsets, get_string_bytes
from w2vcli.progress import Reporter

PREFETCH_KEYS = 64
"""Number of keys that the kernel hashes and prefetches before it probes their slots."""
PADDING_BYTES = 16
"""The kernel may read this far past the end of a key. Keys whose buffer has as many more bytes are not copied."""
_NO_COUNTS = np.zeros(0, np.int64)
_MAX_LOAD_FACTOR = 0.6
_FAST_GROWTH_SLOTS = 2**18  # a table of fewer slots grows fourfold


def load_hash_kernel(reporter: Reporter | None = None) -> Callable[..., None]:
    return jit.load_kernel("w2vcli.jit.hashtable.kernel.index_keys", reporter)


class KeyIndex:
    """Assigns indices 0, 1, 2... in insertion order to non-null strings, bytes or 64-bit integers.

    `find` is thread-safe while no thread calls `add`.
    """

    def __init__(self, key_type: pa.DataType, expected_count: int = 0) -> None:
        self._key_type, self._seed = (
            key_type,
            int.from_bytes(os.urandom(8)) >> 1 | 1,
        )  # random, against crafted collisions
        self._reset(2 ** int(expected_count / _MAX_LOAD_FACTOR + 8).bit_length())

    @classmethod
    def from_keys(cls, keys: pa.Array) -> KeyIndex:
        """Return a table of `keys`. If they are distinct, each key's index is its position in `keys`."""
        (index := cls(keys.type, len(keys))).add(keys)
        return index

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> pa.Array:
        """The keys in index order, without a copy."""
        arrays = [self._bytes] if pa.types.is_integer(self._key_type) else [self._offsets, self._bytes]
        return pa.Array.from_buffers(self._key_type, len(self), [None, *map(pa.py_buffer, arrays)])

    def add_and_count(self, keys: pa.Array) -> tuple[Ids, Counts]:
        """Like `add`, but also return how often each index occurs in `keys`."""
        counts = np.empty(len(self) + len(keys), np.int64)  # the kernel initialises the entries of new keys
        counts[: len(self)] = 0
        return self._insert(keys, counts), counts[: len(self)].copy()

    def add(self, keys: pa.Array) -> Ids:
        """Insert the new `keys`, and return the index of every key."""
        return self._insert(keys, _NO_COUNTS)

    def _insert(self, keys: pa.Array, counts: Counts) -> Ids:
        (data, starts), indices, processed_count = _to_padded_bytes(keys), np.empty(len(keys), np.int32), 0
        while processed_count < len(keys):
            if len(self) == (capacity := int(_MAX_LOAD_FACTOR * len(self._slots))):
                existing = self.keys
                self._reset(len(self._slots) * (4 if len(self._slots) < _FAST_GROWTH_SLOTS else 2))
                self.add(existing)
                continue
            self._reserve_bytes(int(starts[-1] - starts[processed_count]))
            batch_count, self._count = self._call_kernel(
                data, starts[processed_count:], indices[processed_count:], capacity, 0, counts
            )
            processed_count += batch_count
        return indices

    def find(self, keys: pa.Array, missing: int) -> Ids:
        """Return the index of each key, or `missing` for a key that is not in the table."""
        self._call_kernel(*_to_padded_bytes(keys), indices := np.empty(len(keys), np.int32), 0, missing, _NO_COUNTS)
        return indices

    def _reset(self, slot_count: int) -> None:
        self._slots: NDArray[np.int64] = np.zeros((slot_count, 2), np.int64)
        self._count = 0
        self._offsets, self._bytes = np.zeros(slot_count, np.int32), np.zeros(0, np.uint8)

    def _reserve_bytes(self, extra_bytes: int) -> None:
        used_bytes, extra_bytes = int(self._offsets[len(self)]), extra_bytes + PADDING_BYTES
        if used_bytes + extra_bytes >= 2**31:
            raise W2VError("The distinct words or names exceed 2 GB.", "Shorten them, or use less data.")
        if used_bytes + extra_bytes > len(self._bytes):
            existing, self._bytes = self._bytes, np.empty(2 * used_bytes + extra_bytes, np.uint8)
            self._bytes[:used_bytes] = existing[:used_bytes]

    def _call_kernel(
        self, data: NDArray[Any], starts: Ids, indices: Ids, capacity: int, missing: int, counts: Counts
    ) -> list[int]:
        """Run `index_keys`. Return the number of keys processed, and the new number of keys in the table."""
        signatures, result = np.empty(2 * PREFETCH_KEYS, np.int64), np.zeros(2, np.int64)
        arrays = data, starts, indices, self._slots, self._bytes, self._offsets, signatures, result, counts
        sizes = len(indices), len(self._slots) - 1, len(self), capacity
        load_hash_kernel()(*(array.ctypes.data for array in arrays), *sizes, missing, self._seed, len(counts))
        return list(result.tolist())


def _to_padded_bytes(keys: pa.Array) -> tuple[NDArray[np.uint8], Ids]:
    """Return the concatenated bytes of `keys` with padding, and their `len(keys) + 1` offsets."""
    if pa.types.is_integer(keys.type):
        data, starts = keys.to_numpy().view(np.uint8), np.arange(0, 8 * len(keys) + 1, 8, dtype=np.int32)
    elif len(keys) and (buffer := keys.buffers()[2]).size >= int(get_offsets(keys)[-1]) + PADDING_BYTES:
        return np.frombuffer(buffer, np.uint8), get_offsets(keys)
    else:
        data, starts = np.frombuffer(get_string_bytes(keys), np.uint8), get_offsets(keys)
    return np.append(data, np.zeros(PADDING_BYTES, np.uint8)), starts - starts[0]
