"""Select the features of a dataset, and extract them from its chunks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from w2vcli.classification.dataset import ArrayFile, ArrayLocations, Chunk, Dataset
from w2vcli.classification.features import (
    build_bucket_index,
    extract_record_features,
    extract_word_features,
    get_row_width,
)
from w2vcli.classification.kernels.layout import (
    BUCKET_COUNT,
    CHARACTER_BUCKET_COUNT,
    LinearWeights,
    RecordFeatures,
    VectorTable,
    WordFeatures,
)
from w2vcli.classification.records import RaggedArray
from w2vcli.jit.arrays import allocate_aligned
from w2vcli.parallel import map_in_parallel

# A word with this many occurrences learns enough on its own, so one row stands for it and its character n-grams.
# The lower limit gives a quarter of the features per token. It costs 0.1 points of accuracy on a dataset of one chunk.
_FREQUENT_WORD_COUNT, _SMALL_DATASET_FREQUENT_WORD_COUNT = 128, 512
_MAX_CACHE_BYTES = 2**30


def get_max_row_count(label_count: int) -> int:
    """Return the limit on the features, and on the words with vectors, that keeps the weights near 128 MB."""
    return int(np.clip(2**25 // get_row_width(label_count), 2**15, 2**21))


class FeatureSpace:
    """The most frequent features of the first `chunk_count` chunks of `dataset`.

    Attributes:
        buckets: the bucket of each row, in increasing order. The first `character_row_count` are character n-grams.
        character_counts: how many character n-grams each row stands for.
        frequent_words: the words, in lower case, whose character n-grams are not features.
    """

    def __init__(self, dataset: Dataset, chunk_count: int, vector_table: VectorTable, thread_count: int) -> None:
        self.dataset, self.vector_table, self._chunk_count = dataset, vector_table, chunk_count
        self.label_count, self.scratch_directory = len(dataset.labels), dataset.scratch_directory
        self._map: Callable[..., Iterator[Any]] = map_in_parallel if min(thread_count, chunk_count) > 1 else map
        min_count = _FREQUENT_WORD_COUNT if len(dataset) > 1 else _SMALL_DATASET_FREQUENT_WORD_COUNT
        self.frequent_words = pc.utf8_lower(dataset.words.filter(dataset.word_counts >= min_count)).unique()
        frequent = extract_word_features(self.frequent_words, None)
        self._frequent_hashes, self._bucket_index = frequent.hashes, None
        self._words, counts = self.extract_word_features(dataset.words), np.zeros(BUCKET_COUNT, np.uint32)
        chunk_tokens = (dataset[index].tokens for index in range(chunk_count))
        for features in self._map(partial(extract_record_features, self._words), chunk_tokens):
            np.add.at(counts, features.rows, np.uint32(1))
        frequent_buckets = frequent.rows[frequent.row_offsets[:-1]]
        counts[frequent_buckets] = np.iinfo(np.uint32).max
        self.buckets = _select_buckets(counts, get_max_row_count(self.label_count))
        self._bucket_index = build_bucket_index(self.buckets)
        self._words = self.extract_word_features(dataset.words)
        self.character_row_count = int(np.searchsorted(self.buckets, CHARACTER_BUCKET_COUNT))
        self.character_counts = (self.buckets < CHARACTER_BUCKET_COUNT).astype(np.float32)
        frequent_rows = np.searchsorted(self.buckets, frequent_buckets)
        self.character_counts[frequent_rows] = np.diff(frequent.row_offsets) - 1
        self._cache_file, self._cache_locations = ArrayFile(self.scratch_directory), dict[int, ArrayLocations]()
        self._only_chunk = self._load_chunk(0) if chunk_count == 1 else None

    def extract_word_features(self, words: pa.StringArray) -> WordFeatures:
        """Return the features of `words`, without the character n-grams of the frequent ones."""
        features = extract_word_features(words, self._bucket_index)
        rows = RaggedArray(features.rows, features.row_offsets)
        is_frequent = np.isin(features.hashes, self._frequent_hashes)
        is_kept = (~is_frequent).repeat(rows.lengths)
        is_kept[rows.offsets[:-1][is_frequent]] = True  # a word's own row is its first
        rows = rows.filter(is_kept)
        return features._replace(rows=rows.ids, row_offsets=rows.offsets)

    def extract_features(self, tokens: RaggedArray) -> RecordFeatures:
        return extract_record_features(self._words, tokens, self.vector_table)

    def allocate_weights(self, dim: int) -> LinearWeights:
        width = get_row_width(self.label_count)
        rows, dense_rows = allocate_aligned(len(self.buckets), width), allocate_aligned(dim + 1, width)
        return LinearWeights(self.label_count, width, rows, dim, dense_rows)

    def iter_chunks(self, random: np.random.Generator | None = None) -> Iterator[tuple[int, Chunk, RecordFeatures]]:
        """Yield each chunk with its index and its features, shuffled by `random`. Thread-safe only for one chunk."""
        if self._only_chunk:
            yield self._only_chunk
            return
        order = random.permutation(self._chunk_count).tolist() if random else range(self._chunk_count)
        for index, chunk, features in self._map(self._load_chunk, order):
            if index not in self._cache_locations and self._cache_file.size < _MAX_CACHE_BYTES:
                self._cache_locations[index] = self._cache_file.append(
                    features.rows, features.row_offsets, features.vector_sums
                )
            yield index, chunk, features

    def _load_chunk(self, index: int) -> tuple[int, Chunk, RecordFeatures]:
        chunk = self.dataset[index]
        if index not in self._cache_locations:
            return index, chunk, self.extract_features(chunk.tokens)
        rows, row_offsets, vector_sums = self._cache_file.read(self._cache_locations[index])
        return index, chunk, RecordFeatures(rows, row_offsets, self.vector_table.dim, vector_sums)


def _select_buckets(counts: NDArray[np.uint32], max_count: int) -> NDArray[np.int32]:
    """Return the non-empty buckets. If there are over `max_count`, raise the minimum count until there are not.

    Those with the maximum count are always kept.
    """
    buckets = np.flatnonzero(counts > 0).astype(np.int32)
    if len(buckets) <= max_count:
        return buckets
    counts = counts[buckets]
    threshold = min(np.partition(counts, -max_count - 1)[-max_count - 1], np.iinfo(np.uint32).max - 1)
    is_kept = counts > threshold
    # Without the ties, a dataset whose features all occur once would have none.
    ties = np.flatnonzero(counts == threshold)
    tie_count = max(0, max_count // 2 - int(is_kept.sum()))
    is_kept[ties[np.linspace(0, len(ties) - 1, tie_count, dtype=np.intp)]] = True
    return buckets[is_kept]
