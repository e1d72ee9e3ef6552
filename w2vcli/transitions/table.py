"""Build, prune and update the stored transitions.

A count matrix is complex: entry `(a, b)` has the count of `b` after `a` as its real part, and of `b` before `a` as its
imaginary part. So sparse operations keep both directions together.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from w2vcli.errors import W2VError
from w2vcli.model.transitions import ScoreParameters, Transitions
from w2vcli.model.vector_math import l2_normalize
from w2vcli.model.weights import Floats
from w2vcli.transitions.counting import count_transitions

MAX_ROW_LENGTH = 128
_COUNT_OFFSET = 5
"""Added to an item's count before scaling by it, so that a rare item's few transitions are not inflated."""


def accumulate_counts(
    matrix: csr_array, chunks: Iterable[NDArray[np.int32]], window_size: int, counts: NDArray[np.int64]
) -> csr_array:
    """Return the count `matrix` plus the transitions of `chunks`, pruned to `MAX_ROW_LENGTH` entries a row.

    Each chunk starts with the last `window_size` ids of the previous one. `counts` has each item's count.
    """
    for ids in chunks:
        forward = count_transitions(ids, len(counts), window_size, first_position=window_size)
        matrix = matrix + forward + forward.T * np.complex64(1j)
        if matrix.nnz > max(2**23, 3 * MAX_ROW_LENGTH * len(counts)):
            matrix = _prune_rows(matrix, counts, 2 * MAX_ROW_LENGTH)
    return _prune_rows(matrix, counts, MAX_ROW_LENGTH)


def _prune_rows(matrix: csr_array, counts: NDArray[np.int64], max_length: int) -> csr_array:
    """Drop, in place, all but the `max_length` strongest entries of each row."""
    default = ScoreParameters()
    strengths = matrix.data.real + default.backward_weight * matrix.data.imag
    strengths *= _compute_scales(counts, default.target_exponent)[matrix.indices]
    for row in np.flatnonzero(np.diff(matrix.indptr) > max_length).tolist():
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        matrix.data[entries][np.argpartition(strengths[entries], -max_length)[:-max_length]] = 0
    matrix.eliminate_zeros()
    return matrix


def to_transitions(matrix: csr_array, final_counts: Floats, parameters: ScoreParameters) -> Transitions:
    indices = np.diff(matrix.indptr).astype(np.int32), matrix.indices.astype(np.int32)
    counts = matrix.data.real.copy(), matrix.data.imag.copy(), final_counts
    return Transitions(*indices, *counts, np.array(parameters, np.float32))


def to_count_matrix(transitions: Transitions | None, item_count: int) -> csr_array:
    """Return the count matrix (item_count, item_count). Raises W2VError if `transitions` has an index out of range."""
    if transitions is None:
        return csr_array((item_count, item_count), dtype=np.complex64)
    lengths, targets = transitions.row_lengths[:], transitions.targets[:]
    has_valid_rows = len(lengths) <= item_count and lengths.min(initial=0) >= 0 and lengths.sum() == len(targets)
    if not (has_valid_rows and 0 <= targets.min(initial=0) <= targets.max(initial=0) < item_count):
        raise W2VError("The model's transitions are corrupt.", "Train it again with `w2v train CORPUS --force`.")
    offsets = np.pad(lengths, (1, item_count - len(lengths))).cumsum(dtype=np.int32 if len(targets) < 2**31 else None)
    values = np.empty(len(targets), np.complex64)
    values.real, values.imag = transitions.forward_counts[:], transitions.backward_counts[:]
    return csr_array((values, targets, offsets), (item_count, item_count))


def compute_strengths(matrix: csr_array, counts: NDArray[np.int64], parameters: ScoreParameters) -> csr_array:
    """Return the float32 strength of each entry of the count `matrix`, in units of `parameters.smoothing`."""
    values = matrix.data.real + np.float32(parameters.backward_weight) * matrix.data.imag
    values *= _compute_scales(counts, parameters.target_exponent)[matrix.indices]
    values *= (_compute_scales(counts, parameters.source_exponent) / parameters.smoothing).repeat(
        np.diff(matrix.indptr)
    )
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def get_final_counts(transitions: Transitions | None, item_count: int) -> Floats:
    """Return a copy of `transitions.final_counts`, padded to `item_count`."""
    final_counts = transitions.final_counts[:item_count] if transitions else np.zeros(0, np.float32)
    return np.pad(final_counts, (0, item_count - len(final_counts)))


def compute_priors(counts: NDArray[np.int64], final_counts: Floats, parameters: ScoreParameters) -> Floats:
    """Return the term of each item's score that does not depend on the history, centred on 0."""
    priors = parameters.popularity_weight * np.log1p(counts) + parameters.final_count_weight * np.log1p(final_counts)
    if counts.any():  # the fitted weights do not extrapolate to an item without events
        priors[counts == 0] = priors[counts > 0].min()
    return (priors - priors.mean()).astype(np.float32)


def compute_directions(summed_vectors: Floats, counts: NDArray[np.int64]) -> Floats:
    """Return the unit vectors of `summed_vectors`, after centring on the mean direction of the items with `counts`."""
    directions = l2_normalize(summed_vectors)
    directions -= (counts > 0).astype(np.float32) @ directions / max(1, int(np.count_nonzero(counts)))
    return l2_normalize(directions)


def _compute_scales(counts: NDArray[np.int64], exponent: float) -> NDArray[np.float32]:
    return ((counts + _COUNT_OFFSET) ** -float(exponent)).astype(np.float32)
