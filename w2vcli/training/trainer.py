"""The interface that the training loop calls: one engine, or replicas of one (`w2vcli.distributed`)."""

import threading
from typing import Protocol

from w2vcli.config.settings import Settings
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.model.weights import Weights
from w2vcli.training.chunks import Schedule
from w2vcli.training.engine import Engine, State, TrainingMetrics


class Trainer(Protocol):
    """Trains ranges of the schedule's chunks, and applies their weight decay. A run can stop between ranges."""

    schedule: Schedule
    worker_count: int
    """The number of the loop's threads that may call `train` concurrently."""
    threads: int
    """The number of training threads, on all machines."""

    def get_chunk_range_end(self, first_chunk: int) -> int:
        """Return the exclusive end of the range of chunks that one `train` call takes from `first_chunk`."""

    def train(self, chunk_indices: range, worker: int) -> list[TrainingMetrics]: ...

    def take_snapshot(self) -> tuple[Weights, State]: ...


class SingleEngineTrainer:
    """Trains one chunk per call, with all workers updating the same weights."""

    def __init__(self, engine: Engine, corpus: EncodedCorpus, settings: Settings, chunk_count: int) -> None:
        self.schedule = Schedule(engine.stage_corpus(corpus), settings, engine.chunk_tokens, chunk_count)
        self.worker_count = self.threads = engine.worker_count
        self._engine, self._decay_factors, self._decay_lock = (
            engine,
            self.schedule.get_decay_schedule(),
            threading.Lock(),
        )

    def get_chunk_range_end(self, first_chunk: int) -> int:
        return first_chunk + 1

    def train(self, chunk_indices: range, worker: int) -> list[TrainingMetrics]:
        if factor := self._decay_factors.get(chunk_indices.start):
            with self._decay_lock:  # the other workers continue: a barrier costs 16 cores 20% of their time
                self._engine.apply_weight_decay(factor)
        return [self._engine.train(self.schedule.read_chunk(chunk_indices.start), worker)]

    def take_snapshot(self) -> tuple[Weights, State]:
        return self._engine.take_snapshot()
