"""Accumulate each query's row of a sparse product, and select from it."""

import math
from typing import Any

from numpy import float32

from w2vcli.jit.build import compile_inline
from w2vcli.jit.pointers import Bytes, Floats, Ints, Longs, Unsigned
from w2vcli.jit.simd import log, offset_pointer, splat, sum_lanes
from w2vcli.search.topk.kernel import compute_exact_dot, push_to_heap

_SQRT_2, _LOG_2, _MAX_EXPONENT = math.sqrt(2), math.log(2), 128
_FAST_LOG_TOLERANCE = 1e-3


@compile_inline
def compute_log1p(value: float) -> float:
    """A kernel cannot call the C library. This extracts the exponent, and sums the series of the inverse tanh."""
    mantissa, exponent = 1.0 + value, 0
    while mantissa > _SQRT_2 and exponent < _MAX_EXPONENT:
        mantissa, exponent = mantissa / 2, exponent + 1
    z = (mantissa - 1) / (mantissa + 1)
    return exponent * _LOG_2 + 2 * z * (1 + z * z * (1 / 3 + z * z * (1 / 5 + z * z / 7)))


def push_reached_rows(
    queries: Floats,
    vectors: Floats,
    is_candidate: Bytes,
    weight_offsets: Longs,
    weight_columns: Ints,
    strength_offsets: Longs,
    strength_columns: Ints,
    excluded_offsets: Longs,
    excluded_columns: Ints,
    weights: Floats,
    strengths: Floats,
    sums: Floats,
    reached_rows: Ints,
    scores: Floats,
    rows: Longs,
    factor: float,
    query_count: int,
    dim: int,
    count: int,
) -> None:
    """Fill each query's heap in `scores` and `rows`; see `search_reached_rows`. `sums` is zeros before and after."""
    for query in range(query_count):
        reached_count = 0
        for position in range(weight_offsets[query], weight_offsets[query + 1]):
            source, weight = weight_columns[position], weights[position]
            for entry in range(strength_offsets[source], strength_offsets[source + 1]):
                row, term = strength_columns[entry], weight * strengths[entry]
                if term > 0:
                    reached_rows[reached_count] = row
                    reached_count += sums[row] == 0
                    sums[row] += term
        for position in range(excluded_offsets[query], excluded_offsets[query + 1]):
            sums[excluded_columns[position]] = 0
        vector = offset_pointer(queries, query * dim)
        heap_scores, heap_rows = offset_pointer(scores, query * count), offset_pointer(rows, query * count)
        for position in range(reached_count):
            row = reached_rows[position]
            if sums[row] > 0 and is_candidate[row]:
                dot = compute_exact_dot(offset_pointer(vectors, row * dim), vector, dim)
                fast_log = sum_lanes(log(splat(4, float32(1 + sums[row])))) / 4
                if dot + factor * (fast_log + _FAST_LOG_TOLERANCE) >= heap_scores[0]:
                    score: Any = float32(dot + factor * compute_log1p(sums[row]))
                    push_to_heap(score, row, heap_scores, heap_rows, count)
            sums[row] = 0


def push_product_columns(
    query_offsets: Longs,
    query_columns: Ints,
    matrix_offsets: Longs,
    matrix_columns: Unsigned,
    query_values: Floats,
    matrix_values: Floats,
    sums: Floats,
    scores: Floats,
    columns: Longs,
    query_count: int,
    column_count: int,
    count: int,
) -> None:
    """Fill each query's heap in `scores` and `columns`; see `search_sparse_product`. `sums` starts as zeros."""
    for query in range(query_count):
        for position in range(query_offsets[query], query_offsets[query + 1]):
            row, weight = query_columns[position], query_values[position]
            for entry in range(matrix_offsets[row], matrix_offsets[row + 1]):
                sums[matrix_columns[entry]] += weight * matrix_values[entry]
        heap_scores, heap_columns = offset_pointer(scores, query * count), offset_pointer(columns, query * count)
        for column in range(column_count):
            if sums[column] > heap_scores[0]:
                push_to_heap(sums[column], column, heap_scores, heap_columns, count)
            sums[column] = 0
