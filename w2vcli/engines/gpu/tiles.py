"""Kernels that turn a chunk of ids into tiles of examples: subsampling, windows and negatives."""

import triton
import triton.language as tl

from w2vcli.corpus.encoded import END_OF_RECORD

GROUP_SIZE, GROUPS_PER_TILE = tl.constexpr(4), tl.constexpr(4)
TILE_SIZE = tl.constexpr(GROUP_SIZE.value * GROUPS_PER_TILE.value)
"""Examples that share one draw of negatives. They are groups of adjacent words, from distant regions of the chunk."""

NO_WORD = tl.constexpr(END_OF_RECORD)
"""Ends a record in the token stream, and marks an unused entry of a tile."""

# Independent streams of random numbers from one seed.
_SUBSAMPLING_STREAM, _WINDOW_STREAM, _NEGATIVE_STREAM = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)


@triton.jit
def _draw_random_pair(seed: tl.tensor, stream: tl.constexpr, positions: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return two uniform 32-bit integers for each of `positions`."""
    first, second, _, _ = tl.randint4x(seed, positions.to(tl.int64) * 4 + stream)
    return first, second


@triton.jit
def _scale_to_range(limit: tl.tensor, uniform: tl.tensor) -> tl.tensor:
    return ((uniform.to(tl.int64) * limit) >> 32).to(tl.int32)


@triton.jit
def _sample_keep_mask(
    ids: tl.tensor, keep_thresholds: tl.tensor, seed: tl.tensor, width: tl.tensor, columns: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return `columns` of this program's segment, and 1 for each that is kept. A record boundary is appended."""
    positions = tl.program_id(0) * width + columns
    words = tl.load(ids + positions, columns < width, NO_WORD)
    random_bits, _ = _draw_random_pair(seed, _SUBSAMPLING_STREAM, positions)
    is_kept = (words == NO_WORD) | (random_bits <= tl.load(keep_thresholds + words, words != NO_WORD))
    return words, (is_kept & (columns <= width)).to(tl.int32)


@triton.jit(do_not_specialize=["seed", "width", "margin"])
def subsample_tokens(
    ids: tl.tensor,
    keep_thresholds: tl.tensor,
    tokens: tl.tensor,
    is_centre: tl.tensor,
    length: tl.tensor,
    seed: tl.int64,
    width: tl.int32,
    margin: tl.int32,
    BLOCK: tl.constexpr,
) -> None:
    """Each program appends the kept ids of one segment to `tokens`, and adds their number to `length` (initially 0)."""
    count = 0
    for start in range(0, width + 1, BLOCK):
        _, is_kept = _sample_keep_mask(ids, keep_thresholds, seed, width, start + tl.arange(0, BLOCK))
        count += tl.sum(is_kept)
    end = tl.atomic_add(length, count, sem="relaxed")
    for start in range(0, width + 1, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        words, is_kept = _sample_keep_mask(ids, keep_thresholds, seed, width, columns)
        positions = end + tl.cumsum(is_kept, 0) - 1
        tl.store(tokens + positions, words, is_kept == 1)
        tl.store(
            is_centre + positions, (words != NO_WORD) & (columns >= margin) & (columns < width - margin), is_kept == 1
        )
        end += tl.sum(is_kept)


@triton.jit
def _count_context_words(
    tokens: tl.tensor,
    positions: tl.tensor,
    is_example: tl.tensor,
    window_size: tl.tensor,
    direction: tl.constexpr,
    WINDOW: tl.constexpr,
) -> tl.tensor:
    """Return the number of words in `direction` from each of `positions`, within its window and its record."""
    extent, is_inside = tl.zeros(positions.shape, tl.int32), is_example
    for distance in range(1, WINDOW + 1):
        context_positions = positions + direction * distance
        is_inside = (
            tl.load(
                tokens + context_positions, is_inside & (distance <= window_size) & (context_positions >= 0), NO_WORD
            )
            != NO_WORD
        )
        extent += is_inside.to(tl.int32)
    return extent


@triton.jit
def _sample_negatives(
    alias_table: tl.tensor, word_count: tl.tensor, seed: tl.tensor, sample_indices: tl.tensor
) -> tl.tensor:
    """Draw one word for each of `sample_indices` by Walker's alias method."""
    uniform, random_bits = _draw_random_pair(seed, _NEGATIVE_STREAM, sample_indices)
    row = _scale_to_range(word_count, uniform)
    return tl.where(random_bits <= tl.load(alias_table + 2 * row), row, tl.load(alias_table + 2 * row + 1).to(tl.int32))


@triton.jit(do_not_specialize=["seed", "word_count", "program_count"])
def make_tiles(
    tokens: tl.tensor,
    is_centre: tl.tensor,
    alias_table: tl.tensor,
    centres: tl.tensor,
    extents: tl.tensor,
    spans: tl.tensor,
    negatives: tl.tensor,
    length: tl.tensor,
    seed: tl.int64,
    word_count: tl.int32,
    program_count: tl.int32,
    WINDOW: tl.constexpr,
    SPAN: tl.constexpr,
    NEG: tl.constexpr,
    PADDED_NEG: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Each program fills `BLOCK` tiles.

    `tokens` is split into `GROUPS_PER_TILE * program_count` regions. Each training program reads `GROUPS_PER_TILE`
    distant regions, one group per step. Its tile for a step has the index `step * program_count + program`.
    """
    token_count, first_tile = tl.load(length), tl.program_id(0) * BLOCK
    step_count = tl.cdiv(token_count, TILE_SIZE * program_count)
    if first_tile < step_count * program_count:
        groups = first_tile * GROUPS_PER_TILE + tl.arange(0, BLOCK * GROUPS_PER_TILE)[:, None]
        tiles = groups // GROUPS_PER_TILE
        starts = (
            (groups % GROUPS_PER_TILE * program_count + tiles % program_count) * step_count + tiles // program_count
        ) * GROUP_SIZE
        uniform, _ = _draw_random_pair(seed, _WINDOW_STREAM, starts)
        window_size = 1 + _scale_to_range(WINDOW, uniform)

        offsets = tl.arange(0, SPAN) - WINDOW
        context_positions = starts + offsets
        is_in_window = (
            (offsets >= -window_size)
            & (offsets < GROUP_SIZE + window_size)
            & (context_positions >= 0)
            & (context_positions < token_count)
        )
        tl.store(spans + groups * SPAN + WINDOW + offsets, tl.load(tokens + context_positions, is_in_window, NO_WORD))

        positions, examples = starts + tl.arange(0, GROUP_SIZE), groups * GROUP_SIZE + tl.arange(0, GROUP_SIZE)
        is_example = tl.load(is_centre + positions, positions < token_count, 0) != 0
        before = _count_context_words(tokens, positions, is_example, window_size, -1, WINDOW)
        after = _count_context_words(tokens, positions, is_example, window_size, 1, WINDOW)
        tl.store(centres + examples, tl.load(tokens + positions, before + after > 0, NO_WORD))
        tl.store(extents + 2 * examples, before)
        tl.store(extents + 2 * examples + 1, after)

        sample_indices = first_tile * PADDED_NEG + tl.arange(0, BLOCK * PADDED_NEG)
        tl.store(
            negatives + sample_indices,
            tl.where(
                sample_indices % PADDED_NEG < NEG,
                _sample_negatives(alias_table, word_count, seed, sample_indices),
                NO_WORD,
            ),
        )
