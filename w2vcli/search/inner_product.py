"""Maximum inner product search. An extra column equalises the row norms, so that cosines rank as dot products do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from w2vcli.model.vector_math import make_slices
from w2vcli.model.weights import Floats, LazyRows
from w2vcli.search.flat_index import FlatIndex
from w2vcli.search.ranking import RowIndices

_BLOCK_ROWS = 4096


class InnerProductIndex(LazyRows):
    """`get_rows` computes any of the `row_count` rows on demand, so they are never all in memory."""

    def __init__(self, get_rows: Callable[[Any], Floats], row_count: int) -> None:
        squared_norms = np.concatenate(
            [np.vecdot(rows, rows) for rows in map(get_rows, make_slices(row_count, _BLOCK_ROWS))]
        )
        self._get_rows, self._extra_column = get_rows, np.sqrt(squared_norms.max() - squared_norms)
        super().__init__((row_count, get_rows(slice(1)).shape[1] + 1), np.dtype(np.float32))

    def __getitem__(self, rows: Any) -> Floats:
        return np.column_stack([self._get_rows(rows), self._extra_column[rows]])

    def search(self, queries: Floats, count: int) -> RowIndices:
        """Return for each query the rows with the highest dot products, (query_count, at most count), best first."""
        return FlatIndex(self.as_array()).search(np.pad(queries, [(0, 0), (0, 1)]), count)[0]
