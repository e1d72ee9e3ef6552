"""The compiler process: `python -m w2vcli.jit KERNEL_NAME FD` writes the compiled kernel to that file descriptor."""

import gc
import os
import sys
from importlib import import_module


def main(name: str, output_fd: int) -> None:
    gc.disable()  # the process is short, and nearly all of its objects stay in use
    sys.modules["scipy"] = None  # type: ignore[assignment]  # this module would import it, for BLAS calls
    import_module("numba.np.arraymath")
    del sys.modules["scipy"]
    from w2vcli.jit.build import compile_kernel

    with open(output_fd, "wb") as output:
        output.write(compile_kernel(name))
    os._exit(0)  # skips the interpreter's teardown


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
