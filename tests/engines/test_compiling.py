import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run_python(*arguments, **environment):
    result = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


KERNEL_SOURCE = """
from w2vcli.jit.pointers import Floats

def clear(values: Floats, count: int) -> None:  # which LLVM turns into memset
    for i in range(count):
        values[i] = 0
"""
LOADER_SCRIPT = """
import sys, numpy
sys.path.append(".")
from w2vcli import jit, progress
values = numpy.ones(999, "float32")
jit.load_kernel("toy.clear", progress.Reporter())(values.ctypes.data, 900)
assert values.sum() == 99 and "numba" not in sys.modules
"""


def test_a_kernel_is_cached_ignores_numba_settings_and_is_recompiled_if_corrupt():
    Path("toy.py").write_text(KERNEL_SOURCE)

    def is_compiled_on_load(**variables):
        return "Compiling" in run_python("-c", LOADER_SCRIPT, NUMBA_CACHE_DIR="kernels", **variables).stderr

    assert [is_compiled_on_load(NUMBA_OPT="0", NUMBA_DISABLE_JIT="1"), is_compiled_on_load()] == [True, False]
    (stored,) = Path("kernels/w2v").iterdir()
    code = stored.read_bytes()
    os.truncate(stored, 100)
    assert is_compiled_on_load()
    assert stored.read_bytes() == code
    assert b"memset" in code


def test_output_of_the_compiler_process_does_not_reach_the_object_code():
    Path("toy.py").write_text(KERNEL_SOURCE)
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import atexit\nprint('hello', flush=True)\natexit.register(print, 'bye')")
    python_path = os.pathsep.join([os.path.abspath("site"), os.getcwd(), str(ROOT)])
    run_python("-c", LOADER_SCRIPT, NUMBA_CACHE_DIR="kernels", PYTHONPATH=python_path)
    (kernel_file,) = Path("kernels/w2v").iterdir()
    assert b"hello" not in kernel_file.read_bytes()
    assert b"bye" not in kernel_file.read_bytes()


def test_the_compilation_note_is_logged_once_per_process():
    Path("toy.py").write_text(KERNEL_SOURCE + "second = clear")
    script = LOADER_SCRIPT + "jit.load_kernel('toy.second', progress.Reporter())"
    assert run_python("-c", script, NUMBA_CACHE_DIR="kernels").stderr.count("Compiling") == 1
    assert len(list(Path("kernels/w2v").iterdir())) == 2


@pytest.mark.parametrize("numba_directory", ["", "numba"])
def test_cache_clear_deletes_kernels_and_no_other_file(numba_directory):
    Path("toy.py").write_text(KERNEL_SOURCE)
    home = os.path.abspath("home")
    environment = {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": numba_directory}
    run_python("-c", LOADER_SCRIPT, **environment)
    (kernel_file,) = Path().rglob("*.o")
    other_file = kernel_file.with_name("main.o")
    other_file.touch()
    run_python("-m", "w2vcli", "cache", "--clear", **environment)
    assert list(Path().rglob("*.o")) == [other_file]


def test_generic_code_matches_the_reference_without_a_writable_cache():
    test = f"{ROOT}/tests/engines/test_kernel.py"
    assert "3 passed" in run_python("-m", "pytest", test, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=os.devnull).stdout


@pytest.mark.parametrize(
    ("features", "target", "instruction"),
    [
        ("+avx512f", ("x86_64-unknown-linux-gnu", "skylake-avx512", ""), r"vfmadd231ps.*zmm"),
        ("", ("aarch64-unknown-linux-gnu", "generic", "+neon"), r"fmla\s+v\d+\.4s"),
    ],
)
def test_other_processors_get_their_own_vector_code(features, target, instruction):
    script = f"""
import re
from llvmlite import binding
from w2vcli.engines.cpu.kernel import train_chunk
from w2vcli.jit.build import build_llvm_module
binding.initialize_all_targets()
binding.initialize_all_asmprinters()
triple, cpu, features = {target}
machine = binding.Target.from_triple(triple).create_target_machine(cpu, features, opt=3)
print(len(re.findall({instruction!r}, machine.emit_assembly(build_llvm_module(train_chunk, machine)))))
"""
    assert int(run_python("-c", script, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=features).stdout) > 20


def test_the_first_run_compiles_its_kernels_concurrently_and_logs_one_note():
    script = f"""
from w2vcli import jit, train
from w2vcli.jit.compilation import Compilation
events = []
for method in "__init__", "wait_for_code":
    def record_call(*arguments, method=method, original=getattr(Compilation, method), **keywords):
        events.append(method)
        return original(*arguments, **keywords)
    setattr(Compilation, method, record_call)
train({str(ROOT / "examples/corpus.txt")!r}, epochs=5)
assert events == ["__init__"] * len(jit._loaded_kernels) + ["wait_for_code"] * len(jit._loaded_kernels), events
"""
    assert run_python("-c", script, NUMBA_CACHE_DIR="kernels").stderr.count("Compiling") == 1


def test_an_interrupt_stops_background_compilation_and_a_later_load_succeeds():
    Path("toy.py").write_text(KERNEL_SOURCE)
    script = """
import contextlib, os, sys, psutil
sys.path.append(".")
from w2vcli import jit, progress
with contextlib.suppress(KeyboardInterrupt), jit.compile_in_background(["toy.clear"], progress.Reporter()):
    assert psutil.Process().children()
    raise KeyboardInterrupt
assert not psutil.Process().children() and not os.path.exists("kernels")
"""
    assert run_python("-c", script + LOADER_SCRIPT, NUMBA_CACHE_DIR="kernels").stderr.count("Compiling") == 1
