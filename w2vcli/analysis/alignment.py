"""Align the vectors of two models by cross-fitted orthogonal Procrustes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.vector_math import compute_procrustes_axes, l2_normalize
from w2vcli.model.weights import Floats
from w2vcli.search.flat_index import FlatIndex
from w2vcli.search.ranking import RowIndices

_MAX_ANCHORS = 5000
_FOLD_COUNT = 10
_CONTROL_COUNT = 10
_MAX_UNRELATED_COSINE = 0.5
_BATCH_SIZE = 2**13


class SharedVectors:
    """One model's unit vectors for the shared words, computed on access. `FlatIndex` can search it as a matrix.

    Each vector is the concatenation, or with `is_summed` the sum, of the word's centred, normalised rows in `matrices`.
    `rows` must be in descending order of frequency: the first are the anchors, to which the rotation is fitted.
    """

    def __init__(self, matrices: list[Floats], rows: RowIndices, is_summed: bool = False) -> None:
        self._matrices, self._rows, self._is_summed = matrices, rows, is_summed
        self._flat_indices = list(map(FlatIndex, matrices))
        self._means = [
            flat_index.get_unit_vectors(rows[:_MAX_ANCHORS]).mean(axis=0) for flat_index in self._flat_indices
        ]
        self.anchors = self[:_MAX_ANCHORS]
        self.shape = len(rows), self.anchors.shape[1]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, indices: Any) -> Floats:
        rows = self._rows[indices]
        parts = [
            l2_normalize(flat_index.get_unit_vectors(rows) - mean)
            for flat_index, mean in zip(self._flat_indices, self._means, strict=True)
        ]
        return l2_normalize(np.sum(parts, axis=0) if self._is_summed else np.hstack(parts))

    def to_summed(self) -> SharedVectors:
        """Return the sums, in which words that occur together are close, as well as words with similar contexts."""
        return SharedVectors(self._matrices, self._rows, is_summed=True)


@dataclass(frozen=True)
class Alignment:
    cosines: Floats
    """Shape (word_count,): between each word's two aligned vectors."""
    control_indices: RowIndices
    """Shape (control_count, word_count): other words of similar frequency."""
    control_cosines: Floats
    """Shape (control_count, word_count): what `cosines` would be if the word took a control word's meaning."""
    is_unrelated: NDArray[np.bool_]
    """Shape (control_count, word_count): False for a near-synonym, whose meaning would not be a change."""


def align_vectors(first: SharedVectors, second: SharedVectors) -> Alignment:
    """Return the cosines between the models. Each word is aligned by a rotation that was fitted without it.

    In a small vocabulary, a rotation fitted to a changed word would absorb the change.
    """
    word_count = len(first)
    cosines = np.empty(word_count, np.float32)
    control_indices = np.empty((_CONTROL_COUNT, word_count), np.intp)
    control_cosines = np.empty((_CONTROL_COUNT, word_count), np.float32)
    is_unrelated = np.empty((_CONTROL_COUNT, word_count), bool)
    anchors = np.hstack([first.anchors, second.anchors])
    gram_matrix = anchors.T @ anchors
    for fold in range(_FOLD_COUNT):
        held_out = anchors[fold::_FOLD_COUNT]
        first_projection, second_projection = _fit_projections(gram_matrix - held_out.T @ held_out, first.shape[1])
        fold_indices = np.arange(fold, word_count, _FOLD_COUNT)
        for indices in np.array_split(fold_indices, 1 + len(fold_indices) // _BATCH_SIZE):
            unaligned = first[indices]
            first_vectors = l2_normalize(unaligned @ first_projection)
            second_vectors = l2_normalize(second[indices] @ second_projection)
            cosines[indices] = np.vecdot(first_vectors, second_vectors)
            for control in range(_CONTROL_COUNT):
                order = np.roll(np.arange(len(indices)), -1 - control % (len(indices) - 1))
                control_indices[control, indices] = indices[order]
                control_cosines[control, indices] = np.vecdot(first_vectors, second_vectors[order])
                is_unrelated[control, indices] = np.vecdot(unaligned, unaligned[order]) < _MAX_UNRELATED_COSINE
    return Alignment(cosines.clip(-1, 1), control_indices, control_cosines.clip(-1, 1), is_unrelated)


def _fit_projections(gram_matrix: Floats, first_dim: int) -> tuple[Floats, Floats]:
    """Return both models' projections onto common axes, from the Gram matrix of their concatenated anchors.

    Each axis is weighted by its correlation between the models, which suppresses the axes that are mostly noise.
    """
    first, second = slice(first_dim), slice(first_dim, None)
    first_axes, covariances, second_axes = compute_procrustes_axes(gram_matrix[first, second])
    first_variances = np.vecdot(first_axes.T, first_axes.T @ gram_matrix[first, first])
    second_variances = np.vecdot(second_axes.T, second_axes.T @ gram_matrix[second, second])
    # The floor gives no weight to axes outside the anchors' span, whose variance is rounding error.
    scales = np.maximum(np.sqrt(np.abs(first_variances * second_variances)), 1e-4 * covariances[0] + 1e-12)
    return first_axes * (covariances / scales), second_axes * (covariances / scales)
