"""Rank one column in each row of a sparse product, without computing the whole row."""

from typing import Any

from numpy import float32

from w2vcli.jit.build import compile_function
from w2vcli.jit.pointers import Floats, Ints, Longs
from w2vcli.jit.simd import offset_pointer, select_branchless

_ROUNDING_MARGIN = 0.999


@compile_function
def compute_score(
    column: int, rows: Ints, weights: Floats, row_count: int, offsets: Longs, columns: Ints, values: Floats
) -> Any:
    """Return the sum of `weights[i] * matrix[rows[i], column]`, by a binary search in each row."""
    score = float32(0)
    for i in range(row_count):
        entry, length = offsets[rows[i]], offsets[rows[i] + 1] - offsets[rows[i]]
        while length > 1:
            half = length >> 1
            entry, length = select_branchless(columns[entry + half] <= column, entry + half, entry), length - half
        if length and columns[entry] == column:
            score += weights[i] * values[entry]
    return score


def rank_targets(
    offsets: Longs,
    columns: Ints,
    values: Floats,
    row_maxima: Floats,
    history_offsets: Longs,
    history_items: Ints,
    targets: Ints,
    weights: Floats,
    last_visits: Ints,
    ranks: Longs,
    history_count: int,
    weight_count: int,
    n: int,
) -> None:
    """Set `ranks` to each target's rank from 1 among the items outside its history, or to `n + 1` if it is higher.

    An item's score is the sum of `weights[i] * matrix[history[i], item]`, where a history has its latest item first.
    The CSR matrix is non-negative, with sorted columns. A score of 0 is unranked, and ties go to the higher index.
    `last_visits` (item_count,) is scratch space, filled with -1.
    """
    for query in range(history_count):
        rows, target = offset_pointer(history_items, history_offsets[query]), targets[query]
        length = history_offsets[query + 1] - history_offsets[query]
        row_count, max_score = min(length, weight_count), 0.0
        target_score = compute_score(target, rows, weights, row_count, offsets, columns, values)
        rank = 1 if target_score > 0 else n + 1
        last_visits[target] = query
        for i in range(length):
            last_visits[rows[i]] = query
        for i in range(row_count):
            max_score += weights[i] * row_maxima[rows[i]]
        for i in range(row_count):
            if rank > n:
                break
            # An item with the target's score has, in some row, at least this fraction of that row's maximum.
            min_value = float32(_ROUNDING_MARGIN * target_score / max_score * row_maxima[rows[i]])
            for entry in range(offsets[rows[i]], offsets[rows[i] + 1]):
                if values[entry] >= min_value and last_visits[columns[entry]] != query:
                    if rank > n:
                        break
                    item = columns[entry]
                    last_visits[item] = query
                    score = compute_score(item, rows, weights, row_count, offsets, columns, values)
                    if score > target_score or (score == target_score and item > target):
                        rank += 1
        ranks[query] = rank
