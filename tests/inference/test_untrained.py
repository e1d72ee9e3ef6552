"""Rows that were never trained, or are corrupt, never appear in a result."""

from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests import planted
from tests.inference.models import make_random_vectors, parse_output, save_vectors

OPTIONS = {"dim": 16, "epochs": 3, "threads": 1, "quiet": True}
TRAINED_WORDS = {f"t{topic}w{word}" for topic in range(3) for word in range(10)} | {"filler0", "filler1", "filler2"}


def test_words_that_the_corpus_lacked_are_in_no_answer(w2v):
    w2vcli.train(planted.make_topic_records(), **OPTIONS)
    w2vcli.train(planted.make_topic_records(topics=3), keep_vocab=True, force=True, **OPTIONS)
    assert "t5w0\t" in Path("w2v-model/vocab.tsv").read_text()
    for line in "similar t0w0", "similar t0w0 --vectors output", "analogy t0w0 t0w0 t0w0 --method mul", "predict t0w0":
        assert {match["word"] for match in parse_output(w2v(line, "-n", 99, "--json"))} | {"t0w0"} == TRAINED_WORDS
    w2v("export words.txt --format glove")
    assert {line.split()[0] for line in Path("words.txt").read_text().splitlines()} == TRAINED_WORDS
    vectors = w2vcli.load()
    assert (set(vectors), len(vectors.table), "t5w0" in vectors) == (TRAINED_WORDS, len(TRAINED_WORDS), False)
    assert {text.get_text() for text in vectors.plot("words.png", projection="pca").axes[0].texts} == TRAINED_WORDS
    assert not vectors.text_vectors([["t5w0"]], quiet=True).any()
    Path("pairs").write_text("t0w0 t0w1 9\nt0w0 t1w1 1\nt0w0 t5w0 1\n")
    assert vectors.evaluate("pairs").covered == 2
    for line in "similar t5w0", "vector t5w0", "predict t5w0":
        assert "never trained" in w2v(line, status=1).stderr
    assert "never trained" in w2v("query", input="t5w0").stderr
    w2vcli.train(planted.make_topic_records(), update=True, quiet=True, threads=1, epochs=1)
    assert "t5w0" in w2vcli.load()


@pytest.mark.parametrize("options", [{"keep_vocab": True, "force": True}, {"update": True}])
def test_imported_words_predict_once_they_are_trained(w2v, options):
    save_vectors([*sorted(TRAINED_WORDS), "absent"], make_random_vectors(len(TRAINED_WORDS) + 1, 16))
    w2vcli.train(planted.make_topic_records(topics=3), **(OPTIONS | {"epochs": 10}), **options)
    probabilities = dict(w2vcli.load().predict(["t0w0", "t0w1"], 99))
    assert set(probabilities) == TRAINED_WORDS
    assert sum(probability for word, probability in probabilities.items() if word.startswith("t0")) > 0.5


@pytest.mark.parametrize("corrupt_bytes", [bytes(64), b"\xff" * 64], ids=["zeros", "nan"])
@pytest.mark.parametrize("line", ["similar w0", "vector w9", "predict w0", "export out.bin", "outlier w0 w1 w9"])
def test_corrupt_weights_give_an_error_and_no_numbers(w2v, line, corrupt_bytes):
    table = save_vectors(
        [f"w{row}" for row in range(20)], make_random_vectors(20, 16), output=make_random_vectors(20, 16)
    )
    weights = Path("w2v-model/model.weights.h5")
    weights.write_bytes(weights.read_bytes().replace(table[9].tobytes(), corrupt_bytes))
    result = w2v(line, status=1)
    assert ("damaged" in result.stderr, result.stdout, Path("out.bin").exists()) == (True, "", False)


@pytest.mark.parametrize("line", ["similar a", "vector b", "predict b", "similarity a b", "outlier a b c"])
def test_no_query_prints_nan(w2v, line):
    save_vectors(["a", "b", "c"], [[1, 0], [np.nan, 1], [1, 1]], output=make_random_vectors(3, 2))
    assert "NaN" in w2v(line, status=1).stderr
