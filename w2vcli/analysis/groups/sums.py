"""Running sums of context vectors by word and group. Their size does not depend on the number of records."""

import numpy as np
from numpy.typing import NDArray

from w2vcli import jit
from w2vcli.analysis.groups.kernel import BUCKET_COUNT, CONTEXT_DIM
from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.inference.context_space import WINDOW
from w2vcli.io.arrow import Counts, Ids
from w2vcli.model.weights import Floats
from w2vcli.progress import Reporter


class ContextSums:
    """Sums one unit context vector for each record and word.

    Args:
        table: The weighted vector of each id, (id_count, at most CONTEXT_DIM).
        word_count: The ids below this are summed. The others only serve as context.
        reporter: Logs the kernel's compilation.

    Attributes:
        slots: (group_count, word_count): the row of `sums` and `counts`. Row 0 stays zero, for an unseen pair.
        sums: (capacity, CONTEXT_DIM): the sum over a group's records with a word.
        counts: (capacity,): the number of those records.
        word_counts: (word_count,): that number over all groups.
        buckets: (word_count, BUCKET_COUNT, CONTEXT_DIM): a sketch of each word's covariance. Its records are added to
            the buckets in rotation, each with a random sign.
        bucket_signs: (word_count, BUCKET_COUNT): the sum of those signs.
    """

    def __init__(self, table: Floats, word_count: int, reporter: Reporter) -> None:
        self._table = np.ascontiguousarray(np.pad(table, [(0, 0), (0, CONTEXT_DIM - table.shape[1])]), np.float32)
        self.slots, self._slot_count = np.zeros((0, word_count), np.int32), np.ones(1, np.int64)
        self.sums, self.counts = np.zeros((1, CONTEXT_DIM), np.float32), np.zeros(1, np.int64)
        self.record_count = 0
        self.word_counts = np.zeros(word_count, np.int64)
        self.buckets = np.zeros((word_count, BUCKET_COUNT, CONTEXT_DIM), np.float32)
        self.bucket_signs = np.zeros((word_count, BUCKET_COUNT), np.float32)
        self._first_uses, self._rng = np.full(word_count, -1, np.int32), np.random.default_rng(0)
        self._accumulate = jit.load_kernel("w2vcli.analysis.groups.kernel.accumulate.accumulate_contexts", reporter)

    def add_records(self, ids: Ids, groups: Ids) -> None:
        """Add the records of `ids`, each ended by `END_OF_RECORD`, to their `groups`. A negative group is skipped."""
        word_count = len(self.word_counts)
        if (new_group_count := int(groups.max(initial=-1)) + 1 - len(self.slots)) > 0:
            self.slots = np.pad(self.slots, [(0, new_group_count), (0, 0)])
        capacity = min(int(self._slot_count[0]) + len(ids), self.slots.size + 1)
        if capacity > len(self.counts):
            capacity = min(2 * capacity, self.slots.size + 1)
            self.sums, self.counts = self._resize(self.sums, capacity), self._resize(self.counts, capacity)
        signs = np.where(self._rng.random(len(groups)) < 0.5, np.float32(-1), np.float32(1))
        records = ids, np.flatnonzero(ids == END_OF_RECORD), groups, signs, np.empty_like(ids), self._first_uses
        state = self.slots, self._slot_count, self.sums, self.counts, self.buckets, self.bucket_signs, self.word_counts
        arrays = self._table, *records, *state
        self._accumulate(*(array.ctypes.data for array in arrays), len(groups), word_count, WINDOW)
        self.record_count += len(groups)

    def get_group_sums(self, words: NDArray[np.intp]) -> tuple[Floats, Counts]:
        """Return the sums, (len(words), group_count, CONTEXT_DIM), and the record counts of the ids `words`."""
        slots = self.slots[:, words].T
        return self.sums[slots], self.counts[slots]

    def _resize[Scalar: np.generic](self, array: NDArray[Scalar], capacity: int) -> NDArray[Scalar]:
        """Copy only the used rows, so that the others take no physical memory."""
        resized = np.zeros((capacity, *array.shape[1:]), array.dtype)
        resized[: self._slot_count[0]] = array[: self._slot_count[0]]
        return resized
