"""Look up the named fields of records, describe a missing field, and convert cells to strings."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from w2vcli.errors import W2VError
from w2vcli.io import compute as pc
from w2vcli.messages import MessageLike, Option
from w2vcli.readers.metadata import Column, list_values, to_object_array
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import BATCH_BYTES, ColumnBatch, ValueBatch
from w2vcli.readers.statistics import ReadStatistics

DEFAULT_FIELDS = ("words", "text")
_MAX_BATCH_ROWS = 50_000
_MISSING = object()


class BadRecordError(Exception):
    """A record is invalid. The arguments are the problem, which follows the record's location, and an optional hint."""

    def report(self, location: str, statistics: ReadStatistics) -> None:
        statistics.report_bad_record(f"{location}, {self.args[0]}", *self.args[1:])


def get_field(record: Any, field: str | None, options: ReaderOptions) -> Any:
    """Return the value of the dotted `field` in `record`, or of the default field. Raises BadRecordError if absent."""
    if type(record) is not dict and not isinstance(record, Mapping):
        raise BadRecordError(f"holds {describe_type(record)} where an object with named fields should be")
    if field is None:
        first, second = DEFAULT_FIELDS
        if second in record and record.get(first) is None:
            return record[second]
        if first in record:
            return record[first]
    elif field in record:
        return record[field]
    elif (value := _find_nested_field(record, field)) is not _MISSING:
        return value
    raise BadRecordError(*describe_missing_field(field, list_field_names(record), options))


def _find_nested_field(value: Any, field: str) -> Any:
    try:
        for name in field.split("."):
            value = value[int(name)] if isinstance(value, list) and name.isdecimal() else value[name]
    except LookupError, TypeError:
        return _MISSING
    return value


def list_field_names(record: Mapping[Any, Any], prefix: str = "") -> list[str]:
    """Return the dotted names of the fields of `record`, up to four levels deep."""
    names = []
    for name, value in record.items():
        is_nested = isinstance(value, Mapping) and value and prefix.count(".") < 3
        names += list_field_names(value, f"{prefix}{name}.") if is_nested else [f"{prefix}{name}"]
    return names


def get_field_aliases(field: str | None) -> Sequence[str]:
    """Return the names to try for `field`, in order of precedence."""
    return [field] if field else DEFAULT_FIELDS


def describe_missing_field(
    field: str | None, field_names: Sequence[str], options: ReaderOptions
) -> tuple[str, MessageLike]:
    """Return the problem and the hint for a source that has `field_names` but not `field`."""
    option_names: dict[str | None, str] = {
        **dict.fromkeys(options.kept_columns, "keep_columns"),
        **dict.fromkeys((condition.column for condition in options.conditions), "where"),
        options.label_column: "labels",
        options.order_by: "order_by",
        **dict.fromkeys(options.group_columns, "group_by"),
        None: "field",
        options.field: "field",
    }
    aliases = " or ".join(map(repr, get_field_aliases(field)))
    problem = f"has no field {aliases} ({format_field_names(field_names)})"
    return problem, t"Name the right one with {Option(option_names[field])}"


def make_missing_field_error(
    name: str, field: str | None, field_names: Sequence[str], options: ReaderOptions
) -> W2VError:
    problem, hint = describe_missing_field(field, field_names, options)
    return W2VError(f"{name} {problem}.", t"{hint}.")


def format_field_names(names: Sequence[str]) -> str:
    return f"fields seen: {', '.join(name[:40] for name in names[:20]) or 'none'}" + ", ..." * (len(names) > 20)


def describe_type(value: Any) -> str:
    if value is None or isinstance(value, Mapping):
        return "a null" if value is None else "an object"
    return f"a {type(value).__name__} value"


def extract_columns(values: ValueBatch, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[ColumnBatch]:
    """Yield `options.fields` of the records in `values`, as arrays of Python objects.

    A missing required field gives a `BadRecordError` object, which is reported only if `where` keeps the row. Any
    other missing field gives None.

    Raises:
        W2VError: No record has one of those other fields.
    """
    fields, required_fields = options.fields, options.required_fields
    optional_fields: list[Any] = fields[len(required_fields) :]
    unseen_fields, has_records = dict.fromkeys(optional_fields), False
    numbered_records = islice(values.numbered_records, options.limit)
    needs_mappings = bool(options.group_by or options.label_column)
    while True:
        row_numbers, cells, byte_count = [], [], 0
        for number, record in numbered_records:
            row_numbers.append(number)
            is_mapping = type(record) is dict or isinstance(record, Mapping)
            if is_mapping and not statistics.field_names:
                statistics.field_names = list_field_names(record)
            for field in required_fields:
                try:
                    is_bare = not is_mapping and (record is None or not needs_mappings)
                    cell = record if is_bare else get_field(record, field, options)
                except BadRecordError as error:
                    cell = error.with_traceback(None)
                if type(cell) is str:
                    byte_count += len(cell)
                elif type(cell) is not int and isinstance(cell, list | Iterator | np.ndarray):
                    cell = list(cell)  # an iterator can be read only once, and a generator may reuse its list
                    byte_count += 16 * len(cell)
                cells.append(cell)
            for field in optional_fields:
                cell = record[field] if is_mapping and field in record else _find_nested_field(record, field)
                if cell is not _MISSING:
                    unseen_fields.pop(field, None)
                    byte_count += len(cell) if type(cell) is str else 0
                cells.append(None if cell is _MISSING else cell)
            has_records = has_records or record is not None
            if byte_count >= BATCH_BYTES or len(row_numbers) == _MAX_BATCH_ROWS:
                break
        else:
            if unseen_fields and has_records:
                name = values.location.rpartition(", ")[0]
                raise make_missing_field_error(name, next(iter(unseen_fields)), statistics.field_names, options)
        if not row_numbers:
            return
        columns = [to_object_array(cells[index :: len(fields)]) for index in range(len(fields))]
        yield ColumnBatch(columns, row_numbers, values.location)


def format_columns(rows: ColumnBatch, statistics: ReadStatistics) -> ColumnBatch:
    """Convert columns of Python objects to Arrow strings. A bad record is reported once, and its cells are empty."""
    try:
        columns = [list(map(format_cell, column.tolist())) for column in rows.columns]
    except BadRecordError:
        formatted_rows = []
        for index, row in enumerate(zip(*rows.columns, strict=True)):
            try:
                formatted_rows.append(list(map(format_cell, row)))
            except BadRecordError as error:
                error.report(rows.format_location(index), statistics)
                formatted_rows.append([""] * len(row))
        columns = list(map(list, zip(*formatted_rows, strict=True)))
    return rows._replace(columns=[pa.array(column, pa.string()) for column in columns])


def cast_to_strings(column: Column, rows: ColumnBatch, statistics: ReadStatistics) -> pa.StringArray:
    """Return `format_cell` of each value of `column`, which belongs to `rows`."""
    if not isinstance(column, np.ndarray):
        if pa.types.is_dictionary(column.type):
            values = column.dictionary  # Arrow has no `take` for the string views that polars exports
            column = (values.cast(pa.string()) if is_text(values.type) else values).take(column.indices)
        with suppress(pa.ArrowInvalid):
            if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
                column = column.cast(pa.int64())
            elif is_binary(column.type) and pc.all(pc.utf8_is_printable(column.cast(pa.string()))).as_py():
                column = column.cast(pa.string())
        if pa.types.is_fixed_size_binary(column.type):  # a hash or a UUID, even if its bytes happen to be printable
            return pa.array([(value or b"").hex() for value in column.to_pylist()], pa.string())
        if is_text(column.type) or pa.types.is_integer(column.type):
            return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
    return format_columns(rows._replace(columns=[to_object_array(list_values(column))]), statistics).columns[0]


def is_text(data_type: pa.DataType) -> bool:
    return data_type in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(data_type: pa.DataType) -> bool:
    return data_type in (pa.binary(), pa.large_binary(), pa.binary_view())


def is_list(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def format_cell(value: Any) -> str:
    """Return an id, label or time as a CSV file would hold it, so that all sources agree. A missing value gives "".

    Raises:
        BadRecordError: `value` is not a scalar, cannot be represented exactly, or is itself such an error.
    """
    if type(value) is int:
        return str(value)
    if isinstance(value, str):
        try:
            return value.strip() if value.isascii() else value.strip().encode().decode()
        except UnicodeEncodeError:
            raise BadRecordError("holds a lone surrogate, which is half of a character") from None
    if isinstance(value, BadRecordError):
        raise value
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):  # a subclass, such as BSON's Binary, is declared not to be text
            if type(value) is bytes and (text := value.decode()).isprintable():
                return text.strip()
        return value.hex()
    if isinstance(value, Collection):
        raise BadRecordError(
            f"holds {describe_type(value)} where a single value should be", "Name a part of it, with dots"
        )
    if value is None or ((value == value) is not True and (value == value) is not np.True_):  # NaN, NaT or NA
        return ""
    if isinstance(value, float | np.floating) and value.is_integer():  # data frames turn ids into floats
        if abs(float(value)) >= 2**63:
            raise BadRecordError("holds a number that is too large to read exactly", "Put it in quotes")
        return str(int(value))
    if isinstance(value, Decimal):  # its scale belongs to the column's type, not to the id
        digits = format(value, "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if hasattr(value, "to_decimal"):  # BSON's Decimal128
        return format_cell(value.to_decimal())
    return value.isoformat() if isinstance(value, date) else str(value)
