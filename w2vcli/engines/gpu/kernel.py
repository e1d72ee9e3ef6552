"""The training kernel: gather a tile's rows, score them, compute the gradients, and update with atomic adds.

A tile has two word lists: its centres, and its spans (the words around each group). CBOW reads the spans' input rows
(the sources) and predicts the centres (the targets); skip-gram swaps the lists. Masks with one row per example select
its sources and targets, so that every sum is a matrix product. Gradients are those of the loss, so updates are
subtracted.
"""

import triton
import triton.language as tl

from w2vcli.engines.gpu.tiles import GROUP_SIZE, GROUPS_PER_TILE, NO_WORD, TILE_SIZE


@triton.jit
def _get_row_pointers(
    matrix: tl.tensor, words: tl.tensor, columns: tl.tensor, DIM: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return pointers to `columns` of the rows of `words`, and the mask of the valid ones."""
    return matrix + words.to(tl.int64)[:, None] * DIM + columns, (words != NO_WORD)[:, None] & (columns < DIM)


@triton.jit
def _gather_rows(matrix: tl.tensor, words: tl.tensor, columns: tl.tensor, DIM: tl.constexpr) -> tl.tensor:
    pointers, mask = _get_row_pointers(matrix, words, columns, DIM)
    # Bypass the L1 cache, which is not coherent across multiprocessors.
    return tl.load(pointers, mask, 0.0, cache_modifier=".cg").to(tl.float16)


@triton.jit
def _scatter_add(
    matrix: tl.tensor, words: tl.tensor, columns: tl.tensor, updates: tl.tensor, DIM: tl.constexpr
) -> None:
    pointers, mask = _get_row_pointers(matrix, words, columns, DIM)
    tl.atomic_add(pointers, updates, mask, sem="relaxed")


@triton.jit
def _matmul(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    """Multiply in float16, for the tensor cores, and accumulate in float32."""
    return tl.dot(left.to(tl.float16), right.to(tl.float16))


@triton.jit
def _load_row_rates(rates: tl.tensor, words: tl.tensor) -> tl.tensor:
    return tl.load(rates + words, words != NO_WORD, 0.0)[:, None]


@triton.jit
def _make_window_mask(extents: tl.tensor, WINDOW: tl.constexpr, SPAN: tl.constexpr) -> tl.tensor:
    """Return a mask (TILE_SIZE, GROUPS_PER_TILE * SPAN) of the span positions in each example's window."""
    lanes = tl.arange(0, TILE_SIZE)[:, None]
    before, after = tl.load(extents + 2 * lanes), tl.load(extents + 2 * lanes + 1)
    offsets = tl.arange(0, GROUPS_PER_TILE * SPAN) - (lanes // GROUP_SIZE * SPAN + WINDOW + lanes % GROUP_SIZE)
    return (offsets >= -before) & (offsets <= after) & (offsets != 0)


@triton.jit
def _compute_softmax_gradients(
    positive_scores: tl.tensor, target_mask: tl.tensor, negative_scores: tl.tensor, negative_mask: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return the gradients of the targets and of the negatives, and each example's loss."""
    positive_score = tl.sum(tl.where(target_mask, positive_scores, 0.0), 1)
    margins = tl.where(negative_mask, negative_scores - positive_score[:, None], float("-inf"))
    max_margin = tl.maximum(tl.max(margins, 1), 0.0)
    odds = tl.exp(margins - max_margin[:, None])
    negative_odds = tl.sum(odds, 1)
    total = negative_odds + tl.exp(-max_margin)
    return (
        tl.where(target_mask, -(negative_odds / total)[:, None], 0.0),
        odds / total[:, None],
        max_margin + tl.log(total),
    )


@triton.jit
def _compute_logistic_gradients(scores: tl.tensor, weights: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return the weighted gradients and each example's loss, for `scores` with the label 0."""
    exp_negative_abs = tl.exp(-tl.abs(scores))
    gradients = tl.where(scores > 0, 1.0, exp_negative_abs) / (1 + exp_negative_abs)
    return weights * gradients, tl.sum(weights * (tl.maximum(scores, 0.0) + tl.log(1 + exp_negative_abs)), 1)


@triton.jit
def _compute_sigmoid_gradients(
    positive_scores: tl.tensor, target_mask: tl.tensor, negative_scores: tl.tensor, negative_weights: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    positive_gradients, positive_loss = _compute_logistic_gradients(-positive_scores, target_mask.to(tl.float32))
    negative_gradients, negative_loss = _compute_logistic_gradients(negative_scores, negative_weights)
    return -positive_gradients, negative_gradients, positive_loss + negative_loss


@triton.jit
def train_tiles(
    inputs: tl.tensor,
    outputs: tl.tensor,
    input_rates: tl.tensor,
    output_rates: tl.tensor,
    centres: tl.tensor,
    extents: tl.tensor,
    spans: tl.tensor,
    negatives: tl.tensor,
    length: tl.tensor,
    totals: tl.tensor,
    first_rate: tl.float32,
    final_rate: tl.float32,
    negative_weight: tl.float32,
    WINDOW: tl.constexpr,
    SPAN: tl.constexpr,
    PADDED_NEG: tl.constexpr,
    DIM: tl.constexpr,
    BLOCK: tl.constexpr,
    SKIPGRAM: tl.constexpr,
    SOFTMAX: tl.constexpr,
) -> None:
    """Train on all tiles, each program on its own sequence of them. Add the loss and target count to `totals`.

    Rows are processed `BLOCK` columns at a time. If `DIM <= BLOCK`, the compiler eliminates the second gather.
    """
    lanes = tl.arange(0, TILE_SIZE)
    loss, target_totals = tl.zeros((TILE_SIZE,), tl.float32), tl.zeros((TILE_SIZE,), tl.int32)
    step_count = tl.cdiv(tl.load(length), TILE_SIZE * tl.num_programs(0))
    for step in range(step_count):
        tile = step * tl.num_programs(0) + tl.program_id(0)
        centre_words = tl.load(centres + tile * TILE_SIZE + lanes)
        span_words = tl.load(spans + tile * GROUPS_PER_TILE * SPAN + tl.arange(0, GROUPS_PER_TILE * SPAN))
        negative_words = tl.load(negatives + tile * PADDED_NEG + tl.arange(0, PADDED_NEG))
        centre_mask = (lanes[:, None] == lanes) & (centre_words != NO_WORD)[:, None]
        window_mask = _make_window_mask(extents + tile * TILE_SIZE * 2, WINDOW, SPAN)
        if SKIPGRAM:
            sources, source_mask, targets, target_mask = centre_words, centre_mask, span_words, window_mask
        else:
            sources, source_mask, targets, target_mask = span_words, window_mask, centre_words, centre_mask
        mean_weights = 1 / tl.maximum(tl.sum(source_mask.to(tl.float32), 1), 1.0)[:, None]
        target_counts = tl.sum(target_mask.to(tl.int32), 1)
        rate = first_rate + (final_rate - first_rate) * step / step_count
        source_rates = rate * _load_row_rates(input_rates, sources)
        target_rates = rate * _load_row_rates(output_rates, targets)
        negative_rates = rate * _load_row_rates(output_rates, negative_words)

        positive_scores = tl.zeros(target_mask.shape, tl.float32)
        negative_scores = tl.zeros((TILE_SIZE, PADDED_NEG), tl.float32)
        for start in range(0, DIM, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            target_rows = _gather_rows(outputs, targets, columns, DIM)
            negative_rows = _gather_rows(outputs, negative_words, columns, DIM)
            hidden = _matmul(source_mask, _gather_rows(inputs, sources, columns, DIM)) * mean_weights
            positive_scores += _matmul(hidden, tl.trans(target_rows))
            negative_scores += _matmul(hidden, tl.trans(negative_rows))

        collisions = _matmul(target_mask, targets[:, None] == negative_words)
        negative_mask = (collisions == 0) & (negative_words != NO_WORD) & (target_counts > 0)[:, None]
        if SOFTMAX:
            positive_gradients, negative_gradients, losses = _compute_softmax_gradients(
                positive_scores, target_mask, negative_scores, negative_mask
            )
        else:
            weights = tl.where(negative_mask, negative_weight * target_counts[:, None], 0.0)
            positive_gradients, negative_gradients, losses = _compute_sigmoid_gradients(
                positive_scores, target_mask, negative_scores, weights
            )
        loss += losses
        target_totals += target_counts

        for start in range(0, DIM, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            target_rows = _gather_rows(outputs, targets, columns, DIM)
            negative_rows = _gather_rows(outputs, negative_words, columns, DIM)
            hidden = _matmul(source_mask, _gather_rows(inputs, sources, columns, DIM)) * mean_weights
            hidden_gradients = _matmul(positive_gradients, target_rows) + _matmul(negative_gradients, negative_rows)
            tl.debug_barrier()  # every warp has read its rows before any changes one
            _scatter_add(
                inputs, sources, columns, -source_rates * _matmul(tl.trans(source_mask), hidden_gradients), DIM
            )
            _scatter_add(outputs, targets, columns, -target_rates * _matmul(tl.trans(positive_gradients), hidden), DIM)
            _scatter_add(
                outputs, negative_words, columns, -negative_rates * _matmul(tl.trans(negative_gradients), hidden), DIM
            )
    tl.atomic_add(totals, tl.sum(loss.to(tl.float64)), sem="relaxed")
    tl.atomic_add(totals + 1, tl.sum(target_totals).to(tl.float64), sem="relaxed")
