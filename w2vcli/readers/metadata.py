"""The values that accompany records through tokenization: their indices, columns, labels and original texts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Column = Any
"""An Arrow array, or a NumPy array of the Python values of a source that has no schema, such as JSON or MongoDB."""

_OPTIONAL_FIELDS = "source_names", "texts", "labels", "group_keys", "event_times"


@dataclass(frozen=True, kw_only=True)
class MetadataRequest:
    """Selects the optional fields of `RecordMetadata`. Any request gives `record_indices` and `source_names`.

    Attributes:
        columns: The names of the columns to copy.
        labels: The name of the column that holds each record's label or list of labels.
        texts: Whether to keep each record's original text.
        event_times: Whether to keep the time of each event of a log that has `order_by`.
        columns_option: The option that named `columns`, for messages.
    """

    columns: Sequence[str] = ()
    labels: str | None = None
    texts: bool = False
    event_times: bool = False
    columns_option: str = "keep_columns"


@dataclass(frozen=True, eq=False)
class RecordMetadata:
    """One row for each record that ends in a `RecordBatch` or `TokenBlock`. Unrequested fields are None.

    Attributes:
        record_indices: The 0-based index in the corpus, counting the rows that `where` rejected.
        source_names: The name of the file or collection, as a NumPy array of `str` objects.
        columns: The requested columns by name, with the source's types.
        texts: The text as written, as Arrow strings. A token list is joined with spaces.
        labels: An Arrow list of strings.
        group_keys: The `group_by` values of an event log, joined with NUL, as Arrow strings.
        event_times: An Arrow list of float64: each event's time in seconds, or in a numeric column's own unit.
    """

    record_indices: NDArray[np.int64]
    source_names: Column = None
    columns: dict[str, Column] = field(default_factory=dict)
    texts: Column = None
    labels: Column = None
    group_keys: Column = None
    event_times: Column = None

    @classmethod
    def from_labels(cls, labels: Column) -> RecordMetadata:
        """Return the metadata that a reader attaches to labelled lines. `RecordSelector` sets the other fields."""
        return cls(np.arange(len(labels)), labels=labels)

    @classmethod
    def concatenate(cls, parts: Sequence[RecordMetadata]) -> RecordMetadata:
        """Return the rows of all `parts`, which must be non-empty and come from one request."""
        first = parts[0]
        if len(parts) == 1:
            return first
        return cls(
            np.concatenate([part.record_indices for part in parts]),
            columns={name: concatenate_columns([part.columns[name] for part in parts]) for name in first.columns},
            **{name: concatenate_columns([getattr(part, name) for part in parts]) for name in first._get_fields()},
        )

    def __len__(self) -> int:
        return len(self.record_indices)

    def __bool__(self) -> bool:
        return True  # a batch in which no record ends still has metadata

    def __getitem__(self, rows: slice | NDArray[Any]) -> RecordMetadata:
        """Return the rows that a slice, a boolean mask or an array of indices selects."""
        return RecordMetadata(
            self.record_indices[rows],
            columns={name: select_rows(column, rows) for name, column in self.columns.items()},
            **{name: select_rows(column, rows) for name, column in self._get_fields().items()},
        )

    def list_column_values(self) -> list[dict[str, Any]]:
        """Return a mapping from column name to Python value for each record."""
        values = {name: list_values(column) for name, column in self.columns.items()}
        return [{name: column[index] for name, column in values.items()} for index in range(len(self))]

    def _get_fields(self) -> dict[str, Column]:
        return {name: column for name in _OPTIONAL_FIELDS if (column := getattr(self, name)) is not None}


def to_object_array(values: Sequence[Any]) -> NDArray[np.object_]:
    """Return a 1-D array of `values`. `np.array` would turn nested lists into a second dimension."""
    return np.fromiter(values, object, len(values))


def list_values(column: Column) -> list[Any]:
    return column.tolist() if isinstance(column, np.ndarray) else column.to_pylist()


def select_rows(column: Column, rows: slice | NDArray[Any]) -> Column:
    """Return the rows of `column` that a slice, a boolean mask or an array of indices selects."""
    if isinstance(rows, slice) or isinstance(column, np.ndarray):
        return column[rows]
    import pyarrow as pa

    from w2vcli.io.arrow import take_values

    indices = np.flatnonzero(rows) if rows.dtype == bool else rows
    try:
        return take_values(column, indices)
    except pa.ArrowNotImplementedError:  # Arrow has no `take` for the string views that polars exports
        if column.type == pa.string_view():
            return column.cast(pa.large_string()).take(indices).cast(column.type)
        return pa.concat_arrays([column[:0], *(column[index : index + 1] for index in indices.tolist())])


def concatenate_columns(columns: Sequence[Column]) -> Column:
    """Return an Arrow array if all `columns` have one Arrow type, and otherwise an array of Python values."""
    if len({getattr(column, "type", None) for column in columns}) == 1 and not isinstance(columns[0], np.ndarray):
        import pyarrow as pa

        return pa.concat_arrays(columns)
    return to_object_array([value for column in columns for value in list_values(column)])
