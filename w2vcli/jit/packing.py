"""Pack nested tuples of arrays and integers into the struct layout that kernels read."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray


def pack_struct(struct: tuple[Any, ...]) -> NDArray[np.uint64]:
    """Return the eight-byte fields of `struct`: array addresses, integers in two's complement, and 0 for None."""
    return np.fromiter(_flatten_fields(struct), np.uint64)


def _flatten_fields(struct: tuple[Any, ...]) -> Iterator[int]:
    for field in struct:
        if isinstance(field, tuple):
            yield from _flatten_fields(field)
        else:
            yield field.ctypes.data if isinstance(field, np.ndarray) else int(field or 0) % 2**64
