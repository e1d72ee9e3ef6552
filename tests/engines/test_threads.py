"""How workers share a run."""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2vcli
from tests import planted
from w2vcli.config.settings import resolve_settings
from w2vcli.engines import get_engine_class
from w2vcli.engines.cpu import CpuEngine, sizes
from w2vcli.storage.directory import read_trained
from w2vcli.training.chunks import Chunk
from w2vcli.training.engine import EngineConfig
from w2vcli.training.sampling import Sampling


@pytest.mark.parametrize(("engine", "threads"), [("cpu", 1), ("cpu", 2), ("cpu", 16), ("keras", 2)])
def test_decay_scales_every_input_row_by_its_stated_factor(engine, threads, monkeypatch):
    monkeypatch.setattr("w2vcli.training.run.check_vectors", lambda *_: None)  # at this rate, decay is all that happens
    w2vcli.build_vocab(planted.make_topic_records(4000))

    def train_with_decay(decay):
        epochs = 30 if engine == "cpu" else 2
        w2vcli.train(engine=engine, threads=threads, dim=16, epochs=epochs, sample=0, lr=1e-9, decay=decay)
        return read_trained(Path("w2v-model"))[1].input.copy()

    np.testing.assert_allclose(train_with_decay(2), train_with_decay(0) * math.exp(-2), atol=1e-6)


@pytest.mark.parametrize("name", ["cpu", "keras"])
def test_decay_drops_no_update_of_a_worker_that_trains_meanwhile(name):
    """With a factor of 1, and one worker that trains, only a lost update can change the result."""
    settings, words = resolve_settings({"engine": name, "dim": 64, "sample": 0}), 20_000
    config = EngineConfig(settings, words, 10**7, 2, Sampling(np.full(words, 500), settings))
    ids = np.random.default_rng(1).integers(words, size=(10, 4, 2000), dtype=np.int32)

    def train_inputs(decaying):
        engine = get_engine_class(settings)(config)
        assert engine.worker_count == 2
        with ThreadPoolExecutor(1) as pool:
            training = pool.submit(lambda: [engine.train(Chunk(ids[i], 0, i, 0.05, 0.05), 0) for i in range(10)])
            while decaying and not training.done():
                engine.apply_weight_decay(1.0)
                time.sleep(0.005)
            training.result()
        return engine.take_snapshot()[0].input

    np.testing.assert_allclose(train_inputs(decaying=True), train_inputs(decaying=False), atol=1e-5)


def test_other_workers_train_on_during_decay(monkeypatch):
    started, waits = threading.Semaphore(0), []
    train, apply_weight_decay = CpuEngine.train, CpuEngine.apply_weight_decay

    def decay_after_another_chunk_starts(engine, factor):
        while started.acquire(blocking=False):
            pass
        waits.append(started.acquire(timeout=20))
        apply_weight_decay(engine, factor)

    monkeypatch.setattr(CpuEngine, "train", lambda *arguments: started.release() or train(*arguments))
    monkeypatch.setattr(CpuEngine, "apply_weight_decay", decay_after_another_chunk_starts)
    w2vcli.train(planted.make_topic_records(4000), threads=2, epochs=100, decay=0.25, dim=16, sample=0)
    assert waits == [True]


@given(tokens=st.integers(2, 10**11), epochs=st.integers(1, 100), threads=st.integers(2, 1024))
def test_each_worker_gets_several_chunks_whose_size_the_threads_do_not_change(tokens, epochs, threads):
    settings = resolve_settings({"epochs": epochs})
    sampling = Sampling(np.array([tokens - 1, 1]), settings)
    one, many = (EngineConfig(settings, 2, tokens, count, sampling) for count in (1, threads))
    assert sizes.compute_chunk_tokens(one) == sizes.compute_chunk_tokens(many)
    chunks = epochs * math.ceil(tokens / sizes.compute_chunk_tokens(many))
    assert 1 <= sizes.count_workers(many) <= max(1, min(threads, chunks / 8))
    assert sizes.count_workers(many) >= min(threads, 32) or tokens * epochs < 3_000_000


@pytest.mark.parametrize("token_count", [10**5, 10**7, 10**9])
def test_two_workers_copy_only_rows_that_are_merged_repeatedly(token_count):
    counts = np.maximum(1, token_count / 12 / np.arange(1, 100_000)).astype(np.int64)
    settings = resolve_settings({"sample": 0})
    config = EngineConfig(settings, len(counts), int(counts.sum()), 2, Sampling(counts, settings))
    input_periods, _ = sizes.compute_merge_periods(config)
    uses_per_worker = counts[: len(input_periods)] * settings.epochs / 2
    assert len(input_periods) > 50
    assert (uses_per_worker / input_periods).min() > 10
