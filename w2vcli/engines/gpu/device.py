"""The GPU that runs the kernels. With TRITON_INTERPRET=1, Triton's interpreter runs them on the CPU, very slowly."""

import math
from typing import NamedTuple

import torch
import triton

from w2vcli.errors import W2VError
from w2vcli.messages import Option

_MIN_COMPUTE_CAPABILITY = (8, 0)


class GpuDevice(NamedTuple):
    device: torch.device
    name: str
    multiprocessor_count: int
    free_bytes: float


def check_device() -> None:
    """Raise W2VError if this machine cannot run the kernels."""
    if triton.knobs.runtime.interpret:
        return
    if not torch.version.cuda:
        cause, hint = "This build of PyTorch cannot use an NVIDIA GPU.", "Install its CUDA build"
    elif not torch.cuda.is_available():
        cause, hint = "No NVIDIA GPU was found.", "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    elif torch.cuda.get_device_capability() < _MIN_COMPUTE_CAPABILITY:
        cause, hint = f"The {torch.cuda.get_device_name()} is too old.", "Use a GPU of compute capability 8.0 or later"
    else:
        try:
            triton.runtime.driver.active.get_current_target()  # compiles Triton's driver module on first use
            return
        except Exception as error:  # the C compiler can fail in many ways
            cause, hint = f"Triton could not start ({str(error)[:100]}).", "Install a C compiler and Python's headers"
    raise W2VError(cause, t"{hint}, or pass {Option('engine', 'cpu')}.")


def get_device() -> GpuDevice:
    if triton.knobs.runtime.interpret:
        return GpuDevice(torch.device("cpu"), "interpreter", 1, math.inf)
    device = torch.device("cuda", torch.cuda.current_device())
    torch.cuda.empty_cache()  # memory cached by an earlier run in this process counts as free
    properties, (free_bytes, _) = torch.cuda.get_device_properties(device), torch.cuda.mem_get_info(device)
    return GpuDevice(device, properties.name, properties.multi_processor_count, free_bytes)
