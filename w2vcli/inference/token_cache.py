"""The keys of a bounded cache that is queried with whole arrays of tokens."""

import numpy as np
import pyarrow as pa

from w2vcli.io.arrow import Ids
from w2vcli.jit.hashtable import KeyIndex

NO_SLOT = -1
_MAX_KEY_BYTES = 2**26


class TokenCacheIndex:
    """Assigns consecutive slots to distinct tokens. The caller stores a value per slot. Not thread-safe.

    The index starts again from slot 0 before it would exceed `capacity`. Frequent tokens return at once, so that costs
    little. One array of more than `capacity` distinct tokens is still accepted.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._index = KeyIndex(pa.string())

    def find_slots(self, tokens: pa.StringArray) -> Ids:
        """Return the slot of each of `tokens`, or `NO_SLOT`."""
        return self._index.find(tokens, NO_SLOT)

    def add_tokens(self, tokens: pa.StringArray) -> tuple[Ids, int, pa.StringArray]:
        """Return the slot of each of `tokens`, the first new slot, and the tokens of the new slots in order.

        The caller's values from the first new slot onwards are invalid, and it must compute them.
        """
        free_count = self.capacity - len(self._index)
        is_full = len(tokens) > free_count and np.count_nonzero(self.find_slots(tokens) == NO_SLOT) > free_count
        if is_full or self._index.keys.nbytes > _MAX_KEY_BYTES:
            self._index = KeyIndex(pa.string())
        first_new_slot = len(self._index)
        slots = self._index.add(tokens)
        return slots, first_new_slot, self._index.keys.slice(first_new_slot)
