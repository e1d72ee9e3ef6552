"""A tiled int16 matrix product. The few scores that may enter a query's top k are then recomputed exactly."""

from typing import Any

from numpy import float32, float64

from w2vcli.jit.build import compile_function, compile_inline, compile_vectorized
from w2vcli.jit.pointers import Floats, Longs
from w2vcli.jit.simd import (
    add_pair_products,
    convert_from_int32,
    load,
    minimum,
    offset_pointer,
    select_branchless,
    splat,
    store,
    sum_lanes,
)
from w2vcli.search.topk import PANEL_QUERIES, QUANTIZATION_SCALE, TILE_ROWS


@compile_inline
def score_tile(rows: Floats, last_row: int, width: int, panel: Floats) -> Any:
    """Return the scores of six quantized `rows` with a `panel` of queries. Rows past `last_row` repeat it."""
    row1 = offset_pointer(rows, min(1, last_row) * width)
    row2 = offset_pointer(rows, min(2, last_row) * width)
    row3 = offset_pointer(rows, min(3, last_row) * width)
    row4, row5 = offset_pointer(rows, min(4, last_row) * width), offset_pointer(rows, min(5, last_row) * width)
    a = b = c = d = e = f = splat(PANEL_QUERIES, 0.0)
    for k in range(width):
        queries = load(PANEL_QUERIES, panel, k * PANEL_QUERIES)
        a = add_pair_products(splat(PANEL_QUERIES, rows[k]), queries, a)
        b = add_pair_products(splat(PANEL_QUERIES, row1[k]), queries, b)
        c = add_pair_products(splat(PANEL_QUERIES, row2[k]), queries, c)
        d = add_pair_products(splat(PANEL_QUERIES, row3[k]), queries, d)
        e = add_pair_products(splat(PANEL_QUERIES, row4[k]), queries, e)
        f = add_pair_products(splat(PANEL_QUERIES, row5[k]), queries, f)
    return (
        convert_from_int32(a),
        convert_from_int32(b),
        convert_from_int32(c),
        convert_from_int32(d),
        convert_from_int32(e),
        convert_from_int32(f),
    )


@compile_vectorized
def compute_exact_dot(x: Floats, y: Floats, dim: int) -> Any:
    """Sum in float64 and round once, which gives exactly the score of `ranking.rescore_top_k`."""
    dot = 0.0
    for d in range(dim):
        dot += float64(x[d]) * float64(y[d])
    return float32(dot)


@compile_inline
def is_worse(score: float, row: int, other_score: float, other_row: int) -> bool:
    return (score < other_score) | ((score == other_score) & (row > other_row))


@compile_function
def push_to_heap(score: float, row: int, scores: Floats, rows: Longs, count: int) -> None:
    """Insert `row` into a full min-heap by replacing the root and sifting down, unless it is worse than the root."""
    if is_worse(score, row, scores[0], rows[0]):
        return
    index = 0
    while 2 * index + 1 < count:
        left, right = 2 * index + 1, min(2 * index + 2, count - 1)
        child = select_branchless(is_worse(scores[right], rows[right], scores[left], rows[left]), right, left)
        if is_worse(score, row, scores[child], rows[child]):
            break
        scores[index], rows[index], index = scores[child], rows[child], child
    scores[index], rows[index] = score, row


@compile_function
def push_candidate(
    score: float, row: int, query: int, thresholds: Floats, scores: Floats, rows: Longs, count: int, max_error: float
) -> None:
    """Push `row` to the heap of `query`, and raise its threshold to match."""
    push_to_heap(score, row, offset_pointer(scores, query * count), offset_pointer(rows, query * count), count)
    thresholds[query] = scores[query * count] * QUANTIZATION_SCALE * QUANTIZATION_SCALE - max_error


@compile_inline
def mark_below(tile_scores: Any, panel_thresholds: Any, row_threshold: float) -> Any:
    """Return 1 in each lane whose score can enter neither its query's heap nor its row's, and 0 elsewhere."""
    return tile_scores < minimum(panel_thresholds, splat(PANEL_QUERIES, row_threshold))


def push_rows(
    block: Floats,
    quantized: Floats,
    block_thresholds: Floats,
    block_scores: Floats,
    block_rows: Longs,
    queries: Floats,
    panels: Floats,
    thresholds: Floats,
    scores: Floats,
    rows: Longs,
    tile: Floats,
    first_row: int,
    row_count: int,
    first_query_row: int,
    query_count: int,
    dim: int,
    count: int,
) -> None:
    """Push the rows of `block` (row_count, dim) to each query's heap in `scores` and `rows` (query_count, count).

    `quantized` and `panels` are the int16 forms of `block` and `queries`. `thresholds` holds the lowest quantized score
    with which a row may enter each heap. The queries are likewise pushed, as the rows from `first_query_row` on, to the
    heaps of the rows whose `block_thresholds` are not infinite. Both thresholds are padded. `tile` is scratch space.
    """
    # Quantization moves a vector by at most sqrt(dim) / 2, and a score by about twice that times the scale.
    width, max_error = (dim + 1) // 2, QUANTIZATION_SCALE * (dim**0.5 + 1)
    for first_query in range(0, query_count, PANEL_QUERIES):
        for start in range(0, row_count, TILE_ROWS):
            tile_scores = score_tile(
                offset_pointer(quantized, start * width),
                row_count - 1 - start,
                width,
                offset_pointer(panels, first_query * width),
            )
            a, b, c, d, e, f = tile_scores
            panel_thresholds = load(PANEL_QUERIES, thresholds, first_query)
            if (
                sum_lanes(
                    mark_below(a, panel_thresholds, block_thresholds[start])
                    + mark_below(b, panel_thresholds, block_thresholds[start + 1])
                    + mark_below(c, panel_thresholds, block_thresholds[start + 2])
                    + mark_below(d, panel_thresholds, block_thresholds[start + 3])
                    + mark_below(e, panel_thresholds, block_thresholds[start + 4])
                    + mark_below(f, panel_thresholds, block_thresholds[start + 5])
                )
                == TILE_ROWS * PANEL_QUERIES
            ):
                continue
            for row in range(start, min(start + TILE_ROWS, row_count)):
                row_scores = tile_scores[row - start]
                if sum_lanes(mark_below(row_scores, panel_thresholds, block_thresholds[row])) == PANEL_QUERIES:
                    continue
                store(tile, 0, row_scores)
                for query in range(first_query, min(first_query + PANEL_QUERIES, query_count)):
                    estimate = tile[query - first_query]
                    if estimate < min(thresholds[query], block_thresholds[row]):
                        continue
                    score = compute_exact_dot(
                        offset_pointer(block, row * dim), offset_pointer(queries, query * dim), dim
                    )
                    if estimate >= thresholds[query]:
                        push_candidate(score, first_row + row, query, thresholds, scores, rows, count, max_error)
                    if estimate >= block_thresholds[row]:
                        query_row = first_query_row + query
                        push_candidate(
                            score, query_row, row, block_thresholds, block_scores, block_rows, count, max_error
                        )
