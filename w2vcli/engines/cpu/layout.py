"""The kernel's data structures. Python fills these structs with arrays; the kernel sees raw pointers."""

from typing import Annotated, Any, NamedTuple

from w2vcli.jit.pointers import Doubles, Floats, Ints, RowPointers, Unsigned

GROUP_SIZE = 4
"""Number of adjacent centre words (examples) that one step trains."""
STREAM_COUNT = 8
"""Number of distant regions of a chunk from which consecutive steps take their groups, round-robin."""
NEGATIVE_LIFETIME = 8
"""Number of consecutive steps that use a negative. Each step replaces its oldest negatives."""
MIN_UPDATED_NEGATIVES = 8
"""With up to this many negatives, each step updates them all. With more, CBOW updates about half, or this many."""
UNIFORM_SAMPLE_COUNT = 1024
"""Number of offsets at which a step may start reading `SampleBuffers.uniform_samples`."""
PREFETCH_STEPS = 2
"""Number of steps between prefetching a row and using it."""
WINDOW_PADDING = 3 * GROUP_SIZE
"""Number of positions past a window that the kernel may read."""


class MatrixView(NamedTuple):
    """A shared embedding matrix, and one thread's local copies of its most frequent rows."""

    shared: Floats
    rates: Floats
    last_rate_index: int  # all later words share this entry of `rates`, which saves a cache miss
    copied_row_count: int
    copies: Floats
    last_merged: Floats  # `copies` as of each row's last merge
    merge_periods: Ints  # per copied row: uses between merges
    uses_until_merge: Ints  # per copied row
    due_rows: Ints  # the rows to merge after this step; in a private worker, the rows to copy
    local_indices: Ints  # private workers: each word's row in `copies` or 0, then the number of those rows


class RowRefs(NamedTuple):
    """Word ids, with a pointer to each word's row and that row's learning rate."""

    words: Ints
    rows: RowPointers
    rates: Floats


class Group(NamedTuple):
    centre: int  # position of the first centre word in `SampleBuffers.words`
    size: int  # less than GROUP_SIZE at the end of a segment
    window_size: int  # words on each side, drawn from 1 to `window`
    sample_offset: int


class SampleBuffers(NamedTuple):
    """The sampling distributions, and the samples drawn for one chunk."""

    keep_thresholds: Unsigned
    last_threshold_index: int  # all later words share this threshold
    alias_table: Unsigned
    uniform_samples: Floats  # a low-discrepancy sequence in [0, 1)
    words: Ints  # the word ids left after subsampling
    record_ids: Floats  # the record of each of `words`
    groups: Ints  # (centre, size) of each group, in corpus order
    steps: Annotated[Any, Group]
    negatives: RowRefs


class Scratch(NamedTuple):
    """A step's working arrays. From `offsets` on, each has the shape (words, GROUP_SIZE): one column per example."""

    centres: RowRefs
    span: RowRefs
    selected_rows: RowPointers
    prefetch_rows: RowPointers
    hidden: Floats
    offsets: Floats  # row index minus column index
    negative_mask: Floats  # 1 for the negatives, 0 for the padding after them
    window_mask: Floats
    pooling_weights: Floats  # each input row's weight in each hidden vector
    centre_weights: Floats
    negative_weights: Floats
    positive_gradients: Floats
    negative_gradients: Floats
    is_selected: Floats
    selected_gradients: Floats
    centre_updates: Floats  # an update is a gradient times a learning rate
    span_updates: Floats
    negative_updates: Floats


class ThreadState(NamedTuple):
    """The kernel's state for one thread. `width` is the dimension, zero-padded to a multiple of `LANES`."""

    is_skipgram: int
    is_softmax: int
    is_private: int  # the worker copies each row on first use, and never writes a shared row
    word_count: int
    width: int
    window: int
    negative_count: int
    inputs: MatrixView
    outputs: MatrixView
    samples: SampleBuffers
    scratch: Scratch
    totals: Doubles  # loss, target count, step count
