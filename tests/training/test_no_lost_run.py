"""A run survives a full disk, a lost cache and a moved directory."""

import errno
import os
import re
import shutil
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest

import w2vcli
from tests import planted
from tests.training.runs import MODEL, call_during_chunk, interrupt, read_model_files, send_sigint
from w2vcli.engines.cpu import CpuEngine
from w2vcli.storage import fallback

SETTINGS = {"threads": 1, "epochs": 9, "dim": 16}
FLAGS = "--threads 1 --epochs 9 --dim 16"


@pytest.fixture(autouse=True)
def expected_files():
    """The files of an uninterrupted run."""
    w2vcli.train(planted.write_topic_corpus(Path("corpus.txt"), count=4000), "reference", **SETTINGS)
    return read_model_files("reference")


def fail_syncs(monkeypatch, is_failing, error_number=errno.ENOSPC):
    real_fsync = os.fsync

    def fsync(descriptor):
        if is_failing(descriptor):
            raise OSError(error_number, os.strerror(error_number))
        real_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)


def is_in_model_directory(descriptor):
    return any(os.path.samestat(os.fstat(descriptor), path.stat()) for path in MODEL.rglob("*"))


def test_a_failed_final_save_uses_a_fallback_directory(w2v, expected_files, monkeypatch):
    w2v("train corpus.txt --epochs 5 --dim 8")
    saved_files = read_model_files()
    fail_syncs(monkeypatch, is_in_model_directory)
    message = w2v(f"train {FLAGS}", status=1).stderr
    assert read_model_files(re.search(r"saved in (\S+) instead", message)[1]) == expected_files
    assert read_model_files() == saved_files


def test_a_failed_checkpoint_on_sigint_resumes_from_the_fallback_directory(w2v, expected_files, monkeypatch):
    fail_syncs(monkeypatch, is_in_model_directory)
    with call_during_chunk(3, send_sigint):
        fallback_directory = re.search(r"saved in (\S+) instead", w2v(f"train corpus.txt {FLAGS}", status=1).stderr)[1]
    w2v("train --resume -m", fallback_directory)
    assert read_model_files(fallback_directory) == expected_files


def test_saving_retries_while_every_directory_is_full(w2v, expected_files, monkeypatch):
    sleeps = []
    fail_syncs(monkeypatch, lambda descriptor: not sleeps)
    monkeypatch.setattr(fallback, "time", SimpleNamespace(monotonic=lambda: 0.0, sleep=sleeps.append))
    assert "Free disk space" in w2v(f"train corpus.txt {FLAGS}").stderr
    assert read_model_files() == expected_files


def test_a_run_that_cannot_be_saved_is_reported_as_lost(w2v, monkeypatch):
    fail_syncs(monkeypatch, lambda descriptor: True)
    assert "is lost" in w2v(f"train corpus.txt {FLAGS}", status=1).stderr


def test_a_file_system_that_cannot_sync_directories_works(expected_files, monkeypatch):
    fail_syncs(monkeypatch, lambda descriptor: stat.S_ISDIR(os.fstat(descriptor).st_mode), errno.EINVAL)
    w2vcli.train("corpus.txt", **SETTINGS)
    assert read_model_files() == expected_files


@pytest.mark.parametrize(
    "remove_cache", [shutil.rmtree, lambda path: os.rename(path, "moved")], ids=["deleted", "moved"]
)
def test_a_run_continues_when_the_cache_is_removed(expected_files, remove_cache):
    with call_during_chunk(2, lambda: remove_cache("cache")):
        w2vcli.train("corpus.txt", checkpoint_every=0.001, **SETTINGS)
    assert read_model_files() == expected_files


def test_a_moved_run_pins_its_cached_corpus_until_it_ends(w2v, expected_files):
    interrupt(3, "corpus.txt", **SETTINGS)
    MODEL.rename("moved")
    os.remove("corpus.txt")
    w2v("cache --clear")
    w2v("train --resume -m moved")
    assert read_model_files("moved") == expected_files
    assert w2v("cache --clear").stdout == ""


@pytest.mark.parametrize("name", ["checkpoint.model.json", "checkpoint.state.h5", "checkpoint.vocab.tsv"])
@pytest.mark.parametrize("is_orphaned", [True, False], ids=["orphaned", "damaged"])
def test_force_starts_over_whatever_a_checkpoint_s_files_hold(w2v, expected_files, name, is_orphaned):
    MODEL.mkdir() if is_orphaned else interrupt(3, "corpus.txt", **SETTINGS)
    (MODEL / name).write_text("invalid")
    assert "--force" in w2v("train corpus.txt", status=1).stderr
    w2v(f"train corpus.txt --force {FLAGS}")
    assert read_model_files() == expected_files


def test_a_resumed_run_inherits_an_explicit_thread_count(expected_files, monkeypatch):
    interrupt(3, "corpus.txt", **SETTINGS)
    monkeypatch.setattr("w2vcli.distributed.launch.count_usable_cores", lambda: 8)
    assert w2vcli.train(resume=True).threads == 1
    assert read_model_files() == expected_files


def test_a_resumed_run_keeps_its_schedule_when_chunks_would_now_be_smaller(expected_files, monkeypatch):
    interrupt(3, "corpus.txt", **SETTINGS)
    initialize = CpuEngine.__init__

    def initialize_with_small_chunks(self, *arguments):
        initialize(self, *arguments)
        self.chunk_tokens = 5000

    monkeypatch.setattr(CpuEngine, "__init__", initialize_with_small_chunks)
    w2vcli.train(resume=True)
    assert read_model_files() == expected_files
