import json
import random
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests.peers import run_peer_python
from w2vcli.classification.protocol import LabelSelection, deserialize_classifier
from w2vcli.formats.importing import read_vectors

MODELS = {
    "plain": ({}, None),
    "ngrams": ({"wordNgrams": 3, "minn": 1, "maxn": 4}, None),
    "narrow": ({"dim": 5, "wordNgrams": 2}, None),
    "tree": ({"loss": "hs", "wordNgrams": 2}, None),
    "multilabel": ({"loss": "ova", "wordNgrams": 2}, None),
    "negative": ({"loss": "ns", "dim": 5}, None),
    "quantised": ({"dim": 5, "minn": 2, "maxn": 3}, {}),
    "pruned": ({"loss": "hs", "dim": 5, "wordNgrams": 2, "minn": 2, "maxn": 4}, {"cutoff": 300, "qnorm": True}),
    "many": ({"dim": 4, "input": "many.txt"}, {"qnorm": True, "qout": True}),
}
# With under ten threads, fastText leaves part of its matrix uninitialised.
TRAINING_SCRIPT = """
import fasttext, json, sys
models, texts = json.load(sys.stdin)
defaults = dict(input="train.txt", dim=12, epoch=5, lr=0.5, thread=12, verbose=0, bucket=400)
for name, (options, quantization) in models.items():
    model = fasttext.train_supervised(**defaults | options)
    if quantization is not None:
        model.quantize(**quantization)
    model.save_model(name)
    predictions = [{label[9:]: p for p, label in model.f.predict(text + "\\n", -1, 0, "strict")} for text in texts]
    json.dump([predictions, {word: model[word].tolist() for word in model.words}], open(f"{name}.json", "w"))
"""
TOPICS = [[f"{stem}{index}" for index in range(40)] for stem in ("cat", "Dog", "科学", "é", "слово", "x" * 22, "🎉")]
UNUSUAL_TEXTS = [
    "",
    "  ",
    "unseen",
    "cat1\tDog2\vé3\fcat2",
    "cat1\u3000Dog2\u00a0é3",
    "cat1 </s> Dog2 Dog3",
    "科学" * 99,
]
UNUSUAL_TEXTS += ["__label__0 Dog1 __label__new Dog2", "CAT1 dog1, a\x01b", "a " * 2000]


def make_texts(count, seed):
    rng = random.Random(seed)
    topics = rng.choices(range(len(TOPICS)), range(1, len(TOPICS) + 1), k=count)
    return [(topic, " ".join(rng.choices(TOPICS[topic] * 2 + rng.choice(TOPICS), k=6))) for topic in topics]


TEXTS = UNUSUAL_TEXTS + [text for _, text in make_texts(30, 1)]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory, examples = tmp_path_factory.mktemp("fasttext"), make_texts(900, 0)
    (directory / "train.txt").write_text("".join(f"__label__{label} {text}\n" for label, text in examples))
    (directory / "many.txt").write_text("".join(f"__label__{i % 260} {x[1]}\n" for i, x in enumerate(examples)))
    command = [run_peer_python(), "-c", TRAINING_SCRIPT]
    subprocess.run(command, input=json.dumps([MODELS, TEXTS]), text=True, cwd=directory, check=True)
    return directory


def import_model(path):
    w2vcli.import_vectors(path, "m", force=True, quiet=True)
    return w2vcli.load("m", quiet=True)


def assert_same_predictions(vectors, expected_predictions, tolerance=1e-3):
    for actual, expected in zip(vectors.classify_many(TEXTS, threshold=0), expected_predictions, strict=True):
        # fastText omits the labels below 1e-5 of a hierarchical softmax.
        assert dict(actual) == pytest.approx(dict.fromkeys(dict(actual), 0) | expected, abs=tolerance)
        assert [score for _, score in actual] == sorted(dict(actual).values(), reverse=True)


@pytest.mark.parametrize("name", MODELS)
def test_probabilities_and_vectors_equal_fasttexts(models, name):
    vectors, (predictions, word_vectors) = (
        import_model(models / name),
        json.loads((models / f"{name}.json").read_text()),
    )
    # A rounding error may cross a step of fastText's sigmoid table, and training on threads is not repeatable.
    assert_same_predictions(vectors, predictions, 0.008 if name in ("multilabel", "negative") else 1e-3)
    assert vectors.words == list(word_vectors)
    assert vectors.table == pytest.approx(np.array(list(word_vectors.values())), abs=1e-5)


def test_one_vs_all_uses_fasttexts_sigmoid_table(models):
    actual = map(dict, import_model(models / "multilabel").classify_many(TEXTS, threshold=0))
    expected = json.loads((models / "multilabel.json").read_text())[0]
    errors = [abs(a[label] - e[label]) for a, e in zip(actual, expected, strict=True) for label in e]
    assert sorted(errors)[-3] < 1e-4


@pytest.mark.parametrize("name", ["ngrams", "narrow", "tree", "pruned", "multilabel"])
def test_selection_and_explanation(w2v, models, name):
    vectors = import_model(models / name)
    for text in TEXTS[-5:]:
        all_labels = vectors.classify(text, threshold=0)
        assert vectors.classify(text, n=2) == all_labels[:2]
        assert vectors.classify(text, threshold=0.1) == [entry for entry in all_labels if entry.score >= 0.1]
    text = " ".join(TOPICS[4][:8])
    (result, empty) = json.loads(w2v("classify -m m --explain --json", input=f"{text}\n\n").stdout)
    assert result["labels"][0]["label"] == "4"
    assert result["words"][0]["word"] in TOPICS[4]
    assert empty["words"] == []


def test_the_unversioned_format_gives_the_same_results(models):
    data = (models / "plain").read_bytes()
    (word_count, label_count), dim = struct.unpack_from("<2i", data, 68), 12
    output_flag = len(data) - 17 - 4 * dim * label_count
    input_flag = output_flag - 17 - 4 * dim * word_count
    Path("old.bin").write_bytes(
        data[8:84] + data[92:input_flag] + data[input_flag + 1 : output_flag] + data[output_flag + 1 :]
    )
    assert_same_predictions(import_model("old.bin"), json.loads((models / "plain.json").read_text())[0])


@pytest.mark.parametrize("name", ["tree", "pruned"])
def test_a_corrupt_file_is_rejected_or_runs(models, name):
    data, rng = (models / name).read_bytes(), random.Random(0)
    for size in 30, 100, len(data) // 2, len(data) - 1:
        Path("bad").write_bytes(data[:size])
        with pytest.raises(w2vcli.W2VError, match="truncated"):
            read_vectors(Path("bad"))
    for offset in [*range(4, 92), *rng.sample(range(len(data)), 40)]:
        Path("bad").write_bytes(data[:offset] + bytes([rng.choice([0, 1, 127, 255])]) + data[offset + 1 :])
        try:
            stored = read_vectors(Path("bad")).classifier
        except w2vcli.W2VError:
            continue
        if stored:
            assert np.isfinite(deserialize_classifier(stored).predict(b"cat1 b\n", LabelSelection(3))[1]).all()


def test_inconsistent_stored_arrays_are_rejected(models):
    stored = read_vectors(models / "pruned").classifier
    changes = [{name: array[:-1]} for name, array in stored.arrays.items()]
    changes += [
        {name: stored.arrays[name] + 10**6} for name in ("entry_offsets", "entry_rows", "kept_buckets", "children")
    ]
    for change in changes:
        with pytest.raises(ValueError, match="invalid"):
            deserialize_classifier(stored._replace(arrays=stored.arrays | change))
    for change in {"bucket_count": 0}, {"word_count": 10**6}, {"is_pruned": False}, {"labels": ["a"]}:
        with pytest.raises(ValueError, match="invalid"):
            deserialize_classifier(stored._replace(metadata=stored.metadata | change))
