"""The baselines' features, neighbours and classifier, against scikit-learn and dense products."""

from hashlib import sha256

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from w2vcli.evaluation.logistic_regression import fit_and_predict
from w2vcli.evaluation.sampling import sample_labelled_records
from w2vcli.evaluation.tf_idf import compute_character_features, compute_word_features
from w2vcli.readers.metadata import RecordMetadata
from w2vcli.readers.protocol import RecordBatch
from w2vcli.search.topk.sparse import search_sparse_product


def make_texts(count):
    random, characters = np.random.default_rng(0), [*"aAbbc İß中文😀  \t\u3000\n", "\0"]
    return ["".join(characters[index] for index in random.integers(len(characters), size=i % 30)) for i in range(count)]


def assert_same_cosines(features, expected):
    assert features.shape == expected.shape
    np.testing.assert_allclose((features @ features.T).toarray(), (expected @ expected.T).toarray(), atol=1e-5)


@pytest.mark.parametrize("sizes", [(1, 2), (3, 4)])
@pytest.mark.parametrize("texts", [make_texts(200), ["a"]], ids=["random", "one letter"])
def test_character_features_are_those_of_scikit_learn(sizes, texts):
    expected = TfidfVectorizer(analyzer="char_wb", ngram_range=sizes).fit_transform(texts)
    assert_same_cosines(compute_character_features(texts, sizes), expected)


def test_word_features_are_those_of_scikit_learn():
    token_lists = [text.split() for text in make_texts(200)]
    expected = TfidfVectorizer(analyzer=list, sublinear_tf=True).fit_transform(token_lists)
    assert_same_cosines(compute_word_features(token_lists), expected)


@pytest.mark.parametrize(("feature_count", "density"), [(8, 1), (500, 0.01)])
def test_log_odds_are_those_of_scikit_learn(feature_count, density):
    random = np.random.default_rng(0)
    features = normalize(sparse.random_array((600, feature_count), density=density, dtype=np.float32, rng=0).tocsr())
    values = features @ random.normal(size=(feature_count, 19)) + random.normal(scale=0.2, size=(600, 19))
    labels = values > np.quantile(values, 0.8, axis=0)
    labels[:, -1] = False
    scores = fit_and_predict(features[:400], labels[:400], features[400:])
    with_intercept = np.column_stack([features.toarray(), np.ones(600)])  # which is then regularised too
    for label in range(18):
        reference = LogisticRegression(alpha=0.1, fit_intercept=False, tol=1e-6)
        expected = reference.fit(with_intercept[:400], labels[:400, label]).decision_function(with_intercept[400:])
        np.testing.assert_allclose(scores[:, label], expected, atol=0.1)
    assert scores[:, -1].max() < -4


@pytest.mark.parametrize("count", [1, 7, 40])
def test_sparse_product_search_breaks_ties_by_index(count):
    random = np.random.default_rng(0)
    queries, matrix = (random.choice(np.float32([0] * 12 + [1, 2]), shape) for shape in [(50, 30), (30, 40)])
    expected = np.argsort(-queries @ matrix, axis=1, kind="stable")[:, :count]
    assert (search_sparse_product(sparse.csr_array(queries), sparse.csr_array(matrix), count) == expected).all()


@pytest.mark.parametrize("batch_bytes", [3, 100, 10_000])
def test_the_sample_has_the_lowest_hashes_whatever_the_batches(batch_bytes):
    records = [(f"t{index % 150}" * (index % 7 > 0), [f"l{index}"] * (index % 5 > 0)) for index in range(400)]
    data, batches, first = "".join(f"{text}\n" for text, _ in records).encode(), [], 0
    for start in range(0, len(data), batch_bytes):
        lines = data[start : start + batch_bytes]
        part = records[first : (first := first + lines.count(b"\n"))]
        texts = pa.array([text for text, _ in part], pa.large_string())
        labels = pa.array([labels for _, labels in part], pa.list_(pa.string()))
        batches.append(RecordBatch(lines, False, RecordMetadata(np.arange(len(part)), texts=texts, labels=labels)))
    expected = {}
    for text, labels in sorted(filter(all, records), key=lambda record: sha256(record[0].encode()).digest())[:25]:
        expected.setdefault(text, set()).update(labels)
    sample = sample_labelled_records(batches, 25)
    assert list(zip(sample.texts, sample.labels, strict=True)) == list(expected.items())
    assert b"".join(batch.lines for batch in sample.corpus).decode().split() == sample.texts
