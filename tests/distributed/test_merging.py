"""Packing changes, and the rule that merges them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2vcli.distributed.merging import Merger


def merge_into_zeros(changes, direction):
    """Return a zero matrix with the merged `changes` applied. `changes` has one matrix per replica."""
    changes = np.asarray(changes, np.float32)
    matrix, rows = np.zeros_like(changes[0]), np.arange(changes.shape[1])
    merger = Merger(np.ones(len(rows)))
    packed = [[merger.pack_changes(matrix, change, rows, rows)] for change in changes]
    merger.apply_changes(merger.merge_changes(packed, [np.asarray(direction, np.float32)]), [matrix])
    return matrix


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([[0, 1, 0], [0, 0, 1]], [0, 1, 1]),  # independent changes add up
        ([[0, 1, 1]] * 8, [0, 1, 1]),  # equal ones count once
        ([[1, 1, 0], [1, 0, 1]], [1, 1, 1]),  # agreement along the mean direction does not damp the rest
        ([[1, 2, 3], [0, 0, 0]], [1, 2, 3]),
        ([[1, 2, 3], [-1, -2, -3]], [0, 0, 0]),
    ],
)
def test_the_merge_rule(changes, expected):
    np.testing.assert_allclose(merge_into_zeros(np.array(changes)[:, None], [1, 0, 0])[0], expected, atol=0.02)


@given(dim=st.integers(2, 70), replicas=st.integers(1, 9), scale=st.sampled_from([1e-8, 1, 1e4]))
def test_a_change_by_one_replica_is_kept_to_int8_precision(dim, replicas, scale):
    rng = np.random.default_rng(dim)
    change, owners = scale * rng.normal(size=(40, dim)), rng.integers(replicas + 1, size=(40, 1))
    matrix = merge_into_zeros([change * (owners == replica) for replica in range(replicas)], np.full(dim, dim**-0.5))
    assert (abs(matrix - change * (owners < replicas)) <= abs(change).max(axis=1, keepdims=True) / 126).all()
    assert not matrix[owners[:, 0] == replicas].any()


def test_only_changed_rows_are_packed():
    before, rows = np.ones((9, 5), np.float32), np.arange(9)
    after = before + np.isin(rows, [2, 7])[:, None]
    assert Merger(np.ones(9)).pack_changes(before, after, rows, rows).rows.tolist() == [2, 7]
