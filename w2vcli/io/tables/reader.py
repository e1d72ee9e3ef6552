"""Open a table, detect its layout from a sample, and stream its rows."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain, islice
from typing import TYPE_CHECKING, Any, BinaryIO

from w2vcli.errors import W2VError
from w2vcli.io.lines import check_record_size, count_lines, read_utf8_chunks, split_line_chunks
from w2vcli.io.tables import workbook
from w2vcli.io.tables.dialect import detect_delimiter
from w2vcli.io.tables.header import Layout, MissingColumnError, find_layout
from w2vcli.io.tables.schema import NO_DELIMITER, WHITESPACE, Row, RowNumbers, TableOptions, TableSchema
from w2vcli.io.tables.splitting import split_lines, split_ragged_rows, split_records
from w2vcli.messages import Option

if TYPE_CHECKING:
    import pyarrow as pa

_SAMPLE_BYTES, _SAMPLE_ROWS = 100_000, 200
_WORKBOOK_BATCH_ROWS = 2**14
_DELIMITER_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*')  # Excel's optional first line


def read_table(stream: BinaryIO, name: str, schema: TableSchema, options: TableOptions | None = None) -> Table:
    """Return the table in the decompressed `stream`, which must stay open while its rows are read.

    Args:
        stream: Delimited text or a workbook. It need not be seekable.
        name: The source's name, for messages.
        schema: The columns and conventions that the caller expects.
        options: The user's overrides of detection.

    Raises:
        MissingColumnError: One of `schema.columns` is not in the table.
        W2VError: The input is not a table, or its layout is ambiguous. The message names the option that decides.
    """
    return TableFile(stream, name, options or TableOptions()).parse(schema)


class TableFile:
    """An opened table, for callers that choose a schema by `sample_lines`, its first lines (none for a workbook)."""

    def __init__(self, stream: BinaryIO, name: str, options: TableOptions) -> None:
        self._name, self._options = name, options
        buffered: Any = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
        self._sheets: dict[str, list[Row]] | None = None
        self.sample_lines: list[str] = []
        if buffered.peek(4).startswith(workbook.SIGNATURES):
            self._sheets = workbook.read_sheets(buffered, name, options.sheet)
            return
        chunks = read_utf8_chunks(buffered, name, options.encoding)
        self._chunks = split_line_chunks(chunks, name, options.encoding, options.on_bad_row)
        self._buffer, self._sample_end = b"", 0
        self._extend_sample()

    def parse(self, schema: TableSchema) -> Table:
        """Detect the layout and return the table. See `read_table`."""
        if self._sheets is not None:
            return self._select_sheet(self._sheets, schema)
        lines, delimiter = self.sample_lines, self._options.delimiter
        if lines and (declaration := _DELIMITER_DECLARATION.fullmatch(lines[0])):
            lines[0], delimiter = "", delimiter or declaration[1]
        while True:  # comments, or one long record, may fill the sample
            candidates = [delimiter] if delimiter else self._find_candidates(schema.delimiters)
            samples = {candidate: self._split_sample(candidate, schema) for candidate in candidates}
            if min(map(len, samples.values())) > 2 or self._is_sample_complete:
                break
            self._extend_sample()
        delimiter = delimiter or detect_delimiter(samples, lines, self._name, schema)
        layout = find_layout(samples[delimiter], schema, self._options.header, self._name)
        table = Table(self._name, schema, self._options, layout, samples[delimiter])
        table.delimiter, table.chunks = delimiter, chain([(1, self._buffer)], self._chunks)
        if schema.comment_pattern:
            preamble = enumerate(lines[: layout.first_line_number - 1], 1)
            table.comments = {number: line for number, line in preamble if re.match(schema.comment_pattern, line)}
        return table

    def _extend_sample(self) -> None:
        """Double the size of `sample_lines`."""
        start, min_end = self._sample_end, max(_SAMPLE_BYTES, 2 * self._sample_end)
        while len(self._buffer) <= min_end and (chunk := next(self._chunks, None)):
            self._buffer += chunk[1]
        self._sample_end = self._buffer.find(b"\n", min_end) + 1 or len(self._buffer)
        self._is_sample_complete = len(self._buffer) <= min_end
        self.sample_lines += split_lines(self._buffer[start : self._sample_end].decode())

    def _find_candidates(self, delimiters: Sequence[str]) -> list[str]:
        """Return those of `delimiters` that may occur in the sample. The first is kept, for a single column."""
        always = delimiters[0], WHITESPACE, NO_DELIMITER
        return [key for key in delimiters if key in always or self._buffer.find(key.encode(), 0, self._sample_end) >= 0]

    def _split_sample(self, delimiter: str, schema: TableSchema) -> list[Row]:
        if schema.is_ragged:
            rows = split_ragged_rows(self.sample_lines, 1, delimiter, schema)
        else:
            is_final = self._is_sample_complete or self._sample_end > 100 * _SAMPLE_BYTES
            rows = split_records(self.sample_lines or [""], 1, delimiter, None, is_final)
        return _take_sample(rows, schema)

    def _select_sheet(self, sheets: dict[str, list[Row]], schema: TableSchema) -> Table:
        """Return the only sheet that has `schema.columns`."""
        tables, errors = {}, []
        for title, rows in (sheets or {"": []}).items():
            comments = {}
            if schema.comment_pattern:
                is_comment = re.compile(schema.comment_pattern).match
                comments = {row.line_number: "\t".join(row.cells) for row in rows if is_comment(row.cells[0])}
                rows = [row for row in rows if row.line_number not in comments]
            try:
                layout = find_layout(sample := _take_sample(rows, schema), schema, self._options.header, self._name)
            except MissingColumnError as error:
                errors.append(error)
                continue
            tables[title] = table = Table(self._name, schema, self._options, layout, sample)
            table.sheet_rows = [row for row in rows if row.line_number >= layout.first_line_number]
            table.comments = comments
        if not tables:
            raise errors[0]
        if len(tables) > 1:
            raise W2VError(
                f"{self._name} has several sheets ({', '.join(tables)}).",
                t"Pass {Option('sheet')}, or save one separately.",
            )
        return tables.popitem()[1]


def _take_sample(rows: Iterable[Row], schema: TableSchema) -> list[Row]:
    stripped = (row._replace(cells=[cell.strip() for cell in row.cells]) for row in rows)
    return list(islice((row for row in stripped if any(row.cells)), schema.skip_row_count, _SAMPLE_ROWS))


class Table:
    """The rows below a table's header. They can be iterated once, by one of the `iter_` methods.

    Attributes:
        name: The source's name.
        header: The stripped column names, or an empty list if there is no header.
        width: The number of cells in the header, or in the first full row.
        column_indices: The 0-based index of each of the schema's `columns`.
        delimiter: The delimiter; a tab for a workbook.
        sample_rows: Up to 200 of the first rows, with stripped cells.
        comments: The comment lines read so far, by line number.
    """

    def __init__(
        self, name: str, schema: TableSchema, options: TableOptions, layout: Layout, sample: list[Row]
    ) -> None:
        self.name, self._schema, self._on_bad_row = name, schema, options.on_bad_row
        self.header, self.width, self._first_line_number, self.column_indices = layout
        self.sample_rows = [row for row in sample if row.line_number >= layout.first_line_number]
        self.delimiter = "\t"
        self.comments: dict[int, str] = {}
        self.chunks: Iterator[tuple[int, bytes]] = iter(())
        self.sheet_rows: list[Row] = []

    def iter_rows(self) -> Iterator[Row]:
        """Yield the rows of a ragged table, with stripped cells. This is pure Python, for small files."""
        yield from (Row(row.line_number, [cell.strip() for cell in row.cells]) for row in self.sheet_rows)
        for first_line_number, data in self._iter_chunks():
            lines = split_lines(data.decode())
            if self._schema.comment_pattern:
                is_comment = re.compile(self._schema.comment_pattern).match
                self.comments |= {
                    number: line for number, line in enumerate(lines, first_line_number) if is_comment(line)
                }
            yield from split_ragged_rows(lines, first_line_number, self.delimiter, self._schema)

    def iter_row_batches(self) -> Iterator[tuple[pa.ListArray, RowNumbers]]:
        """Yield the same rows as `iter_rows`, in batches: a list array of strings, and the line numbers."""
        import pyarrow as pa

        from w2vcli.io.tables.batches import parse_ragged_rows

        for rows in batched(self.iter_rows() if self.sheet_rows else (), _WORKBOOK_BATCH_ROWS, strict=False):
            yield pa.array([row.cells for row in rows]), [row.line_number for row in rows]
        for first_line_number, data in self._iter_chunks():
            cells, indices, comments = parse_ragged_rows(data, self.delimiter, self._schema)
            self.comments |= {first_line_number + index: line for index, line in comments.items()}
            if len(cells):
                yield cells, first_line_number + indices

    def iter_column_batches(
        self, column_indices: Sequence[int] | None = None
    ) -> Iterator[tuple[list[pa.StringArray], Sequence[int]]]:
        """Yield batches of a rectangular table: a string array for each column, and the rows' line numbers.

        `column_indices` defaults to those of the schema's `columns`. Cells are not stripped. A malformed row is
        passed to `on_bad_row`, and has empty cells if that returns.
        """
        from w2vcli.io.tables.batches import parse_regular_records

        indices = self.column_indices if column_indices is None else column_indices
        for sheet_rows in batched(self.sheet_rows, _WORKBOOK_BATCH_ROWS, strict=False):
            yield self._build_columns(sheet_rows, indices)
        data, line_number = b"", self._first_line_number
        for _, chunk in chain(self._iter_chunks(), [(0, b"")]):
            if not (data := data + chunk):
                return
            if parsed := parse_regular_records(data, line_number, self.delimiter, self.width, indices, not chunk):
                columns, line_numbers, end = parsed
            else:
                lines = split_lines(data.decode())
                rows = list(split_records(lines, line_number, self.delimiter, self.width, not chunk))
                columns, line_numbers = self._build_columns(rows, indices)
                line_count = rows[-1].line_number + rows[-1].line_count - line_number if rows else 0
                end = len(data) - sum(len(line.encode()) + 1 for line in lines[line_count:])
            line_number += count_lines(data[:end])
            data = data[end:]
            check_record_size(len(data), self.name, line_number)
            yield columns, line_numbers

    def _iter_chunks(self) -> Iterator[tuple[int, bytes]]:
        for line_number, data in self.chunks:
            if (skip_count := self._first_line_number - line_number) > 0:
                line_number, data = self._first_line_number, b"".join(data.split(b"\n", skip_count)[skip_count:])
            if data:
                yield line_number, data

    def _build_columns(self, rows: Sequence[Row], indices: Sequence[int]) -> tuple[list[pa.StringArray], list[int]]:
        import pyarrow as pa

        for row in rows:
            if len(row.cells) != self.width:
                problem = f"does not have the first row's {self.width} columns"
                problem = problem if row.cells else "has a quotation mark that does not close its cell"
                hint = t"Fix the row, or pass {Option('delimiter')} if it is not {self.delimiter!r}"
                self._on_bad_row(f"{self.name}, line {row.line_number:,}, {problem}", hint)
                row.cells[:] = [""] * self.width
        columns = [pa.array([row.cells[index] for row in rows], pa.string()) for index in indices]
        return columns, [row.line_number for row in rows]
