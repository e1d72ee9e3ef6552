"""The products over sliding windows. `test_keras_backends.py` runs this file on the other back ends."""

import numpy as np
import pytest

from w2vcli import keras as wk

import keras  # isort: skip


class TrainablePool(keras.Model):
    """`Pool` with both of its inputs as variables, so that one SGD step reveals their gradients."""

    def __init__(self, rows, weights):
        super().__init__()
        self.pool, self.rows, self.window = wk.Pool("sum"), keras.Variable(rows.copy()), keras.Variable(weights.copy())

    def call(self, upstream):
        return self.pool(self.rows.value, self.window.value)

    def compute_loss(self, x, y, y_pred, *args, **kwargs):
        return keras.ops.sum(x * y_pred)


@pytest.mark.parametrize(("length", "width"), [(1, 5), (4, 5), (5, 3), (32, 11)])
def test_window_sums_and_their_gradients_match_the_definition(length, width):
    rng = np.random.default_rng(length)
    rows, weights, upstream = (
        rng.normal(size=(2, *shape)).astype(np.float32)
        for shape in [(length + width - 1, 3), (length, width), (length, 3)]
    )
    sums, row_gradients, weight_gradients = np.zeros_like(upstream), np.zeros_like(rows), np.zeros_like(weights)
    for run, position, offset in np.ndindex(weights.shape):
        sums[run, position] += weights[run, position, offset] * rows[run, position + offset]
        row_gradients[run, position + offset] += weights[run, position, offset] * upstream[run, position]
        weight_gradients[run, position, offset] = rows[run, position + offset] @ upstream[run, position]

    model = TrainablePool(rows, weights)
    assert keras.ops.convert_to_numpy(model(upstream)) == pytest.approx(sums, abs=1e-4)
    # Without XLA, TensorFlow may update one variable before it has computed the other's gradient.
    model.compile(keras.optimizers.SGD(1.0), jit_compile=keras.backend.backend() != "torch")
    model.train_on_batch(upstream)
    assert rows - model.rows.numpy() == pytest.approx(row_gradients, abs=1e-4)
    assert weights - model.window.numpy() == pytest.approx(weight_gradients, abs=1e-4)
