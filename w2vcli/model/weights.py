"""A model's weights. Word `w` has the score `h . output[w] + bias[w]`, where `h` is pooled from rows of `input`."""

from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class Weights(NamedTuple):
    """`input` and `output` are (word_count, dim), and `bias` is (word_count,). Imported vectors have only `input`.

    The arrays of a stored model are `LazyRows`: index them, or call `materialize` for plain arrays.
    """

    input: Floats
    output: Floats | None = None
    bias: Floats | None = None

    @property
    def dim(self) -> int:
        return int(self.input.shape[1])

    def materialize(self) -> Weights:
        return Weights(self.input[:], *(None if array is None else array[:] for array in self[1:]))

    def is_finite(self) -> bool:
        return all(is_finite(array[:]) for array in self if array is not None)


class LazyRows:
    """A proxy for an array whose rows are computed or verified on access. It supports only indexing by row."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype = shape, dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self[:], dtype, copy=copy)

    def as_array(self) -> NDArray[Any]:
        """Return `self` typed as an array, for a field that may hold either."""
        return cast(NDArray[Any], self)


class RowSelection(LazyRows):
    """A view of `array[rows]` that copies nothing until it is indexed."""

    def __init__(self, array: NDArray[Any], rows: NDArray[np.intp]) -> None:
        super().__init__((len(rows), *array.shape[1:]), array.dtype)
        self._array, self._rows = array, rows

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        return self._array[self._rows[rows]]


def is_finite(array: NDArray[Any]) -> bool:
    # The minimum and maximum propagate NaN and infinity, and need no temporary array.
    return bool(np.isfinite([array.min(), array.max()]).all())
