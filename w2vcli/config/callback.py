"""The per-epoch callback of `train`, and its argument."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class EpochMetrics:
    """The result of one training epoch.

    Attributes:
        epoch: The number of the epoch, from 1 to `epoch_count`.
        epoch_count: The number of epochs in the run.
        loss: The epoch's mean loss per target word, as in `History.loss`. NaN if subsampling left no target.
        accuracy: The epoch's mean accuracy, or None if the engine does not measure it.
        learning_rate: The learning rate at the end of the epoch.
        elapsed_seconds: The time since this `train` call began to train.
    """

    epoch: int
    epoch_count: int
    loss: float
    accuracy: float | None
    learning_rate: float
    elapsed_seconds: float


EpochCallback = Callable[[EpochMetrics], object]
"""Its return value is ignored."""
