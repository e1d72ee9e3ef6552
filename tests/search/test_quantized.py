"""A search through the int8 copy gives exactly the answers of the float32 search."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2vcli
from tests.inference.models import make_random_vectors, save_vectors
from w2vcli.model.vector_math import l2_normalize
from w2vcli.search import flat_index
from w2vcli.search.flat_index import FlatIndex
from w2vcli.search.topk.quantized import QuantizedMatrix

DISTORTIONS = {
    "isotropic": lambda matrix: matrix,
    "ties": lambda matrix: (matrix / 2).round(),
    "narrow cone": lambda matrix: 1 + matrix / 1000,
    "one large column": lambda matrix: matrix * np.r_[100, np.ones(matrix.shape[1] - 1)].astype(np.float32),
    "extreme norms": lambda matrix: matrix * np.logspace(-25, 25, len(matrix), dtype=np.float32)[:, None],
}


@pytest.fixture(autouse=True)
def quantize_at_once(monkeypatch):
    monkeypatch.setattr(flat_index, "_MIN_QUANTIZED_QUERIES", 1)
    monkeypatch.setattr(flat_index, "_MIN_QUANTIZED_VALUES", 0)


def assert_equals_batch_search(index, query, count, excluded, among=None):
    rows, cosines, _ = index.find_neighbours(query[None], count, [excluded], among)
    batch_rows, batch_cosines, (first, _) = index.find_neighbours(np.stack([query] * 2), count, [excluded] * 2, among)
    assert (rows.tolist(), cosines.tolist()) == (batch_rows[first].tolist(), batch_cosines[first].tolist())


@pytest.mark.parametrize("distortion", DISTORTIONS)
@given(
    row_count=st.integers(3, 400), dim=st.integers(1, 70), count=st.sampled_from([1, 5, 500]), step=st.integers(0, 3)
)
def test_single_queries_equal_a_batch(distortion, row_count, dim, count, step):
    matrix = DISTORTIONS[distortion](make_random_vectors(row_count, dim))
    index, among = FlatIndex(matrix), np.arange(row_count // 3, row_count, step) if step else None
    assert_equals_batch_search(index, matrix[2], count, [2, -1, row_count - 1], among)
    assert_equals_batch_search(index, make_random_vectors(1, dim, seed=1)[0], count, [], among)
    assert index._quantized


def test_threads_share_the_rows_and_the_index(monkeypatch):
    monkeypatch.setattr("w2vcli.search.topk.quantized._MIN_BYTES_PER_THREAD", 1000)
    monkeypatch.setattr("w2vcli.search.topk.quantized.count_blas_threads", lambda: 3)
    index = FlatIndex(matrix := make_random_vectors(1000, 33), make_random_vectors(1000, 33, seed=1))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: assert_equals_batch_search(index, matrix[row], 10, [row]), range(60)))
    assert index._quantized


@pytest.mark.parametrize("offset", [0, 5])
def test_few_rows_are_candidates_even_in_a_narrow_cone(offset):
    vectors = l2_normalize(make_random_vectors(5000, 64) + offset)
    quantized = QuantizedMatrix(vectors.__getitem__, len(vectors), 1e-5)
    assert all(10 <= len(quantized.select_candidates(query, 10, [], None)) < 60 for query in vectors[:20])


def test_a_loop_of_queries_equals_query_many():
    words = [f"w{row}" for row in range(300)]
    save_vectors(words)
    vectors = w2vcli.load()
    for options in {}, {"among": words[::2]}:
        assert [vectors.similar(word, **options) for word in words] == list(vectors.query_many(words, **options))
    assert [vectors.analogy("w1", "w2", "w3")] * 2 == list(vectors.query_many(["w2 + w3 - w1"] * 2))


def test_search_works_without_the_compiler(monkeypatch):
    monkeypatch.setitem(sys.modules, "w2vcli.search.topk.quantized", None)
    index = FlatIndex(matrix := make_random_vectors(100, 8))
    assert_equals_batch_search(index, matrix[0], 5, [0])
    assert not index._quantized
