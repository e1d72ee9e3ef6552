"""How much training each row of the weights has had. Queries, exports and updates depend on it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.weights import Floats

_MIN_IMPORTED_TOKENS = 1e7
INFERRED_TOKENS = 1
"""The token count of a row that was inferred from attributes. Any corpus that trains a row has more."""


class Provenance(NamedTuple):
    """Arrays of shape (word_count,). A row with 0 tokens was never trained, and is not served as a vector."""

    counts: NDArray[np.int64]
    """The word's total count in the corpora that trained the weights."""
    input_tokens: Floats
    """The total token count of the corpora that trained the word's input row."""
    output_tokens: Floats
    noise: Floats
    """The expected number of draws of the word as a negative, per target. Its output scores are relative to this."""

    @property
    def is_inferred(self) -> NDArray[np.bool_]:
        return np.equal(self.input_tokens[:], INFERRED_TOKENS)

    @classmethod
    def create_untrained(cls, word_count: int) -> Provenance:
        return cls(np.zeros(word_count, np.int64), *np.zeros((3, word_count), np.float32))

    @classmethod
    def create_imported(cls, word_count: int) -> Provenance:
        """Return the provenance of imported vectors. Heaps' law estimates their corpus's size from `word_count`."""
        tokens = max(_MIN_IMPORTED_TOKENS, (word_count / 16) ** 2)
        return cls.create_untrained(word_count)._replace(input_tokens=np.full(word_count, tokens, np.float32))

    def pad_to(self, word_count: int) -> Provenance:
        """Return a copy with untrained rows appended, up to `word_count`."""
        columns: list[Any] = [np.pad(column[:], (0, word_count - len(column))) for column in self]
        return Provenance(*columns)

    def record_training(
        self, counts: NDArray[np.int64], has_context: NDArray[np.bool_], negative_rates: NDArray[np.floating]
    ) -> Provenance:
        """Return the provenance after a run on a corpus with `counts`. Only words that `has_context` marks learn."""
        new_tokens = np.float32(counts.sum()) * has_context
        output_tokens = self.output_tokens + new_tokens
        # Trained rows move in proportion to the new tokens, so their negative rates are interpolated likewise.
        new_fraction = new_tokens / np.maximum(output_tokens, 1)
        mixed_rates = (self.noise ** (1 - new_fraction) * negative_rates**new_fraction).astype(np.float32)
        return Provenance(self.counts + counts, self.input_tokens + new_tokens, output_tokens, mixed_rates)


def compute_negative_distribution(counts: NDArray[np.int64], exponent: float) -> NDArray[np.float64]:
    weights = np.where(counts > 0, np.maximum(counts, 1.0) ** exponent, 0.0)
    return weights / (weights.sum() or 1)
