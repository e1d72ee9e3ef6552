"""Read CSV, TSV and workbooks with the table reader: the selected columns of each row, or each row as a basket."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from w2vcli.errors import W2VError
from w2vcli.io.arrow import append_suffix, join_lines, replace_bytes
from w2vcli.io.tables import DELIMITERS, WHITESPACE, MissingColumnError, Table, TableSchema, read_table
from w2vcli.io.tables.values import make_locator, normalize_ids
from w2vcli.messages import Option
from w2vcli.readers.fields import DEFAULT_FIELDS, describe_missing_field
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import SEPARATOR_ESCAPES, ColumnBatch, Input, RecordBatch
from w2vcli.readers.statistics import ReadStatistics
from w2vcli.readers.streams import get_table_options, open_input

_BASKET_COLUMN_NAME = re.compile(r"(?i)(?:item|product|商品)(?:s|\(s\)|[ _]?\d+)?")


def read_csv(input: Input, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[ColumnBatch]:
    return _read_columns(
        input, options, statistics, (*DELIMITERS, WHITESPACE, "::") if options.group_by else DELIMITERS
    )


def read_tsv(input: Input, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[ColumnBatch]:
    return _read_columns(input, options, statistics, ["\t"])


read_xlsx = read_csv  # the table reader recognises a workbook by its first bytes


def read_baskets(input: Input, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[RecordBatch]:
    """Yield each row's non-empty cells as a token list."""
    schema = TableSchema(
        is_ragged=True,
        delimiters=(*DELIMITERS, "，", WHITESPACE),
        min_column_count=1,
        comment_pattern="# ",
        is_header=_is_basket_header,
    )
    with open_input(input) as stream:
        table = read_table(stream, input.name, schema, get_table_options(options, statistics))
        report_assumed_header(table, options, statistics)
        for rows, line_numbers in table.iter_row_batches():
            row_indices = pc.list_parent_indices(rows).to_numpy()
            items = normalize_ids(
                rows.values, make_locator(f"{input.name}, line", line_numbers, row_indices), options.stored_ids
            )
            tokens = pc.if_else(pc.equal(items, ""), b"", append_suffix(replace_bytes(items, SEPARATOR_ESCAPES), b" "))
            yield RecordBatch(
                join_lines(pc.binary_join(pa.ListArray.from_arrays(rows.offsets, tokens), b"")), is_tokenized=True
            )


def report_assumed_header(table: Table, options: ReaderOptions, statistics: ReadStatistics) -> None:
    """Record for the summary that `table` was read with a header, unless the `header` option decided it."""
    if options.header is None and table.header:
        names = ", ".join(table.header)[:60]
        note = t"Assumed that {table.name} has a header ({names}). If not, pass {Option('header', False)}."
        statistics.notes.setdefault("header", note)


def _read_columns(
    input: Input, options: ReaderOptions, statistics: ReadStatistics, delimiters: Sequence[str]
) -> Iterator[ColumnBatch]:
    columns = [field or DEFAULT_FIELDS for field in options.fields]
    schema = TableSchema(columns=columns, delimiters=delimiters, is_header=_has_default_names)
    with open_input(input) as stream:
        try:
            table = read_table(stream, input.name, schema, get_table_options(options, statistics))
        except MissingColumnError as error:
            if not schema.has_named_columns:
                raise
            problem, hint = describe_missing_field(
                options.fields[schema.columns.index(error.column)], error.seen_names, options
            )
            hint = t"{hint}; if no row names the columns, give a column's number, from 1"
            if len(error.seen_names) == 1:
                hint += t"; if the columns were not split, pass {Option('delimiter')}"
            if options.is_for_training and not options.group_by:
                hint += t". For a log of events, add {Option('group_by')}"
            raise W2VError(f"{input.name} {problem}.", t"{hint}.") from None
        if not schema.has_named_columns:
            report_assumed_header(table, options, statistics)
            if options.header is None and not table.header:
                note = t"Assumed that {input.name} has no header. If it has, pass {Option('header', True)}."
                statistics.notes.setdefault("no header", note)
        for arrays, line_numbers in table.iter_column_batches():
            yield ColumnBatch(arrays, line_numbers, f"{input.name}, line")


def _has_default_names(cells: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether `cells` are pandas's default column names, or include a default field that is not a value."""
    names = list(filter(None, cells))
    return names == list(map(str, range(len(names)))) or any(
        cell.casefold() in DEFAULT_FIELDS and all(row[index : index + 1] != [cell] for row in rows_below)
        for index, cell in enumerate(cells)
    )


def _is_basket_header(cells: list[str], rows_below: list[list[str]]) -> bool:
    items = {item for row in rows_below for item in row}
    is_named = all(_BASKET_COLUMN_NAME.fullmatch(cell) for cell in cells if cell)
    return is_named and not any(map(_BASKET_COLUMN_NAME.fullmatch, items))
