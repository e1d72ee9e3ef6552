"""Detect a failed run. The loss alone cannot, because collapsed vectors lower it too."""

import math

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.settings import Settings, resolve_corpus_settings
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.errors import W2VError
from w2vcli.messages import MessageLike, Option
from w2vcli.model.corpus_metadata import CorpusMetadata
from w2vcli.model.weights import Floats
from w2vcli.training.engine import INITIAL_NORM
from w2vcli.training.pair_margins import measure_pair_margins

_CHECKED_ROW_COUNT = 1000  # the most frequent new words: if they have not learnt, no others have
_MIN_NORM_GROWTH, _MIN_NORM = 1.3, 0.1  # trained rows have norms from 1 to 10
_MIN_COSINE_DISTANCE = 5e-4  # mean, between rows. A single epoch on a small corpus gives ten times as much
_SMALL_CORPUS_TOKENS, _SMALL_CORPUS_TOLERANCE = 10_000, 8
_MIN_BASELINE_MARGIN, _MIN_STANDARD_ERRORS = 0.05, 6  # below either, the corpus shows no structure to learn
_MIN_MARGIN_RATIO = 0.1  # of the model to the baseline. Converged models have 1 or more
_MAX_TRIAL_TOKENS = 200_000
"""Over all epochs. A run that `epochs` cuts this short is a trial: neighbours may be right before scores are."""


class TrainingHealthError(W2VError):
    """The run must not be saved, and resuming it would fail again."""

    def __init__(self, symptom: str, hint: MessageLike) -> None:
        super().__init__(f"{symptom}. Any earlier weights are kept.", hint)


class DivergenceError(TrainingHealthError):
    def __init__(self, settings: Settings, symptom: str) -> None:
        lower_rate = Option("lr", float(f"{min(settings.lr / 4, 0.1):.2g}"))
        super().__init__(f"Training diverged: {symptom}", t"Try a lower rate, such as {lower_rate}.")


def check_loss(loss: float, untrained_loss: float, settings: Settings, max_ratio: float = 1.5) -> None:
    """Raise DivergenceError if `loss` is NaN or above `max_ratio` times `untrained_loss`."""
    if not loss <= max_ratio * untrained_loss:
        raise DivergenceError(settings, f"the loss is {loss:.3g}, and an untrained model's is {untrained_loss:.3g}")


def check_vectors(
    inputs: Floats,
    is_new: NDArray[np.bool_],
    corpus: EncodedCorpus,
    settings: Settings,
    metadata: CorpusMetadata | None = None,
    scale: float = 1.0,
    outputs: Floats | None = None,
) -> MessageLike | None:
    """Check that the rows marked by `is_new` have learnt. `inputs` and `outputs` are (word_count, dim).

    `scale` is the input rows' initial scale. Without `outputs`, only the input rows' geometry is checked.

    Returns:
        A warning if nothing was learnt because the corpus has no structure or the run is a trial, or else None.

    Raises:
        TrainingHealthError: If the model lacks associations that the corpus has, or its settings left the rows
            degenerate.
    """
    is_checked = corpus.has_context & is_new
    if not is_checked.any():
        return None
    symptom, is_untrained = _find_degenerate_rows(inputs, is_checked, corpus, settings, scale)
    is_underfitted = outputs is not None and _is_underfitted(inputs, outputs, is_checked, corpus, settings)
    if not (symptom or is_underfitted):
        return None
    architecture = {name: getattr(settings, name) for name in ("engine", "arch", "window", "optimizer")}
    defaults = resolve_corpus_settings(architecture, corpus.tokens, metadata, counts=corpus.counts)
    tolerance = 1 if corpus.tokens >= _SMALL_CORPUS_TOKENS else _SMALL_CORPUS_TOLERANCE
    suggestions = _suggest_defaults(settings, defaults, tolerance, include_epochs=is_untrained and tolerance == 1)
    is_failure = bool(symptom and suggestions)
    if is_underfitted:
        symptom = (
            "Training learnt next to nothing: the corpus has words that co-occur, and the model does not predict them"
        )
        suggestions = _suggest_defaults(settings, defaults, tolerance=1, include_epochs=True)
        suggestions += _suggest_model_defaults(
            settings, resolve_corpus_settings({}, corpus.tokens, metadata, counts=corpus.counts)
        )
        suggestions = suggestions or [Option("epochs", 4 * settings.epochs)]
        is_failure |= settings.epochs >= defaults.epochs or corpus.tokens * settings.epochs > _MAX_TRIAL_TOKENS
    hint = t"For a corpus of this size, try {suggestions}."
    if is_failure:
        raise TrainingHealthError(str(symptom), hint)
    return t"{symptom}. {hint if is_underfitted else 'The corpus has too little structure to distinguish its words.'}"


def _find_degenerate_rows(
    inputs: Floats, is_checked: NDArray[np.bool_], corpus: EncodedCorpus, settings: Settings, scale: float
) -> tuple[str | None, bool]:
    """Return a description if the most frequent checked rows are untrained or collapsed, and whether untrained."""
    indices = np.flatnonzero(is_checked)
    rows = inputs[indices[np.argsort(-corpus.counts[indices], kind="stable")[:_CHECKED_ROW_COUNT]]] / scale
    norms = np.linalg.norm(rows.astype(float), axis=1)
    mean_direction = (rows / np.maximum(norms, 1e-30)[:, None]).mean(axis=0)
    if np.median(norms) < max(_MIN_NORM, _MIN_NORM_GROWTH * INITIAL_NORM * math.exp(-settings.decay)):
        return "Training learnt next to nothing: the vectors are close to their initial values", True
    if min(rows.shape) > 2 and 1 - mean_direction @ mean_direction < _MIN_COSINE_DISTANCE:
        return "The vectors collapsed: they all have the same direction", False
    return None, False


def _is_underfitted(
    inputs: Floats, outputs: Floats, is_checked: NDArray[np.bool_], corpus: EncodedCorpus, settings: Settings
) -> bool:
    """Return whether pair counts find significant associations in the corpus, and the model almost none."""
    sufficient_margin = _MIN_MARGIN_RATIO  # the baseline is at most 1
    if (margins := measure_pair_margins(inputs, outputs, is_checked, corpus, settings, sufficient_margin)) is None:
        return False
    min_baseline = max(_MIN_BASELINE_MARGIN, _MIN_STANDARD_ERRORS * margins.baseline_standard_error)
    return margins.baseline > min_baseline and margins.model < _MIN_MARGIN_RATIO * margins.baseline


def _suggest_defaults(settings: Settings, defaults: Settings, tolerance: float, include_epochs: bool) -> list[Option]:
    """Return the default of each setting that slows learning by more than the factor `tolerance`."""
    is_harmful = {
        "sample": 0 < settings.sample * tolerance < defaults.sample,
        "neg": settings.neg > defaults.neg * tolerance,
        "lr": settings.lr * tolerance < defaults.lr,
        "decay": settings.decay > max(defaults.decay, 1) * tolerance,
        "epochs": include_epochs and settings.epochs < defaults.epochs,
    }
    return [_get_rounded_option(defaults, name) for name in is_harmful if is_harmful[name]]


def _suggest_model_defaults(settings: Settings, defaults: Settings) -> list[Option]:
    """Return the defaults of the model's shape and negative distribution, where its own can prevent learning."""
    is_harmful = {
        "window": settings.window > defaults.window,
        "noise_exponent": settings.noise_exponent != defaults.noise_exponent,
        "dim": settings.dim <= 2,
    }
    return [_get_rounded_option(defaults, name) for name in is_harmful if is_harmful[name]]


def _get_rounded_option(settings: Settings, name: str) -> Option:
    value = getattr(settings, name)
    return Option(name, float(f"{value:.4g}") if isinstance(value, float) else value)
