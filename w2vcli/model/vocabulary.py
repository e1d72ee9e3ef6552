"""The words of a model in row order, and their serialization as `vocab.tsv`."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from w2vcli.errors import W2VError
from w2vcli.messages import Option

MAX_WORDS = 100_000_000

_MAX_LINEAR_SEARCHES = 48
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_UNESCAPES = {escape: character for character, escape in _ESCAPES.items()}
_ESCAPE_TABLE = str.maketrans(_ESCAPES)
_ESCAPE_PATTERN = re.compile(r"\\[\\tnr]")


def escape(word: str) -> str:
    return word.translate(_ESCAPE_TABLE)


def unescape(text: str) -> str:
    return _ESCAPE_PATTERN.sub(lambda match: _UNESCAPES[match[0]], text) if "\\" in text else text


class Vocabulary:
    """A model's words and their counts, in row order.

    It holds the bytes of `vocab.tsv` and parses them on demand, so that one query need not parse millions of lines.
    """

    def __init__(self, tsv: bytes) -> None:
        self.tsv = tsv
        self._linear_search_count = 0

    @classmethod
    def from_words(cls, words: Sequence[str], counts: ArrayLike) -> Vocabulary:
        if len(words) > MAX_WORDS:
            raise W2VError(
                f"{len(words):,} words exceed a model's limit of {MAX_WORDS:,}.", t"Pass {Option('max_vocab')}."
            )
        all_characters = "".join(words)
        escaped_words = map(escape, words) if any(character in all_characters for character in _ESCAPES) else words
        distinct, inverse = np.unique(np.asarray(counts, np.int64), return_inverse=True)
        parts = [""] * (2 * len(words))
        parts[::2], parts[1::2] = (
            escaped_words,
            np.array([f"\t{count}\n" for count in distinct.tolist()], object)[inverse],
        )
        return cls("".join(parts).encode())

    def __len__(self) -> int:
        return len(self._line_starts) - 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self.tsv == other.tsv

    def select(self, mask: NDArray[np.bool_]) -> Vocabulary:
        return Vocabulary(np.frombuffer(self.tsv, np.uint8)[mask.repeat(np.diff(self._line_starts))].tobytes())

    def select_containing(self, substrings: Iterable[str]) -> Vocabulary:
        """Return the lines that contain any of `substrings`, ignoring ASCII case. No line is parsed."""
        data, mask = np.frombuffer(self.tsv.lower(), np.uint8), np.zeros(len(self), bool)
        for substring in {escape(substring).encode(errors="replace").lower() for substring in substrings}:
            ends = np.flatnonzero(data == substring[-1])
            for distance, byte in enumerate(reversed(substring[:-1]), 1):
                ends = ends[data.take(ends - distance, mode="clip") == byte]
            mask[np.searchsorted(self._line_starts, ends, "right") - 1] = True
        return self.select(mask)

    def get_word_lines(self) -> bytes:
        """Return `tsv` without its counts."""
        data = np.frombuffer(self.tsv, np.uint8)
        return data[~np.logical_xor.accumulate((data == ord("\t")) | (data == ord("\n")))].tobytes()

    def get_word(self, row: int) -> str:
        start = self._line_starts[row]
        return unescape(self.tsv[start : self.tsv.index(b"\t", start)].decode())

    def find(self, word: str) -> int | None:
        """Return the row of `word`, or None. The first calls search the bytes, until building `index` is cheaper."""
        if self._linear_search_count >= _MAX_LINEAR_SEARCHES:
            return self.index.get(word)
        self._linear_search_count += 1
        key = escape(word).encode(errors="surrogatepass") + b"\t"
        if self.tsv.startswith(key):
            return 0
        position = self.tsv.find(b"\n" + key)
        return None if position < 0 else int(np.searchsorted(self._line_starts, position + 1))

    def find_rows(self, words: Sequence[str]) -> list[int | None]:
        """Return `find(word)` for each of `words`."""
        return list(map(self.index.get if len(words) > _MAX_LINEAR_SEARCHES else self.find, words))

    @cached_property
    def words(self) -> list[str]:
        """The words, in row order."""
        escaped_words = self.tsv.decode().replace("\t", "\n").split("\n")[:-1:2]
        return list(map(unescape, escaped_words)) if b"\\" in self.tsv else escaped_words

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """The count of each word, as (word_count,). Raises ValueError unless every line is `word<TAB>count`."""
        data, ends = np.frombuffer(self.tsv, np.uint8), self._line_starts[1:] - 1
        tabs = np.flatnonzero(data == ord("\t"))
        if len(tabs) != len(ends) or self._line_starts[-1] != len(data) or (tabs < self._line_starts[:-1]).any():
            raise ValueError("a line is not a word, a tab and a count")
        counts, offsets = np.zeros(len(self), np.int64), tabs + 1
        rows: Any = slice(None)
        for _ in range(18):  # the decimal digits that always fit in an int64
            if ((digits := data[offsets] - ord("0")) > 9).any():
                break
            counts[rows] = 10 * counts[rows] + digits
            unfinished = np.flatnonzero(offsets + 1 != ends)
            rows, offsets, ends = (
                unfinished if isinstance(rows, slice) else rows[unfinished],
                offsets[unfinished] + 1,
                ends[unfinished],
            )
        if len(offsets):
            raise ValueError("a count is not a non-negative integer")
        return counts

    @cached_property
    def index(self) -> dict[str, int]:
        """The row of each word."""
        return dict(zip(self.words, range(len(self)), strict=True))

    def validate(self) -> None:
        """Raise ValueError unless every line is `word<TAB>count` in UTF-8."""
        self.tsv.decode()
        _ = self.counts

    @cached_property
    def _line_starts(self) -> NDArray[np.int64]:
        return np.concatenate([[0], np.flatnonzero(np.frombuffer(self.tsv, np.uint8) == ord("\n")) + 1])
