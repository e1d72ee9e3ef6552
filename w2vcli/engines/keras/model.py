"""The standard Keras model, and a row-sparse training step whose cost is independent of the vocabulary size."""

from typing import Any

import keras
from keras import ops

from w2vcli.config.settings import Settings
from w2vcli.engines.keras import layers
from w2vcli.engines.keras.backends import backend
from w2vcli.engines.keras.batches import Layout
from w2vcli.engines.keras.layers import Tensor
from w2vcli.engines.keras.optimizers import RowOptimizer
from w2vcli.model.weights import Weights

_TABLE_CLASSES = (layers.InputTable, layers.OutputTable, layers.BiasTable)


def build_model(settings: Settings, word_count: int, layout: Layout) -> Word2Vec:
    """Return the model that `w2v train` trains, for batches of the shape `layout`."""
    batch = create_batch_inputs(layout)
    inputs = layers.InputTable(word_count, settings.dim)
    outputs = inputs if settings.tie else layers.OutputTable(word_count, settings.dim)
    bias = layers.BiasTable(word_count, trainable=settings.bias)
    if settings.is_skipgram:
        hidden = inputs(batch["centres"])
        positive_scores = layers.WindowScores()(hidden, outputs(batch["words"]), bias(batch["words"]))
    else:
        hidden = layers.Pool(settings.pooling)(inputs(batch["words"]), batch["window"])
        positive_scores = layers.CentreScores()(hidden, outputs(batch["centres"]), bias(batch["centres"]))
    negative_scores = layers.NoiseScores()(hidden, outputs(batch["noise"]), bias(batch["noise"]))
    if settings.loss == "softmax":
        loss: layers.Loss = layers.SoftmaxLoss()
    else:
        loss = layers.SigmoidLoss(settings.negative_weight, per_true_word=not settings.is_classic)
    return Word2Vec(batch, loss(positive_scores, negative_scores, layers.Masks(settings.arch)(batch)))


def create_batch_inputs(layout: Layout) -> dict[str, keras.KerasTensor]:
    return {
        name: keras.Input(batch_shape=shape, dtype="float32" if name == "window" else "int32", name=name)
        for name, shape in layout.shapes.items()
    }


@layers.serializable
class Word2Vec(keras.Model):
    """A functional `keras.Model` with a row-sparse training step.

    Compiled with a `RowOptimizer`, a step updates only the rows that its batch looks up. With any other optimiser it
    takes Keras's dense step, which rewrites every table.

    Args:
        *args: The inputs, from `Batches.inputs()`, and the output of a `Loss` layer, of shape (3,).
        **kwargs: Passed to `keras.Model`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.accuracy = keras.metrics.Mean(name="accuracy")

    def get_tables(self) -> Weights:
        """Copy the weights to NumPy.

        Returns:
            A named tuple of `input` (count, dim), `output` (count, dim) and `bias` (count,). A table that the model
                lacks is None.
        """
        return Weights(*(layer and ops.convert_to_numpy(layer.rows) for layer in self._find_table_layers()))

    def set_tables(self, tables: Weights) -> None:
        """Assign the weights.

        Args:
            tables: Arrays as `get_tables` returns them. An entry that is None, or has no layer, is skipped.
        """
        for layer, table in zip(self._find_table_layers(), tables, strict=True):
            if layer and table is not None:
                layer.rows.assign(table)

    def apply_weight_decay(self, factor: float) -> None:
        """Apply weight decay. It rewrites the whole input table, so call it a few times per run, not per step.

        Args:
            factor: Multiplier of the input table.
        """
        if (inputs := self._find_table_layers()[0]) and inputs.trainable:
            backend.scale_table(inputs.rows, factor)

    def run_sparse_step(self, batch: dict[str, Tensor], rate: Tensor) -> Tensor:
        """Train on one batch. Gradients are summed over the examples, not averaged.

        Args:
            batch: The tensors `words`, `centres`, `window` and `noise`.
            rate: Learning rate of the tables.

        Returns:
            The output of the `Loss` layer, of shape (3,).
        """
        self.optimizer.jit_compile = all(layer.supports_jit for layer in self.layers)
        totals, row_gradients, dense_gradients = backend.compute_gradients(self, batch, _compute_total_loss)
        self.optimizer.apply_sparse_gradients(row_gradients, dense_gradients, rate)
        return totals

    def train_step(self, *args: Any) -> Any:
        if not isinstance(self.optimizer, RowOptimizer):
            return super().train_step(*args)
        return backend.train_step(self, self._run_step_with_metrics, *args)

    def compute_loss(self, x: Any = None, y: Any = None, y_pred: Tensor = None, *args: Any, **kwargs: Any) -> Tensor:
        return _compute_total_loss(y_pred, self.losses) / ops.maximum(y_pred[1], 1.0)

    def compute_metrics(self, x: Any, y: Any, y_pred: Tensor, sample_weight: Any = None) -> dict[str, Tensor]:
        self.accuracy.update_state(y_pred[2] / ops.maximum(y_pred[1], 1.0), y_pred[1])
        return self.get_metrics_result()

    def _run_step_with_metrics(self, data: Any) -> dict[str, Tensor]:
        batch, _, _ = keras.utils.unpack_x_y_sample_weight(data)
        if not self.optimizer.built:
            self.optimizer.build(self.trainable_variables)
        totals = self.run_sparse_step(batch, self.optimizer.learning_rate)
        (mean_loss,) = (metric for metric in self.metrics if metric.name == "loss")
        mean_loss.update_state(totals[0] / ops.maximum(totals[1], 1.0), totals[1])
        return self.compute_metrics(batch, None, totals)

    def _find_table_layers(self) -> list[Any]:
        return [
            next((layer for layer in self.layers if isinstance(layer, table_class)), None)
            for table_class in _TABLE_CLASSES
        ]


def _compute_total_loss(totals: Tensor, penalties: list[Tensor]) -> Tensor:
    """Return the summed loss plus the `add_loss` penalties, counted once per target as if added to the mean loss."""
    return totals[0] + sum(ops.sum(penalty) * ops.stop_gradient(totals[1]) for penalty in penalties)
