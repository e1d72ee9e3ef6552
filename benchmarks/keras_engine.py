"""Time a step of the Keras engine, also on a larger vocabulary, beside a naive Keras version of the classic recipe."""

import argparse
import statistics
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

import w2vcli
from benchmarks.measure import print_header, print_row
from benchmarks.runs import open_scratch_directory
from w2vcli.config.settings import resolve_corpus_settings
from w2vcli.corpus.loader import load_cached_corpus
from w2vcli.engines.keras import KerasEngine
from w2vcli.progress import Reporter
from w2vcli.resources import count_usable_cores
from w2vcli.storage.directory import read_model
from w2vcli.training.chunks import Schedule
from w2vcli.training.engine import EngineConfig
from w2vcli.training.sampling import Sampling

SECONDS_OF_STEPS = 3
NAIVE_STEP_COUNT = 60


def print_step_times(corpus: Path, directory: Path) -> None:
    """Once everything is compiled. The larger vocabulary splits each word at random into ten."""
    w2vcli.build_vocab(corpus, directory, quiet=True)
    print_header("model", "ms a step", "with ten times the words", "written the obvious way")
    for preset, arch in (None, "cbow"), (None, "skipgram"), ("classic", "cbow"), ("classic", "skipgram"):
        times = [time_engine_step(directory, split, preset=preset, arch=arch) for split in (1, 10)]
        naive = f"{1000 * time_naive_step(directory, arch):.1f}" if preset else ""
        print_row(f"{preset or 'default'} {arch}", *(f"{1000 * seconds:.1f}" for seconds in times), naive)


def time_engine_step(directory: Path, split: int, **overrides: str | None) -> float:
    """The seconds that one worker takes for a step, making its batch included."""
    corpus = load_cached_corpus(read_model(directory), directory, Reporter())
    settings = resolve_corpus_settings({"engine": "keras", **overrides}, corpus.tokens)
    sampling = Sampling(corpus.counts.repeat(split), replace(settings, sample=settings.sample / split))
    words, records, random = split * len(corpus.counts), corpus.records, np.random.default_rng(1)
    engine = KerasEngine(
        EngineConfig(settings, words, corpus.tokens, count_usable_cores(), sampling, record_count=records)
    )
    schedule, seconds, times = Schedule(corpus, settings, engine.chunk_tokens), 0.0, []
    while seconds < SECONDS_OF_STEPS:
        chunk = schedule.read_chunk(len(times) % schedule.chunk_count)
        spread = chunk.ids * split + random.integers(split, size=chunk.ids.shape, dtype=np.int32)
        chunk = replace(chunk, ids=np.where(chunk.ids < 0, chunk.ids, spread))
        count, start_time = len(engine.batcher.make_batches(chunk)["words"]), time.perf_counter()
        engine.train(chunk, 0)
        times.append((time.perf_counter() - start_time) / count)
        seconds += times[-1] * count * (len(times) > 1)
    return statistics.mean(times[1:])


def time_naive_step(directory: Path, arch: str) -> float:
    """The classic recipe from Keras's own layers, Adam and `fit`. It gets our batches, made before the clock starts."""
    from w2vcli.keras import Batches

    import keras  # isort: skip

    batches = Batches(directory, preset="classic", arch=arch)
    count, dim, radius = len(batches.words), batches.settings.dim, batches.settings.window
    sources, scored = keras.Input((None,), dtype="int32"), keras.Input((None,), dtype="int32")
    h = keras.ops.sum(keras.layers.Embedding(count, dim)(sources), axis=1)
    scores = keras.layers.Dot((2, 1))([keras.layers.Embedding(count, dim)(scored), h])
    model = keras.Model([sources, scored], scores + keras.layers.Embedding(count, 1)(scored)[..., 0])
    loss = keras.losses.CategoricalCrossentropy if arch == "cbow" else keras.losses.BinaryCrossentropy
    model.compile("adam", loss(from_logits=True))

    data = []
    for (batch,) in islice(batches, NAIVE_STEP_COUNT):
        window, negatives = np.delete(batch["words"], radius, axis=1), batch["noise"][:, 0]
        input_ids, target_ids = (window, batch["centres"]) if arch == "cbow" else (batch["centres"], window)
        labels = np.hstack([np.ones(target_ids.shape), np.zeros(negatives.shape)])
        data.append(((input_ids, np.hstack([target_ids, negatives])), labels))
    ends = []
    clock = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: ends.append(time.perf_counter()))
    model.fit((batch for batch in data), steps_per_epoch=len(data), shuffle=False, verbose=0, callbacks=[clock])
    return float(np.diff(ends[5:]).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="text that is already split into words")
    with open_scratch_directory() as directory:
        print_step_times(parser.parse_args().corpus, directory / "model")
