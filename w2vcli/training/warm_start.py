"""Scale an update's learning rates, so that a small new corpus does not overwrite what a large one taught."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.provenance import Provenance
from w2vcli.model.weights import Floats

_EXPECTED_NORM_RANGE = 2.0, 10.0
_NORM_SAMPLE_ROWS = 4096


@dataclass(frozen=True)
class WarmStartScaling:
    """`rate_factors` (2, word_count or 1) multiply the learning rate of each input row and of each output row.

    Imported vectors can have any norm: `scale` is the ratio of theirs to the norm that the default rates assume.
    """

    rate_factors: Floats = field(default_factory=lambda: np.ones((2, 1), np.float32))
    scale: float = 1.0

    def __post_init__(self) -> None:
        self.rate_factors.flags.writeable = False

    def scale_sgd_rates(self, input_rates: Floats, output_rates: Floats) -> tuple[Floats, Floats]:
        """Return the per-row rates for SGD, whose steps on one matrix grow with the scale of the other."""
        input_factors, output_factors = self.rate_factors
        return input_rates * self.scale**2 * input_factors, output_rates / self.scale**2 * output_factors

    def get_adam_factors(self) -> tuple[Floats, Floats]:
        """Return the input and output rate factors for Adam, whose step size is independent of the gradient's."""
        input_factors, output_factors = self.rate_factors
        return input_factors * self.scale, output_factors / self.scale


def compute_warm_start_scaling(
    inputs: Floats, provenance: Provenance, new_token_count: int, is_output_frozen: NDArray[np.bool_]
) -> WarmStartScaling:
    """Return the scaling for an update of the input matrix `inputs` on `new_token_count` tokens.

    A trained row's factor is half the new corpus's fraction of all its tokens, and an untrained row's is 1.
    A trained output row that `is_output_frozen` (word_count,) marks gets 0.
    """
    previous_tokens = np.stack([provenance.input_tokens, provenance.output_tokens])
    is_trained = previous_tokens > 0
    factors = np.where(is_trained, 0.5 * new_token_count / (previous_tokens + new_token_count), 1).astype(np.float32)
    factors[1, is_output_frozen & is_trained[1]] = 0
    sample = inputs[np.flatnonzero(is_trained[0])[:_NORM_SAMPLE_ROWS]].astype(float)
    median_norm = float(np.median(np.linalg.norm(sample, axis=1)))
    return WarmStartScaling(factors, median_norm / float(np.clip(median_norm, *_EXPECTED_NORM_RANGE)) or 1.0)
