"""The one writer of tables: Arrow record batches to CSV, TSV, JSONL, JSON, Parquet or plain lines."""

import codecs
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from w2vcli.io.arrow import get_string_bytes, to_string_array
from w2vcli.io.cells import format_cells, is_vector_type, join_cells
from w2vcli.io.formats import TABLE_FORMATS, Recognizer, choose_format
from w2vcli.io.output import open_output

_DELIMITERS = {"csv": ",", "tsv": "\t", "lines": "\t"}
_MAX_FORMATTED_BYTES = 2**24
"""Larger batches are formatted in slices, which bounds memory and keeps Arrow's 32-bit offsets in range."""


def write_table(
    path: Path,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    *,
    default: str | None = None,
    decimals: int | None = None,
    recognize_headerless: Recognizer | None = None,
    force: bool = False,
) -> None:
    """Write `batches` to `path` one at a time, in the table format that its extension names.

    In CSV and TSV, text that a spreadsheet would evaluate gets a leading apostrophe, and a column of fixed-size float
    lists becomes the columns `NAME_0`, `NAME_1` and so on. JSON and Parquet hold text unchanged.

    Args:
        path: The output file, opened with `open_output` before the first batch is requested.
        schema: The columns. A batch may hold any of them dictionary-encoded, which formats each entry only once.
        batches: The rows.
        default: The format for an extension that names none. `lines` is tab-separated text as commands print it,
            and needs `recognize_headerless`.
        decimals: Decimal places for float columns in the text formats. By default they are exact.
        recognize_headerless: If given, no header row is written, and this recognises an earlier output in CSV, TSV or
            `lines`.
        force: Replace a file of another format, or a table with other columns.

    Raises:
        UsageError: The extension names no table format.
        W2VError: The existing file may not be replaced, or writing failed.
    """
    formats = (*TABLE_FORMATS, "lines") if default == "lines" else TABLE_FORMATS
    format = choose_format(path, formats, default)
    columns, recognize = (
        (_expand_names(schema), recognize_headerless) if format in _DELIMITERS else (schema.names, None)
    )
    with open_output(path, [format], default=format, columns=columns, recognize=recognize, force=force) as output:
        # Excel reads CSV as UTF-8 only after a byte order mark, which would break numpy.loadtxt on bare numbers.
        if format == "csv" and not (recognize and all(map(is_vector_type, schema.types))):
            output.file.write(codecs.BOM_UTF8)
        write_batches(output.file, format, schema, batches, decimals=decimals, has_header=not recognize)


def write_batches(
    file: BinaryIO,
    format: str,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    *,
    decimals: int | None = None,
    has_header: bool = True,
) -> None:
    """Write `batches` to the open `file` in `format`: a table format or `lines`. See `write_table`.

    `has_header` applies to CSV, TSV and `lines`.
    """
    if format == "parquet":
        _write_parquet(file, schema, batches)
    elif format in _DELIMITERS:
        if has_header:
            file.write(_format_header(_expand_names(schema), format))
        _write_delimited(file, _format_batches(batches, format, decimals), _DELIMITERS[format])
    else:
        _write_json(file, schema.names, _format_batches(batches, "json", decimals), format == "json")


def _expand_names(schema: pa.Schema) -> list[str]:
    names = []
    for field in schema:
        is_vector = is_vector_type(field.type)
        names += [f"{field.name}_{index}" for index in range(field.type.list_size)] if is_vector else [field.name]
    return names


def _format_header(names: list[str], dialect: str) -> bytes:
    cells = format_cells(to_string_array(names), dialect).to_pylist()
    header = [name if name.isidentifier() else cell for name, cell in zip(names, cells, strict=True)]
    return f"{_DELIMITERS[dialect].join(header)}\n".encode()


def _format_batches(batches: Iterable[pa.RecordBatch], dialect: str, decimals: int | None) -> Iterator[list[pa.Array]]:
    """Yield the formatted cells of each column, for each non-empty slice of each batch."""
    dictionaries: dict[int, tuple[pa.Array, pa.Array]] = {}

    def format_column(index: int, column: pa.Array) -> pa.Array:
        if not pa.types.is_dictionary(column.type):
            return format_cells(column, dialect, decimals)
        if index not in dictionaries or not dictionaries[index][0].equals(column.dictionary):
            dictionaries[index] = column.dictionary, format_cells(column.dictionary, dialect, decimals)
        return dictionaries[index][1].take(column.indices)

    for batch in batches:
        slice_rows = max(1, len(batch) * _MAX_FORMATTED_BYTES // max(1, batch.nbytes))
        for start in range(0, len(batch), slice_rows):
            yield [format_column(index, column) for index, column in enumerate(batch.slice(start, slice_rows).columns)]


def _write_delimited(file: BinaryIO, batches: Iterable[list[pa.Array]], delimiter: str) -> None:
    for columns in batches:
        parts = [part for cells in columns for part in (delimiter, cells)][1:]
        null_text = '""' if delimiter == "," and len(columns) == 1 else ""  # readers skip an empty line
        lines = join_cells([*parts, "\n"], null_handling="replace", null_replacement=null_text)
        file.write(get_string_bytes(lines))


def _write_json(file: BinaryIO, names: list[str], batches: Iterable[list[pa.Array]], as_array: bool) -> None:
    """Write one object a line, as JSONL or as the items of one array."""
    keys = [f", {key}: " for key in format_cells(to_string_array(names), "json").to_pylist()]
    keys[0] = (",\n{" if as_array else "{") + keys[0].removeprefix(", ")
    skipped_bytes = 2 * as_array  # the separator before the first item
    file.write(b"[" * as_array)
    for columns in batches:
        parts = [part for pair in zip(keys, columns, strict=True) for part in pair]
        end = "}" if as_array else "}\n"
        lines = join_cells([*parts, end], null_handling="replace", null_replacement="null")
        file.write(get_string_bytes(lines)[skipped_bytes:])
        skipped_bytes = 0
    file.write(b"]\n" * as_array)


def _write_parquet(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(file, schema) as writer:
        for batch in batches:
            if len(batch):
                writer.write_batch(batch.cast(schema))
