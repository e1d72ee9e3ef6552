"""`w2v train --engine keras`. `test_keras_backends.py` runs part of this file on the other back ends."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests import planted
from w2vcli.engines.keras import KerasEngine
from w2vcli.errors import Interrupted
from w2vcli.storage.directory import read_trained

RECORDS = planted.make_topic_records()
CLASSIC = [{"preset": "classic", "arch": arch, "sample": 0, "lr": 0.01, "epochs": 2} for arch in ("cbow", "skipgram")]


def train(model="model", corpus=RECORDS, **settings):
    defaults = {"engine": "keras", "dim": 16, "epochs": 5, "threads": 1, "quiet": True}
    return w2vcli.train(corpus, model, **defaults | settings)


@pytest.mark.parametrize(
    "objective", [planted.OBJECTIVES[1], *CLASSIC], ids=lambda objective: "-".join(map(str, objective.values()))
)
def test_accuracy_and_biases_on_the_planted_topics(objective):
    history = train(**objective, threads=2)
    assert planted.compute_topic_purity(Path("model")) > 0.95
    assert history.loss[-1] < history.loss[0] < history.settings.untrained_loss
    assert len(history.accuracy) == len(history.loss)
    assert 0 < history.accuracy[-1] < 1
    assert read_trained(Path("model"))[1].bias.any() == ("preset" in objective)


def test_the_recipes_parts_are_options(w2v):
    planted.write_topic_corpus(Path("corpus.txt"))
    flags = "--tie --bias --pooling sum --fixed-window --optimizer adam --batch-size 200 --lr 0.01 --epochs 3"
    assert "accuracy" in w2v(f"train corpus.txt --engine keras --dim 16 {flags}").stderr
    _, tables = read_trained(Path("w2v-model"))
    np.testing.assert_array_equal(tables.input, tables.output)
    assert planted.compute_topic_purity(Path("w2v-model")) > 0.95


@pytest.mark.parametrize("settings", [{"tie": True}, {"pooling": "sum", "batch_size": 1024, "neg": 40}], ids=str)
def test_gradient_descent_learns_with_other_options(settings):
    history = train(**settings, epochs=8)
    assert history.loss[-1] < 0.5 * history.settings.untrained_loss
    assert planted.compute_topic_purity(Path("model")) > 0.9


def test_adam_resumes_exactly(monkeypatch):
    train("whole", **CLASSIC[0])
    original, chunks = KerasEngine.train, []

    def train_and_interrupt(engine, chunk, worker):
        chunks.append(chunk)
        if len(chunks) == 1:
            os.kill(os.getpid(), signal.SIGINT)
        return original(engine, chunk, worker)

    monkeypatch.setattr(KerasEngine, "train", train_and_interrupt)
    with pytest.raises(Interrupted):
        train("parts", **CLASSIC[0])
    w2vcli.train(model="parts", resume=True, threads=1, quiet=True)
    for whole, parts in zip(read_trained(Path("whole"))[1], read_trained(Path("parts"))[1], strict=True):
        np.testing.assert_array_equal(whole, parts)


def test_adam_scales_the_rate_of_existing_rows_in_an_update():
    train(engine="cpu", epochs=20)
    before = read_trained(Path("model"))[1].input.copy()
    more = [[*record, "new"] for record in planted.make_topic_records(15, seed=1)]
    train(corpus=more, update=True, optimizer="adam", lr=0.01, sample=0, min_count=1)
    after = read_trained(Path("model"))[1].input
    assert 0 < np.abs(after[:-1] - before).max() < 0.005
    assert np.abs(after[-1]).max() > 0.5 / 16**0.5  # the new word has left the range that it began in


def test_a_checkpoint_without_adams_state_is_rejected(monkeypatch):
    original = KerasEngine.__init__
    monkeypatch.setattr(
        KerasEngine, "__init__", lambda self, config, _: original(self, replace(config, state={"steps": np.ones(3)}))
    )
    with pytest.raises(w2vcli.W2VError, match="optimiser's state"):
        train(**CLASSIC[0])


@pytest.mark.parametrize(
    ("flags", "backend", "status", "expected"),
    [
        ("--arch skipgram --pooling sum", "", 2, "--pooling"),
        ("--preset classic --batch-size 1000000 --dim 4096 --neg 1000", "", 1, "--batch-size"),
        ("", "numpy", 2, "KERAS_BACKEND=numpy"),
    ],
)
def test_unsupported_options_are_rejected_before_reading(w2v, monkeypatch, flags, backend, status, expected):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    assert expected in w2v(f"train no-such-corpus.txt --engine keras {flags}", status=status).stderr
    assert not list(Path().iterdir())
