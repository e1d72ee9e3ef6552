"""Chunks, subsampling, windows and negatives: the engines' input, and the kernel's samples."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.engines.kernel_steps import run_kernel
from w2vcli import W2VError
from w2vcli.config.settings import resolve_settings
from w2vcli.corpus.encoded import END_OF_RECORD, EncodedCorpus
from w2vcli.training.chunks import Schedule
from w2vcli.training.sampling import Sampling


def write_encoded_corpus(ids):
    ids = np.array(ids, np.int32)
    ids.tofile("ids")
    return EncodedCorpus(Path("ids"), len(ids), np.bincount(ids[ids != END_OF_RECORD]))


def record_kernel_samples(run_settings, ids, word_count, **options):
    zeros = np.zeros((word_count, run_settings.dim), np.float32)
    return run_kernel(run_settings, ids, zeros, zeros, 0.0, **options)[3]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(1, 150), min_size=1, max_size=6), st.integers(20, 400), st.integers(0, 99))
def test_every_token_is_a_centre_once_an_epoch_with_its_whole_window(lengths, chunk_tokens, seed):
    records = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    run_settings = resolve_settings({"window": 1, "sample": 0, "epochs": 2, "dim": 1, "seed": seed})
    schedule = Schedule(
        write_encoded_corpus([word for record in records for word in (*record, END_OF_RECORD)]),
        run_settings,
        chunk_tokens,
    )
    actual = Counter()
    for chunk in map(schedule.read_chunk, range(schedule.chunk_count)):
        if (chunk.ids != END_OF_RECORD).any():
            steps = record_kernel_samples(run_settings, chunk.ids, sum(lengths), margin=chunk.margin)
            actual.update((centre, *window) for examples, *_ in steps for centre, window in examples)
    expected = [
        (centre, *(neighbour for neighbour in (centre - 1, centre + 1) if neighbour in record))
        for record in records
        if len(record) > 1
        for centre in record
    ]
    assert actual == Counter(expected * 2)


def test_effective_window_sizes_are_uniform():
    steps = record_kernel_samples(
        resolve_settings({"window": 4, "sample": 0, "dim": 1}), np.arange(40_000)[None], 40_000
    )
    sizes = Counter(len(window) for examples, *_ in steps for _, window in examples)
    assert [sizes[size] / 40_000 for size in (2, 4, 6, 8)] == pytest.approx([0.25] * 4, abs=0.02)


def test_the_kernel_subsamples_and_draws_negatives_in_the_stated_proportions():
    frequencies = np.array([0.7, 0.25, 0.04, 0.01])
    ids = np.random.default_rng(0).choice(4, (1, 400_000), p=frequencies)
    steps = record_kernel_samples(resolve_settings({"sample": 0.01, "dim": 1, "neg": 32}), ids, 4)
    keep_rates = np.bincount([centre for examples, *_ in steps for centre, _ in examples]) / np.bincount(ids[0])
    assert keep_rates == pytest.approx(np.minimum(1, np.sqrt(0.01 / frequencies) + 0.01 / frequencies), abs=0.01)
    negative_counts = np.bincount([word for _, negatives, _ in steps for word in negatives])
    assert negative_counts / negative_counts.sum() == pytest.approx(
        frequencies**0.75 / (frequencies**0.75).sum(), abs=0.01
    )


@settings(max_examples=300)
@given(
    st.lists(st.integers(0, 5) | st.integers(0, 2**40), min_size=1, max_size=30).filter(any),
    st.sampled_from([-1, 0, 0.75, 1]),
)
def test_the_alias_table_encodes_the_negative_distribution(counts, exponent):
    table = Sampling(np.array(counts), resolve_settings({"noise_exponent": exponent})).alias_table
    acceptance = table[:, 0] / (2**32 - 1)
    probabilities = (acceptance + np.bincount(table[:, 1].astype(int), 1 - acceptance, len(counts))) / len(counts)
    weights = np.array([count and count**exponent for count in counts])
    assert probabilities == pytest.approx(weights / weights.sum(), abs=1e-8)


def test_offsets_and_counts_beyond_32_bits():
    length, tail = 2**32 + 1000, [1, 0, 1, END_OF_RECORD]
    with open("ids", "wb") as file:  # a sparse file: the rest reads as word 0
        file.seek(4 * (length - len(tail)))
        file.write(np.array(tail, np.int32).tobytes())
    corpus = EncodedCorpus(Path("ids"), length, np.array([length - 3, 2]))
    assert corpus.read([length - 5], 7).tolist() == [[0, *tail, END_OF_RECORD, END_OF_RECORD]]
    schedule = Schedule(corpus, resolve_settings({}), 2**16)
    assert schedule.chunk_count > corpus.tokens * 5 / 2**16
    assert (schedule.read_chunk(schedule.chunk_count - 1).ids == 0).mean() > 0.9


@pytest.mark.parametrize("ids", [[0, 7, END_OF_RECORD], [0, -2, END_OF_RECORD], [0]])
def test_a_damaged_cache_never_reaches_a_kernel(ids):
    np.array(ids, np.int32).tofile("ids")
    with pytest.raises(W2VError, match="damaged"):
        EncodedCorpus(Path("ids"), 3, np.array([1, 1])).read([0], 3)
