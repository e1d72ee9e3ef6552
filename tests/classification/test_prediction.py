"""Prediction, explanations, serialisation and metrics."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_recall_fscore_support

from tests.classification.helpers import compute_probabilities, make_examples, to_records, train
from w2vcli.classification.metrics import Confusion, MetricAccumulator
from w2vcli.classification.protocol import LabelSelection, deserialize_classifier
from w2vcli.classification.ranking import select_top_labels, select_top_words

EXAMPLES = make_examples(400)
TEXTS = [text for text, _ in make_examples(20, seed=1)] + ["", "unseen 生词", "t0w1 " * 20_000, "x" * 5000]


@pytest.fixture(scope="module")
def classifier():
    return train(EXAMPLES, {f"t{topic}w{word}": np.eye(3)[topic] for topic in range(3) for word in range(6)})


def test_a_record_has_the_same_probabilities_alone_and_in_a_batch(classifier):
    expected = np.concatenate([compute_probabilities(classifier, [text]) for text in TEXTS])
    np.testing.assert_allclose(compute_probabilities(classifier, TEXTS), expected, atol=1e-6)
    np.testing.assert_allclose(expected.sum(axis=1), 1, atol=1e-6)


def test_explanations_name_the_topic_words_first(classifier):
    records = to_records(["filler1 t1w2 filler2 t1w9 t1w2 t0w0", "", "t2w3"])
    contributions = classifier.compute_contributions(records, np.array([1, 0, 2], np.int32))
    explanations = select_top_words(contributions, 2).to_pylist()
    assert [sorted(entry["word"] for entry in entries) for entries in explanations] == [["t1w2", "t1w9"], [], ["t2w3"]]
    assert contributions.values[5] < 0


def test_training_records_are_counted(classifier):
    assert classifier.count_training_records(to_records([text for text, _ in EXAMPLES[:7]] + TEXTS)) == 7


def test_a_deserialized_classifier_gives_identical_probabilities(classifier):
    stored = classifier.serialize()
    restored = deserialize_classifier(stored._replace(metadata=json.loads(json.dumps(stored.metadata))))
    np.testing.assert_array_equal(compute_probabilities(restored, TEXTS), compute_probabilities(classifier, TEXTS))


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("buckets", lambda array: array[::-1]),
        ("buckets", lambda array: array + 2**24),
        ("rows", lambda array: array[1:]),
        ("word_offsets", lambda array: array * 2),
        ("bias", lambda array: array.astype(np.float64)),
    ],
)
def test_corrupt_arrays_never_reach_a_kernel(classifier, name, corrupt):
    stored = classifier.serialize()
    with pytest.raises(ValueError, match=name):
        deserialize_classifier(stored._replace(arrays={**stored.arrays, name: corrupt(stored.arrays[name])}))


@given(st.integers(1, 25), st.sampled_from([0, 0.5, 0.875, 2]), st.booleans(), st.integers(0, 99))
def test_label_selection_matches_a_plain_sort(max_count, threshold, keeps_best, seed):
    probabilities = np.random.default_rng(seed).integers(0, 8, (6, 20)).astype(np.float32) / 8
    labels, _ = select_top_labels(np.split(probabilities, 2), LabelSelection(max_count, threshold, keeps_best))
    for row, actual in zip(probabilities, np.split(labels.ids, labels.offsets[1:-1]), strict=True):
        ranked = sorted(range(20), key=lambda label: -row[label])[:max_count]
        assert actual.tolist() == ([label for label in ranked if row[label] >= threshold] or ranked[:keeps_best])


def test_metrics_match_those_of_scikit_learn():
    rng, names = np.random.default_rng(0), np.array(["a", "b", "c", "unknown"])
    probabilities, actual = rng.dirichlet([1, 1, 1], 200).astype(np.float32), names[rng.integers(0, 4, 200)]
    accumulator, predicted = MetricAccumulator(["a", "b", "c"]), names[probabilities.argmax(axis=1)]
    for rows in slice(70), slice(70, None):
        accumulator.add(
            pa.array(actual[rows, None].tolist()), select_top_labels([probabilities[rows]], LabelSelection())
        )
    scores = accumulator.compute_scores("test.csv", None)
    assert scores.accuracy == scores.micro_f1 == pytest.approx((actual == predicted).mean())
    assert scores.macro_f1 == pytest.approx(f1_score(actual, predicted, average="macro"))
    expected = precision_recall_fscore_support(
        actual, predicted, labels=[row.label for row in scores.labels], zero_division=0, average=None
    )
    np.testing.assert_allclose(
        [(row.precision, row.recall, row.f1, row.support) for row in scores.labels], np.transpose(expected)
    )
    errors = [pair for pair in zip(actual, predicted, strict=True) if pair[0] != pair[1]]
    top = scores.confusions[0]
    assert top == Confusion(top.label, top.predicted, max(map(errors.count, errors)))
    assert errors.count((top.label, top.predicted)) == top.count
