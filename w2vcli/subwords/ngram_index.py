"""An index from words to the character n-grams that they share."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.ngrams import Hashes, iter_ngrams
from w2vcli.parallel import map_in_parallel

MAX_NGRAM_LENGTH = 5
_MIN_CAPACITY = 2**18
_BATCH_WORDS = 8192  # their n-grams fit in the processor's cache


class NgramIndex(NamedTuple):
    """The n-grams found in two or more words, in CSR form: word `w` has `ngram_ids[starts[w] : starts[w + 1]]`."""

    hashes: Hashes
    word_counts: NDArray[np.intp]
    """Per n-gram: the number of words that contain it."""
    starts: NDArray[np.int64]
    ngram_ids: NDArray[np.int32]
    ngram_counts: NDArray[np.intp]
    """Per word: the number of its n-grams, shared or not."""

    def select(self, is_kept: NDArray[np.bool_]) -> NgramIndex:
        new_ids = np.where(is_kept, is_kept.cumsum(dtype=np.int32) - np.int32(1), np.int32(-1))

        def select_entries(first_word: int) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
            starts = self.starts[first_word : first_word + _BATCH_WORDS + 1]
            ngram_ids = new_ids.take(self.ngram_ids[starts[0] : starts[-1]])
            dropped_counts = np.searchsorted(np.flatnonzero(ngram_ids < 0), starts - starts[0])
            return ngram_ids[ngram_ids >= 0], np.diff(starts - dropped_counts)

        entries = _join_entries(map_in_parallel(select_entries, range(0, len(self.ngram_counts), _BATCH_WORDS)))
        return NgramIndex(self.hashes[is_kept], self.word_counts[is_kept], *entries, self.ngram_counts)


def _join_entries(
    batches: Iterable[tuple[NDArray[np.int32], NDArray[np.intp]]],
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Return an index's `starts` and `ngram_ids`, from each batch's n-gram ids and their number per word."""
    ngram_ids, counts = zip(*batches, strict=True)
    return np.concatenate([[0], *counts]).cumsum(), np.concatenate(ngram_ids)


def build_ngram_index(words: Sequence[str]) -> NgramIndex:
    """Index the n-grams of `words`, keeping at most `max(len(words), _MIN_CAPACITY)`: those found in the most words."""
    word_batches = (words[first : first + _BATCH_WORDS] for first in range(0, len(words), _BATCH_WORDS))
    batches = list(map_in_parallel(_extract_ngrams, word_batches))
    keys = np.concatenate([_pack_pairs(batch.hashes, batch.word_counts) for batch in batches])
    keys.sort()
    batch_counts, hashes = _unpack_pairs(keys)
    run_starts = _find_run_starts(hashes)
    word_counts = np.add.reduceat(batch_counts, run_starts, dtype=np.intp)
    tail_counts = np.bincount(word_counts)[::-1].cumsum()[::-1]
    is_kept = word_counts >= max(2, int((tail_counts > max(len(words), _MIN_CAPACITY)).sum()))
    hashes = hashes[run_starts[is_kept]]
    entries = _join_entries(map_in_parallel(partial(_list_ngram_ids, hashes), batches))
    ngram_counts = np.concatenate([batch.ngram_counts for batch in batches])
    return NgramIndex(hashes, word_counts[is_kept], *entries, ngram_counts)


class _BatchNgrams(NamedTuple):
    """The distinct n-grams of a batch of words, sorted by hash. Each has `word_counts` entries in `word_indices`."""

    hashes: Hashes
    word_counts: NDArray[np.int32]
    word_indices: NDArray[np.uint16]
    ngram_counts: NDArray[np.intp]


def _extract_ngrams(words: Sequence[str]) -> _BatchNgrams:
    ngrams_by_length = iter_ngrams(list(map(str.encode, words)), MAX_NGRAM_LENGTH)
    keys = np.concatenate([_pack_pairs(hashes, word_indices) for hashes, word_indices, _ in ngrams_by_length])
    keys.sort()
    ngram_counts = np.bincount(_unpack_pairs(keys)[0].astype(np.intp), minlength=len(words))
    word_indices, hashes = _unpack_pairs(keys[_find_run_starts(keys)])  # a word may have an n-gram twice
    run_starts = _find_run_starts(hashes)
    word_counts = np.diff(run_starts, append=len(hashes)).astype(np.int32)
    return _BatchNgrams(hashes[run_starts], word_counts, word_indices.astype(np.uint16), ngram_counts)


def _list_ngram_ids(hashes: Hashes, batch: _BatchNgrams) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Return the sorted indices into `hashes` of each word's n-grams, concatenated, and their number per word."""
    ngram_ids = np.searchsorted(hashes, batch.hashes)
    is_kept = ngram_ids < len(hashes)
    is_kept[is_kept] = hashes[ngram_ids[is_kept]] == batch.hashes[is_kept]
    word_indices = batch.word_indices[is_kept.repeat(batch.word_counts)]
    (keys := _pack_pairs(word_indices, ngram_ids[is_kept].repeat(batch.word_counts[is_kept]))).sort()
    shared_counts = np.bincount(word_indices.astype(np.intp), minlength=len(batch.ngram_counts))
    return _unpack_pairs(keys)[0].astype(np.int32), shared_counts


def _pack_pairs(high: NDArray[np.integer], low: NDArray[np.integer]) -> NDArray[np.uint64]:
    """Return the keys `high << 32 | low`. NumPy sorts one integer key far faster than two."""
    pairs = np.empty((len(high), 2), "<u4")
    pairs[:, 0], pairs[:, 1] = low, high
    return pairs.view("<u8").ravel()


def _unpack_pairs(keys: NDArray[np.uint64]) -> NDArray[np.uint32]:
    """Return a view (2, key_count) of the low and the high halves of `keys`."""
    return keys.view("<u4").reshape(-1, 2).T


def _find_run_starts(values: NDArray[np.integer]) -> NDArray[np.intp]:
    return np.flatnonzero(np.append(True, values[1:] != values[:-1]))
