"""The distributions that all engines share: subsampling, negative sampling, and per-row learning rates."""

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.settings import Settings, get_default_rate, get_stability_rate
from w2vcli.model.provenance import compute_negative_distribution
from w2vcli.model.weights import Floats
from w2vcli.training.warm_start import WarmStartScaling

MIN_SEQUENTIAL_STEPS = 4000
"""The minimum number of sequential updates per run. It caps `get_max_stale_examples` on short runs."""
_MAX_UINT32 = 2**32 - 1
_MIN_STALE_EXAMPLES, _MAX_STALE_EXAMPLES = 1024, 4096
_STALE_BUDGET = 4.0
_JOINT_BUDGETS = {("cbow", "sigmoid"): 16.0, ("skipgram", "sigmoid"): 8.0, ("cbow", "softmax"): 2.0}
"""At the default window and negatives, each keeps a tiny vocabulary stable at twice the stated staleness."""


class Sampling:
    """Per-word arrays for sampling with a uniform 32-bit integer `u`.

    Subsampling keeps a token if `u <= keep_thresholds[word]`. To draw a negative, pick a uniform `row` and take it if
    `u <= alias_table[row, 0]`, or else take `alias_table[row, 1]` (Walker's alias method).
    """

    def __init__(
        self,
        counts: NDArray[np.int64],
        settings: Settings,
        warm_start: WarmStartScaling | None = None,
        negative_counts: NDArray[np.int64] | None = None,
    ) -> None:
        self.settings, self.warm_start = settings, warm_start or WarmStartScaling()
        frequencies = counts / counts.sum()
        keep_probabilities = compute_keep_probability(frequencies, settings.sample)
        self.keep_thresholds = _to_thresholds(keep_probabilities)
        self.kept_fraction = float((frequencies * keep_probabilities).sum())
        self.subsampled_frequencies = frequencies * keep_probabilities / self.kept_fraction
        self.negative_distribution = compute_negative_distribution(
            counts if negative_counts is None else negative_counts, settings.noise_exponent
        )
        self.alias_table = _build_alias_table(self.negative_distribution)

    def get_max_stale_examples(self, token_count: int) -> int:
        """Return how many examples, on all workers, may be trained before any sees the others' updates.

        Higher staleness lowers the rates of frequent rows (`compute_row_rates`), which a short run cannot afford. The
        two matrices also amplify each other's updates, so the stable limit falls with the square of the rate.
        """
        stable_limit = _MAX_STALE_EXAMPLES * (get_default_rate(self.settings) / get_stability_rate(self.settings)) ** 2
        run_length_limit = token_count * self.kept_fraction * self.settings.epochs / MIN_SEQUENTIAL_STEPS
        return int(min(stable_limit, max(_MIN_STALE_EXAMPLES, run_length_limit)))

    def compute_row_rates(self, stale_examples: int) -> tuple[Floats, Floats]:
        """Return SGD's learning rate multipliers for the input rows and the output rows, each (word_count,).

        `stale_examples` is the number of examples whose gradients are computed before any of them is applied.
        """
        settings = self.settings
        window = 2 * settings.window if settings.fixed_window else settings.window + 1  # the mean context size
        targets_per_example = window if settings.is_skipgram else 1
        negatives_per_target = 1 if settings.loss == "softmax" else settings.neg * settings.negative_weight
        updates_per_example = (
            window * self.subsampled_frequencies,
            targets_per_example * (self.subsampled_frequencies + negatives_per_target * self.negative_distribution),
        )
        stale_steps = np.maximum(1e-30, get_stability_rate(settings) * stale_examples * np.stack(updates_per_example))
        # Where most rows are frequent, as in a tiny vocabulary, the two matrices also overshoot together.
        budget, joint_budget = _STALE_BUDGET, _JOINT_BUDGETS[settings.arch, settings.loss]
        frequencies = self.subsampled_frequencies
        while negatives_per_target * (np.minimum(stale_steps, budget) * frequencies).sum(axis=1).prod() > joint_budget:
            budget *= 0.8
        inputs, outputs = np.minimum(1, budget / stale_steps).astype(np.float32)
        return self.warm_start.scale_sgd_rates(inputs, outputs)


def compute_keep_probability(frequencies: NDArray[np.float64], sample: float) -> NDArray[np.float64]:
    if sample == 0:
        return np.ones_like(frequencies)
    ratio = sample / np.maximum(frequencies, sample)
    return np.minimum(1, np.sqrt(ratio) + ratio)


def _to_thresholds(probabilities: NDArray[np.float64]) -> NDArray[np.uint32]:
    return (np.clip(probabilities, 0, 1) * _MAX_UINT32).astype(np.uint32)


def _build_alias_table(probabilities: NDArray[np.float64]) -> NDArray[np.uint32]:
    """Return the alias table (word_count, 2) of `probabilities`: each slot's threshold and its alias.

    Overfull words fill the underfull words' slots in order. One that becomes underfull is filled by the next.
    """
    loads = probabilities * len(probabilities)
    is_overfull = loads >= min(1.0, loads.max())
    underfull, overfull = np.flatnonzero(~is_overfull), np.flatnonzero(is_overfull)
    deficits, surpluses = np.concatenate([[0], np.cumsum(1 - loads[underfull])]), np.cumsum(loads[overfull] - 1)
    acceptance, aliases = loads.copy(), np.empty(len(probabilities), np.int64)
    aliases[underfull] = overfull[np.searchsorted(surpluses, deficits[:-1]).clip(max=len(overfull) - 1)]
    acceptance[overfull] = 1 - (
        deficits[np.searchsorted(deficits, surpluses, "right").clip(max=len(underfull))] - surpluses
    )
    aliases[overfull] = np.append(overfull[1:], overfull[-1])
    return np.stack([_to_thresholds(acceptance), aliases.astype(np.uint32)], axis=1)
