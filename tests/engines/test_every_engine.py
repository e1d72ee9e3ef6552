"""How every engine behaves. Each one's own tests compare its steps with `reference.py`."""

from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests import planted
from w2vcli.config.settings import resolve_settings
from w2vcli.engines import get_engine_class
from w2vcli.model.weights import Weights
from w2vcli.storage.directory import read_trained
from w2vcli.training.chunks import Chunk
from w2vcli.training.engine import EngineConfig
from w2vcli.training.sampling import Sampling

parametrize_objectives = pytest.mark.parametrize("objective", planted.OBJECTIVES, ids=str)


@pytest.fixture(params=["cpu", "keras", "gpu"])
def engine_name(request):
    if request.param == "gpu":
        pytest.importorskip("tests.test_gpu")  # it turns Triton's interpreter on where there is no GPU
    return request.param


def create_engine(engine_name, word_count, weights=None, **options):
    settings = resolve_settings({"engine": engine_name, "dim": 4, "sample": 0, **options})
    return get_engine_class(settings)(
        EngineConfig(settings, word_count, word_count, 1, Sampling(np.ones(word_count, int), settings), weights)
    )


@parametrize_objectives
def test_planted_topics_are_found(engine_name, objective):
    count, epochs = (70, 1) if engine_name == "gpu" else (700, 10)  # the interpreter is slow
    records = planted.make_topic_records(count, topics=3, words=5)
    history = w2vcli.train(
        records, "model", engine=engine_name, dim=16, epochs=epochs, sample=0, quiet=True, **objective
    )
    assert history.loss[-1] < history.settings.untrained_loss
    assert planted.compute_topic_purity(Path("model")) > 0.95


@parametrize_objectives
def test_loss_starts_at_chance(engine_name, objective):
    metrics = create_engine(engine_name, 100_000, **objective).train(
        Chunk(np.arange(20, dtype=np.int32)[None], 0, 2**62, 0.0, 0.0), 0
    )
    assert metrics.loss / metrics.target_count == pytest.approx(resolve_settings(objective).untrained_loss, rel=1e-4)


def test_decay_scales_only_the_inputs(engine_name):
    engine = create_engine(engine_name, 2, Weights(*np.float32([2, 3])[:, None, None] * np.ones((2, 4), np.float32)))
    engine.apply_weight_decay(0.25)
    assert [np.unique(matrix).tolist() for matrix in engine.take_snapshot()[0]] == [[0.5], [3.0], [0.0]]


def test_two_words_train(engine_name):
    w2vcli.train([["a", "b"]], "model", engine=engine_name, min_count=1, epochs=2, quiet=True)
    assert read_trained(Path("model"))[1].output.any()
