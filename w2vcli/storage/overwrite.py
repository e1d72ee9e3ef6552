"""The overwrite policy: what each job may replace in a model directory without `force`.

A job may replace only what it can rebuild. Call these functions while holding the directory's `ModelWriter`.
Every hint names only commands that work in the directory's current state.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from w2vcli.errors import W2VError
from w2vcli.messages import MessageLike, Option
from w2vcli.model.model import Model, TrainedModel
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.progress import Reporter
from w2vcli.storage.directory import (
    CorruptModelError,
    find_checkpoint,
    find_manifest,
    find_model,
    list_checkpoint_files,
)

_FORCE = Option("force", True)


class OptionalPart(NamedTuple):
    """The policy for a field of `Model` that is derived from its weights or its corpus, and is None if absent."""

    description: str
    is_rebuilt_by_training: bool
    """If False, a job that changes the weights needs `force`, and drops the part."""
    depends_on_corpus: bool
    """If True, a job that keeps the weights but changes the corpus needs `force`, and drops the part."""


OPTIONAL_PARTS = {
    "classifier": OptionalPart("classifier weights", is_rebuilt_by_training=False, depends_on_corpus=True),
    "bootstrap": OptionalPart("bootstrap models", is_rebuilt_by_training=True, depends_on_corpus=False),
    "attributes": OptionalPart("attributes", is_rebuilt_by_training=True, depends_on_corpus=False),
    "alignment": OptionalPart("vectors to align to", is_rebuilt_by_training=True, depends_on_corpus=False),
    "subwords": OptionalPart("subword vectors", is_rebuilt_by_training=True, depends_on_corpus=False),
    "transitions": OptionalPart("transitions", is_rebuilt_by_training=True, depends_on_corpus=False),
    "kept_blend": OptionalPart("blended vectors", is_rebuilt_by_training=True, depends_on_corpus=False),
}
"""By field of `Model`. Declare every new part here, so that no job drops it silently or leaves it stale."""


class VocabularyMerge(NamedTuple):
    """The model to save, and whether the directory's checkpoint is still valid for it."""

    model: Model
    keep_checkpoint: bool


def check_can_discard_checkpoint(model_directory: Path, force: bool) -> None:
    """Raise W2VError if `model_directory` has checkpoint files, unless `force`."""
    if force or not (file_names := list_checkpoint_files(model_directory)):
        return
    with suppress(CorruptModelError):
        if find_checkpoint(model_directory, mmap=True):
            raise W2VError(
                f"{model_directory} holds an unfinished training run.",
                t"Finish it with `w2v train --resume`, or discard it with {_FORCE}.",
            )
    raise W2VError(
        f"The checkpoint in {model_directory} is incomplete or corrupt (found {min(file_names)}).",
        t"Pass {_FORCE} to delete it.",
    )


def check_can_discard_weights(model_directory: Path, force: bool) -> None:
    """For a job that does not train: raise W2VError if there are weights or a checkpoint, unless `force`."""
    check_can_discard_checkpoint(model_directory, force)
    if not force and (manifest := find_manifest(model_directory)) and manifest.training:
        raise _make_overwrite_error(model_directory, [f"{manifest.training.origin} weights"])


def list_training_losses(stored: Model | None, is_update: bool) -> list[str]:
    """Return a description of each part of `stored` that training would discard and cannot rebuild."""
    if not isinstance(stored, TrainedModel):
        return []
    losses = [] if is_update or stored.history.origin == "trained" else [f"{stored.history.origin} weights"]
    return losses + [part.description for part in _find_parts(stored).values() if not part.is_rebuilt_by_training]


def check_can_train(
    model_directory: Path, stored: Model | None, force: bool, is_update: bool, has_corpus: bool
) -> None:
    """Raise W2VError if training would discard a part of `stored` that it cannot rebuild, unless `force`.

    `has_corpus` is whether the call names a corpus or the model refers to one.
    """
    if force or not (losses := list_training_losses(stored, is_update)):
        return
    force_hint: MessageLike = t"{_FORCE}" if has_corpus else "`w2v train CORPUS --force`"
    if list_training_losses(stored, is_update=True):
        hint: MessageLike = t"Copy the directory first, and then replace them with {force_hint}."
    else:
        hint = t"Continue from them with `w2v train CORPUS --update`, or replace them with {force_hint}."
    if stored and stored.classifier and stored.history and stored.history.origin == "trained":
        hint = t"{hint} On the same corpus, {Option('labels')} trains a new classifier."
    raise W2VError(f"{model_directory} holds {' and '.join(losses)}, which training cannot reproduce.", hint)


def log_discarded_classifier(model_directory: Path, reporter: Reporter) -> None:
    with suppress(CorruptModelError):
        if (stored := find_model(model_directory, mmap=True)) and stored.classifier:
            reporter.log_warning(
                "This discards the model's classifier. `w2v train CORPUS --labels COLUMN` trains a new one."
            )


def check_can_save_custom(model_directory: Path, vocabulary: Vocabulary, force: bool) -> None:
    """For a user's own Keras model: as `check_can_train`, and weights of another `vocabulary` need `force` too."""
    check_can_discard_checkpoint(model_directory, force)
    if force or (stored := find_model(model_directory, mmap=True)) is None:
        return
    if stored.vocabulary != vocabulary:
        check_can_discard_weights(model_directory, force)
    elif losses := list_training_losses(stored, is_update=False):
        raise _make_overwrite_error(model_directory, losses)


def merge_vocabulary(model_directory: Path, new_model: Model, force: bool) -> VocabularyMerge:
    """Return `new_model` with the stored weights if its words are unchanged.

    Raises W2VError if weights, an optional part or a checkpoint would be lost, unless `force`.
    """
    stored = checkpoint = None
    with suppress(CorruptModelError):  # the checks below still protect the files of a corrupt model
        stored = find_model(model_directory, mmap=True)
        checkpoint = find_checkpoint(model_directory, mmap=True)
    keep_checkpoint = (
        not force
        and checkpoint is not None
        and checkpoint.model.corpus == new_model.corpus
        and checkpoint.model.vocabulary.words == new_model.vocabulary.words
    )
    if not keep_checkpoint:
        check_can_discard_checkpoint(model_directory, force)
    if isinstance(stored, TrainedModel) and stored.vocabulary.words == new_model.vocabulary.words:
        if stored.corpus != new_model.corpus:
            stored = _drop_corpus_parts(model_directory, stored, force)
        return VocabularyMerge(stored.with_corpus_of(new_model), keep_checkpoint)
    if not keep_checkpoint or isinstance(stored, TrainedModel):
        check_can_discard_weights(model_directory, force)
    return VocabularyMerge(new_model, keep_checkpoint)


def _drop_corpus_parts(model_directory: Path, stored: TrainedModel, force: bool) -> TrainedModel:
    stale_parts = {name: part.description for name, part in _find_parts(stored).items() if part.depends_on_corpus}
    if stale_parts and not force:
        raise _make_overwrite_error(model_directory, list(stale_parts.values()))
    cleared_fields: dict[str, Any] = dict.fromkeys(stale_parts)
    return replace(stored, **cleared_fields)


def _find_parts(model: Model) -> dict[str, OptionalPart]:
    return {name: part for name, part in OPTIONAL_PARTS.items() if getattr(model, name) is not None}


def _make_overwrite_error(model_directory: Path, losses: list[str]) -> W2VError:
    return W2VError(
        f"{model_directory} holds {' and '.join(losses)}, which this would replace.",
        t"Choose another directory, or discard them with {_FORCE}.",
    )
