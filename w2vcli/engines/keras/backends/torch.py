"""PyTorch. It runs eagerly, so each lookup's rows become a leaf of the graph as the model asks for them."""

from collections.abc import Callable
from typing import Any

import keras
import torch

from w2vcli.engines.keras.backends import lookups
from w2vcli.engines.keras.layers import Tensor, intercept_lookups
from w2vcli.model.weights import Floats


def configure_threads(threads: int, allow_concurrent_steps: bool) -> int:
    torch.set_num_threads(threads)
    return 1


def compile_steps(model: keras.Model) -> lookups.StepRunner:
    def run_steps(*stacked: Any) -> Floats:
        batches, rates = keras.tree.map_structure(keras.ops.convert_to_tensor, stacked)
        step_totals = rates.new_zeros((len(rates), 3))  # read once at the end, to avoid synchronising with a GPU
        for step_index, rate in enumerate(rates):
            step_totals[step_index] = model.run_sparse_step(
                {name: array[step_index] for name, array in batches.items()}, rate
            )
        return step_totals.cpu().numpy()

    return run_steps


def train_step(model: keras.Model, step: Callable[[Any], Any], data: Any) -> Any:
    return step(data)


def compute_gradients(model: keras.Model, batch: dict[str, Tensor], objective: lookups.Objective) -> lookups.Gradients:
    table_lookups, leaves = [], []

    def look_up(table: keras.Variable, ids: Tensor) -> Tensor:
        flat_ids = ids.reshape(-1)
        table_lookups.append((table, flat_ids))
        leaves.append(gather(table.value, flat_ids).requires_grad_())
        return lookups.reshape_rows_like(ids, leaves[-1])

    with intercept_lookups(look_up):
        output = model(batch, training=True)
    dense_variables = [variable.value for variable in lookups.select_dense_variables(model.trainable_variables)]
    gradients = torch.autograd.grad(objective(output, model.losses), leaves + dense_variables, materialize_grads=True)
    row_gradients = [lookups.RowGradient(*lookup, rows) for lookup, rows in zip(table_lookups, gradients, strict=False)]
    return output.detach(), row_gradients, gradients[len(leaves) :]


def fuse_operations[Function: Callable[..., Any]](function: Function) -> Function:
    """Steps run eagerly."""
    return function


def gather(values: Tensor, ids: Tensor) -> Tensor:
    return values.detach().index_select(0, ids)


@torch.no_grad()
def add_rows(table: keras.Variable, ids: Tensor, rows: Tensor) -> None:
    table.value.index_add_(0, ids, rows)


@torch.no_grad()
def scale_table(table: keras.Variable, factor: float) -> None:
    table.value.mul_(factor)


@torch.no_grad()
def set_rows(table: keras.Variable, ids: Tensor, rows: Tensor) -> None:
    table.value.index_copy_(0, ids.long(), rows)


def find_unique(ids: Tensor) -> tuple[Tensor, Tensor]:
    return torch.unique(ids, return_inverse=True)


def sum_segments(rows: Tensor, segment_ids: Tensor, count: Tensor) -> Tensor:
    return rows.new_zeros((count, *rows.shape[1:])).index_add_(0, segment_ids, rows)
