"""The contents of a model directory as values in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.settings import Settings
from w2vcli.model.alignment import AlignmentTarget
from w2vcli.model.attributes import ItemAttributes
from w2vcli.model.bootstrap import BootstrapVectors
from w2vcli.model.classifier import StoredClassifier
from w2vcli.model.corpus_metadata import CorpusMetadata, EventTime
from w2vcli.model.provenance import Provenance
from w2vcli.model.subwords import SubwordModel
from w2vcli.model.transitions import Transitions
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.model.weights import Floats, RowSelection, Weights

ORIGINS = ("trained", "updated", "imported", "custom")
"""The values of `History.origin`. One `train` call can reproduce only `trained` weights."""


@dataclass(frozen=True)
class History:
    """How a model's weights were produced.

    Attributes:
        origin: `trained`, `updated`, `imported`, or `custom` for a user's own Keras model.
        settings: The resolved training settings. None for imported vectors.
        loss: The mean loss per target word, for each epoch.
        accuracy: The mean accuracy for each epoch. Empty if the engine does not measure it.
        threads: The number of threads that trained, on all machines.
        default_vectors: `input` or `sum` if an earlier corpus determined the default vectors, and otherwise None.
        pending_classifier: Until a run with `labels` has trained its classifier, the id of its cached records.
        latest_time: The time of the latest event that any run trained on. None unless all had `order_by`.
    """

    origin: str
    settings: Settings | None = None
    loss: list[float] = field(default_factory=list)
    accuracy: list[float] = field(default_factory=list)
    threads: int | None = None
    default_vectors: str | None = None
    pending_classifier: str | None = None
    latest_time: EventTime | None = None


@dataclass(frozen=True)
class Model:
    """A vocabulary with its tokenizer configuration. A stored model with weights is read as a `TrainedModel`.

    `text` and `text_files` are the serialized `TokenizerConfig`. Declare a new optional field in
    `storage.overwrite.OPTIONAL_PARTS`, and if it has a row per word, select them in `select_trained_words`.
    """

    vocabulary: Vocabulary
    text: Mapping[str, Any] = field(default_factory=dict)
    text_files: Mapping[str, bytes] = field(default_factory=dict)
    corpus: CorpusMetadata | None = None
    weights: Weights | None = None
    history: History | None = None
    provenance: Provenance | None = None
    subwords: SubwordModel | None = None
    kept_blend: Floats | None = None
    """Set from the start of an update to its subword fit: the blend of each word that it does not train, else zeros."""
    classifier: StoredClassifier | None = None
    bootstrap: BootstrapVectors | None = None
    transitions: Transitions | None = None
    """Its rows are those of the stored vocabulary, also after `select_trained_words`."""
    attributes: ItemAttributes | None = None
    alignment: AlignmentTarget | None = None
    """Set only in the checkpoint of a run with `align_to`."""
    rare_counts: bytes = b""
    """The counts of out-of-vocabulary words, in the format of `corpus/counting/rare.py`."""

    @property
    def kind(self) -> str:
        return self.corpus.kind if self.corpus else "text"

    def drop_weights(self) -> Model:
        """Return the vocabulary, tokenizer configuration and corpus metadata, without anything learnt from them."""
        vocabulary = self.vocabulary if (mask := self._get_corpus_word_mask()) is None else self.vocabulary.select(mask)
        return Model(vocabulary, self.text, self.text_files, self.corpus, rare_counts=self.rare_counts)

    def _get_corpus_word_mask(self) -> NDArray[np.bool_] | None:
        """Return which words the corpus was encoded with, or None unless inferred items were appended since."""
        appended_count = self.attributes.appended_count if self.attributes else 0
        return np.arange(len(self.vocabulary))[::-1] >= appended_count if appended_count else None

    def with_weights(self, weights: Weights, history: History, provenance: Provenance, **parts: Any) -> TrainedModel:
        """Return this model with `weights`. `parts` are further fields to replace, such as `subwords`."""
        parts.update(weights=weights, history=history, provenance=provenance)
        return TrainedModel(**vars(self) | parts)


@dataclass(frozen=True, kw_only=True)
class TrainedModel(Model):
    """A model whose `weights`, `history` and `provenance` are all present."""

    weights: Weights = field()  # `field()` cancels the inherited default
    history: History = field()
    provenance: Provenance = field()

    @property
    def blend(self) -> Floats:
        """The word vectors blended with their subword vectors, or the input matrix if there is no blend."""
        return self.weights.input if self.subwords is None or self.subwords.blend is None else self.subwords.blend

    @property
    def needs_subword_fit(self) -> bool:
        """Whether the settings ask for subword vectors that have not been fitted yet."""
        settings = self.history.settings
        return settings is not None and settings.spelling is not False and self.subwords is None

    @property
    def needs_bootstrap_training(self) -> bool:
        """Whether the settings ask for more bootstrap models than are stored."""
        requested_count = (self.history.settings and self.history.settings.bootstrap) or 0
        return requested_count > (self.bootstrap.model_count if self.bootstrap else 0)

    @property
    def default_vectors(self) -> str:
        """`sum` for items and nodes that all have a trained row in both matrices, and otherwise `input`."""
        if self.weights.output is None:
            return "input"
        if self.history.default_vectors:
            return self.history.default_vectors
        if self.kind == "text":
            return "input"
        lacks_output_row = (self.provenance.input_tokens[:] > 0) & (self.provenance.output_tokens[:] == 0)
        return "input" if lacks_output_row.any() else "sum"

    def with_corpus_of(self, other: Model) -> TrainedModel:
        """Return `other`, which must have the same words, with this model's weights and default vectors."""
        pinned_history = replace(self.history, default_vectors=self.default_vectors)
        return replace(
            self,
            vocabulary=other.vocabulary,
            text=other.text,
            text_files=other.text_files,
            corpus=other.corpus,
            rare_counts=other.rare_counts,
            history=self.history if other.kind == self.kind else pinned_history,
        )

    def select_trained_words(self, matrix: str = "input") -> TrainedModel:
        """Return a view with only the words whose row of `matrix` (`input` or `output`) was trained."""
        is_trained = getattr(self.provenance, f"{matrix}_tokens")[:] > 0
        return self if is_trained.all() else self._select_words(is_trained)

    def select_corpus_words(self) -> TrainedModel:
        """Return a view without the inferred items that were appended after the corpus was encoded."""
        if (mask := self._get_corpus_word_mask()) is None or self.attributes is None:
            return self
        return replace(self._select_words(mask), attributes=self.attributes.with_status(True, 0))

    def _select_words(self, mask: NDArray[np.bool_]) -> TrainedModel:
        rows = np.flatnonzero(mask)

        def select_rows(array: Any) -> Any:
            return None if array is None else RowSelection(array, rows)

        return replace(
            self,
            vocabulary=self.vocabulary.select(mask),
            weights=Weights(*map(select_rows, self.weights)),
            provenance=Provenance(*map(select_rows, self.provenance)),
            subwords=self.subwords and replace(self.subwords, blend=select_rows(self.subwords.blend)),
            kept_blend=select_rows(self.kept_blend),
            bootstrap=self.bootstrap and BootstrapVectors(select_rows(self.bootstrap.directions)),
        )


@dataclass(frozen=True)
class Checkpoint:
    """An unfinished run: its current model, and the loop and optimizer state that resuming needs.

    `model.provenance` already describes the finished run.
    """

    model: TrainedModel
    state: Mapping[str, NDArray[Any]]
