"""The inputs of the table reader: the user's options, and the caller's description of the table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.errors import W2VError
from w2vcli.io.lines import BadRowHandler
from w2vcli.messages import MessageLike

DELIMITERS = "\t", ";", ",", "|"
WHITESPACE = " "
"""Any run of whitespace in a ragged table, and one space in a rectangular table."""
NO_DELIMITER = "\0"
"""Makes each line one cell, quotes included."""
_DELIMITER_NAMES = {"tab": "\t", r"\t": "\t", "space": WHITESPACE}  # for characters that are hard to type in a shell

type RowNumbers = Sequence[int] | NDArray[np.int64]
type ColumnName = str | tuple[str, ...]
"""A name, a 1-based index in decimal, or alternative names in order of preference."""


class Row(NamedTuple):
    """The cells of a row that spans `line_count` lines from the 1-based `line_number`. A malformed row has none."""

    line_number: int
    cells: list[str]
    line_count: int = 1

    def get_cell(self, index: int) -> str:
        """Return the cell at `index`, or an empty string if the row is shorter."""
        return self.cells[index] if index < len(self.cells) else ""


def raise_bad_row(problem: MessageLike, hint: MessageLike) -> None:
    raise W2VError(t"{problem}.", t"{hint}.") from None


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """The user's options. None selects detection, or UTF-8."""

    delimiter: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    on_bad_row: BadRowHandler = raise_bad_row

    def __post_init__(self) -> None:
        object.__setattr__(self, "delimiter", _DELIMITER_NAMES.get(self.delimiter or "", self.delimiter))


@dataclass(frozen=True, kw_only=True)
class TableSchema:
    """What a caller expects of a table.

    Attributes:
        columns: The required columns. Names locate the header, and match case-insensitively if not exactly.
        is_header: Recognises an optional header by its names, given a row's cells and those of the rows below it.
        delimiters: The candidate delimiters, in order of precedence.
        is_ragged: Each line is one row of any width. Otherwise all rows have the same width, and a quoted cell may
            span lines. The remaining attributes apply to ragged tables only.
        min_column_count: The number of cells that a delimiter is expected to produce in most rows.
        has_id_columns: The first two columns hold ids, so a first row unlike the others is a header or an error.
        comment_pattern: A regular expression, valid in `re` and RE2, that matches at the start of a comment line.
        suffix_pattern: Likewise for a `#` or `{` suffix of a whitespace-delimited line. Its first group is kept.
        skip_row_count: The number of leading rows to drop, not counting comments.
    """

    columns: Sequence[ColumnName] = ()
    is_header: Callable[[list[str], list[list[str]]], bool] = lambda cells, rows_below: False
    delimiters: Sequence[str] = DELIMITERS
    is_ragged: bool = False
    min_column_count: int = 2
    has_id_columns: bool = False
    comment_pattern: str | None = None
    suffix_pattern: str | None = None
    skip_row_count: int = 0

    @property
    def has_named_columns(self) -> bool:
        return not all(isinstance(column, str) and column.isdecimal() for column in self.columns)
