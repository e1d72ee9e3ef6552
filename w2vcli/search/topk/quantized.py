"""An int8 copy of unit vectors, a quarter of their size, that narrows a search down to a few candidates.

Each row is split into its component along the mean direction, which is kept as a float, and a remainder, which is
quantized. So the error shrinks as vectors crowd into a narrow cone, and the number of candidates stays small.

Two codes share an int16. The whole int16, over 256, stands for the first, and its low byte for the second. So one shift
unpacks both, which is twice as fast as widening each byte.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli import jit
from w2vcli.jit import pointers
from w2vcli.jit.arrays import allocate_aligned
from w2vcli.jit.packing import pack_struct
from w2vcli.model.vector_math import l2_normalize, make_slices
from w2vcli.model.weights import Floats
from w2vcli.search.ranking import RowIndices
from w2vcli.search.threads import count_blas_threads, map_on_blas_threads

PANEL_ROWS = 32
"""This many rows are interleaved by groups of four columns, so that each has its own SIMD lane."""
_MAX_CODE = 127
_BLOCK_VALUES = 2**17
_SAMPLE_ROWS = 4096
_MIN_BYTES_PER_THREAD = 2**24
"""Scanning less takes no longer than starting a thread."""


class ScanArrays(NamedTuple):
    """What the kernel reads, and from `query` on, one thread's scratch space. `query_pairs` is `quantized_query`."""

    panels: pointers.Floats
    scales: pointers.Floats
    components: pointers.Floats
    direction: pointers.Floats
    query: pointers.Floats
    quantized_query: Annotated[Any, "int16"]
    query_pairs: pointers.Floats
    is_excluded: pointers.Bytes
    upper_bounds: pointers.Floats
    heap_scores: pointers.Floats
    heap_rows: pointers.Longs
    candidates: pointers.Longs


class _RowFilter(NamedTuple):
    """The ascending `rows`, or all for None, as a range and a mask at `address`."""

    rows: RowIndices | None
    start: int
    end: int
    address: int
    mask: NDArray[np.bool_]


class QuantizedMatrix:
    """The `row_count` rows that `get_unit_vectors` returns, in int8. Several threads may search it at once.

    `tolerance` bounds the rounding error of a float32 dot product of two rows.
    """

    def __init__(self, get_unit_vectors: Callable[[Any], Floats], row_count: int, tolerance: float) -> None:
        self._select_rows = jit.load_kernel("w2vcli.search.topk.quantized_kernel.select_rows")
        sample = get_unit_vectors(slice(None, None, max(1, row_count // _SAMPLE_ROWS)))
        self._direction = l2_normalize(sample.mean(axis=0, keepdims=True))[0]
        self._row_count, self._dim = row_count, len(self._direction)
        panel_count, quad_count = -(-row_count // PANEL_ROWS), (self._dim + 3) // 4
        self._panels = allocate_aligned(panel_count, quad_count, PANEL_ROWS).view(np.int32)
        self._scales, self._components = allocate_aligned(2, panel_count * PANEL_ROWS)
        blocks = make_slices(row_count, max(1, _BLOCK_VALUES // self._dim // PANEL_ROWS) * PANEL_ROWS)
        norms = map_on_blas_threads(lambda block: self._quantize_rows(get_unit_vectors(block), block.start), blocks)
        max_error_norm, max_code_norm = (1.001 * np.max(norms, axis=0)).tolist()
        query_scale = min(32_000, 2**23 / max(1, max_code_norm) - self._dim**0.5)  # so that a dot product fits in int32
        self._parameters = query_scale, max_error_norm, max_code_norm, 4 * tolerance
        self._all_rows = self._last_filter = self._create_filter(None)
        self._idle_scratch: list[tuple[ScanArrays, int, NDArray[np.uint64]]] = []

    def select_candidates(
        self, query: Floats, count: int, excluded: Sequence[int], among: RowIndices | None
    ) -> RowIndices:
        """Return ascending rows that include the `count` best for the unit `query`, (dim,), and all that tie with them.

        Only the ascending rows `among` count, if given, and never those in `excluded`.
        """
        row_filter = self._all_rows if among is None else self._last_filter
        if row_filter.rows is not among:
            row_filter = self._last_filter = self._create_filter(among)
        _, start, end, address, _ = row_filter
        if (max_threads := (end - start) * self._dim // _MIN_BYTES_PER_THREAD) < 2:
            return self._scan_rows(query, count, excluded, address, start, end)
        step = -(-(end - start) // min(max_threads, count_blas_threads()))

        def scan_part(first: int) -> RowIndices:
            return self._scan_rows(query, count, excluded, address, first, min(first + step, end))

        return np.concatenate(map_on_blas_threads(scan_part, range(start, end, step)))

    def _scan_rows(
        self, query: Floats, count: int, excluded: Sequence[int], mask_address: int, start: int, end: int
    ) -> RowIndices:
        try:
            scratch = self._idle_scratch.pop()
        except IndexError:
            scratch = self._create_scratch()
        arrays, address, _ = scratch
        arrays.query[:] = query
        for row in excluded:
            arrays.is_excluded[row] = True
        self._select_rows(address, mask_address, start, end, self._dim, min(count, end - start), *self._parameters)
        rows: RowIndices = arrays.candidates[1 : arrays.candidates[0] + 1].copy()
        for row in excluded:
            arrays.is_excluded[row] = False
        self._idle_scratch.append(scratch)
        return rows

    def _quantize_rows(self, vectors: Floats, start: int) -> tuple[float, float]:
        """Store `vectors` from row `start`. Return the highest norms of a row's rounding errors and of its codes."""
        rows = slice(start, start + len(vectors))
        self._components[rows] = components = vectors @ self._direction
        remainders = vectors - components[:, None] * self._direction
        self._scales[rows] = scales = np.maximum(np.abs(remainders).max(axis=1), 1e-20) / _MAX_CODE
        values = np.zeros((len(vectors) + -len(vectors) % PANEL_ROWS, 4 * self._panels.shape[1]), np.float32)
        np.divide(remainders, scales[:, None], out=values[: len(vectors), : self._dim])
        # As complex numbers, pairs of columns are copied at once. The first pair of each four goes in the high bytes.
        high, low = (np.ascontiguousarray(values.view(np.complex64)[:, half::2]).view(np.float32) for half in (0, 1))
        low_codes = np.rint(low)
        fractions = low_codes / 256 + (low_codes < 0)
        high_codes = np.rint(high - fractions) + fractions
        words = (256 * high_codes).astype(np.int16).view(np.int32)
        panels = words.reshape(-1, PANEL_ROWS, words.shape[1]).swapaxes(1, 2)
        self._panels[start // PANEL_ROWS :][: len(panels)] = panels
        return _compute_max_norm(high - high_codes, low - low_codes), _compute_max_norm(high_codes, low_codes)

    def _create_filter(self, rows: RowIndices | None) -> _RowFilter:
        mask = np.zeros(self._row_count, bool)
        mask[slice(None) if rows is None else rows] = True
        start, end = (0, self._row_count) if rows is None else (int(rows[0]), int(rows[-1]) + 1)
        return _RowFilter(rows, start, end, mask.ctypes.data, mask)

    def _create_scratch(self) -> tuple[ScanArrays, int, NDArray[np.uint64]]:
        """Return a thread's arrays, the address of their packed form, and that form. Little of them is ever touched."""
        size, quantized_query = len(self._scales), np.zeros(4 * self._panels.shape[1], np.int16)
        arrays = ScanArrays(
            *(self._panels, self._scales, self._components, self._direction),
            *(np.empty(self._dim, np.float32), quantized_query, quantized_query, np.zeros(size, bool)),
            *(np.empty(size, np.float32), np.empty(size, np.float32), np.empty(size, np.int64)),
            np.empty(size + 1, np.int64),
        )
        packed = pack_struct(arrays)
        return arrays, packed.ctypes.data, packed


def _compute_max_norm(left: NDArray[np.floating], right: NDArray[np.floating]) -> float:
    """Return the highest norm of a row whose columns are split between `left` and `right`."""
    return math.sqrt((np.vecdot(left, left) + np.vecdot(right, right)).max())
