"""Replace a step's scores with gradients, in place, and return the loss.

A gradient here is that of the log-likelihood with respect to a score, so updates are added.
"""

from numpy import float32

from w2vcli.engines.cpu.layout import GROUP_SIZE, MIN_UPDATED_NEGATIVES, ThreadState
from w2vcli.engines.cpu.steps import Step
from w2vcli.jit.build import compile_inline
from w2vcli.jit.pointers import Floats
from w2vcli.jit.simd import (
    Vector,
    broadcast_quad,
    exp,
    load,
    load_expanded,
    log,
    minimum,
    splat,
    store,
    sum_lanes,
    sum_quads,
    sum_within_quads,
)
from w2vcli.jit.target import LANES


@compile_inline
def compute_softmax_gradients(thread: ThreadState) -> float:
    """Sampled softmax over each example's target and the negatives."""
    scratch, one = thread.scratch, splat(GROUP_SIZE, 1.0)
    positive_scores, odds_sum = broadcast_quad(load(GROUP_SIZE, scratch.positive_gradients, 0)), splat(LANES, 0.0)
    for offset in range(0, GROUP_SIZE * thread.negative_count, LANES):
        odds = load(LANES, scratch.negative_weights, offset) * exp(
            load(LANES, scratch.negative_gradients, offset) - positive_scores
        )
        store(scratch.negative_gradients, offset, odds)
        odds_sum = odds_sum + odds
    odds_against = sum_quads(odds_sum)
    normalizer = broadcast_quad(splat(GROUP_SIZE, -1.0) / (one + odds_against))
    for offset in range(0, GROUP_SIZE * thread.negative_count, LANES):
        store(scratch.negative_gradients, offset, normalizer * load(LANES, scratch.negative_gradients, offset))
    store(scratch.positive_gradients, 0, odds_against / (one + odds_against))
    return sum_lanes(log(one + odds_against))


@compile_inline
def compute_sigmoid_gradients(thread: ThreadState, step: Step) -> float:
    """Negative sampling: an independent logistic loss for each target and each negative."""
    scratch = thread.scratch
    positive_weights, positive_count = (
        (scratch.window_mask, step.span_length) if thread.is_skipgram else (scratch.centre_weights, 1)
    )
    loss = compute_logistic_gradients(scratch.negative_gradients, scratch.negative_weights, thread.negative_count, -1.0)
    return sum_lanes(
        loss + compute_logistic_gradients(scratch.positive_gradients, positive_weights, positive_count, 1.0)
    )


@compile_inline
def compute_logistic_gradients(scores: Floats, weights: Floats, word_count: int, sign: float) -> Vector:
    """Overwrite `scores` with weighted gradients and return the loss per lane. `sign` is 1 for targets, -1 for
    negatives.
    """
    one, loss = splat(LANES, 1.0), splat(LANES, 0.0)
    for offset in range(0, GROUP_SIZE * word_count, LANES):
        store(scores, offset, exp(splat(LANES, -sign) * load(LANES, scores, offset)))
    for offset in range(0, GROUP_SIZE * word_count, LANES):  # one loop would have more constants than registers
        odds_against, weight = load(LANES, scores, offset), load(LANES, weights, offset)
        store(scores, offset, splat(LANES, sign) * weight * odds_against / (one + odds_against))
        loss = loss + weight * log(one + odds_against)
    return loss


@compile_inline
def select_negatives(thread: ThreadState, step: Step) -> int:
    """Fill `selected_rows`, `selected_gradients` and `negative_updates`, and return the number of selected negatives.

    Most negatives have a tiny gradient. One below `threshold` is selected with probability `gradient / threshold`, and
    its gradient is divided by that probability (importance sampling). The expected update is unchanged, for about half
    the work. Skip-gram selects all: its negatives weigh more, and the added variance lowers analogy accuracy.
    """
    scratch, selected_count = thread.scratch, 0
    if thread.negative_count > MIN_UPDATED_NEGATIVES and not thread.is_skipgram:
        gradients = splat(LANES, 0.0)
        for offset in range(0, GROUP_SIZE * thread.negative_count, LANES):
            gradients = gradients + load(LANES, scratch.negative_gradients, offset)
        threshold = splat(LANES, sum_lanes(gradients) / float32(max(MIN_UPDATED_NEGATIVES, thread.negative_count // 2)))
        for offset in range(0, GROUP_SIZE * thread.negative_count, LANES):
            gradients = load(LANES, scratch.negative_gradients, offset)
            probability = minimum(sum_within_quads(gradients) / threshold, splat(LANES, 1.0))
            store(scratch.negative_gradients, offset, gradients / probability)
            store(scratch.is_selected, offset, load_expanded(step.uniform_samples, offset // GROUP_SIZE) < probability)
    for k in range(thread.negative_count):
        gradients = load(GROUP_SIZE, scratch.negative_gradients, GROUP_SIZE * k)
        store(scratch.selected_gradients, GROUP_SIZE * selected_count, gradients)
        store(
            scratch.negative_updates,
            GROUP_SIZE * selected_count,
            splat(GROUP_SIZE, step.negatives.rates[k]) * gradients,
        )
        scratch.selected_rows[selected_count] = step.negatives.rows[k]
        selected_count += scratch.is_selected[GROUP_SIZE * k] > 0
    return selected_count
