"""Recover probabilities from the scores of a sampled softmax that masks negatives equal to the target word."""

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.weights import Floats

_MIN_COLLISION_RATE = 0.01  # expected masked negatives per example; below it, masking a word is negligible
_BIN_WIDTH, _MIN_LOG_WEIGHT = 0.25, -12.0
_QUADRATURE_STEP, _QUADRATURE_TAIL = 0.7, 1e-5
_MAX_ITERATIONS, _TOLERANCE = 200, 1e-7


class SampledSoftmax:
    """Inverts the optimum of the loss with `negative_count` negatives, drawn by `negative_weights` (word_count,).

    Let `q` be the negative distribution and `u = exp(score)`. Without masking, the optimum has `p ∝ q u`. With it, a
    word that is often drawn as its own negative competes with fewer, and its score is too low. The expected gradient is
    zero where `p` is stationary under "target `y` loses the softmax to negative `w`". Writing the softmax's
    denominator as `1 / z = ∫ exp(-t z) dt` factorises the expectation over the negatives:

        p[w] ∫ g[w] Σ_v q[v] u[v] exp(-t u[v]) dt = q[w] u[w] ∫ exp(-t u[w]) Σ_y p[y] g[y] dt
        g[y] = exp(-t u[y]) (Σ_v q[v] exp(-t u[v]) + q[y] (1 - exp(-t u[y]))) ** (negative_count - 1)
    """

    def __init__(self, negative_weights: Floats, negative_count: int) -> None:
        self._negative_count = negative_count
        total = max(negative_weights.sum(dtype=np.float64), 1e-30)
        self._negative_distribution = np.maximum(negative_weights.astype(np.float64) / total, 1e-30)
        self._frequent_rows = np.flatnonzero(self._negative_distribution * negative_count >= _MIN_COLLISION_RATE)

    def compute_probabilities(self, uncorrected: Floats) -> Floats:
        """Return `p` (word_count,), given `uncorrected` (word_count,), which is `q u` normalised to sum to 1."""
        # Words that are rarely masked are binned by `u`, so the cost of the integrals is independent of their number.
        log_weights = np.log(np.maximum(uncorrected / self._negative_distribution, np.exp(_MIN_LOG_WEIGHT)))
        frequent_count = len(self._frequent_rows)
        bins = ((log_weights - _MIN_LOG_WEIGHT) / _BIN_WIDTH).astype(np.intp) + frequent_count
        bins[self._frequent_rows] = np.arange(frequent_count)
        bin_q, mass = np.bincount(bins, self._negative_distribution), np.bincount(bins, uncorrected)
        factors, used = np.zeros(len(bin_q)), np.flatnonzero(bin_q)
        factors[used] = self._solve_factors(bin_q[used], mass[used], is_masked=used < frequent_count)
        probabilities = uncorrected * factors[bins]
        return (probabilities / probabilities.sum()).astype(np.float32)

    def _solve_factors(
        self, bin_q: NDArray[np.float64], mass: NDArray[np.float64], is_masked: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        """Return `p / (q u)` for each bin, by power iteration. `bin_q` is the bin's `q`, and `mass` its `q u`."""
        weights = mass / bin_q
        start = np.log(_QUADRATURE_TAIL / (self._negative_count + weights.max()))
        nodes = np.exp(np.arange(start, -np.log(_QUADRATURE_TAIL), _QUADRATURE_STEP))  # evenly spaced in log t
        decays = np.exp(-np.outer(weights, nodes))
        negative_transforms = bin_q @ decays + (bin_q * is_masked)[:, None] * (1 - decays)
        targets = decays * negative_transforms ** (self._negative_count - 1) * nodes
        outflows, factors = targets @ (mass @ decays), np.ones(len(mass))
        for _ in range(_MAX_ITERATIONS):
            previous, factors = factors, decays @ ((mass * factors) @ targets) / outflows
            factors /= mass @ factors
            if mass @ np.abs(factors - previous) < _TOLERANCE:
                break
        return factors
