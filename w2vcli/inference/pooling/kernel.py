"""The compiled loop that averages the rows of a matrix over records."""

from typing import Any

from numpy import float32

from w2vcli.jit.build import compile_inline
from w2vcli.jit.pointers import Doubles, Floats, Ints
from w2vcli.jit.simd import load, offset_pointer, prefetch_for_reading, select_branchless, splat, store

_RUN_LENGTH = 32
"""This many rows are summed in float32 registers. Those sums are added in float64, so a long record stays accurate."""
_WIDE_COLUMNS, _NARROW_COLUMNS = 64, 8
_CACHE_LINE_FLOATS = 16
_PREFETCH_DISTANCE = 16


@compile_inline
def get_row(table: Any, row: int, width: int) -> Floats:
    """`table` is (first part, second part, row count of the first part)."""
    is_first = row < table[2]
    return offset_pointer(select_branchless(is_first, table[0], table[1]), (row - table[2] * (not is_first)) * width)


@compile_inline
def sum_rows(table: Any, rows: Ints, start: int, end: int, row_count: int, dim: int, sums: Floats) -> None:
    """Set `sums` to the sum of the `rows[start:end]` of `table`, and prefetch the following of the `row_count` rows."""
    column = 0
    while column + _WIDE_COLUMNS <= dim:
        total = splat(_WIDE_COLUMNS, float32(0))
        for position in range(start, end):
            ahead = get_row(table, max(0, rows[min(position + _PREFETCH_DISTANCE, row_count - 1)]), dim)
            for line in range(0, _WIDE_COLUMNS, _CACHE_LINE_FLOATS):
                prefetch_for_reading(ahead, column + line)
            total = total + load(_WIDE_COLUMNS, get_row(table, rows[position], dim), column)
        store(sums, column, total)
        column += _WIDE_COLUMNS
    while column + _NARROW_COLUMNS <= dim:
        narrow_total = splat(_NARROW_COLUMNS, float32(0))
        for position in range(start, end):
            narrow_total = narrow_total + load(_NARROW_COLUMNS, get_row(table, rows[position], dim), column)
        store(sums, column, narrow_total)
        column += _NARROW_COLUMNS
    while column < dim:
        value = float32(0)
        for position in range(start, end):
            value += get_row(table, rows[position], dim)[column]
        sums[column] = value
        column += 1


def pool_records(
    first_table: Floats,
    first_weights: Floats,
    second_table: Floats,
    second_weights: Floats,
    rows: Ints,
    totals: Doubles,
    sums: Floats,
    means: Floats,
    first_size: int,
    row_count: int,
    dim: int,
    is_weighted: int,
) -> None:
    """Write a row of `means` at each negative entry of `rows`: the sum of the preceding rows, over a divisor.

    `rows` index the `first_size` rows of `first_table`, followed by those of `second_table`. If `is_weighted`, the
    divisor is the sum of their weights. Otherwise `first_weights` has the divisor of each record. A divisor of 0 gives
    zeros. `totals`, (dim + 1,), carries an unfinished record from one call to the next. `sums` is scratch space.
    """
    table, weights = (first_table, second_table, first_size), (first_weights, second_weights, first_size)
    start = record_index = 0
    while start < row_count:
        end, weight = start, totals[dim]
        while end < min(row_count, start + _RUN_LENGTH) and rows[end] >= 0:
            weight += get_row(weights, rows[end], 1)[0] if is_weighted else float32(0)
            end += 1
        sum_rows(table, rows, start, end, row_count, dim, sums)
        if end < row_count and rows[end] < 0:
            divisor = weight if is_weighted else first_weights[record_index]
            mean, scale = offset_pointer(means, record_index * dim), 1 / divisor if divisor > 0 else 0.0
            for column in range(dim):
                mean[column] = (totals[column] + sums[column]) * scale
                totals[column] = 0
            start, record_index, totals[dim] = end + 1, record_index + 1, 0
        else:
            for column in range(dim):
                totals[column] += sums[column]
            start, totals[dim] = end, weight
