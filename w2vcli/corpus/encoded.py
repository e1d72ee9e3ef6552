"""A corpus as word ids on disk, which is all that training reads."""

import os
import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from w2vcli.errors import W2VError
from w2vcli.parallel import map_in_parallel

END_OF_RECORD = -1
"""The id that follows each record. No context window crosses it."""
_CHUNK_IDS = 2**17
_TASK_IDS = 2**19


class EncodedCorpus:
    """`path` holds `length` int32 ids: vocabulary indices and `END_OF_RECORD`. Out-of-vocabulary words are dropped.

    `counts` holds each word's count in this corpus, which is 0 for a word that only an earlier corpus had. The file
    stays open, so training continues if the cache is moved or deleted.
    """

    def __init__(self, path: Path, length: int, counts: NDArray[np.int64]) -> None:
        self.path, self.length, self.counts = path, length, counts
        self._fd = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._fd)

    @property
    def tokens(self) -> int:
        return int(self.counts.sum())

    @property
    def records(self) -> int:
        return self.length - self.tokens

    @cached_property
    def has_context(self) -> NDArray[np.bool_]:
        """Whether each word occurs in a record of two or more words. Otherwise it has no training example."""

        def find_single_words(start: int) -> NDArray[np.int32]:
            ids = self.read([start - 1], min(_TASK_IDS, self.length - start) + 2)[0]
            ends = np.flatnonzero(ids == END_OF_RECORD)
            words = ids[ends[:-1][np.diff(ends) == 2] + 1]
            return words[words != END_OF_RECORD]

        singleton_counts = np.zeros_like(self.counts)
        for words in map_in_parallel(find_single_words, range(0, self.length, _TASK_IDS)):
            np.add.at(singleton_counts, words, 1)
        return self.counts > singleton_counts

    def iter_chunks(self) -> Iterator[NDArray[np.int32]]:
        """Yield all ids in consecutive chunks."""
        for start in range(0, self.length, _CHUNK_IDS):
            yield self.read([start], min(_CHUNK_IDS, self.length - start))[0]

    def read(self, starts: list[int], width: int) -> NDArray[np.int32]:
        """Return `width` ids from each of `starts`, as rows. Positions outside the corpus read as `END_OF_RECORD`."""
        ids, is_complete = np.empty((len(starts), width), np.int32), True
        for row, start in zip(ids, starts, strict=True):
            if not 0 <= start <= self.length - width:
                row[:] = END_OF_RECORD
                row = row[max(0, -start) : max(0, self.length - start)]
            is_complete &= os.preadv(self._fd, [row.data], 4 * max(0, start)) == row.nbytes
        # Kernels check no bounds.
        if not is_complete or ids.min() < END_OF_RECORD or ids.max() >= len(self.counts):
            raise W2VError("The cached corpus is damaged.", "Run `w2v cache --clear`, then `w2v train CORPUS`.")
        return ids
