"""Run a `w2v` command, and print as JSON how much of its time more cores cannot shorten. Linux only.

python -m benchmarks.serial_time train corpus.txt

That time is the sum of three parts, none of which depends on the number of cores:

- the main thread's CPU time, from the start of the process, whether or not it holds the GIL;
- the CPU time for which the other threads hold the GIL. A profiling timer signals the running thread every few
  milliseconds, and a native handler records whether that thread holds it;
- the time spent waiting for `fsync`.

The parts can overlap one another and the parallel work, so the sum errs on the high side. It leaves out limits of the
hardware, such as memory bandwidth, and that the subword sweeps use one thread per 32 dimensions. The corpus's SHA-256
is sequential too, and is listed apart: its thread runs during the main thread's longer share of reading.
"""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from typing import Any

from llvmlite import binding as llvm

from w2vcli.cli import main as w2v
from w2vcli.corpus.encoder import ContentHash
from w2vcli.jit.target import create_target_machine

_SAMPLE_SECONDS = 0.001
_HANDLER = """
define void @record_sample(i32 %signal) {{
  %thread = call i64 inttoptr (i64 {pthread_self} to ptr)()
  %is_worker = icmp ne i64 %thread, {main_thread}
  %increment = zext i1 %is_worker to i64
  %state = call ptr inttoptr (i64 {get_thread_state} to ptr)()
  %holds_gil = icmp ne ptr %state, null
  %index = zext i1 %holds_gil to i64
  %counter = getelementptr i64, ptr inttoptr (i64 {counts} to ptr), i64 %index
  %previous = atomicrmw add ptr %counter, i64 %increment monotonic
  ret void
}}
"""


def start_sampling(counts: ctypes.Array) -> Any:
    """Count the workers' samples without and with the GIL in `counts`. Return the engine that owns the handler."""
    libc = ctypes.CDLL(None)
    source = _HANDLER.format(
        pthread_self=ctypes.cast(libc.pthread_self, ctypes.c_void_p).value,
        get_thread_state=ctypes.cast(ctypes.pythonapi.PyThreadState_GetUnchecked, ctypes.c_void_p).value,
        main_thread=threading.get_ident(),
        counts=ctypes.addressof(counts),
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(source), create_target_machine())
    libc.signal(signal.SIGPROF, ctypes.c_void_p(engine.get_function_address("record_sample")))
    signal.setitimer(signal.ITIMER_PROF, _SAMPLE_SECONDS, _SAMPLE_SECONDS)
    return engine


def main() -> None:
    counts, disk_waits, fsync = (ctypes.c_int64 * 2)(), [], os.fsync
    hash_times, hash_block = [], ContentHash._hash_block

    def measure_fsync(descriptor: int) -> None:
        start_time = time.perf_counter() - time.thread_time()
        fsync(descriptor)
        disk_waits.append(time.perf_counter() - time.thread_time() - start_time)

    def measure_hashing(*arguments: Any) -> Any:
        start_time = time.thread_time()
        block = hash_block(*arguments)
        hash_times.append(time.thread_time() - start_time)
        return block

    os.fsync, ContentHash._hash_block = measure_fsync, measure_hashing
    with start_sampling(counts):
        try:
            w2v(sys.argv[1:], standalone_mode=False)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    main_seconds, cpu_seconds = time.thread_time(), time.process_time()
    gil_seconds = (cpu_seconds - main_seconds) * counts[1] / max(1, sum(counts))
    serial = {"main thread": main_seconds, "GIL in workers": gil_seconds, "fsync": sum(disk_waits)}
    print(json.dumps({"serial": serial, "hashing": sum(hash_times), "total": cpu_seconds + sum(disk_waits)}))


if __name__ == "__main__":
    main()
