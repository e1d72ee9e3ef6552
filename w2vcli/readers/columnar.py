"""Select fields from Arrow record batches, which Parquet files and data frames both provide."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2vcli.errors import W2VError
from w2vcli.messages import Option
from w2vcli.readers.fields import (
    format_field_names,
    get_field_aliases,
    is_binary,
    is_list,
    make_missing_field_error,
)
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import ColumnBatch
from w2vcli.readers.statistics import ReadStatistics

MAX_BATCH_ROWS = 16_384
_EDGE_COLUMN_NAMES = ("source", "src", "from"), ("target", "dst", "to"), ("weight",)


class FieldPath(NamedTuple):
    """A field's location in a schema.

    `column` is the top-level name followed by struct field names. `steps` continue from there into lists and maps.
    """

    column: tuple[str, ...]
    steps: tuple[str, ...] = ()


def resolve_fields(schema: pa.Schema, name: str, options: ReaderOptions, statistics: ReadStatistics) -> list[FieldPath]:
    """Return the path of each of `options.fields`, or of a graph's source, target and weight columns.

    Raises W2VError, which names the source `name`, if one is missing.
    """
    columns = {".".join(path): (path, data_type) for path, data_type in _list_columns(schema)}
    statistics.field_names = names = [name for name, column in columns.items() if not pa.types.is_struct(column[1])]
    fields, paths = options.fields, []
    if options.kind == "graph":
        edge_columns = (
            _find_edge_column(aliases, names, name) for aliases in _EDGE_COLUMN_NAMES[: 2 + options.weights]
        )
        fields, paths = fields[1:], [FieldPath(columns[column_name][0]) for column_name in edge_columns]
    for field in fields:
        candidates = (path for alias in get_field_aliases(field) for path in _find_paths(alias, columns))
        path = next(candidates, None)
        if not path or (field in options.required_fields and ".".join(path.column) not in names):
            raise make_missing_field_error(name, field, names, options)
        paths.append(path)
    return paths


def select_fields(
    batches: Iterable[pa.RecordBatch],
    paths: list[FieldPath],
    name: str,
    options: ReaderOptions,
    statistics: ReadStatistics,
) -> Iterator[ColumnBatch]:
    """Yield the columns at `paths` for each of `batches`."""
    first_row = 1
    for batch in filter(len, batches):
        columns = [_select_field(batch, path) for path in paths]
        rows = ColumnBatch(columns, range(first_row, first_row + len(batch)), f"{name}, row")
        first_row += len(batch)
        for index, column in enumerate(columns):
            is_text_field = index == 0 and options.kind == "text"  # without `encoding`, an id may be raw bytes
            if is_text_field or options.encoding:
                columns[index] = _decode_binary(column, rows, options, statistics)
        yield rows


def _list_columns(
    fields: Iterable[pa.Field], parents: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    for field in fields:
        path = (*parents, field.name)
        yield path, field.type
        if pa.types.is_struct(field.type):
            yield from _list_columns(field.type, path)


def _find_paths(field: str, columns: dict[str, tuple[tuple[str, ...], pa.DataType]]) -> Iterator[FieldPath]:
    """Yield each interpretation of the dotted `field`, longest column name first: a name may itself contain dots."""
    parts = field.split(".")
    for length in range(len(parts), 0, -1):
        if (column := columns.get(".".join(parts[:length]))) and _has_steps(column[1], parts[length:]):
            yield FieldPath(column[0], tuple(parts[length:]))


def _has_steps(data_type: pa.DataType, steps: Sequence[str]) -> bool:
    for step in steps:
        if pa.types.is_map(data_type) and data_type.key_type in (pa.string(), pa.large_string()):
            data_type = data_type.item_type
        elif is_list(data_type) and step.isdecimal() and int(step) < 2**31:
            data_type = data_type.value_type
        elif pa.types.is_struct(data_type) and data_type.get_field_index(step) >= 0:
            data_type = data_type.field(step).type
        else:
            return False
    return True


def _find_edge_column(aliases: Sequence[str], column_names: list[str], name: str) -> str:
    for alias in aliases:
        if match := next((column_name for column_name in column_names if column_name.casefold() == alias), None):
            return match
    raise W2VError(
        f"{name} has no column {aliases[0]!r} ({format_field_names(column_names)}).",
        t"Name the edge columns source and target, and weight for {Option('weights', True)}.",
    )


def _select_field(batch: pa.RecordBatch, path: FieldPath) -> pa.Array:
    """Return the column of `batch` at `path`. A row that lacks a list index or a map key gives null."""
    column = batch[path.column[0]]
    for step in *path.column[1:], *path.steps:
        if pa.types.is_struct(column.type):
            column = pc.struct_field(column, [step])
        elif pa.types.is_map(column.type):
            column = pc.map_lookup(column, pa.scalar(step, column.type.key_type), "first")
        else:
            lengths = pc.list_value_length(column).fill_null(0).to_numpy()
            indices = np.cumsum(lengths) - lengths + int(step)
            column = column.flatten().take(pa.array(indices, mask=lengths <= int(step)))
    column.validate(full=True)
    return column


def _decode_binary(column: pa.Array, rows: ColumnBatch, options: ReaderOptions, statistics: ReadStatistics) -> pa.Array:
    """Return a binary `column` as strings, since Hive and Impala store text so. Any other column is unchanged."""
    has_lists = is_list(column.type)
    if not is_binary(column.type.value_type if has_lists else column.type):
        return column
    text_type = pa.list_(pa.string()) if has_lists else pa.string()
    if not options.encoding:
        with suppress(pa.ArrowInvalid):
            return column.cast(text_type)
    encoding, decoded = options.encoding or "UTF-8", []
    for number, value in zip(rows.row_numbers, column.to_pylist(), strict=True):
        try:
            texts = [(data or b"").decode(encoding) for data in (value or [] if has_lists else [value])]
            decoded.append(texts if has_lists else texts[0])
        except UnicodeError:
            statistics.report_bad_record(
                f"{rows.location} {number:,}, is not valid {encoding}", t"Name its encoding with {Option('encoding')}"
            )
            decoded.append(None)
    return pa.array(decoded, text_type)
