"""Import Keras without its back end's start-up logs, and report why if it cannot be imported."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

import numpy as np

from w2vcli.errors import UsageError, W2VError

BACKENDS = ("tensorflow", "jax", "torch")
_MALLOC_THRESHOLD_BYTES = 31 * 2**20  # glibc's dynamic threshold stops at 32 MiB


def check_backend(name: str | None = None) -> None:
    """Raise unless the back end `name`, by default KERAS_BACKEND, is supported and installed. Imports nothing."""
    name = name or os.environ.get("KERAS_BACKEND")
    if name and name not in BACKENDS:
        raise UsageError(
            f"The keras engine does not support KERAS_BACKEND={name}.", f"Use one of {', '.join(BACKENDS)}."
        )
    if name and find_spec(name) is None:
        raise W2VError(f"KERAS_BACKEND is {name}, which is not installed.", f"Run `pip install {name}`, or unset it.")


def start_keras(with_strings: bool = False) -> None:
    """Import Keras quietly. `with_strings` also imports TensorFlow, which string layers need on any back end."""
    check_backend()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    _raise_malloc_thresholds()
    try:
        with suppress_native_stderr():
            import keras  # noqa: F401

            if with_strings:
                import tensorflow  # noqa: F401
    except W2VError:  # Keras itself is not installed
        raise
    except ImportError as error:
        hint = f"Install the missing package, or set KERAS_BACKEND to another of {', '.join(BACKENDS)}."
        raise W2VError(f"Keras could not start: {error}.", hint) from error


@cache
def _raise_malloc_thresholds() -> None:
    """Make glibc reuse a step's buffers. Otherwise it unmaps them, and page faults take a fifth of the next step.

    Freeing a memory-mapped block raises `M_MMAP_THRESHOLD` to its size and `M_TRIM_THRESHOLD` to twice that.
    """
    np.empty(_MALLOC_THRESHOLD_BYTES, np.uint8)


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Redirect file descriptor 2. TensorFlow's libraries log to it as they load, before they read their log level."""
    sys.stderr.flush()
    saved_fd = os.dup(2)
    try:
        with open(os.devnull, "wb") as null_file:
            os.dup2(null_file.fileno(), 2)
        yield
    finally:
        os.dup2(saved_fd, 2)
        os.close(saved_fd)
