"""Hash the character n-grams of words. The hashes are fastText's, so its models and ours share one implementation."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint32]

FNV_OFFSET_BASIS, FNV_PRIME = np.uint32(2166136261), np.uint32(16777619)


class Ngrams(NamedTuple):
    hashes: Hashes
    """32-bit FNV-1a of the UTF-8 bytes, each sign-extended as in fastText."""
    word_indices: NDArray[np.int32]
    """The index of each n-gram's word."""
    sizes: NDArray[np.int32]
    """The length of each n-gram in bytes, without the boundary markers `<` and `>`."""


def iter_ngrams(words: Sequence[bytes], max_length: int) -> Iterator[Ngrams]:
    """Yield the n-grams of every UTF-8 `<word>`, for each length from 1 to `max_length` characters.

    A boundary marker alone is not an n-gram.
    """
    data = np.frombuffer(b"<%b>" % b"><".join(words) if words else b"", np.int8)
    starts = np.flatnonzero(data >= -64)  # the other bytes continue a character
    widths = np.diff(starts, append=len(data)).astype(np.int32)
    bytes_by_offset = [
        (data.take(starts + offset, mode="clip").astype(np.uint32), widths > offset)
        for offset in range(widths.max(initial=0))
    ]
    ends = np.searchsorted(starts, (np.fromiter(map(len, words), np.int64, len(words)) + 2).cumsum())
    lengths = np.diff(ends, prepend=0)
    widths[ends - lengths] = widths[ends - 1] = 0
    word_indices = np.arange(len(words), dtype=np.int32).repeat(lengths)
    remaining_lengths = ends.repeat(lengths) - np.arange(len(starts))  # in characters, to the word's end
    hashes, sizes = np.full(len(starts), FNV_OFFSET_BASIS), np.zeros_like(widths)
    for length in range(1, max_length + 1):  # the n-gram that starts at each character grows by one
        last_characters = slice(length - 1, None)
        active_hashes = hashes[: len(widths[last_characters])]
        for byte, has_byte in bytes_by_offset:
            np.multiply(
                active_hashes ^ byte[last_characters], FNV_PRIME, out=active_hashes, where=has_byte[last_characters]
            )
        sizes[: len(active_hashes)] += widths[last_characters]
        complete = np.flatnonzero(remaining_lengths >= length if length > 1 else widths > 0)
        yield Ngrams(hashes[complete], word_indices[complete], sizes[complete])
