"""TF-IDF features of words and of character n-grams, with smoothed IDF and unit rows, as scikit-learn defines them."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from w2vcli.io.arrow import to_string_array
from w2vcli.jit.hashtable import KeyIndex

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def compute_word_features(token_lists: Sequence[Sequence[str]]) -> csr_array:
    """Return the features (record_count, word_count) of `token_lists`. The term frequency is `1 + log(count)`."""
    counts = _count_words(token_lists)[0]
    counts.data = 1 + np.log(counts.data)
    return _weight_counts(counts)


def compute_character_features(texts: Sequence[str], sizes: Sequence[int]) -> csr_array:
    """Return the features (record_count, ngram_count) of the n-grams of `sizes` characters in `texts`.

    N-grams are taken within each lower-case word, which has a space on either side.
    """
    word_counts, words = _count_words([text.lower().split() for text in texts])
    characters = np.frombuffer("".join(f" {word} " for word in words).encode("utf-32-le"), np.uint32)
    word_indices = np.arange(len(words), dtype=np.int32).repeat([len(word) + 2 for word in words])
    hashes, ngram_index = np.zeros(len(characters) + 1, np.uint64), KeyIndex(pa.uint64())
    rows, columns = [], []
    for size in range(1, max(sizes) + 1):
        hashes = (hashes[:-1] + characters[size - 1 :] + 1) * _HASH_MULTIPLIER
        if size in sizes:
            starts = np.flatnonzero(word_indices[: len(hashes)] == word_indices[size - 1 :])
            rows.append(word_indices[starts])
            columns.append(ngram_index.add(pa.array(hashes[starts])))
    ngram_counts = _count_pairs(np.concatenate(rows), np.concatenate(columns), (len(words), len(ngram_index)))
    return _weight_counts(word_counts @ ngram_counts)


def _count_words(token_lists: Sequence[Sequence[str]]) -> tuple[csr_array, list[str]]:
    """Return the counts (record_count, word_count), and the distinct words."""
    words = KeyIndex(pa.string())
    columns = words.add(to_string_array(list(chain.from_iterable(token_lists))))
    rows = np.arange(len(token_lists), dtype=np.int32).repeat(list(map(len, token_lists)))
    return _count_pairs(rows, columns, (len(token_lists), len(words))), words.keys.to_pylist()


def _count_pairs(rows: NDArray[np.int32], columns: NDArray[np.int32], shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _weight_counts(counts: csr_array) -> csr_array:
    record_count, feature_count = counts.shape
    idf = np.log((1 + record_count) / (1 + np.bincount(counts.indices, minlength=feature_count))) + 1
    values, lengths = counts.data * idf[counts.indices], np.diff(counts.indptr)
    norms = np.sqrt(np.add.reduceat(np.square(values), counts.indptr[:-1][lengths > 0]))
    values /= norms.repeat(lengths[lengths > 0])
    return csr_array((values.astype(np.float32), counts.indices, counts.indptr), counts.shape)
