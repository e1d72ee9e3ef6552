"""Top-k rows for many queries. A compiled kernel fuses scoring and selection, so the score matrix is never stored."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli import jit
from w2vcli.jit.arrays import allocate_aligned
from w2vcli.jit.target import LANES
from w2vcli.model.weights import Floats

PANEL_QUERIES = 2 * LANES
"""Number of queries scored together, in two registers."""
TILE_ROWS = 6
"""Number of rows scored together. Their accumulators take 12 of AVX2's 16 registers."""
QUANTIZATION_SCALE = 2**15 - 1
"""Scales a unit vector to int16, which multiplies twice as fast as float32."""


def load_topk_kernel() -> Callable[..., None]:
    return jit.load_kernel("w2vcli.search.topk.kernel.push_rows")


class TopKHeap:
    """For each query, keeps the `count` pushed rows with the highest dot products.

    All norms must be at most 1, and the rows from 0 to `count - 1` must be among those pushed.
    """

    def __init__(self, queries: Floats, count: int) -> None:
        self._queries, quantized = np.ascontiguousarray(queries, np.float32), _quantize(queries)
        padded = np.pad(quantized, [(0, -len(queries) % PANEL_QUERIES), (0, 0)])
        self._panels = allocate_aligned(len(padded) // PANEL_QUERIES, padded.shape[1], PANEL_QUERIES)
        self._panels[:] = padded.reshape(-1, PANEL_QUERIES, padded.shape[1]).swapaxes(1, 2)
        self._scores = np.full((len(queries), count), -np.inf, np.float32)
        self._rows = np.zeros((len(queries), count), np.int64)
        # A zero query ties with every row, so each would be rescored. Its answer is known.
        is_zero = ~queries.any(axis=1)
        self._scores[is_zero], self._rows[is_zero] = 0, np.arange(count)
        self._thresholds = np.full(len(padded) + TILE_ROWS, np.inf, np.float32)
        self._thresholds[: len(queries)][~is_zero] = -np.inf

    def push_rows(self, block: Floats, first_row: int) -> None:
        """Score `block`, whose rows have the indices from `first_row` on, and update the heaps."""
        block = np.ascontiguousarray(block, np.float32)
        thresholds = np.full(len(block) + TILE_ROWS, np.inf, np.float32)
        self._run_kernel((block, _quantize(block), thresholds, self._scores[:0], self._rows[:0]), first_row, 0)

    def exchange_rows(self, first_row: int, other: TopKHeap, other_first_row: int) -> None:
        """Push the queries of this heap and of `other` to each other, as rows with the indices from those given on."""
        quantized = other._panels.swapaxes(1, 2).copy()
        arrays = other._queries, quantized, other._thresholds, other._scores, other._rows
        self._run_kernel(arrays, other_first_row, first_row)

    def _run_kernel(self, block_arrays: tuple[NDArray[Any], ...], first_row: int, first_query_row: int) -> None:
        tile = np.empty(PANEL_QUERIES, np.float32)
        arrays = *block_arrays, self._queries, self._panels, self._thresholds, self._scores, self._rows, tile
        sizes = first_row, len(block_arrays[0]), first_query_row, *self._queries.shape, self._scores.shape[1]
        load_topk_kernel()(*(array.ctypes.data for array in arrays), *sizes)

    def get_sorted(self) -> tuple[NDArray[np.intp], Floats]:
        """Return the rows and scores, each (query_count, count), best first. Ties go to the lower row."""
        order = np.lexsort((self._rows, -self._scores))
        return np.take_along_axis(self._rows, order, 1), np.take_along_axis(self._scores, order, 1)


def _quantize(vectors: Floats) -> Floats:
    """Return `vectors` as int16, with each pair packed into the bits of one float32."""
    pairs = np.zeros((len(vectors), vectors.shape[1] + vectors.shape[1] % 2), np.int16)
    pairs[:, : vectors.shape[1]] = np.rint(vectors * QUANTIZATION_SCALE)
    return pairs.view(np.float32)
