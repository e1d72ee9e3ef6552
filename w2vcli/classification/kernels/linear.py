"""Count the labels of, train on and score records.

A record's scores are the sum of its features' rows, divided by the square root of the sum of their squared scales.
Rows are stored multiplied by their feature's scale, so one pass over them gives both sums.
"""

from typing import Annotated, Any

from numba.extending import intrinsic
from numpy import float32

from w2vcli.classification.kernels.layout import BIAS_FEATURE, COUNT_LABELS, NORM_SMOOTHING, TRAIN, LinearArguments
from w2vcli.jit.build import compile_inline, disable_loop_unrolling
from w2vcli.jit.pointers import Ints, Longs
from w2vcli.jit.simd import fma, load, offset_pointer, splat, store, sum_lanes


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    """The square root instruction. `math.sqrt` would call the C library."""
    return x(x), lambda c, b, s, args: b.call(b.module.declare_intrinsic("llvm.sqrt", [args[0].type]), args)


@disable_loop_unrolling
def process_records(
    pointer: Annotated[Any, LinearArguments],
    selected: Longs,
    selected_count: int,
    operation: int,
    vector_scale: float,
    dual_penalty: float,
) -> None:
    """Apply `operation` to the `selected` records, in that order."""
    arguments = pointer[0]
    features, weights = arguments.features, arguments.weights
    for index in range(selected_count):
        record = selected[index]
        rows = offset_pointer(features.rows, features.row_offsets[record])
        row_count = features.row_offsets[record + 1] - features.row_offsets[record]
        if operation == COUNT_LABELS:
            count_labels(arguments, record, rows, row_count)
            continue
        for component in range(0, weights.dim, 8):
            values = load(8, features.vector_sums, record * weights.dim + component)
            store(arguments.dense_values, component, values * splat(8, vector_scale))
        inverse_norm = compute_scores(arguments, rows, row_count)
        if operation == TRAIN:
            update_duals(arguments, record, rows, row_count, inverse_norm, dual_penalty)
            update_weights(arguments, rows, row_count)
        else:
            for label in range(weights.label_count):
                arguments.output[index * weights.label_count + label] = arguments.scores[label] * inverse_norm


@compile_inline
def count_labels(arguments: LinearArguments, record: int, rows: Ints, row_count: int) -> None:
    """Count each row's occurrences with each label, and its total in the column of the squared scale."""
    weights = arguments.weights
    for i in range(row_count):
        weights.rows[rows[i] * weights.row_width + weights.label_count] += float32(1)
    for index in range(arguments.label_offsets[record], arguments.label_offsets[record + 1]):
        for i in range(row_count):
            weights.rows[rows[i] * weights.row_width + arguments.label_ids[index]] += float32(1)


@compile_inline
def sum_columns(lanes: int, column: int, arguments: LinearArguments, rows: Ints, row_count: int) -> None:
    weights, values = arguments.weights, arguments.dense_values
    even = odd = splat(lanes, float32(0))
    for i in range(row_count):
        even = even + load(lanes, weights.rows, rows[i] * weights.row_width + column)
    for i in range(0, weights.dim, 2):
        even = fma(splat(lanes, values[i]), load(lanes, weights.dense_rows, i * weights.row_width + column), even)
        odd = fma(
            splat(lanes, values[i + 1]), load(lanes, weights.dense_rows, (i + 1) * weights.row_width + column), odd
        )
    store(arguments.scores, column, even + odd)


@compile_inline
def compute_scores(arguments: LinearArguments, rows: Ints, row_count: int) -> float32:
    """Set `arguments.scores` to the record's scores times its norm, and return the inverse of that norm."""
    weights = arguments.weights
    if weights.row_width == 4:
        sum_columns(4, 0, arguments, rows, row_count)
    for column in range(0, weights.row_width & -32, 32):
        sum_columns(32, column, arguments, rows, row_count)
    if weights.row_width & 16:
        sum_columns(16, weights.row_width & -32, arguments, rows, row_count)
    if weights.row_width & 8:
        sum_columns(8, weights.row_width & -16, arguments, rows, row_count)
    norm = sqrt(arguments.scores[weights.label_count] + float32(NORM_SMOOTHING))
    bias_value = arguments.dense_values[weights.dim] = float32(BIAS_FEATURE) * norm
    for label in range(weights.label_count):
        arguments.scores[label] += bias_value * weights.dense_rows[weights.dim * weights.row_width + label]
    return float32(1) / norm


@compile_inline
def compute_squared_norm(arguments: LinearArguments, rows: Ints, row_count: int) -> float32:
    """Return the exact squared norm of the record's features, in which a row that occurs k times counts k² times."""
    weights, state = arguments.weights, arguments.state
    squared_norm = arguments.scores[weights.label_count]
    for i in range(weights.dim + 1):
        squared_norm += arguments.dense_values[i] * arguments.dense_values[i]
    for i in range(row_count):
        if rows[i] < state.character_row_count:
            squared_scale = weights.rows[rows[i] * weights.row_width + weights.label_count]
            squared_norm += squared_scale * float32(2 * state.row_counts[rows[i]])
            state.row_counts[rows[i]] += 1
    for i in range(row_count):
        if rows[i] < state.character_row_count:
            state.row_counts[rows[i]] = 0
    return squared_norm


@compile_inline
def update_duals(
    arguments: LinearArguments, record: int, rows: Ints, row_count: int, inverse_norm: Any, dual_penalty: float
) -> None:
    """Take a step of dual coordinate descent on each label's squared hinge loss (Hsieh et al., 2008), into `deltas`."""
    label_count, squared_norms = arguments.weights.label_count, arguments.state.squared_norms
    duals, signs = offset_pointer(arguments.state.duals, record * label_count), arguments.deltas
    for label in range(label_count):
        signs[label] = -1
    for index in range(arguments.label_offsets[record], arguments.label_offsets[record + 1]):
        signs[arguments.label_ids[index]] = 1
    for label in range(label_count):
        gradient = signs[label] * arguments.scores[label] * inverse_norm - float32(1) + dual_penalty * duals[label]
        if gradient >= 0 and duals[label] == 0:
            arguments.deltas[label] = 0
            continue
        if squared_norms[record] == 0:
            squared_norms[record] = compute_squared_norm(arguments, rows, row_count) * inverse_norm * inverse_norm
        step = max(-gradient / (squared_norms[record] + dual_penalty), -duals[label])
        duals[label] += step
        arguments.deltas[label] = step * signs[label] * inverse_norm


@compile_inline
def update_columns(lanes: int, column: int, arguments: LinearArguments, rows: Ints, row_count: int) -> None:
    weights, deltas = arguments.weights, load(lanes, arguments.deltas, column)
    if sum_lanes(deltas * deltas) == 0:
        return
    for i in range(row_count):
        row = offset_pointer(weights.rows, rows[i] * weights.row_width)
        store(row, column, fma(splat(lanes, row[weights.label_count]), deltas, load(lanes, row, column)))
    for i in range(weights.dim + 1):
        row = offset_pointer(weights.dense_rows, i * weights.row_width)
        store(row, column, fma(splat(lanes, arguments.dense_values[i]), deltas, load(lanes, row, column)))


@compile_inline
def update_weights(arguments: LinearArguments, rows: Ints, row_count: int) -> None:
    """Add the record's features times `deltas` to the weights. Most labels have no error, and are skipped."""
    width = arguments.weights.row_width
    if width == 4:
        update_columns(4, 0, arguments, rows, row_count)
    for column in range(0, width & -16, 16):
        update_columns(16, column, arguments, rows, row_count)
    if width & 8:
        update_columns(8, width & -16, arguments, rows, row_count)
