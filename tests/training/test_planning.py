"""Planning is a pure function of word statistics, and its result is immutable."""

from dataclasses import FrozenInstanceError

import numpy as np
import pytest

from w2vcli.model.model import Model
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.training.planning import WordStatistics, plan_run


def test_a_plan_needs_no_corpus_and_cannot_be_changed():
    counts = np.array([50, 30, 20])
    model = Model(Vocabulary.from_words(["a", "b", "alone"], counts))
    plan = plan_run(model, WordStatistics(counts, np.array([True, True, False])), {"epochs": 2}, None)
    assert (plan.history.origin, plan.settings.epochs) == ("trained", 2)
    assert plan.provenance.input_tokens.tolist() == [100, 100, 0]
    with pytest.raises(FrozenInstanceError):
        plan.state.replica_count = 2
    for array in plan.state.epoch_sums, plan.state.warm_start.rate_factors:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def plan_zipf_text(token_count, word_count, prefix="w", **overrides):
    """Return the settings of a new run on text with Zipf's frequencies."""
    frequencies = 1 / np.arange(1, word_count + 1)
    counts = np.maximum(1, token_count * frequencies / frequencies.sum()).astype(np.int64)
    words = [prefix + chr(0x4E00 + row % 1000) + chr(0x4E00 + row // 1000) for row in range(word_count)]
    model = Model(Vocabulary.from_words(words, counts))
    return plan_run(model, WordStatistics(counts, counts > 0), overrides, None).settings


def test_text_gets_the_fast_schedule_with_more_epochs_for_a_larger_vocabulary():
    small, large = (plan_zipf_text(17_000_000, word_count) for word_count in (68_000, 140_000))
    assert (small.epochs, small.neg, small.window, small.lr) == (9, 12, 6, 0.075)
    assert large.epochs == 11


def test_the_fast_schedule_keeps_explicit_settings():
    settings = plan_zipf_text(17_000_000, 68_000, arch="cbow", neg=16, window=3, lr=0.05)
    assert (settings.epochs, settings.neg, settings.window, settings.lr) == (9, 16, 3, 0.05)


@pytest.mark.parametrize(
    "overrides",
    [{"epochs": 16}, {"spelling": False}, {"loss": "softmax"}, {"neg": 32}, {"engine": "keras"}, {"prefix": "7"}],
    ids=str,
)
def test_another_model_or_length_gets_the_full_schedule(overrides):
    settings = plan_zipf_text(17_000_000, 68_000, **overrides)
    assert (settings.epochs, settings.neg, settings.window, settings.lr) == (16, overrides.get("neg", 16), 5, 0.06)


@pytest.mark.parametrize(("token_count", "word_count"), [(100_000, 6000), (17_000_000, 2000)])
def test_a_small_corpus_or_vocabulary_gets_the_full_schedule(token_count, word_count):
    assert plan_zipf_text(token_count, word_count) == plan_zipf_text(token_count, word_count, neg=16, window=5, lr=0.06)


@pytest.mark.parametrize("token_count", [600_000, 10**7, 10**9, 10**11])
@pytest.mark.parametrize("word_count", [5000, 200_000])
def test_the_fast_schedule_is_shorter_than_the_full_one(token_count, word_count):
    full_epochs = plan_zipf_text(token_count, word_count, spelling=False).epochs
    assert 1 <= plan_zipf_text(token_count, word_count).epochs <= full_epochs
