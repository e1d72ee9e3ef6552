"""Replicas as Ray actors. Changes pass between workers; the driver receives only metrics, and weights to save."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import ray
from ray.exceptions import GetTimeoutError, RayError

from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.distributed.connection import count_worker_slots
from w2vcli.distributed.rounds import Round, RoundTrainer
from w2vcli.distributed.worker import Worker
from w2vcli.errors import W2VError
from w2vcli.messages import Option
from w2vcli.model.weights import Weights
from w2vcli.progress import Reporter
from w2vcli.training.engine import EngineConfig, State, TrainingMetrics
from w2vcli.version import __version__

STARTUP_TIMEOUT_SECONDS = 30.0
"""How long to wait for Ray to schedule one more worker."""
HEARTBEAT_INTERVAL_SECONDS = 5.0
_MAX_MISSED_HEARTBEATS = 12
_MAX_CONSECUTIVE_FAILURES = 3
_IDS_PER_TRANSFER = 2**22


class WorkerTimeoutError(RayError):
    """A worker's process is alive but unresponsive. It is handled like a worker's death."""


class RayReplicas(RoundTrainer):
    """Create and `close` it inside `connection.connect_to_ray`."""

    def __init__(self, config: EngineConfig, replica_count: int, reporter: Reporter) -> None:
        self._config, self._reporter = config, reporter
        self._resources = {"num_cpus": config.threads, "num_gpus": int(config.settings.engine == "gpu")}
        self._cpu_sharing_workers: set[int] = set()  # workers that reserve no CPUs
        self._actors = [self._create_actor(self._resources) for _ in range(replica_count)]

    def start(self, corpus: EncodedCorpus, chunk_count: int, trained_chunks: int) -> None:
        """Start the workers. The initial weights have been trained on `trained_chunks` of the run's `chunk_count`."""
        self._saved_chunks = self._trained_chunks = trained_chunks
        self._unsaved_rounds: list[Round] = []  # to train again if every worker is lost at once
        if self._wait_for_scheduling():
            raise W2VError(
                f"Ray could not schedule {len(self._actors)} workers within {STARTUP_TIMEOUT_SECONDS:.0f} s.",
                t"Run `ray status` to see what is using the cluster, or lower {Option('workers')} "
                t"or {Option('threads')}.",
            )
        try:
            chunk_tokens = self._start_engines(range(len(self._actors)))
            super().__init__(self._config, len(self._actors), corpus, chunk_tokens, chunk_count)
            self._send_corpus(range(self.replica_count))
            self._get_results([actor.load.remote(None, trained_chunks) for actor in self._actors])
        except RayError as error:
            raise W2VError(f"A Ray worker could not start: {_format_cause(error)}") from error

    def train_round(self, round: Round) -> list[list[TrainingMetrics]]:
        self._unsaved_rounds.append(round)
        return self._call_with_recovery(lambda: self._metrics)

    def take_snapshot(self) -> tuple[Weights, State]:
        inputs, outputs = self._call_with_recovery(
            lambda: map(np.array, self._get_results(self._actors[0].get_matrices.remote()))
        )
        weights = Weights(inputs, outputs, np.zeros(self._config.word_count, np.float32))
        self._config = replace(self._config, initial_weights=weights)
        self._saved_chunks = self._trained_chunks
        self._unsaved_rounds = []
        return weights, {}

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def _run_round(self, round: Round) -> None:
        trained = [actor.train.options(num_returns=1 + self.replica_count).remote(round) for actor in self._actors]
        metrics, *shards_by_owner = zip(*trained, strict=True)
        merged = [actor.merge.remote(*shards) for actor, shards in zip(self._actors, shards_by_owner, strict=True)]
        self._metrics = self._get_results(list(metrics))
        self._get_results([actor.apply.remote(round, *merged) for actor in self._actors])
        self._trained_chunks = round.chunks.stop

    def _get_results(self, references: Any) -> Any:
        """Return `ray.get(references)`, however long the tasks take, provided that every worker sends heartbeats."""
        while True:
            try:
                return ray.get(references, timeout=HEARTBEAT_INTERVAL_SECONDS)
            except GetTimeoutError:
                self._check_heartbeats()

    def _check_heartbeats(self) -> None:
        """Replace each unresponsive worker with an empty one, and raise WorkerTimeoutError if there was any."""
        heartbeats = [actor.send_heartbeat.options(concurrency_group="heartbeat").remote() for actor in self._actors]
        # Several short waits, so that a driver that was itself suspended loses one interval and not the whole timeout.
        for _ in range(_MAX_MISSED_HEARTBEATS):
            _, pending = ray.wait(heartbeats, num_returns=len(heartbeats), timeout=HEARTBEAT_INTERVAL_SECONDS)
            if not pending:
                return
        message = f"sent no heartbeat for {_MAX_MISSED_HEARTBEATS * HEARTBEAT_INTERVAL_SECONDS:.0f} s"
        for index in map(heartbeats.index, pending):
            self._reporter.log_info(f"Ray worker {index} {message}, and was killed.")
            self._replace_actor(index)
        raise WorkerTimeoutError(f"a worker {message}")

    def _replace_actor(self, index: int) -> None:
        ray.kill(self._actors[index])
        self._actors[index] = self._create_actor(
            self._resources | {"num_cpus": 0} if index in self._cpu_sharing_workers else self._resources
        )

    def _call_with_recovery[Result](self, action: Callable[[], Result]) -> Result:
        """Train the outstanding rounds and return `action()`. If a worker fails, recover and retry."""
        failures = 0
        while True:
            try:
                if failures:
                    self._recover()
                for round in self._unsaved_rounds:
                    if round.chunks.stop > self._trained_chunks:
                        self._run_round(round)
                return action()
            except RayError as error:
                failures += 1
                if failures > _MAX_CONSECUTIVE_FAILURES:
                    raise W2VError(f"The Ray workers keep failing: {_format_cause(error)}") from error
                self._reporter.log_info("A Ray worker was lost. Training resumes from the last merge.")

    def _recover(self) -> None:
        """Reinitialise the workers that Ray restarted, and load the newest surviving matrices into all workers."""
        slot_count = count_worker_slots(self._config.threads, bool(self._resources["num_gpus"]))
        capacity = slot_count + len(self._cpu_sharing_workers)
        for index in self._wait_for_scheduling(len(self._actors) - capacity):
            self._reporter.log_info("The cluster has no free CPUs for that worker, so it shares another's.")
            self._cpu_sharing_workers.add(index)
            self._replace_actor(index)
        if self._wait_for_scheduling():
            raise W2VError("Ray has no resources to restart a lost worker.", "Add a machine and train again.")
        progress = [
            trained_chunks
            for _, trained_chunks in self._get_results([actor.get_state.remote() for actor in self._actors])
        ]
        if restarted := [index for index, trained_chunks in enumerate(progress) if trained_chunks is None]:
            self._start_engines(restarted)
            self._send_corpus(restarted)
        self._trained_chunks = max(
            (trained_chunks for trained_chunks in progress if trained_chunks is not None), default=self._saved_chunks
        )
        matrices = (
            self._actors[progress.index(self._trained_chunks)].get_matrices.remote()
            if self._trained_chunks in progress
            else None
        )
        self._get_results([actor.load.remote(matrices, self._trained_chunks) for actor in self._actors])

    def _create_actor(self, resources: dict[str, int]) -> Any:
        # Ray documents `concurrency_groups`, but its stubs omit it.
        actor_class = ray.remote(concurrency_groups={"heartbeat": 1})(Worker)  # type: ignore[call-overload]
        return actor_class.options(max_restarts=-1, scheduling_strategy="SPREAD", **resources).remote()

    def _wait_for_scheduling(self, unschedulable_count: int = 0) -> list[int]:
        """Wait until at most `unschedulable_count` workers are unscheduled, or a timeout, and return their indices.

        Raises W2VError if a worker fails to start or has another version of w2v.
        """
        pending = {
            actor.get_state.options(max_task_retries=-1).remote(): index for index, actor in enumerate(self._actors)
        }
        while len(pending) > max(0, unschedulable_count) and (
            ready := ray.wait(list(pending), timeout=STARTUP_TIMEOUT_SECONDS)[0]
        ):
            hint = f"Every machine of the cluster needs w2v {__version__}."
            try:
                version = ray.get(ready[0])[0]
            except RayError as error:
                raise W2VError(f"A Ray worker could not start ({_format_cause(error)}).", hint) from error
            if version != __version__:
                raise W2VError(f"A Ray worker has w2v {version}.", hint)
            del pending[ready[0]]
        return list(pending.values())

    def _start_engines(self, worker_indices: Sequence[int]) -> int:
        config_reference, count = ray.put(self._config), len(self._actors)
        started = [self._actors[index].start.remote(config_reference, index, count) for index in worker_indices]
        return int(min(self._get_results(started)))

    def _send_corpus(self, worker_indices: Sequence[int]) -> None:
        """Send each worker its partition in batches, reading the next batch during the previous transfer."""
        schedule, detached_schedule = self.schedule, copy(self.schedule)
        del detached_schedule.corpus
        transfers = {index: self._actors[index].set_schedule.remote(detached_schedule) for index in worker_indices}
        segments_per_transfer = math.ceil(_IDS_PER_TRANSFER / schedule.segment_length)
        for first in range(0, len(schedule.get_segment_starts(0)), segments_per_transfer):
            for index in worker_indices:
                segments = schedule.corpus.read(
                    list(schedule.get_segment_starts(index)[first : first + segments_per_transfer]),
                    schedule.segment_length,
                )
                self._get_results(transfers[index])
                transfers[index] = self._actors[index].append_segments.remote(segments)
        self._get_results(list(transfers.values()))


def _format_cause(error: RayError) -> str:
    """Return the last line of the traceback in a Ray `error`, which states the cause."""
    return str(getattr(error, "cause", None) or error).strip().rpartition("\n")[2]
