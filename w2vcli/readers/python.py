"""Read a Python corpus: an iterable of records, a NetworkX graph, or a frame or series that exports Arrow."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from w2vcli.errors import UsageError, W2VError
from w2vcli.messages import Option
from w2vcli.readers.columnar import MAX_BATCH_ROWS, FieldPath, resolve_fields, select_fields
from w2vcli.readers.locations import is_networkx_object
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import Input, RawBatch, RecordBatches, ValueBatch
from w2vcli.readers.statistics import ReadStatistics


def read_python(input: Input, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[RawBatch]:
    records = input.records
    if isinstance(records, RecordBatches):
        yield from records
    elif hasattr(records, "columns"):
        yield from _read_table(_convert_frame(records), input.name, options, statistics)
    elif _is_arrow_series(records):
        yield from _read_series(records, input.name, options, statistics)
    else:
        records = _list_edges(records, options) if is_networkx_object(records) else records
        yield ValueBatch(enumerate(records, 1), f"{input.name}, record")


def _convert_frame(frame: Any) -> pa.Table:
    try:
        return pa.table(frame)
    except (pa.ArrowException, ValueError) as error:
        raise W2VError(f"Cannot read the data frame ({error}).", "Give each column one name and one type.") from None


def _read_table(table: pa.Table, name: str, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[RawBatch]:
    return select_fields(
        table.to_batches(MAX_BATCH_ROWS),
        resolve_fields(table.schema, name, options, statistics),
        name,
        options,
        statistics,
    )


def _is_arrow_series(records: Any) -> bool:
    """A series of Python objects, which may have mixed types, is iterated instead."""
    exports_arrow = hasattr(records, "__arrow_c_stream__") or hasattr(records, "__arrow_c_array__")
    return exports_arrow and str(getattr(records, "dtype", "")).lower() != "object"


def _read_series(series: Any, name: str, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[RawBatch]:
    column = pa.chunked_array(series if hasattr(series, "__arrow_c_stream__") else [pa.array(series)])
    if pa.types.is_struct(column.type):
        return _read_table(pa.table(column.flatten(), column.type.names), name, options, statistics)
    batches = pa.table({"record": column}).to_batches(MAX_BATCH_ROWS)
    if options.kind == "text" and len(options.fields) == 1:
        return select_fields(batches, [FieldPath(("record",))], name, options, statistics)
    records = (record for batch in batches for record in batch["record"].to_pylist())
    return iter([ValueBatch(enumerate(records, 1), f"{name}, record")])


def _list_edges(graph: Any, options: ReaderOptions) -> Iterable[tuple[Any, ...]]:
    """Return (source, target) for each edge of a NetworkX graph or edge view, and its weight if `options.weights`."""
    if options.kind != "graph":
        raise UsageError(f"The corpus is a NetworkX {type(graph).__name__}.", t"Pass {Option('format', 'edges')}.")
    edges = getattr(graph, "edges", graph)
    if isinstance(edges, Mapping):  # a multigraph's view would yield each edge's key where the weight belongs
        edges = edges(data=True)  # type: ignore[operator]
    if not options.weights:
        return (edge[:2] for edge in edges)
    weights = ((edge, edge[-1] if len(edge) > 2 else None) for edge in edges)
    weights = ((edge, data.get("weight") if isinstance(data, Mapping) else data) for edge, data in weights)
    return (edge[:2] if weight is None else (*edge[:2], weight) for edge, weight in weights)
