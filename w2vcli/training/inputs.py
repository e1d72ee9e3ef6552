"""Load the model and the corpus that a `train` call trains on, and reject a call that is ambiguous.

Every hint names only commands that work in the directory's current state.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from w2vcli.config.defaults import get_corpus_defaults, get_labeled_run_epochs
from w2vcli.config.fields import Options, validate_options
from w2vcli.config.options import RunOptions
from w2vcli.config.settings import Settings, resolve_settings
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.corpus.loader import load_cached_corpus, read_corpus, restrict_vocabulary, validate_cached_reader_options
from w2vcli.corpus.options import CLASSIC_MIN_COUNT, TEXT_OPTIONS, find_conflicting_options
from w2vcli.errors import UsageError, W2VError
from w2vcli.messages import MessageLike, Option
from w2vcli.model.model import Model, TrainedModel
from w2vcli.progress import Reporter
from w2vcli.storage.directory import CorruptModelError, find_checkpoint, find_manifest, find_model
from w2vcli.storage.overwrite import check_can_discard_checkpoint, check_can_train, list_training_losses
from w2vcli.training.planning import Plan, WordStatistics, inherit_settings, plan_resume, plan_run
from w2vcli.training.state import RunState, get_checkpoint_settings

if TYPE_CHECKING:
    from w2vcli.corpus.labeled_records import LabeledRecordWriter

_RESTART_COMMAND = "`w2v train CORPUS --force`"


@dataclass(frozen=True)
class TrainingRequest:
    """The arguments of a `train` call. `overrides` and `corpus_options` hold only the options that the user set."""

    corpus: Any
    model_directory: Path
    overrides: Options
    corpus_options: Options
    run_options: RunOptions
    validate: Callable[[Settings, RunState | None], None]
    """Raises for settings that the engine or the cluster does not support. It is called before the corpus is read."""
    labeled_records: LabeledRecordWriter | None = None

    @property
    def reuses_vocabulary(self) -> bool:
        """Whether the user asked to train with the stored vocabulary, whichever corpus it came from."""
        return self.run_options.update or self.run_options.keep_vocab


def prepare_run(request: TrainingRequest, reporter: Reporter) -> tuple[Plan, EncodedCorpus]:
    """Validate `request` against the model directory, read the corpus, and return it with the plan of a new run."""
    stored = _load_stored_model(request)
    if isinstance(stored, TrainedModel) and (request.corpus is None or not request.run_options.update):
        stored = stored.select_corpus_words()  # the attribute fit appends the others again
    initial_model = stored if isinstance(stored, TrainedModel) and request.run_options.update else None
    overrides = inherit_settings(request.overrides, initial_model) if initial_model else request.overrides
    request.validate(resolve_settings(overrides), None)
    model, corpus = _load_corpus(request, stored, reporter)
    if stored and not request.reuses_vocabulary:
        model, corpus = _restrict_to_corpus(request, stored, model, corpus, reporter)
    if request.labeled_records and "preset" not in overrides:
        epochs = get_corpus_defaults(model.corpus, corpus.tokens, corpus.counts)["epochs"]
        overrides = {
            "epochs": get_labeled_run_epochs(epochs, corpus.tokens, request.labeled_records.byte_count),
            **overrides,
        }
    return plan_run(model, WordStatistics(corpus.counts, corpus.has_context), overrides, initial_model), corpus


def prepare_resume(request: TrainingRequest, reporter: Reporter) -> tuple[Plan, EncodedCorpus]:
    """Validate `request` against the checkpoint, read the corpus, and return it with the plan of the remaining run."""
    model_directory = request.model_directory
    if (checkpoint := find_checkpoint(model_directory)) is None:
        hint = "There is nothing to resume." if find_manifest(model_directory) else "Start one with `w2v train CORPUS`."
        raise W2VError(f"{model_directory} holds no unfinished run.", hint)
    model, settings, state = checkpoint.model, get_checkpoint_settings(checkpoint), RunState.from_checkpoint(checkpoint)
    conflicts = [name for name, value in request.overrides.items() if value != getattr(settings, name)]
    if conflicts := conflicts + find_conflicting_options(request.corpus_options, model):
        raise UsageError(
            t"{Option('resume', True)} uses the unfinished run's settings.", t"Drop {list(map(Option, conflicts))}."
        )
    validate_options(Settings, asdict(settings))  # the kernels trust their settings, and these came from a file
    request.validate(settings, state)
    hint = f"Name a copy of the original corpus, or start over with {_RESTART_COMMAND}."
    if request.corpus is None:
        corpus = load_cached_corpus(model, model_directory, reporter, hint)
        validate_cached_reader_options(request.corpus_options, model, model_directory)
    else:
        new_model, corpus = read_corpus(request.corpus, request.corpus_options, model_directory, reporter, base=model)
        if not _has_same_corpus(new_model, model):
            raise W2VError("This corpus differs from the unfinished run's.", hint)
    return plan_resume(model, WordStatistics(corpus.counts, corpus.has_context), settings, state), corpus


def _load_stored_model(request: TrainingRequest) -> Model | None:
    """Return the model whose vocabulary the run uses, or None to build one. Raises unless it may be replaced."""
    model_directory, force, is_update = request.model_directory, request.run_options.force, request.run_options.update
    check_can_discard_checkpoint(model_directory, force)
    if force and request.corpus is not None and not request.reuses_vocabulary:
        return None
    if (stored := find_model(model_directory, mmap=not is_update)) is None:
        with suppress(CorruptModelError):  # an interrupted first run has left only its checkpoint
            checkpoint = find_checkpoint(model_directory, mmap=True)
            stored = checkpoint.model.drop_weights() if checkpoint else None
    if stored is None:
        if request.corpus is None or request.reuses_vocabulary:
            raise W2VError(
                f"There is no vocabulary in {model_directory}.",
                f"Build one with `w2v vocab CORPUS`, or use {_RESTART_COMMAND}.",
            )
        return None
    if request.labeled_records and not request.reuses_vocabulary:  # the corpus must then be the stored one
        stored = replace(stored, classifier=None)
    _check_vocabulary_options(request, stored)
    check_can_train(model_directory, stored, force, is_update, request.corpus is not None or stored.corpus is not None)
    return stored


def _check_vocabulary_options(request: TrainingRequest, stored: Model) -> None:
    """Raise if the request's vocabulary options contradict those that built `stored`."""
    if not (conflicts := find_conflicting_options(request.corpus_options, stored)):
        return
    changes_tokenization, has_corpus = not set(conflicts).isdisjoint(TEXT_OPTIONS), request.corpus is not None
    if has_corpus and request.reuses_vocabulary and not changes_tokenization:
        return
    hint = _format_modes(stored) if has_corpus and not changes_tokenization else f"Start over with {_RESTART_COMMAND}"
    can_replace = request.run_options.force or not list_training_losses(stored, request.run_options.update)
    alternative = ", or omit that option" if can_replace and (request.reuses_vocabulary or not has_corpus) else ""
    error_class = UsageError if changes_tokenization and request.reuses_vocabulary else W2VError
    raise error_class(t"The vocabulary was built with another {list(map(Option, conflicts))}.", t"{hint}{alternative}.")


def _format_modes(stored: Model) -> MessageLike:
    """Return the hint that lists the ways to train `stored` on another corpus."""
    update, keep_vocab, force = (Option(name, True) for name in ("update", "keep_vocab", "force"))
    directory = t"another {Option('model')} directory"
    retrain = "" if list_training_losses(stored, is_update=False) else t", {keep_vocab} (retrain on the stored words)"
    return t"Choose {update} (add its words and continue){retrain}, {force} (start over) or {directory}"


def _load_corpus(request: TrainingRequest, stored: Model | None, reporter: Reporter) -> tuple[Model, EncodedCorpus]:
    """Return the request's corpus, or else the cached corpus of `stored`, with the model that has its vocabulary."""
    model_directory, options = request.model_directory, request.corpus_options
    if stored and request.corpus is None:
        corpus = load_cached_corpus(stored, model_directory, reporter)
        validate_cached_reader_options(options, stored, model_directory)
        return stored, corpus
    preset, grow = request.overrides.get("preset"), request.run_options.update
    return read_corpus(
        request.corpus,
        options,
        model_directory,
        reporter,
        preset=preset,
        base=stored,
        grow=grow,
        labeled_records=request.labeled_records,
    )


def _restrict_to_corpus(
    request: TrainingRequest, stored: Model, model: Model, corpus: EncodedCorpus, reporter: Reporter
) -> tuple[Model, EncodedCorpus]:
    """Check that `model` has the corpus of `stored`, and drop the words that are too rare in it for this run."""
    if model.corpus is None or not _has_same_corpus(model, stored):
        raise W2VError("This corpus differs from the one that the vocabulary came from.", t"{_format_modes(stored)}.")
    min_count = model.corpus.min_count
    if request.overrides.get("preset") and "min_count" not in request.corpus_options:
        min_count = max(min_count, CLASSIC_MIN_COUNT)
    # After an update, most words may be from earlier corpora, which this run does not read.
    if min_count > model.corpus.min_count or (stored.history and stored.history.origin == "updated"):
        model, corpus = restrict_vocabulary(model, corpus, min_count, request.model_directory)
        reporter.log_info(f"Training on the {len(model.vocabulary):,} words that occur {min_count:,} times or more.")
    return model, corpus


def _has_same_corpus(first: Model, second: Model) -> bool:
    return first.corpus is not None and second.corpus is not None and first.corpus.hash == second.corpus.hash
