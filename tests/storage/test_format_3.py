"""Directories that 0.3.0 wrote open whole, give the answers that it gave, and resume their unfinished runs."""

import json
import re
import shutil
from fnmatch import fnmatch
from pathlib import Path

import h5py
import numpy as np
import pytest

import w2vcli
from tests import planted
from tests.storage.format_3_fixtures import ANSWERS_PATH, EVENT_FLAGS, FIXTURES, run_query, write_inputs
from tests.storage.test_released_formats import resume_and_check_history
from tests.training.runs import MODEL
from w2vcli.model.vector_math import l2_normalize
from w2vcli.storage.directory import open_trained
from w2vcli.storage.writer import open_writer

ANSWERS = json.loads(ANSWERS_PATH.read_text("utf-8"))


def read_datasets(path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        return {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}


def assert_contains(actual, expected):
    """Assert that the JSON value `actual` equals `expected`, apart from rounding and additional keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == (pytest.approx(expected, abs=2e-4) if isinstance(expected, float) else expected)


def test_the_fixtures_have_every_documented_array_and_file():
    page = (Path(__file__).parents[2] / "docs" / "model-directory.md").read_text("utf-8")
    stored = {name for path in FIXTURES.glob("*/*.weights.h5") for name in read_datasets(path)}
    stored |= {path.name for path in FIXTURES.glob("*/*")}
    for heading, prefix in ("file", ""), ("array under `w2v/`", "w2v/"):
        table = page.split(f"\n| {heading} |")[1].split("\n\n")[0]
        patterns = re.findall("`(.*?)`", "".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE)))
        assert len(patterns) > 8
        assert [item for item in patterns if not any(fnmatch(name, prefix + item) for name in stored)] == []


@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_gives_its_recorded_answers(name):
    write_inputs()
    for line, expected in ANSWERS[name].items():
        assert_contains(run_query(name, line), expected)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_loses_nothing_when_it_is_saved_again(name):
    with open_writer(MODEL) as writer:
        writer.save(open_trained(FIXTURES / name))
    saved = read_datasets(MODEL / "model.weights.h5")
    for dataset, expected in read_datasets(FIXTURES / name / "model.weights.h5").items():
        np.testing.assert_array_equal(saved[dataset], expected, strict=True)
    actual, expected = (json.loads((path / "model.json").read_bytes()) for path in (MODEL, FIXTURES / name))
    assert_contains(actual, expected | {"format": actual["format"]})  # its checksums cover the other files


def test_a_model_keeps_its_tokenising():
    tokens = w2vcli.load(FIXTURES / "chinese").tokenize("ＮＢＡ的科學家研究量子星云，共建一带一路")
    assert tokens == ["nba", "科学家", "研究", "量子星云", "共建", "一带一路"]


def test_an_update_adds_to_the_stored_counts_of_rare_words():
    shutil.copytree(FIXTURES / "chinese", MODEL)
    assert "望远镜" not in w2vcli.load()  # min_count is 10
    w2vcli.train([["科学", "望远镜", "实验", "从未见过"]] * 9, update=True, threads=1)
    assert ("望远镜" in w2vcli.load(), "从未见过" in w2vcli.load()) == (True, False)


@pytest.mark.parametrize("name", ["unfinished-replicas", "unfinished-keras"])
def test_an_unfinished_run_resumes(w2v, name):
    write_inputs()
    shutil.copytree(FIXTURES / name, MODEL)
    resume_and_check_history(w2v, "topics.txt")
    assert planted.compute_topic_purity(MODEL) > 0.9


def test_an_unfinished_update_resumes_and_keeps_the_absent_words(w2v):
    write_inputs()
    shutil.copytree(FIXTURES / "unfinished-update", MODEL)
    resume_and_check_history(w2v, "more-english.txt")
    vectors = w2vcli.load()
    np.testing.assert_array_equal(vectors["cooking"], w2vcli.load(FIXTURES / "english")["cooking"])
    assert vectors.similar("climbing", n=1)[0].word.startswith("climb")


def test_an_unfinished_run_resumes_with_its_attributes_and_alignment(w2v):
    write_inputs()
    shutil.copytree(FIXTURES / "unfinished-aligned", MODEL)
    w2v(f"train events.csv {EVENT_FLAGS} --hold-out-last --resume")
    vectors, reference = w2vcli.load(), w2vcli.load(FIXTURES / "events")
    assert vectors.similar("new-item", n=1)[0].word.startswith("t0")
    assert np.vecdot(l2_normalize(vectors[reference.words]), l2_normalize(reference.table)).mean() > 0.8


def test_an_unfinished_run_with_labels_resumes_without_its_cached_records(w2v):
    write_inputs()
    shutil.copytree(FIXTURES / "unfinished-classifier", MODEL)
    assert "--pretrained" in w2v("train labeled.txt --labels label --resume", status=1).stderr
    w2v("train labeled.txt --labels label --pretrained", MODEL)
    assert w2vcli.load().classify("t3w1 t3w2 t3w3")[0].label == "t3"
