"""A hash of integers that is the same in every process and release. Model files depend on its values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def mix_bits(values: NDArray[np.integer[Any]]) -> NDArray[np.uint64]:
    """Return the SplitMix64 hash of each value, in an array of the same shape."""
    hashes: NDArray[np.uint64] = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        hashes ^= hashes >> shift
        hashes *= np.uint64(multiplier)
    hashes ^= hashes >> 31
    return hashes
