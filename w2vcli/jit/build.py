"""Numba decorators for kernels, and the compiler, which runs in a process of its own."""

import re
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, get_args

import numba
from llvmlite import binding as llvm
from numba import types

from w2vcli.jit.pipeline import KernelCompiler, capture_numba_output, optimize_module
from w2vcli.jit.target import ENTRY_SYMBOL, create_target_machine

_NO_RUNTIME_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
}  # no allocation and no exceptions, so no need for Numba's runtime


def compile_function[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Decorate a helper function that a kernel calls."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": KernelCompiler}
    return numba.njit(**_NO_RUNTIME_OPTIONS, **options)(function)


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    return compile_function(function, forceinline=True)


def compile_vectorized[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compile_inline`, but LLVM may reorder sums and maxima to vectorise plain loops."""
    return compile_function(function, forceinline=True, fastmath={"reassoc", "nnan", "nsz"})


def disable_loop_unrolling[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate a kernel whose loops are short and already vectorised. Unrolling them only adds branches."""
    for option in "-unroll-runtime=false", "-force-vector-width=1", "-force-vector-interleave=1":
        llvm.set_option("", option)
    return function


def build_llvm_module(function: Callable[..., None], machine: Any) -> Any:
    """Return the LLVM module of `function` for the target `machine`, with a C entry point that returns a status.

    Numba's own C entry point would report errors through the Python runtime.
    """
    numba_output = capture_numba_output()
    dispatcher: Any = compile_function(function)
    dispatcher.compile(types.void(*map(_to_numba_type, _get_parameter_types(function))))
    (result,) = dispatcher.overloads.values()
    numba_function = numba_output.get_function(result.fndesc.mangled_name)
    # Numba's first two arguments are output pointers for the result and the exception.
    arguments = ", ".join(f"{argument.type} %a{i}" for i, argument in enumerate(list(numba_function.arguments)[2:]))
    module = llvm.parse_assembly(f"""{numba_output}
        define i32 @{ENTRY_SYMBOL}({arguments}) {{
          %result = alloca ptr
          %exception = alloca ptr
          %status = call i32 @"{numba_function.name}"(ptr %result, ptr %exception, {arguments}) alwaysinline
          ret i32 %status
        }}""")
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    optimize_module(module, machine, ENTRY_SYMBOL)
    declared = {f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")}
    if missing := declared.intersection(re.findall(r"call .*?@(\w+)", str(module))):
        raise ValueError(f"it calls {', '.join(sorted(missing))}, which only Numba can provide")
    return module


def _get_parameter_types(function: Callable[..., None]) -> list[Any]:
    return [annotation for name, annotation in function.__annotations__.items() if name != "return"]


def _to_numba_type(annotation: Any) -> Any:
    if isinstance(annotation, str):
        return getattr(types, annotation)
    if annotation in (int, float):
        return types.int64 if annotation is int else types.float32
    if hasattr(annotation, "_fields"):
        return types.BaseTuple.from_types(list(map(_to_numba_type, annotation.__annotations__.values())), annotation)
    return types.CPointer(_to_numba_type(get_args(annotation)[1]))


def compile_kernel(name: str) -> bytes:
    """Return a line with the argument types of the kernel with the dotted `name`, followed by its object code."""
    function, machine = resolve_name(":".join(name.rsplit(".", 1))), create_target_machine()
    type_names = " ".join(
        annotation.__name__ if annotation in (int, float) else "pointer"
        for annotation in _get_parameter_types(function)
    )
    return f"{type_names}\n".encode() + machine.emit_object(build_llvm_module(function, machine))
