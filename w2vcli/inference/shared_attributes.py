"""Substitute shared attributes for the transitions that an inferred item does not have yet."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from w2vcli.model.model import TrainedModel

_MAX_ITEMS_PER_FEATURE = 300
"""This bounds the entries for each inferred item. The regression already estimates a more frequent feature well."""
_STRENGTH = 0.25
"""Of an item with identical attributes. At 3, inferred items crowd out trained ones."""


def compute_attribute_strengths(model: TrainedModel) -> csr_array:
    """Return `S` (word_count, word_count): `S[a, b]` is the scaled TF-IDF cosine of `a` and an inferred item `b`."""
    word_count, is_inferred = len(model.vocabulary), model.provenance.is_inferred
    if model.attributes is None or not is_inferred.any():
        return csr_array((word_count, word_count), dtype=np.float32)
    items, index = model.attributes.parse_items(), model.vocabulary.index
    rows = np.array([index.get(item, -1) for item in items.words], np.intp).repeat(items.counts)
    _, features, item_counts = np.unique(model.attributes.features[:], return_inverse=True, return_counts=True)
    is_kept = (rows >= 0) & (item_counts[features] > 1)
    rows, features = rows[is_kept], features[is_kept]
    values = 1 + np.log(len(items) / item_counts[features])
    values /= np.sqrt(np.bincount(rows, values**2))[rows]
    values *= item_counts[features] <= _MAX_ITEMS_PER_FEATURE
    matrix = csr_array((values.astype(np.float32), (rows, features)), (word_count, len(item_counts)))
    matrix.eliminate_zeros()
    cosines = matrix @ (diags_array(is_inferred.astype(np.float32)) @ matrix).T
    return csr_array(_STRENGTH * cosines, dtype=np.float32)
