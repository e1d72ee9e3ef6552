"""Set up a step: its words, their rows and learning rates, and the masks of each example."""

from typing import NamedTuple

from w2vcli.engines.cpu.layout import GROUP_SIZE, Group, MatrixView, RowRefs, ThreadState
from w2vcli.engines.cpu.local_rows import copy_new_rows, get_row
from w2vcli.engines.cpu.sampling import get_first_negative_index
from w2vcli.jit.build import compile_inline
from w2vcli.jit.pointers import Floats, Ints
from w2vcli.jit.simd import (
    Vector,
    broadcast_quad,
    contains_int32,
    get_lane_indices,
    load,
    load_expanded,
    offset_pointer,
    splat,
    store,
    sum_quads,
)
from w2vcli.jit.target import LANES


class Step(NamedTuple):
    centres: RowRefs
    span: RowRefs  # the centres, and their context on both sides
    span_length: int
    negatives: RowRefs
    expiring_count: int  # negatives that no later step uses
    context_sizes: Vector  # per example
    target_counts: Vector
    uniform_samples: Floats


@compile_inline
def resolve_chunk_rows(thread: ThreadState, token_count: int, sampled_negative_count: int, rate: float) -> None:
    """Do the row lookups that are needed only once per chunk."""
    words, negatives = thread.samples.words, thread.samples.negatives
    if thread.is_private:
        copy_new_rows(thread, thread.inputs, words, token_count)
        copy_new_rows(thread, thread.outputs, words, token_count)
        copy_new_rows(thread, thread.outputs, negatives.words, sampled_negative_count)
    resolve_rows(thread, thread.outputs, negatives.words, sampled_negative_count, rate, negatives)


@compile_inline
def begin_step(
    thread: ThreadState, step_index: int, input_rate: float, output_rate: float, negative_weight: float
) -> Step:
    samples, scratch, group = thread.samples, thread.scratch, thread.samples.steps[step_index]
    centre_words = offset_pointer(samples.words, group.centre)
    span_words = offset_pointer(samples.words, group.centre - group.window_size)
    span_length, first_negative = GROUP_SIZE + 2 * group.window_size, get_first_negative_index(thread, step_index)
    if thread.is_skipgram:
        centres = resolve_rows(thread, thread.inputs, centre_words, GROUP_SIZE, input_rate, scratch.centres)
        span = resolve_rows(thread, thread.outputs, span_words, span_length, output_rate, scratch.span)
    else:
        centres = resolve_rows(thread, thread.outputs, centre_words, GROUP_SIZE, output_rate, scratch.centres)
        span = resolve_rows(thread, thread.inputs, span_words, span_length, input_rate, scratch.span)
    words, rows, rates = samples.negatives
    negatives = RowRefs(
        offset_pointer(words, first_negative),
        offset_pointer(rows, first_negative),
        offset_pointer(rates, first_negative),
    )
    context_sizes = fill_window_mask(thread, group)
    target_counts = context_sizes if thread.is_skipgram else splat(GROUP_SIZE, 0.0) < context_sizes
    expiring_count = get_first_negative_index(thread, step_index + 1) - first_negative
    step = Step(
        centres,
        span,
        span_length,
        negatives,
        expiring_count,
        context_sizes,
        target_counts,
        offset_pointer(samples.uniform_samples, group.sample_offset),
    )
    fill_loss_weights(thread, step, negative_weight)
    return step


@compile_inline
def resolve_rows(
    thread: ThreadState, matrix: MatrixView, words: Ints, count: int, rate: float, out: RowRefs
) -> RowRefs:
    """Write the row pointers and learning rates of `words` to the arrays of `out`, and return them with `words`."""
    for i in range(count):
        out.rows[i] = get_row(thread, matrix, words[i])
        out.rates[i] = rate * matrix.rates[min(words[i], matrix.last_rate_index)]
    return RowRefs(words, out.rows, out.rates)


@compile_inline
def fill_window_mask(thread: ThreadState, group: Group) -> Vector:
    """Fill `scratch.window_mask`, and return each example's context size. No window crosses a record boundary."""
    scratch = thread.scratch
    record_ids = offset_pointer(thread.samples.record_ids, group.centre)
    zero = splat(LANES, 0.0)
    is_example = broadcast_quad(get_lane_indices() < splat(GROUP_SIZE, group.size))
    centre_record_ids = broadcast_quad(load(GROUP_SIZE, record_ids, 0))
    context_sizes, squared_distance_limit = zero, splat(LANES, group.window_size * group.window_size + 1)
    for offset in range(0, GROUP_SIZE * (GROUP_SIZE + 2 * thread.window), LANES):
        distance = load(LANES, scratch.offsets, offset) - splat(LANES, group.window_size)
        is_in_window = (zero < distance * distance) * (distance * distance < squared_distance_limit)
        mask = (
            is_example
            * is_in_window
            * (centre_record_ids == load_expanded(record_ids, offset // GROUP_SIZE - group.window_size))
        )
        store(scratch.window_mask, offset, mask)
        context_sizes = context_sizes + mask
    return sum_quads(context_sizes)


@compile_inline
def fill_loss_weights(thread: ThreadState, step: Step, negative_weight: float) -> None:
    """A negative weighs `negative_weight` per target of an example, or 0 if it is one of those targets."""
    scratch, weights = thread.scratch, broadcast_quad(splat(GROUP_SIZE, negative_weight) * step.target_counts)
    store(scratch.centre_weights, 0, step.target_counts)
    for offset in range(0, GROUP_SIZE * thread.negative_count, LANES):
        store(scratch.negative_weights, offset, weights * load(LANES, scratch.negative_mask, offset))
    words, count = (step.span.words, step.span_length) if thread.is_skipgram else (step.centres.words, GROUP_SIZE)
    for first in range(0, thread.negative_count, LANES):
        for j in range(count):
            if not contains_int32(step.negatives.words, first, words[j]):
                continue
            is_target = (
                load(GROUP_SIZE, scratch.window_mask, GROUP_SIZE * j)
                if thread.is_skipgram
                else get_lane_indices() == splat(GROUP_SIZE, j)
            )
            for k in range(first, min(thread.negative_count, first + LANES)):
                keep_mask = splat(GROUP_SIZE, 1.0) - splat(GROUP_SIZE, step.negatives.words[k] == words[j]) * is_target
                store(
                    scratch.negative_weights,
                    GROUP_SIZE * k,
                    keep_mask * load(GROUP_SIZE, scratch.negative_weights, GROUP_SIZE * k),
                )
