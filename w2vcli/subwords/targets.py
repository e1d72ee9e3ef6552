"""The regression targets of the subword fit: a denoised vector for each word, and its confidence."""

from typing import Any

import numpy as np

from w2vcli.model.model import TrainedModel
from w2vcli.model.provenance import Provenance
from w2vcli.model.vector_math import compute_procrustes_axes, l2_normalize
from w2vcli.model.weights import Floats

_SAMPLE_WORD_COUNT = 20_000
_HALF_CONFIDENCE_COUNT = 20
_MIN_DIM_FOR_MEAN_REMOVAL = 32


def compute_effective_counts(provenance: Provenance) -> Floats:
    """Return each word's count. Imported words have been trained on far more text than their counts and output rows."""
    output_fractions = provenance.output_tokens[:] / np.maximum(provenance.input_tokens[:], 1)
    counts = np.maximum(provenance.counts[:].astype(np.float32), 1)
    return (counts / np.maximum(output_fractions, 1e-3)).astype(np.float32)


class TargetVectors:
    """A unit vector per word: the average of its mean-centred input row and output row.

    The two rows estimate the same meaning, so their average is less noisy than either. A plain sum would make
    co-occurring words neighbours, so the output matrix is first rotated onto the input matrix (orthogonal Procrustes).
    """

    def __init__(self, model: TrainedModel) -> None:
        self._input, self._output = model.weights[:2]
        counts, tokens = model.provenance.counts[:].astype(np.float32), model.provenance.input_tokens[:]
        self._output_fractions = model.provenance.output_tokens[:] / tokens
        effective_counts = compute_effective_counts(model.provenance)
        self.confidence: Floats = effective_counts / (effective_counts + _HALF_CONFIDENCE_COUNT)
        """From 0 to 1. A rare word's vector is mostly noise."""
        rows = np.arange(0, len(counts), -(-len(counts) // _SAMPLE_WORD_COUNT))
        weights = np.sqrt(counts[rows] + 1)
        self._input_mean = weights @ l2_normalize(self._input[rows]) / weights.sum()
        self._mean_direction = l2_normalize(self._input_mean[None])[0] * (
            model.weights.dim >= _MIN_DIM_FOR_MEAN_REMOVAL
        )
        self._mean_direction_weight = np.float32(0.5 * (1 + tokens.max() / 1e6) ** -0.25)
        if self._output is not None:
            weights *= self._output_fractions[rows]
            self._output_mean = weights @ self._output[rows] / (weights.sum() or 1)
            cross_covariance = self._centre_outputs(rows).T * weights @ self._centre_inputs(rows)
            output_axes, _, input_axes = compute_procrustes_axes(cross_covariance)
            self._rotation = output_axes @ input_axes.T
        means = self._average_rows(rows)
        self._damping = _compute_damping_matrix(
            means.T * self.confidence[rows] @ means, max_rank=float(2 * tokens.max() ** 0.28)
        )

    def __getitem__(self, rows: slice) -> Floats:
        means = self._average_rows(rows)
        return means if self._damping is None else l2_normalize(means @ self._damping)

    def add_mean_direction(self, rows: slice, vectors: Floats) -> Floats:
        """Return `vectors` normalised, with the mean direction added back in proportion to each word's confidence.

        Among thousands of noisy rare words, some are near any query by chance. This raises the cosines between frequent
        words, so a rare word becomes their neighbour only if it is clearly closer. A larger corpus needs less of it.
        """
        return l2_normalize(
            l2_normalize(vectors) + np.outer(self._mean_direction_weight * self.confidence[rows], self._mean_direction)
        )

    def _average_rows(self, rows: Any) -> Floats:
        vectors = self._centre_inputs(rows)
        if self._output is not None:
            vectors += self._centre_outputs(rows) @ self._rotation * self._output_fractions[rows, None]
        return l2_normalize(vectors - np.outer(vectors @ self._mean_direction, self._mean_direction))

    def _centre_inputs(self, rows: Any) -> Floats:
        return l2_normalize(l2_normalize(self._input[rows]) - self._input_mean)

    def _centre_outputs(self, rows: Any) -> Floats:
        assert self._output is not None
        return l2_normalize(self._output[rows] - self._output_mean)


def _compute_damping_matrix(covariance: Floats, max_rank: float) -> Floats | None:
    """Return a matrix that damps low-variance directions until the effective rank of `covariance` is `max_rank`.

    Returns None if it is already that low. A small corpus supports few semantic directions; the others hold noise.
    """
    variances, axes = np.linalg.eigh(covariance)
    variances = (variances / max(variances[-1], 1e-30)).clip(0)
    for power in (step / 40 for step in range(25)):
        damped = variances ** (1 + 2 * power)
        if damped.sum() ** 2 <= max_rank * (damped @ damped):
            break
    return axes * variances**power @ axes.T if power else None
