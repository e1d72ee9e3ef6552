"""Print or write per-record results, with the columns that `--keep-columns` copies. Commands import this lazily."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from w2vcli.cli.output import print_table
from w2vcli.errors import W2VError
from w2vcli.io.arrow import to_arrow
from w2vcli.io.cells import is_vector_type
from w2vcli.io.formats import TABLE_FORMATS, choose_format
from w2vcli.io.table_writer import write_batches, write_table
from w2vcli.readers.metadata import Column, RecordMetadata, list_values

ResultBatch = tuple[RecordMetadata, Sequence[Any]]
"""Some records, and an Arrow or NumPy array for each result field. A 2-D array is a column of vectors."""

_MAX_TERMINAL_CHARACTERS = 200
_PRINTED_DECIMALS = 4


def output_records(
    results: Iterable[ResultBatch],
    fields: Mapping[str, pa.DataType],
    column_names: Sequence[str] | None,
    *,
    output: Path | None,
    as_json: bool,
    force: bool,
    trailing_field_count: int = 1,
) -> None:
    """Print `results`, or write them to `output`, one batch at a time.

    A row is `record`, then `fields`, with the kept columns before the last field, which is the widest. JSON and JSONL
    nest the kept columns under "columns". Elsewhere, one whose name a field has too is called `columns.NAME`.

    Args:
        results: The batches.
        fields: The name and type of each result field.
        column_names: The kept columns. If None, JSON has no "columns" key.
        output: A CSV, TSV, JSONL, JSON or Parquet file, or None for standard output.
        as_json: Give one JSON array.
        force: Replace an `output` of another format or with other columns.
        trailing_field_count: How many of `fields` follow the kept columns.
    """
    format = choose_record_format(output, as_json)
    results, first_results = iter(results), []
    if format == "parquet" or not output:  # Parquet needs the columns' types, and an early error must print nothing
        first_results = list(islice(results, 1))
    kept_index = 1 + len(fields) - trailing_field_count
    schema = _create_schema(fields, column_names, kept_index, format, first_results[0][0] if first_results else None)
    batches = (
        _to_record_batch(*batch, schema, column_names, kept_index, format) for batch in chain(first_results, results)
    )
    output_batches(batches, schema, format, output=output, force=force)


def output_batches(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, format: str, *, output: Path | None, force: bool
) -> None:
    """Write `batches` in `format`, from `choose_record_format`, to `output` or else to standard output."""
    if output:
        write_table(output, schema, batches, default=format, force=force)
    elif format == "lines" and sys.stdout.isatty() and not any(map(is_vector_type, schema.types)):
        for batch in batches:
            print_table(zip(*(map(_truncate_cell, column.to_pylist()) for column in batch.columns), strict=True))
    else:
        decimals = None if format == "json" else _PRINTED_DECIMALS
        write_batches(
            sys.stdout.buffer, format, schema, _flush_after_each(batches), decimals=decimals, has_header=False
        )
        sys.stdout.buffer.flush()


def choose_record_format(output: Path | None, as_json: bool) -> str:
    """Return the format in which `output_records` writes: `lines`, or one of `TABLE_FORMATS`."""
    if not output:
        return "json" if as_json else "lines"
    return choose_format(output, ["json"], "json") if as_json else choose_format(output, TABLE_FORMATS)


def _create_schema(
    fields: Mapping[str, pa.DataType],
    column_names: Sequence[str] | None,
    kept_index: int,
    format: str,
    first: RecordMetadata | None,
) -> pa.Schema:
    """Return the output's columns. In Parquet, kept columns have the types that they have in the `first` batch."""
    all_fields = [("record", pa.int64()), *fields.items()]
    if format in ("json", "jsonl"):
        # As doubles, scores equal the Python floats that the API returns.
        schema = [(name, pa.float64() if kind == pa.float32() else kind) for name, kind in all_fields]
        return pa.schema(
            schema[:kept_index] + [("columns", pa.json_())] * (column_names is not None) + schema[kept_index:]
        )
    reserved_name = re.compile(rf"record|({'|'.join(map(re.escape, fields))})(_\d+)?")
    kept_fields = [
        (
            f"columns.{name}" if reserved_name.fullmatch(name) else name,
            _infer_type(first.columns[name]) if first and format == "parquet" else pa.string(),
        )
        for name in column_names or ()
    ]
    return pa.schema([*all_fields[:kept_index], *kept_fields, *all_fields[kept_index:]])


def _to_record_batch(
    metadata: RecordMetadata,
    values: Sequence[Any],
    schema: pa.Schema,
    column_names: Sequence[str] | None,
    kept_index: int,
    format: str,
) -> pa.RecordBatch:
    result_arrays = list(map(_to_result_array, [metadata.record_indices, *values]))
    if format in ("json", "jsonl"):
        kept_arrays = [] if column_names is None else [_to_json_objects(metadata)]
    else:
        kept_fields = zip(column_names or (), schema.types[kept_index:], strict=False)
        kept_arrays = [_convert_column(metadata.columns[name], name, data_type) for name, data_type in kept_fields]
    arrays = zip([*result_arrays[:kept_index], *kept_arrays, *result_arrays[kept_index:]], schema.types, strict=True)
    return pa.record_batch([array.cast(data_type) for array, data_type in arrays], schema)


def _to_result_array(values: Any) -> pa.Array:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(to_arrow(values.ravel()), values.shape[1])
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":  # `pa.array` would import pandas
        return to_arrow(values)
    return values if isinstance(values, pa.Array) else pa.array(values)


def _to_json_objects(metadata: RecordMetadata) -> pa.Array:
    objects = pa.array(map(_format_json, metadata.list_column_values()), pa.string())
    return pa.ExtensionArray.from_storage(pa.json_(), objects)


def _infer_type(column: Column) -> pa.DataType:
    """Return the Parquet type of a kept column. Python values become strings unless all have one Arrow type."""
    if not isinstance(column, np.ndarray):
        return column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    try:
        data_type = pa.array(column.tolist()).type
    except pa.ArrowException, OverflowError:
        return pa.string()
    # Later records may have other keys or item types, which a struct or list type would drop or reject.
    return pa.string() if pa.types.is_null(data_type) or pa.types.is_nested(data_type) else data_type


def _convert_column(column: Column, name: str, data_type: pa.DataType) -> pa.Array:
    """Return the kept column `name` as `data_type`, or raise W2VError if that would change a value."""
    is_arrow = not isinstance(column, np.ndarray)
    if data_type == pa.string():
        if is_arrow and (pa.types.is_primitive(column.type) or column.type in (pa.string(), pa.large_string())):
            return column.cast(pa.string())
        return pa.array(map(_format_value, list_values(column)), pa.string())
    try:
        array = column if is_arrow else pa.array(column.tolist())
        is_text_or_flag = array.type in (pa.string(), pa.bool_()) or data_type == pa.bool_()
        if array.type == data_type or array.null_count == len(array) or not is_text_or_flag:  # Arrow casts "007" to 7
            return array.cast(data_type)
    except pa.ArrowException, OverflowError:
        pass
    raise W2VError(
        f"The kept column '{name}' has {data_type} values in its first records and other types later.",
        "A Parquet column has one type, so write JSONL or CSV.",
    )


def _format_value(value: Any) -> str | None:
    """Return a value as the text of one cell: a string as it is, and anything else in its JSON form without quotes."""
    if value is None or isinstance(value, str):
        return value
    text = _format_json(value)
    return orjson.loads(text) if text.startswith(b'"') else text.decode()


def _format_json(value: Any) -> bytes:
    return orjson.dumps(value, lambda other: other.hex() if isinstance(other, bytes) else str(other))


def _truncate_cell(value: Any) -> Any:
    if isinstance(value, str) and len(value) > _MAX_TERMINAL_CHARACTERS:
        return value[:_MAX_TERMINAL_CHARACTERS] + "..."
    return "" if value is None else value


def _flush_after_each(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch
        sys.stdout.buffer.flush()
