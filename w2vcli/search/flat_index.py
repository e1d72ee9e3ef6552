"""Exact search by cosine similarity. The matrix is read in blocks, and copied only as int8, for repeated queries."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, chain, pairwise, starmap
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.errors import W2VError
from w2vcli.model.vector_math import compute_inverse_norms, l2_normalize, make_slices
from w2vcli.model.weights import Floats, RowSelection
from w2vcli.resources import count_usable_cores
from w2vcli.search.ranking import RESCORE_BATCH_SIZE, RowIndices, compute_exact_dots, rescore_top_k, select_candidates
from w2vcli.search.threads import map_on_blas_threads

if TYPE_CHECKING:
    from w2vcli.search.topk.quantized import QuantizedMatrix

Segments = list[slice]

_BLOCK_VALUES = 2**19
"""Floats in a block of rows or scores, sized to fit the CPU cache."""
_MIN_BLOCKS_FOR_THREADS = 48
"""Below this, starting threads costs more than it saves."""
_MIN_KERNEL_QUERIES, _MIN_KERNEL_SCORES = 8, 2**25
"""A search below either size finishes before the compiled kernel would have loaded."""
_MIN_QUANTIZED_QUERIES, _MIN_QUANTIZED_VALUES = 16, 2**28
"""Once single queries pass both totals, they have taken about as long as building the int8 copy does."""
_QUERY_OVERHEAD_VALUES = 2**19
"""The fixed cost that the int8 copy saves a query, as the number of floats that can be scored in that time."""
_MAX_FILTER_SPARSITY = 32
"""If a filter leaves fewer than one row in this many, gathering those is faster than scanning the int8 copy."""
_MAX_BATCH_QUERIES = 8192
_INVERSE_GOLDEN_RATIO = 0.618034


class FlatIndex:
    """A brute-force index over the rows of one matrix, or of the element-wise sum of several."""

    def __init__(self, *matrices: Floats) -> None:
        self._matrices = matrices
        self._row_count, self.dim = len(matrices[0]), int(matrices[0].shape[1])
        self._tolerance = (self.dim + 8) * 2**-23  # twice the maximum rounding error of a cosine
        self._inverse_norms: Floats | None = None
        self._quantized: QuantizedMatrix | None = None
        query_values = len(self) * self.dim + _QUERY_OVERHEAD_VALUES
        self._queries_until_quantization = max(_MIN_QUANTIZED_QUERIES, _MIN_QUANTIZED_VALUES // query_values)

    def __len__(self) -> int:
        return self._row_count

    def __getitem__(self, rows: Any) -> Floats:
        if len(self._matrices) == 1:
            return self._matrices[0][rows]
        first, *others = (matrix[rows] for matrix in self._matrices)
        return sum(others, first)

    def take_first(self, row_count: int) -> FlatIndex:
        return FlatIndex(*(matrix[:row_count] for matrix in self._matrices))

    def make_block_slices(self) -> list[slice]:
        return make_slices(len(self), max(1, _BLOCK_VALUES // self.dim))

    def get_unit_vectors(self, rows: Any) -> Floats:
        inverse_norms = self._inverse_norms
        return l2_normalize(self[rows]) if inverse_norms is None else self[rows] * inverse_norms[rows][:, None]

    def compute_cosines(self, queries: Floats) -> Floats:
        """Return the cosines (query_count, row_count) of a few `queries`. The first call caches the row norms."""
        cosines = self._score_unit_queries(l2_normalize(queries))
        return cosines.clip(-1, 1, out=cosines)

    def _score_unit_queries(self, queries: Floats) -> Floats:
        cached_norms = self._inverse_norms
        inverse_norms = np.empty(len(self), np.float32) if cached_norms is None else cached_norms
        cosines = np.empty((len(queries), len(self)), np.float32)

        def score_block(block: slice) -> None:
            rows = self[block]
            if cached_norms is None:
                inverse_norms[block] = compute_inverse_norms(rows)
            np.multiply(queries @ rows.T, inverse_norms[block], out=cosines[:, block])

        blocks = self.make_block_slices()
        map_on_blas_threads(score_block, blocks) if len(blocks) >= _MIN_BLOCKS_FOR_THREADS else list(
            map(score_block, blocks)
        )
        self._inverse_norms = inverse_norms
        return cosines

    def find_neighbours(
        self, queries: Floats, count: int, excluded: Sequence[Sequence[int]], among: RowIndices | None = None
    ) -> tuple[RowIndices, Floats, Segments]:
        """Like `search`, only `among` some ascending rows, and without each query's `excluded` rows (-1 is ignored).

        Returns the concatenated rows and cosines of all queries, and each query's slice of them.
        """
        if len(queries) == 1 and (found := self._search_single(l2_normalize(queries), count, excluded[0], among)):
            return *found, [slice(0, len(found[0]))]
        lengths = list(map(len, excluded))
        index = (
            self if among is None else FlatIndex(*(RowSelection(matrix, among).as_array() for matrix in self._matrices))
        )
        rows, cosines = index.search(queries, count + max(lengths, default=0))
        rows = rows if among is None else among[rows]
        keys = np.arange(len(queries)) * (len(self) + 1)  # key + row identifies a (query, row) pair
        is_kept = ~np.isin(
            keys[:, None] + rows, keys.repeat(lengths) + np.fromiter(chain.from_iterable(excluded), np.intp)
        )
        is_kept &= is_kept.cumsum(axis=1) <= count
        return rows[is_kept], cosines[is_kept], make_segment_slices(is_kept.sum(axis=1).tolist())

    def search(self, queries: Floats, count: int) -> tuple[RowIndices, Floats]:
        """Return the nearest rows of `queries` and their cosines, each (query_count, count), best first."""
        queries, count = l2_normalize(queries), min(count, len(self))
        if not len(queries):
            return np.empty((0, count), np.intp), np.empty((0, count), np.float32)
        is_large = len(queries) >= _MIN_KERNEL_QUERIES and len(queries) * len(self) >= _MIN_KERNEL_SCORES
        search = self._search_with_kernel if is_large else self._search_with_blas
        rows, cosines = zip(*search(queries, count), strict=True)
        return np.concatenate(rows), np.concatenate(cosines).clip(-1, 1)

    def _search_single(
        self, query: Floats, count: int, excluded: Sequence[int], among: RowIndices | None
    ) -> tuple[RowIndices, Floats] | None:
        """Search for one unit `query` (1, dim) in few NumPy calls. Return None if `among` needs `search` instead."""
        excluded_rows = [row for row in set(excluded) if row >= 0]
        if (count := min(count, len(self) - len(excluded_rows))) <= 0:
            return np.empty(0, np.intp), np.empty(0, np.float32)
        is_dense = among is None or (len(among) > 0 and among[-1] - among[0] < _MAX_FILTER_SPARSITY * len(among))
        if is_dense and (quantized := self._quantized or self._count_single_query()):
            rows = quantized.select_candidates(query[0], count, excluded_rows, among)
        elif among is None:
            approximate_cosines = self._score_unit_queries(query)[0]
            approximate_cosines[excluded_rows] = -np.inf
            rows = select_candidates(approximate_cosines, count, self._tolerance)
        else:
            return None
        if len(rows) <= RESCORE_BATCH_SIZE:
            cosines = compute_exact_dots(query, self.get_unit_vectors(rows))
        else:
            batches = (self.get_unit_vectors(rows[batch]) for batch in make_slices(len(rows), RESCORE_BATCH_SIZE))
            cosines = np.concatenate([compute_exact_dots(query, batch) for batch in batches])
        best = (-cosines).argsort(kind="stable")[:count]
        cosines = cosines[best]
        return rows[best], cosines.clip(-1, 1) if len(best) and (cosines[0] > 1 or cosines[-1] < -1) else cosines

    def _count_single_query(self) -> QuantizedMatrix | None:
        """Count a query, and build the int8 copy once enough have been run. Without a compiler, there is none."""
        self._queries_until_quantization -= 1
        if self._queries_until_quantization == 0:
            with suppress(ImportError, W2VError, MemoryError):  # the float32 search reports a corrupt matrix itself
                from w2vcli.search.topk.quantized import QuantizedMatrix

                if self._inverse_norms is None:
                    self._score_unit_queries(np.zeros((1, self.dim), np.float32))  # caches them
                self._quantized = QuantizedMatrix(self.get_unit_vectors, len(self), self._tolerance)
        return self._quantized

    def _search_with_blas(self, queries: Floats, count: int) -> list[tuple[RowIndices, Floats]]:
        batch_size = max(_MIN_KERNEL_QUERIES, 16 * _BLOCK_VALUES // len(self))
        batches = (queries[batch] for batch in make_slices(len(queries), batch_size))
        return [
            rescore_top_k(self._score_unit_queries(batch), self._tolerance, count, batch, self.get_unit_vectors)
            for batch in batches
        ]

    def _search_with_kernel(self, queries: Floats, count: int) -> list[tuple[RowIndices, Floats]]:
        from w2vcli.search.topk import TopKHeap, load_topk_kernel

        # Neighbours have similar frequencies, so a low-discrepancy block order finds good candidates early.
        blocks = make_slices(len(self), max(1, _BLOCK_VALUES // 4 // self.dim))
        shuffled_blocks = [
            blocks[block_index] for block_index in np.argsort(np.arange(len(blocks)) * _INVERSE_GOLDEN_RATIO % 1)
        ]

        def search_batch(batch: Floats) -> tuple[RowIndices, Floats]:
            heap = TopKHeap(batch, count)
            for block in shuffled_blocks:
                heap.push_rows(self.get_unit_vectors(block), block.start)
            return heap.get_sorted()

        load_topk_kernel()
        cores = count_usable_cores()
        batches = np.array_split(
            queries, min(len(queries), cores * math.ceil(len(queries) / cores / _MAX_BATCH_QUERIES))
        )
        return map_on_blas_threads(search_batch, batches)


def sum_segments(matrix: Floats, ids: NDArray[np.integer], offsets: NDArray[np.integer]) -> NDArray[np.float64]:
    """Return the sum of `matrix[ids[offsets[i] : offsets[i + 1]]]` for each i. No sum's rounding depends on another."""
    lengths, dim = np.diff(offsets), matrix.shape[1]
    max_rows = max(1, _BLOCK_VALUES // 2 // dim)
    totals = np.zeros((len(lengths), dim))
    order = np.argsort(lengths, kind="stable")
    # Segments of equal length form a rectangle, which NumPy sums much faster than ragged segments.
    for segments in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        length = int(lengths[segments].max(initial=0))
        for start in range(0, length, max_rows):
            positions = np.arange(start, min(start + max_rows, length))[:, None]
            for first in range(0, len(segments), step := max_rows // len(positions)):
                batch = segments[first : first + step]
                totals[batch] += matrix[ids[offsets[batch] + positions]].sum(axis=0)
    return totals


def make_segment_slices(lengths: Sequence[int]) -> Segments:
    """Return consecutive slices with the given `lengths`, starting at 0."""
    return list(starmap(slice, pairwise(accumulate(lengths, initial=0))))


def compute_cosines_to_mean(vectors: Floats) -> Floats:
    return l2_normalize(vectors) @ l2_normalize(l2_normalize(vectors).mean(axis=0, keepdims=True))[0]
