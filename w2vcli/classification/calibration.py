"""Turn scores into probabilities: a monotonic map to logits, then a softmax, or sigmoids for multi-label records."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.weights import Floats

KNOTS = (-1.0, -0.5, 0.0, 0.5)
"""The scores at which the slope may change. An SVM's scores crowd near -1, so one slope fits many labels badly."""
_DEFAULT_SLOPE, _MIN_SLOPE = 3.0, 0.1
_MAX_NEWTON_STEP_COUNT, _LOSS_TOLERANCE = 30, 1e-4
# The prior keeps the slopes finite where the held-out records are separable, and similar where there are few.
_PRIOR_VARIANCE, _SLOPE_STEP_VARIANCE = 25.0, 4.0


class Calibration(NamedTuple):
    """A continuous piecewise linear map from scores to logits. `intercept` is its value at 0."""

    slopes: Sequence[float] = (_DEFAULT_SLOPE,) * (len(KNOTS) + 1)
    intercept: float = 0.0

    def compute_probabilities(self, scores: Floats, is_multilabel: bool) -> Floats:
        """Return probabilities in the shape of `scores`, (record_count, label_count)."""
        logits = np.full_like(scores, self.intercept)
        for slope, segment in zip(self.slopes, _split_at_knots(scores), strict=True):
            logits += np.multiply(segment, np.float32(slope), out=segment)
        return _normalize_logits(logits, is_multilabel)


def _split_at_knots(scores: Floats) -> Iterator[Floats]:
    """Yield the part of the distance from 0 to each score that lies in each segment."""
    for low, high in pairwise([-np.inf, *KNOTS, np.inf]):
        segment = scores.clip(low, high)
        yield np.subtract(segment, min(max(0, low), high), out=segment)


def _normalize_logits(logits: Floats, is_multilabel: bool) -> Floats:
    if is_multilabel:
        return 1 / (1 + np.exp(-logits.clip(-60, 60)))
    exponentials = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(min=-60))
    return np.divide(exponentials, exponentials.sum(axis=1, keepdims=True), out=exponentials)


def fit_calibration(scores: Floats, targets: NDArray[np.bool_], is_multilabel: bool) -> tuple[Calibration, float]:
    """Return the calibration with the least log loss on held-out `scores`, and its mean loss per record.

    The loss is convex, and Newton's method needs less time than importing `scipy.optimize` does.
    """
    basis = np.stack([*_split_at_knots(scores), np.full_like(scores, is_multilabel)])
    parameters = prior = np.append(Calibration().slopes, 0)
    slope_steps = np.diff(np.eye(len(prior))[:-1], axis=0)
    precision = np.eye(len(prior)) / _PRIOR_VARIANCE + slope_steps.T @ slope_steps / _SLOPE_STEP_VARIANCE

    def compute_loss(parameters: NDArray[np.float64]) -> tuple[float, Floats]:
        logits = np.einsum("k,kij->ij", parameters.astype(np.float32), basis)
        probabilities = _normalize_logits(logits, is_multilabel)
        if is_multilabel:
            losses = np.log1p(np.exp(-np.abs(logits))) + logits.clip(min=0) - logits * targets
        else:
            losses = -np.log(probabilities[targets])
        return losses.sum(dtype=np.float64) + (parameters - prior) @ precision @ (parameters - prior) / 2, probabilities

    loss, probabilities = compute_loss(parameters)
    for _ in range(_MAX_NEWTON_STEP_COUNT):
        gradient = np.einsum("kij,ij->k", basis, probabilities - targets) + precision @ (parameters - prior)
        step = np.linalg.solve(_compute_hessian(basis, probabilities, is_multilabel) + precision, gradient)
        while gradient @ step > _LOSS_TOLERANCE * loss:
            candidate = np.append((parameters - step)[:-1].clip(min=_MIN_SLOPE), (parameters - step)[-1])
            if (result := compute_loss(candidate))[0] < loss:
                parameters, (loss, probabilities) = candidate, result
                break
            step /= 2
        else:
            break
    return Calibration(parameters[:-1].tolist(), float(parameters[-1])), float(loss / len(scores))


def _compute_hessian(basis: Floats, probabilities: Floats, is_multilabel: bool) -> Floats:
    weighted = basis * (probabilities * (1 - probabilities) if is_multilabel else probabilities)
    hessian: Floats = np.einsum("kij,lij->kl", weighted, basis)  # not BLAS, whose rounding depends on its thread count
    if not is_multilabel:
        means = np.einsum("kij->ki", weighted)
        hessian -= np.einsum("ki,li->kl", means, means)
    return hessian
