"""Train the bootstrap models of a trained model, each on a resample of its records."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.options import RunOptions
from w2vcli.config.settings import Settings
from w2vcli.corpus.cache import open_scratch_directory
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.corpus.resampling import resample_corpus
from w2vcli.errors import Interrupted, W2VError
from w2vcli.model.bootstrap import BootstrapVectors, quantize_directions
from w2vcli.model.model import TrainedModel
from w2vcli.progress import Reporter
from w2vcli.storage.writer import ModelWriter
from w2vcli.subwords.fit import fit_subwords
from w2vcli.training.health import DivergenceError
from w2vcli.training.loop import TrainingLoop
from w2vcli.training.planning import Plan, WordStatistics, plan_run
from w2vcli.training.signals import StopSignals
from w2vcli.training.trainer import Trainer

TrainerFactory = Callable[[Plan, EncodedCorpus], AbstractContextManager[tuple[Trainer, int]]]

_EPOCH_FRACTION = 1 / 3
_MIN_EPOCHS, _MIN_TRAINED_TOKENS = 4, 1e7


def derive_bootstrap_settings(settings: Settings, token_count: int, seed: int) -> Settings:
    """Return a bootstrap model's settings: `settings` with `seed`, and fewer epochs unless the run is short."""
    epochs = max(_MIN_EPOCHS, round(_EPOCH_FRACTION * settings.epochs), math.ceil(_MIN_TRAINED_TOKENS / token_count))
    return replace(settings, epochs=min(settings.epochs, epochs), seed=seed, bootstrap=None)


@dataclass(frozen=True)
class BootstrapRun:
    """Trains the bootstrap models that `model` lacks. Each depends only on the seed and its index."""

    model: TrainedModel
    corpus: EncodedCorpus
    run_options: RunOptions
    start_trainer: TrainerFactory
    reporter: Reporter

    def execute(self, writer: ModelWriter) -> TrainedModel:
        """Return `model` with all its bootstrap models. Completed ones are saved periodically, and on an exception."""
        model, settings, start_time = self.model, self.model.history.settings, time.perf_counter()
        assert settings is not None
        assert settings.bootstrap
        directions = np.zeros((len(model.vocabulary), settings.bootstrap, model.weights.dim), np.int8)
        first_index = model.bootstrap.model_count if model.bootstrap else 0
        if model.bootstrap:
            directions[:, :first_index] = model.bootstrap.directions[:]
        saved_model, save_time = model, time.monotonic()
        try:
            for index in range(first_index, settings.bootstrap):
                if model is not saved_model and time.monotonic() - save_time >= self.run_options.checkpoint_every:
                    writer.save(model)
                    saved_model, save_time = model, time.monotonic()
                directions[:, index] = self._train_directions(settings, index)
                model = replace(model, bootstrap=BootstrapVectors(directions[:, : index + 1]))
        except BaseException:
            if model is not saved_model:
                writer.save(model)
            raise
        seconds = time.perf_counter() - start_time
        self.reporter.log_info(f"Trained {settings.bootstrap - first_index} bootstrap models in {seconds:,.1f} s.")
        return model

    def _train_directions(self, settings: Settings, index: int) -> NDArray[np.int8]:
        """Return the quantised default vectors, (word_count, dim), of the bootstrap model `index`."""
        model = self._train_model(settings, index)
        if self.model.default_vectors == "sum":
            assert model.weights.output is not None
            vectors = model.weights.input + model.weights.output
        else:
            vectors = (fit_subwords(model, always=True) if self.model.subwords else model).blend[:]
        return quantize_directions(vectors) * (model.provenance.input_tokens > 0)[:, None]

    def _train_model(self, settings: Settings, index: int) -> TrainedModel:
        random, signals = np.random.default_rng([settings.seed, index, 2]), StopSignals()
        label = f"Bootstrap model {index + 1}/{settings.bootstrap}"
        settings = derive_bootstrap_settings(settings, self.corpus.tokens, int(random.integers(2**63)))
        with open_scratch_directory() as scratch_directory:
            corpus = resample_corpus(self.corpus, scratch_directory / "ids", random)
            if not corpus.has_context.any():
                raise W2VError("a resample has no record with two words, as the corpus has too few of them.")
            plan = plan_run(self.model, WordStatistics(corpus.counts, corpus.has_context), asdict(settings), None)
            plan = replace(plan, state=replace(plan.state, requested_threads=self.run_options.threads))
            with self.start_trainer(plan, corpus) as (trainer, _), signals.install_handlers():
                TrainingLoop(trainer, plan.state, signals, None).run(lambda: None, math.inf, self.reporter, label)
                if signals.signal_number:
                    raise Interrupted(
                        f"Stopped after {index} bootstrap models. They and the trained vectors are saved. "
                        "Continue with `w2v train --resume`.",
                        signals.signal_number,
                    )
                weights = trainer.take_snapshot()[0]
        if not weights.is_finite():
            raise DivergenceError(settings, "the weights hold NaN or infinity")
        return plan.model.with_weights(weights, plan.history, plan.provenance)
