"""Fit the next-item score to held-out events, by conditional logistic regression over each event's top candidates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from w2vcli.model.transitions import ScoreParameters
from w2vcli.model.vector_math import l2_normalize, make_slices
from w2vcli.model.weights import Floats
from w2vcli.parallel import map_in_parallel
from w2vcli.transitions.histories import Histories
from w2vcli.transitions.table import compute_priors, compute_strengths

_CANDIDATE_COUNT, _MAX_BATCH_SCORES, _NEWTON_STEPS = 100, 2**24, 6
_SELECTION_TASKS = 4
_PRIOR_PRECISIONS = np.array([10.0, 1.0, 10.0, 10.0])
"""Of a Gaussian prior around the default weights, which decides when there are few events."""
_MIN_LIKELIHOOD_GAIN = 2.0
_ALTERNATIVES = {"backward_weight": (0.05, 0.5, 1.0), "history_decay": (0.3, 0.85)}


def fit_parameters(
    matrix: csr_array,
    unit_vectors: Floats,
    counts: NDArray[np.int64],
    final_counts: Floats,
    histories: Histories,
    targets: NDArray[np.int32],
) -> ScoreParameters:
    """Return the parameters under which `targets[i]` most probably follows history `i`.

    The count `matrix`, `unit_vectors` (item_count, dim) and both counts must come from a log without the `targets`.
    """
    default, log_counts = ScoreParameters(), np.log1p(np.vstack([counts, final_counts]), dtype=np.float32)
    candidates = _select_candidates(
        matrix, unit_vectors, counts, compute_priors(counts, final_counts, default), histories
    )
    is_target = candidates == targets[:, None]
    if not len(indices := np.flatnonzero(is_target.any(axis=1))):
        return default
    histories, candidates, is_target = histories.select(indices), candidates[indices], is_target[indices]
    event_indices = np.arange(len(indices))[:, None]

    def fit_weights(parameters: ScoreParameters) -> tuple[float, ScoreParameters]:
        weights = histories.compute_weights(parameters.history_decay, len(counts))
        strengths = weights @ compute_strengths(matrix, counts, parameters)
        strengths.sort_indices()
        directions = l2_normalize(weights @ unit_vectors)
        cosines = np.stack([np.vecdot(unit_vectors[rows], directions) for rows in candidates.T], axis=1)
        features = np.log1p(strengths[event_indices, candidates].toarray()), cosines, *log_counts[:, candidates]
        likelihood, fitted = _maximize_likelihood(np.stack(features, axis=2), is_target, np.array(default[:4]))
        # The search needs a transition never to lower a score, and attribute-only items are ranked by their cosine.
        return likelihood, ScoreParameters._make([max(fitted[0], 0), max(fitted[1], 0.5), *fitted[2:], *parameters[4:]])

    best_likelihood, best = fit_weights(default)
    for name, values in _ALTERNATIVES.items():
        likelihood, parameters = max(fit_weights(best._replace(**{name: value})) for value in values)
        if likelihood > best_likelihood + _MIN_LIKELIHOOD_GAIN:
            best_likelihood, best = likelihood, parameters
    return best


def _select_candidates(
    matrix: csr_array, unit_vectors: Floats, counts: NDArray[np.int64], priors: Floats, histories: Histories
) -> NDArray[np.intp]:
    """Return each history's best new items under the default parameters, (history_count, candidate_count)."""
    default, candidates = ScoreParameters(), list[NDArray[np.intp]]()
    strengths = compute_strengths(matrix, counts, default)
    candidate_count = max(1, min(_CANDIDATE_COUNT, len(counts) // 2))
    batch_size = min(len(histories.lengths), max(1, _MAX_BATCH_SCORES // len(counts)))
    buffer = np.empty((batch_size, len(counts)), np.float32)

    def select_best(scores: Floats) -> NDArray[np.intp]:
        return np.array([np.argpartition(row + priors, -candidate_count)[-candidate_count:].copy() for row in scores])

    for batch in make_slices(len(histories.lengths), batch_size):
        selected = histories.select(np.arange(len(histories.lengths))[batch])
        weights = selected.compute_weights(default.history_decay, len(counts))
        queries = default.cosine_weight * l2_normalize(weights @ unit_vectors)
        scores = np.matmul(queries, unit_vectors.T, out=buffer[: len(queries)])
        entries = (weights @ strengths).tocoo()
        scores[entries.coords] += default.transition_weight * np.log1p(entries.data)
        scores[np.arange(len(scores)).repeat(selected.lengths), selected.rows] = -np.inf
        candidates += map_in_parallel(select_best, np.array_split(scores, min(len(scores), _SELECTION_TASKS)))
    return np.concatenate(candidates)


def _maximize_likelihood(features: Floats, is_target: NDArray[np.bool_], prior: Any) -> tuple[float, list[float]]:
    """Return the maximum log posterior and its weights. `features` is (event_count, candidate_count, weight_count)."""
    differences = (features - features[is_target][:, None]).astype(np.float64)
    flat_differences = differences.reshape(-1, len(prior))

    def compute_posterior(weights: Any) -> tuple[float, Any]:
        logits = differences @ weights
        log_totals = np.log(np.exp(logits - (maxima := logits.max(axis=1, keepdims=True))).sum(axis=1, keepdims=True))
        penalty = _PRIOR_PRECISIONS @ (weights - prior) ** 2 / 2
        return -float((log_totals + maxima).sum() + penalty), np.exp(logits - maxima - log_totals)

    weights = prior
    posterior, probabilities = compute_posterior(weights)
    for _ in range(_NEWTON_STEPS):
        weighted = differences * probabilities[:, :, None]
        means = weighted.sum(axis=1)
        hessian = weighted.reshape(-1, len(prior)).T @ flat_differences - means.T @ means + np.diag(_PRIOR_PRECISIONS)
        step = np.linalg.solve(hessian, means.sum(axis=0) + _PRIOR_PRECISIONS * (weights - prior))
        while (result := compute_posterior(weights - step))[0] < posterior - 1e-6:
            step /= 2
        weights, (posterior, probabilities) = weights - step, result
    return posterior, weights.tolist()
