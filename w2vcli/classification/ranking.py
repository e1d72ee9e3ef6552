"""Select each record's most probable labels, and the words that contribute most to them."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from w2vcli.classification.protocol import LabelSelection, Predictions, TokenContributions
from w2vcli.classification.records import RaggedArray

_MAX_ARGMAX_COUNT = 16  # for up to this many labels, repeated argmax is faster than a sort


def select_top_labels(probability_blocks: Iterable[NDArray[np.float32]], selection: LabelSelection) -> Predictions:
    """Select labels from consecutive blocks of shape (record_count, label_count). Ties go to the lower index."""
    label_ids, probabilities, lengths = [np.empty(0, np.intp)], [np.empty(0, np.float32)], [np.empty(0, np.int64)]
    for block in probability_blocks:
        count = min(selection.max_count, block.shape[1])
        if count > 1 and selection.threshold:
            count = min(count, max(1, int((block >= selection.threshold).sum(axis=1).max())))
        top = _find_top_columns(block, count)
        top_probabilities = np.take_along_axis(block, top, axis=1)
        is_kept = top_probabilities >= selection.threshold
        is_kept[:, 0] |= selection.keeps_best
        label_ids.append(top[is_kept])
        probabilities.append(top_probabilities[is_kept])
        lengths.append(is_kept.sum(axis=1))
    labels = RaggedArray.from_lengths(np.concatenate(label_ids), np.concatenate(lengths))
    return Predictions(labels, np.concatenate(probabilities))


def _find_top_columns(values: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    if count > _MAX_ARGMAX_COUNT:
        return np.argsort(-values, axis=1, kind="stable")[:, :count]
    columns, values = [values.argmax(axis=1)], values.copy() if count > 1 else values
    for _ in range(count - 1):
        values[np.arange(len(values)), columns[-1]] = -1
        columns.append(values.argmax(axis=1))
    return np.stack(columns, axis=1)


def select_top_words(contributions: TokenContributions, max_word_count: int) -> pa.ListArray:
    """Return a list of `{word, weight}` for each record: its words with the largest positive total contributions."""
    encoded, tokens = pc.dictionary_encode(contributions.words), contributions.tokens
    keys, key_indices = np.unique(
        tokens.record_indices << 32 | encoded.indices.to_numpy()[tokens.ids], return_inverse=True
    )
    weights, records = np.bincount(key_indices, contributions.values, len(keys)), keys >> 32
    order = np.lexsort([-weights, records])
    ranks = np.arange(len(keys)) - np.searchsorted(records, records)
    order = order[(ranks < max_word_count) & (weights[order] > 0)]
    words = encoded.dictionary.take(keys[order] & 0xFFFFFFFF)
    entries = pa.StructArray.from_arrays([words, pa.array(weights[order], pa.float32())], ["word", "weight"])
    return pa.ListArray.from_arrays(np.searchsorted(records[order], np.arange(tokens.record_count + 1)), entries)
