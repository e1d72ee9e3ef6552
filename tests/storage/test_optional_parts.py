"""Optional manifest fields and array groups of the model format."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests import planted
from tests.training.runs import MODEL, read_model_files
from w2vcli.storage.directory import CorruptModelError, read_model
from w2vcli.storage.writer import open_writer

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("fixture", ["format-1", "format-2", "format-1-kept-vocabulary"])
def test_an_older_format_gives_the_same_answers_after_it_is_saved_as_format_3(fixture):
    shutil.copytree(FIXTURES / fixture, MODEL)
    model = read_model(MODEL)
    assert (model.corpus.layout, model.history.default_vectors, model.rare_counts) == (None, None, b"")
    with open_writer(MODEL) as writer:
        writer.save(model)
    assert json.loads((MODEL / "model.json").read_text())["format"] == 3
    actual, expected = w2vcli.load(), w2vcli.load(FIXTURES / fixture)
    np.testing.assert_array_equal(actual.table, expected.table)
    assert actual.predict(actual.words[0]) == expected.predict(actual.words[0])


@pytest.mark.parametrize("noise", [None, np.zeros(3, np.float32), np.zeros((438, 2), np.float32), np.zeros(438)])
def test_an_array_group_with_a_missing_or_mismatched_member_is_refused(noise):
    model = read_model(FIXTURES / "format-2")
    with open_writer(MODEL) as writer:
        writer.save(replace(model, provenance=model.provenance._replace(noise=noise)))
    with pytest.raises(CorruptModelError, match="w2v/provenance/noise"):
        read_model(MODEL)


def test_rare_counts_are_checksummed_and_removed_with_their_model():
    options = {"quiet": True, "threads": 1, "dim": 8, "spelling": False}
    w2vcli.train([*planted.make_topic_records(300), ["t0w0", "rare"]], **options)
    (MODEL / "rare-counts.bin").write_bytes(bytes(12))
    with pytest.raises(CorruptModelError, match=r"rare-counts\.bin"):
        read_model(MODEL)
    w2vcli.train(planted.make_topic_records(300), force=True, **options)
    assert "rare-counts.bin" not in read_model_files()
