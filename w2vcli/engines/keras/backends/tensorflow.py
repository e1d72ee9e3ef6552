"""TensorFlow. XLA compiles a step's gradients and its updates separately.

An XLA function locks its variables until it returns, so compiling a whole step would serialise concurrent steps.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import keras
import tensorflow as tf

from w2vcli.engines.keras.backends import lookups
from w2vcli.engines.keras.layers import Tensor
from w2vcli.engines.keras.startup import suppress_native_stderr

_MAX_CONCURRENT_STEPS = 4


def configure_threads(threads: int, allow_concurrent_steps: bool) -> int:
    # A step's operations are too small to parallelise well, so whole steps run concurrently, lock-free.
    concurrent_steps = (
        min(threads, _MAX_CONCURRENT_STEPS)
        if allow_concurrent_steps and not tf.config.list_physical_devices("GPU")
        else 1
    )
    with suppress(RuntimeError):  # a program that has already used TensorFlow keeps its own thread pools
        tf.config.threading.set_inter_op_parallelism_threads(threads)
        tf.config.threading.set_intra_op_parallelism_threads(threads // concurrent_steps)
    return concurrent_steps


def compile_steps(model: keras.Model) -> lookups.StepRunner:
    """The loop is in the graph: feeding each step from Python would take a fifth of the time."""
    with suppress_native_stderr():  # XLA announces its first compilation, whatever the log level
        tf.function(tf.negative, autograph=False, jit_compile=True)(tf.zeros(()))

    def run_steps(*stacked: Any) -> Tensor:
        totals = tf.TensorSpec((3,))
        return tf.map_fn(
            lambda step: model.run_sparse_step(*step), stacked, fn_output_signature=totals, parallel_iterations=1
        )

    batches = {name: tf.TensorSpec((None, *tensor.shape), tensor.dtype) for name, tensor in model.input.items()}
    compiled = tf.function(run_steps, autograph=False).get_concrete_function(batches, tf.TensorSpec((None,)))
    return lambda *stacked: compiled(*tf.nest.map_structure(tf.constant, stacked)).numpy()


def train_step(model: keras.Model, step: Callable[[Any], Any], data: Any) -> Any:
    return step(data)


def compute_gradients(model: keras.Model, batch: dict[str, Tensor], objective: lookups.Objective) -> lookups.Gradients:
    dense_variables = [variable.value for variable in lookups.select_dense_variables(model.trainable_variables)]

    def differentiate(batch: dict[str, Tensor], rows: list[Tensor]) -> Any:
        with tf.GradientTape() as tape, lookups.supply_rows(rows):
            tape.watch(rows)
            output = model(batch, training=True)
            loss = objective(output, model.losses)
        gradients = tape.gradient(loss, (rows, dense_variables), unconnected_gradients="zero")
        return output, *tf.nest.map_structure(tf.convert_to_tensor, gradients)

    if model.optimizer.jit_compile:
        differentiate = fuse_operations(differentiate)
    table_lookups = lookups.find_lookups(model, batch)
    output, row_gradients, dense_gradients = differentiate(
        batch, [gather(table.value, ids) for table, ids in table_lookups]
    )
    return (
        output,
        [lookups.RowGradient(*lookup, rows) for lookup, rows in zip(table_lookups, row_gradients, strict=True)],
        dense_gradients,
    )


def fuse_operations[Function: Callable[..., Any]](function: Function) -> Function:
    return function if tf.executing_eagerly() else tf.function(function, autograph=False, jit_compile=True)


def gather(values: Tensor, ids: Tensor) -> Tensor:
    return tf.gather(values, ids)


def add_rows(table: keras.Variable, ids: Tensor, rows: Tensor) -> None:
    tf.raw_ops.ResourceScatterAdd(resource=table.value.handle, indices=ids, updates=rows)


def scale_table(table: keras.Variable, factor: float) -> None:
    _scale_variable(table.value, tf.constant(factor, table.dtype))


@tf.function(autograph=False, jit_compile=True)
def _scale_variable(variable: tf.Variable, factor: Tensor) -> None:
    """XLA holds the variable's lock from the read to the write, so no concurrent step's update is lost."""
    variable.assign(variable * factor)


def set_rows(table: keras.Variable, ids: Tensor, rows: Tensor) -> None:
    tf.raw_ops.ResourceScatterUpdate(resource=table.value.handle, indices=ids, updates=rows)


def find_unique(ids: Tensor) -> tuple[Tensor, Tensor]:
    return tf.unique(ids)


def sum_segments(rows: Tensor, segment_ids: Tensor, count: Tensor) -> Tensor:
    return tf.math.unsorted_segment_sum(rows, segment_ids, count)
