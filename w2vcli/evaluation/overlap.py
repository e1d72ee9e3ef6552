"""Find the evaluation records whose last item may be in a training corpus.

A corpus is an iterable of consecutive id arrays, with a negative id after each record. A record is a list of ids.
"""

from collections.abc import Iterable
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.hashing import mix_bits

Corpus = Iterable[NDArray[np.int32]]
Hashes = NDArray[np.uint64]

_MAX_SUFFIX_LENGTH = 8
_MULTIPLIER = 0x9E3779B97F4A7C15


def find_group_items(
    corpus: Corpus, corpus_groups: Hashes, groups: Hashes, items: NDArray[np.int32]
) -> NDArray[np.bool_]:
    """Return whether the corpus has each of `items` in a record of the corresponding one of `groups`.

    `corpus_groups` holds the hash of the group key of each record of the corpus.
    """
    matcher, record_count = _HashMatcher(groups + mix_bits(items)), 0
    for ids in corpus:
        record_indices = record_count + np.cumsum(ids < 0)
        matcher.mark_matches(corpus_groups[record_indices[ids >= 0]] + mix_bits(ids[ids >= 0]))
        record_count = record_indices[-1]
    return matcher.get_matches()


def find_suffixes(corpus: Corpus, records: list[list[int]]) -> NDArray[np.bool_]:
    """Return whether the last 8 items of each record, or all if it has 2 to 8, are consecutive in the corpus."""
    matcher = _HashMatcher(np.array([_hash_sequence(record[-_MAX_SUFFIX_LENGTH:]) for record in records], np.uint64))
    previous_ids = np.empty(0, np.int32)
    for new_ids in corpus:
        ids = np.concatenate([previous_ids, new_ids])
        hashes, previous_ids = np.zeros(len(ids) + 1, np.uint64), ids[-_MAX_SUFFIX_LENGTH:]
        for offset in range(min(_MAX_SUFFIX_LENGTH, len(ids))):  # extend the n-gram at every index by one item
            hashes = (hashes[:-1] + ids[offset:].astype(np.uint64) + 2) * _MULTIPLIER
            if offset:
                matcher.mark_matches(hashes)
    return matcher.get_matches()


def find_reordered_records(corpus: Corpus, records: list[list[int]]) -> NDArray[np.bool_]:
    """Return whether a corpus record consists, in any order, of each record's last item and part of its history.

    That part is a suffix of the history, or the history without one item, as `hold_out_last` leaves it after a shuffle.
    Every record must have at least 2 items.
    """
    lengths = np.array([len(record) for record in records], np.intp)
    item_hashes = mix_bits(np.fromiter(chain.from_iterable(records), np.int32))
    prefix_sums, ends = np.append(np.uint64(0), np.cumsum(item_hashes)), np.cumsum(lengths)
    suffix_sums = prefix_sums[ends].repeat(lengths) - prefix_sums[:-1]
    sums_without_item = (prefix_sums[ends] - prefix_sums[ends - lengths]).repeat(lengths) - item_hashes
    matcher, open_record_sum = _HashMatcher(np.concatenate([suffix_sums, sums_without_item])), np.zeros(1, np.uint64)
    for ids in corpus:
        sums = open_record_sum + np.cumsum(mix_bits(ids) * (ids >= 0))
        record_sums = np.diff(np.append(sums[ids < 0], sums[-1]), prepend=np.uint64(0))
        matcher.mark_matches(record_sums[:-1])
        open_record_sum = record_sums[-1:]
    is_suffix, is_without_item = matcher.get_matches().reshape(2, -1)
    is_match = is_suffix | (is_without_item & (lengths > 2).repeat(lengths))
    is_match[ends - 1] = False  # the last item alone, or the history alone
    return np.bincount(np.arange(len(records)).repeat(lengths), is_match, len(records)) > 0


def _hash_sequence(items: list[int]) -> int:
    value = 0
    for item in items:
        value = (value + item + 2) * _MULTIPLIER % 2**64
    return value


class _HashMatcher:
    """Tracks which of the `expected` hashes occur in a stream. A bitmap of their high bits rejects most candidates."""

    def __init__(self, expected: Hashes) -> None:
        self._distinct, self._indices = np.unique(expected, return_inverse=True)
        self._is_found, self._bitmap = np.zeros(len(self._distinct), bool), np.zeros(2**24, bool)
        self._bitmap[expected >> 40] = True

    def mark_matches(self, hashes: Hashes) -> None:
        hashes = hashes[self._bitmap[hashes >> 40]]
        indices = np.searchsorted(self._distinct, hashes).clip(max=len(self._distinct) - 1)
        self._is_found[indices[self._distinct[indices] == hashes]] = True

    def get_matches(self) -> NDArray[np.bool_]:
        return self._is_found[self._indices]
