"""The strongest directed transitions of each item, and the parameters of the next-item score."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.weights import Floats


class ScoreParameters(NamedTuple):
    """The parameters of the next-item score, whose formula is in docs/methods.md. The defaults are for a log."""

    transition_weight: float = 1.5
    cosine_weight: float = 5.0
    popularity_weight: float = -0.2
    final_count_weight: float = 0.7
    history_decay: float = 0.65
    """The weight of an item in a history, relative to the item after it."""
    backward_weight: float = 0.2
    smoothing: float = 0.05
    source_exponent: float = 0.5
    target_exponent: float = 0.25


class Transitions(NamedTuple):
    """A sparse matrix by rows. Row `i` is for word `i`, and later words of the vocabulary may have no row."""

    row_lengths: NDArray[np.int32]
    targets: NDArray[np.int32]
    forward_counts: Floats
    """For each of `targets`, the weighted count of its occurrences after the row's item."""
    backward_counts: Floats
    """The same for its occurrences before the row's item."""
    final_counts: Floats
    """For each row, the number of records that end with its item, which measures its recent popularity."""
    parameters: Floats
    """The fields of `ScoreParameters`."""

    def get_parameters(self) -> ScoreParameters:
        return ScoreParameters(*self.parameters[:].tolist())
