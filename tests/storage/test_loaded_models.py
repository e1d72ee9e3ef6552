"""Overwriting a model's files in place, as `cp` does, must not affect a process that has loaded it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests import planted
from tests.inference.models import make_random_vectors, save_vectors
from w2vcli.training import inputs

WEIGHTS = Path("w2v-model/model.weights.h5")
WORDS = [f"w{index}" for index in range(5000)]


def overwrite_weights():
    with open(WEIGHTS, "r+b") as file:
        file.write(b"\xff" * WEIGHTS.stat().st_size)


def test_answers_survive_overwritten_weights():
    save_vectors(WORDS, output=make_random_vectors(5000, 8, seed=1))
    reference = w2vcli.load()
    expected = reference.similar("w1"), reference.predict("w4999"), reference.table.tolist()
    vectors = w2vcli.load()
    overwrite_weights()
    assert (vectors.similar("w1"), vectors.predict("w4999"), vectors.table.tolist()) == expected


def test_answers_survive_truncated_files():
    save_vectors(WORDS)
    program = (  # in a subprocess, because the failure is SIGBUS
        "import pathlib, w2vcli; vectors = w2vcli.load()\n"
        "for path in pathlib.Path('w2v-model').iterdir(): path.write_bytes(b'')\n"
        "print(vectors.similar('w4999')[0].word)"
    )
    expected = w2vcli.load().similar("w4999")[0].word
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == expected


def test_damage_fails_the_load_and_with_mmap_only_the_query_that_reads_it():
    matrix = save_vectors(WORDS)
    WEIGHTS.write_bytes(WEIGHTS.read_bytes().replace(matrix[-1].tobytes(), matrix[0].tobytes()))
    with pytest.raises(w2vcli.W2VError, match="has changed"):
        w2vcli.load()
    vectors = w2vcli.load(mmap=True)
    assert (vectors["w0"] == matrix[0]).all()
    with pytest.raises(w2vcli.W2VError, match="has changed"):
        vectors["w4999"]


def test_an_update_survives_weights_overwritten_while_it_reads_the_corpus(monkeypatch):
    options = {"dim": 8, "epochs": 5, "threads": 1, "quiet": True}
    for model in "w2v-model", "reference":
        w2vcli.train(planted.make_topic_records(), model, **options)
    w2vcli.train(planted.make_topic_records(seed=1), "reference", update=True, **options)
    read_corpus = inputs.read_corpus

    def overwrite_and_read_corpus(*arguments, **keywords):
        overwrite_weights()
        return read_corpus(*arguments, **keywords)

    monkeypatch.setattr(inputs, "read_corpus", overwrite_and_read_corpus)
    w2vcli.train(planted.make_topic_records(seed=1), update=True, **options)
    np.testing.assert_array_equal(w2vcli.load().table, w2vcli.load("reference").table)
