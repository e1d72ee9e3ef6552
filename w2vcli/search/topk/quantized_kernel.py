"""Scan an int8 matrix with one query, and list the rows whose exact score may be among the highest."""

from typing import Annotated, Any

from llvmlite import ir
from numba.extending import intrinsic
from numpy import float32, inf, int32

from w2vcli.jit.build import compile_inline
from w2vcli.jit.pointers import Bytes, Floats
from w2vcli.jit.simd import add_pair_products, convert_from_int32, load, offset_pointer, splat, store, sum_lanes
from w2vcli.search.topk.kernel import push_to_heap
from w2vcli.search.topk.quantized import PANEL_ROWS, ScanArrays


@intrinsic
def extract_low_bytes(_: Any, pairs: Any) -> Any:
    """Shift each int16 of `pairs` left by 8 bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = ir.VectorType(ir.IntType(16), 2 * pairs.lanes)
        shifted = builder.shl(builder.bitcast(args[0], words), ir.Constant(words, [8] * words.count))
        return builder.bitcast(shifted, pairs.ir)

    return pairs(pairs), emit


@compile_inline
def quantize_query(arrays: ScanArrays, dim: int, scale: float) -> tuple[float32, float32, float32]:
    """Fill `quantized_query` with the query's remainder times `scale`.

    Returns the query's component along `direction`, the norm of the remainder, and the norm of its rounding error.
    """
    component = squared_norm = squared_error = 0.0
    for column in range(dim):
        component += arrays.query[column] * arrays.direction[column]
    for column in range(dim):
        value = arrays.query[column] - component * arrays.direction[column]
        code = arrays.quantized_query[column] = int32(value * scale + 32768.5) - 32768
        error = value * scale - code
        squared_norm, squared_error = squared_norm + value * value, squared_error + error * error
    return float32(component), float32(squared_norm**0.5), float32(squared_error**0.5 / scale)


@compile_inline
def score_panel(panel: Floats, query_pairs: Floats, quad_count: int) -> Any:
    sums = splat(PANEL_ROWS, 0.0)
    for quad in range(quad_count):
        codes = load(PANEL_ROWS, panel, PANEL_ROWS * quad)
        sums = add_pair_products(codes, splat(PANEL_ROWS, query_pairs[2 * quad]), sums)
        sums = add_pair_products(extract_low_bytes(codes), splat(PANEL_ROWS, query_pairs[2 * quad + 1]), sums)
    return convert_from_int32(sums)


def select_rows(
    pointer: Annotated[Any, ScanArrays],
    is_allowed: Bytes,
    start: int,
    end: int,
    dim: int,
    count: int,
    query_scale: float,
    max_error_norm: float,
    max_code_norm: float,
    tolerance: float,
) -> None:
    """List the allowed rows from `start` to `end` whose upper bound reaches the `count`-th highest lower bound.

    `max_error_norm` and `max_code_norm` are in units of a row's scale, and `tolerance` covers float32 rounding. The
    number of rows goes to `candidates[0]`, and the rows follow it in ascending order.
    """
    arrays, quad_count, candidate_count = pointer[0], (dim + 3) // 4, 0
    component, remainder_norm, query_error_norm = quantize_query(arrays, dim, query_scale)
    error = max_error_norm * remainder_norm + max_code_norm * query_error_norm  # by the Cauchy-Schwarz inequality
    for index in range(count):
        arrays.heap_scores[index], arrays.heap_rows[index] = -inf, 0
    for first in range(start - start % PANEL_ROWS, end, PANEL_ROWS):
        dots = score_panel(offset_pointer(arrays.panels, quad_count * first), arrays.query_pairs, quad_count)
        remainders = dots * splat(PANEL_ROWS, 1 / (256 * query_scale)) + splat(PANEL_ROWS, error)
        upper_bounds = (
            remainders * load(PANEL_ROWS, arrays.scales, first)
            + load(PANEL_ROWS, arrays.components, first) * splat(PANEL_ROWS, component)
            + splat(PANEL_ROWS, tolerance)
        )
        if sum_lanes(upper_bounds < splat(PANEL_ROWS, arrays.heap_scores[0])) == PANEL_ROWS:
            continue
        store(arrays.upper_bounds, first, upper_bounds)
        for row in range(max(start, first), min(end, first + PANEL_ROWS)):
            if arrays.upper_bounds[row] >= arrays.heap_scores[0] and is_allowed[row] and not arrays.is_excluded[row]:
                candidate_count += 1
                arrays.candidates[candidate_count] = row
                lower_bound = arrays.upper_bounds[row] - float32(2) * (arrays.scales[row] * error + tolerance)
                push_to_heap(lower_bound, row, arrays.heap_scores, arrays.heap_rows, count)
    kept_count = 0
    for index in range(1, candidate_count + 1):
        row = arrays.candidates[kept_count + 1] = arrays.candidates[index]
        kept_count += arrays.upper_bounds[row] >= arrays.heap_scores[0]
    arrays.candidates[0] = kept_count
