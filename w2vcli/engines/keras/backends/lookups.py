"""Shared by the back ends: find the rows that a model looks up, so that they can be treated as its inputs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import keras
from keras import ops

from w2vcli.engines.keras.batches import BatchArrays
from w2vcli.engines.keras.layers import TABLE_VARIABLE_NAME, Tensor, intercept_lookups
from w2vcli.model.weights import Floats


class RowGradient(NamedTuple):
    """The gradient of one lookup: a row for each id."""

    table: keras.Variable
    ids: Tensor
    rows: Tensor


Objective = Callable[[Tensor, list[Tensor]], Tensor]
"""Maps a model's output and its `losses` to the scalar to minimise."""
Gradients = tuple[Tensor, list[RowGradient], Sequence[Tensor]]
"""A model's output, the gradients of its lookups, and those of its dense variables."""
StepRunner = Callable[[BatchArrays, Floats], Floats]
"""Maps a chunk's stacked batches and their learning rates to the loss layer's totals (step_count, 3)."""


def select_dense_variables(variables: Sequence[keras.Variable]) -> list[keras.Variable]:
    return [variable for variable in variables if variable.name != TABLE_VARIABLE_NAME]


def group_by_table(lookups: Sequence[RowGradient]) -> list[list[RowGradient]]:
    table_keys = dict.fromkeys(id(lookup.table) for lookup in lookups)
    return [[lookup for lookup in lookups if id(lookup.table) == table] for table in table_keys]


def concatenate_lookups(lookups: Sequence[RowGradient]) -> RowGradient:
    """Merge several lookups of one table into one."""
    tables, ids, gradients = zip(*lookups, strict=True)
    return RowGradient(tables[0], ops.concatenate(ids), ops.concatenate(gradients))


def find_lookups(model: keras.Model, batch: dict[str, Tensor]) -> list[tuple[keras.Variable, Tensor]]:
    """Return each lookup's table and ids, in order, from a dry run. Compiled, it only computes the ids."""
    lookups = []

    def record_lookup(table: keras.Variable, ids: Tensor) -> Tensor:
        lookups.append((table, ops.reshape(ids, (-1,))))
        return ops.zeros((*ops.shape(ids), *table.shape[1:]))

    with intercept_lookups(record_lookup), keras.StatelessScope(_snapshot_dense_variables(model.variables)):
        model(batch, training=True)
    return lookups


@contextmanager
def supply_rows(rows: Sequence[Tensor]) -> Iterator[None]:
    """Make a model's lookups return `rows`, in order."""
    remaining_rows = iter(rows)
    with intercept_lookups(lambda table, ids: reshape_rows_like(ids, next(remaining_rows))):
        yield


def reshape_rows_like(ids: Tensor, rows: Tensor) -> Tensor:
    return ops.reshape(rows, (*ops.shape(ids), *rows.shape[1:]))


def _snapshot_dense_variables(variables: Sequence[keras.Variable]) -> list[tuple[keras.Variable, Tensor]]:
    """Return a state mapping with which the dry run draws the real run's random numbers and changes no variable."""
    return [(variable, variable.value) for variable in select_dense_variables(variables)]
