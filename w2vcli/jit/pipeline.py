"""Numba's compiler, reduced to what kernels need. Only the compiler process imports this module.

By default Numba optimises each helper function three times and generates its machine code, and repeats that work in
each caller. Here it only emits LLVM IR, which is then optimised once, as a whole.
"""

from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, compiler, cpu, typed_passes, types, typing, untyped_passes
from numba.core.compiler_machinery import PassManager
from numba.extending import models, register_model

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class KernelCompiler(compiler.CompilerBase):
    """Omits the passes for closures, context managers, `literal_unroll`, array expressions and Numba's own inlining."""

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("kernel")
        for compiler_pass in _PASSES:
            manager.add_pass(compiler_pass, compiler_pass.name())
        manager.finalize()
        return [manager]


@register_model(types.NamedTuple)
class _StructArgumentModel(models.TupleModel):
    """Passes a NamedTuple as one LLVM struct. Numba would emit instructions for each of its fields at every call."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


@cache
def capture_numba_output() -> Any:
    """Return an LLVM module that receives the unoptimised IR of all that Numba compiles in this process from now on.

    Numba then generates no machine code, so Python can no longer call its functions.
    """
    module = llvm.parse_assembly("")
    codegen.JITCodeLibrary.add_llvm_module = lambda library, function_module: module.link_in(function_module)
    codegen.JITCodeLibrary.finalize = codegen.JITCPUCodegen.set_env = lambda *_: None
    for context in cpu.CPUContext, typing.Context:  # Numba calls it hundreds of times, for dozens of imports each
        context.load_additional_registries = cache(context.load_additional_registries)
    return module


def optimize_module(module: Any, machine: Any, entry_symbol: str) -> None:
    """Optimise `module` in place for the target `machine`, and delete all that `entry_symbol` does not use."""
    for value in *module.functions, *module.global_variables:
        if not value.is_declaration and value.name != entry_symbol:
            value.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
