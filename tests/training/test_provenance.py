"""Provenance determines which words a model serves, and how an update treats their rows."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests import planted
from tests.training.runs import MODEL, read_model_files, read_weights
from w2vcli.storage.directory import read_trained
from w2vcli.storage.writer import open_writer


@pytest.fixture(autouse=True)
def corpora():
    planted.write_topic_corpus(Path("corpus.txt"))
    planted.write_topic_corpus(Path("half.txt"), topics=3, seed=1)


def get_topics(words):
    return {word[:2] for word in words if word.startswith("t")}


def test_words_that_a_kept_vocabulary_s_corpus_lacks_keep_their_ids_and_get_no_vector(w2v):
    w2v("train corpus.txt --dim 16")
    vocabulary_file = (MODEL / "vocab.tsv").read_bytes()
    w2v("train half.txt --keep-vocab --dim 16")
    vectors = w2vcli.load()
    assert (MODEL / "vocab.tsv").read_bytes() == vocabulary_file
    assert (
        get_topics(vectors.words)
        == get_topics(word for word, _ in vectors.predict("t1w1", n=100))
        == {"t0", "t1", "t2"}
    )
    assert json.loads(w2v("info --json").stdout)["untrained"] == 30


def test_a_word_that_is_always_alone_gets_no_vector():
    w2vcli.train(planted.make_topic_records() + [["alone"]] * 50, dim=16)
    assert "alone" not in w2vcli.load()


def test_imported_words_predict_once_they_are_trained(w2v):
    w2v("train corpus.txt --dim 16 -m first")
    w2v("export first.txt -m first")
    w2v("import first.txt")
    w2v("train corpus.txt --keep-vocab --force --dim 16")
    assert get_topics(word for word, _ in w2vcli.load().predict(["t1w1", "t1w2"], n=8)) == {"t1"}


def test_starting_over_after_an_update_keeps_only_the_last_corpus_s_words(w2v):
    w2v("train corpus.txt --dim 16")
    w2v("train half.txt --update")
    w2v("train --force --dim 16 --threads 1")
    w2v("train half.txt --dim 16 --threads 1 -m direct")
    np.testing.assert_array_equal(read_weights(), read_weights("direct"))


def test_the_last_of_many_small_updates_moves_imported_vectors_no_more_than_the_first(w2v):
    w2v("train corpus.txt --dim 16 --epochs 100 -m first")  # until even the fillers have converged
    w2v("export first.txt -m first")
    w2v("import first.txt")
    shuffled = np.random.default_rng(0).permutation(np.ravel(planted.make_topic_records(300))).reshape(300, -1).tolist()
    initial_weights = read_weights()
    for _ in range(5):
        w2vcli.train(shuffled, update=True)
    assert (
        np.linalg.norm(read_weights() - initial_weights, axis=1) / np.linalg.norm(initial_weights, axis=1)
    ).max() < 0.1
    assert planted.compute_topic_purity(MODEL) > 0.95


def test_an_update_without_a_bias_removes_it_and_keeps_the_predictions():
    w2vcli.train(planted.make_topic_records(10_000), dim=16)
    model, weights = read_trained(MODEL)
    bias = np.random.default_rng(0).normal(size=len(weights.bias)).astype(np.float32)
    with open_writer(MODEL) as writer:
        writer.save(replace(model, weights=weights._replace(bias=bias)))
    before = dict(w2vcli.load().predict("t1w1", n=100))
    w2vcli.train([["t5w1", "t5w2", "new"]] * 10, update=True, epochs=5)
    after = dict(w2vcli.load().predict("t1w1", n=100))
    assert not read_trained(MODEL)[1].bias.any()
    assert [after[word] / after["t1w2"] for word in before] == pytest.approx(
        [probability / before["t1w2"] for probability in before.values()], rel=0.05
    )


def test_the_classic_preset_s_minimum_count_holds_for_a_stored_vocabulary():
    w2vcli.build_vocab(planted.make_topic_records(200, topics=2) + [["seven", "t0w0"]] * 7)
    w2vcli.train(preset="classic", dim=8, sample=0, epochs=20, lr=0.01)
    assert len(read_trained(MODEL)[0].vocabulary) == 23


def test_info_reports_the_actual_thread_count(w2v):
    w2v("train corpus.txt --threads 1000 --dim 8")
    assert 1 <= json.loads(w2v("info --json").stdout)["threads"] < 100
    w2v("train corpus.txt --threads 1 --dim 8")
    assert json.loads(w2v("info --json").stdout)["threads"] == 1


def test_reading_the_same_corpus_again_leaves_the_model_as_it_was(w2v):
    w2v("train corpus.txt --dim 16 --spelling")
    before = read_model_files()
    w2v("vocab corpus.txt")
    assert read_model_files() == before


def test_a_reading_option_is_not_ignored_when_the_corpus_was_read_earlier(w2v):
    w2v("vocab corpus.txt --limit 1000")
    for option in "--hold-out-last", "--limit 10":
        assert "Name the corpus" in w2v(f"train {option}", status=2).stderr
    w2v("train --limit 1000 --dim 8")
