"""Generate a graph's random walks in batches."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from w2vcli import jit
from w2vcli.config.options import GraphOptions
from w2vcli.io.arrow import Ids
from w2vcli.parallel import map_in_parallel
from w2vcli.readers.graphs.edges import Graph

STOPPED = -2
"""Pads a walk after it reaches a sink, a node without outgoing edges."""
_END_OF_WALK = -1
_LARGE_NODE_COUNT = 100_000
_BATCH_STEPS = 2**20
_MIN_WEIGHT = 1e-100  # an edge of weight 0 is taken only if the node has no other


class WalkGenerator:
    """An iterable of flat arrays of walks, each its node indices followed by -1. Every iteration gives the same walks.

    Attributes:
        names: The name of each node.
        edges: The number of distinct directed edges.
    """

    def __init__(self, graph: Graph, options: GraphOptions) -> None:
        self.names, self._options = graph.names, options
        matrix = _build_adjacency_matrix(graph, options.directed)
        self._offsets, self._targets = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
        self.edges = len(self._targets)
        self._cumulative_weights = _compute_cumulative_weights(matrix) if options.weights else np.zeros(0)
        # A walk cannot leave a sink, and other walks may never reach it. So its own walks are its incoming edges.
        self._is_sink = np.diff(self._offsets) == 0
        ends_in_sink = self._is_sink[graph.targets]
        reversed_edges = Graph(graph.names, graph.targets[ends_in_sink], graph.sources[ends_in_sink], None)
        self._sink_predecessors = _build_adjacency_matrix(reversed_edges, is_directed=True)

    def __iter__(self) -> Iterator[Ids]:
        self._kernel = jit.load_kernel("w2vcli.readers.graphs.kernel.generate_walks")
        return map_in_parallel(self._generate_walks, self._plan_batches())

    def _plan_batches(self) -> Iterator[tuple[Ids, int]]:
        """Yield each batch's start nodes and seed. Each round starts once from every node, in a random order."""
        rng, node_count = np.random.default_rng(0), len(self.names)
        # Counting a batch's tokens takes a pass over all nodes, so a batch has at least that many steps.
        batch_size = max(_BATCH_STEPS, node_count) // self._options.walk_length
        mean_degree = self.edges // node_count  # dense graphs benefit from more walks
        default_round_count = 10 if node_count > _LARGE_NODE_COUNT else np.clip(mean_degree // 2, 20, 30)
        for _ in range(self._options.walks or default_round_count):
            order = rng.permutation(node_count).astype(np.int32)
            for start in range(0, node_count, batch_size):
                yield order[start : start + batch_size], int(rng.integers(2**63))

    def _generate_walks(self, batch: tuple[Ids, int]) -> Ids:
        (start_nodes, seed), options = batch, self._options
        steps = np.empty((len(start_nodes), options.walk_length + 1), np.int32)
        steps[:, 0], steps[:, -1] = start_nodes, _END_OF_WALK
        arrays = self._offsets, self._targets, self._cumulative_weights
        graph = np.array([array.ctypes.data for array in arrays] + [options.weights])  # a `CsrGraph`
        self._kernel(graph.ctypes.data, steps.ctypes.data, len(steps), options.walk_length, options.p, options.q, seed)
        if len(rows := np.flatnonzero(self._is_sink[start_nodes])):
            predecessors, sinks = self._sink_predecessors, start_nodes[rows]
            edges = np.random.default_rng(seed).integers(predecessors.indptr[sinks], predecessors.indptr[sinks + 1])
            steps[rows, 0], steps[rows, 1] = predecessors.indices[edges], sinks
        return steps[steps != STOPPED] if options.directed else steps.ravel()


def _build_adjacency_matrix(graph: Graph, is_directed: bool) -> csr_array:
    """Return the matrix with sorted rows. A repeated edge counts once, or with the sum of its weights."""
    if graph.weights is None:
        weights: NDArray[np.bool_ | np.float64] = np.ones(len(graph.sources), bool)
    else:
        weights = np.maximum(graph.weights / (graph.weights.max() or 1), _MIN_WEIGHT)
    matrix = csr_array((weights, (graph.sources, graph.targets)), (len(graph.names),) * 2)
    del weights
    if not is_directed:
        matrix = matrix + matrix.T
    matrix.sum_duplicates()  # also sorts each row
    return matrix


def _compute_cumulative_weights(matrix: csr_array) -> NDArray[np.float64]:
    """Return the prefix sums of the edge weights, with shape (edge_count + 1,).

    Each row is first normalised in place, so that rounding does not erase a node whose weights are all small.
    """
    degrees = np.diff(matrix.indptr)
    matrix.data /= np.repeat(matrix.sum(axis=1), degrees)
    cumulative_weights = np.zeros(len(matrix.data) + 1)
    np.cumsum(matrix.data, out=cumulative_weights[1:])
    return cumulative_weights
