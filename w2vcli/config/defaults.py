"""The training defaults that depend on a corpus's kind, size and vocabulary. docs/methods.md lists them."""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

_CORE_COVERAGE = 0.9
_MAX_SMALL_CATALOGUE_ITEMS = 1000
_MIN_AMPLE_LABELED_BYTES = 10**7
_MIN_FAST_SCHEDULE_TOKENS, _MIN_FAST_SCHEDULE_WORDS = 500_000, 5000


class CorpusStatistics(Protocol):
    """The fields of `CorpusMetadata` that the defaults depend on."""

    @property
    def kind(self) -> str: ...
    @property
    def records(self) -> int: ...
    @property
    def tokens(self) -> int: ...
    @property
    def nodes(self) -> int: ...
    @property
    def edges(self) -> int: ...


def get_corpus_defaults(
    statistics: CorpusStatistics | None, token_count: int, counts: NDArray[np.int64] | None = None
) -> dict[str, Any]:
    """Return the defaults that differ from those of `TrainingOptions`. `token_count` excludes dropped words.

    `decay` is the maximum, which only a long run gets, and `rate_factor` multiplies the default learning rate.
    `scale_lr_for_short_run` raises the rate of a new run with fewer epochs than the default.
    `counts` (word_count,) has each word's count. Without it, the vocabulary is assumed to be large.
    """
    word_count, core_word_count = (math.inf, math.inf) if counts is None else _count_words(counts)
    if statistics is None or statistics.kind == "text":
        return _get_text_defaults(token_count, word_count, core_word_count)
    defaults = (
        _get_event_defaults(token_count, word_count, core_word_count)
        if statistics.kind == "events"
        else _get_graph_defaults(statistics, token_count)
    )
    return {"arch": "skipgram", "spelling": False, **defaults}


def get_fast_schedule(full_epochs: int, counts: NDArray[np.int64]) -> dict[str, Any]:
    """Return the defaults with which CBOW and subwords reach the score of `full_epochs` in about half the time.

    The result is empty for a small corpus, which trains in a second anyway. Where words have fewer occurrences each, as
    in Chinese, their rows need more epochs.
    """
    token_count, word_count = int(counts.sum()), int(np.count_nonzero(counts))
    if token_count < _MIN_FAST_SCHEDULE_TOKENS or word_count < _MIN_FAST_SCHEDULE_WORDS:
        return {}
    epochs = _round_and_clip(8.6 * (250 * word_count / token_count) ** 0.35, 4, max(4, round(0.75 * full_epochs)))
    return {
        "epochs": min(epochs, full_epochs),
        "neg": 12,
        "window": 6,
        "rate_factor": 1.25,
        "scale_lr_for_short_run": False,
    }


def get_labeled_run_epochs(default_epochs: int, token_count: int, labeled_byte_count: int) -> int:
    """Return the default epochs of a run with `labels`. A classifier with ample text gains little from vectors."""
    if labeled_byte_count < _MIN_AMPLE_LABELED_BYTES:
        return default_epochs
    return min(default_epochs, max(5, round(5e7 / token_count)))


def _get_text_defaults(token_count: int, word_count: float, core_word_count: float) -> dict[str, Any]:
    """A small corpus needs many epochs, but not so many that the model overfits its sentences.

    All vectors first move in one direction, and separate only after up to a million tokens of training. So a tiny
    corpus needs still more epochs, and little decay.
    """
    return {
        "sample": min(
            1.0, max(3e-5, min(1e-4, 500 / token_count), 100 / token_count, _get_min_sample(core_word_count, 20))
        ),
        "epochs": _limit_epochs(_round_and_clip(16 * (17e6 / token_count) ** 0.3, 5, 60), token_count, word_count, 1e6),
        "decay": min(5.0, 1 + token_count / 1000),
        "scale_lr_for_short_run": True,
    }


def _get_event_defaults(token_count: int, word_count: float, core_word_count: float) -> dict[str, Any]:
    """Negatives favour rare items, so that an item's neighbours are popular items, not one-off co-occurrences."""
    # A small log of many items is sparse, and more epochs overfit it.
    min_trained_tokens = 3e6 if word_count <= _MAX_SMALL_CATALOGUE_ITEMS else 0
    return {
        "window": 8,
        # Each negative lowers the stable rate of a small catalogue's rows.
        "neg": _round_and_clip(word_count / 32, 4, 32),
        "noise_exponent": -0.65,
        "rate_factor": 0.68,  # at the full rate, a window full of one repeated item makes a step overshoot
        "sample": min(1.0, max(1e-4, 100 / token_count, _get_min_sample(core_word_count, 100))),
        "epochs": _limit_epochs(
            _round_and_clip(10 * (17e6 / token_count) ** 0.4, 5, 100), token_count, word_count, min_trained_tokens
        ),
        "decay": min(2.5, 1 + token_count / 1000),
    }


def _get_graph_defaults(statistics: CorpusStatistics, token_count: int) -> dict[str, Any]:
    """A walk on a sparse graph often backtracks, so it needs a wider window. Subsampling widens it too.

    Short walks, as in some directed graphs, get little subsampling.
    """
    node_count, mean_walk_length = max(1, statistics.nodes), statistics.tokens / max(1, statistics.records)
    mean_degree = max(1, statistics.edges / node_count)
    return {
        "window": _round_and_clip(min(2 + 72 / mean_degree, mean_walk_length), 3, 20),
        "sample": min(1.0, max(min(mean_degree / 50, 1), (10 / mean_walk_length) ** 2) / node_count),
        "epochs": _round_and_clip(max(8e6, 800 * node_count) / token_count, 1, 50),
        "decay": 5.0,
    }


def _count_words(counts: NDArray[np.int64]) -> tuple[float, float]:
    """Return the number of words that occur, and the number of most frequent words that cover `_CORE_COVERAGE`."""
    cumulative_counts = np.cumsum(np.sort(counts)[::-1])
    core_word_count = np.searchsorted(cumulative_counts, _CORE_COVERAGE * cumulative_counts[-1]) + 1
    return float(np.count_nonzero(counts)), float(core_word_count)


def _get_min_sample(core_word_count: float, max_unsampled_words: int) -> float:
    """Return a lower bound on `sample`, which disables subsampling up to `max_unsampled_words` core words.

    In a small vocabulary every word is frequent, so a threshold for a large one would drop most of the corpus.
    """
    return (max_unsampled_words / core_word_count) ** 2


def _limit_epochs(epochs: int, token_count: int, word_count: float, min_trained_tokens: float) -> int:
    """Return `epochs`, raised to train on `min_trained_tokens`, or lowered to what a small vocabulary needs."""
    max_trained_tokens = 3e6 + 30 * word_count**2  # grows with the number of word pairs
    min_epochs = max(1, round(min_trained_tokens / max(token_count, 1000)))
    return max(min_epochs, math.ceil(min(epochs, max_trained_tokens / token_count)))


def _round_and_clip(value: float, minimum: int, maximum: int) -> int:
    return round(min(maximum, max(minimum, value)))
