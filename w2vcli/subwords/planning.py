"""Decisions about subwords that are made before training."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.model import Model
from w2vcli.model.vocabulary import Vocabulary

_SAMPLE_WORD_COUNT = 1000


def has_ids(vocabulary: Vocabulary) -> bool:
    """Return whether most frequent words contain a digit. Consecutive ids share n-grams, but not meaning."""
    words = [vocabulary.get_word(row) for row in range(min(len(vocabulary), _SAMPLE_WORD_COUNT))]
    return 2 * sum(any(map(str.isdecimal, word)) for word in words) > len(words)


def carry_over_subwords[M: Model](previous: Model, model: M, is_trained: NDArray[np.bool_]) -> M:
    """Return `model` with what an update keeps of `previous`: imported subwords, or the blend of untouched words.

    `is_trained` marks the words that the update will train.
    """
    if previous.subwords and previous.subwords.blend is None:  # imported words are never blended
        return replace(model, subwords=previous.subwords)
    if (blend := previous.subwords.blend if previous.subwords else previous.kept_blend) is None:
        return model
    kept_blend = np.zeros((len(is_trained), blend.shape[1]), np.float32)
    np.copyto(kept_blend[: len(blend)], blend[:], where=~is_trained[: len(blend), None])
    return replace(model, kept_blend=kept_blend)
