"""Find a table's header below any title rows, and the required columns in it."""

import re
from typing import NamedTuple

from w2vcli.errors import UsageError, W2VError
from w2vcli.io.tables.schema import ColumnName, Row, TableSchema
from w2vcli.messages import Option

MAX_TITLE_ROWS, _MAX_UNNAMED_TITLE_ROWS = 50, 10
_MIN_HASH_LENGTH = 8
NUMERIC_CELL = re.compile(r"[-+]?\d[-+\d.,:/ TZeE]*(?:UTC|[AP]M)?")
"""Matches a number, a date or a time."""
_COLUMN_NAME = re.compile(r"(?i)(?!(?:nan?|n/a|null|none|\\N|inf)$).*[^\W\d]")


class Layout(NamedTuple):
    """`header` is empty if there is none. `column_indices` has an entry for each of `TableSchema.columns`."""

    header: list[str]
    width: int
    first_line_number: int
    column_indices: list[int]


class MissingColumnError(W2VError):
    """The required `column` is not among `seen_names`, the cells of the table's first row."""

    def __init__(self, name: str, column: ColumnName, seen_names: list[str]) -> None:
        expected = " or ".join(map(repr, _get_aliases(column)))
        seen = ", ".join(cell[:40] for cell in seen_names[:20])
        super().__init__(
            f"{name} has no column {expected} (columns seen: {seen}).",
            t"Give a name, or a number from 1 to {len(seen_names)}. If the columns were split incorrectly, pass "
            t"{Option('delimiter')}.",
        )
        self.column, self.seen_names = column, seen_names


def find_layout(rows: list[Row], schema: TableSchema, has_header: bool | None, name: str) -> Layout:
    """Return the layout of the table `name`, from its first non-blank `rows` with their cells stripped.

    `has_header` is the value of the `header` option, or None to detect it.

    Raises:
        MissingColumnError: One of `schema.columns` is not in the table.
        W2VError: A required name is duplicated, or the first row could be either a header or data.
    """
    if has_header is False and schema.has_named_columns:
        raise UsageError(
            t"{Option('header', False)} requires column numbers.", t"Give each from 1, as in {Option('field', '2')}."
        )
    if not rows:
        return Layout([], 0, 2**62, [])
    first_index = _find_first_full_row(rows, schema)
    if has_header is False:
        index = None
    elif schema.has_named_columns:
        index = find_named_header(rows, schema, name)
    else:
        index = _find_optional_header(rows, first_index, schema, has_header, name)
    if index is None and has_header:
        index = first_index
    row = rows[first_index if index is None else index]
    header, width = [] if index is None else row.cells, len(row.cells)
    names = row.cells if header or schema.has_named_columns else []
    column_indices = []
    for column in schema.columns:
        if (column_index := find_column(names, width, column, name)) is None:
            raise MissingColumnError(name, column, row.cells)
        column_indices.append(column_index)
    if index is not None:
        return Layout(header, width, row.line_number + row.line_count, column_indices)
    first_row = next(row for row in rows if schema.is_ragged or len(row.cells) == width)
    return Layout([], width, first_row.line_number, column_indices)


def find_named_header(rows: list[Row], schema: TableSchema, name: str) -> int | None:
    """Return the index of the row that has all of `schema.columns`. A title or a data cell may have a name too."""
    matches = []
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        above = rows[index - 1]
        is_adjacent = above.line_number + above.line_count == row.line_number
        may_be_data = is_adjacent and len(above.cells) == len(row.cells) and _count_values(above) > 1
        if may_be_data and not _is_above_numbers(row.cells, rows[index + 1 :], schema):
            continue
        if all(find_column(row.cells, len(row.cells), column, name) is not None for column in schema.columns):
            if get_regularity(rows, index) > 0.5:
                return index
            matches.append(index)
    return next(iter(matches), None)


def get_regularity(rows: list[Row], index: int) -> float:
    """Return the fraction of the rows below `index` that have the same width as that row."""
    widths = [len(row.cells) for row in rows[index + 1 :]]
    return widths.count(len(rows[index].cells)) / len(widths) if widths else 1


def _find_first_full_row(rows: list[Row], schema: TableSchema) -> int:
    """Return the index of the first row that is not a title. Titles are narrower than the table, or mostly empty."""
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if schema.is_ragged:
            if _count_values(row) >= min(2, schema.min_column_count):
                return index
        elif row.cells and _count_values(row) >= min(2, len(row.cells)) and get_regularity(rows, index) > 0.5:
            return index
    return 0


def _find_optional_header(
    rows: list[Row], first_index: int, schema: TableSchema, has_header: bool | None, name: str
) -> int | None:
    """Return the index of the header, if `schema.columns` has no names to find it by."""
    if _has_numeric_name(rows, first_index, schema):
        return first_index
    for index in range(first_index, min(len(rows), first_index + _MAX_UNNAMED_TITLE_ROWS)):
        row = rows[index]
        rows_below = [other for other in rows[index + 1 :] if other.cells != row.cells]  # joined files repeat a header
        if index > first_index and _count_values(row) < 2:
            continue
        if schema.has_id_columns and _resembles_ids(row.cells, rows_below):
            return None
        is_named = schema.is_header(row.cells, [other.cells for other in rows_below])
        has_evidence = schema.has_id_columns and (is_named or len(rows_below) > 1)
        id_columns = _find_id_columns(row.cells, rows_below) if has_evidence else []
        is_distinct = _is_above_numbers(row.cells, rows_below, schema) or any(map(_is_uniform, id_columns))
        may_follow_data = any(_count_values(above) >= _count_values(row) for above in rows[first_index:index])
        if (
            (id_columns and (is_named or is_distinct))
            or (is_named and is_distinct)
            or ((is_named or is_distinct) and not may_follow_data)
        ):
            return index
        if id_columns and has_header:
            return index
        if id_columns:
            raise W2VError(
                f"{name}, line {row.line_number:,}, could be a header or data: {', '.join(row.cells)[:80]}.",
                t"Pass {Option('header', True)} or {Option('header', False)}.",
            )
    return None


def _has_numeric_name(rows: list[Row], index: int, schema: TableSchema) -> bool:
    """Return whether a column number in `schema.columns` is a name in the row at `index`, as `2020` may be."""
    cells = rows[index].cells
    for column_index, cell in enumerate(cells):
        if cell in schema.columns:
            values = _get_column(rows[index + 1 :], column_index)
            if not 1 <= int(cell) <= len(cells) or (values and not any(map(NUMERIC_CELL.fullmatch, values))):
                return True
    return False


def _is_above_numbers(cells: list[str], rows_below: list[Row], schema: TableSchema) -> bool:
    """Return whether `cells` has no number, and has a name above a column of numbers or times."""
    if any(NUMERIC_CELL.fullmatch(cell) for cell in cells if cell not in schema.columns):
        return False
    rows_below = [row for row in rows_below if schema.is_ragged or len(row.cells) == len(cells)]
    min_value_count = len(rows_below) // 2 + 1 if schema.is_ragged else 1
    columns = (_get_column(rows_below, index) for index, cell in enumerate(cells) if _COLUMN_NAME.match(cell))
    return any(len(values) >= min_value_count and all(map(NUMERIC_CELL.fullmatch, values)) for values in columns)


def _resembles_ids(cells: list[str], rows_below: list[Row]) -> bool:
    """Return whether one of the first two non-empty `cells` recurs below, apart from its digits."""
    patterns = {_mask_digits(cell) for row in rows_below for cell in row.cells}
    return any(_mask_digits(cell) in patterns for cell in list(filter(None, cells))[:2])


def _find_id_columns(cells: list[str], rows_below: list[Row]) -> list[list[str]]:
    """Return the columns in which every value has a digit, and the entry of `cells` has none."""
    columns = (_get_column(rows_below, index) for index, cell in enumerate(cells) if cell and not _has_digit(cell))
    min_value_count = 2 if len(rows_below) > 1 else 1
    return [values for values in columns if len(values) >= min_value_count and all(map(_has_digit, values))]


def _is_uniform(ids: list[str]) -> bool:
    """Return whether `ids` look generated: they differ only in their digits, or are hashes of one length."""
    return len(set(map(_mask_digits, ids))) == 1 or _MIN_HASH_LENGTH <= min(map(len, ids)) == max(map(len, ids))


def find_column(header: list[str], width: int, column: ColumnName, name: str) -> int | None:
    """Return the index of `column`, a name in `header` or a 1-based number up to `width`, in the table `name`."""
    for alias in _get_aliases(column):
        for fold in str, str.casefold:
            indices = [index for index, cell in enumerate(header) if fold(cell) == fold(alias)]
            if len(indices) > 1:
                raise W2VError(f"{name} has {len(indices)} columns named {alias!r}.", "Give the number of one, from 1.")
            if indices:
                return indices[0]
    return int(column) - 1 if isinstance(column, str) and column.isdecimal() and 1 <= int(column) <= width else None


def _get_aliases(column: ColumnName) -> tuple[str, ...]:
    return (column,) if isinstance(column, str) else column


def _get_column(rows: list[Row], index: int) -> list[str]:
    return [cell for row in rows if (cell := row.get_cell(index))]


def _count_values(row: Row) -> int:
    return len(row.cells) - row.cells.count("")


def _mask_digits(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
