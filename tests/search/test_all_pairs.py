import numpy as np
import pytest

from w2vcli.search import all_pairs
from w2vcli.search.flat_index import FlatIndex


@pytest.mark.parametrize(
    ("row_count", "dim", "count"), [(1, 4, 3), (2, 4, 3), (301, 7, 10), (301, 32, 80), (90, 5, 99)]
)
@pytest.mark.parametrize("uses_kernel", [False, True])
def test_neighbours_are_those_of_a_search_for_each_row(monkeypatch, row_count, dim, count, uses_kernel):
    if uses_kernel:
        monkeypatch.setattr(all_pairs, "_MIN_KERNEL_ROWS", 0)
        monkeypatch.setattr(all_pairs, "_BLOCK_ROWS", 37)
    matrix = np.random.default_rng(0).normal(size=(row_count, dim)).astype(np.float32)
    matrix[3::11], matrix[5::9] = 0, matrix[0]
    index = FlatIndex(matrix)
    expected_rows, expected_cosines, _ = index.find_neighbours(matrix, count, [[row] for row in range(row_count)])
    rows, cosines = all_pairs.find_all_neighbours(index, count)
    assert rows.shape == cosines.shape == (row_count, min(count, row_count - 1))
    assert rows.ravel().tolist() == expected_rows.tolist()
    assert cosines.ravel().tolist() == expected_cosines.tolist()
