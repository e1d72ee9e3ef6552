"""64-bit hashes that are the same in every process and release. Model files store them, so they must never change."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.io.arrow import get_offsets, get_string_bytes
from w2vcli.model.hashing import mix_bits

_BYTE_MASKS = np.array([256**byte_count - 1 for byte_count in range(9)], np.uint64)
_BATCH_SIZE = 2**15


def hash_strings(values: pa.Array) -> NDArray[np.uint64]:
    """Return a hash of the bytes of each value in a string or binary array without nulls."""
    hashes = np.empty(len(values), np.uint64)
    for start in range(0, len(values), _BATCH_SIZE):
        hashes[start : start + _BATCH_SIZE] = _hash_batch(values[start : start + _BATCH_SIZE])
    return hashes


def _hash_batch(values: pa.Array) -> NDArray[np.uint64]:
    """Split each value into 8-byte chunks, mix each chunk with its distance from the end, and sum the results."""
    data, boundaries = bytes(get_string_bytes(values)) + bytes(8), get_offsets(values) - get_offsets(values)[0]
    chunk_at_offset = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    chunk_counts = np.maximum(1, (np.diff(boundaries) + 7) // 8)
    first_chunks = np.cumsum(chunk_counts) - chunk_counts
    starts = (boundaries[:-1] - 8 * first_chunks).repeat(chunk_counts) + 8 * np.arange(chunk_counts.sum())
    remaining_bytes = boundaries[1:].repeat(chunk_counts) - starts
    chunks = chunk_at_offset[starts] & _BYTE_MASKS[np.minimum(remaining_bytes, 8)]
    # mix_bits is invertible. Adding its input prevents reading a short word back from its hash.
    return np.add.reduceat(mix_bits(chunks ^ mix_bits(remaining_bytes)) + chunks, first_chunks)
