"""The GPU engine, on a GPU where there is one and in Triton's interpreter elsewhere."""

import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import w2vcli
from tests import planted
from tests.engines import reference
from w2vcli.config.settings import resolve_settings
from w2vcli.corpus.encoded import END_OF_RECORD, EncodedCorpus
from w2vcli.model.weights import Weights
from w2vcli.training.chunks import Schedule
from w2vcli.training.engine import EngineConfig
from w2vcli.training.sampling import Sampling

torch = pytest.importorskip("torch", reason="needs the extra `gpu`")
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported
triton = pytest.importorskip("triton", reason="needs the extra `gpu`")

from w2vcli.engines.gpu import GpuEngine  # noqa: E402
from w2vcli.engines.gpu import engine as engine_module  # noqa: E402
from w2vcli.engines.gpu.launch import LIMITS, LaunchConfig  # noqa: E402
from w2vcli.engines.gpu.tiles import GROUP_SIZE, GROUPS_PER_TILE  # noqa: E402

INTERPRETED = triton.knobs.runtime.interpret
needs_gpu = pytest.mark.skipif(INTERPRETED, reason="needs an NVIDIA GPU")


def make_config(counts, weights=(), **options):
    settings = resolve_settings({"engine": "gpu", "dim": 4, "sample": 0, **options})
    counts = np.asarray(counts)
    weights = Weights(*weights) if len(weights) else Weights(np.zeros((len(counts), settings.dim), np.float32))
    return EngineConfig(settings, len(counts), int(counts.sum()), 8, Sampling(counts, settings), weights)


def make_engine(counts, weights=(), program_count=1, **options):
    engine = GpuEngine(make_config(counts, weights, **options))
    engine.launch = replace(engine.launch, program_count=program_count)
    return engine


def sample_tiles(engine, ids, margin=0, seed=1):
    return engine.sample_tiles(torch.tensor(ids, dtype=torch.int32, device=engine.device), margin, seed)


def read_steps(engine, tiles):
    """Each tile's examples, as (centre word, window's words), and its negatives."""
    count = triton.cdiv(int(tiles.length), engine.launch.stale_examples) * engine.launch.program_count
    steps = []
    for centres, extents, spans, negatives in zip(*(array[:count].tolist() for array in tiles[:4]), strict=True):
        examples = []
        for lane, (centre, (before, after)) in enumerate(zip(centres, extents, strict=True)):
            span, position = spans[lane // GROUP_SIZE.value], engine.settings.window + lane % GROUP_SIZE.value
            assert (centre != END_OF_RECORD) == (before + after > 0)
            if centre != END_OF_RECORD:
                examples.append(
                    (centre, span[position - before : position] + span[position + 1 : position + 1 + after])
                )
        steps.append((examples, [word for word in negatives if word != END_OF_RECORD]))
        assert len(steps[-1][1]) == engine.settings.neg
    return steps


def sample_examples(engine, ids, **options):
    return [example for examples, _ in read_steps(engine, sample_tiles(engine, ids, **options)) for example in examples]


def run_python(*arguments, **variables):
    """Run a new Python process, without the interpreter."""
    environment = {**os.environ, "TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    return subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("objective", planted.OBJECTIVES, ids=str)
@pytest.mark.parametrize(
    ("dim", "window", "neg", "words"), [(128, 5, 16, 40), (1, 1, 1, 2), (300, 3, 5, 7), (50, 30, 128, 500)]
)
def test_steps_match_the_reference(objective, dim, window, neg, words):
    rng = np.random.default_rng(dim)
    ids = rng.integers(words, size=(2, 18))
    ids[1, [3, 5, 11]] = END_OF_RECORD
    counts = np.bincount(ids[ids != END_OF_RECORD], minlength=words) + 1
    before = rng.normal(0, 0.6 * dim**-0.25, (2, words, dim)).astype(np.float32)
    config = make_config(counts, before, dim=dim, window=window, neg=neg, **objective)
    row_rates = rng.uniform(0.2, 1, (2, words)).astype(np.float32)
    config.sampling.compute_row_rates = lambda stale_examples: row_rates
    engine = GpuEngine(config)

    tiles = sample_tiles(engine, ids)
    totals = torch.zeros(2, dtype=torch.float64, device=engine.device)
    engine.update_rows(tiles, 0.02, 0.01, totals)

    steps, after = read_steps(engine, tiles), before.astype(float)
    rates = np.linspace(0.02, 0.01, len(steps), endpoint=False)
    step_metrics = [
        reference.run_step(*after, *step, config.settings, *rate * row_rates)
        for step, rate in zip(steps, rates, strict=True)
    ]
    tolerance = 3e-3  # matrix units keep 10 bits of each factor
    for actual, expected, start in zip(engine.take_snapshot()[0], after, before, strict=False):
        assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected - start)
    assert totals.tolist() == pytest.approx(np.sum(step_metrics, axis=0), rel=tolerance)


@hypothesis_settings(max_examples=10)
@given(
    segment_count=st.integers(1, 3), width=st.integers(1, 90), margin=st.integers(0, 4), program_count=st.integers(1, 5)
)
def test_each_centre_word_gets_one_window_inside_its_record(segment_count, width, margin, program_count):
    ids = np.arange(segment_count * (width + 2 * margin)).reshape(segment_count, -1)
    ids[np.random.default_rng(width).random(ids.shape) < 0.2] = END_OF_RECORD
    engine = make_engine(np.ones(ids.size, int), program_count=program_count, window=3)
    records = [
        part[part != END_OF_RECORD].tolist()
        for row in ids
        for part in np.split(row, np.flatnonzero(row == END_OF_RECORD))
    ]
    record_by_word = {word: record for record in records for word in record if len(record) > 1}

    examples = sample_examples(engine, ids, margin=margin)

    centres = [word for word in ids[:, margin : margin + width].flat if word in record_by_word]
    assert sorted(centre for centre, _ in examples) == centres
    for centre, window in examples:
        assert sorted(window) in [
            [w for w in record_by_word[centre] if 0 < abs(w - centre) <= window_size] for window_size in (1, 2, 3)
        ]


def test_draws_follow_their_distributions():
    counts = np.array([2400, 500, 100, 0])
    config = make_config(counts, sample=0.02, window=2, neg=64)
    engine = GpuEngine(config)
    steps = read_steps(engine, sample_tiles(engine, np.repeat(np.arange(4), counts)[None]))
    examples = [example for examples, _ in steps for example in examples]

    kept = np.bincount([centre for centre, _ in examples], minlength=4)
    assert kept / counts.clip(1) == pytest.approx(config.sampling.keep_thresholds / 2**32 * (counts > 0), abs=0.06)
    assert Counter(len(window) for _, window in examples)[2] / len(examples) == pytest.approx(0.5, abs=0.1)
    negative_counts = np.bincount([word for _, negatives in steps for word in negatives], minlength=4)
    assert negative_counts / negative_counts.sum() == pytest.approx(config.sampling.negative_distribution, abs=0.03)
    assert negative_counts[3] == 0


def test_a_tile_holds_distant_positions_and_depends_on_the_seed():
    engine, ids = make_engine(np.ones(640, int), program_count=2), np.arange(640)[None]
    first, again, other = (read_steps(engine, sample_tiles(engine, ids, seed=seed)) for seed in (1, 1, 2**40 + 1))
    assert first == again != other
    for examples, _ in first:
        assert np.diff([centre for centre, _ in examples[:: GROUP_SIZE.value]]).min() >= 640 / GROUPS_PER_TILE.value


def test_program_count_grows_with_the_corpus_until_the_gpu_is_saturated():
    tokens = [10, 10**4, 10**6, 10**8, 10**11]
    sizes = [LaunchConfig.from_config(make_config([count // 2] * 2), multiprocessor_count=100) for count in tokens]
    assert [size.program_count for size in sizes] == [1, 1, 78, 200, 200]
    assert sizes[-1].chunk_bytes == sizes[-2].chunk_bytes


@pytest.mark.parametrize(
    ("capability", "options"),
    [(80, {"loss": "softmax"}), (90, {}), (90, {"arch": "skipgram", "dim": 300}), (86, {"arch": "skipgram", **LIMITS})],
    ids=str,
)
def test_kernels_compile(capability, options):
    result = run_python("-m", "tests.engines.gpu_compile", capability, json.dumps(options))
    assert result.returncode == 0, result.stderr
    compiled = json.loads(result.stdout)
    assert "mma." in compiled["ptx"]
    assert compiled["shared"] <= 99 * 1024  # the least that a supported GPU has


@pytest.mark.parametrize(
    ("prelude", "message"), [("sys.modules['triton'] = None", "extra `gpu`"), ("pass", "NVIDIA GPU")]
)
def test_a_missing_extra_or_gpu_is_rejected_before_reading(prelude, message):
    planted.write_topic_corpus(Path("corpus.txt"), count=20)
    program = f"import sys; {prelude}; from w2vcli.cli import main; main()"
    result = run_python("-c", program, "train", "corpus.txt", "--engine", "gpu", CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert message in line
    assert not Path("w2v-model/vocab.tsv").exists()


@pytest.mark.parametrize("length", [3, 300_000])
def test_a_device_corpus_matches_the_file_and_a_large_one_is_not_uploaded(length, monkeypatch):
    np.random.default_rng(1).integers(END_OF_RECORD, 9, length, np.int32).tofile("ids")
    corpus, engine = EncodedCorpus(Path("ids"), length, np.ones(9, int)), make_engine(np.ones(9, int), epochs=2)
    device_schedule, file_schedule = (
        Schedule(source, engine.settings, engine.chunk_tokens) for source in (engine.stage_corpus(corpus), corpus)
    )
    for number in range(file_schedule.chunk_count):
        np.testing.assert_array_equal(
            device_schedule.read_chunk(number).ids.cpu(), file_schedule.read_chunk(number).ids
        )
    gpu = engine_module.get_device()._replace(free_bytes=engine.launch.chunk_bytes + 4 * length)
    monkeypatch.setattr(engine_module, "get_device", lambda: gpu)
    assert engine.stage_corpus(corpus) is corpus


@pytest.mark.skipif(not find_spec("tensorflow"), reason="needs TensorFlow")
def test_the_engine_loads_after_tensorflow():
    result = run_python("-c", "import tensorflow, w2vcli.engines.gpu")
    assert result.returncode == 0, result.stderr


def test_weights_too_large_for_the_gpu_are_rejected(monkeypatch):
    gpu = engine_module.get_device()._replace(name="small GPU", free_bytes=8e9)
    monkeypatch.setattr(engine_module, "get_device", lambda: gpu)
    with pytest.raises(w2vcli.W2VError, match=r"needs 9\.8 GB on the GPU, and the small GPU has 8\.0 GB free"):
        GpuEngine(make_config(np.ones(300_000, int), dim=4096))


@pytest.mark.parametrize(("name", "limit"), LIMITS.items())
def test_an_option_over_its_limit_is_named_in_the_error(w2v, name, limit):
    planted.write_topic_corpus(Path("corpus.txt"), count=20)
    assert f"--{name} up to {limit}" in w2v(f"train corpus.txt --engine gpu --{name} {limit + 1}", status=2).stderr


@needs_gpu
@pytest.mark.parametrize("objective", planted.OBJECTIVES, ids=str)
@pytest.mark.parametrize("count", [1500, 100_000])
def test_a_gpu_reaches_the_loss_of_the_cpu(objective, count):
    planted.write_topic_corpus(Path("corpus.txt"), count=count)
    cpu, gpu = (w2vcli.train("corpus.txt", name, engine=name, sample=0, **objective) for name in ("cpu", "gpu"))
    assert gpu.loss[-1] == pytest.approx(cpu.loss[-1], rel=0.1)
    assert planted.compute_topic_purity(Path("gpu")) > 0.95
