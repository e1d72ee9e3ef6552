"""Allocate one thread's `ThreadState` as NumPy arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.settings import Settings
from w2vcli.engines.cpu.layout import (
    GROUP_SIZE,
    NEGATIVE_LIFETIME,
    PREFETCH_STEPS,
    UNIFORM_SAMPLE_COUNT,
    WINDOW_PADDING,
    Group,
    MatrixView,
    RowRefs,
    SampleBuffers,
    Scratch,
    ThreadState,
)
from w2vcli.engines.cpu.sizes import compute_merge_periods
from w2vcli.jit.arrays import allocate_aligned
from w2vcli.jit.target import LANES
from w2vcli.model.weights import Floats
from w2vcli.training.engine import EngineConfig

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def allocate_thread_state(
    config: EngineConfig,
    matrices: Sequence[Floats],
    rates: Sequence[Floats],
    segment_count: int,
    segment_length: int,
    is_private: bool,
) -> ThreadState:
    """Return a thread's state for chunks of shape (segment_count, segment_length)."""
    settings, width = config.settings, matrices[0].shape[1]
    inputs, outputs = map(
        _create_matrix_view, matrices, rates, compute_merge_periods(config), [settings.neg] * 2, strict=True
    )
    if is_private:  # pages that are never written use no memory
        inputs, outputs = (_make_private(matrix) for matrix in (inputs, outputs))
    return ThreadState(
        is_skipgram=settings.is_skipgram,
        is_softmax=settings.loss == "softmax",
        is_private=is_private,
        word_count=config.word_count,
        width=width,
        window=settings.window,
        negative_count=settings.neg,
        inputs=inputs,
        outputs=outputs,
        samples=_allocate_sample_buffers(config, segment_count, segment_length),
        scratch=_allocate_scratch(settings, width),
        totals=np.zeros(3),
    )


def merge_all_rows(matrix: MatrixView) -> None:
    """Add one thread's changes to the shared rows, and refresh its copies."""
    if not matrix.copied_row_count:
        return
    shared = matrix.shared[: matrix.copied_row_count]
    shared += matrix.copies - matrix.last_merged
    matrix.copies[:] = shared
    matrix.last_merged[:] = matrix.copies


def _create_matrix_view(
    shared: Floats, rates: Floats, merge_periods: NDArray[np.int32], negative_count: int
) -> MatrixView:
    copies, last_merged = allocate_aligned(2, len(merge_periods), shared.shape[1])
    copies[:] = shared[: len(merge_periods)]
    last_merged[:] = copies
    due_rows, merge_periods = np.zeros(2 * GROUP_SIZE + negative_count, np.int32), np.append(merge_periods, np.int32(1))
    return MatrixView(
        shared,
        rates,
        _find_constant_tail(rates),
        len(copies),
        copies,
        last_merged,
        merge_periods,
        merge_periods.copy(),
        due_rows,
        np.zeros(1, np.int32),
    )


def _make_private(matrix: MatrixView) -> MatrixView:
    word_count, width = matrix.shared.shape
    due_rows, local_indices = np.zeros((2, word_count + 1), np.int32)
    return matrix._replace(
        copies=allocate_aligned(word_count + 1, width), due_rows=due_rows, local_indices=local_indices
    )


def _allocate_sample_buffers(config: EngineConfig, segment_count: int, segment_length: int) -> SampleBuffers:
    settings, sampling = config.settings, config.sampling
    max_tokens = segment_count * segment_length + 3 * (settings.window + WINDOW_PADDING)
    max_groups = segment_count * (segment_length // GROUP_SIZE + 1) + PREFETCH_STEPS
    return SampleBuffers(
        keep_thresholds=sampling.keep_thresholds,
        last_threshold_index=_find_constant_tail(sampling.keep_thresholds),
        alias_table=sampling.alias_table,
        uniform_samples=(np.arange(1, UNIFORM_SAMPLE_COUNT + settings.neg + LANES) * _GOLDEN_RATIO % 1).astype(
            np.float32
        ),
        words=np.zeros(max_tokens, np.int32),
        record_ids=np.zeros(max_tokens, np.float32),
        groups=np.zeros((max_groups, 2), np.int32),
        steps=np.zeros((max_groups, len(Group._fields)), np.int64),
        negatives=_allocate_row_refs((max_groups // NEGATIVE_LIFETIME + 2) * settings.neg + LANES + 1),
    )


def _allocate_scratch(settings: Settings, width: int) -> Scratch:
    row_count = max(GROUP_SIZE + 2 * settings.window, settings.neg) + LANES
    scratch = Scratch(
        _allocate_row_refs(GROUP_SIZE),
        _allocate_row_refs(row_count),
        np.zeros(row_count, np.uint64),
        np.zeros(row_count + GROUP_SIZE, np.uint64),
        allocate_aligned(GROUP_SIZE, width),
        *(allocate_aligned(row_count, GROUP_SIZE) for _ in Scratch._fields[Scratch._fields.index("offsets") :]),
    )
    scratch.offsets[:] = np.arange(row_count)[:, None] - np.arange(GROUP_SIZE)
    scratch.negative_mask[: settings.neg] = scratch.is_selected[:] = 1
    return scratch


def _allocate_row_refs(count: int) -> RowRefs:
    return RowRefs(np.zeros(count, np.int32), np.zeros(count, np.uint64), np.zeros(count, np.float32))


def _find_constant_tail(values: NDArray[Any]) -> int:
    """Return the first index from which all `values` are equal."""
    return int(np.flatnonzero(values != values[-1]).max(initial=-1)) + 1
