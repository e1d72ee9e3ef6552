"""Export vectors as a Keras model from words to vectors, with built-in layers only."""

import os

import numpy as np

from w2vcli.engines.keras.startup import start_keras
from w2vcli.model.weights import Floats
from w2vcli.paths import StrPath


def export_keras(words: list[str], vectors: Floats, path: StrPath) -> None:
    """Save a model from strings to `vectors` to `path`, which must end in `.keras`. Unknown words give zeros."""
    start_keras(with_strings=True)
    import keras

    # StringLookup would take a first word that is spelled like its unknown-word token for that token.
    oov_token = "[UNK]" if words[0] != "[UNK]" else "[UNKNOWN]"
    # An array is saved in the model's JSON, where any word survives; a vocabulary file would split words at newlines.
    # Keras would convert a list to a fixed-width array, padding every word to the longest.
    lookup = keras.layers.StringLookup(vocabulary=np.array(words, object), oov_token=oov_token, name="words")
    rows = np.concatenate([np.zeros_like(vectors[:1]), vectors])
    embedding = keras.layers.Embedding(*rows.shape, embeddings_initializer="zeros", weights=rows, name="vectors")
    model = keras.Sequential([keras.Input((None,), dtype="string"), lookup, embedding], name="w2v")
    model.save(os.path.abspath(path))  # Keras treats some relative paths as remote URLs
