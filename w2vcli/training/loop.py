"""The training loop: worker threads take chunks in order, and pause for checkpoints, callbacks and signals."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from w2vcli.config.callback import EpochCallback, EpochMetrics
from w2vcli.errors import Interrupted
from w2vcli.progress import ProgressCallback, Reporter
from w2vcli.training.metrics import MetricsTracker
from w2vcli.training.signals import StopSignals
from w2vcli.training.state import RunState
from w2vcli.training.trainer import Trainer

_POLL_SECONDS = 0.1


class TrainingLoop:
    """Trains the chunks of `trainer.schedule` that `state` has not completed."""

    def __init__(self, trainer: Trainer, state: RunState, signals: StopSignals, callback: EpochCallback | None) -> None:
        self._trainer, self._schedule, self._signals, self._callback = trainer, trainer.schedule, signals, callback
        self.metrics = MetricsTracker(self._schedule.settings, self._schedule.chunk_count, state)
        self.reported_epochs, self._next_chunk = state.reported_epochs, state.completed_chunks
        self._total_tokens = self._schedule.corpus.tokens * self._schedule.settings.epochs
        self._lock, self._has_failed, self._start_time = threading.Lock(), threading.Event(), time.perf_counter()

    @property
    def elapsed_seconds(self) -> float:
        return time.perf_counter() - self._start_time

    def run(
        self,
        save_checkpoint: Callable[[], None],
        checkpoint_interval: float,
        reporter: Reporter,
        label: str = "Training",
    ) -> BaseException | None:
        """Train, and call `save_checkpoint` every `checkpoint_interval` seconds.

        Returns:
            None if the run is complete. If a signal or the callback stopped it, the exception to raise once a
            checkpoint is saved.
        """
        metrics = self.metrics
        with (
            ThreadPoolExecutor(self._trainer.worker_count) as pool,
            reporter.track_progress(label, "tokens", self._total_tokens, self._count_tokens()) as show_progress,
        ):
            deadline = time.monotonic() + checkpoint_interval
            while (callback_error := self._report_epochs()) is None and metrics.completed_chunks < metrics.chunk_count:
                if self._signals.signal_number:
                    return Interrupted(
                        f"Stopped at {metrics.completed_chunks / metrics.chunk_count:.0%} and saved a checkpoint. "
                        "Continue with `w2v train --resume`.",
                        self._signals.signal_number,
                    )
                if time.monotonic() >= deadline:
                    save_checkpoint()
                    deadline = time.monotonic() + checkpoint_interval
                self._train_until(deadline, pool, show_progress)
        return callback_error

    def _report_epochs(self) -> BaseException | None:
        """Call the callback for each newly completed epoch, and return its exception if it raises one."""
        schedule = self._schedule
        while self.reported_epochs < self.metrics.completed_chunks // schedule.chunks_per_epoch:
            self.reported_epochs = epoch = self.reported_epochs + 1
            if self._callback is None:
                continue
            loss, accuracy = self.metrics.get_epoch_means(epoch - 1)
            rate = schedule.get_learning_rate(epoch * schedule.chunks_per_epoch)
            try:
                self._callback(
                    EpochMetrics(epoch, schedule.settings.epochs, loss, accuracy, rate, self.elapsed_seconds)
                )
            except BaseException as error:  # `sys.exit()` in a callback must not lose the run either
                error.add_note(f"The callback stopped training after epoch {epoch}. Continue with `resume=True`.")
                return error
        return None

    def _train_until(self, deadline: float, pool: ThreadPoolExecutor, show_progress: ProgressCallback) -> None:
        """Train until `deadline`, a signal or the end, which with a callback is the end of the current epoch.

        On return, every started chunk is complete, so a run can resume from `metrics.completed_chunks`.
        """
        schedule = self._schedule
        epoch_end = (self.reported_epochs + 1) * schedule.chunks_per_epoch
        end_chunk = schedule.chunk_count if self._callback is None else epoch_end
        try:
            workers = range(self._trainer.worker_count)
            pending = {pool.submit(self._run_worker, worker, end_chunk, deadline) for worker in workers}
            while pending:
                finished, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                show_progress(self._count_tokens(), self.metrics.format_status())
        except BaseException:
            self._has_failed.set()
            raise

    def _run_worker(self, worker: int, end_chunk: int, deadline: float) -> None:
        while not self._signals.signal_number:
            with self._lock:
                if self._next_chunk >= end_chunk:  # a round of replicas is never split, so it may pass `end_chunk`
                    return
                chunk_indices = range(self._next_chunk, self._trainer.get_chunk_range_end(self._next_chunk))
                self._next_chunk = chunk_indices.stop
            results = self._trainer.train(chunk_indices, worker)
            with self._lock:
                for chunk_index, chunk_metrics in zip(chunk_indices, results, strict=True):
                    self.metrics.add_chunk(chunk_index // self._schedule.chunks_per_epoch, chunk_metrics)
            if self._has_failed.is_set() or time.monotonic() >= deadline:
                return

    def _count_tokens(self) -> int:
        return self._total_tokens * self.metrics.completed_chunks // self._schedule.chunk_count
