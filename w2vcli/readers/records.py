"""Serialize table columns and Python values (texts, token lists, or mappings that hold either) as record batches."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import islice
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from w2vcli.errors import UsageError
from w2vcli.io import compute as pc
from w2vcli.io.arrow import append_suffix, get_string_bytes, join_lines, replace_bytes
from w2vcli.progress import format_bytes
from w2vcli.readers.fields import (
    BadRecordError,
    cast_to_strings,
    describe_type,
    format_cell,
    get_field,
    is_text,
    list_field_names,
)
from w2vcli.readers.metadata import list_values
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import (
    BATCH_BYTES,
    MAX_RECORD_BYTES,
    SEPARATOR_ESCAPES,
    ColumnBatch,
    RecordBatch,
    ValueBatch,
    serialize_tokens,
)
from w2vcli.readers.statistics import ReadStatistics


def serialize_rows(rows: ColumnBatch, options: ReaderOptions, statistics: ReadStatistics) -> Iterable[RecordBatch]:
    """Return a record for each of `rows`: its first column, or the nodes and weight of a graph's edge."""
    if not isinstance(column := rows.columns[0], np.ndarray):
        if options.kind == "graph":
            return [_serialize_edges(rows._replace(columns=rows.columns[: 2 + options.weights]), statistics)]
        if is_text(column.type):
            return [RecordBatch(join_lines(column.cast(pa.string())))]
        if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            item_type = column.type.value_type
            if (is_text(item_type) or pa.types.is_integer(item_type)) and not column.values.null_count:
                return [_serialize_token_lists(column)]
    values = ValueBatch(zip(rows.row_numbers, list_values(column), strict=True), rows.location)
    return serialize_values(values, options, statistics, selects_field=False)


def serialize_values(
    values: ValueBatch, options: ReaderOptions, statistics: ReadStatistics, selects_field: bool = True
) -> Iterator[RecordBatch]:
    """Yield a record for each of `values`, up to `options.limit`. With `selects_field`, a mapping gives its field."""
    lines: list[bytes] = []
    flags: list[bool] = []
    byte_count = 0
    for number, value in islice(values.numbered_records, options.limit):
        try:
            if selects_field and (type(value) is dict or isinstance(value, Mapping)):
                if not statistics.field_names:
                    statistics.field_names = list_field_names(value)
                value = get_field(value, options.field, options)
            line, is_tokenized = _serialize_value(value)
        except BadRecordError as error:
            error.report(f"{values.location} {number:,}", statistics)
            line, is_tokenized = b"", False
        lines.append(line)
        flags.append(is_tokenized)
        if (byte_count := byte_count + len(line) + 8) >= BATCH_BYTES:
            yield RecordBatch.from_lines(lines, flags)
            lines, flags, byte_count = [], [], 0
    if lines:
        yield RecordBatch.from_lines(lines, flags)


def _serialize_token_lists(column: pa.ListArray) -> RecordBatch:
    tokens = append_suffix(replace_bytes(column.flatten().cast(pa.string()), SEPARATOR_ESCAPES), b" ")
    offsets = np.append(0, np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy()))
    return RecordBatch(join_lines(pc.binary_join(pa.ListArray.from_arrays(offsets, tokens), b"")), is_tokenized=True)


def _serialize_edges(rows: ColumnBatch, statistics: ReadStatistics) -> RecordBatch:
    cells = [
        column.cast(pa.string()).fill_null("")
        if index == 2 and pa.types.is_floating(column.type)  # a weight, which cast_to_strings converts row by row
        else cast_to_strings(column, rows, statistics)
        for index, column in enumerate(rows.columns)
    ]
    lines = pc.binary_join_element_wise(*(replace_bytes(column, SEPARATOR_ESCAPES) for column in cells), b" ")
    return RecordBatch(bytes(get_string_bytes(append_suffix(lines, b" \n"))), is_tokenized=True)


def _serialize_value(value: Any) -> tuple[bytes, bool]:
    """Return the line of `value`, and whether it is a token list. Releasing its strings at once keeps this fast."""
    try:
        if isinstance(value, str):
            line, is_tokenized = value.encode().replace(b"\n", b" "), False
        elif type(value) is list or isinstance(value, Iterator | list | tuple | np.ndarray):
            line, is_tokenized = _serialize_items(value if type(value) is list else list(value)), True
        elif value is None or (isinstance(value, float) and value != value):  # data frames store a missing text as NaN
            line, is_tokenized = b"", False
        elif isinstance(value, BadRecordError):  # deferred by `extract_columns`
            raise value
        elif isinstance(value, PathLike):
            raise UsageError("Files are read only from a list of paths.", "Put them in one, with nothing else.")
        else:
            raise BadRecordError(f"holds {describe_type(value)} where a text or a list of tokens should be")
    except UnicodeEncodeError:
        raise BadRecordError("holds a lone surrogate, which is half of a character") from None
    if len(line) > MAX_RECORD_BYTES:
        raise BadRecordError(f"is over {format_bytes(MAX_RECORD_BYTES)}", "Split it into several")
    return line, is_tokenized


def _serialize_items(items: list[Any]) -> bytes:
    try:
        return serialize_tokens(items)
    except TypeError:
        return serialize_tokens(list(map(_format_token, items)))


def _format_token(value: Any) -> str:
    if isinstance(value, float) and not abs(value) < 2**63:  # a JSON integer of over 64 bits is parsed as a float
        raise BadRecordError("holds a number that is too large to read exactly, or is NaN", "Put it in quotes")
    if isinstance(value, str) or (isinstance(value, Real) and not isinstance(value, bool)):
        return str(value)
    if isinstance(value, Decimal):
        return format_cell(value)
    hint = "If these objects are the records, save their array alone, as `jq .FIELD` does"
    raise BadRecordError(f"holds {describe_type(value)} where a token should be", *[hint] * isinstance(value, Mapping))
