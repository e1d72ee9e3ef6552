"""The `Engine` protocol, on which the training loop and the replicas rely."""

import pickle

import numpy as np
import pytest

from w2vcli.config.settings import resolve_settings
from w2vcli.engines import get_engine_class
from w2vcli.engines.cpu import CpuEngine
from w2vcli.training.chunks import Chunk
from w2vcli.training.engine import EngineConfig
from w2vcli.training.sampling import Sampling


@pytest.mark.parametrize("name", ["cpu", "keras", "gpu"])
def test_an_engine_from_a_pickled_config_gets_and_sets_rows(name):
    if name == "gpu":
        pytest.importorskip("tests.test_gpu")  # it turns Triton's interpreter on
    settings = resolve_settings({"engine": name, "dim": 6, "sample": 0})
    config = EngineConfig(settings, 9, 10**6, 2, Sampling(np.full(9, 10), settings))
    engine, rows = get_engine_class(settings)(pickle.loads(pickle.dumps(config))), np.array([1, 7])
    engine.apply_weight_decay(0.5)
    expected, values = np.array(engine.get_rows(slice(None))), np.full((2, 2, 6), 9, np.float32)
    engine.apply_weight_decay(0.5)
    expected[0] *= 0.5
    engine.set_rows(rows, values)
    expected[:, rows] = values
    np.testing.assert_array_equal(engine.take_snapshot()[0][:2], expected)
    np.testing.assert_array_equal(engine.get_rows(rows), values)
    if name == "cpu":  # whose workers have copies of these rows
        chunk = Chunk(np.array([[1, 7, 1, 7]], np.int32), 0, 1, 0.0, 0.0)
        before = engine.train(chunk, 0).loss
        engine.set_rows(slice(None), 0 * expected)
        assert engine.train(chunk, 0).loss != before


@pytest.mark.parametrize("arch", ["cbow", "skipgram"])
def test_a_private_worker_matches_a_single_thread(arch):
    settings, rng = resolve_settings({"arch": arch, "dim": 20, "sample": 0}), np.random.default_rng(1)
    config = EngineConfig(settings, 5000, 10**6, 1, Sampling(np.full(5000, 10), settings))
    shared, private = CpuEngine(config), CpuEngine(config, is_private=True)
    initial_rows = np.array(shared.get_rows(slice(None)))
    for seed in range(3):
        chunk = Chunk(rng.integers(300, size=(4, 200), dtype=np.int32), 8, seed, 0.05, 0.05)
        assert private.train(chunk, 5) == shared.train(chunk, 0)
    np.testing.assert_array_equal(private.get_rows(slice(None)), initial_rows)
    for matrix, (rows, local_indices, copies) in zip(initial_rows, private.take_private_rows(5), strict=True):
        assert len(rows) < 2500
        matrix[rows] = copies[local_indices, :20]
    np.testing.assert_array_equal(shared.get_rows(slice(None)), initial_rows)
    assert not any(len(rows) for rows, _, _ in private.take_private_rows(5))
