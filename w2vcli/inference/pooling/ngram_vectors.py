"""The compiled form of `SubwordModel.compute_vectors`, for the many unknown words of a corpus."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli import jit
from w2vcli.inference.pooling.row_means import RowAverager, WeightedRows
from w2vcli.io.arrow import Ids
from w2vcli.model.subwords import MAX_WORD_LENGTH, MIN_INFORMATIVE_BYTES, SubwordModel
from w2vcli.model.vector_math import find_zero_rows
from w2vcli.model.weights import Floats

_GATHERED_FRACTION = 1 / 16
"""After this fraction of the rows has been read, the whole matrix is verified once and then read in place."""


class NgramComposer:
    """Composes vectors from the n-grams of `subwords`. Not thread-safe."""

    def __init__(self, subwords: SubwordModel) -> None:
        self._subwords, self._averager = subwords, RowAverager(subwords.rows.shape[1])
        self._find_ngram_rows = jit.load_kernel("w2vcli.inference.pooling.ngram_kernel.find_ngram_rows")
        self._matrix: Floats | None = None
        self._word_count = self._gathered_count = self._bucket_shift = 0
        self._index_arrays: list[NDArray[np.integer]] = [np.empty(0, np.int32)] * 3
        if subwords.hashes is not None:
            hashes = subwords.hashes[:].astype(np.int64).clip(0, 2**32 - 1)
            self._bucket_shift = max(1, 31 - len(hashes).bit_length())
            bucket_sizes = np.bincount((hashes >> self._bucket_shift) + 1, minlength=2 ** (32 - self._bucket_shift))
            last_words = np.full(len(hashes) + 1, -1, np.int32)
            self._index_arrays = [np.append(hashes, 2**32), bucket_sizes.cumsum(dtype=np.int32), last_words]

    def compute_vectors(self, words: Sequence[str]) -> tuple[Floats, NDArray[np.bool_]]:
        """Return what `SubwordModel.compute_vectors` does, up to rounding."""
        subwords, lengths = self._subwords, np.fromiter(map(len, words), np.intp, len(words))
        if lengths.max(initial=0) > MAX_WORD_LENGTH:
            return self.compute_vectors([word if len(word) <= MAX_WORD_LENGTH else "" for word in words])
        data, offsets = encode_words(words, lengths)
        max_counts = (lengths + 2) * subwords.max_ngram_length
        hashes = np.empty(max_counts.max(initial=0), np.uint32)
        sizes, rows = np.empty(len(hashes), np.uint8), np.empty(max_counts.sum(), np.int32)
        divisors, informative_counts = np.empty(len(words), np.float32), np.empty(len(words), np.int32)
        if self._word_count + len(words) >= 2**31:  # word numbers are int32
            self._index_arrays[2][:], self._word_count = -1, 0
        row_count = np.zeros(1, np.int64)
        outputs = rows, divisors, informative_counts, row_count
        arrays: list[NDArray[Any]] = [data, offsets, *self._index_arrays, hashes, sizes, *outputs]
        self._find_ngram_rows(
            *(array.ctypes.data for array in arrays),
            *(len(words), self._word_count, subwords.min_ngram_length, subwords.max_ngram_length),
            *(MIN_INFORMATIVE_BYTES, len(subwords.rows), self._bucket_shift),
        )
        self._word_count += len(words)
        is_composable = lengths > 0
        if subwords.hashes is not None:
            divisors, is_composable = np.sqrt(divisors), is_composable & (2 * informative_counts >= lengths)
        table, rows = self._get_table(rows[: row_count[0]])
        tables = [WeightedRows(table, divisors * is_composable)]
        vectors = self._averager.compute_means(tables, rows, len(words), is_weighted=False)
        return vectors, ~find_zero_rows(vectors)

    def _get_table(self, rows: Ids) -> tuple[Floats, Ids]:
        """Return a plain matrix that holds the n-gram `rows`, and their indices in it. Negative entries stay so."""
        self._gathered_count += len(rows)
        if self._gathered_count < _GATHERED_FRACTION * len(self._subwords.rows):
            table = np.ascontiguousarray(self._subwords.rows[rows[rows >= 0]], np.float32)
            return table, np.where(rows >= 0, np.cumsum(rows >= 0) - 1, -1).astype(np.int32)
        if self._matrix is None:
            self._matrix = np.ascontiguousarray(self._subwords.rows[:], np.float32)
        return self._matrix, rows


def encode_words(words: Sequence[str], lengths: NDArray[np.intp] | None = None) -> tuple[NDArray[np.int8], Ids]:
    """Return the UTF-8 bytes of `words`, which have `lengths` characters, and their `len(words) + 1` offsets."""
    lengths = np.fromiter(map(len, words), np.intp, len(words)) if lengths is None else lengths
    data = np.frombuffer("".join(words).encode() + b"\0", np.int8)
    character_offsets = np.flatnonzero(data >= -64)  # the other bytes continue a character
    return data, character_offsets[np.append(0, lengths.cumsum())].astype(np.int32)
