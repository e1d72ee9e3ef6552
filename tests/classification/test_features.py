"""Feature extraction and the solver, against plain implementations."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import LinearSVC

from tests.classification.helpers import make_examples, to_batches, to_records
from w2vcli.classification.dataset import Dataset
from w2vcli.classification.feature_space import FeatureSpace
from w2vcli.classification.features import build_bucket_index, compute_scores, extract_word_features
from w2vcli.classification.kernels.layout import BIAS_FEATURE, NORM_SMOOTHING, VectorTable
from w2vcli.classification.records import hash_records
from w2vcli.classification.solver import FeatureStatistics, Hyperparameters, Solver, Split
from w2vcli.jit.hashtable import KeyIndex


def list_ngrams(word):
    """The word, and then its character n-grams. `<` and `>` mark its ends."""
    padded = f"<{word}>"
    ngrams = [padded[start:end] for start in range(len(padded)) for end in range(start + 1, len(padded) + 1)]
    widths = [sum(3 if ord(character) >= 0x3000 else 1 for character in ngram) for ngram in ngrams]
    return [(word,)] + [
        ngram for ngram, width in zip(ngrams, widths, strict=True) if len(ngram) <= 5 and 3 <= width <= 6
    ]


@given(st.lists(st.text("abé中文😀", max_size=9), min_size=1, max_size=4))
def test_words_share_a_bucket_exactly_where_they_share_an_ngram(words):
    buckets = extract_word_features(pa.array(words), None).rows.tolist()
    ngrams = [ngram for word in words for ngram in list_ngrams(word)]
    assert [buckets.index(bucket) for bucket in buckets] == [ngrams.index(ngram) for ngram in ngrams]


def test_the_bucket_index_gives_each_kept_bucket_its_rank():
    words = pa.array([f"Word{number}" for number in range(2000)])
    buckets = extract_word_features(words, None).rows
    kept = np.unique(buckets)[::2]
    actual = extract_word_features(words, build_bucket_index(kept)).rows
    np.testing.assert_array_equal(kept[actual], buckets[np.isin(buckets, kept)])


def test_stored_hashes_never_change():
    records = to_records(["Ab 中"])
    features = extract_word_features(records.words, None)
    assert features.rows.tolist() == [13053203, 3357027, 3096533, 2659697, 15296922, 3045229, 3320739, 2237285, 180735]
    assert hash_records(records.tokens, features.hashes).tolist() == [14408893384914157291]


@pytest.mark.parametrize("label_count", [3, 7, 20, 59])  # together, rows of every tile width
def test_the_solver_converges_to_the_solution_of_liblinear(label_count):
    examples = make_examples(400, label_count, noise=0.2)
    dataset = Dataset(to_batches(examples), KeyIndex(pa.string()), 8, None, seed=0)
    vectors = np.random.default_rng(0).standard_normal((len(dataset.words), 8), np.float32)
    space = FeatureSpace(dataset, 1, VectorTable(8, vectors, np.arange(len(vectors), dtype=np.int32)), 1)
    statistics, hyperparameters = FeatureStatistics(space, Split()), Hyperparameters()
    solver = Solver(statistics, hyperparameters, seed=0)
    for _ in range(40):
        solver.run_epoch()
    ((_, chunk, features),) = space.iter_chunks()
    counts, squared_scales = np.zeros((400, len(space.buckets))), statistics.compute_squared_scales(hyperparameters)
    np.add.at(counts, (np.arange(400).repeat(np.diff(features.row_offsets)), features.rows), 1)
    matrix = np.hstack([counts * squared_scales**0.5, features.vector_sums.reshape(400, 8) * solver.vector_scale])
    matrix /= np.sqrt(counts @ squared_scales + NORM_SMOOTHING)[:, None]
    reference = LinearSVC(C=hyperparameters.cost, intercept_scaling=BIAS_FEATURE, tol=1e-6, random_state=0)
    expected = reference.fit(matrix, chunk.labels.ids).decision_function(matrix)
    actual = compute_scores(features, solver.weights, np.arange(400), solver.vector_scale)
    np.testing.assert_allclose(actual, expected, atol=2e-3)
