"""How a run is partitioned on the CPU: chunk size, worker count, and the rows that each worker copies."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from w2vcli.engines.cpu.layout import GROUP_SIZE, NEGATIVE_LIFETIME
from w2vcli.training.engine import EngineConfig

_EXAMPLES_PER_NEGATIVE = GROUP_SIZE * NEGATIVE_LIFETIME
_PREFERRED_MIN_CHUNK_TOKENS, _MAX_CHUNK_TOKENS, _MAX_CHUNK_MULTIPLICATIONS = 2**13, 2**18, 2**30
_TARGET_CHUNK_COUNT, _MIN_CHUNKS_PER_WORKER = 256, 8
_MAX_COPIED_ROWS = {1: 0, 2: 8192}  # by thread count; copying more rows saves time only at a long merge period
_MAX_COPIED_BYTES = 2**22
_MIN_MERGES_PER_RUN = 12  # with fewer, each thread would learn the whole row, and their changes would add up
_MIN_MERGE_PERIODS = {2: 24, 3: 4, 4: 2}  # by thread count; with more, delaying a rare row's update lowers quality


def compute_chunk_tokens(config: EngineConfig) -> int:
    """Return the chunk size. It ignores the thread count, so a run resumes at the same position on any machine."""
    settings = config.settings
    max_tokens = min(_MAX_CHUNK_TOKENS, _MAX_CHUNK_MULTIPLICATIONS // (settings.dim * (settings.neg + settings.window)))
    return max(
        256,
        min(max_tokens, max(_PREFERRED_MIN_CHUNK_TOKENS, config.token_count * settings.epochs // _TARGET_CHUNK_COUNT)),
    )


def count_stale_examples(config: EngineConfig) -> int:
    return min(config.sampling.get_max_stale_examples(config.token_count), 512 * max(2, config.threads))


def count_workers(config: EngineConfig) -> int:
    """Return the worker count. Each needs several chunks: the rate and weight decay change only between chunks."""
    chunk_count = config.settings.epochs * math.ceil(config.token_count / compute_chunk_tokens(config))
    return max(
        1,
        min(
            config.threads,
            count_stale_examples(config) // _EXAMPLES_PER_NEGATIVE,
            chunk_count // _MIN_CHUNKS_PER_WORKER,
        ),
    )


def compute_merge_periods(config: EngineConfig) -> Iterator[NDArray[np.int32]]:
    """For each matrix, yield the uses between merges of its leading rows.

    Rows that would be due after every use, or only a few times in the run, are not copied.
    """
    worker_count = count_workers(config)
    max_rows = min(_MAX_COPIED_ROWS.get(worker_count, 1024), _MAX_COPIED_BYTES // (4 * config.settings.dim))
    examples_per_thread = count_stale_examples(config) / worker_count
    run_examples_per_thread = config.token_count * config.sampling.kept_fraction * config.settings.epochs / worker_count
    centre_frequencies = config.sampling.subsampled_frequencies[:max_rows]
    negative_frequencies = (
        config.sampling.negative_distribution[:max_rows] * config.settings.neg / _EXAMPLES_PER_NEGATIVE
    )
    for frequencies in centre_frequencies, centre_frequencies + negative_frequencies:
        merge_periods = (
            np.maximum(examples_per_thread * frequencies, _MIN_MERGE_PERIODS.get(worker_count, 1))
            .round()
            .astype(np.int32)
        )
        merge_counts = run_examples_per_thread * frequencies / merge_periods
        yield merge_periods[: np.count_nonzero((merge_periods > 1) & (merge_counts >= _MIN_MERGES_PER_RUN))]
