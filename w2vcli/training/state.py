"""The state that a checkpoint stores beside the model, so that a resumed run equals an uninterrupted one."""

import secrets
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.settings import Settings
from w2vcli.errors import W2VError
from w2vcli.model.model import Checkpoint
from w2vcli.training.engine import State
from w2vcli.training.warm_start import WarmStartScaling

_MAX_REPLICAS = 1024


@dataclass(frozen=True)
class RunState:
    """The position of a run in its schedule, and the options that a resumed run inherits."""

    epoch_sums: NDArray[np.float64]
    """(epoch_count, 3): each epoch's summed loss, targets, and correct predictions (NaN if they are not counted)."""
    warm_start: WarmStartScaling
    completed_chunks: int = 0
    chunk_count: int = 0
    """0 in a new run, whose engine chooses the chunk size."""
    reported_epochs: int = 0
    """The number of epochs for which a callback is no longer due."""
    optimizer_state: State = field(default_factory=dict)
    requested_threads: int | None = None
    checkpoint_every: float | None = None
    replica_count: int = 0
    """0 if all threads update the same weights."""
    run_id: int = field(default_factory=lambda: secrets.randbits(63))
    """Identifies the run to the corpus cache, even after its directory has moved."""

    def __post_init__(self) -> None:
        self.epoch_sums.flags.writeable = False

    @classmethod
    def create_initial(cls, epoch_count: int, warm_start: WarmStartScaling) -> RunState:
        return cls(np.zeros((epoch_count, 3)), warm_start)

    def to_arrays(self) -> State:
        return {
            **self.optimizer_state,
            "loop/place": np.array([self.completed_chunks, self.chunk_count], np.int64),
            "loop/reported_epochs": np.array([self.reported_epochs], np.int64),
            "loop/sums": self.epoch_sums,
            "loop/rate_factors": self.warm_start.rate_factors,
            "loop/scale": np.array([self.warm_start.scale]),
            "loop/given": np.array([self.requested_threads or 0, self.checkpoint_every or 0], float),
            "loop/replicas": np.array([self.replica_count], np.int64),
            "loop/run": np.array([self.run_id], np.int64),
        }

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> RunState:
        """Return the state that `checkpoint` stores. Raises W2VError if it is missing or inconsistent."""
        arrays, epoch_count = checkpoint.state, get_checkpoint_settings(checkpoint).epochs

        def get_array(name: str, dtype: type, *shapes: tuple[int, ...]) -> NDArray[Any]:
            array = arrays.get(f"loop/{name}")
            if array is None or array.dtype != dtype or array.shape not in shapes or (array < 0).any():
                raise _make_corruption_error(f"loop/{name}")
            return array

        completed_chunks, chunk_count = get_array("place", np.int64, (2,)).tolist()
        if (replica_count := get_array("replicas", np.int64, (1,)).item()) > _MAX_REPLICAS:
            raise _make_corruption_error("loop/replicas")
        is_aligned = (
            chunk_count % (epoch_count * max(1, replica_count)) == completed_chunks % max(1, replica_count) == 0
        )
        if not (is_aligned and chunk_count and completed_chunks <= chunk_count):
            raise _make_corruption_error("loop/place")
        reported_epochs = completed_chunks * epoch_count // chunk_count
        if "loop/reported_epochs" in arrays:  # formats 1 and 2 have none
            reported_epochs = min(reported_epochs, get_array("reported_epochs", np.int64, (1,)).item())
        rate_factors = get_array("rate_factors", np.float32, (2, 1), (2, len(checkpoint.model.vocabulary)))
        requested_threads, checkpoint_every = get_array("given", float, (2,)).tolist()
        if "loop/sums" not in arrays or arrays["loop/sums"].shape != (epoch_count, 3):
            raise _make_corruption_error("loop/sums")
        return cls(
            epoch_sums=arrays["loop/sums"].astype(float),
            warm_start=WarmStartScaling(rate_factors, get_array("scale", float, (1,)).item()),
            completed_chunks=completed_chunks,
            chunk_count=chunk_count,
            reported_epochs=reported_epochs,
            optimizer_state={name: array for name, array in arrays.items() if not name.startswith("loop/")},
            requested_threads=int(requested_threads) or None,
            checkpoint_every=checkpoint_every or None,
            replica_count=replica_count,
            run_id=get_array("run", np.int64, (1,)).item(),
        )


def get_checkpoint_settings(checkpoint: Checkpoint) -> Settings:
    """Return the settings of the unfinished run. Raises W2VError if it has none."""
    settings = checkpoint.model.history.settings
    if settings is None or not settings.epochs:
        raise _make_corruption_error("training.settings")
    return settings


def _make_corruption_error(field_name: str) -> W2VError:
    return W2VError(
        f"The unfinished run's checkpoint is damaged: {field_name} is missing or invalid.",
        "Start over with `w2v train CORPUS --force`.",
    )
