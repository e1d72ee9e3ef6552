"""Aligned arrays for compiled kernels."""

import numpy as np
from numpy.typing import NDArray


def allocate_aligned(*shape: int) -> NDArray[np.float32]:
    """Return float32 zeros aligned to 128 bytes (two cache lines). NumPy requests huge pages for a large array."""
    count = int(np.prod(shape))
    buffer = np.zeros(count + 32, np.float32)
    start = -buffer.ctypes.data % 128 // 4
    return buffer[start : start + count].reshape(shape)
