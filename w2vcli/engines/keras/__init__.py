"""The Keras engine. Keras takes seconds to import, so it is imported only when an engine is created."""

from collections.abc import Sequence

import numpy as np

from w2vcli.config.settings import Settings
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.engines.keras.batches import Batcher, count_values_per_example
from w2vcli.engines.keras.startup import check_backend, start_keras
from w2vcli.errors import UsageError, W2VError
from w2vcli.messages import Option
from w2vcli.model.weights import Floats, Weights
from w2vcli.progress import Reporter, format_bytes
from w2vcli.resources import get_usable_memory
from w2vcli.training.chunks import Chunk
from w2vcli.training.engine import EngineConfig, RowIndex, State, TrainingMetrics

_BYTES_PER_VALUE = 16
"""A step holds each row that it looks up, its gradient, and about two more copies."""


class KerasEngine:
    host_copies = 3.0

    @staticmethod
    def check(settings: Settings) -> None:
        check_backend()
        if settings.is_skipgram and settings.pooling == "sum" and not settings.is_classic:
            raise UsageError(
                t"{Option('pooling', 'sum')} does not apply to skip-gram, which has no pooling.",
                t"Remove it, or pass {Option('arch', 'cbow')}.",
            )
        required_bytes = _BYTES_PER_VALUE * (settings.batch_size or 0) * count_values_per_example(settings)
        if required_bytes > (usable_bytes := get_usable_memory()):
            raise W2VError(
                t"A step with {Option('batch_size', settings.batch_size)} needs about "
                t"{format_bytes(required_bytes)} of memory, and {format_bytes(usable_bytes)} is free.",
                t"Lower {Option('batch_size')}.",
            )

    def __init__(self, config: EngineConfig, reporter: Reporter | None = None) -> None:
        start_keras()
        from w2vcli.engines.keras.backends import backend
        from w2vcli.engines.keras.model import build_model
        from w2vcli.engines.keras.optimizers import create_optimizer

        settings = config.settings
        # Concurrent Adam steps could pair one's momentum with the other's velocity, and overshoot.
        self.worker_count = backend.configure_threads(
            config.threads, allow_concurrent_steps=settings.optimizer == "sgd"
        )
        self.batcher = Batcher(config.sampling, config.token_count, config.record_count, self.worker_count)
        self.chunk_tokens, layout = self.batcher.chunk_tokens, self.batcher.layout
        self.model = build_model(settings, config.word_count, layout)
        self.model.compile(create_optimizer(config.sampling, self.worker_count * layout.example_count, settings.lr))
        self.model.optimizer.build(self.model.trainable_variables)
        self._restore_state(config)
        self._run_steps = backend.compile_steps(self.model)

    def stage_corpus(self, corpus: EncodedCorpus) -> EncodedCorpus:
        return corpus

    def train(self, chunk: Chunk, worker: int) -> TrainingMetrics:
        batches = self.batcher.make_batches(chunk)
        rates = np.linspace(chunk.rate, chunk.final_rate, len(batches["words"]), endpoint=False, dtype=np.float32)
        loss, target_count, correct = self._run_steps(batches, rates).sum(axis=0, dtype=float).tolist()
        return TrainingMetrics(loss, round(target_count), correct)

    def apply_weight_decay(self, factor: float) -> None:
        self.model.apply_weight_decay(factor)

    def get_rows(self, rows: RowIndex) -> list[Floats]:
        return [matrix[rows] for matrix in self.take_snapshot()[0][:2] if matrix is not None]

    def set_rows(self, rows: RowIndex, values: Sequence[Floats]) -> None:
        matrices = [np.array(matrix) for matrix in self.get_rows(slice(None))]
        matrices[0][rows], matrices[1][rows] = values
        self.model.set_tables(Weights(*matrices))

    def take_snapshot(self) -> tuple[Weights, State]:
        inputs, outputs, bias = self.model.get_tables()
        state = {name: np.atleast_1d(variable.numpy()) for name, variable in self.model.optimizer.state.items()}
        state = {name: array.astype(np.int64) if array.dtype.kind == "i" else array for name, array in state.items()}
        return Weights(inputs, inputs if outputs is None else outputs, bias), state

    def _restore_state(self, config: EngineConfig) -> None:
        shape = config.word_count, config.settings.dim
        self.model.set_tables(
            config.initialize_weights(
                Weights(*(np.zeros(array_shape, np.float32) for array_shape in (shape, shape, config.word_count)))
            )
        )
        for name, variable in self.model.optimizer.state.items() if config.state else ():
            if name not in config.state or config.state[name].shape != (tuple(variable.shape) or (1,)):
                raise W2VError("The checkpoint lacks the optimiser's state.", "Start again with `w2v train --force`.")
            variable.assign(config.state[name].reshape(variable.shape))
