"""The driver shared by all replicas. It splits the schedule into rounds; each is one turn of the training loop."""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.model.weights import Floats, Weights
from w2vcli.training.chunks import Schedule
from w2vcli.training.engine import EngineConfig, State, TrainingMetrics

_MIN_ROUNDS, _ROUNDS_PER_REPLICA, _REFERENCE_TOKENS = 12, 6, 2e8
_CHUNKS_PER_ROUND, _MIN_CHUNK_TOKENS, _MIN_TOKENS_PER_REPLICA = 4, 512, 2**17


class Round(NamedTuple):
    """Replica `i` of `n` trains `chunks[i::n]`. After the merge, the input matrix is multiplied by `decay`."""

    chunks: range
    decay: float

    def apply_decay(self, inputs: Floats) -> None:
        if self.decay != 1:
            inputs *= np.float32(self.decay)


def count_rounds(config: EngineConfig, replica_count: int) -> int:
    """More replicas need more rounds. A long run needs fewer, as each replica learns the common words by itself."""
    tokens = config.token_count * config.settings.epochs
    preferred_rounds = _ROUNDS_PER_REPLICA * replica_count * min(1, math.sqrt(_REFERENCE_TOKENS / tokens))
    # Ctrl-C waits for a round, and a failure loses one. A thread also holds every row that its round touches.
    is_thread = config.threads == 1 and config.settings.engine == "cpu"
    max_round_tokens = max(2**20, 2**25 // max(2, replica_count)) if is_thread else 2**26 * config.threads
    return math.ceil(max(_MIN_ROUNDS, preferred_rounds, tokens / replica_count / max_round_tokens))


def limit_replica_count(config: EngineConfig, replica_count: int) -> int:
    """Cap `replica_count` for a small run. Early in training all replicas learn the same, so more add nothing."""
    max_replicas = max(2, config.token_count * config.settings.epochs // _MIN_TOKENS_PER_REPLICA)
    return max(1, min(replica_count, max_replicas, config.token_count // _MIN_CHUNK_TOKENS))


def compute_round_ends(chunk_count: int, round_count: int, min_chunks: int) -> list[int]:
    """Return how many of its `chunk_count` chunks a replica has trained after each round, from about `min_chunks`.

    Rounds start short, because replicas that diverge early learn differently rotated embeddings.
    """
    ends = sorted({math.ceil(chunk_count * ((index + 1) / round_count) ** 1.5) for index in range(round_count)})
    while ends[0] >= 4 * min_chunks:
        ends.insert(0, ends[0] // 4)
    return ends


class RoundTrainer:
    """Base class of the `Trainer`s with replicas. `config` describes one replica."""

    worker_count = 1

    def __init__(
        self, config: EngineConfig, replica_count: int, corpus: EncodedCorpus, chunk_tokens: int, chunk_count: int
    ) -> None:
        """`chunk_count` is 0 for a new run, or that of the run being resumed."""
        round_count = count_rounds(config, replica_count)
        self.replica_count = replica_count
        self.threads = replica_count * config.threads
        preferred_chunk_tokens = (
            config.token_count * config.settings.epochs // (round_count * self.threads * _CHUNKS_PER_ROUND)
        )
        chunk_tokens = min(chunk_tokens, max(_MIN_CHUNK_TOKENS, preferred_chunk_tokens))
        self.schedule = Schedule(corpus, config.settings, chunk_tokens, chunk_count, partition_count=replica_count)
        self._decay_schedule = self.schedule.get_decay_schedule()
        self._round_ends = [
            replica_count * end
            for end in compute_round_ends(self.schedule.chunk_count // replica_count, round_count, config.threads)
        ]

    def get_chunk_range_end(self, trained_chunks: int) -> int:
        return self._round_ends[bisect_right(self._round_ends, trained_chunks)]

    def train(self, chunk_indices: range, worker: int) -> list[TrainingMetrics]:
        decay = math.prod(factor for index, factor in self._decay_schedule.items() if index in chunk_indices)
        metrics = self.train_round(Round(chunk_indices, decay))
        return [
            chunk_metrics for concurrent_metrics in zip(*metrics, strict=True) for chunk_metrics in concurrent_metrics
        ]

    def train_round(self, round: Round) -> list[list[TrainingMetrics]]:
        """Train, merge and apply weight decay. Return each replica's metrics."""
        raise NotImplementedError

    def take_snapshot(self) -> tuple[Weights, State]:
        raise NotImplementedError
