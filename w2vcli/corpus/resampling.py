"""Draw a bootstrap sample of an encoded corpus's records, in bounded memory."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from w2vcli.corpus.cache import make_write_error
from w2vcli.corpus.encoded import END_OF_RECORD, EncodedCorpus

_STRATUM_IDS = 2**22
_MIN_UNIT_COUNT = 100
_MAX_UNIT_LENGTH_RANGE = 50, _STRATUM_IDS // 64


def resample_corpus(corpus: EncodedCorpus, path: Path, random: np.random.Generator) -> EncodedCorpus:
    """Write to `path` as many records as `corpus` has, drawn from it with replacement, and return them.

    A record that is a large fraction of the corpus is split into consecutive units, which are drawn separately.
    Otherwise every sample of a single-line file would be that file.
    """
    counts, length = np.zeros(len(corpus.counts) + 1, np.int64), 0
    try:
        with open(path, "wb") as file:
            for ids, unit_lengths in _iter_strata(corpus):
                unit_count = len(unit_lengths)
                draw_counts = np.bincount(random.integers(unit_count, size=unit_count), minlength=unit_count)
                # One pass per copy, so that the copies of a record are not trained consecutively.
                for copy_index in range(draw_counts.max()):
                    selected_ids = ids[(draw_counts > copy_index).repeat(unit_lengths)]
                    file.write(selected_ids.data)
                    counts += np.bincount(selected_ids - END_OF_RECORD, minlength=len(counts))
                    length += len(selected_ids)
            file.write(np.int32(END_OF_RECORD).tobytes())  # the last unit may be part of a record
    except OSError as error:
        raise make_write_error(error) from error
    return EncodedCorpus(path, length + 1, counts[1:])


def _iter_strata(corpus: EncodedCorpus) -> Iterator[tuple[NDArray[np.int32], NDArray[np.int64]]]:
    """Yield consecutive ids of `corpus`, in strata of similar size, with the lengths of their sampling units."""
    max_unit_length = int(np.clip(corpus.length // _MIN_UNIT_COUNT, *_MAX_UNIT_LENGTH_RANGE))
    start = 0
    for remaining_strata in range(-(-corpus.length // _STRATUM_IDS), 0, -1):
        ids = corpus.read([start], (corpus.length - start) // remaining_strata)[0]
        record_ends = np.flatnonzero(ids == END_OF_RECORD) + 1
        if len(record_ends) and len(ids) - record_ends[-1] < max_unit_length:
            ids = ids[: record_ends[-1]]  # the unfinished record belongs to the next stratum
        bounds = np.union1d(record_ends, [0, len(ids)])
        long_records = np.flatnonzero(np.diff(bounds) > max_unit_length)
        splits = [np.arange(bounds[index], bounds[index + 1], max_unit_length) for index in long_records]
        yield ids, np.diff(np.unique(np.concatenate([bounds, *splits])))
        start += len(ids)
