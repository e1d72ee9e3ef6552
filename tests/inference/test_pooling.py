"""The compiled pooling and n-gram kernels agree with plain NumPy."""

import numpy as np
import pytest

from w2vcli.inference.pooling.ngram_vectors import NgramComposer
from w2vcli.inference.pooling.row_means import RowAverager, WeightedRows
from w2vcli.model.ngrams import iter_ngrams
from w2vcli.model.subwords import MAX_WORD_LENGTH, SubwordModel


def make_words(seed, count):
    random = np.random.default_rng(seed)
    return ["".join(random.choice(list("abcé科学😀<\n"), random.integers(0, 9))) for _ in range(count)]


@pytest.mark.parametrize("dim", [1, 7, 8, 64, 100, 203])
def test_means_equal_numpy_wherever_the_calls_cut_the_records(dim):
    random = np.random.default_rng(dim)
    table, weights = random.standard_normal((50, dim), np.float32), random.random(50, np.float32)
    records = [random.integers(0, 50, length) for length in (0, 1, 31, 32, 33, 0, 64, 500, 2)]
    expected = [table[rows].sum(axis=0, dtype=float) / (weights[rows].sum(dtype=float) or 1) for rows in records]
    rows = np.concatenate([np.append(record, -1) for record in records]).astype(np.int32)
    tables = WeightedRows(table[:20].copy(), weights[:20].copy()), WeightedRows(table[20:], weights[20:])
    for part_count in 1, 40:
        averager = RowAverager(dim)
        parts = np.array_split(rows, part_count)
        means = [averager.compute_means(tables, part, (part < 0).sum(), is_weighted=True) for part in parts]
        np.testing.assert_allclose(np.concatenate(means), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("is_fitted", [True, False])
@pytest.mark.parametrize(("min_length", "max_length"), [(1, 4), (3, 6), (1, 1)])
def test_ngram_vectors_equal_those_of_the_subword_model(is_fitted, min_length, max_length):
    ngrams = iter_ngrams([word.encode() for word in make_words(0, 300)], max_length)
    hashes = np.unique(np.concatenate([ngram.hashes for ngram in ngrams])).astype(np.int64) if is_fitted else None
    rows = np.random.default_rng(0).standard_normal((len(hashes) if is_fitted else 5003, 9), np.float32)
    subwords = SubwordModel(min_length, max_length, rows, hashes)
    composer = NgramComposer(subwords)
    # The first batches read a few gathered rows, and the last reads the matrix in place.
    for words in [], [""], ["科学"], [*make_words(1, 500), "科学" * 9, "学" * MAX_WORD_LENGTH, "学" * 1001]:
        vectors, has_vector = composer.compute_vectors(words)
        expected_vectors, expected_has_vector = subwords.compute_vectors(words)
        assert has_vector.tolist() == expected_has_vector.tolist()
        np.testing.assert_allclose(vectors, expected_vectors, atol=1e-4)
    assert 0 < has_vector.sum() < len(words)
