"""Row-sparse optimisers, which update only the rows that a batch looked up."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from w2vcli.engines.keras.backends import backend
from w2vcli.engines.keras.backends.lookups import (
    RowGradient,
    concatenate_lookups,
    group_by_table,
    select_dense_variables,
)
from w2vcli.engines.keras.layers import TABLE_VARIABLE_NAME, Tensor, serializable
from w2vcli.model.weights import Floats
from w2vcli.training.sampling import Sampling

_MAX_LOOKUPS_PER_ROW = 8.0


def create_optimizer(sampling: Sampling, stale_examples: int, rate: Any, others: Any = "adam") -> RowOptimizer:
    """Return the optimiser of `w2v train`, for `stale_examples` gradients computed at the same weights."""
    settings = sampling.settings
    if settings.optimizer == "adam":
        inputs, outputs = sampling.warm_start.get_adam_factors()
        return RowAdam(rate, {"input": inputs, "output": outputs, "bias": outputs}, others=others)
    inputs, outputs = sampling.compute_row_rates(stale_examples)
    if settings.tie:  # the one table then gets both gradients of each negative
        inputs = np.minimum(*sampling.compute_row_rates(stale_examples * settings.neg))
    if settings.pooling == "sum" and not settings.is_skipgram:  # a sum changes by the total of its rows' updates
        inputs /= 2 * settings.window if settings.fixed_window else settings.window + 1
    return RowSGD(rate, {"input": inputs, "output": outputs, "bias": outputs}, others=others)


class RowOptimizer(keras.optimizers.Optimizer):
    """Base class of the row-sparse optimisers for a `Word2Vec`. A subclass implements `update_rows`.

    Args:
        learning_rate: A number or a Keras schedule, for the `Table` layers.
        row_rates: Maps a table's layer name to multipliers of the learning rate, of shape (count,) or (1,).
        others: A Keras optimiser, or its name, for all other weights.
        name: The optimiser's name.
    """

    jit_compile = False
    """Whether the model's layers support XLA, so that each lookup has the same shape at every step."""

    def __init__(
        self,
        learning_rate: Any,
        row_rates: Mapping[str, Floats] | None = None,
        others: Any = "adam",
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, name=name)
        self.row_rates = {name: ops.convert_to_tensor(rates, "float32") for name, rates in (row_rates or {}).items()}
        self.others = keras.optimizers.get(others)

    def update_rows(self, table: keras.Variable, lookups: Sequence[RowGradient], rate: Tensor) -> None:
        """Update one table in place.

        Args:
            table: The variable of a `Table`, of shape (count, dim) or (count,).
            lookups: One `(table, ids, rows)` per lookup: `ids` (n,), which may repeat, and their gradients (n, dim) or
                (n,).
            rate: The current learning rate.
        """
        raise NotImplementedError

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self.others.build(select_dense_variables(variables))

    @property
    def variables(self) -> list[keras.Variable]:
        return [*super().variables, *self.others.variables]

    @property
    def state(self) -> dict[str, keras.Variable]:
        """The variables that a checkpoint must store to resume training the tables, by name."""
        return {}

    def apply_sparse_gradients(
        self, row_gradients: Sequence[RowGradient], dense_gradients: Sequence[Tensor], rate: Tensor
    ) -> None:
        self.iterations.assign_add(1)
        for lookups in group_by_table(row_gradients):
            self.update_rows(lookups[0].table, lookups, rate)
        self.others.apply(dense_gradients)

    def update_step(self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor) -> None:
        raise TypeError(
            f"{type(self).__name__} trains only a w2vcli.keras.Word2Vec. Use a Keras optimiser for other models."
        )

    def get_config(self) -> dict[str, Any]:
        rate = super().get_config()["learning_rate"]
        row_rates = {name: ops.convert_to_numpy(rates).tolist() for name, rates in self.row_rates.items()}
        others = keras.optimizers.serialize(self.others)
        return {"learning_rate": rate, "row_rates": row_rates, "others": others, "name": self.name}

    def _get_rate_factors(self, table: keras.Variable, ids: Tensor) -> Tensor | None:
        rates = self.row_rates.get(_get_layer_name(table))
        return rates if rates is None or rates.shape[0] == 1 else backend.gather(rates, ids)


@serializable
class RowSGD(RowOptimizer):
    """Row-sparse gradient descent, damped for frequent rows, whose summed gradients would overshoot.

    In a table without `row_rates`, a row that one batch looks up n > 8 times has its gradient scaled by 8 / n.

    Args:
        learning_rate: A number or a Keras schedule.
        row_rates: Maps a table's layer name to multipliers of the learning rate, of shape (count,) or (1,).
        others: A Keras optimiser, or its name, for the weights outside `Table` layers.
        name: The optimiser's name.
    """

    def update_rows(self, table: keras.Variable, lookups: Sequence[RowGradient], rate: Tensor) -> None:
        def apply_gradient(ids: Tensor, gradient: Tensor, step_sizes: Tensor) -> None:
            factors = self._get_rate_factors(table, ids)
            _add_scaled_rows(table, ids, step_sizes if factors is None else step_sizes * factors, gradient)

        if self.jit_compile:  # XLA's scatter is four times as fast as TensorFlow's
            apply_gradient = backend.fuse_operations(apply_gradient)
        if _get_layer_name(table) in self.row_rates:
            for _, ids, gradient in lookups:
                apply_gradient(ids, gradient, -rate)
        else:
            _, ids, gradient = concatenate_lookups(lookups)
            apply_gradient(ids, gradient, -rate * _compute_damping_factors(ids))


@serializable
class RowAdam(RowOptimizer):
    """Lazy Adam with Keras's constants: a row and its moments change only when a batch looks it up.

    Args:
        learning_rate: A number or a Keras schedule.
        *args: `row_rates`, `others` and `name`, as for `RowOptimizer`.
        **kwargs: The same, by keyword.
    """

    beta_1, beta_2, epsilon = 0.9, 0.999, 1e-7

    def __init__(self, learning_rate: Any = 0.001, *args: Any, **kwargs: Any) -> None:
        super().__init__(learning_rate, *args, **kwargs)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self.moments = {
            table.path: [self.add_variable_from_reference(table, name) for name in ("momentum", "velocity")]
            for table in variables
            if table.name == TABLE_VARIABLE_NAME
        }

    @property
    def state(self) -> dict[str, keras.Variable]:
        return {"steps": self.iterations} | {moment.name: moment for pair in self.moments.values() for moment in pair}

    def update_rows(self, table: keras.Variable, lookups: Sequence[RowGradient], rate: Tensor) -> None:
        _, ids, gradient = concatenate_lookups(lookups)
        ids, segment_ids = backend.find_unique(ids)
        gradient = backend.sum_segments(gradient, segment_ids, ops.shape(ids)[0])
        momenta, velocities = self.moments[table.path]
        momentum = self.beta_1 * backend.gather(momenta.value, ids) + (1 - self.beta_1) * gradient
        velocity = self.beta_2 * backend.gather(velocities.value, ids) + (1 - self.beta_2) * ops.square(gradient)
        step_count = ops.cast(self.iterations, "float32")
        step_size = rate * ops.sqrt(1 - self.beta_2**step_count) / (1 - self.beta_1**step_count)
        backend.set_rows(momenta, ids, momentum)
        backend.set_rows(velocities, ids, velocity)
        if (factors := self._get_rate_factors(table, ids)) is not None:
            step_size = step_size * factors
        _add_scaled_rows(table, ids, -step_size, momentum / (ops.sqrt(velocity) + self.epsilon))


def _get_layer_name(table: keras.Variable) -> str:
    return str(table.path.split("/")[-2])


def _add_scaled_rows(table: keras.Variable, ids: Tensor, step_sizes: Tensor, directions: Tensor) -> None:
    backend.add_rows(table, ids, ops.reshape(step_sizes, (-1,) + (1,) * (len(table.shape) - 1)) * directions)


def _compute_damping_factors(ids: Tensor) -> Tensor:
    unique_ids, segment_ids = backend.find_unique(ids)
    counts = backend.sum_segments(ops.ones_like(ids, "float32"), segment_ids, ops.shape(unique_ids)[0])
    return ops.minimum(1.0, _MAX_LOOKUPS_PER_ROW / backend.gather(counts, segment_ids))
