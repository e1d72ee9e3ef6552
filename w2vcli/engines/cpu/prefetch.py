"""Software prefetching. It changes no result.

Rows are prefetched a few columns at a time between blocks of arithmetic, which hide the memory latency.
"""

from w2vcli.engines.cpu.layout import GROUP_SIZE, NEGATIVE_LIFETIME, PREFETCH_STEPS, ThreadState
from w2vcli.engines.cpu.local_rows import get_row
from w2vcli.engines.cpu.sampling import get_first_negative_index
from w2vcli.jit.build import compile_inline
from w2vcli.jit.simd import prefetch_line

_CACHE_LINE_FLOATS = 16
_PREFETCH_ITEMS = 32


@compile_inline
def schedule_prefetch(thread: ThreadState, step_index: int) -> None:
    """List the rows first used `PREFETCH_STEPS` steps later: four of that step's span, its centres and its new
    negatives.
    """
    samples = thread.samples
    prefetch_rows = thread.scratch.prefetch_rows
    centre = thread.samples.steps[step_index + PREFETCH_STEPS].centre
    centre_matrix, span_matrix = (
        (thread.inputs, thread.outputs) if thread.is_skipgram else (thread.outputs, thread.inputs)
    )
    for i in range(GROUP_SIZE):
        prefetch_rows[i] = get_row(thread, span_matrix, samples.words[centre + thread.window + i])
        prefetch_rows[GROUP_SIZE + i] = get_row(thread, centre_matrix, samples.words[centre + i])
    newest = get_first_negative_index(thread, step_index + PREFETCH_STEPS) + thread.negative_count - 1
    for i in range(_count_new_negatives(thread)):
        prefetch_rows[2 * GROUP_SIZE + i] = samples.negatives.rows[newest - i]
    # Steps read more sequential streams than the hardware prefetcher tracks.
    prefetch_line(samples.words, centre + _PREFETCH_ITEMS)
    prefetch_line(samples.record_ids, centre + _PREFETCH_ITEMS)
    prefetch_line(samples.steps, step_index + _PREFETCH_ITEMS)
    prefetch_line(samples.negatives.words, newest + _PREFETCH_ITEMS)
    prefetch_line(samples.negatives.rows, newest + _PREFETCH_ITEMS)
    prefetch_line(samples.negatives.rates, newest + _PREFETCH_ITEMS)


@compile_inline
def prefetch_span(lanes: int, column: int, thread: ThreadState) -> None:
    _prefetch_columns(lanes, column, thread, 0, GROUP_SIZE)


@compile_inline
def prefetch_centres(lanes: int, column: int, thread: ThreadState) -> None:
    _prefetch_columns(lanes, column, thread, GROUP_SIZE, GROUP_SIZE)


@compile_inline
def prefetch_negatives(lanes: int, column: int, thread: ThreadState) -> None:
    _prefetch_columns(lanes, column, thread, 2 * GROUP_SIZE, _count_new_negatives(thread))


@compile_inline
def _prefetch_columns(lanes: int, column: int, thread: ThreadState, first: int, count: int) -> None:
    for i in range(count):
        for offset in range(0, lanes, _CACHE_LINE_FLOATS):
            prefetch_line(thread.scratch.prefetch_rows[first + i], column + offset)


@compile_inline
def _count_new_negatives(thread: ThreadState) -> int:
    return (thread.negative_count + NEGATIVE_LIFETIME - 1) // NEGATIVE_LIFETIME
