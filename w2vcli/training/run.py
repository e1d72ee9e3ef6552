"""Execute a plan: run the loop, and save its checkpoints and its result."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import BinaryIO

from w2vcli.config.callback import EpochCallback
from w2vcli.config.options import RunOptions
from w2vcli.corpus.cache import CacheEntry
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.model.model import Checkpoint, TrainedModel
from w2vcli.progress import Reporter
from w2vcli.storage.fallback import save_with_fallback
from w2vcli.storage.writer import ModelWriter, SaveError
from w2vcli.training.alignment import align_model
from w2vcli.training.engine import State
from w2vcli.training.health import DivergenceError, TrainingHealthError, check_vectors
from w2vcli.training.loop import TrainingLoop
from w2vcli.training.planning import Plan
from w2vcli.training.post_training import try_subword_fit
from w2vcli.training.signals import StopSignals
from w2vcli.training.trainer import Trainer


class TrainingRun:
    """One execution of `plan` on `corpus`, which saves through `writer`."""

    def __init__(self, plan: Plan, corpus: EncodedCorpus, writer: ModelWriter, reporter: Reporter) -> None:
        self._plan, self._corpus, self._writer, self._reporter = plan, corpus, writer, reporter
        self._cache_entry, self._signals = CacheEntry(corpus.path.parent), StopSignals()
        self._owns_checkpoint = bool(plan.state.chunk_count)

    def execute(
        self, trainer_context: AbstractContextManager[tuple[Trainer, int]], callback: EpochCallback | None
    ) -> TrainedModel:
        """Train with the trainer and replica count that `trainer_context` yields, and save and return the model.

        After a stop signal or an exception from `callback`, it saves a checkpoint and raises Interrupted or that
        exception.
        """
        state = self._plan.state
        with (
            self._cache_entry.acquire(),
            self._reserve_disk_space() as self._reserved_file,
            trainer_context as (self._trainer, self._replica_count),
            self._signals.install_handlers(),
        ):
            self._loop = TrainingLoop(self._trainer, state, self._signals, callback)
            if self._owns_checkpoint:  # its directory may have moved
                self._cache_entry.pin_for_run(state.run_id, self._writer.model_directory)
            try:
                interval = state.checkpoint_every or RunOptions.checkpoint_every
                if (stop_error := self._loop.run(self._try_save_checkpoint, interval, self._reporter)) is None:
                    return self._save_result()
                self._save_or_raise(self._prepare_checkpoint())
            except TrainingHealthError:
                if self._owns_checkpoint:
                    self._writer.drop_checkpoint()  # resuming would fail again
                raise
            finally:
                self._cache_entry.release_ended_runs()
        raise stop_error

    def _reserve_disk_space(self) -> BinaryIO:
        model, settings = self._plan.model, self._plan.settings
        weight_bytes = 4 * len(model.vocabulary) * (2 * settings.dim + 1)
        optimizer_copies = 2 if settings.optimizer == "adam" else 0
        return self._writer.reserve_disk_space(model, weight_bytes, copies=2 + optimizer_copies)

    def _save_result(self) -> TrainedModel:
        """Check the health of the trained weights, save the model, and log the training speed."""
        plan, metrics, seconds = self._plan, self._loop.metrics, self._loop.elapsed_seconds
        metrics.check_final_loss()
        model, warm_start = self._take_snapshot()[0], plan.state.warm_start
        inputs, outputs, _ = model.weights
        is_new = warm_start.rate_factors[0] == 1
        if warning := check_vectors(
            inputs, is_new, self._corpus, plan.settings, model.corpus, warm_start.scale, outputs
        ):
            self._reporter.log_warning(warning)
        model = align_model(model, self._reporter)  # before the first save, so that no reader loads it unaligned
        try:
            model, fit_message = try_subword_fit(model, self._signals)
        finally:
            self._save_or_raise(lambda writer: writer.save(model))
        trained_fraction = 1 - plan.state.completed_chunks / metrics.chunk_count
        tokens_per_second = self._corpus.tokens * plan.settings.epochs * trained_fraction / seconds
        self._reporter.log_info(
            f"Trained in {seconds:,.1f} s, {tokens_per_second:,.0f} tokens/s, {metrics.format_status()}. "
            f"Saved to {self._writer.model_directory}."
        )
        if fit_message:
            self._reporter.log_info(fit_message)
        return model

    def _save_or_raise(self, save: Callable[[ModelWriter], None]) -> None:
        """Release the reserved disk space and call `save`, with fallback directories.

        The retry timeout is the elapsed training time, which is what training again would cost.
        """
        self._reserved_file.close()
        save_with_fallback(save, self._writer, self._loop.elapsed_seconds, self._signals.consume_signal, self._reporter)

    def _try_save_checkpoint(self) -> None:
        try:
            self._prepare_checkpoint()(self._writer)
        except SaveError as error:
            self._reporter.log_warning(t"No checkpoint was written; training continues. {error}")

    def _prepare_checkpoint(self) -> Callable[[ModelWriter], None]:
        """Take a snapshot, and return the function that saves it as a checkpoint."""
        (model, optimizer_state), metrics = self._take_snapshot(), self._loop.metrics
        state = replace(
            self._plan.state,
            epoch_sums=metrics.epoch_sums.copy(),
            completed_chunks=metrics.completed_chunks,
            chunk_count=metrics.chunk_count,
            reported_epochs=self._loop.reported_epochs,
            optimizer_state=optimizer_state,
            replica_count=self._replica_count,
        )

        def save_checkpoint(writer: ModelWriter) -> None:
            self._cache_entry.pin_for_run(state.run_id, writer.model_directory)
            writer.save_checkpoint(Checkpoint(model, state.to_arrays()))
            self._owns_checkpoint = True

        return save_checkpoint

    def _take_snapshot(self) -> tuple[TrainedModel, State]:
        """Return the current model and optimizer state. Raises DivergenceError unless the weights are finite."""
        plan, metrics = self._plan, self._loop.metrics
        weights, optimizer_state = self._trainer.take_snapshot()
        if not weights.is_finite():
            raise DivergenceError(plan.settings, "the weights hold NaN or infinity")
        threads = max(plan.history.threads or 0, self._trainer.threads)
        history = replace(plan.history, loss=metrics.get_losses(), accuracy=metrics.get_accuracies(), threads=threads)
        return plan.model.with_weights(weights, history, plan.provenance), optimizer_state
