"""The defaults learn small vocabularies, and the health check fails any setting that prevents it."""

import re
from pathlib import Path

import numpy as np
import pandas
import pytest

import w2vcli
from tests.training.runs import MODEL
from w2vcli.config.settings import resolve_corpus_settings
from w2vcli.messages import Option
from w2vcli.model.corpus_metadata import CorpusMetadata
from w2vcli.training.health import TrainingHealthError

EVENTS = {"field": "item", "group_by": "basket"}


def generate_baskets(item_count, event_count, zipf_exponent=0):
    """Return baskets (basket_count, 3). Each is a shuffled fixed triple: the items with one value of `item // 3`."""
    random = np.random.default_rng(0)
    weights = np.arange(1.0, item_count // 3 + 1) ** -zipf_exponent
    triples = random.choice(len(weights), event_count // 3, p=weights / weights.sum())
    return random.permuted(3 * triples[:, None] + np.arange(3), axis=1)


def train_on_baskets(baskets, **options):
    pandas.DataFrame({"basket": np.arange(len(baskets)).repeat(3), "item": baskets.ravel()}).to_parquet("log.parquet")
    w2vcli.train("log.parquet", **EVENTS, **{"dim": 16, "threads": 1, **options})
    return w2vcli.load()


def get_partner_probabilities(vectors):
    """Return the predicted probability of both partners of every item. The true value is 0.5."""
    predictions = {int(item): dict(vectors.predict(item, n=3)) for item in vectors.words}
    return np.array(
        [
            scores.get(str(item // 3 * 3 + (item + offset) % 3), 0)
            for item, scores in predictions.items()
            for offset in (1, 2)
        ]
    )


def compute_neighbour_purity(vectors, group_size):
    return np.mean(
        [int(vectors.similar(word, n=1)[0][0]) // group_size == int(word) // group_size for word in vectors.words]
    )


@pytest.mark.parametrize(
    ("item_count", "event_count", "zipf_exponent", "tolerance"),
    [(30, 10**6, 0, 0.03), (30, 300_000, 1.5, 0.05), (12, 150, 0, 0.1), (30, 600, 1, 0.1), (300, 100_000, 1, 0.2)],
)
def test_defaults_learn_a_small_catalogue(item_count, event_count, zipf_exponent, tolerance):
    vectors = train_on_baskets(generate_baskets(item_count, event_count, zipf_exponent), dim=64)
    assert np.abs(get_partner_probabilities(vectors) - 0.5).max() < tolerance
    assert compute_neighbour_purity(vectors, group_size=3) == 1
    assert vectors.similarity("0", "3") < 0.5


def test_a_tail_of_rare_items_does_not_bring_subsampling_back():
    counts = np.array([30_000] * 30 + [5] * 5000)
    metadata = CorpusMetadata("", records=1, tokens=int(counts.sum()), min_count=5, kind="events")
    assert resolve_corpus_settings({}, metadata.tokens, metadata, counts=counts).sample == 1


def test_defaults_learn_text_with_a_small_vocabulary():
    random = np.random.default_rng(0)
    np.savetxt("corpus.txt", 4 * random.integers(3, size=(150_000, 1)) + random.integers(4, size=(150_000, 2)), "%d")
    w2vcli.train("corpus.txt", format="text", dim=16, threads=1)
    assert dict(w2vcli.load().predict("0", n=4)) == pytest.approx(dict.fromkeys("0123", 0.25), abs=0.03)


@pytest.mark.parametrize("clique_size", [5, 15])
def test_defaults_learn_a_small_graph(clique_size):
    nodes = range(2 * clique_size)
    edges = [(str(a), str(b)) for a in nodes for b in nodes if a < b and a // clique_size == b // clique_size]
    w2vcli.train([*edges, ("0", str(clique_size))], format="edges", dim=16, threads=1)
    vectors = w2vcli.load()
    assert compute_neighbour_purity(vectors, clique_size) == 1
    assert vectors.similarity("1", str(clique_size + 1)) < 0.5


@pytest.mark.parametrize("kind", ["text", "events"])
def test_defaults_for_a_large_vocabulary_do_not_depend_on_its_counts(kind):
    counts = 5 + 1_500_000 // np.arange(1, 70_000)
    metadata = CorpusMetadata("", records=1, tokens=int(counts.sum()), min_count=5, kind=kind)
    overrides = {"spelling": False}  # the fast schedule does depend on them (test_planning.py)
    assert resolve_corpus_settings(overrides, metadata.tokens, metadata, counts=counts) == resolve_corpus_settings(
        overrides, metadata.tokens, metadata
    )


@pytest.mark.parametrize(
    "options",
    [
        {"sample": 1e-4, "epochs": 31, "neg": 32},
        {"lr": 3e-5},
        {"neg": 256, "epochs": 1},
        {"window": 256, "epochs": 1},
    ],
    ids=str,
)
def test_a_run_that_learnt_nothing_fails_and_its_hint_works(options):
    baskets = generate_baskets(30, 300_000)
    with pytest.raises(TrainingHealthError, match="learnt next to nothing") as failure:
        train_on_baskets(baskets, **options)
    assert not (MODEL / "model.weights.h5").exists()
    hints = {part.name: part.value for part in failure.value.hint.parts if isinstance(part, Option)}
    assert np.median(get_partner_probabilities(train_on_baskets(baskets, **options | hints))) > 0.4


def test_a_trial_run_that_learnt_nothing_is_saved_with_a_warning(w2v):
    np.savetxt(Path("corpus.txt"), generate_baskets(30, 3000), "%d")
    assert re.search(r"learnt next to nothing.*--epochs 333", w2v("train corpus.txt --epochs 1 --dim 16").stderr)


@pytest.mark.parametrize("item_count", [10, 300])
def test_a_log_without_structure_does_not_fail(item_count):
    baskets = np.random.default_rng(0).random((20_000, item_count)).argsort(axis=1)[:, :3]
    assert len(train_on_baskets(baskets)) == item_count
