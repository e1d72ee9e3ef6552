"""`pyarrow.compute`, imported on first use. Its import takes 50 ms, and reading plain text does not need it."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module("pyarrow.compute"), name)
