"""Start the GPU engine for a GPU that need not be present: its launches compile the kernels and run nothing.

Run in a process without Triton's interpreter: `python -m tests.engines.gpu_compile 90 '{"dim": 300}'`.
"""

import json
import math
import sys
from types import SimpleNamespace

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from w2vcli.config.settings import resolve_settings
from w2vcli.engines.gpu import engine
from w2vcli.engines.gpu.device import GpuDevice
from w2vcli.training.engine import EngineConfig
from w2vcli.training.sampling import Sampling


def compile_kernels(capability, settings):
    target, compiled, run = GPUTarget("cuda", capability, 32), {}, triton.JITFunction.run

    def compile_only(kernel, *arguments, **options):
        compiled[kernel.__name__] = run(kernel, *arguments, **options | {"warmup": True})

    triton.JITFunction.run = compile_only
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_target=lambda: target, get_current_device=lambda: 0, get_current_stream=lambda _: 0)
    )
    engine.get_device = lambda: GpuDevice(torch.device("cpu"), "absent", 1, math.inf)
    engine.GpuEngine(EngineConfig(settings, 2, 2, 1, Sampling(np.ones(2, int), settings)))
    return compiled


if __name__ == "__main__":
    kernel = compile_kernels(int(sys.argv[1]), resolve_settings(json.loads(sys.argv[2])))["train_tiles"]
    print(json.dumps({"shared": kernel.metadata.shared, "ptx": kernel.asm["ptx"]}))
