"""The default engine: a compiled kernel that runs lock-free on every core."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from w2vcli import jit
from w2vcli.config.settings import Settings
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.engines.cpu.layout import ThreadState
from w2vcli.engines.cpu.memory import allocate_thread_state, merge_all_rows
from w2vcli.engines.cpu.sizes import compute_chunk_tokens, count_stale_examples, count_workers
from w2vcli.jit.arrays import allocate_aligned
from w2vcli.jit.packing import pack_struct
from w2vcli.jit.target import LANES
from w2vcli.model.weights import Floats, Weights
from w2vcli.progress import Reporter
from w2vcli.training.chunks import Chunk
from w2vcli.training.engine import EngineConfig, RowIndex, State, TrainingMetrics


class CpuEngine:
    host_copies: ClassVar[float] = 1.1

    @staticmethod
    def check(settings: Settings) -> None:
        """Accept all settings: `resolve_settings` has already rejected the Keras-only ones."""

    def __init__(self, config: EngineConfig, reporter: Reporter | None = None, is_private: bool = False) -> None:
        """With `is_private`, each worker trains its own copies of the rows, exactly as a single thread would."""
        settings = config.settings
        self.config, self.worker_count, self.chunk_tokens = config, count_workers(config), compute_chunk_tokens(config)
        self._is_private = is_private
        self.thread_states: dict[int, ThreadState] = {}
        self._packed_states: dict[int, bytes] = {}
        self._input_scale = np.ones(1, np.float32)  # weight decay not yet applied to the input matrix
        self._kernel = jit.load_kernel("w2vcli.engines.cpu.kernel.train_chunk", reporter)
        self._matrices = [allocate_aligned(config.word_count, -(-settings.dim // LANES) * LANES) for _ in range(2)]
        self._row_rates = config.sampling.compute_row_rates(count_stale_examples(config))
        inputs, outputs = (matrix[:, : settings.dim] for matrix in self._matrices)
        self._weights = config.initialize_weights(Weights(inputs, outputs, np.zeros(config.word_count, np.float32)))

    def stage_corpus(self, corpus: EncodedCorpus) -> EncodedCorpus:
        return corpus

    def train(self, chunk: Chunk, worker: int) -> TrainingMetrics:
        if worker not in self.thread_states:  # all chunks of a run have the same shape
            segment_count, segment_length = chunk.ids.shape
            self.thread_states[worker] = allocate_thread_state(
                self.config, self._matrices, self._row_rates, segment_count, segment_length, self._is_private
            )
            self._packed_states[worker] = pack_struct(self.thread_states[worker]).tobytes()
        chunk_arguments, rate = (chunk.ids.ctypes.data, *chunk.ids.shape), (chunk.rate + chunk.final_rate) / 2
        self._kernel(
            self._packed_states[worker],
            *chunk_arguments,
            chunk.margin,
            chunk.seed,
            rate,
            self.config.settings.negative_weight,
            self._input_scale.ctypes.data,
        )
        loss, target_count, _ = self.thread_states[worker].totals
        return TrainingMetrics(float(loss), int(target_count))

    def apply_weight_decay(self, factor: float) -> None:
        """Record `factor` for the kernel to apply on read. Scaling the matrix here would race with other workers."""
        self._input_scale *= factor
        if self.worker_count == 1:  # immediately, or rounding would depend on the timing of checkpoints
            self._apply_input_scale()

    def take_private_rows(self, worker: int) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int32], Floats]]:
        """Yield `(rows, local_indices, copies)` for each matrix, and reset `worker` to start from the shared matrices.

        The worker's copy of `rows[i]` is `copies[local_indices[i]]`.
        """
        for matrix in self.thread_states[worker].inputs, self.thread_states[worker].outputs:
            rows = np.flatnonzero(matrix.local_indices[:-1] != 0)
            yield rows, matrix.local_indices[rows], matrix.copies
            matrix.local_indices[:] = 0

    def get_rows(self, rows: RowIndex) -> list[Floats]:
        self.take_snapshot()
        return [matrix[rows, : self.config.settings.dim] for matrix in self._matrices]

    def set_rows(self, rows: RowIndex, values: Sequence[Floats]) -> None:
        self.take_snapshot()  # flush the workers' local changes
        for matrix, new_rows in zip(self._matrices, values, strict=True):
            matrix[rows, : self.config.settings.dim] = new_rows
        self.take_snapshot()  # refresh their copies

    def take_snapshot(self) -> tuple[Weights, State]:
        for thread in self.thread_states.values():
            merge_all_rows(thread.inputs)
            merge_all_rows(thread.outputs)
        self._apply_input_scale()
        return self._weights, {}

    def _apply_input_scale(self) -> None:
        if self._input_scale[0] != 1:
            self._matrices[0] *= self._input_scale[0]
            self._input_scale[0] = 1
            for thread in self.thread_states.values():
                merge_all_rows(thread.inputs)
