"""The interface between the training loop and an engine. An engine only updates weights from chunks of word ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.settings import Settings
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.model.weights import Floats, Weights
from w2vcli.parallel import run_in_parallel
from w2vcli.progress import Reporter
from w2vcli.training.chunks import Chunk
from w2vcli.training.sampling import Sampling

INITIAL_NORM = 12**-0.5
"""The expected norm of a newly initialized input row."""
_ROWS_PER_TASK = 4096

State = Mapping[str, NDArray[Any]]
"""Named arrays of float32 or int64, none of them empty."""
RowIndex = slice | NDArray[np.int64]


class TrainingMetrics(NamedTuple):
    """A chunk's summed loss, its number of targets and, if the engine counts them, its correct predictions."""

    loss: float
    target_count: int
    correct: float | None = None


@dataclass(frozen=True)
class EngineConfig:
    """The arguments of an engine, as plain data that can be sent to another process.

    `initial_weights` may have fewer rows than `word_count`. `state` is the optimizer state that `Engine.take_snapshot`
    returned for a checkpoint. It comes from disk, so the engine must validate its shapes.
    """

    settings: Settings
    word_count: int
    token_count: int
    threads: int
    sampling: Sampling
    initial_weights: Weights | None = None
    state: State = field(default_factory=dict)
    record_count: int = 1

    def initialize_weights(self, weights: Weights) -> Weights:
        """Fill the engine's zeroed `weights` with `initial_weights`, and the other input rows with random values."""
        for array, rows in zip(weights, self.initial_weights or (), strict=False):
            if array is not None and rows is not None:
                array[: len(rows)] = rows
        first_new_row = len(self.initial_weights.input) if self.initial_weights else 0
        scale = self.sampling.warm_start.scale * weights.dim**-0.5

        def initialize_rows(start: int) -> None:
            rows = weights.input[start : start + _ROWS_PER_TASK]
            draw_offset = (start - first_new_row) * weights.dim // 2  # each 64-bit draw gives two floats
            generator = np.random.PCG64(self.settings.seed).advance(draw_offset)
            rows[:] = (np.random.Generator(generator).random(rows.shape, np.float32) - 0.5) * scale

        run_in_parallel(initialize_rows, range(first_new_row, self.word_count, _ROWS_PER_TASK))
        return weights


class Engine(Protocol):
    """Only `train` and `apply_weight_decay` may be called while a chunk is being trained."""

    worker_count: int
    """The number of threads that may call `train` concurrently."""
    chunk_tokens: int
    """The preferred chunk size. A chunk should take well under a second, as signals and checkpoints wait for it."""
    host_copies: ClassVar[float]
    """Its main memory use as a multiple of the weights' size, excluding optimizer state."""

    def __init__(self, config: EngineConfig, reporter: Reporter | None = None) -> None: ...

    @staticmethod
    def check(settings: Settings) -> None:
        """Raise, before any work starts, if the engine does not support `settings` or this machine."""

    def stage_corpus(self, corpus: EncodedCorpus) -> EncodedCorpus:
        """Return the corpus to read chunks from: `corpus` itself, or a copy in the engine's device memory."""

    def train(self, chunk: Chunk, worker: int) -> TrainingMetrics: ...

    def apply_weight_decay(self, factor: float) -> None:
        """Multiply the input matrix by `factor`. Only one worker calls it at a time."""

    def get_rows(self, rows: RowIndex) -> list[Floats]:
        """Return `rows` of the input matrix and of the output matrix. They may be views."""

    def set_rows(self, rows: RowIndex, values: Sequence[Floats]) -> None: ...

    def take_snapshot(self) -> tuple[Weights, State]:
        """Return the weights and the optimizer state. The arrays may be views."""
