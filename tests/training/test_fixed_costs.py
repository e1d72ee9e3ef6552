"""What a run does besides training: imports, threads and saves."""

import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import w2vcli
from tests import planted
from w2vcli import parallel
from w2vcli.storage.directory import open_trained
from w2vcli.storage.writer import ModelWriter

OPTIONS = {"dim": 16, "epochs": 5, "spelling": True, "quiet": True}
MODEL = Path("w2v-model")


@pytest.fixture
def saved_models(monkeypatch):
    models, save = [], ModelWriter.save
    monkeypatch.setattr(ModelWriter, "save", lambda writer, model: (models.append(model), save(writer, model)))
    return models


@pytest.mark.parametrize("line", ["the café is open", "The café, as it says, is open.", "咖啡 馆 今天 中华人民共和国"])
def test_training_on_plain_text_imports_neither_pandas_nor_arrow_compute(line):
    Path("corpus.txt").write_text(f"{line}\n\n" * 50)
    script = "import sys, w2vcli; w2vcli.train('corpus.txt'); print({'pandas', 'pyarrow.compute'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_the_weights_are_written_once(saved_models):
    history = w2vcli.train(planted.make_topic_records(), **OPTIONS)
    assert [model.subwords is not None for model in saved_models] == [True]
    assert history == open_trained(MODEL).history


def test_the_weights_are_saved_before_the_subword_fit_if_memory_is_short(saved_models, monkeypatch):
    monkeypatch.setattr("w2vcli.training.post_training._UNSAVED_MEMORY_MARGIN", 1e30)
    w2vcli.train(planted.make_topic_records(), **OPTIONS)
    assert [model.subwords is not None for model in saved_models] == [False, True]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_the_subword_fit_saves_the_weights(signal_number, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("w2vcli.subwords.fit.build_ngram_index", lambda words: signal.raise_signal(signal_number))
        with pytest.raises(KeyboardInterrupt, match="Stopped during the subword fit"):
            w2vcli.train(planted.make_topic_records(), **OPTIONS)
    assert open_trained(MODEL).needs_subword_fit
    w2vcli.train(resume=True, quiet=True)
    assert open_trained(MODEL).subwords


def test_all_cores_work_concurrently_with_bounded_read_ahead(monkeypatch):
    monkeypatch.setattr(parallel, "count_usable_cores", lambda: 16)
    barrier, items = threading.Barrier(16, timeout=60), iter(range(64))
    results = parallel.map_in_parallel(lambda item: (barrier.wait() if item < 16 else 0, item)[1], items)
    assert next(results) == 0
    assert 16 <= next(items) <= 18
    results.close()


def test_the_threads_option_limits_reading_and_the_subword_fit(monkeypatch):
    thread_counts, pool_class = set(), parallel.ThreadPoolExecutor
    monkeypatch.setattr(parallel, "count_usable_cores", lambda: 16)
    monkeypatch.setattr(parallel, "ThreadPoolExecutor", lambda count: thread_counts.add(count) or pool_class(count))
    w2vcli.train(planted.make_topic_records(), threads=3, **OPTIONS)
    assert thread_counts == {1, 3}  # one thread computes the corpus's hash
    assert parallel.count_threads() == 16


def test_preallocated_pages_change_no_file(monkeypatch, small_batches):
    Path("corpus.txt").write_text("\n".join(map(" ".join, planted.make_topic_records()[:300])))
    w2vcli.train("corpus.txt", "plain", repeatable=True, **OPTIONS)
    expected_ids = next(Path("cache").rglob("ids")).read_bytes()
    monkeypatch.setattr(parallel, "count_usable_cores", lambda: 2)
    monkeypatch.setattr("os.major", lambda device: 1)
    for module in "io.page_cache", "corpus.counting.spill":
        monkeypatch.setattr(f"w2vcli.{module}.MIN_PREALLOCATED_BYTES", 1000)
    w2vcli.train("corpus.txt", "preallocated", repeatable=True, **OPTIONS)
    assert next(Path("cache").rglob("ids")).read_bytes() == expected_ids
    assert Path("preallocated/model.weights.h5").read_bytes() == Path("plain/model.weights.h5").read_bytes()
