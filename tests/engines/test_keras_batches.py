import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2vcli.config.settings import resolve_settings
from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.engines.keras.batches import Batcher
from w2vcli.training.chunks import Chunk
from w2vcli.training.sampling import Sampling


def make_batcher(counts, records=10, **settings):
    return Batcher(
        Sampling(np.asarray(counts), resolve_settings({"engine": "keras", **settings})), int(np.sum(counts)), records
    )


def read_examples(batcher, ids, margin=0):
    """Each example's centre word and window."""
    batches = batcher.make_batches(Chunk(np.array(ids, np.int32), margin, 1, 0.1, 0.1))
    assert {name: part.shape[1:] for name, part in batches.items()} == batcher.layout.shapes
    window = batches["window"]
    return [
        (
            batches["centres"][step, run, position],
            batches["words"][step, run, position + window[step, run, position].nonzero()[0]],
        )
        for step, run, position in np.argwhere(window.any(axis=-1))
    ]


@given(
    preset=st.sampled_from([None, "classic"]),
    window=st.integers(1, 7),
    size=st.sampled_from([1, 5, 32, 100, 1100]),
    margin=st.integers(0, 9),
    width=st.integers(1, 60),
    ends=st.sampled_from([0, 0.2, 1]),
)
def test_every_centre_word_gets_its_window_once(preset, window, size, margin, width, ends):
    ids = np.arange(3 * (width + 2 * margin)).reshape(3, -1)
    ids[np.random.default_rng(width).random(ids.shape) < ends] = END_OF_RECORD
    expected = {}
    for row in ids:
        for position in range(margin, margin + width):
            context = range(max(0, position - window), min(len(row), position + window + 1))
            context_words = [
                row[i]
                for i in context
                if i != position and END_OF_RECORD not in row[min(i, position) : max(i, position) + 1]
            ]
            expected |= {row[position]: context_words} if context_words else {}
    batcher = make_batcher([999] * ids.size, preset=preset, window=window, batch_size=size, sample=0, fixed_window=True)
    assert 0.9 * size <= batcher.layout.example_count <= size
    assert sorted((centre, list(context)) for centre, context in read_examples(batcher, ids, margin)) == sorted(
        expected.items()
    )


def test_windows_shrink_at_random():
    examples = read_examples(make_batcher([1] * 5000, sample=0), [range(5000)])
    sizes = np.bincount([len(window) for _, window in examples])[2::2]
    assert sizes == pytest.approx([1000] * 5, rel=0.12)


def test_classic_subsampling_drops_only_centre_words():
    def measure_frequent_fraction(**settings):
        examples = read_examples(make_batcher([10**6, 1], sample=1e-4, **settings), [[0, 1] * 2000])
        return np.mean([centre == 0 for centre, _ in examples]), np.mean(np.hstack([w for _, w in examples]) == 0)

    assert measure_frequent_fraction() == pytest.approx((0.01, 0.01), abs=0.01)
    assert measure_frequent_fraction(preset="classic") == pytest.approx((0.01, 0.6), abs=0.01)


@pytest.mark.parametrize(("preset", "probabilities"), [(None, [27 / 36, 8 / 36, 1 / 36]), ("classic", [1 / 3] * 3)])
def test_negatives_follow_the_exponent(preset, probabilities):
    batcher = make_batcher([81_000, 16_000, 1000], preset=preset, sample=0)
    noise = batcher.make_batches(Chunk(np.zeros((1, 40_000), np.int32), 0, 1, 0.1, 0.1))["noise"]
    assert np.bincount(noise.ravel()) / noise.size == pytest.approx(probabilities, abs=0.01)


def test_classic_batches_are_the_recipes():
    def get_layout(records, **settings):
        return make_batcher([50_000] * 2, records, preset="classic", sample=0, **settings).layout

    assert (
        get_layout(10_000).example_count,
        get_layout(10).example_count,
        get_layout(10, arch="skipgram").example_count,
    ) == (
        200,
        4096,
        512,
    )
    assert get_layout(10_000).shapes["noise"] == (200, 1, 16)


@pytest.mark.parametrize("workers", [1, 2, 4])
@pytest.mark.parametrize(
    ("tokens", "rate", "max_examples"), [(10**9, 0.06, 4096), (10**9, 0.096, 1600), (10**5, 0.06, 1024)]
)
def test_all_workers_together_respect_the_staleness_limit(workers, tokens, rate, max_examples):
    """On real text, 4,096 stale examples diverge at 0.096, and 8,192 nearly do at 0.06."""
    settings = resolve_settings({"engine": "keras", "lr": rate, "sample": 0})
    layout = Batcher(Sampling(np.full(1000, tokens // 1000), settings), tokens, 10, workers).layout
    assert max_examples / 3 < workers * layout.example_count <= max_examples
