"""Compile a Numba function to machine code once per machine, and load that code without importing Numba.

Importing Numba and loading from its cache costs half a second per run. LLVM alone loads an object file at once.
"""

import ctypes
import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llvmlite import __version__ as llvmlite_version
from llvmlite import binding as llvm

from w2vcli.jit.cache import KEY_LENGTH, read_kernel
from w2vcli.jit.target import CPU, ENTRY_SYMBOL, FEATURES, create_target_machine
from w2vcli.progress import Reporter

if TYPE_CHECKING:
    from w2vcli.jit.compilation import Compilation

C_FUNCTIONS = {"memset": ctypes.memset, "memcpy": ctypes.memmove, "memmove": ctypes.memmove}
"""The only external functions that a kernel may call. LLVM turns fill and copy loops into these."""

_C_TYPES = {"pointer": ctypes.c_void_p, "int": ctypes.c_int64, "float": ctypes.c_float}
_SUCCESS_STATUSES = 0, -2  # Numba's statuses for a value and for None
_loaded_kernels: dict[str, tuple[Callable[..., None], Any]] = {}  # code lives as long as its LLVM engine
_background_compilations: dict[str, tuple[Compilation, Reporter]] = {}
_load_lock = threading.Lock()
_has_logged_compilation = False


def load_kernel(name: str, reporter: Reporter | None = None) -> Callable[..., None]:
    """Return the compiled function with the dotted `name`, such as `w2vcli.engines.cpu.kernel.train_chunk`.

    A kernel returns nothing, allocates nothing and releases the GIL. Its parameters are annotated `int`, `float` or
    with a type from `pointers`, for which the caller passes `array.ctypes.data`. It is recompiled when any source file
    in its directory, or in this one, changes.
    """
    if name not in _loaded_kernels:
        with _load_lock:
            if name not in _loaded_kernels:
                _loaded_kernels[name] = _link_kernel(_get_code(name, reporter))
    return _loaded_kernels[name][0]


@contextmanager
def compile_in_background(names: Sequence[str], reporter: Reporter) -> Iterator[None]:
    """Compile those of the kernels `names` that are not cached concurrently, while the block runs.

    `load_kernel` waits for them, and logs that through `reporter`. The first has priority, so list the slowest first.
    Leaving the block stops the unfinished ones.
    """
    with ExitStack() as stack:
        for index, name in enumerate(names):
            if name in _loaded_kernels or name in _background_compilations:
                continue
            if read_kernel(cache_key := _compute_cache_key(name)) is None:
                compilation = _start_compilation(name, cache_key, has_low_priority=index > 0)
                _background_compilations[name] = compilation, reporter
                stack.callback(_stop_background_compilation, name, compilation)
        yield


def _stop_background_compilation(name: str, compilation: Compilation) -> None:
    if _background_compilations.pop(name, None):  # otherwise `_get_code` has taken it
        compilation.stop()


def _get_code(name: str, reporter: Reporter | None) -> bytes:
    """Return the kernel's code from its background compilation, the cache, or a new compilation."""
    if background := _background_compilations.pop(name, None):
        compilation, reporter = background
    elif (code := read_kernel(cache_key := _compute_cache_key(name))) is not None:
        return code
    else:
        compilation = _start_compilation(name, cache_key)
    try:
        if not compilation.is_done:
            _log_compilation(reporter)
        return compilation.wait_for_code()
    finally:
        compilation.stop()


def _start_compilation(name: str, cache_key: str, has_low_priority: bool = False) -> Compilation:
    from w2vcli.jit.compilation import Compilation

    return Compilation(name, cache_key, has_low_priority=has_low_priority)


def _log_compilation(reporter: Reporter | None) -> None:
    global _has_logged_compilation
    if reporter and not reporter.quiet and not _has_logged_compilation:
        _has_logged_compilation = True
        reporter.log_info("Compiling kernels for this processor. This takes a few seconds, and they are then cached.")


def _link_kernel(compiled: bytes) -> tuple[Callable[..., None], Any]:
    """Return a callable for the `compiled` kernel, and the LLVM engine that owns its code."""
    argument_types, _, code = compiled.partition(b"\n")
    for symbol, function in C_FUNCTIONS.items():
        llvm.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), create_target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(
        ctypes.c_int32, *(_C_TYPES[type_name] for type_name in argument_types.decode().split())
    )
    entry = prototype(engine.get_function_address(ENTRY_SYMBOL))

    def call_kernel(*values: Any) -> None:
        if entry(*values) not in _SUCCESS_STATUSES:
            raise RuntimeError("Compiled code raised an exception.")

    return call_kernel, engine


def _compute_cache_key(name: str) -> str:
    jit_directory = Path(__file__).parent
    directories = jit_directory, jit_directory.parents[1].joinpath(*name.split(".")[:-2])
    sources = [path.read_bytes() for directory in directories for path in sorted(directory.glob("*.py"))]
    target = f"{name} {llvmlite_version} {llvm.get_process_triple()} {CPU} {FEATURES}"
    return hashlib.sha256(b"".join(sources) + target.encode()).hexdigest()[:KEY_LENGTH]
