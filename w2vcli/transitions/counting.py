"""Count how often each item follows each other item."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

WINDOW_SIZE = 5


def count_transitions(
    ids: NDArray[np.int32], item_count: int, window_size: int = WINDOW_SIZE, first_position: int = 0
) -> csr_array:
    """Return `M` (item_count, item_count): `M[a, b]` sums `1 / gap` over each `b` up to `window_size` after an `a`.

    A negative id in `ids` ends a record. Only a `b` from `first_position` on is counted.
    """
    record_indices = np.cumsum(ids < 0, dtype=np.int32)
    sources, targets, weights = [], [], []
    for gap in range(1, window_size + 1):
        starts = np.flatnonzero((record_indices[gap:] == record_indices[:-gap]) & (ids[:-gap] >= 0))
        starts = starts[np.searchsorted(starts, first_position - gap) :]
        sources.append(ids[starts])
        targets.append(ids[starts + gap])
        weights.append(np.full(len(starts), 1 / gap, np.float32))
    coordinates = np.concatenate(sources), np.concatenate(targets)
    return csr_array((np.concatenate(weights), coordinates), (item_count, item_count))
