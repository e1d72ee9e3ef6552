import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.corpus.resampling import resample_corpus
from w2vcli.storage.directory import open_trained
from w2vcli.training import bootstrap

OPTIONS = {"dim": 16, "epochs": 5, "threads": 1, "spelling": False, "quiet": True}


def create_records(record_count=1500):
    random = np.random.default_rng(0)
    return [
        [f"{'abcd'[index % 4]}{word}" for word in random.choice(list("pqrstu"), 8)] for index in range(record_count)
    ]


def read_directions(name):
    return open_trained(Path(name)).bootstrap.directions[:]


def test_queries_give_intervals_and_stability(w2v):
    w2vcli.train(create_records(), bootstrap=3, **OPTIONS)
    w2vcli.train(create_records(), "plain", **OPTIONS)
    result, plain = (json.loads(w2v(f"similarity ap bq --json {flags}").stdout) for flags in ("", "-m plain"))
    assert result["low"] < result["score"] == plain["score"] < result["high"]
    assert set(plain) == {"a", "b", "score"}
    assert [match["stability"] for match in json.loads(w2v("similar ap -n 5 --json").stdout)] == [1.0] * 5
    assert len(w2v("similar ap -n 1 --counts").stdout.split()) == 4
    vectors = w2vcli.load()
    assert vectors.similarity("ap", "bq").low == result["low"]
    assert vectors.similar("ap") == w2vcli.load("plain").similar("ap")
    assert min(match.stability for match in vectors.similar("ap", n=8)) < 1
    assert vectors.similarity("ap", vectors["bq"]).low is None
    assert type(w2vcli.load(vectors="output").similarity("ap", "bq")) is float


def test_resumed_run_equals_uninterrupted_run(monkeypatch):
    w2vcli.train(create_records(), "expected", bootstrap=3, **OPTIONS)
    start_loop = bootstrap.TrainingLoop.run

    def interrupt_third_model(loop, *arguments):
        if arguments[-1] == "Bootstrap model 3/3":
            os.kill(os.getpid(), signal.SIGTERM)
        return start_loop(loop, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(bootstrap.TrainingLoop, "run", interrupt_third_model)
        with pytest.raises(KeyboardInterrupt, match="after 2 bootstrap models"):
            w2vcli.train(create_records(), bootstrap=3, **OPTIONS)
    assert read_directions("w2v-model").shape == (24, 2, 16)
    w2vcli.train(resume=True, threads=1, quiet=True)
    assert np.array_equal(read_directions("w2v-model"), read_directions("expected"))


def test_update_discards_intervals(w2v):
    w2vcli.train(create_records(), bootstrap=2, **OPTIONS)
    Path("more.txt").write_text("\n".join(map(" ".join, create_records(200))))
    assert "--update" in w2v("train more.txt --update --bootstrap 2", status=2).stderr
    assert "discards the bootstrap models" in w2v("train more.txt --update --threads 1").stderr
    assert "low" not in json.loads(w2v("similarity ap bq --json").stdout)


def test_graph_is_rejected():
    with pytest.raises(w2vcli.UsageError, match="random walks"):
        w2vcli.train([("a", "b"), ("b", "c")], format="edges", bootstrap=2, quiet=True)


@pytest.mark.parametrize("record_length", [4, 20_000])
def test_resample_draws_units_with_replacement(record_length, monkeypatch):
    monkeypatch.setattr("w2vcli.corpus.resampling._STRATUM_IDS", 7001)
    ids = np.pad(np.arange(20_000, dtype=np.int32).reshape(-1, record_length), ((0, 0), (0, 1)), constant_values=-1)
    ids.tofile("ids")
    corpus = EncodedCorpus(Path("ids"), ids.size, np.ones(20_000, np.int64))
    sample = resample_corpus(corpus, Path("sample"), np.random.default_rng(0))
    sampled_ids = np.fromfile("sample", np.int32)
    assert np.array_equal(sample.counts, np.bincount(sampled_ids[sampled_ids >= 0], minlength=20_000))
    assert (sample.counts == 0).mean() == pytest.approx(np.exp(-1), abs=0.08)
    assert not np.ptp(sample.counts.reshape(-1, 4), axis=1).any() or record_length > 4


def test_events_get_intervals_but_attributes_are_rejected():
    events = [{"user": user, "item": item} for user, record in enumerate(create_records(400)) for item in record]
    options = {
        "field": "item",
        "group_by": "user",
        "bootstrap": 2,
        "dim": 16,
        "epochs": 10,
        "threads": 1,
        "quiet": True,
    }
    w2vcli.train(events, **options)
    score = w2vcli.load().similarity("ap", "bq")
    assert score.low < score < score.high
    Path("items.csv").write_text("item,color\nap,red\naq,red\nnew,red\n")
    with pytest.raises(w2vcli.UsageError, match="cannot have both"):
        w2vcli.train(events, "other", attributes="items.csv", **options)
