"""`--repeatable`."""

import random
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2vcli
from tests import planted
from tests.training.runs import MODEL, interrupt, read_model_files
from tests.training.test_sampling import write_encoded_corpus
from w2vcli.config.settings import resolve_settings
from w2vcli.distributed import threads
from w2vcli.engines.cpu import CpuEngine
from w2vcli.training.chunks import Schedule

SETTINGS = {"repeatable": True, "threads": 3, "epochs": 9, "dim": 20}


@pytest.fixture
def corpus():
    return planted.write_topic_corpus(Path("corpus.txt"), count=4000)


def test_files_are_identical_on_any_cores_under_any_load(corpus, monkeypatch):
    monkeypatch.setattr(threads, "count_usable_cores", lambda: 1)
    w2vcli.train(corpus, "one-core", **SETTINGS)
    train = CpuEngine.train
    monkeypatch.setattr(threads, "count_usable_cores", lambda: 8)
    monkeypatch.setattr(CpuEngine, "train", lambda *arguments: time.sleep(random.random() / 1000) or train(*arguments))
    assert w2vcli.train(corpus, checkpoint_every=0.05, **SETTINGS).threads == 3
    assert read_model_files() == read_model_files("one-core")


def test_files_are_identical_across_ctrl_c_whatever_threads_resume(corpus):
    w2vcli.train(corpus, "whole", **SETTINGS)
    interrupt(5, corpus, **SETTINGS)
    interrupt(40, resume=True)
    w2vcli.train(resume=True, threads=2)
    assert read_model_files() == read_model_files("whole")


@pytest.mark.parametrize("objective", planted.OBJECTIVES, ids=str)
def test_as_many_replicas_as_suit_a_run_reach_the_loss_of_one_thread(corpus, objective):
    settings = {"dim": 20, "epochs": 12, "sample": 0, "spelling": False, **objective}
    single_thread_loss = w2vcli.train(corpus, threads=1, **settings).loss[-1]
    for count, expected_count in (2, 2), (64, 4):
        history = w2vcli.train(corpus, repeatable=True, threads=count, **settings)
        assert history.threads == expected_count
        assert history.loss[-1] < 1.06 * single_thread_loss
        assert planted.compute_topic_purity(MODEL) > 0.95


def test_a_tiny_corpus_gets_fewer_replicas():
    assert w2vcli.train(["a b c d"] * 9, repeatable=True, threads=64).threads == 1


@given(length=st.integers(1, 3000), parts=st.integers(1, 7), tokens=st.integers(20, 900))
def test_replicas_read_their_own_parts_which_cover_the_corpus_once(length, parts, tokens):
    schedule = Schedule(
        write_encoded_corpus(list(range(length))),
        resolve_settings({"epochs": 2, "window": 1}),
        tokens,
        partition_count=parts,
    )
    for part in range(parts):
        partition = schedule.corpus.read(list(schedule.get_segment_starts(part)), schedule.segment_length)
        for first in 0, schedule.chunks_per_epoch:
            read = [
                schedule.read_chunk(chunk_index).ids
                for chunk_index in range(first + part, first + schedule.chunks_per_epoch, parts)
            ]
            assert sorted(np.concatenate(read).tolist()) == sorted(partition.tolist())
    centres = np.concatenate(
        [schedule.read_chunk(chunk_index).ids[:, 8:-8] for chunk_index in range(schedule.chunks_per_epoch)]
    )
    assert sorted(centres[centres >= 0]) == list(range(length))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--repeatable --engine keras", "--engine cpu"),
        ("--ray local --preset classic", "Adam"),
        ("--ray local --repeatable --threads 2", "Drop --threads"),
        ("--workers 2", "--ray"),
    ],
)
def test_unsupported_options_are_rejected(w2v, corpus, flags, cause):
    assert cause in w2v(f"train corpus.txt {flags}", status=2).stderr


def test_a_run_resumes_only_with_its_own_replicas(w2v, corpus):
    interrupt(3, corpus, threads=1)
    assert "Drop --ray" in w2v("train --resume --ray local", status=2).stderr
    interrupt(3, corpus, force=True, **SETTINGS)
    assert "has 3 workers" in w2v("train --resume --ray local --workers 2", status=2).stderr
