import numpy as np
import pytest

from w2vcli.errors import W2VError
from w2vcli.model.transitions import ScoreParameters
from w2vcli.transitions import table
from w2vcli.transitions.counting import count_transitions


def test_counts_are_directed_and_stay_within_a_record():
    counts = count_transitions(np.array([0, 1, 2, -1, 2, 0, -1], np.int32), 3)
    assert counts.toarray().tolist() == [[0, 1, 0.5], [0, 0, 1], [1, 0, 0]]


def test_chunks_give_the_counts_of_the_whole_log():
    ids = np.append([-1] * 5, np.random.default_rng(0).integers(-1, 9, 200)).astype(np.int32)
    chunks = [ids[start : start + 15] for start in range(0, 200, 10)]
    matrix = table.accumulate_counts(table.to_count_matrix(None, 9), chunks, 5, np.ones(9, np.int64)).toarray()
    expected = count_transitions(ids, 9).toarray()
    np.testing.assert_allclose(matrix, expected + 1j * expected.T, rtol=1e-5)


def test_a_row_keeps_only_its_strongest_entries(monkeypatch):
    monkeypatch.setattr(table, "MAX_ROW_LENGTH", 2)
    ids = np.array([item for target in range(1, 6) for item in [-1, 0, target] * target], np.int32)
    matrix = table.accumulate_counts(table.to_count_matrix(None, 6), [ids], 1, np.ones(6, np.int64))
    assert matrix.toarray()[0].tolist() == [0, 0, 0, 0, 4, 5]
    with pytest.raises(W2VError, match="corrupt"):
        table.to_count_matrix(table.to_transitions(matrix, np.zeros(6, np.float32), ScoreParameters()), 5)
