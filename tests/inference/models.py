"""Small models, written straight to disk."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from w2vcli.model.model import History, Model
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.model.weights import Weights
from w2vcli.storage.writer import open_writer

W2V = [sys.executable, "-m", "w2vcli"]


def make_random_vectors(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def save_vectors(
    words, vectors=None, *, output=None, bias=None, counts=None, history=None, text=None, model_directory="w2v-model"
):
    """Save a model of `words`, and return its input matrix."""
    vectors = make_random_vectors(len(words), 8) if vectors is None else np.asarray(vectors, np.float32)
    if output is not None and bias is None:
        bias = np.zeros(len(words), np.float32)
    vocabulary = Vocabulary.from_words(words, [1] * len(words) if counts is None else counts)
    history = history or History("imported")
    with open_writer(Path(model_directory)) as writer:
        writer.save(Model(vocabulary, text or {}, weights=Weights(vectors, output, bias), history=history))
    return vectors


def parse_output(result):
    return json.loads(result.stdout)


def run_process(*arguments, input=b"", **environment):
    return subprocess.run([*W2V, *arguments], input=input, capture_output=True, env=os.environ | environment)
