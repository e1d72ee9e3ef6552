"""Batches of complete records, as classifiers receive them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.model.hashing import mix_bits


class RaggedArray(NamedTuple):
    """A list of ids for each record: those of record `i` are `ids[offsets[i] : offsets[i + 1]]`. `offsets[0]` is 0."""

    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]

    @classmethod
    def from_lengths(cls, ids: NDArray[Any], lengths: NDArray[Any]) -> RaggedArray:
        return cls(np.ascontiguousarray(ids, np.int32), np.append(0, np.cumsum(lengths, dtype=np.int64)))

    @classmethod
    def concatenate(cls, arrays: Sequence[RaggedArray]) -> RaggedArray:
        ids, lengths = zip(*((array.ids, array.lengths) for array in arrays), strict=True)
        return cls.from_lengths(np.concatenate(ids), np.concatenate(lengths))

    @property
    def record_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    @property
    def record_indices(self) -> NDArray[np.int64]:
        """The record of each id."""
        return np.arange(self.record_count).repeat(self.lengths)

    def take(self, records: NDArray[np.integer]) -> RaggedArray:
        """Return the lists at the indices `records`."""
        starts, lengths = self.offsets[records], self.offsets[records + 1] - self.offsets[records]
        indices = (starts - np.cumsum(lengths) + lengths).repeat(lengths) + np.arange(lengths.sum())
        return self.from_lengths(self.ids[indices], lengths)

    def filter(self, is_kept: NDArray[np.bool_]) -> RaggedArray:
        """Return the same records with only the ids where `is_kept` is true."""
        return self if is_kept.all() else RaggedArray(self.ids[is_kept], np.append(0, is_kept.cumsum())[self.offsets])

    def sum_records(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the sum over each record of the integer `values`, which has one element for each id."""
        return np.diff(np.cumulative_sum(values, include_initial=True)[self.offsets])

    def to_indicators(self, column_count: int) -> NDArray[np.bool_]:
        """Return a (record_count, column_count) matrix that is true at each record's ids."""
        indicators = np.zeros((self.record_count, column_count), bool)
        indicators[self.record_indices, self.ids] = True
        return indicators


class TokenizedRecords(NamedTuple):
    """`tokens.ids` are indices into `words`, which may have duplicates and unused entries."""

    words: pa.StringArray
    tokens: RaggedArray

    @classmethod
    def from_terminated_ids(cls, words: pa.StringArray, ids: NDArray[np.int32]) -> TokenizedRecords:
        """Convert the ids of a token block, in which a negative id follows each record."""
        ends = np.flatnonzero(ids < 0)
        return cls(words, RaggedArray(ids[ids >= 0], np.append(0, ends - np.arange(len(ends)))))


def hash_records(tokens: RaggedArray, word_hashes: NDArray[np.int64]) -> NDArray[np.uint64]:
    """Return a hash of each record's sequence of words. Model files store these, so they must never change."""
    positions = np.arange(len(tokens.ids)) - tokens.offsets[:-1].repeat(tokens.lengths)
    return mix_bits(tokens.sum_records(mix_bits(word_hashes[tokens.ids] + positions)))
