"""The arguments of a reader, and the batches that it yields."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.readers.metadata import Column, RecordMetadata, select_rows
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.statistics import ReadStatistics

BATCH_BYTES = 4 * 2**20
MAX_RECORD_BYTES = 256 * 2**20
"""The size limit of a record that must be held in memory, such as a JSON line. A line of plain text has none."""

SEPARATOR_ESCAPES = ((b" ", b"\xff"), (b"\n", b"\xfe"))
"""Each separator, and the byte that replaces it inside a token. UTF-8 never uses these two bytes."""


class RecordBatch(NamedTuple):
    """Consecutive records as lines of valid UTF-8. A long line may continue in the next batch.

    Attributes:
        lines: The records, each followed by a newline.
        is_tokenized: For all lines or for each, whether it is the output of `serialize_tokens` rather than text.
        metadata: One row for each newline in `lines`, or None if no metadata was requested.
    """

    lines: bytes
    is_tokenized: bool | list[bool] = False
    metadata: RecordMetadata | None = None

    @classmethod
    def from_lines(cls, lines: list[bytes], is_tokenized: list[bool]) -> RecordBatch:
        flags = set(compress(is_tokenized, lines))  # an empty record is valid as text and as a token list
        return cls(b"\n".join([*lines, b""]), is_tokenized if len(flags) > 1 else True in flags)

    def iter_records(self) -> Iterator[tuple[bytes, bool]]:
        """Yield each line without its newline, and whether it is tokenized."""
        lines = self.lines.removesuffix(b"\n").split(b"\n")
        flags = self.is_tokenized if isinstance(self.is_tokenized, list) else [self.is_tokenized] * len(lines)
        return zip(lines, flags, strict=False)


@dataclass(frozen=True)
class RecordBatches:
    """A corpus of batches that have been read already."""

    batches: Iterable[RecordBatch]

    def __iter__(self) -> Iterator[RecordBatch]:
        return iter(self.batches)


def serialize_tokens(tokens: list[str]) -> bytes:
    """Return `tokens` as a line without its newline. A space follows each token."""
    line = (" ".join(tokens) + " " * bool(tokens)).encode()
    if line.count(b" ") == len(tokens) and b"\n" not in line:
        return line
    return b"".join(_replace_all(token.encode(), SEPARATOR_ESCAPES) + b" " for token in tokens)


def parse_tokens(line: bytes) -> list[str]:
    """Return the tokens of a line that `serialize_tokens` wrote."""
    tokens = (_replace_all(token, map(reversed, SEPARATOR_ESCAPES)) for token in line.split(b" ") if token)
    return [token.decode(errors="ignore") for token in tokens]


def _replace_all(data: bytes, replacements: Iterable[Iterable[bytes]]) -> bytes:
    for old, new in replacements:
        data = data.replace(old, new)
    return data


class ColumnBatch(NamedTuple):
    """Consecutive rows of a table, with a column for each of `ReaderOptions.fields`.

    `location`, such as `news.csv, line`, and an entry of `row_numbers` identify a row in messages.
    """

    columns: list[Column]
    row_numbers: Sequence[int]
    location: str

    def format_location(self, index: int) -> str:
        return f"{self.location} {self.row_numbers[index]:,}"

    def select_rows(self, rows: slice | NDArray[np.bool_]) -> ColumnBatch:
        numbers = self.row_numbers[rows] if isinstance(rows, slice) else np.asarray(self.row_numbers)[rows].tolist()
        return ColumnBatch([select_rows(column, rows) for column in self.columns], numbers, self.location)


class Edges(NamedTuple):
    """Consecutive edges: two Arrow arrays of node names, and the weights, which are empty unless requested.

    `bipartite_evidence` says why the two columns seem to be separate id spaces, if they do.
    """

    sources: Any
    targets: Any
    weights: Any
    bipartite_evidence: str = ""


class ValueBatch(NamedTuple):
    """Pairs of a number and a Python record: a text, a token list or a mapping.

    `location` and the number identify a record in messages.
    """

    numbered_records: Iterable[tuple[int, Any]]
    location: str


@dataclass(frozen=True)
class Input:
    """A path or URI, an open archive member, or a Python iterable. Only `name` is free of credentials."""

    name: str
    location: str = field(default="", repr=False)
    member: BinaryIO | None = None
    records: Any = None
    subdirectory: str | None = None
    """For a file found in a directory or an archive: the subdirectory that labels it, or "" if there is none."""


RawBatch = RecordBatch | ColumnBatch | ValueBatch
Reader = Callable[[Input, ReaderOptions, ReadStatistics], Iterable[RawBatch]]
"""Yields the records of an input in the form that is natural to its format."""


@dataclass(frozen=True)
class Source:
    """One file, collection or iterable. `name` is free of credentials, so it may be shown and stored."""

    name: str
    read: Callable[[], Iterator[RecordBatch]] = field(repr=False)
    read_edges: Callable[[], Iterator[Edges]] | None = field(default=None, repr=False)
    """Replaces `read` for an edge list or adjacency list in a file."""
