"""Dual coordinate descent for logistic regression (Yu, Huang and Lin, 2011), with one label in each SIMD lane."""

from w2vcli.evaluation.logistic_regression import BLOCK_LABELS
from w2vcli.jit.pointers import Floats, Ints, Longs
from w2vcli.jit.simd import exp, fma, load, splat, store

_NEWTON_STEPS = 5


def run_epoch(
    offsets: Longs,
    columns: Ints,
    values: Floats,
    squared_norms: Floats,
    signs: Floats,
    order: Longs,
    logits: Floats,
    gradients: Floats,
    weights: Floats,
    record_count: int,
    cost: float,
) -> None:
    """Minimise the dual objective along each record's variables in turn, in the given `order`.

    The features are a CSR matrix. `signs` (1 or -1), `logits` and `gradients` are (record_count, BLOCK_LABELS), and
    `weights` is (feature_count, BLOCK_LABELS). A dual variable is `cost * sigmoid(logit)`. `gradients` receives the
    derivative of the objective by each variable before its step.
    """
    zero, one, costs = splat(BLOCK_LABELS, 0.0), splat(BLOCK_LABELS, 1.0), splat(BLOCK_LABELS, cost)
    for index in range(record_count):
        record, scores = order[index], zero
        for entry in range(offsets[record], offsets[record + 1]):
            row = load(BLOCK_LABELS, weights, columns[entry] * BLOCK_LABELS)
            scores = fma(splat(BLOCK_LABELS, values[entry]), row, scores)
        sign, logit = (
            load(BLOCK_LABELS, signs, record * BLOCK_LABELS),
            load(BLOCK_LABELS, logits, record * BLOCK_LABELS),
        )
        margin, previous = sign * scores, one / (one + exp(zero - logit))
        store(gradients, record * BLOCK_LABELS, logit + margin)
        # Newton's method converges monotonically from the sigmoid's inflection point, and may cycle from elsewhere.
        logit, sigmoid, curvature = zero, splat(BLOCK_LABELS, 0.5), splat(BLOCK_LABELS, cost * squared_norms[record])
        for _ in range(_NEWTON_STEPS):
            gradient = fma(curvature, sigmoid - previous, logit + margin)
            logit = logit - gradient / fma(curvature * sigmoid, one - sigmoid, one)
            sigmoid = one / (one + exp(zero - logit))
        store(logits, record * BLOCK_LABELS, logit)
        step = sign * costs * (sigmoid - previous)
        for entry in range(offsets[record], offsets[record + 1]):
            start = columns[entry] * BLOCK_LABELS
            store(weights, start, fma(splat(BLOCK_LABELS, values[entry]), step, load(BLOCK_LABELS, weights, start)))
