"""One replica in a Ray actor. It holds both matrices in full, so that any survivor can restore a lost worker."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.distributed.merging import Changes, Merger
from w2vcli.distributed.rounds import Round
from w2vcli.engines import get_engine_class
from w2vcli.model.weights import Floats
from w2vcli.training.chunks import Schedule
from w2vcli.training.engine import EngineConfig, TrainingMetrics
from w2vcli.version import __version__

Shard = list[list[Changes]]
"""Changes to the rows that one worker merges, indexed by merging thread and then by matrix."""

_ALL_ROWS, _BLOCK_ROWS = slice(None), 4096


class CorpusPartition:
    """A worker's corpus segments, in an unnamed temporary file. `Schedule` reads it like an `EncodedCorpus`."""

    def __init__(self, starts: range) -> None:
        self._starts, self.file = starts, tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (for the worker's life)

    def read(self, starts: list[int], width: int) -> NDArray[np.int32]:
        ids = np.empty((len(starts), width), np.int32)
        for row, start in zip(ids, starts, strict=True):
            os.preadv(self.file.fileno(), [row.data], row.nbytes * self._starts.index(start))
        return ids


class Worker:
    """The driver calls the methods in this order, and the last three in every round."""

    def __init__(self) -> None:
        self._trained_chunks: int | None = None

    def get_state(self) -> tuple[str, int | None]:
        """Return w2v's version and the number of chunks trained, which is None in a new or restarted worker."""
        return __version__, self._trained_chunks

    def send_heartbeat(self) -> None:
        """Return at once. The driver calls this in a separate concurrency group, so a busy worker also responds."""

    def start(self, config: EngineConfig, worker_index: int, replica_count: int) -> int:
        """Create the engine, and return its `chunk_tokens`."""
        self._config, self._worker_index, self._replica_count = config, worker_index, replica_count
        self._engine = get_engine_class(config.settings)(config)
        self._merger = Merger(config.sampling.subsampled_frequencies)
        self._pool = ThreadPoolExecutor(config.threads)
        # These copies change only between rounds.
        self._matrices = [matrix.copy() for matrix in self._engine.get_rows(_ALL_ROWS)]
        return self._engine.chunk_tokens

    def set_schedule(self, schedule: Schedule) -> None:
        """Adopt `schedule`, which is sent without its corpus. `append_segments` then supplies the partition."""
        self._schedule, self._partition = schedule, CorpusPartition(schedule.get_segment_starts(self._worker_index))
        schedule.corpus = self._partition  # type: ignore[assignment]

    def append_segments(self, segments: NDArray[np.int32]) -> None:
        segments.tofile(self._partition.file)

    def get_matrices(self) -> list[Floats]:
        return self._matrices

    def load(self, matrices: list[Floats] | None, trained_chunks: int) -> None:
        """Continue after `trained_chunks` chunks from another worker's `matrices`, or with None from its own."""
        for matrix, source in zip(self._matrices, matrices or (), strict=False):
            matrix[:] = source
        self._engine.set_rows(_ALL_ROWS, self._matrices)
        self._trained_chunks = trained_chunks

    def train(self, round: Round) -> tuple[Any, ...]:
        """Train this worker's chunks of `round`. Return their metrics, followed by one `Shard` for each worker."""
        chunk_indices = round.chunks[self._worker_index :: self._replica_count]
        engine = self._engine
        threads = self._config.threads
        pending_chunks, metrics = iter(chunk_indices), dict[int, TrainingMetrics]()

        def train_chunks(worker: int) -> None:
            for chunk_index in pending_chunks:
                metrics[chunk_index] = engine.train(self._schedule.read_chunk(chunk_index), worker)

        list(self._pool.map(train_chunks, range(engine.worker_count)))
        self._trained_matrices = trained = [
            np.require(matrix, requirements="W") for matrix in engine.get_rows(_ALL_ROWS)
        ]
        stride = self._replica_count * threads

        def pack_rows(first: int) -> list[Changes]:
            rows = np.arange(first, self._config.word_count, stride)
            return [
                self._merger.pack_changes(old, new, rows, rows)
                for old, new in zip(self._matrices, trained, strict=True)
            ]

        packed = list(self._pool.map(pack_rows, range(stride)))
        shards = [packed[owner :: self._replica_count] for owner in range(self._replica_count)]
        return [metrics[chunk_index] for chunk_index in chunk_indices], *shards

    def merge(self, *shards: Shard) -> Shard:
        """Merge the changes to this worker's rows, given one shard from each worker."""
        directions = self._merger.compute_mean_directions(self._matrices)
        return list(self._pool.map(lambda *changes: self._merger.merge_changes(changes, directions), *shards))

    def apply(self, round: Round, *shards: Shard) -> None:
        """Apply every worker's merged shard, and then the weight decay of `round`."""
        list(self._pool.map(lambda changes: self._merger.apply_changes(changes, self._matrices), chain(*shards)))

        def finish_block(first: int) -> None:
            rows = slice(first, first + _BLOCK_ROWS)
            round.apply_decay(self._matrices[0][rows])
            for trained, matrix in zip(self._trained_matrices, self._matrices, strict=True):
                trained[rows] = matrix[rows]

        # If these are views of the engine's matrices, the threads do the copying and `set_rows` is a no-op.
        list(self._pool.map(finish_block, range(0, self._config.word_count, _BLOCK_ROWS)))
        self._engine.set_rows(_ALL_ROWS, self._trained_matrices)
        self._trained_chunks = round.chunks.stop
