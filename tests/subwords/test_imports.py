import gzip
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests.peers import run_peer_python
from tests.subwords.corpora import HAN, make_records, make_topics
from tests.subwords.test_fit import find_nearest_word, train
from w2vcli.formats import importing
from w2vcli.storage.directory import read_model

TOPICS = make_topics(count=6) + make_topics(HAN, count=6)
UNKNOWN = ["unfriendliest", "量子计算机", "aaaaaaaa", "naïve🎉", "x", "<a b>"]
TRAINING_SCRIPT = """
import sys, fasttext, numpy
small = dict(dim=12, epoch=1, thread=12, verbose=0, minCount=1, bucket=500)
for name, options in dict(default={}, short=dict(minn=1, maxn=3), plain=dict(maxn=0), big=dict(bucket=200_000)).items():
    model = fasttext.train_unsupervised("corpus.txt", "cbow", **small | options)
    model.save_model(f"{name}.bin")
    known, unknown = ([model[word] for word in words] for words in (model.words, sys.argv[1:]))
    numpy.savez(name, words=model.words, known=known, unknown=unknown)
"""


@pytest.fixture(scope="module")
def fasttext_directory(tmp_path_factory):
    """Models trained by fastText. With under ten threads it leaves part of its matrix uninitialised."""
    directory = tmp_path_factory.mktemp("fasttext")
    lines = (f"__label__{row % 2} {' '.join(record)}\n" for row, record in enumerate(make_records(TOPICS, 200)))
    (directory / "corpus.txt").write_text("".join(lines))
    subprocess.run([run_peer_python(), "-c", TRAINING_SCRIPT, *UNKNOWN], cwd=directory, check=True)
    return directory


@pytest.mark.parametrize("name", ["default", "short", "plain"])
@pytest.mark.parametrize("limit", [[], ["--limit", 20]], ids=len)
def test_a_fasttext_model_gives_fasttexts_vectors(w2v, fasttext_directory, monkeypatch, name, limit):
    monkeypatch.setattr(importing, "CHUNK_BYTES", 101)
    Path("model.bin.gz").write_bytes(gzip.compress((fasttext_directory / f"{name}.bin").read_bytes()))
    w2v("import model.bin.gz -m m", *limit)
    model, expected = read_model(Path("m")), np.load(fasttext_directory / f"{name}.npz")
    assert model.vocabulary.words == expected["words"][: 20 if limit else None].tolist()
    assert model.blend[:] == pytest.approx(expected["known"][: len(model.vocabulary)], abs=1e-7)
    assert (model.subwords is None) == (name == "plain")
    if model.subwords:
        vectors, is_known = model.subwords.compute_vectors(UNKNOWN)
        assert is_known.all()
        assert vectors == pytest.approx(expected["unknown"], abs=1e-7)


@pytest.mark.parametrize("size", [4, 70, 200, 9000, 30_000])
def test_a_truncated_fasttext_model_is_rejected(w2v, fasttext_directory, size):
    Path("cut.bin").write_bytes((fasttext_directory / "default.bin").read_bytes()[:size])
    assert "truncated" in w2v("import cut.bin -m m", status=1).stderr


def test_a_fasttext_model_is_in_memory_once(w2v, fasttext_directory, monkeypatch):
    monkeypatch.setattr(importing, "CHUNK_BYTES", 2**16)
    w2v("import -m warm", fasttext_directory / "default.bin")
    tracemalloc.start()
    w2v("import -m m", fasttext_directory / "big.bin")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * (fasttext_directory / "big.bin").stat().st_size


def test_imported_words_stay_exact_and_unknown_ones_get_vectors_of_their_size(w2v):
    table = train(make_records(TOPICS), "source", spelling=False).weights.input[:]
    w2v("export source.bin -m source")
    w2v("import source.bin -m m --spelling")
    model, unknown = read_model(Path("m")), TOPICS[2][0] + "s"
    assert np.array_equal(model.blend[:], table)
    assert find_nearest_word(model, unknown) in TOPICS[2]
    assert (
        0.3 < np.linalg.norm(model.subwords.compute_vectors([unknown])[0]) / np.linalg.norm(table, axis=1).mean() < 1.5
    )
    updated, row = train(make_records(TOPICS[:2], 200), update=True), model.vocabulary.find(TOPICS[5][0])
    assert np.array_equal(updated.blend[row], table[row])
    assert find_nearest_word(updated, unknown) in TOPICS[2]


@pytest.mark.parametrize("name", ["v.bin", "v.txt"])
def test_a_limit_takes_the_first_words_and_validates_no_others(w2v, name):
    source = train(make_records(TOPICS, 300), "source", spelling=False)
    w2v("export -m source", name)
    Path(name).write_bytes(Path(name).read_bytes()[:-40])
    w2v("import -m m --limit 7", name)
    assert w2vcli.load("m").words == source.vocabulary.words[:7]
    assert np.array_equal(w2vcli.load("m").table, source.weights.input[:7])
