"""Training settings: the classic preset, and the defaults that depend on other settings or on the corpus."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.defaults import CorpusStatistics, get_corpus_defaults, get_fast_schedule
from w2vcli.config.fields import Options, get_option_fields, validate_options
from w2vcli.config.options import TrainingOptions
from w2vcli.errors import UsageError
from w2vcli.messages import Option

_LONG_RUN_TOKENS = 7e7  # over all epochs
_MAX_RATE_FACTOR = 1.6  # relative to the default rate


@dataclass(frozen=True)
class Settings(TrainingOptions):
    """The settings that determine a run's result. `resolve_settings` and `resolve_corpus_settings` create them."""

    @property
    def is_skipgram(self) -> bool:
        return self.arch == "skipgram"

    @property
    def is_classic(self) -> bool:
        return self.preset == "classic"

    @property
    def negative_weight(self) -> float:
        """The weight of a negative's sigmoid loss, per target. Classic skip-gram has 1 for the whole window."""
        return 0.3 if self.is_skipgram and not self.is_classic else 1.0

    @property
    def negatives_per_target(self) -> float:
        return self.neg * self.negative_weight

    @property
    def untrained_loss(self) -> float:
        """The loss per target when every score is zero (for classic skip-gram, its upper bound)."""
        return math.log(1 + self.neg) if self.loss == "softmax" else (1 + self.negatives_per_target) * math.log(2)


def resolve_settings(overrides: Options) -> Settings:
    """Return validated settings from `overrides`, then the preset, then the defaults. Raises UsageError."""
    overrides = validate_options(Settings, overrides)
    is_skipgram = overrides.get("arch") == "skipgram"
    # Without a bias, tied matrices cannot make the mean score negative, as sigmoids need.
    values: dict[str, Any] = {"bias": True} if overrides.get("tie") else {}
    if "preset" in overrides:
        values |= {"engine": "keras", "pooling": "sum", "fixed_window": True, "optimizer": "adam", "bias": True}
        values |= {"noise_exponent": 0.0, "epochs": 2, "sample": 0.0 if is_skipgram else 1e-5}
        values |= {"loss": "sigmoid" if is_skipgram else "softmax", "spelling": False}
    settings = Settings(**values | overrides)
    if is_skipgram and settings.loss != "sigmoid":
        raise UsageError(
            "Skip-gram supports only the sigmoid loss.", t"Drop {Option('loss')}, or use {Option('arch', 'cbow')}."
        )
    for name, declaration in get_option_fields(Settings).items():
        value, engines = getattr(settings, name), declaration.metadata["option"].engines
        if engines and settings.engine not in engines and value != declaration.default:
            raise UsageError(
                t"The {settings.engine} engine does not support {Option(name, value)}.",
                t"Use {Option('engine', engines[0])}.",
            )
    return replace(settings, lr=overrides.get("lr", get_default_rate(settings)))


def resolve_corpus_settings(
    overrides: Options,
    token_count: int,
    statistics: CorpusStatistics | None = None,
    is_update: bool = False,
    counts: NDArray[np.int64] | None = None,
) -> Settings:
    """Return `resolve_settings(overrides)` with the defaults that depend on the corpus's kind and size.

    `counts` (word_count,) has each word's count in the corpus. Without it, the vocabulary is assumed to be large.
    """
    overrides, defaults = validate_options(Settings, overrides), get_corpus_defaults(statistics, token_count, counts)
    if "preset" in overrides:
        return resolve_settings(overrides)
    if overrides.get("loss") == "softmax" or overrides.get("pooling") == "sum":  # only CBOW has these
        defaults["arch"] = "cbow"
    if counts is not None and not is_update and _allows_fast_schedule(defaults, overrides):
        defaults |= get_fast_schedule(defaults["epochs"], counts)
    factor, scale_lr_for_short_run = defaults.pop("rate_factor", 1), defaults.pop("scale_lr_for_short_run", False)
    settings = resolve_settings(defaults | overrides)
    if scale_lr_for_short_run and not is_update:
        factor *= _get_short_run_factor(settings, defaults["epochs"], token_count)
    if "lr" not in overrides and settings.optimizer == "sgd":
        settings = replace(settings, lr=round(factor * settings.lr, 5))
    if "decay" in overrides:
        return settings
    # Decay is proportional to how far training can move a row, so that it does not erase a short run.
    decay = min(defaults["decay"], 6 * settings.epochs * min(settings.lr, get_default_rate(settings)))
    return replace(settings, decay=0.0 if settings.tie or settings.optimizer == "adam" else round(decay, 4))


def _allows_fast_schedule(defaults: Options, overrides: Options) -> bool:
    """Return whether the run's length is left to the defaults, and its model is the one that the schedule suits."""
    values = {**defaults, **overrides}
    expected = {"engine": "cpu", "arch": "cbow", "loss": "sigmoid", "spelling": True}
    return (
        "epochs" not in overrides
        and overrides.get("neg", 0) <= TrainingOptions.neg  # more negatives lower the stable rate
        and defaults.get("spelling", True)
        and all(values.get(name, value) == value for name, value in expected.items())
    )


def _get_short_run_factor(settings: Settings, default_epochs: int, token_count: int) -> float:
    """Return the learning rate multiplier for a run with fewer than `default_epochs` epochs.

    It is 1 for a run with many tokens, and lower with more negatives, which reduce the stable rate.
    """
    if settings.batch_size:  # a large batch would be unstable at a higher rate
        return 1
    factor = min(default_epochs / settings.epochs, _LONG_RUN_TOKENS / (token_count * settings.epochs)) ** 0.3
    return max(1, min(factor, _MAX_RATE_FACTOR * min(1, TrainingOptions.neg / settings.neg)))


def get_stability_rate(settings: Settings) -> float:
    """Return the rate at which frequent rows are kept stable: `settings.lr`, clipped to the range of defaults."""
    return min(max(settings.lr, get_default_rate(settings)), _MAX_RATE_FACTOR * get_default_rate(settings))


def get_default_rate(settings: Settings) -> float:
    if settings.optimizer == "adam":
        return 0.001
    # A skip-gram step sums over its window, so a wider window needs a lower rate.
    return round(0.035 * min(1, 6 / (settings.window + 1)), 5) if settings.is_skipgram else 0.06
