"""Turn each line's hidden vector into label probabilities, with fastText's three output layers."""

from typing import Annotated, Any

from numpy import float32, int64

from w2vcli.classification.fasttext.kernels.features import compute_dot_product, encode_line
from w2vcli.classification.fasttext.kernels.layout import EXPLAIN, SIGMOID, SOFTMAX, TREE, Arguments, Scratch
from w2vcli.jit.build import compile_inline, disable_loop_unrolling
from w2vcli.jit.pointers import Floats, Ints
from w2vcli.jit.simd import exp, offset_pointer, splat, sum_lanes

_SIGMOID_LIMIT, _SIGMOID_STEPS_PER_UNIT = float32(8), float32(32)


@compile_inline
def compute_exp(value: Any) -> Any:
    return sum_lanes(exp(splat(4, float32(value)))) * float32(0.25)


@compile_inline
def compute_score(arguments: Arguments, index: Any) -> Any:
    hidden, padded_width = arguments.scratch.hidden, arguments.padded_width
    if arguments.output.is_folded:
        return hidden[index]
    return compute_dot_product(offset_pointer(arguments.output.weights, index * padded_width), hidden, padded_width)


@compile_inline
def compute_softmax(arguments: Arguments, probabilities: Floats) -> None:
    label_count, max_score, total = arguments.output.label_count, float32(-3e38), 0.0
    for label in range(label_count):
        probabilities[label] = compute_score(arguments, label)
        max_score = max(max_score, probabilities[label])
    for label in range(label_count):
        probabilities[label] = compute_exp(probabilities[label] - max_score)
        total += probabilities[label]
    for label in range(label_count):
        probabilities[label] /= total


@compile_inline
def compute_stepped_sigmoid(score: Any) -> Any:
    """fastText looks its sigmoid up in a table, which rounds `score` down to a multiple of 1/32."""
    if not -_SIGMOID_LIMIT <= score <= _SIGMOID_LIMIT:
        return 1.0 if score > 0 else 0.0
    step = int64((score + _SIGMOID_LIMIT) * _SIGMOID_STEPS_PER_UNIT)
    return 1.0 / (1.0 + compute_exp(_SIGMOID_LIMIT - step / _SIGMOID_STEPS_PER_UNIT))


@compile_inline
def push_node(scratch: Scratch, size: int, node: int, probability: Any) -> None:
    nodes, probabilities, index = scratch.heap_nodes, scratch.heap_probabilities, size
    while index and probabilities[index - 1 >> 1] < probability:
        parent = index - 1 >> 1
        nodes[index], probabilities[index], index = nodes[parent], probabilities[parent], parent
    nodes[index], probabilities[index] = node, probability


@compile_inline
def remove_top_node(scratch: Scratch, size: int) -> None:
    nodes, probabilities, index, last = scratch.heap_nodes, scratch.heap_probabilities, 0, size - 1
    while 2 * index + 1 < last:
        child = 2 * index + 1
        if child + 1 < last and probabilities[child + 1] > probabilities[child]:
            child += 1
        if probabilities[child] <= probabilities[last]:
            break
        nodes[index], probabilities[index], index = nodes[child], probabilities[child], child
    nodes[index], probabilities[index] = nodes[last], probabilities[last]


@compile_inline
def search_tree(arguments: Arguments, threshold: float, label_ids: Ints, probabilities: Floats) -> int:
    """Write the most probable labels in order, by best-first search, and return their number.

    The heap holds disjoint subtrees, so it never has more nodes than there are labels.
    """
    scratch, label_count, found_count, size = arguments.scratch, arguments.output.label_count, 0, 1
    push_node(scratch, 0, 2 * label_count - 2, float32(1))
    while size and found_count < arguments.results.column_count and scratch.heap_probabilities[0] >= threshold:
        node, probability = int64(scratch.heap_nodes[0]), scratch.heap_probabilities[0]
        remove_top_node(scratch, size)
        if node < label_count:
            label_ids[found_count], probabilities[found_count] = node, probability
            found_count, size = found_count + 1, size - 1
        else:
            odds = compute_exp(compute_score(arguments, node - label_count))
            children = offset_pointer(arguments.output.children, 2 * (node - label_count))
            push_node(scratch, size - 1, children[0], probability * (float32(1) / (float32(1) + odds)))
            push_node(scratch, size, children[1], probability * (odds / (float32(1) + odds)))
            size += 1
    return found_count


@disable_loop_unrolling
def classify_lines(pointer: Annotated[Any, Arguments], operation: int, record_count: int, threshold: float) -> None:
    """Fill the results for the next `record_count` lines. `threshold` applies to TREE only."""
    arguments = pointer[0]
    results = arguments.results
    for record in range(record_count):
        label = results.label_ids[record] if operation == EXPLAIN else 0
        direction = offset_pointer(results.directions, label * arguments.padded_width)
        row_count, token_count = encode_line(pointer, arguments, operation == EXPLAIN, direction)
        probabilities = offset_pointer(results.values, record * results.column_count)
        results.lengths[record] = token_count if operation == EXPLAIN else min(row_count, 1)
        if operation == SOFTMAX:
            compute_softmax(arguments, probabilities)
        elif operation == SIGMOID:
            for index in range(arguments.output.label_count):
                probabilities[index] = compute_stepped_sigmoid(compute_score(arguments, index))
        elif operation == TREE and row_count:
            label_ids = offset_pointer(results.ids, record * results.column_count)
            results.lengths[record] = search_tree(arguments, threshold, label_ids, probabilities)
