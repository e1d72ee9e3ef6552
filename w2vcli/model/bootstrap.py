"""The vectors of the models that were trained on resampled records, quantised to one byte per value."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.weights import Floats


class BootstrapVectors(NamedTuple):
    """Each bootstrap model's default vectors. Models are not aligned, so only cosines within one are meaningful."""

    directions: NDArray[np.int8]
    """(word_count, model_count, dim), with arbitrary norms. A word that a model did not train has zeros there."""

    @property
    def model_count(self) -> int:
        return int(self.directions.shape[1])


def quantize_directions(vectors: Floats) -> NDArray[np.int8]:
    """Return each row scaled to a largest magnitude of 127 and rounded, which changes a cosine by about 0.001."""
    max_magnitudes = np.abs(vectors).max(axis=1, keepdims=True)
    return np.rint(vectors / np.maximum(max_magnitudes, 1e-30) * 127).astype(np.int8)
