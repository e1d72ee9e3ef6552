"""Tests that need a subprocess: Keras chooses its back end, and prints its start-up logs, on import."""

import json
import os
import subprocess
import sys
import tracemalloc
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests import planted
from w2vcli.model.model import History, Model
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.model.weights import Weights
from w2vcli.storage.writer import open_writer

TESTS = Path(__file__).parent


def run_python(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "KERAS_"))}
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=inherited | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_other_back_ends_train_without_tensorflow(backend):
    if not find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    script = "import sys, pytest; sys.modules['tensorflow'] = None; sys.exit(pytest.main(sys.argv[1:]))"
    planted_selection = "planted and not classic-skipgram and not cpu and not gpu"
    selection = f"kernel or row_adam or extended or manual or window_sums or ({planted_selection})"
    files = [TESTS / f"test_keras_{name}.py" for name in ("steps", "windows", "training", "api")]
    files.append(TESTS / "test_every_engine.py")
    run_python(
        "-c", script, *files, "-k", selection, "-p", "no:cacheprovider", "--basetemp", "inner", KERAS_BACKEND=backend
    )


def test_tensorflow_starts_quietly():
    planted.write_topic_corpus(Path("corpus.txt"), count=100)
    result = run_python("-m", "w2vcli", "train", "corpus.txt", "--preset", "classic", "--sample", 0, "-q")
    assert result.stdout + result.stderr == ""
    assert w2vcli.load().dim == 128


def test_an_export_does_not_pad_words_to_the_longest():
    from w2vcli.engines.keras.export import export_keras

    export_keras(["warm", "up"], np.ones((2, 1), np.float32), "m.keras")
    tracemalloc.start()
    export_keras(["x" * 20_000, *map(str, range(5000))], np.ones((5001, 1), np.float32), "m.keras")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # 400 MB, if each were padded to the longest


def test_an_export_opens_in_safe_mode_without_w2v():
    words = ["[UNK]", "科学", "two words", "line\nbreak", "\x85"]
    vectors = np.arange(1, 16, dtype=np.float32).reshape(5, 3)
    with open_writer(Path("w2v-model")) as writer:
        writer.save(Model(Vocabulary.from_words(words, [0] * 5), weights=Weights(vectors), history=History("imported")))
    assert run_python("-m", "w2vcli", "export", "m.keras", "-q", KERAS_BACKEND="torch").stderr == ""
    script = """
import json, sys
sys.modules["w2vcli"] = None
import keras, tensorflow as tf
model = keras.saving.load_model("m.keras", safe_mode=True)
print(json.dumps(model(tf.constant([json.loads(sys.argv[1])])).numpy()[0].tolist()))
"""
    exported = json.loads(run_python("-c", script, json.dumps([*words, "unknown"])).stdout)
    assert exported == [*vectors.tolist(), [0, 0, 0]]
