"""Keep a corpus's blocks on disk until its vocabulary is known, then rewrite them as the vocabulary's ids."""

import os
from collections import deque
from collections.abc import Buffer, Iterable, Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from zlib_ng import zlib_ng

from w2vcli.corpus.counting.counter import KeyCounter
from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.tokenization.blocks import TokenBlock
from w2vcli.io.arrow import Counts, Ids, to_arrow, to_numpy
from w2vcli.io.page_cache import MIN_PREALLOCATED_BYTES, preallocate_pages
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.parallel import map_in_parallel

UNKNOWN_ID = -2
_MAX_PREALLOCATED_BYTES = 128 * 2**20
_SCHEMA = pa.schema([("word", pa.string()), ("count", pa.int64())])


class _Extent(NamedTuple):
    """A range of a file, in bytes."""

    offset: int
    size: int


class EncodedIds(NamedTuple):
    length: int
    counts: Counts
    crc32: int


class Spill:
    """Token blocks on disk. Add all blocks, iterate over them any number of times, and call `encode` last."""

    def __init__(self, ids_file: BinaryIO, words_file: BinaryIO, counter: KeyCounter) -> None:
        self.ids_file, self._words_file = ids_file, words_file
        self._word_extents: list[_Extent] = []
        self._id_extents: list[list[_Extent]] = []  # for each word list, the blocks that use it
        self.counter = counter
        self.token_count = self.record_count = 0

    def add(self, blocks: Iterable[TokenBlock], *, count: bool = True) -> None:
        """Append `blocks`. Consecutive ones that share a `words` object, as graph walks do, store and count it once."""
        batches = (self._write_blocks(group) for _, group in groupby(blocks, lambda block: id(block.words)))
        if count:
            self.counter.add_batches(batches)
        else:
            deque(batches, maxlen=0)
        self.ids_file.flush()
        self._words_file.flush()

    def iter_blocks(self) -> Iterator[TokenBlock]:
        batches = map(self._read_words, self._word_extents)
        return (TokenBlock(batch["word"], self._read_ids(extent)) for batch, extent in self._zip_with_extents(batches))

    def iter_id_maps(self, words: pa.StringArray) -> Iterator[tuple[Ids, Ids]]:
        """Yield `(id_map, ids)` per block. `id_map[ids]` has indices into `words`, `UNKNOWN_ID` and `END_OF_RECORD`."""
        id_maps = (id_map for id_map, _ in self._look_up_words(words))
        return ((id_map, self._read_ids(extent)) for id_map, extent in self._zip_with_extents(id_maps))

    def encode(self, words: pa.StringArray, counts: Counts | None = None) -> EncodedIds:
        """Overwrite the ids with indices into `words`, and count those unless their `counts` are given.

        Dropping the other words only shortens the file, so this is done in place.
        """
        totals = np.zeros(len(words), np.int64) if counts is None else counts
        length = checksum = 0

        def iter_id_maps() -> Iterator[Ids]:
            for id_map, block_counts in self._look_up_words(words):
                if counts is None:
                    np.add.at(totals, id_map[id_map >= 0], block_counts[id_map[:-1] >= 0])
                yield id_map

        def to_vocabulary_ids(item: tuple[Ids, _Extent]) -> tuple[Ids, int]:
            id_map, extent = item
            ids = id_map.take(self._read_ids(extent))
            ids = ids[ids != UNKNOWN_ID] if (id_map == UNKNOWN_ID).any() else ids
            return ids, zlib_ng.crc32(ids.data)

        self.ids_file.seek(0)
        for ids, block_checksum in map_in_parallel(to_vocabulary_ids, self._zip_with_extents(iter_id_maps())):
            self.ids_file.write(ids.data)
            length, checksum = length + len(ids), zlib_ng.crc32_combine(checksum, block_checksum, ids.nbytes)
        self.ids_file.truncate(4 * length)
        return EncodedIds(length, totals, checksum)

    def _write_blocks(self, blocks: Iterable[TokenBlock]) -> tuple[pa.StringArray, Counts]:
        """Append `blocks`, which share a word list. Return it with its counts."""
        counts, extents = np.zeros(1, np.int64), []
        for block in blocks:
            words, counts = block.words, counts + block.counts
            extents.append(_append_to_file(self.ids_file, block.ids.data))
        batch = pa.record_batch([words, to_arrow(counts)], _SCHEMA)
        self._word_extents.append(_append_to_file(self._words_file, batch.serialize()))
        self._id_extents.append(extents)
        self.token_count += (token_count := int(counts.sum()))
        self.record_count += sum(extent.size for extent in extents) // 4 - token_count
        return words, counts

    def _look_up_words(self, words: pa.StringArray) -> Iterator[tuple[Ids, Counts]]:
        """Yield the id map and the counts of each stored word list."""
        key_index = KeyIndex.from_keys(words)

        def look_up_word_list(extent: _Extent) -> tuple[Ids, Counts]:
            batch = self._read_words(extent)
            id_map = np.append(key_index.find(batch["word"], UNKNOWN_ID), np.int32(END_OF_RECORD))
            return id_map, to_numpy(batch["count"])

        return map_in_parallel(look_up_word_list, self._word_extents)

    def _read_words(self, extent: _Extent) -> pa.RecordBatch:
        data = os.pread(self._words_file.fileno(), extent.size, extent.offset)
        return pa.ipc.read_record_batch(pa.py_buffer(data), _SCHEMA)

    def _read_ids(self, extent: _Extent) -> Ids:
        return np.frombuffer(os.pread(self.ids_file.fileno(), extent.size, extent.offset), np.int32, extent.size // 4)

    def _zip_with_extents[Item](self, items: Iterable[Item]) -> Iterator[tuple[Item, _Extent]]:
        """Yield the extent of each block's ids, with the element of `items` that corresponds to its word list."""
        return ((item, extent) for item, extents in zip(items, self._id_extents, strict=True) for extent in extents)


def _append_to_file(file: BinaryIO, data: Buffer) -> _Extent:
    offset = file.tell()
    if offset >= MIN_PREALLOCATED_BYTES and offset + memoryview(data).nbytes > os.fstat(file.fileno()).st_size:
        preallocate_pages(file, offset + MIN_PREALLOCATED_BYTES + min(offset // 8, _MAX_PREALLOCATED_BYTES))
    return _Extent(offset, file.write(data))


def open_spill(path: Path, files: ExitStack) -> Spill:
    """Return an empty spill whose ids are in `path`, with its other files beside it. `files` closes them."""
    ids_file, words_file = (files.enter_context(file.open("w+b")) for file in (path, Path(f"{path}-words")))
    return Spill(ids_file, words_file, KeyCounter(pa.string(), Path(f"{path}-counts")))
