"""Pack the replicas' changes to an embedding matrix, and merge them into one change.

Summing them diverges, because every replica corrects the same error in a frequent word. Averaging them discards most of
what was learnt about a rare word. So a row gets their sum where they are independent, and their mean where they agree.
They nearly always agree along the direction of the other matrix's mean row, which sets a word's probability in any
context. That component is scaled separately, or it would slow down the rest of the row.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli import jit
from w2vcli.model.weights import Floats
from w2vcli.progress import Reporter

_DIRECTION_ROWS = 2048


class Changes(NamedTuple):
    """Row `rows[i]` changes by `scales[i] * quantized[i]`. `rows` ascend. int8 needs a quarter of the bandwidth."""

    rows: NDArray[np.int32]
    scales: Floats
    quantized: NDArray[np.int8]


class Merger:
    """Each row's result depends on that row alone, so it does not depend on how the rows are sharded."""

    def __init__(self, frequencies: NDArray[np.float64], reporter: Reporter | None = None) -> None:
        """`frequencies` holds each word's fraction of the training examples."""
        self._word_count = len(frequencies)
        self._frequent_rows = np.sort(np.argsort(-frequencies, kind="stable")[:_DIRECTION_ROWS])
        self._frequent_row_weights = frequencies[self._frequent_rows, None].astype(np.float32)
        self._pack_kernel = jit.load_kernel("w2vcli.distributed.kernels.pack_changes", reporter)
        self._merge_kernel, self._apply_kernel = (
            jit.load_kernel(f"w2vcli.distributed.kernels.{name}") for name in ("merge_changes", "apply_changes")
        )

    def pack_changes(self, before: Floats, after: Floats, rows: NDArray[np.int64], after_rows: NDArray[Any]) -> Changes:
        """Return the quantized differences `after[after_rows[i]] - before[rows[i]]`, without the unchanged rows."""
        matrix_arguments = before, before.strides[0] // 4, after, after.strides[0] // 4
        return _collect_changes(
            self._pack_kernel, len(rows), before.shape[1], *matrix_arguments, rows, after_rows.astype(np.int64)
        )

    def compute_mean_directions(self, matrices: Sequence[Floats]) -> list[Floats]:
        """For the input matrix and the output matrix, return the unit direction of the other's mean row."""
        # Without BLAS, whose sums vary with its threads.
        means = [
            (matrix[self._frequent_rows] * self._frequent_row_weights).sum(axis=0) for matrix in reversed(matrices)
        ]
        return [mean / (np.sqrt(np.square(mean).sum()) + np.float32(1e-20)) for mean in means]

    def merge_changes(
        self, replica_changes: Sequence[Sequence[Changes]], directions: Sequence[Floats]
    ) -> list[Changes]:
        """Merge `replica_changes[replica][matrix]` into one `Changes` per matrix. The replica order must be fixed."""
        merged = []
        for direction, *change_lists in zip(directions, *replica_changes, strict=True):
            is_changed, cursors = np.zeros(self._word_count, bool), np.zeros(len(change_lists), np.int64)
            is_changed[np.concatenate([changes.rows for changes in change_lists])] = True
            rows = np.flatnonzero(is_changed)
            arguments = _to_structs(change_lists), len(change_lists), cursors, rows, direction
            merged.append(_collect_changes(self._merge_kernel, len(rows), len(direction), *arguments))
        return merged

    def apply_changes(self, merged: Sequence[Changes], matrices: Sequence[Floats]) -> None:
        for changes, matrix in zip(merged, matrices, strict=True):
            _call_kernel(self._apply_kernel, _to_structs([changes]), matrix.shape[1], matrix, matrix.strides[0] // 4)


def _collect_changes(kernel: Callable[..., None], max_rows: int, dim: int, *arguments: Any) -> Changes:
    """Call a `kernel` that writes up to `max_rows` changes, and return them."""
    out = Changes(np.empty(max_rows, np.int32), np.empty(max_rows, np.float32), np.empty((max_rows, dim), np.int8))
    count = np.zeros(1, np.int64)
    _call_kernel(kernel, _to_structs([out]), count, dim, np.empty(dim, np.float32), *arguments)
    return Changes._make(array[: count[0]] for array in out)


def _to_structs(change_lists: Sequence[Changes]) -> NDArray[np.uint64]:
    return np.array(
        [[len(changes.rows), *(array.ctypes.data for array in changes)] for changes in change_lists], np.uint64
    )


def _call_kernel(kernel: Callable[..., None], *arguments: Any) -> None:
    kernel(*(argument.ctypes.data if isinstance(argument, np.ndarray) else argument for argument in arguments))
