"""Vectors for character n-grams, from which an unknown word's vector is composed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.ngrams import Ngrams, iter_ngrams
from w2vcli.model.weights import Floats

MAX_WORD_LENGTH = 1000
"""In characters. A longer string is treated as a text, and gets no subword vector."""
MIN_INFORMATIVE_BYTES = 3
"""Three Latin letters are informative, as is one Chinese character. Random strings have shorter known n-grams."""


@dataclass(frozen=True)
class SubwordModel:
    """`rows` (ngram_count, dim) are the vectors of n-grams of `min_ngram_length` to `max_ngram_length` characters.

    A fitted model has one row for each of the sorted `hashes`. A fastText model has no `hashes`: its rows are buckets.
    """

    min_ngram_length: int
    max_ngram_length: int
    rows: Floats
    hashes: NDArray[np.int64] | None = None
    blend: Floats | None = None
    """(word_count, dim): each word's trained vector blended with its subword vector. None for imported words."""
    stem_weight: float = 0.0
    """Weight of an unknown word's longest known stem relative to its n-grams. 0 for fastText and formats 1 and 2."""

    def compute_vectors(self, words: Sequence[str]) -> tuple[Floats, NDArray[np.bool_]]:
        """Return vectors (word_count, dim) for `words`, and which have enough known n-grams. The others are zero."""
        encoded_words = [word.encode(errors="replace") if len(word) <= MAX_WORD_LENGTH else b"" for word in words]
        ngrams = self._extract_ngrams(encoded_words)
        word_indices, rows = ngrams.word_indices, self._find_rows(ngrams)
        ngram_counts = np.bincount(word_indices, minlength=len(words))
        lengths = np.fromiter(map(len, words), np.intp, len(words))
        is_composable = (lengths > 0) & (lengths <= MAX_WORD_LENGTH)
        if self.hashes is not None:
            # A word's repeated n-gram counts once. Sorting packed keys is several times faster than `argsort`.
            keys = word_indices.astype(np.int64) << 33 | rows << 1 | (ngrams.sizes >= MIN_INFORMATIVE_BYTES)
            keys = np.sort(keys[rows >= 0])
            keys = keys[np.diff(keys >> 1, prepend=-1) > 0]
            word_indices, rows, ngram_counts = (
                (keys >> 33).astype(np.int32),
                keys >> 1 & 2**32 - 1,
                np.sqrt(ngram_counts),
            )
            is_composable &= 2 * np.bincount(word_indices, keys & 1, len(words)) >= lengths
        sums = self._sum_rows(word_indices, rows, len(words))
        is_composable &= sums.any(axis=1)
        return sums * (is_composable / np.maximum(ngram_counts, 1)).astype(np.float32)[:, None], is_composable

    def compute_fasttext_vectors(self, words: Sequence[bytes], word_rows: Floats) -> Floats:
        """Return fastText's vectors for its own `words`: the mean of each `word_rows` entry and its n-gram rows."""
        ngrams = self._extract_ngrams(words)
        ngram_counts = np.bincount(ngrams.word_indices, minlength=len(words)).astype(np.float32)
        return (word_rows + self._sum_rows(ngrams.word_indices, self._find_rows(ngrams), len(words))) / (
            ngram_counts[:, None] + 1
        )

    def _extract_ngrams(self, words: Sequence[bytes]) -> Ngrams:
        ngrams_by_length = list(iter_ngrams(words, self.max_ngram_length))[self.min_ngram_length - 1 :]
        return Ngrams(*map(np.concatenate, zip(*ngrams_by_length, strict=True)))

    def _find_rows(self, ngrams: Ngrams) -> NDArray[np.intp]:
        """Return the row index of each of `ngrams`, or -1 if it is unknown."""
        if self.hashes is None:
            return ngrams.hashes.astype(np.intp) % len(self.rows)
        keys = np.sort(ngrams.hashes.astype(np.int64) << 31 | np.arange(len(ngrams.hashes)))
        queries, rows = keys >> 31, np.empty(len(keys), np.intp)  # sorted queries are much faster
        positions = np.searchsorted(hashes := self.hashes[:], queries).clip(max=len(hashes) - 1)
        rows[keys & 2**31 - 1] = np.where(hashes[positions] == queries, positions, -1)
        return rows

    def _sum_rows(self, word_indices: NDArray[np.int32], rows: NDArray[np.intp], word_count: int) -> Floats:
        """Return the sum of each word's n-gram `rows`, as (word_count, dim).

        Each word's rows are added in order, so its rounding does not depend on the other words in the batch.
        """
        rows, counts = rows[np.argsort(word_indices, kind="stable")], np.bincount(word_indices, minlength=word_count)
        order = np.argsort(-counts, kind="stable")
        starts, sums = (counts.cumsum() - counts)[order], np.zeros((word_count, self.rows.shape[1]), np.float32)
        for position, active_count in enumerate(word_count - np.bincount(counts).cumsum()[:-1]):
            sums[:active_count] += self.rows[rows[starts[:active_count] + position]]
        return sums[np.argsort(order)]
