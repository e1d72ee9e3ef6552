"""Split lines into cells in Python: for samples, for small files, and for chunks that Arrow would misread."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from w2vcli.io.tables.schema import NO_DELIMITER, WHITESPACE, Row, TableSchema

_MAX_TSV_CELL_LENGTH = 16 * 2**20  # a quote that stays open for longer is a literal character
_PLACEHOLDER = "\0"  # stands for a multi-character delimiter, which `csv` and Arrow do not support


def split_lines(text: str) -> list[str]:
    """Split newline-terminated `text`. Unlike `str.splitlines`, this does not split at U+2028 or form feeds."""
    return text.split("\n")[:-1]


def split_line(line: str, delimiter: str, suffix_pattern: str | None = None) -> list[str]:
    """Return the stripped cells of one row of a ragged table. Unbalanced quotes are literal characters."""
    if delimiter == WHITESPACE and suffix_pattern:
        line = re.sub(suffix_pattern, r" \1", line)
    if '"' in line and line.count('"') % 2 == 0 and delimiter != NO_DELIMITER:
        normalized = line.replace("\t", " ").strip() if delimiter == WHITESPACE else line
        with suppress(csv.Error):
            return [cell.strip() for cell in _parse_quoted(iter([normalized]), delimiter, skipinitialspace=True)[0]]
    return line.split() if delimiter == WHITESPACE else [cell.strip() for cell in line.split(delimiter)]


def split_ragged_rows(lines: list[str], first_line_number: int, delimiter: str, schema: TableSchema) -> Iterator[Row]:
    """Yield a row for each of `lines` that is not a comment and has a non-empty cell."""
    is_comment = re.compile(schema.comment_pattern or "(?!)").match
    for line_number, line in enumerate(lines, first_line_number):
        if not is_comment(line) and any(cells := split_line(line, delimiter, schema.suffix_pattern)):
            yield Row(line_number, cells)


def split_records(
    lines: list[str], first_line_number: int, delimiter: str, width: int | None, is_final: bool
) -> Iterator[Row]:
    """Yield the RFC 4180 records of `lines`, skipping blank lines. A malformed record takes only its first line.

    Unless `is_final`, iteration stops before a record whose quoted cell is still open after the last line.
    `width`, the table's column count, tells quoted from unquoted TSV. It is estimated if None.
    """
    if width is None:
        quoted_rows = islice(split_records(lines, 1, delimiter, 0, is_final), 200) if delimiter == "\t" else ()
        widths = Counter(len(row.cells) for row in quoted_rows if row.cells)
        width = max(widths, key=widths.__getitem__, default=lines[0].count(delimiter) + 1)
    index = 0
    while index < len(lines):
        cells, line_count = _split_record(lines, index, delimiter, width, is_final)
        if not line_count:
            return
        if lines[index].strip() or (lines[index] and len(cells) == width):
            yield Row(first_line_number + index, cells, line_count)
        index += line_count


def _split_record(lines: list[str], start: int, delimiter: str, width: int, is_final: bool) -> tuple[list[str], int]:
    """Return the cells and line count of the record at index `start`. The count is 0 if it is incomplete."""
    unquoted = lines[start].split(delimiter)
    if '"' not in lines[start] or delimiter == NO_DELIMITER:
        return unquoted, 1
    may_be_unquoted = delimiter == "\t" and len(unquoted) == width  # only spreadsheets quote the cells of TSV
    try:
        following = (lines[index] + "\n" for index in range(start, len(lines)))
        cells, line_count = _parse_quoted(following, delimiter, strict=True)
    except csv.Error as error:
        is_open = "end of data" in str(error) and not is_final
        if is_open and not (may_be_unquoted and sum(map(len, lines[start:])) > _MAX_TSV_CELL_LENGTH):
            return [], 0
        return unquoted if may_be_unquoted else [], 1
    if may_be_unquoted and (len(cells) != width or _are_separate_rows(lines[start : start + line_count], width)):
        return unquoted, 1
    return cells, line_count


def _parse_quoted(lines: Iterator[str], delimiter: str, **dialect: bool) -> tuple[list[str], int]:
    if len(delimiter) > 1:
        lines = (line.replace(delimiter, _PLACEHOLDER) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter if len(delimiter) == 1 else _PLACEHOLDER, **dialect)  # type: ignore[arg-type]
    previous_limit = csv.field_size_limit(2**31 - 1)  # the limit is process-wide
    try:
        cells = next(reader)
    finally:
        csv.field_size_limit(previous_limit)
    return cells if len(delimiter) == 1 else [cell.replace(_PLACEHOLDER, delimiter) for cell in cells], reader.line_num


def _are_separate_rows(lines: list[str], width: int) -> bool:
    """Return whether TSV lines between two quotes are rows of `width` cells, rather than one multi-line cell."""
    rows = [line.split("\t") for line in lines if line.strip()]
    only_first_is_numbered = rows[0][0].isdigit() and not any(row[0].isdigit() for row in rows[1:])
    return min(len(rows), width) > 1 and {width} == set(map(len, rows)) and not only_first_is_numbered
