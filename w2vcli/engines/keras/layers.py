"""Word2vec as Keras layers: look up rows, pool them, score words, and compute the loss.

`batches.py` defines a batch. `h` (runs, length, dim) holds each example's hidden vector. `true` refers to an example's
targets (positives), `noise` to its negatives, and `r` is the window radius.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras
from keras import ops

from w2vcli.engines.keras.windows import dot_windows, sum_windows, unfold_windows

Tensor = Any
RowSupplier = Callable[[keras.Variable, Tensor], Tensor]
TABLE_VARIABLE_NAME = "table_rows"
"""The name of every `Table`'s variable, by which optimisers identify it."""

serializable = keras.saving.register_keras_serializable("w2vcli")
_row_supplier: ContextVar[RowSupplier | None] = ContextVar("lookup", default=None)
_MASKED_SCORE = -1e30


@contextmanager
def intercept_lookups(supplier: RowSupplier) -> Iterator[None]:
    """Route every trainable `Table`'s lookups through `supplier`, so a step can differentiate by those rows alone."""
    token = _row_supplier.set(supplier)
    try:
        yield
    finally:
        _row_supplier.reset(token)


@serializable
class Table(keras.layers.Layer):
    """An embedding table whose training step updates only the rows that it looked up.

    Maps integer ids of any shape to rows of shape (..., dim), or to scalars of the same shape if `dim` is None.

    Args:
        count: Number of rows.
        dim: Row length, or None for one scalar per id.
        initializer: A Keras initializer, or its name.
        **kwargs: Passed to `keras.layers.Layer`.
    """

    def __init__(self, count: int, dim: int | None = None, initializer: Any = "zeros", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count, self.dim, self.initializer = count, dim, keras.initializers.get(initializer)
        shape = (count,) if dim is None else (count, dim)
        self.rows = self.add_weight(
            name=TABLE_VARIABLE_NAME, shape=shape, initializer=self.initializer, trainable=self.trainable
        )
        self.built = True

    def call(self, ids: Tensor) -> Tensor:
        supplier = _row_supplier.get()
        return supplier(self.rows, ids) if supplier and self.rows.trainable else ops.take(self.rows, ids, axis=0)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return *shape, *self.rows.shape[1:]

    def get_config(self) -> dict[str, Any]:
        initializer = keras.initializers.serialize(self.initializer)
        return {**super().get_config(), "count": self.count, "dim": self.dim, "initializer": initializer}


# Keras stores weights by class name. One class per table keeps them from being swapped on loading.
@serializable
class InputTable(Table):
    """The input embedding matrix: the word vectors. Maps ids of any shape to (..., dim).

    Args:
        count: Vocabulary size.
        dim: Vector dimension.
        initializer: A Keras initializer. The default is uniform within `0.5 / sqrt(dim)` of zero.
        name: Layer name, and its key in an optimiser's `row_rates`.
        **kwargs: Passed to `keras.layers.Layer`.
    """

    def __init__(self, count: int, dim: int, initializer: Any = None, name: str = "input", **kwargs: Any) -> None:
        initializer = initializer or keras.initializers.RandomUniform(-0.5 / dim**0.5, 0.5 / dim**0.5)
        super().__init__(count, dim, initializer, name=name, **kwargs)


@serializable
class OutputTable(Table):
    """The output embedding matrix, which scores words and starts at zero. Maps ids of any shape to (..., dim).

    Args:
        count: Vocabulary size.
        dim: Vector dimension.
        name: Layer name, and its key in an optimiser's `row_rates`.
        **kwargs: Passed to `Table`.
    """

    def __init__(self, count: int, dim: int, name: str = "output", **kwargs: Any) -> None:
        super().__init__(count, dim, name=name, **kwargs)


@serializable
class BiasTable(Table):
    """A bias per word, added to its score. Maps ids to scalars of the same shape.

    Args:
        count: Vocabulary size.
        name: Layer name, and its key in an optimiser's `row_rates`.
        **kwargs: Passed to `Table`.
    """

    def __init__(self, count: int, name: str = "bias", **kwargs: Any) -> None:
        super().__init__(count, name=name, **kwargs)


@serializable
class Pool(keras.layers.Layer):
    """Computes CBOW's hidden vectors: the mean or the sum of each window's input rows.

    As in the C tool and gensim, every context word gets the whole gradient of the mean, not divided by the window size.

    Args:
        pooling: `"mean"` or `"sum"`.
        **kwargs: Passed to `keras.layers.Layer`.

    Raises:
        ValueError: `pooling` has another value.
    """

    def __init__(self, pooling: str = "mean", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if pooling not in ("mean", "sum"):
            raise ValueError(f"pooling must be 'mean' or 'sum', not {pooling!r}.")
        self.pooling = pooling

    def call(self, rows: Tensor, window: Tensor) -> Tensor:
        """Pool the context of each example.

        Args:
            rows: Input rows of `batch["words"]`, of shape (runs, length + 2r, dim).
            window: `batch["window"]`, of shape (runs, length, 2r + 1).

        Returns:
            Hidden vectors of shape (runs, length, dim).
        """
        total = sum_windows(rows, window)
        if self.pooling == "sum":
            return total
        mean = total / ops.maximum(ops.sum(ops.cast(window != 0, total.dtype), axis=-1, keepdims=True), 1.0)
        return ops.stop_gradient(mean) + (total - ops.stop_gradient(total))


@serializable
class CentreScores(keras.layers.Layer):
    """Scores CBOW's target, the centre word."""

    def call(self, h: Tensor, rows: Tensor, bias: Tensor = None) -> Tensor:
        """Dot each hidden vector with its centre word's output row.

        Args:
            h: Hidden vectors of shape (runs, length, dim).
            rows: Output rows of `batch["centres"]`, of shape (runs, length, dim).
            bias: Optional biases of shape (runs, length).

        Returns:
            Scores of shape (runs, length, 1).
        """
        scores = ops.sum(h * rows, axis=-1)
        return (scores if bias is None else scores + bias)[..., None]


@serializable
class WindowScores(keras.layers.Layer):
    """Scores skip-gram's targets, the context words."""

    def call(self, h: Tensor, rows: Tensor, bias: Tensor = None) -> Tensor:
        """Dot each hidden vector with the output row at every offset from -r to r.

        Args:
            h: Hidden vectors of shape (runs, length, dim).
            rows: Output rows of `batch["words"]`, of shape (runs, length + 2r, dim).
            bias: Optional biases of shape (runs, length + 2r).

        Returns:
            Scores of shape (runs, length, 2r + 1). `Masks` marks the offsets that are in the window.
        """
        scores = dot_windows(rows, h)
        return scores if bias is None else scores + unfold_windows(bias, h.shape[1])


@serializable
class NoiseScores(keras.layers.Layer):
    """Scores the negative samples."""

    def call(self, h: Tensor, rows: Tensor, bias: Tensor = None) -> Tensor:
        """Dot each hidden vector with the output rows of its negatives.

        Args:
            h: Hidden vectors of shape (runs, length, dim).
            rows: Output rows of `batch["noise"]`, of shape (groups, length, neg, dim).
            bias: Optional biases of shape (groups, length, neg).

        Returns:
            Scores of shape (runs, length, neg).
        """
        scores = ops.einsum("gtld,glkd->gtlk", _group_runs(h, rows), rows)
        return _ungroup_runs(scores if bias is None else scores + bias[:, None])


@serializable
class Masks(keras.layers.Layer):
    """Computes which targets and negatives of a batch contribute to the loss.

    It masks out a negative that equals one of its example's targets, and every example with an empty window.

    Args:
        arch: `"cbow"` or `"skipgram"`.
        **kwargs: Passed to `keras.layers.Layer`.

    Raises:
        ValueError: `arch` has another value.
    """

    def __init__(self, arch: str = "cbow", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if arch not in ("cbow", "skipgram"):
            raise ValueError(f"arch must be 'cbow' or 'skipgram', not {arch!r}.")
        self.arch = arch

    def call(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Compute the masks.

        Args:
            batch: The tensors `words`, `centres`, `window` and `noise`.

        Returns:
            `(true_mask, noise_mask)`, of ones and zeros. `true_mask` is (runs, length, 1) for CBOW and (runs, length,
                2r + 1) for skip-gram. `noise_mask` is (runs, length, neg).
        """
        window, noise = batch["window"], batch["noise"]
        is_example = ops.max(window, axis=-1, keepdims=True)
        if self.arch == "cbow":
            targets, true_mask = batch["centres"][..., None], is_example
        else:
            targets, true_mask = ops.where(window > 0, unfold_windows(batch["words"], window.shape[1]), -1), window
        collides = ops.any(ops.equal(_group_runs(targets, noise)[..., None], noise[:, None, :, None]), axis=-2)
        return true_mask, ops.where(_ungroup_runs(collides), 0.0, is_example)


class Loss(keras.layers.Layer):
    """Base class of the losses. A subclass implements `example_losses`."""

    def example_losses(self, true: Tensor, noise: Tensor, true_mask: Tensor, noise_mask: Tensor) -> Tensor:
        """Compute the loss of each example.

        Args:
            true: Target scores of shape (runs, length, 1) for CBOW, or (runs, length, 2r + 1) for skip-gram.
            noise: Negative scores of shape (runs, length, neg).
            true_mask: 1 for each entry of `true` that counts, else 0.
            noise_mask: 1 for each entry of `noise` that counts, else 0.

        Returns:
            Losses of shape (runs, length).
        """
        raise NotImplementedError

    def call(self, true: Tensor, noise: Tensor, masks: tuple[Tensor, Tensor]) -> Tensor:
        """Sum the loss and the metrics over a batch.

        Args:
            true: The output of `CentreScores` or `WindowScores`.
            noise: The output of `NoiseScores`.
            masks: The output of `Masks`.

        Returns:
            Totals of shape (3,): the summed loss, the number of targets, and the number of targets that score higher
                than all their negatives.
        """
        true_mask, noise_mask = masks
        correct = ops.where(true > ops.max(_mask_scores(noise, noise_mask), axis=-1, keepdims=True), true_mask, 0.0)
        return ops.stack([ops.sum(values) for values in (self.example_losses(true, noise, *masks), true_mask, correct)])


@serializable
class SoftmaxLoss(Loss):
    """Sampled softmax: the cross-entropy of a softmax over each target and its negatives."""

    def example_losses(self, true: Tensor, noise: Tensor, true_mask: Tensor, noise_mask: Tensor) -> Tensor:
        negative_logsumexp = ops.logsumexp(_mask_scores(noise, noise_mask), axis=-1, keepdims=True)
        return ops.sum(ops.softplus(negative_logsumexp - true) * true_mask, axis=-1)


@serializable
class SigmoidLoss(Loss):
    """Negative sampling: binary cross-entropy on each target and each negative.

    Args:
        noise_weight: Weight of a negative's loss, relative to a target's.
        per_true_word: Whether to multiply `noise_weight` by the example's number of targets.
        **kwargs: Passed to `keras.layers.Layer`.
    """

    def __init__(self, noise_weight: float = 1.0, per_true_word: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.noise_weight, self.per_true_word = noise_weight, per_true_word

    def example_losses(self, true: Tensor, noise: Tensor, true_mask: Tensor, noise_mask: Tensor) -> Tensor:
        weight = self.noise_weight * (ops.sum(true_mask, axis=-1) if self.per_true_word else 1.0)
        positive_loss = ops.sum(ops.softplus(-true) * true_mask, axis=-1)
        return positive_loss + weight * ops.sum(ops.softplus(noise) * noise_mask, axis=-1)


def _mask_scores(scores: Tensor, mask: Tensor) -> Tensor:
    return ops.where(mask > 0, scores, _MASKED_SCORE)


def _group_runs(examples: Tensor, noise: Tensor) -> Tensor:
    """Reshape (runs, ...) to (groups, tile, ...), so that the runs of a group share negatives."""
    return ops.reshape(examples, (ops.shape(noise)[0], -1, *examples.shape[1:]))


def _ungroup_runs(examples: Tensor) -> Tensor:
    return ops.reshape(examples, (-1, *examples.shape[2:]))
