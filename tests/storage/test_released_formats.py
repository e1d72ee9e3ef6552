"""Directories that a release wrote open whole, with their unfinished runs. The expected values are that release's."""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests import planted
from tests.training.runs import MODEL, read_model_files, read_weights

FIXTURES = Path(__file__).parents[1] / "fixtures"
SAMPLING_TOLERANCE = 0.06  # today's kernel draws other windows and negatives than that release's did


def resume_and_check_history(w2v, corpus):
    """Resume, and check that the completed epochs keep their losses and only the rest are trained."""
    initial_history = json.loads((MODEL / "checkpoint.model.json").read_text())["training"]
    w2v("train --resume --threads 1", corpus)
    final_history = json.loads((MODEL / "model.json").read_text())["training"]
    completed_losses = initial_history["loss"][:-1]
    assert 0 < len(completed_losses) < len(final_history["loss"]) == initial_history["settings"]["epochs"]
    assert final_history["loss"][: len(completed_losses)] == completed_losses
    assert initial_history["settings"].items() <= final_history["settings"].items()


def test_format_1_s_unfinished_run_resumes(w2v):
    shutil.copytree(FIXTURES / "format-1-unfinished", MODEL)
    assert 0 < json.loads(w2v("info --json").stdout)["unfinished"] < 1
    resume_and_check_history(w2v, planted.write_topic_corpus(Path("corpus.txt"), count=3000))
    assert read_weights()[[0, 30, -1], 0] == pytest.approx([-0.434858, -1.274234, -0.232097], abs=SAMPLING_TOLERANCE)
    assert planted.compute_topic_purity(MODEL) > 0.95
    assert json.loads(w2v("info --json").stdout)["format"] == 3


def test_format_1_s_unfinished_update_resumes(w2v):
    shutil.copytree(FIXTURES / "format-1-unfinished-update", MODEL)
    assert len(w2vcli.load()) == 63
    resume_and_check_history(w2v, planted.write_topic_corpus(Path("more.txt"), count=3000, topics=8, seed=1))
    assert read_weights()[[0, 30, -1], 0] == pytest.approx([-0.325728, -1.682387, -1.250647], abs=SAMPLING_TOLERANCE)
    assert len(w2vcli.load()) == 83


def test_format_1_s_untrained_rows_are_found_and_the_directory_is_left_as_it_is():
    shutil.copytree(FIXTURES / "format-1-kept-vocabulary", MODEL)
    assert {word[:2] for word in w2vcli.load().words} == {"t0", "t1", "t2", "fi"}
    assert read_model_files() == read_model_files(FIXTURES / "format-1-kept-vocabulary")


def test_a_model_opens_whatever_today_s_limits_and_choices_are(w2v):
    shutil.copytree(FIXTURES / "format-1", MODEL)
    manifest = json.loads((MODEL / "model.json").read_text())
    manifest["training"]["settings"] |= {"window": 100_000, "lr": 1e-30, "engine": "retired"}
    (MODEL / "model.json").write_text(json.dumps(manifest))
    np.testing.assert_array_equal(w2vcli.load().table, read_weights(FIXTURES / "format-1"))


def test_format_2_opens_whole():
    vectors, trained = (w2vcli.load(FIXTURES / "format-2", name) for name in ("blend", "input"))
    assert (len(vectors), zlib.crc32(vectors.table), zlib.crc32(trained.table)) == (438, 3573026372, 2076046374)
    assert vectors.vector("科学研究所")[:2] == pytest.approx([-0.14211, -0.17706], abs=1e-4)
    assert vectors.predict("科学", n=1)[0] == ("科学", pytest.approx(0.06224, abs=1e-4))
    assert vectors.tokenize("ＮＢＡ的科学") == ["NBA", "科学"]


def test_format_2_s_unfinished_run_resumes(w2v):
    shutil.copytree(FIXTURES / "format-2-unfinished", MODEL)
    resume_and_check_history(w2v, planted.write_topic_corpus(Path("corpus.txt"), count=3000))
    assert planted.compute_topic_purity(MODEL) > 0.95
