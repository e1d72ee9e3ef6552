"""The GPU engine: Triton kernels, with PyTorch managing device memory."""

import os
import sys
from importlib.util import find_spec

from w2vcli.errors import W2VError
from w2vcli.messages import Option

if not (find_spec("torch") and find_spec("triton")):
    raise W2VError(
        "The gpu engine requires PyTorch and Triton, on Linux.",
        t"Install the extra `gpu` (`pip install '.[gpu]'` in w2v's source directory), "
        t"or pass {Option('engine', 'cpu')}.",
    )

if "tensorflow" in sys.modules:
    # TensorFlow exports its LLVM symbols globally. Triton would bind to them and crash.
    _flags = sys.getdlopenflags()
    sys.setdlopenflags(_flags | os.RTLD_DEEPBIND)
    try:
        import triton  # noqa: F401
    finally:
        sys.setdlopenflags(_flags)

from w2vcli.engines.gpu.engine import GpuEngine

__all__ = ["GpuEngine"]
