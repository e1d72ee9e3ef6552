"""The overwrite policy for optional parts. Subword vectors stand in for a part with each policy."""

from dataclasses import fields

import pytest

import w2vcli
from tests import planted
from tests.training.runs import MODEL, read_model_files
from w2vcli.model.model import Model
from w2vcli.storage.directory import read_model
from w2vcli.storage.overwrite import OPTIONAL_PARTS, OptionalPart, check_can_save_custom

SETTINGS = {"dim": 8, "threads": 1, "quiet": True}
RECORDS = planted.make_topic_records(300)


@pytest.fixture
def saved_files():
    w2vcli.train(RECORDS, spelling=True, **SETTINGS)
    return read_model_files()


def test_every_optional_field_of_a_model_has_a_policy():
    corpus_fields = {"vocabulary", "text", "text_files", "corpus", "rare_counts"}
    weight_fields = {"weights", "history", "provenance"}
    assert {field.name for field in fields(Model)} - corpus_fields - weight_fields == set(OPTIONAL_PARTS)


@pytest.mark.parametrize("mode", [{}, {"update": True}, {"keep_vocab": True}], ids=str)
def test_training_drops_a_part_that_it_cannot_rebuild_only_with_force(monkeypatch, saved_files, mode):
    monkeypatch.setitem(OPTIONAL_PARTS, "subwords", OptionalPart("a test part", False, depends_on_corpus=False))
    with pytest.raises(w2vcli.W2VError, match=r"a test part.*force=True"):
        w2vcli.train(RECORDS, spelling=False, **mode, **SETTINGS)
    with pytest.raises(w2vcli.W2VError, match=r"a test part.*force=True"):
        check_can_save_custom(MODEL, read_model(MODEL).vocabulary, force=False)
    assert read_model_files() == saved_files
    w2vcli.train(RECORDS, spelling=False, force=True, **mode, **SETTINGS)
    assert read_model(MODEL).subwords is None


def test_a_new_corpus_drops_a_part_that_depends_on_the_old_one_only_with_force(monkeypatch, saved_files):
    monkeypatch.setitem(OPTIONAL_PARTS, "subwords", OptionalPart("a test part", True, depends_on_corpus=True))
    w2vcli.build_vocab(RECORDS, quiet=True)
    with pytest.raises(w2vcli.W2VError, match=r"a test part.*force=True"):
        w2vcli.build_vocab(RECORDS[::-1], quiet=True)
    assert read_model_files() == saved_files
    w2vcli.build_vocab(RECORDS[::-1], force=True, quiet=True)
    assert read_model(MODEL).subwords is None
    assert read_model(MODEL).history.origin == "trained"
