"""The compiled random-walk kernel, with node2vec's second-order bias."""

from typing import Annotated, Any, NamedTuple

from numpy import int64, uint64

from w2vcli.jit.build import compile_function, compile_inline
from w2vcli.jit.pointers import Doubles, Ints, Longs
from w2vcli.jit.rng import draw_random_bits
from w2vcli.readers.graphs.walks import STOPPED

_INTERLEAVED_WALKS = 32  # walks that step in turn, so that their cache misses overlap
_MIN_REJECTION_TRIALS = 16


class CsrGraph(NamedTuple):
    """Node `n` has the edges `offsets[n]` to `offsets[n + 1]`, sorted by their `targets`."""

    offsets: Longs
    targets: Ints
    cumulative_weights: Doubles
    """If `is_weighted`, the sum of the weights of all earlier edges."""
    is_weighted: int


def generate_walks(
    graph_pointer: Annotated[Any, CsrGraph], steps: Ints, walk_count: int, length: int, p: float, q: float, seed: int
) -> None:
    """Fill `steps` (walk_count, length + 1), whose first column holds the start nodes. The last is left unchanged."""
    graph, state, is_biased = graph_pointer[0], uint64(seed), p != 1 or q != 1
    for group_start in range(0, walk_count, _INTERLEAVED_WALKS):
        for step in range(1, length):
            for row in range(group_start, min(walk_count, group_start + _INTERLEAVED_WALKS)):
                index = row * (length + 1) + step
                node = steps[index - 1]
                if node == STOPPED or graph.offsets[node] == graph.offsets[node + 1]:
                    steps[index] = STOPPED
                elif is_biased and step > 1:
                    state, steps[index] = sample_biased_neighbour(graph, steps[index - 2], node, 1 / p, 1 / q, state)
                else:
                    state, steps[index] = sample_neighbour(graph, node, state)


@compile_inline
def sample_neighbour(graph: CsrGraph, node: int, state: uint64) -> tuple[uint64, int]:
    state, sample = draw_uniform(state)
    start, end, totals = graph.offsets[node], graph.offsets[node + 1], graph.cumulative_weights
    if not graph.is_weighted:
        return state, graph.targets[start + int64(sample * (end - start))]
    threshold = totals[start] + sample * (totals[end] - totals[start])
    return state, graph.targets[search_sorted(totals, start, end, threshold)]


@compile_function
def sample_biased_neighbour(
    graph: CsrGraph, previous: int, node: int, return_bias: float, outward_bias: float, state: uint64
) -> tuple[uint64, int]:
    """Draw the next node by rejection sampling, which needs no alias table for each edge."""
    start, end, max_bias = graph.offsets[node], graph.offsets[node + 1], max(1.0, return_bias, outward_bias)
    for _ in range(max(_MIN_REJECTION_TRIALS, end - start)):
        state, target = sample_neighbour(graph, node, state)
        state, sample = draw_uniform(state)
        is_below_any_bias = sample * max_bias < min(1.0, outward_bias) and target != previous  # saves a search
        if is_below_any_bias or sample * max_bias < get_bias(graph, previous, target, return_bias, outward_bias):
            return state, target
    # An extreme p or q rejects nearly every trial. Reservoir sampling draws from the same distribution in one pass.
    total = 0.0
    for edge in range(start, end):
        weight = graph.cumulative_weights[edge + 1] - graph.cumulative_weights[edge] if graph.is_weighted else 1.0
        weight *= get_bias(graph, previous, graph.targets[edge], return_bias, outward_bias)
        total += weight
        state, sample = draw_uniform(state)
        if sample * total < weight:
            target = graph.targets[edge]
    return state, target


@compile_inline
def get_bias(graph: CsrGraph, previous: int, target: int, return_bias: float, outward_bias: float) -> float:
    """Return `return_bias` (1/p) for `previous`, 1 for a neighbour of it, and otherwise `outward_bias` (1/q)."""
    if target == previous:
        return return_bias
    edge = search_sorted(graph.targets, graph.offsets[previous], graph.offsets[previous + 1], target)
    return 1.0 if graph.targets[edge] == target else outward_bias


@compile_inline
def search_sorted(values: Any, start: int, end: int, limit: float) -> int:
    """Return the last index in [start, end) at which the sorted `values` are at most `limit`, or else `start`."""
    size = end - start
    while size > 1:
        half = size >> 1
        start += half * (values[start + half] <= limit)
        size -= half
    return start


@compile_inline
def draw_uniform(state: uint64) -> tuple[uint64, float]:
    state, bits = draw_random_bits(state, 40)
    return state, bits / 2.0**40
