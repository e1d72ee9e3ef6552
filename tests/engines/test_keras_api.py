"""`w2vcli.keras`, the weights file in real Keras, and the examples."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests import planted
from w2vcli import keras as wk
from w2vcli.storage.directory import read_trained

import keras  # isort: skip

ROOT = Path(__file__).parents[2]
MODEL = Path("w2v-model")


@pytest.fixture
def trained_weights():
    w2vcli.train(planted.make_topic_records(), dim=16, epochs=2, quiet=True)
    return read_trained(MODEL)[1]


def test_keras_loads_the_weights_file(trained_weights):
    model = wk.Batches(dim=16).model()
    model.load_weights(MODEL / "model.weights.h5")
    for loaded in model, wk.load_model():
        for matrix, expected in zip(loaded.get_tables(), trained_weights, strict=True):
            np.testing.assert_array_equal(matrix, expected)


def test_w2v_opens_a_weights_file_that_keras_saved(trained_weights):
    batches = wk.Batches(dim=16, bias=True, optimizer="adam")
    model = wk.load_model(batches=batches)
    batches.fit(model, epochs=1, steps_per_epoch=2, verbose=0)
    model.save_weights(MODEL / "model.weights.h5")
    for matrix, expected in zip(read_trained(MODEL)[1], model.get_tables(), strict=True):
        np.testing.assert_array_equal(matrix, expected)
    assert model.get_tables().bias.any()


def test_the_manuals_model_is_fitted_saved_and_queried(w2v):
    w2vcli.build_vocab(planted.make_topic_records(), quiet=True)
    manual = (ROOT / "docs" / "keras.md").read_text(encoding="utf-8")
    names = {}
    for block in manual.split("```python\n")[2:4]:
        exec(block.split("```")[0].replace("epochs=5", "epochs=3"), names)
    assert planted.compute_topic_purity(MODEL) > 0.95
    assert w2v("similar t1w1 -n 1").stdout.startswith("t1w")
    history = read_trained(MODEL)[0].history
    assert (history.origin, len(history.loss)) == ("custom", 3)
    assert history.loss[-1] < history.loss[0]

    batches = names["batches"]
    batch = batches.inputs()
    scores = (keras.ops.zeros_like(batch["centres"], "float32")[..., None] + np.zeros(n, "float32") for n in (1, 16))
    hinged = wk.Word2Vec(batch, names["HingeLoss"]()(*scores, wk.Masks()(batch)))
    hinged.compile()
    assert hinged.evaluate(iter(batches), steps=2, verbose=0, return_dict=True)["loss"] == pytest.approx(15.7, abs=0.3)


def test_saving_loses_no_weights_unless_forced(trained_weights, w2v):
    batches = wk.Batches(dim=8)
    model = batches.model()
    wk.save(model, batches)  # `w2v train` could make the old ones again
    w2vcli.train(["other words"], "other", min_count=1, quiet=True)
    for directory in MODEL, "other":
        with pytest.raises(w2vcli.W2VError, match="force=True"):
            wk.save(model, batches, directory)
    assert "custom weights" in w2v("train", status=1).stderr
    for vectors, cause in (np.ones((2, 8)), "a row for each"), (np.full((63, 8), np.nan), "NaN"):
        with pytest.raises(w2vcli.W2VError, match=cause):
            wk.save(model, batches, vectors=vectors, force=True)
    wk.save(model, batches, "other", vectors=np.ones((63, 3)), force=True)
    assert w2vcli.load("other")["t1w1"].tolist() == [1, 1, 1]
    assert wk.load_model("other").get_tables().input.shape == (63, 3)


def test_saving_records_which_rows_were_trained():
    w2vcli.train([*planted.make_topic_records(topics=3), *[["alone"]] * 9], dim=16, epochs=2, quiet=True)
    before = read_trained(MODEL)[0].provenance.input_tokens[:].copy()
    batches = wk.Batches(dim=16, epochs=1)
    model = wk.load_model(batches=batches)
    for runs in 1, 2:
        wk.save(model, batches, force=True)
        np.testing.assert_array_equal(read_trained(MODEL)[0].provenance.input_tokens[:], runs * before)
        assert len(w2vcli.load()) == len(batches.words) - 1
        assert "alone" not in w2vcli.load()
        batches.fit(model, steps_per_epoch=2, verbose=0)


def test_a_fit_that_diverges_or_learns_nothing_fails(trained_weights):
    batches = wk.Batches(dim=16, lr=1000, epochs=1)
    with pytest.raises(w2vcli.W2VError, match="diverged"):
        batches.fit(batches.model(), verbose=0)
    batches = wk.Batches(dim=16, lr=1e-9, epochs=1)
    batches.fit(model := batches.model(), steps_per_epoch=2, verbose=0)
    with pytest.raises(w2vcli.W2VError, match="next to nothing"):
        wk.save(model, batches)


def test_batches_reject_unknown_and_mismatched_settings(trained_weights):
    with pytest.raises(w2vcli.UsageError, match="no setting 'windows'"):
        wk.Batches(windows=3)
    with pytest.raises(w2vcli.UsageError, match="dim=16"):
        wk.load_model(batches=wk.Batches(dim=8))


def test_characters_give_vectors_to_words_that_are_too_rare_to_learn(w2v):
    """A topic's words share a character. The rare words occur once, beside an uninformative filler."""
    stems = "木水火金土山"
    corpus = [
        [word if word[0] == "f" else stems[int(word[1])] + word[3] for word in record]
        for record in planted.make_topic_records(500)
    ]
    rare = [stem + ending for stem in stems for ending in "甲乙丙"]
    w2vcli.train(corpus + [[word, "filler0"] for word in rare], min_count=1, dim=16, epochs=8, quiet=True)
    runpy.run_path(str(ROOT / "examples" / "characters.py"))["train"](MODEL, "characters", dim=16, epochs=8)

    def compute_accuracy(directory):
        vectors = w2vcli.load(directory)
        return np.mean([max(stems, key=lambda stem: vectors.similarity(word, stem + "0")) == word[0] for word in rare])

    assert compute_accuracy("characters") > 0.9 > 0.5 > compute_accuracy(MODEL)
    assert w2v("similar 木甲 -m characters").stdout.startswith("木")


def test_the_classifier_separates_topics():
    w2vcli.train(ROOT / "examples" / "corpus.txt", threads=1, quiet=True)
    assert runpy.run_path(str(ROOT / "examples" / "classifier.py"))["accuracy"] >= 0.8
