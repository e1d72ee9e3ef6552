"""The functions of `w2vcli.keras` that read batches and models from a model directory, and save to it."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property
from itertools import cycle
from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np
from keras import ops

from w2vcli.config.fields import get_option_fields
from w2vcli.config.settings import Settings, resolve_corpus_settings, resolve_settings
from w2vcli.corpus.loader import load_cached_corpus
from w2vcli.engines.keras import KerasEngine
from w2vcli.engines.keras.batches import BatchArrays, Batcher, compute_layout
from w2vcli.engines.keras.model import Word2Vec, build_model, create_batch_inputs
from w2vcli.engines.keras.optimizers import RowOptimizer, create_optimizer
from w2vcli.errors import UsageError, W2VError
from w2vcli.messages import Option
from w2vcli.model.model import History
from w2vcli.model.provenance import Provenance
from w2vcli.model.weights import Weights
from w2vcli.paths import StrPath, get_model_path
from w2vcli.progress import Reporter
from w2vcli.storage.directory import read_model, read_trained
from w2vcli.storage.overwrite import check_can_save_custom
from w2vcli.storage.writer import open_writer
from w2vcli.training.chunks import Schedule
from w2vcli.training.health import check_loss, check_vectors
from w2vcli.training.post_training import run_post_training_steps
from w2vcli.training.sampling import Sampling

_DEFAULT_BATCH_SIZE = 32
"""The batch size of a model that is loaded without batches."""
_LOADED_PROVENANCE: WeakKeyDictionary[Word2Vec, Provenance] = WeakKeyDictionary()
"""The provenance of the weights in each model that `load_model` returned."""


class Batches:
    """The corpus of a model directory, as batches for Keras's `fit`.

    Args:
        directory: The model directory, after `build_vocab` or `train`. The default is `$W2V_MODEL`, or else
            `w2v-model`.
        quiet: Whether to suppress messages.
        **settings: The training settings of `w2vcli.train`, except `engine` and `bootstrap`.

    Raises:
        UsageError: If a setting is unknown or invalid.
        W2VError: If the corpus is not in the cache, or subsampling leaves no training pair.
    """

    def __init__(self, directory: StrPath | None = None, *, quiet: bool = False, **settings: Any) -> None:
        names = [name for name in get_option_fields(Settings) if name not in ("engine", "bootstrap")]
        if unknown := sorted(set(settings) - set(names)):
            raise UsageError(f"Batches has no setting {unknown[0]!r}.", f"It takes {', '.join(names)}.")
        self.directory = get_model_path(directory)
        self.source, self._reporter = read_model(self.directory).drop_weights(), Reporter(quiet)
        self._corpus = corpus = load_cached_corpus(self.source, self.directory, self._reporter)
        self.settings = resolve_corpus_settings(
            {**settings, "engine": "keras"}, corpus.tokens, self.source.corpus, counts=corpus.counts
        )
        KerasEngine.check(self.settings)
        self._batcher = Batcher(Sampling(corpus.counts, self.settings), corpus.tokens, corpus.records)
        self._schedule = Schedule(corpus, self.settings, self._batcher.chunk_tokens)
        self.layout = self._batcher.layout
        if not self.steps_per_epoch:
            raise W2VError(
                t"No training pairs remain after subsampling with {Option('sample', self.settings.sample)}.",
                t"Increase it, or pass {Option('sample', 0)} to disable subsampling.",
            )

    @property
    def words(self) -> list[str]:
        """The vocabulary, indexed by word id."""
        return self.source.vocabulary.words

    @cached_property
    def steps_per_epoch(self) -> int:
        """The number of batches in the first epoch. Subsampling is random, so others may differ slightly."""
        return sum(
            len(self._read_batches(chunk_index)["words"]) for chunk_index in range(self._schedule.chunks_per_epoch)
        )

    def __iter__(self) -> Iterator[tuple[BatchArrays]]:
        """Yield `(batch,)` tuples indefinitely, as `fit` expects of a generator."""
        for batches in map(self._read_batches, cycle(range(self._schedule.chunk_count))):
            for step in range(len(batches["words"])):
                yield ({name: array[step] for name, array in batches.items()},)

    def inputs(self) -> dict[str, keras.KerasTensor]:
        """Return a `keras.Input` for each key of a batch: `words`, `centres`, `window` and `noise`."""
        return create_batch_inputs(self.layout)

    def model(self) -> Word2Vec:
        """Return the untrained model that the settings describe."""
        return build_model(self.settings, len(self.words), self.layout)

    def optimizer(self, others: Any = "adam") -> RowOptimizer:
        """Return the optimizer that `w2v train` would use.

        Args:
            others: The Keras optimizer, or its name, for variables other than the embedding matrices.

        Returns:
            An optimizer whose learning rate falls to zero over `settings.epochs`, unless it is Adam.
        """
        rate, steps = self.settings.lr, self.steps_per_epoch * self.settings.epochs
        if self.settings.optimizer == "sgd":
            rate = keras.optimizers.schedules.PolynomialDecay(rate, steps, end_learning_rate=0.0)
        return create_optimizer(self._batcher.sampling, self.layout.example_count, rate, others)

    def fit(self, model: Word2Vec, **options: Any) -> keras.callbacks.History:
        """Call `model.fit` for `settings.epochs`, with weight decay and a divergence check.

        Args:
            model: The model to train. If it is not compiled, it is compiled with `optimizer()`.
            **options: Further arguments of Keras's `fit`, such as `epochs` or `callbacks`.

        Returns:
            The `History` that Keras's `fit` returns.

        Raises:
            W2VError: If the loss diverges.
        """
        if not model.compiled:
            model.compile(self.optimizer())
        defaults = {"epochs": self.settings.epochs, "steps_per_epoch": self.steps_per_epoch, "shuffle": False}
        callbacks = [
            _DecayAndDivergenceCallback(self._schedule, self.steps_per_epoch),
            *(options.pop("callbacks", None) or ()),
        ]
        return model.fit(iter(self), callbacks=callbacks, **defaults | options)

    def _read_batches(self, chunk_index: int) -> BatchArrays:
        return self._batcher.make_batches(self._schedule.read_chunk(chunk_index))


class _DecayAndDivergenceCallback(keras.callbacks.Callback):
    """Applies weight decay at the same points of a run as `w2v train`, and stops a run that diverges."""

    def __init__(self, schedule: Schedule, steps_per_epoch: int) -> None:
        super().__init__()
        steps_per_chunk = steps_per_epoch / schedule.chunks_per_epoch
        self.pending_decays = sorted(
            (chunk_index * steps_per_chunk, factor) for chunk_index, factor in schedule.get_decay_schedule().items()
        )
        self.settings, self.epoch_start_step, self.untrained_loss = schedule.settings, 0, 0.0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch_start_step = epoch * self.params["steps"]

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        while self.pending_decays and self.pending_decays[0][0] <= self.epoch_start_step + batch:
            self.model.apply_weight_decay(self.pending_decays.pop(0)[1])

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        # A custom loss may start higher than the standard ones.
        self.untrained_loss = self.untrained_loss or max(self.settings.untrained_loss, logs["loss"])
        check_loss(logs["loss"], self.untrained_loss, self.settings)


def load_model(directory: StrPath | None = None, batches: Batches | None = None) -> Word2Vec:
    """Load a trained model as a Keras model, whichever engine trained it.

    Args:
        directory: The model directory. The default is `$W2V_MODEL`, or else `w2v-model`.
        batches: The batches to train it further on, which determine its architecture and input shapes.

    Returns:
        A `Word2Vec` with the stored weights.

    Raises:
        UsageError: If the vocabulary or `dim` of `batches` differs from the model's.
        W2VError: If the directory has no trained model.
    """
    model_directory = get_model_path(directory)
    stored, weights = read_trained(model_directory)
    if batches is None:
        stored_settings = stored.history.settings
        settings = resolve_settings(
            {**(asdict(stored_settings) if stored_settings else {}), "engine": "keras", "dim": weights.dim}
        )
        model = build_model(settings, len(weights.input), compute_layout(settings, _DEFAULT_BATCH_SIZE))
    elif batches.words != stored.vocabulary.words or batches.settings.dim != weights.dim:
        raise UsageError(
            f"The vocabulary or `dim` of `batches` differs from that of {model_directory}.",
            f"Create the batches from that directory, with `dim={weights.dim}`.",
        )
    else:
        model = batches.model()
    model.set_tables(weights)
    _LOADED_PROVENANCE[model] = stored.provenance.pad_to(len(weights.input))  # a copy, as the file may be replaced
    return model


def save(
    model: Word2Vec, batches: Batches, directory: StrPath | None = None, *, vectors: Any = None, force: bool = False
) -> None:
    """Save a Keras model as a model directory that every `w2v` command can use.

    Args:
        model: The model that was trained on `batches`.
        batches: The batches that supply its vocabulary and settings. With `spelling=True`, subword vectors are fitted
            and blended in.
        directory: The model directory. The default is that of `batches`.
        vectors: A (word_count, dim) array or tensor to save instead of the input matrix.
        force: Whether to replace an unfinished run, or weights that `train` cannot reproduce.

    Raises:
        UsageError: If there is no input matrix, or `vectors` has the wrong shape.
        W2VError: If the weights are not finite or learnt nothing, or stored work would be lost without `force`.
    """
    weights = _extract_weights(model, vectors, len(batches.words), batches.settings.tie)
    settings = replace(batches.settings, dim=weights.dim, spelling=bool(batches.settings.spelling))
    logs = model.history.history if getattr(model, "history", None) else {}
    loss, accuracy = (
        [float(value) for value in logs.get(name, []) if np.isfinite(value)] for name in ("loss", "accuracy")
    )
    history, provenance = History("custom", settings, loss, accuracy), _compute_provenance(model, batches, weights)
    trained = batches.source.with_weights(weights, history, provenance)
    with open_writer(batches.directory if directory is None else get_model_path(directory)) as writer:
        check_can_save_custom(writer.model_directory, trained.vocabulary, force)
        writer.save(trained)
        run_post_training_steps(writer, batches._reporter)


def _compute_provenance(model: Word2Vec, batches: Batches, weights: Weights) -> Provenance:
    """Return the loaded provenance plus the training on `batches`. Raises TrainingHealthError as `train` does."""
    corpus, settings = batches._corpus, batches.settings
    provenance = _LOADED_PROVENANCE.get(model) or Provenance.create_untrained(len(batches.words))
    was_fitted = model.compiled and int(model.optimizer.iterations.numpy()) > 0
    is_new = provenance.input_tokens == 0
    if was_fitted and (warning := check_vectors(weights.input, is_new, corpus, settings, batches.source.corpus)):
        batches._reporter.log_warning(warning)
    if was_fitted or model not in _LOADED_PROVENANCE:  # a custom training loop cannot be detected
        negative_rates = batches._batcher.sampling.negative_distribution * settings.negatives_per_target
        provenance = provenance.record_training(corpus.counts, corpus.has_context, negative_rates)
    return provenance._replace(output_tokens=provenance.output_tokens * (weights.output is not None))


def _extract_weights(model: Word2Vec, vectors: Any, word_count: int, is_tied: bool) -> Weights:
    inputs, outputs, bias = model.get_tables()
    inputs = inputs if vectors is None else ops.convert_to_numpy(vectors).astype(np.float32)
    if inputs is None:
        raise UsageError("The model has no InputTable.", "Pass its word vectors as `vectors`.")
    if inputs.ndim != 2 or len(inputs) != word_count:
        raise UsageError(f"The vectors have shape {inputs.shape}, and need a row for each of {word_count:,} words.")
    weights, outputs = Weights(inputs), inputs if outputs is None and is_tied else outputs
    if outputs is not None and outputs.shape == inputs.shape:
        weights = Weights(inputs, outputs, np.zeros(word_count, np.float32) if bias is None else bias)
    if not weights.is_finite():
        raise W2VError("The weights hold NaN or infinity, so nothing was saved.", "Train with a lower learning rate.")
    return weights
