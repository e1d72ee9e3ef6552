"""The nearest rows of every row of a matrix. Each pair is scored once, which halves the work of a search."""

import threading

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.vector_math import make_slices
from w2vcli.model.weights import Floats
from w2vcli.parallel import map_in_parallel, run_in_parallel
from w2vcli.search.flat_index import FlatIndex
from w2vcli.search.ranking import RowIndices

_MIN_KERNEL_ROWS = 4096
"""Fewer rows are searched before the compiled kernel would have loaded."""
_BLOCK_ROWS = 2048
"""A pair of blocks then takes longer than the wait for the GIL after it."""


def find_all_neighbours(index: FlatIndex, count: int) -> tuple[RowIndices, Floats]:
    """Return each row's nearest other rows and their cosines, best first, exactly as `FlatIndex.search` ranks them.

    Both are (row_count, min(count, row_count - 1)). It takes memory for 1.5 copies of the matrix.
    """
    count = min(count + 1, len(index))
    rows, cosines = index.search(index[:], count) if len(index) < _MIN_KERNEL_ROWS else _search_pairs(index, count)
    is_other = mark_other_rows(rows)
    return rows[is_other].reshape(len(rows), count - 1), cosines[is_other].reshape(len(rows), count - 1)


def mark_other_rows(neighbours: RowIndices) -> NDArray[np.bool_]:
    """Return a mask that removes one entry from each row `i` of `neighbours`: `i`, or else the last."""
    is_other = neighbours != np.arange(len(neighbours))[:, None]
    is_other[:, -1] &= ~is_other.all(axis=1)
    return is_other


def _search_pairs(index: FlatIndex, count: int) -> tuple[RowIndices, Floats]:
    from w2vcli.search.topk import TopKHeap

    def search_within(block: slice) -> TopKHeap:
        heap = TopKHeap(vectors := index.get_unit_vectors(block), count)
        heap.push_rows(vectors, block.start)
        return heap

    def search_between(pair: tuple[int, int]) -> None:
        first, second = pair
        with locks[first], locks[second]:  # always in ascending order, so they cannot deadlock
            heaps[first].exchange_rows(blocks[first].start, heaps[second], blocks[second].start)

    blocks = make_slices(len(index), _BLOCK_ROWS)
    heaps, locks = list(map_in_parallel(search_within, blocks)), [threading.Lock() for _ in blocks]
    # Neighbours have similar frequencies, so nearby blocks give good candidates early.
    pairs = ((first, first + gap) for gap in range(1, len(blocks)) for first in range(len(blocks) - gap))
    run_in_parallel(search_between, pairs)
    rows, cosines = map(np.concatenate, zip(*map_in_parallel(TopKHeap.get_sorted, heaps), strict=True))
    return rows, cosines.clip(-1, 1)
