"""Differentiable products over the sliding windows of a run.

With `r` for the window radius and `width` for 2r + 1, `rows` is (runs, length + 2r, dim), and the window of example `i`
covers `rows[:, i : i + width]`.
"""

from typing import Any

import keras
from keras import ops

Tensor = Any

_MAX_SHIFTED_WIDTH_FRACTION = 2 / 3
"""Where a window is wider than this fraction of the run's length, the banded matrix product is faster."""


def sum_windows(rows: Tensor, weights: Tensor) -> Tensor:
    """Return the sum of each window's rows, (runs, length, dim), weighted by `weights` (runs, length, width)."""
    _, length, width = weights.shape
    # TensorFlow's XLA fuses shifted slices into one loop, which skips the band's zeros. On JAX they are slower.
    if keras.backend.backend() != "tensorflow" or width > _MAX_SHIFTED_WIDTH_FRACTION * length:
        return ops.matmul(_to_banded(weights), rows)
    return _sum_windows_by_shifting(ops.copy(rows), ops.copy(ops.cast(weights, rows.dtype)))  # it rejects variables


def dot_windows(rows: Tensor, vectors: Tensor) -> Tensor:
    """Return the dot products (runs, length, width) of `vectors` (runs, length, dim) with their windows' rows."""
    return _from_banded(ops.einsum("rld,rwd->rlw", vectors, rows))


def unfold_windows(values: Tensor, length: int) -> Tensor:
    """Return each window's entries, (runs, length, width), of `values` (runs, length + 2r)."""
    return ops.stack([values[:, offset : offset + length] for offset in range(values.shape[1] - length + 1)], axis=-1)


@ops.custom_gradient
def _sum_windows_by_shifting(rows: Tensor, weights: Tensor) -> Any:
    """The automatic gradient would pad each shifted slice separately, which takes six times as long."""
    _, length, width = weights.shape

    def compute_gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
        padding = (0, 0), (width - 1, width - 1), (0, 0)
        padded_upstream, padded_weights = ops.pad(upstream, padding), ops.pad(weights, padding)
        spans = [slice(width - 1 - offset, 2 * (width - 1) - offset + length) for offset in range(width)]
        terms = [padded_weights[:, span, offset, None] * padded_upstream[:, span] for offset, span in enumerate(spans)]
        return sum(terms[1:], terms[0]), dot_windows(rows, upstream)

    terms = [weights[:, :, offset, None] * rows[:, offset : offset + length] for offset in range(width)]
    return sum(terms[1:], terms[0]), compute_gradients


def _to_banded(weights: Tensor) -> Tensor:
    """Reindex (runs, length, 2r + 1) from window offset to position in the run, giving (runs, length, length + 2r).

    Padding the rows and reshaping them one element shorter shifts row i right by i.
    """
    _, length, window_width = weights.shape
    width = length + window_width - 1
    flat = ops.reshape(ops.pad(weights, ((0, 0), (0, 0), (0, length))), (-1, length * (width + 1)))
    return ops.reshape(flat[:, : length * width], (-1, length, width))


def _from_banded(band: Tensor) -> Tensor:
    """The inverse of `_to_banded`."""
    _, length, width = band.shape
    flat = ops.pad(ops.reshape(band, (-1, length * width)), ((0, 0), (0, length)))
    return ops.reshape(flat, (-1, length, width + 1))[..., : width - length + 1]
