"""Thread-local copies of the most frequent rows, on which lock-free updates would otherwise contend for cache lines."""

from w2vcli.engines.cpu.layout import MatrixView, ThreadState
from w2vcli.jit.build import compile_function, compile_inline
from w2vcli.jit.pointers import Floats, Ints
from w2vcli.jit.simd import load, offset_pointer, prefetch_line, select_branchless, store
from w2vcli.jit.target import LANES

_PREFETCH_ROWS = 8


@compile_inline
def get_row(thread: ThreadState, matrix: MatrixView, word: int) -> Floats:
    if thread.is_private:
        return offset_pointer(matrix.copies, matrix.local_indices[word] * thread.width)
    return offset_pointer(
        select_branchless(word < matrix.copied_row_count, matrix.copies, matrix.shared), word * thread.width
    )


@compile_function
def copy_new_rows(thread: ThreadState, matrix: MatrixView, words: Ints, count: int) -> None:
    """Give a private worker a local copy of the row of each of `words` that it has not copied yet."""
    first = last = matrix.local_indices[thread.word_count]
    for i in range(count):
        is_new = matrix.local_indices[words[i]] == 0
        matrix.due_rows[last - first], last = words[i], last + is_new
        matrix.local_indices[words[i]] += is_new * last
    matrix.local_indices[thread.word_count] = last
    for i in range(last - first):
        row_offset = matrix.due_rows[i] * thread.width
        prefetch_offset = matrix.due_rows[min(i + _PREFETCH_ROWS, last - first - 1)] * thread.width
        for column in range(0, thread.width, LANES):
            prefetch_line(matrix.shared, prefetch_offset + column)
            store(
                matrix.copies, (first + 1 + i) * thread.width + column, load(LANES, matrix.shared, row_offset + column)
            )


@compile_inline
def count_row_uses(thread: ThreadState, matrix: MatrixView, words: Ints, count: int, due_count: int) -> int:
    """Count one use of each of `words`, append those due for a merge to `matrix.due_rows`, and return the new
    `due_count`.

    Counting uses, not time, bounds a row's staleness.
    """
    for i in range(count if matrix.copied_row_count else 0):
        word = min(words[i], matrix.copied_row_count)  # one extra entry stands for all words without a copy
        matrix.uses_until_merge[word] -= word < matrix.copied_row_count
        if matrix.uses_until_merge[word] == 0:
            matrix.uses_until_merge[word], matrix.due_rows[due_count] = matrix.merge_periods[word], word
            for column in range(word * thread.width, (word + 1) * thread.width, LANES):
                prefetch_line(matrix.shared, column)
                prefetch_line(matrix.last_merged, column)
            due_count += 1
    return due_count


@compile_inline
def merge_due_rows(thread: ThreadState, matrix: MatrixView, due_count: int) -> None:
    """Add this thread's changes to the shared rows in `matrix.due_rows[:due_count]`, and refresh its copies."""
    for i in range(due_count):
        for column in range(matrix.due_rows[i] * thread.width, (matrix.due_rows[i] + 1) * thread.width, LANES):
            value = load(LANES, matrix.shared, column) + (
                load(LANES, matrix.copies, column) - load(LANES, matrix.last_merged, column)
            )
            store(matrix.shared, column, value)
            store(matrix.copies, column, value)
            store(matrix.last_merged, column, value)
