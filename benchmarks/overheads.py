"""What surrounds training: start-up, the first run, the Python API, Ctrl-C, a longer corpus, and an update.

With --serial, it instead measures the time that more cores cannot shorten, as `benchmarks.serial_time` describes. The
run has the default settings and one thread, on the corpus ten times over.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measure import W2V, compute_medians, make_python_command, measure, print_header, print_row
from benchmarks.runs import create_parser, open_scratch_directory
from benchmarks.score import compute_mean_score

EXAMPLE = Path(__file__).parent.parent / "examples" / "corpus.txt"


def print_cost(name: str, *commands: list, repeats: int = 1) -> None:
    cost = compute_medians([measure(*commands) for _ in range(repeats)])
    print_row(name, f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB")


def time_interrupt() -> float:
    with subprocess.Popen([*W2V, "train", "--epochs", "100"], stderr=subprocess.DEVNULL) as process:
        time.sleep(3)
        start_time = time.perf_counter()
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    return time.perf_counter() - start_time


def print_serial_share(corpus: Path) -> None:
    with open_scratch_directory() as directory:
        measure([*W2V, "train", EXAMPLE])  # compiles the kernels
        (long_corpus := directory / "corpus.txt").write_bytes(corpus.read_bytes() * 10)
        command = [sys.executable, "-m", "benchmarks.serial_time", "train", long_corpus, "--threads", "1", "--force"]
        result = json.loads(subprocess.run([*command, "--quiet"], stdout=subprocess.PIPE, check=True).stdout)
    serial_seconds, total_seconds = sum(result["serial"].values()), result["total"]
    print_header("part", "seconds", "of the run")
    totals = {"their sum": serial_seconds, "SHA-256, overlapped": result["hashing"], "the run": total_seconds}
    for name, seconds in (result["serial"] | totals).items():
        print_row(name, f"{seconds:.2f}", f"{seconds / total_seconds:.1%}")
    speedup = total_seconds / (serial_seconds + (total_seconds - serial_seconds) / 16)
    print(f"\nBy Amdahl's law, 16 cores could give {speedup:.1f}x.")


def main() -> None:
    parser = create_parser(__doc__, scored=True)
    parser.add_argument("--serial", action="store_true", help="measure only the time that more cores cannot shorten")
    options = parser.parse_args()
    if options.serial:
        print_serial_share(options.corpus)
        return
    corpus, train = options.corpus, [*W2V, "train", "--force"]
    with open_scratch_directory() as directory:
        model, halves = directory / "model", [directory / "first.txt", directory / "second.txt"]
        os.environ["NUMBA_CACHE_DIR"] = str(directory / "kernels")
        print_header("job", "result")
        print_cost("`w2v --help`", [*W2V, "--help"], repeats=9)
        print_cost("the example corpus, first run", [*train, EXAMPLE])
        print_cost("the example corpus, later runs", [*train, EXAMPLE], repeats=options.repeats)
        print_cost("`w2v train CORPUS --epochs 5`", [*train, corpus, "--epochs", 5])
        script = "import w2vcli; w2vcli.train(sys.argv[1], epochs=5, force=True)"
        print_cost("the same through `w2vcli.train`", make_python_command(script, corpus))
        print_cost("`train` alone, one epoch", [*train, "--epochs", 1])
        print_row("from Ctrl-C to exit, checkpoint written", f"{time_interrupt():.2f} s")
        measure([*W2V, "vocab", "--force", "--min-count", 50, *[corpus] * 10])
        print_cost("`train` alone, one epoch, the corpus ten times over with the same words", [*train, "--epochs", 1])
        lines = corpus.read_bytes().splitlines(keepends=True)
        halves[0].write_bytes(b"".join(lines[: len(lines) // 2]))
        halves[1].write_bytes(b"".join(lines[len(lines) // 2 :]))
        measure([*train, halves[0], "--epochs", 5])
        print_row("score on the first half, 5 epochs", f"{compute_mean_score(model, options.eval):.3f}")
        measure([*train, halves[1], "--epochs", 5, "--update"])
        print_row("score after `--update` with the second", f"{compute_mean_score(model, options.eval):.3f}")


if __name__ == "__main__":
    main()
