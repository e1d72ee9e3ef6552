"""The steps that follow training. A failed step loses no earlier work: the model is saved without its result."""

import math
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from w2vcli.errors import Interrupted, W2VError
from w2vcli.messages import MessageLike
from w2vcli.model.model import History, TrainedModel
from w2vcli.paths import CHECKPOINT_PREFIX
from w2vcli.progress import Reporter
from w2vcli.resources import get_usable_memory
from w2vcli.storage.directory import find_manifest, find_model, open_trained
from w2vcli.storage.writer import ModelWriter
from w2vcli.training.signals import StopSignals

_SUBWORD_FIT_MATRIX_COPIES = 2
_UNSAVED_MEMORY_MARGIN = 4  # so that the system does not kill a process that holds unsaved weights
_RESUME_HINT = "The trained vectors are saved and can be used. Finish the model with `w2v train --resume`."


class PostTrainingStep(NamedTuple):
    """A step that adds a part to a trained model."""

    description: str
    is_pending: Callable[[TrainedModel], bool]
    """Decides from the stored model alone, so that a resumed run finds the steps that are left."""
    apply: Callable[[TrainedModel, Reporter], TrainedModel]
    """Returns the model to save, for which `is_pending` must be False."""
    hint: MessageLike = _RESUME_HINT
    """How to finish the model if the step fails."""


def _get_subword_fit_bytes(model: TrainedModel) -> int:
    return _SUBWORD_FIT_MATRIX_COPIES * 4 * math.prod(model.weights.input.shape)


def _run_subword_fit(model: TrainedModel) -> tuple[TrainedModel, str]:
    """Return `model` with its subwords, and the message to log."""
    from w2vcli.subwords.fit import fit_subwords

    if _get_subword_fit_bytes(model) > get_usable_memory():
        raise MemoryError  # the system would otherwise kill the process without a message
    start_time, settings = time.perf_counter(), model.history.settings
    model = fit_subwords(model, settings is not None and settings.spelling is True)
    if not model.subwords:
        return model, "Subword vectors are disabled: character n-grams do not predict these words' vectors."
    return model, f"Fitted {len(model.subwords.rows):,} character n-grams in {time.perf_counter() - start_time:,.1f} s."


def _fit_subwords(model: TrainedModel, reporter: Reporter) -> TrainedModel:
    model, message = _run_subword_fit(model)
    reporter.log_info(message)
    return model


def try_subword_fit(model: TrainedModel, signals: StopSignals) -> tuple[TrainedModel, str | None]:
    """Fit the subwords of an unsaved `model` if that step is next, so that its weights are written only once.

    If memory is short or the fit fails, it is left to `run_post_training_steps`, which reports the cause.

    Returns:
        The model to save, and the message to log if it was fitted.

    Raises:
        Interrupted: On a stop signal. The caller must save `model`.
    """
    next_step = next((step for step in POST_TRAINING_STEPS if step.is_pending(model)), None)
    if next_step is _SUBWORD_STEP and _UNSAVED_MEMORY_MARGIN * _get_subword_fit_bytes(model) < get_usable_memory():
        with (
            suppress(MemoryError, W2VError, OSError),
            _describe_interrupt(next_step),
            signals.raise_on_signal(_format_stop_message(next_step)),
        ):
            return _run_subword_fit(model)
    return model, None


@contextmanager
def _describe_interrupt(step: PostTrainingStep) -> Iterator[None]:
    """Convert a plain KeyboardInterrupt to an Interrupted that names `step`."""
    try:
        yield
    except Interrupted:
        raise
    except KeyboardInterrupt:
        raise Interrupted(_format_stop_message(step), signal.SIGINT) from None


def _format_stop_message(step: PostTrainingStep) -> str:
    return f"Stopped during the {step.description}. {_RESUME_HINT}"


def _fit_attributes(model: TrainedModel, reporter: Reporter) -> TrainedModel:
    from w2vcli.subwords.attributes import fit_attributes

    fit = fit_attributes(model)
    reporter.log_info(
        f"Attributes: inferred {fit.inferred_count:,} vectors, and blended {fit.blended_count:,} trained ones. "
        f"They predict held-out vectors with a mean cosine of {fit.held_out_cosine:.2f}."
    )
    if items := fit.skipped_items:
        examples = ", ".join(repr(item[:64]) for item in items[:5]) + ", ..." * (len(items) > 5)
        reporter.log_warning(
            f"Items without a vector, as they share no attribute with a trained item: {len(items):,} ({examples})."
        )
    return fit.model


_SUBWORD_STEP = PostTrainingStep("subword fit", lambda model: model.needs_subword_fit, _fit_subwords)
POST_TRAINING_STEPS = (
    PostTrainingStep(
        "attribute fit", lambda model: bool(model.attributes and model.attributes.is_pending), _fit_attributes
    ),
    _SUBWORD_STEP,
)
"""In the order in which they run. Declare a step's result in `storage.overwrite.OPTIONAL_PARTS`."""


def has_only_post_training_left(model_directory: Path, steps: Sequence[PostTrainingStep]) -> bool:
    """Return whether `model_directory` has no checkpoint, and a trained model with a pending step."""
    model = None if find_manifest(model_directory, CHECKPOINT_PREFIX) else find_model(model_directory, mmap=True)
    return isinstance(model, TrainedModel) and any(step.is_pending(model) for step in steps)


def run_post_training_steps(
    writer: ModelWriter, reporter: Reporter, steps: Sequence[PostTrainingStep] = POST_TRAINING_STEPS
) -> History:
    """Apply each pending step to the saved model, save after each, and return the final history."""
    step = steps[0]
    try:
        with _describe_interrupt(step):
            model = open_trained(writer.model_directory)
        for step in steps:
            if step.is_pending(model):
                with _describe_interrupt(step):
                    writer.save(model := step.apply(model, reporter))
    except MemoryError as error:
        raise W2VError(f"There is not enough memory for the {step.description}.", step.hint) from error
    except (W2VError, OSError) as error:
        cause = error if isinstance(error, W2VError) else f"{error}."
        raise W2VError(t"The {step.description} failed: {cause}", step.hint) from error
    return model.history
