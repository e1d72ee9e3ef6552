"""Carry the counts of words outside the vocabulary from one corpus to the next, in bounded space.

Words are stored as hashes, which have a fixed size and keep the corpus's rarest tokens out of the model as plain text.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.corpus.counting.hashing import hash_strings
from w2vcli.io.arrow import Counts, filter_values, take_values
from w2vcli.jit.hashtable import KeyIndex

MAX_RARE_WORDS = 2**18
_ENTRY = np.dtype([("hash", "<u8"), ("count", "<u4")])


def _select_highest(counts: Counts) -> NDArray[np.intp]:
    """Return the indices of the `MAX_RARE_WORDS` highest counts, descending. NumPy radix-sorts 16-bit keys."""
    return np.argsort(~np.minimum(counts, 2**16 - 1).astype(np.uint16), kind="stable")[:MAX_RARE_WORDS]


class RareWordCounts:
    """Merges `stored`, the earlier model's `rare_counts`, with the counts of one corpus.

    Entries are ordered by the last corpus that had the word, newest first, and then by count. Eviction is from the end.
    """

    def __init__(self, stored: bytes, vocabulary: pa.StringArray) -> None:
        self._stored = np.frombuffer(stored, _ENTRY, len(stored) // _ENTRY.itemsize)
        self._order = np.argsort(self._stored["hash"])
        self._is_merged = np.zeros(len(self._stored), bool)
        self._vocabulary = KeyIndex.from_keys(vocabulary) if len(vocabulary) else None
        self._current = np.empty(0, _ENTRY)

    def add_stored_counts(self, words: pa.StringArray, counts: Counts) -> Counts:
        """Return `counts` plus the stored count of each word. Call it at most once for a word."""
        if not len(self._stored):
            return counts
        hashes, stored_hashes = hash_strings(words), self._stored["hash"]
        indices = self._order[np.searchsorted(stored_hashes[self._order], hashes).clip(max=len(self._order) - 1)]
        is_stored = stored_hashes[indices] == hashes
        self._is_merged[indices[is_stored]] = True
        return counts + self._stored["count"][indices] * is_stored

    def keep_words(self, words: pa.StringArray, counts: Counts) -> None:
        """Record the total `counts` of `words` that were not added. Words already in the vocabulary are ignored."""
        if self._vocabulary is not None and len(words):
            is_new = self._vocabulary.find(words, -1) < 0
            words, counts = filter_values(words, is_new), counts[is_new]
        if len(words) > MAX_RARE_WORDS:  # hash only those that can be kept
            indices = _select_highest(counts)
            words, counts = take_values(words, indices), counts[indices]
        entries = np.empty(len(words), _ENTRY)
        entries["hash"], entries["count"] = hash_strings(words), counts.clip(max=2**32 - 1)
        entries = np.concatenate([self._current, entries])
        self._current = entries.take(_select_highest(entries["count"]))

    def serialize_entries(self) -> bytes:
        """Return the new model's `rare_counts`. One corpus evicts at most half of the capacity."""
        earlier = self._stored[~self._is_merged]
        current = self._current[: max(MAX_RARE_WORDS // 2, MAX_RARE_WORDS - len(earlier))]
        return current.tobytes() + earlier[: MAX_RARE_WORDS - len(current)].tobytes()
