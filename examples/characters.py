"""CBOW with an extra input: the characters of each word. A rare word then borrows from words that are spelled like it.

w2v vocab examples/corpus.txt
python examples/characters.py
w2v similar 物理学家
"""

import argparse

import numpy as np

from w2vcli import W2VError
from w2vcli import keras as wk

import keras  # isort: skip  (after w2vcli.keras, which keeps TensorFlow quiet)

LONGEST = 4
"""Characters after a word's fourth are left out."""


@keras.saving.register_keras_serializable("examples")
class Spelling(keras.layers.Layer):
    """Maps a word's id to the mean of its characters' rows. `spellings` has their numbers, padded with 0."""

    def __init__(self, spellings, dim, **kwargs):
        super().__init__(**kwargs)
        self.spellings = keras.ops.convert_to_tensor(np.asarray(spellings), "int32")
        self.characters = wk.Table(int(np.max(spellings)) + 1, dim)

    def call(self, ids):
        characters = keras.ops.take(self.spellings, ids, axis=0)
        present = keras.ops.cast(characters > 0, "float32")[..., None]
        return keras.ops.sum(self.characters(characters) * (present / keras.ops.sum(present, -2, keepdims=True)), -2)


def spell(words):
    code_points = np.array(words, f"U{LONGEST}").view(np.uint32)
    _, numbers = np.unique(np.append(0, code_points), return_inverse=True)
    return numbers[1:].reshape(-1, LONGEST)


def train(directory, output=None, force=False, **settings):
    batches = wk.Batches(directory, **settings)
    count, dim = len(batches.words), batches.settings.dim
    inputs, outputs = wk.InputTable(count, dim), wk.OutputTable(count, dim)
    spelling = Spelling(spell(batches.words), dim)

    def vectors(ids):
        return inputs(ids) + spelling(ids)

    batch = batches.inputs()
    h = wk.Pool()(vectors(batch["words"]), batch["window"])
    true = wk.CentreScores()(h, outputs(batch["centres"]))
    noise = wk.NoiseScores()(h, outputs(batch["noise"]))
    model = wk.Word2Vec(batch, wk.SigmoidLoss()(true, noise, wk.Masks()(batch)))

    batches.fit(model, verbose=2)
    wk.save(model, batches, output, vectors=vectors(np.arange(count)), force=force)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-m", "--model", dest="directory", help="a directory that `w2v vocab` made")
    parser.add_argument("-o", "--output", help="where to save, if not in that directory")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--force", action="store_true", help="replace weights that `w2v train` did not make")
    try:
        train(**vars(parser.parse_args()))
    except W2VError as error:
        parser.exit(1, f"Error: {error}\n")
