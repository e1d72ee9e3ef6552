from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests import planted
from tests.inference.models import make_random_vectors, parse_output, save_vectors

WORDS = [f"w{row}" for row in range(1500)]
COUNTS = 100_000 // np.arange(10, 1510)
TRUE_VECTORS = (
    make_random_vectors(50, 64).repeat(30, axis=0)[np.random.default_rng(0).permutation(1500)]
    + make_random_vectors(1500, 64, seed=1) / 2
)
SWAPS = {3: 40, 40: 3, 200: 700, 700: 200}


def save_noisy_model(model_directory, seed, swaps=(), dim=64, counts=COUNTS, noise_variance=20):
    """Save vectors like those of a training run: randomly rotated, with more noise for rarer words."""
    vectors = TRUE_VECTORS + make_random_vectors(1500, 64, seed=seed) * (noise_variance / COUNTS[:, None]) ** 0.5
    vectors[list(swaps)] = vectors[[SWAPS[row] for row in swaps]]
    save_vectors(
        WORDS,
        vectors @ np.linalg.qr(make_random_vectors(dim, 64, seed=seed))[0].T,
        counts=counts,
        model_directory=model_directory,
    )


@pytest.mark.parametrize(("dim", "counts"), [(64, COUNTS), (80, COUNTS), (64, 0 * COUNTS)])
def test_swapped_words_are_the_changes(w2v, dim, counts):
    save_noisy_model("w2v-model", 2, counts=counts)
    save_noisy_model("other", 3, SWAPS, dim, counts)
    changes = parse_output(w2v("compare other --json"))
    assert {change["word"] for change in changes} == {WORDS[row] for row in SWAPS}
    for model_directory, key in ("w2v-model", "neighbours"), ("other", "other_neighbours"):
        assert changes[0][key] == [
            match.word for match in w2vcli.load(model_directory).similar(changes[0]["word"], n=6)
        ]
    scores = [change["score"] for change in parse_output(w2v("compare other --json -n 30"))]
    assert (len(scores), scores) == (30, sorted(scores, reverse=True))


@pytest.mark.parametrize("other", ["other", "w2v-model"])
def test_noise_is_no_change(w2v, other):
    save_noisy_model("w2v-model", 2)
    save_noisy_model("other", 3)
    result = w2v("compare", other)
    assert (result.stdout, "No word changed" in result.stderr) == ("", True)


def test_requested_words_keep_their_scores_and_order():
    save_noisy_model("w2v-model", 2)
    save_noisy_model("other", 3, SWAPS)
    vectors = w2vcli.load()
    unchanged, changed = vectors.compare(w2vcli.load("other"), ["w5", "w40"])
    assert (unchanged.word, unchanged.score < 3, unchanged.cosine > 0.9) == ("w5", True, True)
    assert changed in vectors.compare("other")


def test_a_word_that_changed_topic_in_a_small_corpus():
    swap = {"t0w0": "t1w0", "t1w0": "t0w0"}
    w2vcli.train(planted.make_topic_records(), "a", quiet=True, threads=1)
    w2vcli.train(
        [[swap.get(word, word) for word in line] for line in planted.make_topic_records(seed=1)], "b", quiet=True
    )
    assert {change.word for change in w2vcli.load("a").compare("b")} == set(swap)


def test_noisy_models_are_inconclusive_and_not_unchanged(w2v, capsys):
    save_noisy_model("w2v-model", 2, noise_variance=2000)
    save_noisy_model("other", 3, noise_variance=2000)
    result = w2v("compare other")
    assert result.stdout == ""
    assert "too small" in result.stderr
    assert "No word changed" not in result.stderr
    assert "for 1 of 2 requested words (w1400)" in w2v("compare other w1 w1400").stderr
    frequent, rare = parse_output(w2v("compare other w1 w1400 --json"))
    assert frequent["power"] >= 0.8 > rare["power"]

    comparison = w2vcli.load().compare("other")
    assert (comparison, comparison.word_count, comparison.changed_count) == ([], 1500, 0)
    assert 750 < comparison.inconclusive_count < 1500
    assert f"too different to tell for {comparison.inconclusive_count:,} of 1,500" in capsys.readouterr().err


@pytest.mark.parametrize("noise_variance", [20, 300, 2000])
def test_power_predicts_how_many_swapped_words_are_detected(noise_variance):
    rows = np.arange(0, 1500, 15)
    save_noisy_model("w2v-model", 2, noise_variance=noise_variance)
    vectors = TRUE_VECTORS + make_random_vectors(1500, 64, seed=3) * (noise_variance / COUNTS[:, None]) ** 0.5
    vectors[rows] = vectors[rows.reshape(-1, 2)[:, ::-1].ravel()]
    save_vectors(WORDS, vectors, counts=COUNTS, model_directory="other")
    changes = w2vcli.load().compare("other", [WORDS[row] for row in rows])
    assert changes.changed_count == pytest.approx(sum(change.power for change in changes), abs=12)


def test_a_truncated_list_reports_the_total(w2v):
    save_noisy_model("w2v-model", 2)
    vectors = TRUE_VECTORS + make_random_vectors(1500, 64, seed=3) * (20 / COUNTS[:, None]) ** 0.5
    vectors[:600:20] = make_random_vectors(30, 64, seed=4)
    save_vectors(WORDS, vectors, counts=COUNTS, model_directory="other")
    result = w2v("compare other")
    assert len(result.stdout.splitlines()) == 20
    assert "30 of 1,500 shared words changed" in result.stderr
    assert "-n 30" in result.stderr


def test_the_rotation_does_not_absorb_a_change_in_a_vocabulary_smaller_than_dim():
    true_vectors = make_random_vectors(8, 128).repeat(5, axis=0)
    save_vectors(WORDS[:40], true_vectors + make_random_vectors(40, 128, seed=1) / 2)
    true_vectors[[0, 39]] = true_vectors[[39, 0]]
    save_vectors(WORDS[:40], true_vectors + make_random_vectors(40, 128, seed=2) / 2, model_directory="other")
    assert {change.word for change in w2vcli.load().compare("other")} == {"w0", "w39"}


@pytest.mark.parametrize("kind", ["graph", "events"])
def test_small_components_do_not_change_between_seeds_and_swapped_ids_do(kind):
    random = np.random.default_rng(0)
    groups = [[f"n{(start + offset) % 300}" for offset in random.choice(12, 2, replace=False)] for start in range(3000)]
    groups += [[f"a{component}", f"b{component}"] for component in range(12)] * 10

    def train_model(directory, seed, swaps):
        pairs = [[swaps.get(name, name) for name in group] for group in groups]
        if kind == "graph":
            lines, options = map(" ".join, pairs), {"format": "edges", "epochs": 3}
        else:
            lines = ["user,item", *(f"{user},{item}" for user, pair in enumerate(pairs) for item in pair)]
            options = {"format": "csv", "field": "item", "group_by": "user"}
        Path("corpus").write_text("\n".join(lines))
        w2vcli.train("corpus", directory, seed=seed, threads=1, quiet=True, **options)

    train_model("first", 1, {})
    train_model("second", 2, {})
    train_model("swapped", 3, {"n10": "n150", "n150": "n10"})
    assert w2vcli.load("first").compare("second") == []
    assert {change.word for change in w2vcli.load("first").compare("swapped")} == {"n10", "n150"}


def test_invalid_comparisons_are_rejected(w2v):
    save_vectors(WORDS[:50])
    save_vectors(WORDS[10:60], model_directory="most")
    save_vectors(WORDS[45:60], model_directory="few")
    assert "share 5 words" in w2v("compare few", status=1).stderr
    assert "not in the other model" in w2v("compare most w1", status=1).stderr
    assert "not in the vocabulary" in w2v("compare most w55", status=1).stderr
    assert "w2v train" in w2v("compare few/vocab.tsv", status=2).stderr
    assert "nowhere" in w2v("compare nowhere", status=1).stderr
