"""Rank the items that may follow a history: the one scorer of `predict`, `query`, `eval` and `recommend`."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from w2vcli.errors import W2VError
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.shared_attributes import compute_attribute_strengths
from w2vcli.model.vector_math import l2_normalize, make_slices
from w2vcli.model.weights import Floats, is_finite
from w2vcli.parallel import map_in_parallel
from w2vcli.search.inner_product import InnerProductIndex
from w2vcli.search.ranking import RowIndices, compute_exact_dots
from w2vcli.search.threads import map_on_blas_threads
from w2vcli.search.topk.sparse import search_reached_rows
from w2vcli.transitions.histories import Histories
from w2vcli.transitions.table import (
    compute_directions,
    compute_priors,
    compute_strengths,
    get_final_counts,
    to_count_matrix,
)

_SPARSE_BATCH_SIZE, _BLOCK_ROWS, _MAX_BATCH_SCORES = 2048, 8192, 2**23
_MIN_BATCH_QUERIES = 32
"""With fewer, a matrix product waits on memory."""
_SIZE_BUCKET_COUNT, _BOUND_TOLERANCE = 4, 1e-3
_SHORTLIST_FRACTIONS = 1 / 64, 1 / 8, 1
"""`rank_targets` searches these fractions of the items in turn, those with the highest priors first."""

type TopRows = tuple[NDArray[np.int64], Floats]


class NextItemScorer:
    """Scores an item by a dot product with the history's vector, plus the log of its transitions from the history.

    Args:
        keyed_vectors: The items. Every row in this class is one of its rows.
        encode_histories: For a model without transitions, returns the query vector of each history.
        get_item_vectors: For such a model, returns the vectors that the queries are multiplied with.
    """

    def __init__(
        self,
        keyed_vectors: KeyedVectors,
        encode_histories: Callable[[Any, Any], Floats],
        get_item_vectors: Callable[[Any], Floats],
    ) -> None:
        self._keyed_vectors, self._item_count = keyed_vectors, len(keyed_vectors.flat_index)
        self._encode_histories, self._get_item_vectors = encode_histories, get_item_vectors
        self._transitions = keyed_vectors.stored.transitions
        self._parameters = self._transitions.get_parameters() if self._transitions else None

    def rank_items(
        self,
        histories: Histories,
        n: int,
        candidates: RowIndices | None = None,
        excluded: Histories | None = None,
        weights: csr_array | None = None,
    ) -> TopRows:
        """Return the best rows after each of the non-empty `histories`, and their log probabilities up to a constant.

        Args:
            histories: The histories.
            n: The number of rows for each.
            candidates: The sorted rows that may be returned. The default is all.
            excluded: The rows that may not be returned for each history. The default is its own.
            weights: The weight of each item, (history_count, item_count). The default favours the latest.

        Returns:
            Two arrays (history_count, at most n), best first. A row of -1 pads a history that has too few candidates.
        """
        excluded = histories if excluded is None else excluded
        weights = self._compute_weights(histories) if weights is None else weights
        queries = self._compute_queries(histories, weights)
        is_candidate = np.full(self._item_count, candidates is None)
        is_candidate[slice(0) if candidates is None else candidates] = True
        count = min(n, int(is_candidate.sum()))
        top = self._search_reached(queries, weights, count, is_candidate, excluded)
        dense_top = self._search_above(queries, top[1].min(axis=1), count, is_candidate, excluded)
        return self._merge_results(top, dense_top)

    def rank_targets(self, histories: Histories, targets: NDArray[np.int32], n: int) -> NDArray[np.int64]:
        """Return the rank from 1 that `rank_items` gives each history's target row, or `n + 1` if it omits it.

        Only rows that score above the target are searched for, and only until `n` of them are found.
        """
        weights, vectors, count = self._compute_weights(histories), self._item_vectors, min(n, self._item_count)
        queries, is_candidate = self._compute_queries(histories, weights), np.ones(self._item_count, bool)
        rows, scores = self._search_reached(queries, weights, count, is_candidate, histories)
        # A target that is not among these rows can enter the top `count` only by its dot product.
        target_scores = np.maximum(
            compute_exact_dots(queries, vectors[targets]),
            scores.max(axis=1, where=rows == targets[:, None], initial=-np.inf),
        )
        by_prior, start = np.argsort(-vectors[:, -1], kind="stable"), 0
        for end in np.unique(np.ceil(np.multiply(_SHORTLIST_FRACTIONS, self._item_count)).astype(int)):
            indices = np.flatnonzero(target_scores >= scores.min(axis=1))
            is_candidate[:], is_candidate[by_prior[start:end]], start = False, True, end
            top = self._search_above(
                queries[indices], target_scores[indices], count, is_candidate, histories.select(indices)
            )
            rows[indices], scores[indices] = self._merge_results((rows[indices], scores[indices]), top)
        is_target = (rows == targets[:, None]) & (target_scores >= scores.min(axis=1))[:, None]
        return np.where(is_target.any(axis=1), is_target.argmax(axis=1) + 1, n + 1)

    def _search_reached(
        self, queries: Floats, weights: csr_array, count: int, is_candidate: NDArray[np.bool_], excluded: Histories
    ) -> TopRows:
        """Return, unsorted, the top rows among those that have a transition from the history."""
        exclusions = csr_array((np.ones(len(excluded.rows), bool), *excluded), weights.shape)
        factor, strengths = self._parameters.transition_weight if self._parameters else 0.0, self._strengths
        vectors = self._item_vectors

        def search_batch(batch: slice) -> TopRows:
            sparse_term = weights[batch], strengths, factor
            return search_reached_rows(queries[batch], vectors, count, *sparse_term, exclusions[batch], is_candidate)

        results = map_in_parallel(search_batch, make_slices(len(queries), _SPARSE_BATCH_SIZE))
        rows, scores = map(np.concatenate, zip(*results, strict=True))
        return rows, scores

    def _merge_results(self, first: TopRows, second: TopRows) -> TopRows:
        """Return the best of both, sorted, in the shape of `first`. A row in both keeps its score in `first`."""
        keys = np.arange(len(first[0]))[:, None] * (self._item_count + 1)
        is_duplicate = np.isin(keys + second[0], keys + first[0], kind="sort")
        rows = np.hstack([first[0], np.where(is_duplicate, -1, second[0])])
        scores = np.hstack([first[1], np.where(is_duplicate, -np.inf, second[1])])
        order = np.lexsort((rows, -scores))[:, : first[0].shape[1]]
        return np.take_along_axis(rows, order, 1), np.take_along_axis(scores, order, 1)

    def _search_above(
        self, queries: Floats, thresholds: Floats, count: int, is_candidate: NDArray[np.bool_], excluded: Histories
    ) -> TopRows:
        """Return the top rows by dot product, and those products, ignoring rows that cannot reach `thresholds`.

        A product is at most the product of the norms plus the item's prior, so only the highest priors are searched.
        """
        vectors, candidates = self._item_vectors, np.flatnonzero(is_candidate)
        candidates = candidates[np.argsort(-vectors[candidates, -1], kind="stable")]
        max_norm = np.sqrt(np.vecdot(vectors[:, :-1], vectors[:, :-1]).max())
        min_priors = thresholds - np.linalg.norm(queries[:, :-1], axis=1) * max_norm - _BOUND_TOLERANCE
        sizes = np.searchsorted(-vectors[candidates, -1], -min_priors, side="right")
        size_buckets = np.ceil(sizes * _SIZE_BUCKET_COUNT / len(candidates))
        rows = np.full((len(queries), count), -1, np.int64)
        for bucket in np.unique(size_buckets[sizes > 0]):
            indices = np.flatnonzero(size_buckets == bucket)
            searched = np.sort(candidates[: sizes[indices].max()])
            top_rows = self._search_vectors(queries[indices], count, searched, excluded.select(indices))
            rows[indices, : top_rows.shape[1]] = top_rows
        scores, (query_indices, ranks) = np.full(rows.shape, -np.inf, np.float32), (rows >= 0).nonzero()
        for batch in make_slices(len(ranks), _BLOCK_ROWS):
            entries = query_indices[batch], ranks[batch]
            scores[entries] = compute_exact_dots(queries[entries[0]], vectors[rows[entries]])
        return rows, scores

    def compute_log_normalizers(self, histories: Histories) -> NDArray[np.float64]:
        """Return for each history the log of the sum of `exp(score)` over all items outside it."""
        assert self._parameters
        weights, factor = self._compute_weights(histories), self._parameters.transition_weight
        queries, vectors, strengths = self._compute_queries(histories, weights), self._item_vectors, self._strengths

        def compute_batch(batch: slice) -> list[float]:
            scores, entries = queries[batch] @ vectors.T, (weights[batch] @ strengths).tocoo()
            scores[entries.coords] += factor * np.log1p(entries.data)
            selected = histories.select(np.arange(*batch.indices(len(queries))))
            scores[np.arange(len(scores)).repeat(selected.lengths), selected.rows] = -np.inf
            return list(map(_compute_log_sum_exp, scores))  # a row at a time, which fits the CPU cache

        batches = make_slices(len(queries), max(_MIN_BATCH_QUERIES, _MAX_BATCH_SCORES // self._item_count))
        return np.concatenate(map_on_blas_threads(compute_batch, batches))

    def _compute_weights(self, histories: Histories) -> csr_array:
        return histories.compute_weights(self._parameters.history_decay if self._parameters else 0, self._item_count)

    def _compute_queries(self, histories: Histories, weights: csr_array) -> Floats:
        if self._parameters is None:
            return self._encode_histories(histories.rows, histories.lengths)
        queries = weights @ self._item_vectors
        queries[:, :-1] = self._parameters.cosine_weight * l2_normalize(queries[:, :-1])
        queries[:, -1] = 1
        return queries

    def _search_vectors(
        self, queries: Floats, n: int, candidates: RowIndices, excluded: Histories
    ) -> NDArray[np.int64]:
        """Return the top rows by dot product alone, (query_count, at most n), padded with -1."""
        vectors = self._item_vectors[candidates]
        index = InnerProductIndex(vectors.__getitem__, len(vectors))
        rows = np.full((len(queries), min(n, len(vectors))), -1, np.int64)
        # A search is as slow as its longest exclusion list.
        length_buckets = np.ceil(np.log2(np.maximum(excluded.lengths, 16)) / 2)
        for bucket in np.unique(length_buckets):
            indices = np.flatnonzero(length_buckets == bucket)
            selected = excluded.select(indices)
            top_rows = index.search(queries[indices], n + int(selected.lengths.max()))
            top_rows = candidates[top_rows]
            keys = np.arange(len(indices)) * self._item_count  # key + row identifies a (query, row) pair
            is_kept = ~np.isin(keys[:, None] + top_rows, keys.repeat(selected.lengths) + selected.rows, kind="sort")
            ranks = is_kept.cumsum(axis=1) - 1
            is_kept &= ranks < n
            rows[indices[is_kept.nonzero()[0]], ranks[is_kept]] = top_rows[is_kept]
        return rows

    @cached_property
    def _item_vectors(self) -> Floats:
        """With transitions: each item's direction, then its prior."""
        if self._parameters is None:
            vectors = np.concatenate(list(map(self._get_item_vectors, make_slices(self._item_count, _BLOCK_ROWS))))
        else:
            weights: Any = self._keyed_vectors.model.weights
            counts, word_count = self._keyed_vectors.counts, len(self._keyed_vectors.stored.vocabulary)
            priors = compute_priors(
                counts, get_final_counts(self._transitions, word_count)[self._stored_rows], self._parameters
            )
            with np.errstate(over="ignore", invalid="ignore"):
                vectors = np.column_stack([compute_directions(weights.input[:] + weights.output[:], counts), priors])
        if not is_finite(vectors):
            raise W2VError("The model's weights contain NaN or infinity.", "Train it again.")
        return vectors

    @cached_property
    def _strengths(self) -> csr_array:
        if self._parameters is None:
            return csr_array((self._item_count, self._item_count), dtype=np.float32)
        counts, rows = self._keyed_vectors.stored.provenance.counts[:], self._stored_rows
        strengths = compute_strengths(to_count_matrix(self._transitions, len(counts)), counts, self._parameters)
        if self._keyed_vectors.stored.attributes:
            strengths += compute_attribute_strengths(self._keyed_vectors.stored)
        return strengths if len(rows) == len(counts) else strengths[rows][:, rows]

    @cached_property
    def _stored_rows(self) -> RowIndices:
        return np.flatnonzero(self._keyed_vectors.stored.provenance.output_tokens[:] > 0)


def _compute_log_sum_exp(scores: Floats) -> float:
    """Return `log(sum(exp(scores)))`, which is finite even if all are -inf. Overwrites `scores`."""
    maximum = scores.max(initial=np.finfo(np.float32).min)
    scores -= maximum
    return float(maximum) + math.log(max(1, np.exp(scores, out=scores).sum()))
