"""Matrix products between a step's four examples and embedding rows, which are listed by pointer.

`Blocks` are `lanes` columns, starting at `column`, of one vector per example. `lanes` is a compile-time constant, so
they stay in registers. `weights` has the shape (count, GROUP_SIZE), or (GROUP_SIZE,) in the paired functions.
"""

from w2vcli.engines.cpu.layout import GROUP_SIZE
from w2vcli.jit.build import compile_inline
from w2vcli.jit.pointers import Floats, RowPointers
from w2vcli.jit.simd import Vector, fma, load, offset_pointer, splat, store, store_lane_sums
from w2vcli.jit.target import LANES

Blocks = tuple[Vector, Vector, Vector, Vector]


@compile_inline
def make_zero_blocks(lanes: int) -> Blocks:
    return splat(lanes, 0.0), splat(lanes, 0.0), splat(lanes, 0.0), splat(lanes, 0.0)


@compile_inline
def load_rows(lanes: int, column: int, hidden: Floats, width: int) -> Blocks:
    return (
        load(lanes, hidden, column),
        load(lanes, hidden, width + column),
        load(lanes, hidden, 2 * width + column),
        load(lanes, hidden, 3 * width + column),
    )


@compile_inline
def store_rows(column: int, hidden: Floats, width: int, values: Blocks) -> None:
    for i in range(GROUP_SIZE):
        store(hidden, i * width + column, values[i])


@compile_inline
def accumulate_rows(lanes: int, column: int, sums: Blocks, weights: Floats, rows: RowPointers, count: int) -> Blocks:
    """Return `sums[i] + weights[j, i] * rows[j]`, summed over j, for each example i."""
    s0, s1, s2, s3 = sums
    for j in range(count):
        w, x = offset_pointer(weights, GROUP_SIZE * j), load(lanes, rows[j], column)
        s0, s1 = fma(splat(lanes, w[0]), x, s0), fma(splat(lanes, w[1]), x, s1)
        s2, s3 = fma(splat(lanes, w[2]), x, s2), fma(splat(lanes, w[3]), x, s3)
    return s0, s1, s2, s3


@compile_inline
def accumulate_paired_rows(lanes: int, column: int, sums: Blocks, weights: Floats, rows: RowPointers) -> Blocks:
    """Return `sums[i] + weights[i] * rows[i]` for each example i."""
    return (
        fma(splat(lanes, weights[0]), load(lanes, rows[0], column), sums[0]),
        fma(splat(lanes, weights[1]), load(lanes, rows[1], column), sums[1]),
        fma(splat(lanes, weights[2]), load(lanes, rows[2], column), sums[2]),
        fma(splat(lanes, weights[3]), load(lanes, rows[3], column), sums[3]),
    )


@compile_inline
def scatter_add(lanes: int, column: int, rows: RowPointers, count: int, weights: Floats, blocks: Blocks) -> None:
    """Do `rows[j] += weights[j, i] * blocks[i]` for all i and j. A row may be listed twice."""
    for j in range(count):
        w, row = offset_pointer(weights, GROUP_SIZE * j), rows[j]
        value = fma(splat(lanes, w[1]), blocks[1], fma(splat(lanes, w[0]), blocks[0], load(lanes, row, column)))
        store(row, column, fma(splat(lanes, w[3]), blocks[3], fma(splat(lanes, w[2]), blocks[2], value)))


@compile_inline
def scatter_add_paired(lanes: int, column: int, rows: RowPointers, weights: Floats, blocks: Blocks) -> None:
    """Do `rows[i] += weights[i] * blocks[i]` for each example i."""
    for i in range(GROUP_SIZE):
        store(rows[i], column, fma(splat(lanes, weights[i]), blocks[i], load(lanes, rows[i], column)))


@compile_inline
def compute_dots(out: Floats, rows: RowPointers, count: int, hidden: Floats, width: int) -> None:
    """Set `out[j, i] = dot(rows[j], hidden[i])`. Rows go in pairs, so an odd `count` writes one extra row."""
    unrolled_count = count - count % 4 if LANES == 16 else 0  # only AVX-512 has the registers
    for j in range(0, unrolled_count, 4):
        sums0 = sums1 = sums2 = sums3 = make_zero_blocks(LANES)
        for column in range(0, width, LANES):
            hidden_blocks = load_rows(LANES, column, hidden, width)
            sums0 = add_products(column, sums0, rows[j], hidden_blocks)
            sums1 = add_products(column, sums1, rows[j + 1], hidden_blocks)
            sums2 = add_products(column, sums2, rows[j + 2], hidden_blocks)
            sums3 = add_products(column, sums3, rows[j + 3], hidden_blocks)
        store_lane_sums(out, GROUP_SIZE * j, *sums0)
        store_lane_sums(out, GROUP_SIZE * (j + 1), *sums1)
        store_lane_sums(out, GROUP_SIZE * (j + 2), *sums2)
        store_lane_sums(out, GROUP_SIZE * (j + 3), *sums3)
    for j in range(unrolled_count, count, 2):
        sums0 = sums1 = make_zero_blocks(LANES)
        for column in range(0, width, LANES):
            hidden_blocks = load_rows(LANES, column, hidden, width)
            sums0 = add_products(column, sums0, rows[j], hidden_blocks)
            sums1 = add_products(column, sums1, rows[j + 1], hidden_blocks)
        store_lane_sums(out, GROUP_SIZE * j, *sums0)
        store_lane_sums(out, GROUP_SIZE * (j + 1), *sums1)


@compile_inline
def add_products(column: int, sums: Blocks, row: Floats, blocks: Blocks) -> Blocks:
    x = load(LANES, row, column)
    return (
        fma(x, blocks[0], sums[0]),
        fma(x, blocks[1], sums[1]),
        fma(x, blocks[2], sums[2]),
        fma(x, blocks[3], sums[3]),
    )


@compile_inline
def compute_paired_dots(out: Floats, rows: RowPointers, hidden: Floats, width: int) -> None:
    """Set `out[i] = dot(rows[i], hidden[i])`."""
    s0, s1, s2, s3 = make_zero_blocks(LANES)
    for column in range(0, width, LANES):
        h0, h1, h2, h3 = load_rows(LANES, column, hidden, width)
        s0, s1 = fma(load(LANES, rows[0], column), h0, s0), fma(load(LANES, rows[1], column), h1, s1)
        s2, s3 = fma(load(LANES, rows[2], column), h2, s2), fma(load(LANES, rows[3], column), h3, s3)
    store_lane_sums(out, 0, s0, s1, s2, s3)
