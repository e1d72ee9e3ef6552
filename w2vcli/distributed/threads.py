"""Replicas as threads, for repeatable training. They share one pair of matrices, which changes only between rounds."""

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np

from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.distributed.merging import Changes, Merger
from w2vcli.distributed.rounds import Round, RoundTrainer
from w2vcli.engines.cpu import CpuEngine
from w2vcli.model.weights import Weights
from w2vcli.progress import Reporter
from w2vcli.resources import count_usable_cores
from w2vcli.training.engine import EngineConfig, State, TrainingMetrics

_MAX_SHARDS = 8  # merging is memory-bound, so more threads do not help


class ThreadReplicas(RoundTrainer):
    """Replicas beyond the number of cores are queued, which changes no result."""

    def __init__(
        self, config: EngineConfig, replica_count: int, corpus: EncodedCorpus, chunk_count: int, reporter: Reporter
    ) -> None:
        self._engine = CpuEngine(config, reporter, is_private=True)
        self._merger = Merger(config.sampling.subsampled_frequencies, reporter)
        super().__init__(config, replica_count, corpus, self._engine.chunk_tokens, chunk_count)
        self._matrices = self._engine.get_rows(slice(None))
        core_count = min(replica_count, count_usable_cores())
        self._pool, self._shard_count = ThreadPoolExecutor(core_count), min(core_count, _MAX_SHARDS)
        self._idle_workers = SimpleQueue[int]()
        for worker in range(core_count):
            self._idle_workers.put(worker)

    def train_round(self, round: Round) -> list[list[TrainingMetrics]]:
        chunk_ranges = [round.chunks[replica :: self.replica_count] for replica in range(self.replica_count)]
        metrics, changes = zip(*self._pool.map(self._train_replica, chunk_ranges), strict=True)
        directions = self._merger.compute_mean_directions(self._matrices)

        def merge_shard(*replica_changes: list[Changes]) -> None:
            self._merger.apply_changes(self._merger.merge_changes(replica_changes, directions), self._matrices)

        list(self._pool.map(merge_shard, *changes))
        round.apply_decay(self._matrices[0])
        return list(metrics)

    def take_snapshot(self) -> tuple[Weights, State]:
        return self._engine.take_snapshot()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _train_replica(self, chunk_indices: range) -> tuple[list[TrainingMetrics], list[list[Changes]]]:
        """Train one replica. Return its metrics, and its changes indexed by row shard and then by matrix."""
        worker = self._idle_workers.get()
        try:
            metrics = [
                self._engine.train(self.schedule.read_chunk(chunk_index), worker) for chunk_index in chunk_indices
            ]
            changes: list[list[Changes]] = [[] for _ in range(self._shard_count)]
            for matrix, (rows, after_rows, copies) in zip(
                self._matrices, self._engine.take_private_rows(worker), strict=True
            ):
                for shard, in_shard in zip(
                    changes, rows % self._shard_count == np.arange(self._shard_count)[:, None], strict=True
                ):
                    shard.append(self._merger.pack_changes(matrix, copies, rows[in_shard], after_rows[in_shard]))
            return metrics, changes
        finally:
            self._idle_workers.put(worker)
