"""Pool token vectors into one vector per record: a weighted mean, which never depends on the other records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from operator import call
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.tokenization.blocks import TokenBlock
from w2vcli.inference.keyed_vectors import NO_ROW, KeyedVectors
from w2vcli.inference.pooling.ngram_vectors import NgramComposer
from w2vcli.inference.pooling.row_means import RowAverager, WeightedRows
from w2vcli.inference.token_cache import TokenCacheIndex
from w2vcli.io.arrow import Ids, filter_values, take_values
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.model.vector_math import compute_inverse_norms, make_slices
from w2vcli.model.weights import Floats
from w2vcli.parallel import map_in_parallel
from w2vcli.readers.metadata import RecordMetadata
from w2vcli.search.flat_index import sum_segments

SIF_SMOOTHING = 1e-3
"""A word with this relative frequency weighs half as much as a rare one (Arora et al., 2017)."""
SUBWORD_WEIGHT = 0.7
"""The weight of a subword vector: its word is rare, but the vector is only an estimate."""
_MAX_BATCH_VALUES = 2**21
_MAX_CACHED_VALUES = 2**25
_MAX_WEIGHTED_VALUES = 2**20
"""New tokens are weighted in batches of this many values, which stay in the CPU cache."""


class _ResolvedBlock(NamedTuple):
    """A block's tokens as `rows` of its `tables`. `record_ends` are the offsets after its `END_OF_RECORD`s."""

    tables: tuple[WeightedRows, WeightedRows]
    rows: Ids
    record_ends: NDArray[np.intp]
    metadata: RecordMetadata | None


class MeanPooler:
    """Pools the blocks of one corpus. Each distinct token is resolved and weighted once, and then cached.

    Args:
        keyed_vectors: The word vectors.
        vocabulary_index: Maps each word of `keyed_vectors` to its row.
        weighting: "frequency" for unit vectors with smooth inverse frequency weights, or "none" for the plain mean.
        dim: The number of values per token, for a subclass that pools something other than the vectors.
    """

    def __init__(
        self, keyed_vectors: KeyedVectors, vocabulary_index: KeyIndex, weighting: str, dim: int | None = None
    ) -> None:
        self._keyed_vectors, self._vocabulary_index = keyed_vectors, vocabulary_index
        self._is_weighted, self._dim = weighting != "none", dim or keyed_vectors.flat_index.dim
        capacity = _MAX_CACHED_VALUES // max(self._dim, 32)
        # The most frequent words have a table by row. All other tokens share a cache, which restarts when it is full.
        self._frequent = WeightedRows.allocate(min(capacity, len(keyed_vectors.flat_index)), self._dim)
        self._is_stored = np.zeros(len(self._frequent.weights), bool)
        self._cache_index, self._cached = TokenCacheIndex(capacity), WeightedRows.allocate(0, self._dim)
        self._composer: NgramComposer | None = None
        self._batch_size = max(1, _MAX_WEIGHTED_VALUES // keyed_vectors.flat_index.dim)

    def pool_blocks(
        self, blocks: Iterable[TokenBlock], has_variants: bool = True
    ) -> Iterator[tuple[Floats, RecordMetadata | None]]:
        """Yield the vectors of the records of `blocks` in batches, (record_count, dim), each with its metadata.

        A record in which no token has a vector gets zeros. If no unknown token can be a variant or a phrase of the
        vocabulary, `has_variants=False` skips that search.
        """
        averager = RowAverager(self._dim)
        # A worker fills the rows of the next blocks while this thread pools. More workers would only wait for the GIL.
        tasks = (self._assign_rows(block, has_variants) for block in blocks)
        for tables, rows, record_ends, metadata in map_in_parallel(call, tasks, max_threads=1):
            start = 0
            for batch in make_slices(len(record_ends), max(1, _MAX_BATCH_VALUES // self._dim)):
                ends = record_ends[batch]
                means = averager.compute_means(tables, rows[start : ends[-1]], len(ends), is_weighted=True)
                yield means, metadata and metadata[batch]
                start = ends[-1]
            averager.compute_means(tables, rows[start:], 0, is_weighted=True)

    def weight_rows(self, rows: NDArray[np.integer]) -> Floats:
        """Return (len(rows), dim + 1): each word's vector times its weight, and then that weight."""
        weights = SIF_SMOOTHING / (SIF_SMOOTHING + self._keyed_vectors.frequencies[rows]) if self._is_weighted else 1
        return self._append_weights(self._keyed_vectors.flat_index[rows], weights)

    def weight_subwords(self, words: Sequence[str]) -> Floats:
        """Like `weight_rows`, for the subword vectors of `words`. A word without one gets zeros."""
        resolver = self._keyed_vectors.resolver
        assert resolver.subwords
        self._composer = self._composer or NgramComposer(resolver.subwords)
        vectors, has_vector, _ = resolver.resolve_subwords(words, self._composer.compute_vectors)
        return self._append_weights(vectors, has_vector * (SUBWORD_WEIGHT if self._is_weighted else 1))

    def _assign_rows(self, block: TokenBlock, has_variants: bool) -> Callable[[], _ResolvedBlock]:
        """Give each token of `block` a table row. Return the task that fills the new rows. Tasks run in order."""
        used_ids = np.flatnonzero(block.counts)
        rows = self._vocabulary_index.find(tokens := take_values(block.words, used_ids), NO_ROW)
        is_frequent = (rows != NO_ROW) & (rows < len(self._is_stored))
        was_stored = self._is_stored.copy()
        self._is_stored[rows[is_frequent]] = True
        new_rows = np.flatnonzero(self._is_stored & ~was_stored)
        slots, first_new_slot, new_tokens = self._cache_index.add_tokens(filter_values(tokens, ~is_frequent))
        if len(new_tokens) and not first_new_slot:  # earlier blocks may still be using the previous table
            self._cached = WeightedRows.allocate(max(len(new_tokens), self._cache_index.capacity), self._dim)
        rows[~is_frequent], cached = len(self._is_stored) + slots, self._cached

        def fill_rows() -> _ResolvedBlock:
            self._store_words(self._frequent, new_rows, new_rows)
            self._store_tokens(cached, first_new_slot, new_tokens, has_variants)
            table_rows = np.full(len(block.words) + 1, END_OF_RECORD, np.int32)  # which is -1, so reads the last entry
            table_rows[used_ids], record_ends = rows, np.flatnonzero(block.ids == END_OF_RECORD) + 1
            return _ResolvedBlock((self._frequent, cached), table_rows.take(block.ids), record_ends, block.metadata)

        return fill_rows

    def _store_tokens(self, table: WeightedRows, first_slot: int, tokens: pa.StringArray, has_variants: bool) -> None:
        rows = self._vocabulary_index.find(tokens, NO_ROW)
        self._store_words(table, first_slot + np.flatnonzero(rows != NO_ROW), rows[rows != NO_ROW])
        if len(unknown_indices := np.flatnonzero(rows == NO_ROW)):
            words = take_values(tokens, unknown_indices).to_pylist()
            self._store_unknown_words(table, first_slot + unknown_indices, words, has_variants)

    def _store_words(self, table: WeightedRows, slots: NDArray[np.integer], rows: NDArray[np.integer]) -> None:
        for batch in make_slices(len(rows), self._batch_size):
            table.store(slots[batch], self.weight_rows(rows[batch]))

    def _store_unknown_words(
        self, table: WeightedRows, slots: NDArray[np.intp], words: list[str], has_variants: bool
    ) -> None:
        """Store for each of `words` the sum of the entries that it resolves to, or else its subword vector."""
        resolver = self._keyed_vectors.resolver
        resolutions = resolver.find_entries_or_parts(words, has_variants)
        indices, row_lists = list(resolutions), [resolution.rows for resolution in resolutions.values()]
        for batch in make_slices(len(indices), self._batch_size):
            rows = np.fromiter(chain.from_iterable(row_lists[batch]), np.intp)
            offsets = np.cumsum([0, *map(len, row_lists[batch])])
            sums = sum_segments(self.weight_rows(rows), np.arange(len(rows)), offsets)
            table.store(slots[indices[batch]], sums)
        indices = resolver.select_subword_indices(words, resolutions)
        for batch in make_slices(len(indices), self._batch_size):
            batch_words = list(map(words.__getitem__, indices[batch]))
            table.store(slots[indices[batch]], self.weight_subwords(batch_words))

    def _append_weights(self, vectors: Floats, weights: ArrayLike) -> Floats:
        """Return `vectors`, at unit length if they are weighted, times `weights`, with a last column of weights."""
        table = np.empty((len(vectors), vectors.shape[1] + 1), np.float32)
        table[:, -1] = weights
        scales = table[:, -1] * (compute_inverse_norms(vectors) if self._is_weighted else 1)
        np.multiply(vectors, scales[:, None], out=table[:, :-1])
        return table
