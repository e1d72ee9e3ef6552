"""Labelled records as shuffled chunks of word ids in a temporary file, so that memory use is bounded."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from w2vcli.classification.features import find_words, hash_words
from w2vcli.classification.records import RaggedArray, TokenizedRecords, hash_records
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.model.classifier import MAX_LABEL_COUNT, check_max_label_count, check_min_label_count

MAX_UNKNOWN_WORD_COUNT = 2**19
"""Distinct words outside the vocabulary. Later ones, which are rare, are left out of training."""
MAX_STORED_HASH_COUNT = 2**21
CHUNK_TOKEN_COUNT, CHUNK_RECORD_COUNT, CHUNK_SCORE_COUNT = 2**19, 2**16, 2**23
"""The limits of a chunk. For each record, it has a score for each label, and a vector of `dim` values."""
_SLICE_COUNT = 64

type ArrayLocations = list[tuple[int, int, np.dtype[Any]]]


class LabeledBatch(NamedTuple):
    """`labels` has a list of strings for each record. A record with an empty or null list is ignored."""

    records: TokenizedRecords
    labels: pa.ListArray


class Chunk(NamedTuple):
    tokens: RaggedArray
    labels: RaggedArray
    record_hashes: NDArray[np.uint64]

    @classmethod
    def from_arrays(cls, arrays: Sequence[NDArray[Any]]) -> Chunk:
        return cls(RaggedArray(*arrays[:2]), RaggedArray(*arrays[2:4]), arrays[4])

    @classmethod
    def concatenate(cls, chunks: Sequence[Chunk]) -> Chunk:
        tokens, labels, record_hashes = zip(*chunks, strict=True)
        return cls(RaggedArray.concatenate(tokens), RaggedArray.concatenate(labels), np.concatenate(record_hashes))

    def to_arrays(self) -> list[NDArray[Any]]:
        return [*self.tokens, *self.labels, self.record_hashes]

    def take(self, records: NDArray[np.integer]) -> Chunk:
        return Chunk(self.tokens.take(records), self.labels.take(records), self.record_hashes[records])


class ArrayFile:
    """An append-only temporary file of one-dimensional arrays. It has no name, so nothing is left after a crash."""

    def __init__(self, directory: Path | None) -> None:
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, *arrays: NDArray[Any]) -> ArrayLocations:
        locations = []
        for array in arrays:
            locations.append((self._file.tell(), array.nbytes, array.dtype))
            self._file.write(array.data)
        self._file.flush()
        return locations

    @property
    def size(self) -> int:
        return self._file.tell()

    def read(self, locations: ArrayLocations) -> list[NDArray[Any]]:
        """Return read-only arrays."""
        return [np.frombuffer(os.pread(self._file.fileno(), size, offset), dtype) for offset, size, dtype in locations]


class Dataset:
    """The labelled records of `batches`. Each chunk is a uniform sample of them, even if they are sorted by label.

    Attributes:
        words: the distinct words, which `Chunk.tokens` index.
        word_counts: the number of occurrences of each.
        labels: the distinct labels in sorted order, which `Chunk.labels` index.
        record_hashes: the smallest `MAX_STORED_HASH_COUNT` distinct hashes of the records, in increasing order.

    Raises:
        W2VError: if there are fewer than 2 labels or more than `MAX_LABEL_COUNT`.
    """

    def __init__(
        self, batches: Iterable[LabeledBatch], vocabulary: KeyIndex, dim: int, scratch_directory: Path | None, seed: int
    ) -> None:
        self.scratch_directory, self.record_count, self.is_multilabel = scratch_directory, 0, False
        self._vocabulary, self._dim, self._unknown_word_count = vocabulary, dim, 0
        self._word_index, self._label_index = KeyIndex(pa.string()), KeyIndex(pa.string())
        self._random = np.random.default_rng(seed)
        slice_file = ArrayFile(scratch_directory)
        slices = list(self._write_slices(map(self._encode_batch, batches), slice_file))
        self.words, labels = self._word_index.keys, self._label_index.keys.to_pylist()
        check_min_label_count(labels)
        self.labels: list[str] = sorted(labels)
        self.word_counts, self.record_hashes = np.zeros(len(self.words), np.int64), np.empty(0, np.uint64)
        self._file, self._chunk_locations = ArrayFile(scratch_directory), list[ArrayLocations]()
        self._write_chunks(slices, slice_file, np.argsort(sorted(range(len(labels)), key=labels.__getitem__)))

    def __len__(self) -> int:
        return len(self._chunk_locations)

    def __getitem__(self, index: int) -> Chunk:
        return Chunk.from_arrays(self._file.read(self._chunk_locations[index]))

    def _encode_batch(self, batch: LabeledBatch) -> Chunk:
        """Return the records that have labels, with their word ids and distinct label ids."""
        label_ids = self._label_index.add(batch.labels.flatten())
        check_max_label_count(len(self._label_index))
        pairs = np.unique(pc.list_parent_indices(batch.labels).to_numpy() * MAX_LABEL_COUNT + label_ids)
        labeled, label_counts = np.unique(pairs // MAX_LABEL_COUNT, return_counts=True)
        self.record_count += len(labeled)
        self.is_multilabel |= len(pairs) > len(labeled)
        words, tokens = batch.records
        if len(labeled) < tokens.record_count:
            tokens = tokens.take(labeled)
        word_ids, is_used = np.full(len(words), -1, np.int32), np.zeros(len(words), bool)
        is_used[tokens.ids] = True
        word_ids[is_used] = self._add_words(words.filter(is_used))
        record_hashes, tokens = hash_records(tokens, hash_words(words)), tokens._replace(ids=word_ids[tokens.ids])
        labels = RaggedArray.from_lengths(pairs % MAX_LABEL_COUNT, label_counts)
        return Chunk(tokens.filter(tokens.ids >= 0), labels, record_hashes)

    def _add_words(self, words: pa.StringArray) -> NDArray[np.int32]:
        ids = self._word_index.find(words, -1)
        new = np.flatnonzero(ids < 0)
        is_unknown = find_words(self._vocabulary, words.take(new)) < 0
        new = new[~is_unknown | (self._unknown_word_count + is_unknown.cumsum() <= MAX_UNKNOWN_WORD_COUNT)]
        self._unknown_word_count += int(is_unknown.sum())
        ids[new] = self._word_index.add(words.take(new))
        return ids

    def _write_slices(self, batches: Iterable[Chunk], file: ArrayFile) -> Iterator[tuple[int, ArrayLocations]]:
        """Shuffle a chunk of records at a time, write it in equal slices, and yield their indices and locations."""
        for chunk in _merge_chunks(batches, CHUNK_RECORD_COUNT):
            order = self._random.permutation(chunk.tokens.record_count)
            slice_count = max(_SLICE_COUNT, len(order) * _SLICE_COUNT // CHUNK_RECORD_COUNT)
            for index, records in enumerate(np.array_split(order, min(len(order), slice_count))):
                yield index % _SLICE_COUNT, file.append(*chunk.take(records).to_arrays())

    def _write_chunks(
        self, slices: Sequence[tuple[int, ArrayLocations]], slice_file: ArrayFile, label_ranks: NDArray[np.intp]
    ) -> None:
        """Join the slices with the same index, which come from all parts of the input."""
        order = np.argsort(self._random.random(len(slices)) + np.array([index for index, _ in slices]))
        max_record_count = min(CHUNK_RECORD_COUNT, CHUNK_SCORE_COUNT // max(len(self.labels), self._dim))
        pending_hashes = []
        for chunk in _merge_chunks((Chunk.from_arrays(slice_file.read(slices[i][1])) for i in order), max_record_count):
            labels = chunk.labels._replace(ids=label_ranks[chunk.labels.ids].astype(np.int32))
            self._chunk_locations.append(self._file.append(*chunk._replace(labels=labels).to_arrays()))
            self.word_counts += np.bincount(chunk.tokens.ids, minlength=len(self.words))
            pending_hashes.append(chunk.record_hashes)
            if sum(map(len, pending_hashes)) > MAX_STORED_HASH_COUNT // 2:
                self._merge_hashes(pending_hashes)
        self._merge_hashes(pending_hashes)

    def _merge_hashes(self, pending_hashes: list[NDArray[np.uint64]]) -> None:
        hashes = np.sort(np.concatenate([self.record_hashes, *pending_hashes]))
        self.record_hashes = hashes[np.append(True, hashes[1:] != hashes[:-1])][:MAX_STORED_HASH_COUNT]
        pending_hashes.clear()


def _merge_chunks(chunks: Iterable[Chunk], max_record_count: int) -> Iterator[Chunk]:
    """Concatenate consecutive chunks until they reach `max_record_count` or `CHUNK_TOKEN_COUNT`."""
    pending, token_count, record_count = [], 0, 0
    for chunk in chunks:
        if chunk.tokens.record_count:
            pending.append(chunk)
        token_count, record_count = token_count + len(chunk.tokens.ids), record_count + chunk.tokens.record_count
        if token_count >= CHUNK_TOKEN_COUNT or record_count >= max_record_count:
            yield Chunk.concatenate(pending)
            pending, token_count, record_count = [], 0, 0
    if pending:
        yield Chunk.concatenate(pending)
