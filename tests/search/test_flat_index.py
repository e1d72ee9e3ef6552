import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2vcli
from tests.inference.models import make_random_vectors, save_vectors
from w2vcli.model.vector_math import l2_normalize
from w2vcli.search import flat_index
from w2vcli.search.flat_index import FlatIndex, sum_segments


@pytest.mark.parametrize("kernel_scores", [0, 2**60], ids=["kernel", "numpy"])
@given(rows=st.integers(1, 300), queries=st.integers(1, 80), count=st.integers(1, 320), dim=st.integers(1, 9))
def test_search_in_blocks_is_exact(kernel_scores, rows, queries, count, dim):
    matrix, query_inputs = (
        make_random_vectors(rows, dim).round(),
        make_random_vectors(queries, dim, seed=1),
    )  # rounding makes ties and zero rows
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flat_index, "_BLOCK_VALUES", 128)
        patch.setattr(flat_index, "_MIN_KERNEL_SCORES", kernel_scores)
        found_rows, cosines = FlatIndex(matrix).search(query_inputs, count)
    all_cosines = l2_normalize(query_inputs) @ l2_normalize(matrix).T
    np.testing.assert_allclose(cosines, -np.sort(-all_cosines)[:, :count], atol=1e-5)
    np.testing.assert_allclose(cosines, np.take_along_axis(all_cosines, found_rows, 1), atol=1e-5)
    assert all(len(set(answer)) == len(answer) for answer in found_rows.tolist())


def test_search_is_exact_at_its_real_block_size():
    matrix, query_inputs = make_random_vectors(15_001, 16), make_random_vectors(2500, 16, seed=1)
    matrix[10_000:] = matrix[:5001]  # ties go to the lower row
    found_rows, _ = FlatIndex(matrix).search(query_inputs, 3)
    all_cosines = (l2_normalize(query_inputs[::10]) @ l2_normalize(matrix[:10_000]).T)[:, np.arange(15_001) % 10_000]
    assert (found_rows[::10] == np.argsort(-all_cosines, kind="stable")[:, :3]).all()


@pytest.mark.parametrize("dim", [3, 301])
def test_quantization_loses_no_near_tie(monkeypatch, dim):
    monkeypatch.setattr(flat_index, "_MIN_KERNEL_SCORES", 0)
    matrix = make_random_vectors(1, dim) + 1e-4 * make_random_vectors(2000, dim, seed=1)
    query_inputs = make_random_vectors(40, dim, seed=2)
    expected = -np.sort(-l2_normalize(query_inputs).astype(float) @ l2_normalize(matrix).T)[:, :5]
    np.testing.assert_allclose(FlatIndex(matrix).search(query_inputs, 5)[1], expected, atol=5e-7, rtol=0)


@given(st.lists(st.integers(0, 40), max_size=12))
def test_sums_of_ragged_records(lengths):
    matrix, offsets = make_random_vectors(20, 4), np.cumsum([0, *lengths])
    ids = np.arange(offsets[-1]) * 7 % 20
    expected = [matrix[part].sum(axis=0) for part in np.split(ids, offsets[1:])[:-1]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flat_index, "_BLOCK_VALUES", 64)
        np.testing.assert_allclose(sum_segments(matrix, ids, offsets), np.reshape(expected, (-1, 4)), atol=1e-5)


def test_tiny_and_huge_vectors_keep_their_direction():
    np.testing.assert_allclose(
        l2_normalize(np.float32([[3e-30, 4e-30], [3e30, 4e30], [0, 0]])), [[0.6, 0.8], [0.6, 0.8], [0, 0]], 1e-6
    )


@pytest.mark.parametrize("vector_choice", ["input", "sum"])
def test_queries_do_not_copy_the_table(vector_choice):
    from threadpoolctl import threadpool_limits

    matrix = make_random_vectors(40_000, 256)
    save_vectors([f"w{row}" for row in range(len(matrix))], matrix, output=matrix)
    vectors = w2vcli.load(vectors=vector_choice)
    tracemalloc.start()
    try:
        with threadpool_limits(2):
            vectors.similar("w1")
            vectors.analogy("w1", "w2", "w3", method="mul")
        assert tracemalloc.get_traced_memory()[1] < matrix.nbytes / 4
    finally:
        tracemalloc.stop()


@given(row_count=st.integers(1, 700), count=st.integers(1, 40), dim=st.integers(1, 9), data=st.data())
def test_a_single_query_matches_a_batch(row_count, count, dim, data):
    index = FlatIndex(make_random_vectors(row_count, dim).round())  # rounding makes ties and zero rows
    queries = make_random_vectors(2, dim, seed=data.draw(st.integers(0, 99))).round()
    excluded = data.draw(st.lists(st.integers(-1, row_count - 1), max_size=5))
    batch_rows, batch_cosines, (segment, _) = index.find_neighbours(queries, count, [excluded, []])
    rows, cosines, segments = index.find_neighbours(queries[:1], count, [excluded])
    assert (rows.tolist(), cosines.tolist()) == (batch_rows[segment].tolist(), batch_cosines[segment].tolist())
    assert segments == [segment]
