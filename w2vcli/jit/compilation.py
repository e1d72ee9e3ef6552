"""Compile a kernel in a subprocess, which isolates it from the user's Numba settings, such as NUMBA_OPT."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from w2vcli.errors import W2VError
from w2vcli.jit.cache import write_kernel
from w2vcli.jit.target import CPU, FEATURES

_LOW_PRIORITY_NICENESS = 5


class Compilation:
    """A compiler process for the kernel `name`. It starts at once, and its result is cached under `cache_key`."""

    def __init__(self, name: str, cache_key: str, *, has_low_priority: bool = False) -> None:
        environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
        environment |= {"NUMBA_CPU_NAME": CPU, "NUMBA_CPU_FEATURES": FEATURES, "OPENBLAS_NUM_THREADS": "1"}
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        # The code returns over a dedicated pipe: `sitecustomize` or any imported module may write to standard output.
        read_fd, write_fd = os.pipe()
        self._pipe = open(read_fd, "rb")  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "w2vcli.jit", name, str(write_fd)],
                env=environment,
                cwd=Path(__file__).parent,  # Numba also reads settings from a file in the working directory
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[write_fd],
                process_group=0,  # Ctrl-C reaches only the caller, which may continue
            )
        finally:
            os.close(write_fd)
        if has_low_priority:
            with suppress(OSError):
                niceness = os.getpriority(os.PRIO_PROCESS, 0) + _LOW_PRIORITY_NICENESS
                os.setpriority(os.PRIO_PROCESS, self._process.pid, niceness)
        pool = ThreadPoolExecutor(2)
        self._stderr = pool.submit(lambda: self._process.communicate()[1])
        self._code = pool.submit(self._receive_code, cache_key)
        pool.shutdown(wait=False)

    @property
    def is_done(self) -> bool:
        return self._code.done()

    def wait_for_code(self) -> bytes:
        """Return the output of `build.compile_kernel`. Raises W2VError if compilation fails."""
        return self._code.result()

    def stop(self) -> None:
        """Kill the process if it is still running, and wait until it has exited."""
        self._process.kill()
        self._code.exception()

    def _receive_code(self, cache_key: str) -> bytes:
        with self._pipe:
            code = self._pipe.read()
        last_line = self._stderr.result().decode(errors="replace").strip().rpartition("\n")[2]
        if (status := self._process.returncode) or not code:
            raise W2VError(
                f"Kernel compilation failed ({last_line or f'exit status {status}'}).",
                "Run `pip install --upgrade numba llvmlite`.",
            )
        write_kernel(cache_key, code)
        return code
