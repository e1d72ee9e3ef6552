"""Top-k selection from a product of sparse matrices, alone or added to a dot product."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from w2vcli import jit
from w2vcli.model.weights import Floats


def get_index_arrays(*matrices: csr_array) -> list[NDArray[np.integer]]:
    """Return the int64 row offsets and the int32 columns of each of `matrices`, as kernels take them."""
    pairs = ((matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)) for matrix in matrices)
    return [array for pair in pairs for array in pair]


def search_reached_rows(
    queries: Floats,
    vectors: Floats,
    count: int,
    weights: csr_array,
    strengths: csr_array,
    factor: float,
    excluded: csr_array,
    is_candidate: NDArray[np.bool_],
) -> tuple[NDArray[np.int64], Floats]:
    """Return the top rows of `queries @ vectors.T + factor * log1p(weights @ strengths)`, and their scores.

    Both are (query_count, count), unsorted, and padded with -1 and -inf. A row is ranked only if its entry of
    `weights @ strengths` is positive, `is_candidate` marks it, and it is not in the query's row of `excluded`.
    """
    rows, scores = np.full((len(queries), count), -1, np.int64), np.full((len(queries), count), -np.inf, np.float32)
    arrays: list[Any] = [np.ascontiguousarray(array) for array in (queries, vectors, is_candidate)]
    arrays += get_index_arrays(weights, strengths, excluded)
    arrays += [weights.data, strengths.data, np.zeros(len(vectors), np.float32), np.empty(len(vectors) + 1, np.int32)]
    jit.load_kernel("w2vcli.search.topk.sparse_kernel.push_reached_rows")(
        *(array.ctypes.data for array in (*arrays, scores, rows)), factor, *queries.shape, count
    )
    return rows, scores


def search_sparse_product(queries: csr_array, matrix: csr_array, count: int) -> NDArray[np.int64]:
    """Return the top `count` columns of each row of the float32 `queries @ matrix`, best first.

    Ties go to the lower column. `count` must be at most the number of columns.
    """
    shape = queries.shape[0], count
    columns, scores = np.full(shape, -1, np.int64), np.full(shape, -np.inf, np.float32)
    arrays = *get_index_arrays(queries, matrix), queries.data, matrix.data, np.zeros(matrix.shape[1], np.float32)
    jit.load_kernel("w2vcli.search.topk.sparse_kernel.push_product_columns")(
        *(array.ctypes.data for array in (*arrays, scores, columns)), shape[0], matrix.shape[1], count
    )
    return np.take_along_axis(columns, np.lexsort((columns, -scores)), 1)
