"""Apply `where` and `limit` to the batches of a corpus's readers, and attach the requested metadata."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.errors import UsageError
from w2vcli.io import compute as pc
from w2vcli.io.arrow import drop_last_bytes, to_bool_array
from w2vcli.io.lines import count_lines
from w2vcli.messages import Option
from w2vcli.readers.fields import (
    BadRecordError,
    cast_to_strings,
    extract_columns,
    format_cell,
    format_columns,
    is_list,
    is_text,
)
from w2vcli.readers.list_literals import parse_list_items, parse_list_literals
from w2vcli.readers.metadata import Column, RecordMetadata, list_values, to_object_array
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import ColumnBatch, RawBatch, RecordBatch, parse_tokens
from w2vcli.readers.records import serialize_rows, serialize_values
from w2vcli.readers.row_filter import RowFilter
from w2vcli.readers.statistics import ReadStatistics

_LIST_TYPES = list, tuple, np.ndarray


class RecordSelector:
    """Converts raw batches to record batches. Record indices and `limit` continue from one source to the next."""

    def __init__(self, options: ReaderOptions, statistics: ReadStatistics) -> None:
        self._options, self._statistics = options, statistics
        self._remaining_count = None if options.kind == "graph" else options.limit  # `read_graph` counts edges
        self._next_record_index = 0
        self._open_line_parts: list[bytes] = []

    @property
    def is_exhausted(self) -> bool:
        return self._remaining_count == 0

    def get_reader_options(self) -> ReaderOptions:
        """Return the options for the next source's reader, whose `limit` is the number of rows that it need read."""
        options = self._options
        limit = None if options.conditions else options.limit if options.kind == "graph" else self._remaining_count
        return options if limit == options.limit else replace(options, limit=limit)

    def select_records(self, raw_batches: Iterable[RawBatch], name: str) -> Iterator[RecordBatch]:
        """Yield the records of the source called `name`."""
        return parse_list_literals(self._serialize(raw_batches, name), name, self._statistics)

    def select_events(self, raw_batches: Iterable[RawBatch]) -> Iterator[ColumnBatch]:
        """Yield the required fields of one file's events, as Arrow arrays."""
        row_filter, field_count = RowFilter(self._options, self._statistics), len(self._options.required_fields)
        for raw_batch in raw_batches:
            for rows, _ in self._select_rows(raw_batch, row_filter):
                rows = rows._replace(columns=rows.columns[:field_count])
                yield format_columns(rows, self._statistics) if isinstance(rows.columns[0], np.ndarray) else rows
            if self.is_exhausted:
                return

    def annotate_groups(self, batches: Iterable[RecordBatch], name: str) -> Iterator[RecordBatch]:
        """Yield the batches of `group_events` with their metadata completed."""
        options, record_index = self._options, 0
        for batch in batches:
            assert batch.metadata
            metadata = self._describe_lines(batch, name, record_index)
            record_index += len(metadata)
            if options.metadata and options.metadata.columns:
                key_parts = pc.split_pattern(metadata.group_keys, "\0")
                indices = {column: options.group_columns.index(column) for column in options.metadata.columns}
                metadata.columns.update(
                    {column: pc.list_element(key_parts, index) for column, index in indices.items()}
                )
            yield batch._replace(metadata=metadata)

    def _serialize(self, raw_batches: Iterable[RawBatch], name: str) -> Iterator[tuple[RecordBatch, bool]]:
        """Yield each record batch, and whether its records were cells or values rather than lines of a file."""
        options, statistics = self.get_reader_options(), self._statistics
        row_filter = RowFilter(options, statistics)
        for raw_batch in raw_batches:
            if isinstance(raw_batch, RecordBatch):
                yield self._select_lines(raw_batch, name), False
            elif isinstance(raw_batch, ColumnBatch) or options.metadata or options.conditions:
                for rows, record_indices in self._select_rows(raw_batch, row_filter):
                    metadata = options.metadata and self._describe_rows(rows, name, record_indices)
                    for batch in serialize_rows(rows, options, statistics):
                        if metadata:
                            count = count_lines(batch.lines)
                            batch, metadata = batch._replace(metadata=metadata[:count]), metadata[count:]
                        yield batch, True
            else:
                for batch in serialize_values(raw_batch, options, statistics):
                    yield self._apply_limit(batch), True
            if self.is_exhausted:
                return

    def _select_rows(
        self, raw_batch: RawBatch, row_filter: RowFilter
    ) -> Iterator[tuple[ColumnBatch, NDArray[np.int64]]]:
        """Yield the rows that satisfy `where`, up to `limit`, with their record indices."""
        assert not isinstance(raw_batch, RecordBatch)
        options = self.get_reader_options()
        is_table = isinstance(raw_batch, ColumnBatch)
        for rows in [raw_batch] if is_table else extract_columns(raw_batch, options, self._statistics):  # type: ignore[arg-type]
            assert isinstance(rows, ColumnBatch)
            record_indices = self._next_record_index + np.arange(len(rows.row_numbers))
            self._next_record_index += len(record_indices)
            if options.conditions:
                is_match = row_filter.compute_mask(rows)
                rows, record_indices = rows.select_rows(is_match), record_indices[is_match]
            if (count := self._remaining_count) is not None:
                rows, record_indices = rows.select_rows(slice(count)), record_indices[:count]
                self._remaining_count = count - len(record_indices)
            if len(record_indices):
                yield rows, record_indices
            if self.is_exhausted:
                return

    def _select_lines(self, batch: RecordBatch, name: str) -> RecordBatch:
        options = self._options
        has_labels = batch.metadata is not None and batch.metadata.labels is not None
        for option, value in {
            "where": options.conditions,
            options.metadata.columns_option if options.metadata else "": options.kept_columns,
            "labels": options.label_column and not has_labels,
        }.items():
            if value:
                raise UsageError(
                    t"{name} has no named columns for {Option(option)}.", t"Pass another {Option('format')}."
                )
        batch = self._apply_limit(batch)
        if not options.metadata:
            return batch._replace(metadata=None)
        metadata = self._describe_lines(batch, name, self._next_record_index)
        self._next_record_index += len(metadata)
        return batch._replace(metadata=metadata if options.label_column else replace(metadata, labels=None))

    def _apply_limit(self, batch: RecordBatch) -> RecordBatch:
        if (count := self._remaining_count) is None:
            return batch
        line_count = count_lines(batch.lines)
        self._remaining_count = max(0, count - line_count)
        if line_count < count:
            return batch
        end = np.flatnonzero(np.frombuffer(batch.lines, np.uint8) == ord("\n"))[count - 1] + 1
        return batch._replace(lines=batch.lines[:end], metadata=batch.metadata and batch.metadata[:count])

    def _describe_lines(self, batch: RecordBatch, name: str, first_index: int) -> RecordMetadata:
        record_indices = first_index + np.arange(count_lines(batch.lines))
        texts = self._collect_texts(batch) if self._options.metadata and self._options.metadata.texts else None
        return replace(
            batch.metadata or RecordMetadata(record_indices),
            record_indices=record_indices,
            source_names=to_object_array([name]).repeat(len(record_indices)),
            texts=texts,
        )

    def _collect_texts(self, batch: RecordBatch) -> pa.Array:
        """Return the text of each line that ends in `batch`, including any part of it in earlier batches."""
        end = batch.lines.rfind(b"\n") + 1
        lines = b"".join([*self._open_line_parts, memoryview(batch.lines)[:end]]) if end else b""
        self._open_line_parts = [batch.lines[end:]] if end else [*self._open_line_parts, batch.lines]
        if batch.is_tokenized:
            return pa.array([" ".join(parse_tokens(line)) for line in lines.split(b"\n")[:-1]], pa.large_string())
        offsets = np.append(0, np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n")) + 1)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(lines)]
        texts = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
        return drop_last_bytes(texts).view(pa.large_string())

    def _describe_rows(self, rows: ColumnBatch, name: str, record_indices: NDArray[np.int64]) -> RecordMetadata:
        options = self._options
        assert options.metadata
        return RecordMetadata(
            record_indices,
            source_names=to_object_array([name]).repeat(len(record_indices)),
            columns=dict(zip(options.kept_columns, rows.columns[len(options.required_fields) :], strict=False)),
            texts=_format_texts(rows.columns[0]) if options.metadata.texts else None,
            labels=_format_labels(rows.columns[1], rows, self._statistics) if options.label_column else None,
        )


def _format_texts(column: Column) -> pa.Array:
    """Return each text of `column`, or each token list joined with spaces. Any other value gives ""."""
    if not isinstance(column, np.ndarray) and is_text(column.type):
        return column.cast(pa.large_string()).fill_null("")
    texts = [
        value if isinstance(value, str) else " ".join(map(str, value)) if isinstance(value, _LIST_TYPES) else ""
        for value in list_values(column)
    ]
    return pa.array([text.encode(errors="replace") for text in texts], pa.large_string())


def _format_labels(column: Column, rows: ColumnBatch, statistics: ReadStatistics) -> pa.ListArray:
    """Return the non-empty labels of each cell of `column`, which holds single labels or lists of them."""
    if not isinstance(column, np.ndarray) and not is_list(column.type):
        cells = cast_to_strings(column, rows, statistics)
        if not pc.match_substring_regex(cells, r"^(\[|__label__)").true_count:
            has_label = to_bool_array(pc.not_equal(cells, ""))
            return pa.ListArray.from_arrays(np.append(0, has_label.cumsum()), cells.filter(has_label))
        column = cells
    labels: list[list[str]] = []
    for index, cell in enumerate(list_values(column)):
        if isinstance(cell, str):
            cell = _split_label_cell(cell)
        try:
            labels.append(list(filter(None, map(format_cell, cell if isinstance(cell, _LIST_TYPES) else [cell]))))
        except BadRecordError as error:
            error.report(rows.format_location(index), statistics)
            labels.append([])
    return pa.array(labels, pa.list_(pa.string()))


def _split_label_cell(cell: str) -> list[str]:
    """Return the labels of a list that was saved as text, or of `__label__` tokens. Any other cell is one label."""
    if cell.startswith("__label__"):
        return [label.strip() for label in cell.split("__label__")]
    if cell.startswith("["):
        with suppress(ValueError, SyntaxError):
            return parse_list_items(cell)
    return [cell]
