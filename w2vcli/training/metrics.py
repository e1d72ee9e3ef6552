"""Accumulate a run's loss and accuracy, and detect divergence."""

import math

import numpy as np

from w2vcli.config.settings import Settings
from w2vcli.messages import Option
from w2vcli.training.engine import TrainingMetrics
from w2vcli.training.health import TrainingHealthError, check_loss
from w2vcli.training.state import RunState

_MOVING_AVERAGE_TARGETS = 20_000
_MAX_FINAL_LOSS_RATIO = 1.05  # to the loss of an untrained model
_LOSS, _TARGETS, _CORRECT = range(3)  # the columns of `epoch_sums`


class MetricsTracker:
    """The running totals of a run with `chunk_count` chunks, which start from those in `state`."""

    def __init__(self, settings: Settings, chunk_count: int, state: RunState) -> None:
        self.settings, self.chunk_count = settings, chunk_count
        self.completed_chunks, self.epoch_sums = state.completed_chunks, state.epoch_sums.copy()
        self._recent_loss = self._recent_targets = 0.0

    def add_chunk(self, epoch_index: int, metrics: TrainingMetrics) -> None:
        """Add one chunk's `metrics`. Raises DivergenceError if the moving average of the loss is too high."""
        self.completed_chunks += 1
        correct_count = math.nan if metrics.correct is None else metrics.correct
        self.epoch_sums[epoch_index] += metrics.loss, metrics.target_count, correct_count
        decay = _MOVING_AVERAGE_TARGETS / (_MOVING_AVERAGE_TARGETS + metrics.target_count)
        self._recent_loss = self._recent_loss * decay + metrics.loss
        self._recent_targets = self._recent_targets * decay + metrics.target_count
        if self._recent_targets >= _MOVING_AVERAGE_TARGETS / 2 or not math.isfinite(self._recent_loss):
            check_loss(self._recent_loss / max(1, self._recent_targets), self.settings.untrained_loss, self.settings)

    def check_final_loss(self) -> None:
        """Raise TrainingHealthError if nothing was trained, or the last epoch is worse than an untrained model."""
        if not self.epoch_sums[:, _TARGETS].any():
            hint = t"Build the vocabulary with a lower {Option('min_count')}."
            raise TrainingHealthError(
                f"Nothing was trained: no record has two words left with sample={self.settings.sample:g}",
                t"Try {Option('sample', 0)}." if self.settings.sample else hint,
            )
        loss, target_count = self.epoch_sums[-1, _LOSS], max(1, self.epoch_sums[-1, _TARGETS])
        max_ratio = _MAX_FINAL_LOSS_RATIO + 3 / math.sqrt(target_count)  # the mean of few targets is noisy
        check_loss(loss / target_count, self.settings.untrained_loss, self.settings, max_ratio)

    def get_epoch_means(self, epoch_index: int) -> tuple[float, float | None]:
        """Return an epoch's loss (NaN if it has no targets) and accuracy (None if it is not measured)."""
        loss, target_count, correct_count = self.epoch_sums[epoch_index].tolist()
        if not target_count:
            return math.nan, None
        accuracy = None if math.isnan(correct_count) else round(correct_count / target_count, 5)
        return round(loss / target_count, 5), accuracy

    def get_losses(self) -> list[float]:
        return self._get_means(_LOSS)

    def get_accuracies(self) -> list[float]:
        return [] if np.isnan(self.epoch_sums[:, _CORRECT]).any() else self._get_means(_CORRECT)

    def format_status(self) -> str:
        """Return the current epoch with its loss and accuracy, for the progress display."""
        epoch_index = max(0, self.completed_chunks - 1) * self.settings.epochs // self.chunk_count
        loss, accuracy = self.get_epoch_means(epoch_index)
        status = f"epoch {epoch_index + 1}/{self.settings.epochs}"
        if not math.isnan(loss):
            status += f", loss {loss:.3f}"
        return status if accuracy is None else f"{status}, accuracy {accuracy:.3f}"

    def _get_means(self, column: int) -> list[float]:
        return [round(float(sums[column] / sums[_TARGETS]), 5) for sums in self.epoch_sums if sums[_TARGETS]]
