"""Read the selected columns of a Parquet file."""

import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from w2vcli.errors import W2VError
from w2vcli.io.archives import make_seekable
from w2vcli.messages import Option
from w2vcli.readers.columnar import MAX_BATCH_ROWS, resolve_fields, select_fields
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import BATCH_BYTES, ColumnBatch, Input
from w2vcli.readers.statistics import ReadStatistics
from w2vcli.readers.streams import open_input

_MAX_BATCH_EVENTS = 2**18
_MAX_NANOSECOND_TIMESTAMP = 2**63 // 10**9 - 1  # in seconds from 1970, either way
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_open_parquet = partial(pq.ParquetFile, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)


def read_parquet(input: Input, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[ColumnBatch]:
    try:
        with open_input(input) as stream:
            yield from _read_columns(make_seekable(stream, input.name), input.name, options, statistics)
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        cause = str(error).splitlines()[0].rstrip(".")
        raise W2VError(
            f"{input.name} is damaged or is not a Parquet file ({cause}).", t"Check it, or {Option('format')}."
        ) from None


def _read_columns(
    stream: BinaryIO, name: str, options: ReaderOptions, statistics: ReadStatistics
) -> Iterator[ColumnBatch]:
    file = _open_parquet(stream)
    schema = file.schema_arrow
    partitions = {key: value for key, value in _parse_partitions(name).items() if key not in schema.names}
    paths = resolve_fields(pa.schema([*schema, *((key, pa.string()) for key in partitions)]), name, options, statistics)
    columns = sorted({".".join(path.column) for path in paths} - set(partitions))
    if _exceeds_nanosecond_range(stream, file, columns):
        file = _open_parquet(stream, metadata=file.metadata, coerce_int96_timestamp_unit="us")
    max_rows = _MAX_BATCH_EVENTS if options.group_by else MAX_BATCH_ROWS
    row_count = min([max_rows, *(_estimate_batch_rows(file, column) for column in columns)])

    def read_batches() -> Iterator[pa.RecordBatch]:
        for batch in file.iter_batches(row_count, columns=columns, use_threads=False):
            for key, value in partitions.items():
                batch = batch.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
            yield batch

    return select_fields(read_batches(), paths, name, options, statistics)


def _parse_partitions(path: str) -> dict[str, str | None]:
    """Return the Hive partition columns that the directories of `path` define, as in `log/year=2024/0.parquet`."""
    pairs = re.findall(r"([^/=]+)=([^/]*)/", path)
    return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}


def _exceeds_nanosecond_range(stream: BinaryIO, file: pq.ParquetFile, columns: list[str]) -> bool:
    """Whether an INT96 time in `columns` lies outside the years 1677 to 2262, where Arrow's default unit overflows."""
    int96_columns = [leaf.path for leaf in file.schema if leaf.physical_type == "INT96" and leaf.path in columns]
    if not int96_columns:
        return False
    in_seconds = _open_parquet(stream, metadata=file.metadata, coerce_int96_timestamp_unit="s")
    for batch in in_seconds.iter_batches(columns=int96_columns, use_threads=False):
        table = pa.table(batch)
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        if any((pc.max(pc.abs(times.cast(pa.int64()))).as_py() or 0) > _MAX_NANOSECOND_TIMESTAMP for times in table):
            return True
    return False


def _estimate_batch_rows(file: pq.ParquetFile, field: str) -> int:
    """Return how many rows of `field` fit in a batch, by the densest row group.

    Stored values may be dictionary codes, so each is counted as a short word.
    """
    row_bytes = 1.0
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            if f"{column.path_in_schema}.".startswith(f"{field}.") and group.num_rows:
                row_bytes = max(row_bytes, (column.total_uncompressed_size + 6 * column.num_values) / group.num_rows)
    return max(1, int(BATCH_BYTES / row_bytes))
