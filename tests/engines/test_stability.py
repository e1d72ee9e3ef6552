"""The default learning rate is stable at the extremes of ordinary settings, on one worker and on many."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests import planted
from w2vcli.config.settings import resolve_corpus_settings, resolve_settings
from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.engines.cpu import CpuEngine
from w2vcli.engines.cpu.layout import GROUP_SIZE, STREAM_COUNT
from w2vcli.training.chunks import Chunk
from w2vcli.training.engine import EngineConfig
from w2vcli.training.sampling import Sampling


def make_skewed_records():
    rng = np.random.default_rng(0)
    return [
        [word if rng.random() < 0.5 else "big" for word in r] for r in planted.make_topic_records(2000, 20, length=60)
    ]


CORPORA = {
    "50 words": cache(lambda: planted.make_topic_records(2000, topics=5, length=40)),
    "three-word records": cache(lambda: planted.make_topic_records(5000, length=3)),
    "one item is half": cache(make_skewed_records),
}
TINY_CORPORA = {
    "9 words": cache(lambda: planted.make_topic_records(500, topics=2, words=3, length=40)),
    "50 words": CORPORA["50 words"],
}
EXTREME_SETTINGS = [{"window": window, "neg": neg} for window in (1, 30) for neg in (1, 64)]


@pytest.mark.parametrize("arch", ["cbow", "skipgram"])
@pytest.mark.parametrize("corpus", CORPORA)
def test_the_default_rate_finds_the_topics(corpus, arch, monkeypatch):
    w2vcli.build_vocab(CORPORA[corpus]())
    for corner in *({"dim": 10, **corner} for corner in EXTREME_SETTINGS), {"dim": 600}:
        with monkeypatch.context() as patch:
            # 64 negatives on a tiny vocabulary give the right neighbours, but may leave `predict` uniform, which
            # fails the run (test_small_vocabularies.py). The checks for divergence and collapse still apply.
            if corner.get("neg") == 64:
                patch.setattr("w2vcli.training.health._is_underfitted", lambda *_: False)
            w2vcli.train(arch=arch, sample=0, epochs=None if corpus == "three-word records" else 5, **corner)
        assert planted.compute_topic_purity(Path("w2v-model")) > 0.9, corner


def train_in_lockstep(workers, records, settings, tiles):
    """Return the final loss and topic purity when all `workers` train from the same weights and their changes are
    summed.

    This reproduces the staleness of `workers` real cores. Threads that share a few cores are far less stale.
    """
    words, ids, counts = np.unique(np.array(records), return_inverse=True, return_counts=True)
    order = np.argsort(-counts)
    ids = np.pad(np.argsort(order)[ids], ((0, 0), (0, 1)), constant_values=END_OF_RECORD).ravel().astype(np.int32)
    windows = np.lib.stride_tricks.sliding_window_view(ids, GROUP_SIZE + 2 * settings.window)
    segments = windows[np.random.default_rng(1).integers(len(windows), size=(tiles, STREAM_COUNT))]
    engine = CpuEngine(EngineConfig(settings, len(words), 10**9, workers, Sampling(counts[order], settings)))
    assert engine.worker_count == workers
    inputs, outputs = engine.get_rows(slice(None))
    step_metrics = []
    for first in range(0, tiles - workers + 1, workers):
        before, changes, rate = np.array([inputs, outputs]), 0, settings.lr * (1 - first / tiles)
        for worker in range(workers):
            chunk = Chunk(segments[first + worker], settings.window, first + worker, rate, rate)
            step_metrics.append(engine.train(chunk, worker)[:2])
            changes += np.array([inputs, outputs]) - before
            inputs[:], outputs[:] = before
        inputs[:], outputs[:] = before + changes
    return np.divide(*np.sum(step_metrics[-tiles // 4 :], axis=0)), planted.compute_model_purity(
        words[order], inputs, neighbours=2
    )


@pytest.mark.parametrize("objective", planted.OBJECTIVES, ids=str)
def test_many_cores_reach_the_loss_of_one(objective):
    records, settings = planted.make_topic_records(5000), resolve_settings({**objective, "dim": 16, "sample": 0})
    single_worker_loss, _ = train_in_lockstep(1, records, settings, 15_000)
    for workers in 2, 4, 16, 128:
        assert train_in_lockstep(workers, records, settings, 15_000)[0] < 1.05 * single_worker_loss, workers


@pytest.mark.parametrize("objective", planted.OBJECTIVES, ids=str)
@pytest.mark.parametrize("corner", [*EXTREME_SETTINGS, {"window": 5, "neg": 16}, {"window": 30, "neg": 16}], ids=str)
@pytest.mark.parametrize("corpus", TINY_CORPORA)
@pytest.mark.parametrize("epochs", [None, 1])  # a short run has the highest default rate
def test_many_cores_find_the_topics_at_the_corners(epochs, corpus, corner, objective):
    settings = resolve_corpus_settings({**objective, **corner, "dim": 16, "sample": 0, "epochs": epochs}, 10**6)
    workers = 50 if epochs and settings.neg <= 16 else 64  # the staleness limit at that rate
    loss, purity = train_in_lockstep(workers, TINY_CORPORA[corpus](), settings, 3000 if settings.neg == 1 else 24_000)
    assert loss < 0.85 * settings.untrained_loss
    assert purity > 0.9
