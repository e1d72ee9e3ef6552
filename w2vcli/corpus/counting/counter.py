"""Sum counts by key, exactly and in bounded memory."""

import copy
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from w2vcli.io.arrow import Counts, Ids, filter_values
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.parallel import map_in_parallel

MAX_KEYS = 8_000_000
MAX_KEY_BYTES = 256 * 2**20
_BUCKET_COUNT = 251
_MAX_SNAPSHOT_KEYS = 2**20


class KeyCounter:
    """When full, it spills its counts to `overflow_path`, in hash buckets that are later summed one at a time."""

    def __init__(self, key_type: pa.DataType, overflow_path: Path) -> None:
        self._overflow_path, self._schema = overflow_path, pa.schema([("key", key_type), ("count", pa.int64())])
        self._buckets: dict[int, list[tuple[int, int]]] = defaultdict(list)  # (offset, size) pairs in the file
        self._memory_counter = _MemoryCounter(key_type)

    def add(self, keys: pa.Array, counts: Counts) -> None:
        self._memory_counter.add(keys, counts)
        if len(keys := self._memory_counter.key_index.keys) > MAX_KEYS or keys.nbytes > MAX_KEY_BYTES:
            self._spill_to_disk(*self._take_counts())

    def add_batches(self, batches: Iterable[tuple[pa.Array, Counts]]) -> None:
        """Add each pair of keys and counts. Threads look up the known keys, so that this one hashes only the others."""

        def look_up_keys(batch: tuple[pa.Array, Counts]) -> Callable[[], None]:
            (keys, counts), memory_counter = batch, self._memory_counter
            indices = memory_counter.snapshot.find(keys, -1)
            is_known = indices >= 0
            known = indices[is_known].astype(np.intp), counts[is_known]
            unknown = filter_values(keys, ~is_known), counts[~is_known]

            def merge_counts() -> None:
                if memory_counter is self._memory_counter:
                    memory_counter.add_at(*known)
                    self.add(*unknown)
                    memory_counter.refresh_snapshot()
                else:  # it has been spilled since
                    self.add(keys, counts)

            return merge_counts

        for merge_counts in map_in_parallel(look_up_keys, batches):
            merge_counts()

    def compute_totals(self, min_count: int) -> tuple[pa.Array, Counts, int]:
        """Return the keys with at least `min_count`, their counts, and the maximum count. Call it once, at the end."""
        kept_keys, kept_counts, max_count = [], [], 0
        for keys, counts in self.iter_partitions():
            kept_keys.append(keys.filter(counts >= min_count))
            kept_counts.append(counts[counts >= min_count])
            max_count = max(max_count, int(counts.max(initial=0)))
        return pa.concat_arrays(kept_keys), np.concatenate(kept_counts), max_count

    def iter_partitions(self) -> Iterator[tuple[pa.Array, Counts]]:
        """Yield all keys with their final counts, each key in one part. Call it once, instead of `compute_totals`."""
        if not self._buckets:
            yield self._take_counts()
            return
        self._spill_to_disk(*self._take_counts())
        with pa.OSFile(str(self._overflow_path)) as file:
            for extents in self._buckets.values():
                memory_counter = _MemoryCounter(self._schema.types[0])
                for offset, size in extents:
                    batch = pa.ipc.read_record_batch(file.read_at(size, offset), self._schema)
                    memory_counter.add(batch["key"], batch["count"].to_numpy())
                yield memory_counter.get_counts()

    def _take_counts(self) -> tuple[pa.Array, Counts]:
        memory_counter, self._memory_counter = self._memory_counter, _MemoryCounter(self._schema.types[0])
        return memory_counter.get_counts()

    def _spill_to_disk(self, keys: pa.Array, counts: Counts) -> None:
        buckets = np.empty(len(keys), np.uint8)
        for start in range(0, len(keys), 2**16):
            buckets[start : start + 2**16] = _hash_keys(keys[start : start + 2**16]) % _BUCKET_COUNT
        with open(self._overflow_path, "ab") as file:
            for bucket in range(_BUCKET_COUNT):
                if len(indices := np.flatnonzero(buckets == bucket)):
                    data = pa.record_batch([keys.take(indices), counts.take(indices)], self._schema).serialize()
                    self._buckets[bucket].append((file.tell(), file.write(data)))


class _MemoryCounter:
    """`snapshot` is an earlier copy of `key_index`, which threads may search while keys are added."""

    def __init__(self, key_type: pa.DataType) -> None:
        self.key_index, self.snapshot, self._counts = KeyIndex(key_type), KeyIndex(key_type), np.zeros(0, np.int64)
        self._lookups_since_snapshot = 0

    def add(self, keys: pa.Array, counts: Counts) -> None:
        indices = self.key_index.add(keys)
        self._lookups_since_snapshot += len(keys)
        if len(self.key_index) > len(self._counts):
            self._counts = np.pad(self._counts, (0, len(self.key_index)))
        self.add_at(indices, counts)

    def add_at(self, indices: Ids | Counts, counts: Counts) -> None:
        np.add.at(self._counts, indices, counts)

    def refresh_snapshot(self) -> None:
        """Copy `key_index` once the lookups that a copy would have saved have cost as much as copying does."""
        saved_lookups = self._lookups_since_snapshot - (len(self.key_index) - len(self.snapshot))
        if len(self.key_index) < saved_lookups and len(self.key_index) <= _MAX_SNAPSHOT_KEYS:
            self.snapshot, self._lookups_since_snapshot = copy.deepcopy(self.key_index), 0

    def get_counts(self) -> tuple[pa.Array, Counts]:
        return self.key_index.keys, self._counts[: len(self.key_index)]


def _hash_keys(keys: pa.Array) -> Counts:
    """Return a hash of each key for bucketing, which is uniform even for similar keys."""
    if pa.types.is_integer(keys.type):
        return keys.to_numpy()
    return np.fromiter(map(zlib.crc32, keys.view(pa.binary()).to_pylist()), np.int64, len(keys))
