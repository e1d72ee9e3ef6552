"""Add each record's unit context vector for each of its words to a group's sum and to a covariance sketch."""

from numpy import float32

from w2vcli.analysis.groups.kernel import BUCKET_COUNT, CONTEXT_DIM
from w2vcli.jit.build import compile_inline
from w2vcli.jit.pointers import Floats, Ints, Longs
from w2vcli.jit.simd import exp, fma, load, log, prefetch_line, splat, store, sum_lanes

_PREFETCH_DISTANCE = 6
_CACHE_LINE_FLOATS = 16


@compile_inline
def _compute_inverse_sqrt(value: float32) -> float32:
    """A kernel cannot call `sqrtf`. One Newton step brings the SIMD estimate to full precision."""
    estimate = sum_lanes(exp(log(splat(4, value)) * splat(4, float32(-0.5)))) * float32(0.25)
    return estimate * (float32(1.5) - float32(0.5) * value * estimate * estimate)


def accumulate_contexts(
    table: Floats,
    ids: Ints,
    record_ends: Longs,
    groups: Ints,
    signs: Floats,
    next_uses: Ints,
    first_uses: Ints,
    slots: Ints,
    slot_count: Longs,
    sums: Floats,
    counts: Longs,
    buckets: Floats,
    bucket_signs: Floats,
    word_counts: Longs,
    record_count: int,
    word_count: int,
    window: int,
) -> None:
    """Process `record_count` records of `ids`. See `ContextSums` for the arrays that are updated.

    `table` has a context vector for each id. Ids from `word_count` up are only context. A record has a group, negative
    to skip it, and a random sign. `next_uses` and `first_uses` are scratch space for a linked list of
    each word's uses in a record; `first_uses` is all -1 between records.
    """
    ones = splat(CONTEXT_DIM, float32(1))
    for record in range(record_count):
        start, end = record_ends[record - 1] + 1 if record else 0, record_ends[record]
        if groups[record] < 0:
            continue
        group_offset = groups[record] * word_count
        for position in range(end - 1, start - 1, -1):
            word = ids[position]
            if word < word_count:
                next_uses[position], first_uses[word] = first_uses[word], position
            for column in range(0, CONTEXT_DIM, _CACHE_LINE_FLOATS):
                prefetch_line(table, word * CONTEXT_DIM + column)
        for position in range(start, end):
            ahead = ids[min(position + _PREFETCH_DISTANCE, end - 1)]
            if ahead < word_count:
                bucket = ahead * BUCKET_COUNT + word_counts[ahead] % BUCKET_COUNT
                for column in range(0, CONTEXT_DIM, _CACHE_LINE_FLOATS):
                    prefetch_line(buckets, bucket * CONTEXT_DIM + column)
                    prefetch_line(sums, slots[group_offset + ahead] * CONTEXT_DIM + column)
            word = ids[position]
            if word >= word_count or first_uses[word] < 0:
                continue
            context = splat(CONTEXT_DIM, float32(0))
            use = position
            while use >= 0:
                for neighbour in range(max(start, use - window), min(end, use + window + 1)):
                    if neighbour != use:
                        context = fma(load(CONTEXT_DIM, table, ids[neighbour] * CONTEXT_DIM), ones, context)
                use = next_uses[use]
            first_uses[word] = -1
            squared_norm = sum_lanes(context * context)
            if squared_norm < 1e-20:
                continue
            unit = context * splat(CONTEXT_DIM, _compute_inverse_sqrt(squared_norm))
            slot = slots[group_offset + word]
            if slot == 0:
                slot = slots[group_offset + word] = slot_count[0]
                slot_count[0] += 1
            store(sums, slot * CONTEXT_DIM, load(CONTEXT_DIM, sums, slot * CONTEXT_DIM) + unit)
            counts[slot] += 1
            bucket_index = word_counts[word] % BUCKET_COUNT
            bucket, sign = word * BUCKET_COUNT + bucket_index, signs[record]
            signed = unit * splat(CONTEXT_DIM, sign)
            store(buckets, bucket * CONTEXT_DIM, load(CONTEXT_DIM, buckets, bucket * CONTEXT_DIM) + signed)
            bucket_signs[bucket] += sign
            word_counts[word] += 1
