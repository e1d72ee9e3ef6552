"""A batch of histories, and the weight of each of their items."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

_MAX_WEIGHTED_ITEMS = 30


class Histories(NamedTuple):
    """History `i` is `rows[offsets[i] : offsets[i + 1]]`, oldest item first."""

    rows: NDArray[np.int32]
    offsets: NDArray[np.int64]

    @classmethod
    def from_lists(cls, histories: Sequence[Sequence[int]]) -> Histories:
        offsets = np.cumsum([0, *map(len, histories)])
        return cls(np.fromiter(chain.from_iterable(histories), np.int32, offsets[-1]), offsets)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    def select(self, indices: NDArray[np.intp]) -> Histories:
        lengths = self.offsets[indices + 1] - self.offsets[indices]
        offsets = np.append(0, lengths.cumsum())
        positions = np.arange(offsets[-1]) + (self.offsets[indices] - offsets[:-1]).repeat(lengths)
        return Histories(self.rows[positions], offsets)

    def compute_weights(self, decay: float, item_count: int) -> csr_array:
        """Return the matrix (history_count, item_count) in which an item weighs `decay` times the next one."""
        ages = self.offsets[1:].repeat(self.lengths) - np.arange(len(self.rows))
        is_recent = ages <= _MAX_WEIGHTED_ITEMS
        offsets = np.append(0, np.minimum(self.lengths, _MAX_WEIGHTED_ITEMS).cumsum())
        weights = (float(decay) ** (ages[is_recent] - 1)).astype(np.float32)
        return csr_array((weights, self.rows[is_recent], offsets), (len(offsets) - 1, item_count))
