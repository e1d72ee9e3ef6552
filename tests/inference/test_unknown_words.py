"""Every query accepts a word whose vector comes from its subwords."""

import json
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests.inference.models import parse_output, save_vectors

STEMS = ["garden", "market", "whistl", "frozen"]
SUFFIXES = ["s", "ed", "ing", "er", "ly", "ful", "ish", "ness"]
MESSAGE = "'gardenss' is not in the vocabulary, so its vector comes from its spelling. A close known word: gardens."
QUERIES = [
    "similar gardenss",
    "similar markets --not gardenss",
    "analogy markets marketed gardenss",
    "analogy markets marketed gardenss --method mul",
    "similarity gardenss gardened",
    "outlier markets marketed gardenss",
    "predict gardenss",
    "vector gardenss",
    "search gardenss --in texts.txt",
]


@pytest.fixture(scope="module")
def trained_model(tmp_path_factory):
    """Words with the same stem co-occur."""
    directory, random = tmp_path_factory.mktemp("spelled"), np.random.default_rng(0)
    corpus = [[stem + suffix for suffix in random.choice(SUFFIXES, 6)] for stem in STEMS * 300]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("W2V_CACHE", str(directory / "cache"))
        w2vcli.train(corpus, directory / "model", dim=16, epochs=10, lower=True, spelling=True, threads=1, quiet=True)
    return directory / "model"


@pytest.fixture(autouse=True)
def model(workspace, trained_model, monkeypatch):
    monkeypatch.setenv("W2V_MODEL", str(trained_model))
    Path("texts.txt").write_text("markets marketed\ngardened gardening\n")


@pytest.mark.parametrize("line", QUERIES)
def test_every_query_answers_with_a_message_unless_known_only(w2v, line):
    result = w2v(line)
    assert (result.stderr.strip(), bool(result.stdout)) == (MESSAGE, True)
    assert not w2v(line, "-q").stderr
    assert "'gardenss' is not in the vocabulary. Close" in w2v(line, "--known-only", status=1).stderr
    assert "'qqqq' is not in the vocabulary." in w2v(line.replace("gardenss", "qqqq"), status=1).stderr


@pytest.mark.parametrize("line", ["similar GARDENSS", "similar gardenss --vectors input", "predict gardenss"])
def test_an_unknown_word_is_near_its_relatives(w2v, line):
    assert all(match["word"].startswith("garden") for match in parse_output(w2v(line, "-n", 5, "--json")))


def test_subwords_do_not_apply_to_the_output_table(w2v):
    w2v("similar gardenss --vectors output", status=1)


def test_json_that_names_the_query_marks_it(w2v):
    assert parse_output(w2v("similarity gardenss gardens --json"))["spelled"] == ["gardenss"]
    assert set(parse_output(w2v("similarity gardened gardens --json"))) == {"a", "b", "score"}
    outlier = parse_output(w2v("outlier markets marketed gardenss --json"))
    assert (outlier["word"], outlier["spelled"]) == ("gardenss", ["gardenss"])
    assert [item.get("spelled") for item in parse_output(w2v("vector gardens gardenss --json"))] == [None, ["gardenss"]]
    for line in "query --json", "query --json --predict":
        answers = list(map(json.loads, w2v(line, input="gardens\nqqqq\nmarkets gardenss").stdout.splitlines()))
        assert [answer.get("spelled") for answer in answers] == [None, None, ["gardenss"]]
        assert ["error" in answer for answer in answers] == [False, True, False]


def test_a_subword_query_excludes_no_row_of_the_previous_query():
    vectors = w2vcli.load(quiet=True)
    assert [len(answer) for answer in vectors.query_many(["gardens", "gardenss"], 99)] == [31, 32]


def test_brackets_and_in_mean_the_vocabulary(capsys):
    vectors = w2vcli.load()
    assert "gardenss" not in vectors
    for words in "gardenss", ["gardens", "gardenss"]:
        with pytest.raises(KeyError):
            vectors[words]
    assert (vectors.vector(["gardens", "gardenss"]) == [vectors["gardens"], vectors.vector("gardenss")]).all()
    assert capsys.readouterr().err == MESSAGE + "\n"
    with pytest.raises(KeyError):
        w2vcli.load(known_only=True).vector("gardenss")


def test_the_blend_is_the_default_and_predict_uses_the_trained_tables(w2v):
    default, blend, trained = w2vcli.load(), w2vcli.load(vectors="blend"), w2vcli.load(vectors="input")
    assert (default.table == blend.table).all()
    assert not np.allclose(default.table, trained.table)
    assert default.predict("gardens") == trained.predict("gardens")
    assert np.float32(parse_output(w2v("vector gardens --json"))[0]["vector"]).tolist() == blend["gardens"].tolist()
    table = save_vectors(["a", "b"], model_directory="plain")
    assert (w2vcli.load("plain").table == table).all()


def test_texts_take_unknown_words():
    vectors = w2vcli.load(quiet=True)
    subword_vector = vectors.vector("gardenss")
    np.testing.assert_allclose(
        vectors.text_vectors(["Gardenss, qqqq!"])[0], subword_vector / np.linalg.norm(subword_vector), 1e-5
    )
    assert not w2vcli.load(known_only=True).text_vectors(["gardenss"], quiet=True).any()


def test_default_fills_only_the_words_without_a_vector():
    vectors, words = w2vcli.load(quiet=True), ["gardens", "qqqq", "gardenss", 7]
    expected = [vectors["gardens"], np.zeros(16), vectors.vector("gardenss"), np.zeros(16)]
    np.testing.assert_array_equal(vectors.vector(words, default=0), expected)
    np.testing.assert_array_equal(vectors.vector("qqqq", default=vectors["markets"]), vectors["markets"])
    known_only = w2vcli.load(known_only=True).vector(words, default=np.nan)
    assert np.isnan(known_only).all(axis=1).tolist() == [False, True, True, True]
    assert vectors.vector([], default=0).shape == (0, 16)


@pytest.mark.parametrize("default", ["zeros", [0, 0], np.zeros((1, 16))])
def test_an_invalid_default_is_rejected(default):
    with pytest.raises(w2vcli.UsageError, match="`default` must be"):
        w2vcli.load().vector("gardens", default=default)
