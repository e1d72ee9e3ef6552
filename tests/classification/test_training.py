"""The trained classifier's accuracy, calibration and limits."""

import random

import numpy as np
import pytest

from tests.classification.helpers import (
    compute_accuracy,
    compute_probabilities,
    make_examples,
    predict_labels,
    to_records,
    train,
)
from w2vcli.classification import dataset, feature_space, training
from w2vcli.errors import W2VError


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(dataset, "CHUNK_TOKEN_COUNT", 4000)


@pytest.mark.parametrize("label_count", [2, 5, 40])
def test_probabilities_match_the_accuracy_on_noisy_labels(label_count):
    classifier = train(make_examples(3000, label_count, noise=0.3))
    test_examples, expected = make_examples(20_000, label_count, seed=1, noise=0.3), 0.7 + 0.3 / label_count
    confidences = compute_probabilities(classifier, [text for text, _ in test_examples]).max(axis=1)
    accuracy = compute_accuracy(classifier, test_examples)
    assert accuracy == pytest.approx(expected, abs=0.04)
    assert confidences.mean() == pytest.approx(accuracy, abs=0.03)
    assert classifier.summary["held_out_accuracy"] == pytest.approx(accuracy, abs=0.04)


def test_multilabel_records_get_all_their_labels():
    classifier = train(make_examples(1500, 6, labels_per_record=3))
    texts, expected = zip(*make_examples(300, 6, seed=1, labels_per_record=3), strict=True)
    assert classifier.is_multilabel
    assert (
        np.mean([sorted(a) == b for a, b in zip(predict_labels(classifier, texts, 6, 0.5), expected, strict=True)])
        > 0.97
    )


def test_word_order_and_unseen_inflections_are_used():
    examples = [
        ("dog bites man", ["usual"]),
        ("man bites dog", ["news"]),
        ("reporting", ["news"]),
        ("walking", ["usual"]),
    ]
    texts = ["a dog bites man", "a man bites dog", "REPORTER", "walked"]
    assert predict_labels(train(examples), texts) == [["usual"], ["news"], ["news"], ["usual"]]


def test_vectors_classify_words_that_no_labelled_record_has():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 6)) for _ in range(400)]
    vectors = {word: np.eye(5)[index % 2] + rng.normal(0, 0.1, 5) for index, word in enumerate(words)}
    examples = [(word, [f"class{index % 2}"]) for index, word in enumerate(words)]
    classifier = train(examples[:200], vectors)
    assert compute_accuracy(classifier, examples[200:]) == 1
    assert compute_accuracy(classifier, [(word.title(), labels) for word, labels in examples[200:]]) == 1


def test_duplicates_do_not_inflate_the_held_out_accuracy():
    rng = random.Random(0)
    examples = [(f"{rng.getrandbits(40):x} {rng.getrandbits(40):x}", [rng.choice("ab")]) for _ in range(400)]
    assert train(examples * 4).summary["held_out_accuracy"] < 0.6


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("max_cache_bytes", [0, 2**30])
def test_many_chunks_sorted_by_label_give_one_result_on_any_thread_count(monkeypatch, max_cache_bytes):
    monkeypatch.setattr(feature_space, "_MAX_CACHE_BYTES", max_cache_bytes)
    examples = sorted(make_examples(6000, 12), key=lambda example: example[1])
    single, parallel = train(examples), train(examples, thread_count=3)
    assert compute_accuracy(single, make_examples(500, 12, seed=1)) > 0.99
    assert single.summary["held_out_records"] == pytest.approx(600, rel=0.2)
    np.testing.assert_array_equal(single.serialize().arrays["rows"], parallel.serialize().arrays["rows"])


@pytest.mark.usefixtures("small_chunks")
def test_many_copies_of_two_texts_are_learnt():
    examples = [("good food", ["yes"]), ("bad food", ["no"])]
    assert compute_accuracy(train(examples * 5000), examples) == 1


def test_tables_stay_within_their_limits(monkeypatch):
    monkeypatch.setattr(dataset, "MAX_UNKNOWN_WORD_COUNT", 700)
    monkeypatch.setattr(feature_space, "get_max_row_count", lambda _: 1500)
    for module in dataset, training:
        monkeypatch.setattr(module, "MAX_STORED_HASH_COUNT", 1000)
    examples = make_examples(4000)
    classifier = train(
        [(f"{text} id{index}" if index % 4 == 0 else text, labels) for index, (text, labels) in enumerate(examples)]
    )
    arrays = classifier.serialize().arrays
    assert len(arrays["buckets"]) <= 1500
    assert len(arrays["record_hashes"]) == 1000
    assert compute_accuracy(classifier, make_examples(300, seed=1)) > 0.99
    assert classifier.count_training_records(to_records([text for text, _ in examples])) == pytest.approx(3000, rel=0.1)


def test_records_without_labels_or_words_are_accepted():
    classifier = train([("a", ["x", "x"]), ("b", ["y"]), ("c", []), ("d", None), ("", ["y"])])
    assert (classifier.labels, classifier.is_multilabel, classifier.summary["records"]) == (["x", "y"], False, 3)
    assert predict_labels(classifier, ["a", "b", ""]) == [["x"], ["y"], ["y"]]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([[]], "no record has a label"),
        ([["x"]] * 2, "has the label 'x'"),
        ([[str(n)] for n in range(10_001)], "10,000"),
    ],
    ids=["none", "one", "too many"],
)
def test_an_unusable_label_count_is_an_error(labels, message):
    with pytest.raises(W2VError, match=message):
        train([("text", record_labels) for record_labels in labels])
