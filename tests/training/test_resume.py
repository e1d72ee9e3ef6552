import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import w2vcli
from tests import planted
from tests.training.runs import MODEL, interrupt, read_model_files
from w2vcli.storage.directory import find_checkpoint
from w2vcli.storage.writer import ModelWriter, SaveError

SETTINGS = {"threads": 1, "epochs": 9, "dim": 20}


@pytest.fixture(autouse=True)
def corpus():
    return planted.write_topic_corpus(Path("corpus.txt"), count=8000)


@pytest.mark.parametrize("kind", planted.OBJECTIVES, ids=str)
def test_resumed_is_bit_identical_to_uninterrupted(corpus, kind):
    w2vcli.train(corpus, "reference", **SETTINGS, **kind)
    interrupt(3, corpus, **SETTINGS, **kind)
    interrupt(4, resume=True, threads=1)
    w2vcli.train(resume=True, threads=1)
    assert read_model_files() == read_model_files(Path("reference"))


def test_an_interrupted_update_resumes_while_the_old_model_answers(w2v, corpus):
    new_corpus = planted.write_topic_corpus(Path("more.txt"), count=8000, topics=8)
    for model_directory in "reference", MODEL:
        w2vcli.train(corpus, model_directory, **SETTINGS)
    saved_files = read_model_files()
    w2vcli.train(new_corpus, "reference", update=True, **SETTINGS)
    interrupt(3, new_corpus, update=True, **SETTINGS)
    assert saved_files.items() < read_model_files().items()
    assert w2v("similar t1w1").stdout.startswith("t1w")
    w2v("train --resume --threads 1")
    assert read_model_files() == read_model_files(Path("reference"))


def test_an_unfinished_run_is_not_discarded(w2v, corpus):
    interrupt(3, corpus, **SETTINGS)
    before = read_model_files()
    planted.write_topic_corpus(Path("other.txt"), topics=3)
    for line in "train", "train corpus.txt", "vocab other.txt", "similar t1w1":
        assert "--resume" in w2v(line, status=1).stderr
    assert "--dim" in w2v("train --resume --dim 30", status=2).stderr
    assert "differs" in w2v("train other.txt --resume", status=1).stderr
    assert 0 < json.loads(w2v("info --json").stdout)["unfinished"] < 1
    assert read_model_files() == before
    w2v("train other.txt --force --epochs 1")
    assert sorted(read_model_files()) == ["model.json", "model.weights.h5", "vocab.tsv"]


def test_resume_rejects_a_changed_corpus_and_accepts_the_original(w2v, corpus):
    interrupt(3, corpus, **SETTINGS)
    Path("copy.txt").write_text(corpus.read_text())
    planted.write_topic_corpus(corpus, seed=1)
    assert "changed" in w2v("train --resume", status=1).stderr
    w2v("train copy.txt --resume")
    assert planted.compute_topic_purity(MODEL) > 0.95


def test_a_checkpoint_that_cannot_be_written_does_not_end_the_run(w2v, monkeypatch):
    def raise_disk_full(self, checkpoint):
        raise SaveError("No space left")

    monkeypatch.setattr(ModelWriter, "save_checkpoint", raise_disk_full)
    assert "No checkpoint" in w2v("train corpus.txt --checkpoint-every 0.001").stderr
    assert planted.compute_topic_purity(MODEL) > 0.95


@pytest.mark.parametrize(
    ("signal_number", "status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGKILL, -9)],
)
def test_a_real_process_stops_and_resumes(w2v, signal_number, status):
    settings = "--epochs 150 --dim 16 --threads 1"
    w2v(f"train corpus.txt -m reference {settings}")
    w2v("train corpus.txt --epochs 1")
    saved_files = read_model_files()
    command = [sys.executable, *f"-m w2vcli train {settings} --checkpoint-every 0.01".split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and find_checkpoint(MODEL) is None:
            time.sleep(0.002)
        process.send_signal(signal.SIGSTOP)
        assert "Another w2v" in w2v("train --force", status=1).stderr
        process.send_signal(signal_number)
        process.send_signal(signal.SIGCONT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert all((MODEL / name).read_bytes() == data for name, data in saved_files.items())
    w2v("train --resume --threads 1")
    assert read_model_files() == read_model_files(Path("reference"))
