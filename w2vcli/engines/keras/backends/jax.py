"""JAX. A step is a pure function of the variables; given their buffers, XLA changes the tables in place."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from w2vcli.engines.keras.backends import lookups
from w2vcli.engines.keras.batches import BatchArrays
from w2vcli.engines.keras.layers import Tensor
from w2vcli.model.weights import Floats

_NO_ROW = 2**31 - 1


def configure_threads(threads: int, allow_concurrent_steps: bool) -> int:
    os.environ["PJRT_NPROC"] = str(threads)  # read when JAX first computes; it has no call for this
    return 1


def compile_steps(model: keras.Model) -> lookups.StepRunner:
    """The loop is in Python, as JAX would compile a loop again for each number of steps."""
    variables = [*model.variables, *model.optimizer.variables]
    pure_step = jax.jit(partial(_call_stateless, model.run_sparse_step, variables), donate_argnums=0)

    def run_steps(batches: BatchArrays, rates: Floats) -> Floats:
        values, step_totals = [variable.value for variable in variables], []
        for step_index, rate in enumerate(rates):
            totals, values = pure_step(values, {name: array[step_index] for name, array in batches.items()}, rate)
            step_totals.append(totals)
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return np.reshape(jax.device_get(step_totals), (-1, 3))

    return run_steps


def train_step(model: keras.Model, step: Callable[[Any], Any], state: Any, data: Any) -> Any:
    variables = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
    return _call_stateless(step, (*variables, model.metrics_variables), state, data)


def compute_gradients(model: keras.Model, batch: dict[str, Tensor], objective: lookups.Objective) -> lookups.Gradients:
    trainable, non_trainable = model.trainable_variables, model.non_trainable_variables
    dense_variables = lookups.select_dense_variables(trainable)

    def compute_loss(rows: list[Tensor], dense_values: list[Tensor]) -> Any:
        values_by_id = dict(zip(map(id, dense_variables), dense_values, strict=True))
        values = [values_by_id.get(id(v), v.value) for v in trainable], [v.value for v in non_trainable]
        with lookups.supply_rows(rows):
            output, updated, penalties = model.stateless_call(*values, batch, training=True, return_losses=True)
        return objective(output, penalties), (output, updated)

    table_lookups = lookups.find_lookups(model, batch)
    arguments = (
        [gather(table.value, ids) for table, ids in table_lookups],
        [variable.value for variable in dense_variables],
    )
    (row_gradients, dense_gradients), (output, updated) = jax.grad(compute_loss, (0, 1), has_aux=True)(*arguments)
    for variable, value in zip(non_trainable, updated, strict=True):
        variable.assign(value)
    lookup_gradients = [
        lookups.RowGradient(*lookup, rows) for lookup, rows in zip(table_lookups, row_gradients, strict=True)
    ]
    # One scatter per table, after all its gathers. Otherwise XLA copies the table to avoid a race.
    return output, list(map(lookups.concatenate_lookups, lookups.group_by_table(lookup_gradients))), dense_gradients


def fuse_operations[Function: Callable[..., Any]](function: Function) -> Function:
    """The whole step is already compiled."""
    return function


def gather(values: Tensor, ids: Tensor) -> Tensor:
    return jnp.take(values, ids, axis=0, mode="clip")


def add_rows(table: keras.Variable, ids: Tensor, rows: Tensor) -> None:
    table.assign(table.value.at[ids].add(rows, mode="drop"))


def scale_table(table: keras.Variable, factor: float) -> None:
    table.assign(table.value * factor)


def set_rows(table: keras.Variable, ids: Tensor, rows: Tensor) -> None:
    table.assign(table.value.at[ids].set(rows, mode="drop"))


def find_unique(ids: Tensor) -> tuple[Tensor, Tensor]:
    """Shapes are static in JAX, so the result is padded with an id that scatters drop."""
    return jnp.unique(ids, return_inverse=True, size=len(ids), fill_value=_NO_ROW)


def sum_segments(rows: Tensor, segment_ids: Tensor, count: Tensor) -> Tensor:
    return jax.ops.segment_sum(rows, segment_ids, count)


def _call_stateless(function: Callable[..., Any], variables: Any, values: Any, *args: Any) -> tuple[Any, Any]:
    """Call `function` with `variables` set to `values`. Return its result and the variables' new values."""
    with keras.StatelessScope(list(zip(keras.tree.flatten(variables), keras.tree.flatten(values), strict=True))):
        return function(*args), keras.tree.map_structure(lambda variable: variable.value, variables)
