"""Updates accumulate the counts of rare words, and leave untrained words' vectors unchanged."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import w2vcli
from tests import planted
from tests.inference.models import save_vectors
from tests.training.runs import MODEL, interrupt, read_model_files
from w2vcli.corpus.counting import counter, rare
from w2vcli.corpus.counting.hashing import hash_strings
from w2vcli.storage.directory import read_model

RUN = {"quiet": True, "threads": 1, "epochs": 3}
FIRST_RUN = RUN | {"dim": 16, "spelling": False}
EVENTS = {"field": "item", "group_by": "user"}


def make_corpus(seed=0, count=300, **word_counts):
    extra_records = [["t0w0", word, "t0w1"] for word, word_count in word_counts.items() for _ in range(word_count)]
    return [*planted.make_topic_records(count, seed=seed), *extra_records]


def make_log(records):
    return [{"user": f"u{user:05}", "item": item} for user, record in enumerate(records) for item in record]


def get_count(word):
    vocabulary = read_model(MODEL).vocabulary
    return dict(zip(vocabulary.words, vocabulary.counts.tolist(), strict=True)).get(word)


@pytest.mark.parametrize("as_log", [False, True])
def test_a_word_is_added_when_its_total_reaches_the_minimum(as_log):
    convert, options = (make_log, EVENTS) if as_log else (list, {})
    w2vcli.train(convert(make_corpus(newcomer=2)), **options, **FIRST_RUN)
    for day, (count, expected) in enumerate([(1, None), (0, None), (1, None), (2, 6), (1, 7)], 1):
        w2vcli.train(convert(make_corpus(day, newcomer=count)), update=True, **options, **RUN)
        assert get_count("newcomer") == expected
    assert "newcomer" in w2vcli.load()
    assert read_model(MODEL).rare_counts == b""


def test_counts_survive_a_cleared_cache_and_do_not_reveal_the_word(w2v):
    w2vcli.build_vocab(make_corpus(hunter2=3), quiet=True)
    w2vcli.train(**FIRST_RUN)
    assert not any(b"hunter2" in data for data in read_model_files().values())
    w2v("cache --clear")
    w2vcli.train(make_corpus(1, hunter2=2), update=True, **RUN)
    assert get_count("hunter2") == 5


@pytest.mark.parametrize("retry", [{"resume": True}, {"update": True, "force": True}])
def test_a_corpus_that_is_read_again_is_counted_once(retry):
    for _ in range(2):
        w2vcli.build_vocab(make_corpus(newcomer=1), quiet=True)
        w2vcli.train(make_corpus(newcomer=1), **FIRST_RUN)
    second_corpus = make_corpus(1, count=3000, newcomer=2)
    interrupt(2, second_corpus, update=True, **RUN | {"epochs": 20})
    w2vcli.train(second_corpus, **retry, **RUN | {"epochs": 20})
    w2vcli.train(update=True, **RUN)
    assert get_count("newcomer") is None
    w2vcli.train(make_corpus(2, newcomer=2), update=True, **RUN)
    assert get_count("newcomer") == 5


def test_a_word_over_max_vocab_keeps_its_count():
    word_count = len(w2vcli.build_vocab(make_corpus(), "other", quiet=True))
    w2vcli.train(make_corpus(newcomer=5), max_vocab=word_count, **FIRST_RUN)
    w2vcli.train(make_corpus(1, newcomer=1), update=True, max_vocab=word_count + 1, **RUN)
    assert get_count("newcomer") == 6


def test_recurring_words_accumulate_in_a_full_table(monkeypatch, small_batches):
    monkeypatch.setattr(rare, "MAX_RARE_WORDS", 40)
    monkeypatch.setattr(counter, "MAX_KEYS", 50)
    w2vcli.train(make_corpus(**{f"old{index}": 4 for index in range(100)}), **FIRST_RUN)
    for day in range(1, 4):
        singleton_counts = {f"day{day}x{index}": 1 for index in range(100)}
        w2vcli.train(make_corpus(day, newcomer=2, **singleton_counts), update=True, **RUN)
        assert (MODEL / "rare-counts.bin").stat().st_size == 40 * 12
    assert get_count("newcomer") == 6


def test_string_hashes_are_stable_and_distinct():
    words = ["", "a", "a\0", "科学", "x" * 8, "x" * 9, "x" * 8 + "y" * 8, "y" * 8 + "x" * 8, *map(str, range(40_000))]
    hashes = hash_strings(pa.array(words))
    assert len(set(hashes.tolist())) == len(words)
    assert hash_strings(pa.array(words)[3:9]).tolist() == hashes[3:9].tolist()
    assert hashes[[1, 3, 5]].tolist() == [6774081908283191199, 1336067470708758172, 12872193571576091943]


def write_edges(prefix):
    edges = [(f"{prefix}{node}", f"{prefix}{node // 10 * 10 + (node + 1) % 10}") for node in range(40)]
    Path("edges.txt").write_text("".join(f"{source} {target}\n" for source, target in edges))
    return "edges.txt"


CORPORA = {
    "text": lambda prefix: ([[prefix + word for word in record] for record in make_corpus()], {}),
    "events": lambda prefix: (make_log(CORPORA["text"](prefix)[0]), EVENTS),
    "graph": lambda prefix: (write_edges(prefix), {"format": "edges"}),
}


@pytest.mark.parametrize("second_kind", CORPORA)
@pytest.mark.parametrize("first_kind", CORPORA)
def test_an_update_of_any_kind_keeps_old_vectors_or_is_refused(first_kind, second_kind):
    corpus, options = CORPORA[first_kind]("old")
    w2vcli.train(corpus, **options, **FIRST_RUN)
    expected, saved_files = np.array(w2vcli.load().table), read_model_files()
    corpus, options = CORPORA[second_kind]("new")
    if first_kind == "text" != second_kind:
        with pytest.raises(w2vcli.W2VError, match="to a model of text"):
            w2vcli.train(corpus, update=True, **options, **RUN)
        assert read_model_files() == saved_files
    else:
        w2vcli.train(corpus, update=True, **options, **RUN)
        np.testing.assert_array_equal(w2vcli.load().table[: len(expected)], expected)


def test_an_imported_model_keeps_its_default_vectors_once_every_item_is_trained():
    save_vectors(["at0w0", "bt0w0"])
    w2vcli.train(CORPORA["events"]("a")[0], update=True, **EVENTS, **RUN)
    expected = w2vcli.load()["at0w0"]
    w2vcli.train(CORPORA["events"]("b")[0], update=True, **EVENTS, **RUN)
    np.testing.assert_array_equal(w2vcli.load()["at0w0"], expected)


def test_vocab_with_the_same_words_of_another_kind_keeps_the_vectors():
    w2vcli.train(make_corpus(), **FIRST_RUN)
    expected = np.array(w2vcli.load().table)
    w2vcli.build_vocab(make_log(make_corpus()), quiet=True, **EVENTS)
    np.testing.assert_array_equal(w2vcli.load().table, expected)
