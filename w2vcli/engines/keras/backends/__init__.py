"""Operations that `keras.ops` lacks: gradients with respect to a few rows of a table, and in-place row updates."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol

import keras

from w2vcli.engines.keras.backends.lookups import Gradients, Objective, StepRunner
from w2vcli.engines.keras.layers import Tensor
from w2vcli.engines.keras.startup import check_backend


class Backend(Protocol):
    """The interface of each back end's module. `ids` are one-dimensional."""

    def configure_threads(self, threads: int, allow_concurrent_steps: bool) -> int:
        """Limit the back end to `threads`. Return the number of steps that may run concurrently."""

    def compile_steps(self, model: keras.Model) -> StepRunner:
        """Return a compiled function that calls `model.run_sparse_step` on each batch in order."""

    def train_step(self, model: keras.Model, step: Callable[[Any], Any], *args: Any) -> Any:
        """Run `step(data)`, taking and returning what this back end's `Model.train_step` does."""

    def compute_gradients(self, model: keras.Model, batch: dict[str, Tensor], objective: Objective) -> Gradients: ...

    def fuse_operations[Function: Callable[..., Any]](self, function: Function) -> Function:
        """Return `function` compiled as one part of a step. Its tensors must have the same shapes at every step."""

    def gather(self, values: Tensor, ids: Tensor) -> Tensor: ...

    def add_rows(self, table: keras.Variable, ids: Tensor, rows: Tensor) -> None: ...

    def scale_table(self, table: keras.Variable, factor: float) -> None: ...

    def set_rows(self, table: keras.Variable, ids: Tensor, rows: Tensor) -> None: ...

    def find_unique(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the unique `ids`, and the index of each id among them."""

    def sum_segments(self, rows: Tensor, segment_ids: Tensor, count: Tensor) -> Tensor: ...


check_backend(keras.backend.backend())
backend: Backend = import_module(f"{__name__}.{keras.backend.backend()}")
