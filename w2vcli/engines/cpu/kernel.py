"""Train on a chunk, one step at a time: gather, score, gradients, update. A step does all its reads before its writes.

A step's examples are a group of four adjacent centre words. CBOW averages the input rows of each context window and
predicts the centre; skip-gram takes the centre's input row and predicts the context. The four windows overlap, and
their union is the step's span. Each row of the span is visited once, with four weights. All of it fits the L1 cache.
"""

from typing import Annotated, Any

from numpy import uint64

from w2vcli.engines.cpu.gradients import compute_sigmoid_gradients, compute_softmax_gradients, select_negatives
from w2vcli.engines.cpu.layout import GROUP_SIZE, ThreadState
from w2vcli.engines.cpu.local_rows import count_row_uses, merge_due_rows
from w2vcli.engines.cpu.prefetch import prefetch_centres, prefetch_negatives, prefetch_span, schedule_prefetch
from w2vcli.engines.cpu.rows import (
    accumulate_paired_rows,
    accumulate_rows,
    compute_dots,
    compute_paired_dots,
    load_rows,
    make_zero_blocks,
    scatter_add,
    scatter_add_paired,
    store_rows,
)
from w2vcli.engines.cpu.sampling import sample_chunk
from w2vcli.engines.cpu.steps import Step, begin_step, resolve_chunk_rows
from w2vcli.jit.build import compile_inline, disable_loop_unrolling
from w2vcli.jit.pointers import Floats, Ints
from w2vcli.jit.simd import broadcast_quad, load, load_expanded, splat, store, sum_lanes
from w2vcli.jit.target import BLOCK_COLUMNS, LANES

PAIR_COLUMNS = 2 * LANES
"""Columns left after the last full block are processed two registers at a time, and then one."""


@disable_loop_unrolling
def train_chunk(
    thread_pointer: Annotated[Any, ThreadState],
    ids: Ints,
    segment_count: int,
    segment_length: int,
    margin: int,
    seed: int,
    rate: float,
    negative_weight: float,
    input_scale: Floats,
) -> None:
    """Train on `ids` (segment_count, segment_length), and write the metrics to `thread.totals`.

    The `margin` ids at both ends of a segment are context only. The effective input rows are the stored rows times
    `input_scale[0]`, which other threads may lower at any time (weight decay).
    """
    thread = thread_pointer[0]
    token_count, step_count, sampled_negative_count = sample_chunk(
        thread, ids, segment_count, segment_length, margin, uint64(seed)
    )
    resolve_chunk_rows(thread, token_count, sampled_negative_count, rate)
    loss = target_count = 0.0
    for step_index in range(step_count):
        scale = input_scale[0]
        step = begin_step(thread, step_index, rate / scale, rate, negative_weight)
        schedule_prefetch(thread, step_index)

        gather_hidden(thread, step, scale)
        compute_scores(thread, step)
        loss += compute_softmax_gradients(thread) if thread.is_softmax else compute_sigmoid_gradients(thread, step)
        selected_count = select_negatives(thread, step)
        due_input_count = count_row_uses(thread, thread.inputs, step.centres.words, GROUP_SIZE, 0)
        due_output_count = count_row_uses(thread, thread.outputs, step.centres.words, GROUP_SIZE, 0)
        due_output_count = count_row_uses(
            thread, thread.outputs, step.negatives.words, step.expiring_count, due_output_count
        )
        update_rows(thread, step, selected_count)

        merge_due_rows(thread, thread.inputs, due_input_count)
        merge_due_rows(thread, thread.outputs, due_output_count)
        target_count += sum_lanes(step.target_counts)
    thread.totals[0], thread.totals[1], thread.totals[2] = loss, target_count, step_count


@compile_inline
def gather_hidden(thread: ThreadState, step: Step, scale: float) -> None:
    """Fill `scratch.hidden` for each example: the mean context row in CBOW, or the centre's row in skip-gram."""
    scratch = thread.scratch
    if thread.is_skipgram:
        store(scratch.pooling_weights, 0, splat(GROUP_SIZE, scale))
    else:
        mean_weights = broadcast_quad(
            splat(GROUP_SIZE, scale) / (step.context_sizes + (step.context_sizes == splat(GROUP_SIZE, 0.0)))
        )
        for offset in range(0, GROUP_SIZE * step.span_length, LANES):
            store(scratch.pooling_weights, offset, mean_weights * load(LANES, scratch.window_mask, offset))
    blocks_end = thread.width - thread.width % BLOCK_COLUMNS
    for column in range(0, blocks_end, BLOCK_COLUMNS):
        gather_columns(BLOCK_COLUMNS, column, thread, step)
    if thread.width - blocks_end >= PAIR_COLUMNS:
        gather_columns(PAIR_COLUMNS, blocks_end, thread, step)
    if thread.width % PAIR_COLUMNS:
        gather_columns(LANES, thread.width - LANES, thread, step)


@compile_inline
def gather_columns(lanes: int, column: int, thread: ThreadState, step: Step) -> None:
    prefetch_span(lanes, column, thread)
    if thread.is_skipgram:
        hidden = accumulate_paired_rows(
            lanes, column, make_zero_blocks(lanes), thread.scratch.pooling_weights, step.centres.rows
        )
    else:
        hidden = accumulate_rows(
            lanes, column, make_zero_blocks(lanes), thread.scratch.pooling_weights, step.span.rows, step.span_length
        )
    store_rows(column, thread.scratch.hidden, thread.width, hidden)


@compile_inline
def compute_scores(thread: ThreadState, step: Step) -> None:
    """Dot each hidden vector with the output rows of its targets and of the negatives, into the gradient arrays."""
    scratch = thread.scratch
    if thread.is_skipgram:
        compute_dots(scratch.positive_gradients, step.span.rows, step.span_length, scratch.hidden, thread.width)
    else:
        compute_paired_dots(scratch.positive_gradients, step.centres.rows, scratch.hidden, thread.width)
    compute_dots(scratch.negative_gradients, step.negatives.rows, thread.negative_count, scratch.hidden, thread.width)


@compile_inline
def update_rows(thread: ThreadState, step: Step, selected_count: int) -> None:
    """Add the gradient-weighted hidden vectors to the output rows, and the hidden gradients to the input rows.

    As in the original word2vec, each CBOW context row gets the whole gradient of the mean.
    """
    scratch = thread.scratch
    centre_gradients = splat(GROUP_SIZE, 1.0) if thread.is_skipgram else load(GROUP_SIZE, scratch.positive_gradients, 0)
    store(scratch.centre_updates, 0, load(GROUP_SIZE, step.centres.rates, 0) * centre_gradients)
    span_gradients = scratch.positive_gradients if thread.is_skipgram else scratch.window_mask
    for offset in range(0, GROUP_SIZE * step.span_length, LANES):
        store(
            scratch.span_updates,
            offset,
            load_expanded(step.span.rates, offset // GROUP_SIZE) * load(LANES, span_gradients, offset),
        )
    blocks_end = thread.width - thread.width % BLOCK_COLUMNS
    for column in range(0, blocks_end, BLOCK_COLUMNS):
        update_columns(BLOCK_COLUMNS, column, thread, step, selected_count)
    if thread.width - blocks_end >= PAIR_COLUMNS:
        update_columns(PAIR_COLUMNS, blocks_end, thread, step, selected_count)
    if thread.width % PAIR_COLUMNS:
        update_columns(LANES, thread.width - LANES, thread, step, selected_count)


@compile_inline
def update_columns(lanes: int, column: int, thread: ThreadState, step: Step, selected_count: int) -> None:
    """Update one block of columns. A hidden gradient is the gradient-weighted sum of the output rows scored."""
    scratch, centres, span = thread.scratch, step.centres.rows, step.span.rows
    prefetch_centres(lanes, column, thread)
    hidden_gradients = accumulate_rows(
        lanes, column, make_zero_blocks(lanes), scratch.selected_gradients, scratch.selected_rows, selected_count
    )
    if thread.is_skipgram:
        hidden_gradients = accumulate_rows(
            lanes, column, hidden_gradients, scratch.positive_gradients, span, step.span_length
        )
        scatter_add_paired(lanes, column, centres, scratch.centre_updates, hidden_gradients)
        hidden = load_rows(lanes, column, scratch.hidden, thread.width)
        scatter_add(lanes, column, span, step.span_length, scratch.span_updates, hidden)
    else:
        hidden_gradients = accumulate_paired_rows(lanes, column, hidden_gradients, scratch.positive_gradients, centres)
        scatter_add(lanes, column, span, step.span_length, scratch.span_updates, hidden_gradients)
        hidden = load_rows(lanes, column, scratch.hidden, thread.width)
        scatter_add_paired(lanes, column, centres, scratch.centre_updates, hidden)
    prefetch_negatives(lanes, column, thread)
    scatter_add(lanes, column, scratch.selected_rows, selected_count, scratch.negative_updates, hidden)
