"""A chunk's random sampling: subsampling of frequent words, window sizes and negatives."""

from numpy import float32, int64, uint64

from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.engines.cpu.layout import (
    GROUP_SIZE,
    NEGATIVE_LIFETIME,
    PREFETCH_STEPS,
    STREAM_COUNT,
    UNIFORM_SAMPLE_COUNT,
    WINDOW_PADDING,
    Group,
    ThreadState,
)
from w2vcli.jit.build import compile_function, compile_inline
from w2vcli.jit.pointers import Ints
from w2vcli.jit.rng import draw_random_bits
from w2vcli.jit.simd import offset_pointer, select_branchless


@compile_function
def sample_chunk(
    thread: ThreadState, ids: Ints, segment_count: int, segment_length: int, margin: int, rng_state: uint64
) -> tuple[int, int, int]:
    """Fill `thread.samples` from `ids`, and return the numbers of tokens, steps and negatives in it."""
    samples, padding = (
        thread.samples,
        thread.window + WINDOW_PADDING,
    )  # positions in no record at both ends, for windows to overlap
    token_count, record_id, group_count = padding, 0, 0
    for segment in range(segment_count):
        segment_ids = offset_pointer(ids, segment * segment_length)
        start, record_id, rng_state = subsample_tokens(
            thread, segment_ids, margin, token_count, record_id + 1, rng_state
        )
        end, record_id, rng_state = subsample_tokens(
            thread, offset_pointer(segment_ids, margin), segment_length - 2 * margin, start, record_id, rng_state
        )
        token_count, record_id, rng_state = subsample_tokens(
            thread, offset_pointer(segment_ids, segment_length - margin), margin, end, record_id, rng_state
        )
        for centre in range(start, end, GROUP_SIZE):
            samples.groups[2 * group_count], samples.groups[2 * group_count + 1] = centre, min(GROUP_SIZE, end - centre)
            group_count += 1
    for position in range(token_count, token_count + padding):
        samples.words[position], samples.record_ids[position] = 0, 0
    sampled_negative_count = get_first_negative_index(thread, group_count + PREFETCH_STEPS) + thread.negative_count + 1
    sample_negatives(thread, sampled_negative_count, sample_steps(thread, group_count, rng_state))
    return token_count + padding, group_count, sampled_negative_count


@compile_inline
def get_first_negative_index(thread: ThreadState, step_index: int) -> int:
    """Return the index in `samples.negatives` at which the negatives of a step start."""
    return step_index * thread.negative_count // NEGATIVE_LIFETIME


@compile_inline
def subsample_tokens(
    thread: ThreadState, ids: Ints, count: int, token_count: int, record_id: int, rng_state: uint64
) -> tuple[int, int, uint64]:
    """Append the `ids` that survive subsampling to `samples.words`. Return the new `token_count`, `record_id` and
    `rng_state`.
    """
    samples = thread.samples
    for i in range(count):
        word = ids[i]
        if word == END_OF_RECORD:
            record_id += 1
            continue
        rng_state, random_bits = draw_random_bits(rng_state, 32)
        samples.words[token_count], samples.record_ids[token_count] = word, float32(record_id)
        token_count += random_bits <= samples.keep_thresholds[min(word, samples.last_threshold_index)]
    return token_count, record_id, rng_state


@compile_inline
def sample_steps(thread: ThreadState, group_count: int, rng_state: uint64) -> uint64:
    """Order the groups into steps, and draw each step's window size.

    Consecutive steps share negatives, so they come from distant regions: similar examples would give a negative
    correlated gradients.
    """
    samples, stream_length, step_index = thread.samples, (group_count + STREAM_COUNT - 1) // STREAM_COUNT, 0
    for position in range(stream_length):
        for group in range(position, group_count, stream_length):
            rng_state, random_bits = draw_random_bits(rng_state, 32)
            centre, size = int64(samples.groups[2 * group]), int64(samples.groups[2 * group + 1])
            window_size = 1 + ((random_bits * thread.window) >> 32)
            samples.steps[step_index] = Group(centre, size, window_size, random_bits % UNIFORM_SAMPLE_COUNT)  # type: ignore[arg-type]
            step_index += 1
    for extra_step in range(PREFETCH_STEPS):
        samples.steps[group_count + extra_step] = samples.steps[0]
    return rng_state


@compile_inline
def sample_negatives(thread: ThreadState, count: int, rng_state: uint64) -> None:
    """Draw `count` negatives by Walker's alias method."""
    alias_table = thread.samples.alias_table
    for i in range(count):
        rng_state, random_bits = draw_random_bits(rng_state, 32)
        slot = (random_bits * thread.word_count) >> 32
        rng_state, random_bits = draw_random_bits(rng_state, 32)
        thread.samples.negatives.words[i] = select_branchless(
            random_bits <= alias_table[2 * slot], slot, int64(alias_table[2 * slot + 1])
        )
