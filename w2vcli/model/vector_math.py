"""Norms, slices and alignment of matrices of row vectors."""

import math

import numpy as np
from numpy.typing import NDArray

from w2vcli.errors import W2VError
from w2vcli.model.weights import Floats


def l2_normalize(vectors: Floats) -> Floats:
    """Return `vectors` with each row scaled to norm 1. A zero row stays zero, so its cosines are 0."""
    if len(vectors) == 1 and vectors.dtype == np.float32:  # the same arithmetic, in a third of the time
        squared_norm = float(np.vdot(vectors, vectors))
        if 1e-30 < squared_norm < 1e30:
            return vectors * (1 / math.sqrt(squared_norm))
    return vectors * compute_inverse_norms(vectors)[:, None]


def compute_inverse_norms(vectors: Floats) -> Floats:
    """Return 1 / norm for each row, or 0 for a zero row. Raises W2VError if a row is not finite."""
    with np.errstate(over="ignore", invalid="ignore"):
        squared_norms = np.vecdot(vectors, vectors).astype(np.float64)
    if len(squared_norms) and squared_norms.min() > 1e-30 and squared_norms.max() < 1e30:
        return (1 / np.sqrt(squared_norms)).astype(np.float32)
    extreme_rows = np.flatnonzero(~((squared_norms > 1e-30) & (squared_norms < 1e30)))
    if len(extreme_rows):  # float32 underflows or overflows for these
        extreme_rows = extreme_rows[vectors[extreme_rows].any(axis=1)]  # most are zeros, which need no second sum
        squared_norms[extreme_rows] = np.square(vectors[extreme_rows], dtype=np.float64).sum(axis=1)
        if not np.isfinite(squared_norms).all():
            raise W2VError("The model's vectors hold NaN or infinity.", "Train or import it again.")
    return np.divide(1, np.sqrt(squared_norms), out=np.zeros_like(squared_norms), where=squared_norms > 1e-76).astype(
        np.float32
    )


def find_zero_rows(vectors: Floats) -> NDArray[np.bool_]:
    """Return whether each row is all zeros. Only the rows that start with a zero are read in full."""
    is_zero = vectors[:, 0] == 0
    is_zero[is_zero] = ~vectors[is_zero].any(axis=1)
    return is_zero


def make_slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def compute_procrustes_axes(cross_covariance: Floats) -> tuple[Floats, Floats, Floats]:
    """Solve orthogonal Procrustes for paired vectors, given `source.T @ target` of shape (source_dim, target_dim).

    Returns `(source_axes, covariances, target_axes)`: paired orthonormal axes as columns, by descending covariance.
    The rotation `source_axes @ target_axes.T` maps `source` onto `target` with the least squared error.
    """
    source_axes, covariances, target_axes = np.linalg.svd(cross_covariance, full_matrices=False)
    return source_axes, covariances, target_axes.T
