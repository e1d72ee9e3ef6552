import json
import os
import pickle
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests.peers import run_peer_python
from w2vcli.formats.importing import read_vectors
from w2vcli.storage.directory import read_model

SAVING_SCRIPT = """
import json, random, numpy
from gensim.models import FastText, KeyedVectors, Word2Vec
from gensim.test.utils import datapath
rng = random.Random(0)
topics = [[f"{stem}{index}" for index in range(8)] for stem in ("cat", "科学")]
corpus = [rng.choices(topics[index % 2], k=8) for index in range(400)]
small = dict(vector_size=8, min_count=1, workers=1, sample=0)
expected = {}
def save(model, name, **options):
    model.save(name, **options)
    vectors = getattr(model, "wv", model)
    keys = [key for key in vectors.index_to_key if key is not None]
    expected[name] = dict(
        words=list(map(str, keys)),
        vectors=vectors.vectors[: len(keys)].tolist(),
        counts=[int(count) for count in vectors.expandos.get("count", [0] * len(keys))],
        output=model.syn1neg.tolist() if hasattr(model, "syn1neg") else None,
        unknown=vectors["cats"].tolist() if hasattr(vectors, "bucket") else None,
    )
model = Word2Vec(corpus, **small)
for protocol in 2, 4, 5:
    save(model, f"protocol{protocol}.model", pickle_protocol=protocol)
save(model, "separate.model", sep_limit=1)
save(model, "separate.model.gz", sep_limit=1)
save(model.wv, "vectors.kv", sep_limit=1)
save(Word2Vec(corpus, hs=1, negative=0, **small), "tree.model")
save(Word2Vec([list(numpy.array(record)) for record in corpus], **small), "numpy_keys.model")
save(Word2Vec([[7, 3, 3, 7, 3, 9] * 9], **small), "ids.model")
save(FastText(corpus, bucket=100, **small), "fasttext.model", sep_limit=1)
vectors = KeyedVectors(2, count=3)
vectors.add_vector("a", numpy.array([1, 2]))
save(vectors, "preallocated.kv")
json.dump([expected, datapath("")], open("expected.json", "w"))
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gensim")
    subprocess.run([run_peer_python(), "-c", SAVING_SCRIPT], cwd=directory, check=True, capture_output=True)
    expected, samples = json.loads((directory / "expected.json").read_text())
    return directory, expected, Path(samples)


def test_gensim_4_files_keep_words_vectors_counts_and_output_weights(saved):
    directory, expected_models, _ = saved
    for name, expected in expected_models.items():
        w2vcli.import_vectors(directory / name, "m", force=True, quiet=True)
        model = read_model(Path("m"))
        assert model.vocabulary.words == expected["words"], name
        assert model.weights.input[:] == pytest.approx(np.array(expected["vectors"]), abs=1e-6), name
        assert model.vocabulary.counts.tolist() == expected["counts"], name
        assert (None if model.weights.output is None else model.weights.output[:].tolist()) == expected["output"], name
        if expected["unknown"]:
            assert model.subwords.compute_vectors(["cats"])[0][0] == pytest.approx(expected["unknown"], abs=1e-6)


def test_an_imported_model_predicts_and_can_be_updated(w2v, saved):
    w2v("import -m m --spelling --limit 15", saved[0] / "separate.model")
    assert all(word.startswith("cat") for word, _ in w2vcli.load("m").predict(["cat1", "cat2"], n=3))
    w2vcli.train([["cat1", "new", "cat2"]] * 50, "m", update=True, threads=1, quiet=True)
    assert len(w2vcli.load("m")) > 15


def test_the_files_of_earlier_versions_that_gensim_ships(saved):
    paths = sorted((saved[2] / "old_w2v_models").glob("*.mdl"))
    assert len(paths) > 20
    for path in paths:
        file = read_vectors(path)
        assert dict(zip(file.words, file.counts.tolist(), strict=True)) == {"sentence": 2, "first": 1, "second": 1}
        assert file.vectors.shape == (3, 4)
    for name in "word2vec_pre_kv_sep_py2", "word2vec_pre_kv_sep_py3":
        assert np.array_equal(read_vectors(saved[2] / name).vectors, np.load(saved[2] / f"{name}.syn0.npy"))
    assert "n-gram vectors were skipped" in read_vectors(saved[2] / "fasttext_old").warnings[0]
    with pytest.raises(w2vcli.W2VError, match="Doc2Vec"):
        read_vectors(saved[2] / "doc2vec_old")


def test_fasttexts_unversioned_format_equals_its_text_export(saved):
    binary, text = (read_vectors(saved[2] / f"lee_fasttext.{extension}") for extension in ("bin", "vec"))
    assert binary.words == text.words
    assert binary.vectors == pytest.approx(text.vectors, abs=1e-4)


def test_a_missing_or_truncated_side_file_is_named(w2v, saved):
    shutil.copy(saved[0] / "vectors.kv", "vectors.kv")
    assert "vectors.kv.vectors.npy, which is missing" in w2v("import vectors.kv", status=1).stderr
    Path("vectors.kv.vectors.npy").write_bytes((saved[0] / "vectors.kv.vectors.npy").read_bytes()[:-4])
    assert "truncated side file" in w2v("import vectors.kv", status=1).stderr


class DirectoryCreator:
    def __reduce__(self):
        return os.mkdir, ("created",)


class SavedVectors:
    def __init__(self, **attributes):
        vars(self).update(index_to_key=["a"], expandos={}, **attributes)


@pytest.mark.parametrize("protocol", [2, 5])
def test_calls_and_file_names_in_a_pickle_are_ignored(protocol):
    attributes = {"callback": DirectoryCreator(), "__numpys": ["/../../other"], "vectors": np.float32([[1, 2]])}
    Path("v.kv").write_bytes(pickle.dumps(SavedVectors(**attributes), protocol))
    assert read_vectors(Path("v.kv")).vectors.tolist() == [[1, 2]]
    assert os.listdir() == ["v.kv"]


def test_a_corrupt_pickle_is_rejected_or_read(saved):
    data, rng, rejected_count = (saved[0] / "protocol4.model").read_bytes(), random.Random(0), 0
    for offset in rng.sample(range(2, len(data)), 300):
        Path("bad").write_bytes(data[:offset] + rng.choice([b"", rng.randbytes(1) + data[offset + 1 :]]))
        try:
            read_vectors(Path("bad"))
        except w2vcli.W2VError:
            rejected_count += 1
    assert rejected_count > 100
