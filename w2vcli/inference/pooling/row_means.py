"""Call the kernel that averages rows over records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli import jit
from w2vcli.io.arrow import Ids
from w2vcli.jit.arrays import allocate_aligned
from w2vcli.model.weights import Floats


class WeightedRows(NamedTuple):
    """Contiguous `vectors`, (row_count, dim), already multiplied by their `weights`."""

    vectors: Floats
    weights: Floats

    @classmethod
    def allocate(cls, row_count: int, dim: int) -> WeightedRows:
        """Return zeros, which take memory only as they are written."""
        return cls(allocate_aligned(row_count, dim), np.zeros(row_count, np.float32))

    def store(self, rows: NDArray[np.integer], values: NDArray[np.floating]) -> None:
        """Set `rows` from `values`, (len(rows), dim + 1), whose last column is the weights."""
        self.vectors[rows], self.weights[rows] = values[:, :-1], values[:, -1]


class RowAverager:
    """Averages rows of `dim` values. A record may continue from one call to the next. Not thread-safe."""

    def __init__(self, dim: int) -> None:
        self._totals, self._sums = np.zeros(dim + 1), np.empty(dim, np.float32)
        self._pool_records = jit.load_kernel("w2vcli.inference.pooling.kernel.pool_records")

    def compute_means(self, tables: Sequence[WeightedRows], rows: Ids, record_count: int, is_weighted: bool) -> Floats:
        """Return (record_count, dim): a mean for each negative entry of `rows`, which index one or two `tables`.

        Unless `is_weighted`, the first table's `weights` are the divisor of each record.
        """
        means = np.empty((record_count, len(self._sums)), np.float32)
        arrays = *tables[0], *tables[-1], rows, self._totals, self._sums, means
        sizes = len(tables[0].vectors), len(rows), len(self._sums)
        self._pool_records(*(array.ctypes.data for array in arrays), *sizes, is_weighted)
        return means
