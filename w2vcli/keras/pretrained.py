"""Trained vectors as the first layer of a Keras model, and the tokenizer that produces its input."""

from collections.abc import Callable, Iterable, Sequence

import keras
import numpy as np
from numpy.typing import NDArray

from w2vcli.api.vectors import Vectors, load
from w2vcli.paths import StrPath

TextInput = str | Iterable[str | Sequence[str | int]]

PADDING_ID, UNKNOWN_ID, FIRST_WORD_ID = 0, 1, 2
"""The same ids as Keras's TextVectorization assigns."""


def tokenizer(
    model: StrPath | Vectors | None = None, length: int | None = None
) -> Callable[[TextInput], NDArray[np.int32]]:
    """Create a function that converts texts to ids for `embedding`. It tokenises them as the model's corpus was.

    Args:
        model: A model directory, or loaded vectors. None selects the default directory.
        length: Length to truncate or pad each row to. None pads to the longest row.

    Returns:
        A function from one text, or an iterable of texts or word lists, to int32 ids of shape (text_count, length). Id
            0 is padding, 1 is an unknown word, and word `i` of the vocabulary has the id `i + 2`.

    Raises:
        W2VError: `model` holds no trained vectors.
    """
    vectors = _load_vectors(model)

    def encode_text(text: str | Sequence[str | int]) -> list[int]:
        words = vectors.tokenize(text) if isinstance(text, str) else text
        ids = [FIRST_WORD_ID + vectors.index(word) if word in vectors else UNKNOWN_ID for word in words[:length]]
        return ids or [UNKNOWN_ID]  # a row of nothing but padding would pool to NaN

    def tokenize(texts: TextInput) -> NDArray[np.int32]:
        rows = list(map(encode_text, [texts] if isinstance(texts, str) else texts))
        width = length or max(map(len, rows), default=1)
        return keras.utils.pad_sequences(rows, width, padding="post", value=PADDING_ID)

    return tokenize


def embedding(model: StrPath | Vectors | None = None, trainable: bool = False) -> keras.layers.Embedding:
    """Create a standard Keras `Embedding` layer that holds the model's vectors.

    Args:
        model: A model directory, or loaded vectors. None selects the default directory.
        trainable: Whether training may change the vectors.

    Returns:
        A layer from the ids of `tokenizer` (text_count, length) to vectors (text_count, length, dim). It masks padding,
            and an unknown word's vector is initially zero.

    Raises:
        W2VError: `model` holds no trained vectors.
    """
    rows = np.pad(_load_vectors(model).table, [(FIRST_WORD_ID, 0), (0, 0)])
    layer = keras.layers.Embedding(*rows.shape, embeddings_initializer="zeros", weights=rows, mask_zero=True)
    layer.trainable = trainable
    return layer


def _load_vectors(model: StrPath | Vectors | None) -> Vectors:
    return model if isinstance(model, Vectors) else load(model)
