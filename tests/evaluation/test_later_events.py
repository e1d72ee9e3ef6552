"""`eval --next --after` scores only events later than all training, and gives intervals."""

import json
from datetime import date, datetime

import numpy as np
import pandas
import pytest

import w2vcli
from tests.training.test_attributes import COLUMNS, OPTIONS, make_log
from w2vcli.evaluation import sequences
from w2vcli.transitions.counting import count_transitions
from w2vcli.transitions.histories import Histories

FLAGS = "log.csv --field item --group-by user --order-by time"


def test_later_events_are_scored_after_updates_and_an_overlap_is_refused(w2v):
    log = pandas.DataFrame(make_log())
    log.assign(time=[f"2026-05-0{time + 1}" for time in log.time]).to_csv("log.csv", index=False)
    w2v(f"train {FLAGS} --where time<=2026-05-02 --epochs 10 --dim 16 --threads 1")
    [result] = json.loads(w2v(f"eval --next {FLAGS} --after 2026-05-02 --json").stdout)
    assert result["total"] == 1200
    gain = result["differences"]["popularity"]["hit_rate"]
    assert gain["low"] < gain["difference"] < gain["high"]
    assert gain["high"] - gain["low"] < 0.1
    assert gain["difference"] == pytest.approx(result["score"] - result["methods"]["popularity"]["hit_rate"])
    w2v(f"train {FLAGS} --where time<=2026-05-04 --update --epochs 2")
    w2v(f"train {FLAGS} --where time<=2026-05-02 --update --epochs 2")
    assert "2026-05-04" in w2v("info").stdout
    assert "up to 2026-05-04" in w2v(f"eval --next {FLAGS} --after 2026-05-03", status=1).stderr
    assert "--after" in w2v(f"eval --next {FLAGS}", status=1).stderr
    assert w2vcli.load().evaluate_next("log.csv", after=date(2026, 5, 4), **COLUMNS).total == 400
    assert "No event" in w2v(f"eval --next {FLAGS} --after 2026-06-01", status=1).stderr
    for arguments in f"--next {FLAGS} --after 7", f"--next {FLAGS} --after soon", "log.csv --after 7":
        assert "--after" in w2v(f"eval {arguments}", status=2).stderr
    w2v("train log.csv --field item --group-by user --update --epochs 2")
    assert "does not store" in w2v(f"eval --next {FLAGS} --after 2026-05-04", status=1).stderr


@pytest.mark.parametrize("time_format", ["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M"])
def test_a_date_includes_its_whole_day(time_format):
    log = [event | {"time": f"{datetime(2026, 5, event['time'] + 1, 15):{time_format}}"} for event in make_log()]
    columns = {**COLUMNS, "time_format": time_format}
    w2vcli.train(log, where="time<=2026-05-02", **columns, **OPTIONS)
    vectors = w2vcli.load(quiet=True)
    for after in "2026-05-02", date(2026, 5, 2), datetime(2026, 5, 3), "2026-05-03 00:00":
        assert vectors.evaluate_next(log, after=after, **columns).total == 1200


def test_scores_are_those_of_predict_and_the_baselines_see_no_later_event():
    earlier = make_log()
    later = [{"user": "x", "item": item, "time": 9} for item in ("office1", "garden2", "unknown", "office3")]
    later += [{"user": f"y{user}", "item": item, "time": 9} for user in range(9) for item in ("office1", "garden2")]
    w2vcli.train(earlier, **COLUMNS, **OPTIONS)
    vectors = w2vcli.load(quiet=True)
    result = vectors.evaluate_next(earlier + later, 38, after=4, **COLUMNS)
    hits = 10 * ("garden2" in dict(vectors.predict("office1", 38, next=True)))
    hits += "office3" in dict(vectors.predict(["office1", "garden2"], 38, next=True))
    assert (result.total, result.covered, result.score) == (12, 11, hits / 12)
    assert result.methods["directed counts"]["hit_rate"] == 1 / 12


def test_a_small_update_gets_the_epochs_of_the_whole_log():
    epochs = w2vcli.train(make_log(2000), dim=16, quiet=True, **COLUMNS).settings.epochs
    history = w2vcli.train(make_log(8, first_time=5), update=True, quiet=True, **COLUMNS)
    assert history.settings.epochs == pytest.approx(epochs, abs=2)
    assert history.latest_time.value == 9


def test_directed_counts_prefer_the_successor():
    transitions = count_transitions(np.array([0, 1, -1, 0, 1, -1, 0, 1, -1, 1, 2, -1, 1, 2, -1], np.int32), 3)
    cases = Histories.from_lists([[1], [1]]), np.array([2, 0], np.int32), 2
    assert sequences.rank_by_directed_counts(transitions, np.array([3, 5, 2]), *cases).tolist() == [1, 2]
    assert sequences.rank_by_cooccurrence(transitions, *cases).tolist() == [2, 1]


def test_intervals_cover_the_true_difference_when_a_record_repeats_its_outcome():
    random, records = np.random.default_rng(0), np.arange(100).repeat(5)
    samples = (random.choice([-1.0, 0, 1], 100, p=[0.2, 0.5, 0.3])[records] for _ in range(400))
    intervals = [sequences.estimate_difference(sample, records) for sample in samples]
    assert 0.92 < np.mean([interval["low"] < 0.1 < interval["high"] for interval in intervals]) < 0.98
