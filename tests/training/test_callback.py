"""The per-epoch callback of `train`."""

import dataclasses
import threading
from pathlib import Path

import pytest

import w2vcli
from tests import planted
from tests.training.runs import MODEL, interrupt, read_model_files
from w2vcli.api.info import describe_model

SETTINGS = {"epochs": 6, "dim": 16, "quiet": True}
ONE_THREAD = {"threads": 1}
REPLICAS = {"threads": 2, "repeatable": True}


@pytest.fixture(autouse=True)
def corpus():
    return planted.write_topic_corpus(Path("corpus.txt"), count=4000)


def create_failing_callback(calls, failing_epoch, error):
    def callback(metrics):
        calls.append(metrics)
        if metrics.epoch == failing_epoch:
            raise error

    return callback


@pytest.mark.parametrize(
    "options", [ONE_THREAD, {"threads": 8}, REPLICAS, {"engine": "keras", "loss": "softmax"}], ids=str
)
def test_it_is_called_once_per_epoch_in_order_on_the_calling_thread(corpus, options):
    calls, threads = [], set()

    def callback(metrics):
        calls.append(metrics)
        threads.add(threading.current_thread())

    history = w2vcli.train(corpus, callback=callback, checkpoint_every=0.01, **SETTINGS, **options)
    assert [(call.epoch, call.epoch_count) for call in calls] == [(epoch, 6) for epoch in range(1, 7)]
    assert [call.loss for call in calls] == history.loss
    assert [call.accuracy for call in calls] == (history.accuracy or [None] * 6)
    assert [call.learning_rate / history.settings.lr for call in calls] == pytest.approx(
        [1 - epoch / 6 for epoch in range(1, 7)]
    )
    assert threads == {threading.current_thread()}
    with pytest.raises(dataclasses.FrozenInstanceError):
        calls[0].loss = 0


@pytest.mark.parametrize("options", [ONE_THREAD, REPLICAS], ids=str)
@pytest.mark.parametrize(("failing_epoch", "error"), [(1, ValueError()), (3, SystemExit()), (6, KeyboardInterrupt())])
def test_an_exception_saves_a_checkpoint_and_changes_no_weights(corpus, options, failing_epoch, error):
    history, calls = w2vcli.train(corpus, "reference", **SETTINGS, **options), []
    callback = create_failing_callback(calls, failing_epoch, error)
    with pytest.raises(type(error)) as caught:
        w2vcli.train(corpus, callback=callback, **SETTINGS, **options)
    assert (caught.value, len(calls)) == (error, failing_epoch)
    w2vcli.train(resume=True, callback=callback, quiet=True)
    assert [(call.epoch, call.loss) for call in calls] == list(enumerate(history.loss, 1))
    assert read_model_files() == read_model_files("reference")


def test_a_resumed_run_reports_the_rest_of_a_round_that_spans_epochs(corpus):
    calls = []
    callback = create_failing_callback(calls, 57, ValueError())
    with pytest.raises(ValueError, match="after epoch 57"):
        w2vcli.train(corpus, callback=callback, **SETTINGS | {"epochs": 60}, **REPLICAS)
    assert describe_model(MODEL)["unfinished"] > 58 / 60
    w2vcli.train(resume=True, callback=callback, quiet=True)
    assert [call.epoch for call in calls] == list(range(1, 61))


def test_each_epoch_is_reported_once_across_an_interruption(corpus):
    calls = []
    interrupt(10, corpus, callback=calls.append, **SETTINGS, **ONE_THREAD)
    assert 0 < len(calls) < 6
    w2vcli.train(resume=True, callback=calls.append, quiet=True)
    assert [call.epoch for call in calls] == list(range(1, 7))


def test_it_must_be_callable_and_has_no_flag(w2v, corpus):
    with pytest.raises(w2vcli.UsageError, match="callback"):
        w2vcli.train(corpus, callback="print")
    assert "--callback" not in w2v("train --help").stdout


def test_ray_workers_stop_on_an_exception_and_resume(corpus):
    calls, options = [], {"ray": "local", "workers": 2, "threads": 1}
    callback = create_failing_callback(calls, 2, ValueError())
    with pytest.raises(ValueError, match="after epoch 2"):
        w2vcli.train(corpus, callback=callback, **SETTINGS, **options)
    history = w2vcli.train(resume=True, callback=callback, quiet=True, **options)
    assert [(call.epoch, call.loss) for call in calls] == list(enumerate(history.loss, 1))
    assert len(calls) == 6
