"""The target processor: the host, unless NUMBA_CPU_NAME or NUMBA_CPU_FEATURES overrides it."""

import os
from typing import Any

from llvmlite import binding as llvm

CPU = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
FEATURES = os.environ.get("NUMBA_CPU_FEATURES", "" if CPU == "generic" else llvm.get_host_cpu_features().flatten())
LANES = 16 if "+avx512f" in FEATURES else 8 if "+avx" in FEATURES else 4
"""Number of float32 values in a SIMD register."""
BLOCK_COLUMNS = 4 * LANES if LANES == 16 else 2 * LANES
"""Columns processed per loop iteration. The blocks of four rows fill half of the registers."""
ENTRY_SYMBOL = "w2v_entry"
"""Symbol of a kernel's entry point in its object file."""


def create_target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(CPU, FEATURES, opt=3, jit=True)
