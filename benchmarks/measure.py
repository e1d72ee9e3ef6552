"""Time whole processes, and print the results as a Markdown table."""

import math
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[object]
W2V = [sys.executable, "-m", "w2vcli"]
PEER_PYTHON = Path(__file__).parents[1] / ".peers/bin/python"
"""`make peers` sets it up. gensim and fastText have no builds for our Python."""

# A process's peak memory starts at its parent's, so a small parent does the timing.
_TIMER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def make_python_command(script: str, *arguments: object) -> Command:
    """Return the command that runs `script` with `arguments` in `sys.argv`."""
    return [sys.executable, "-c", f"import sys\n{script}", *arguments]


def make_release_command(directory: Path | str) -> Command:
    """Return the command that runs the earlier `w2vcli` in `directory`."""
    return ["env", f"PYTHONPATH={directory}", "PYTHONSAFEPATH=1", *W2V]


def make_peer_command(script: str, *arguments: object) -> Command:
    return [PEER_PYTHON, *make_python_command(script, *arguments)[1:]]


def measure(*commands: Command, stdin: Path | None = None) -> Cost:
    """Run the commands in turn: their total time, and the largest peak resident memory."""
    seconds, peaks = zip(*(run_command(command, stdin)[0] for command in commands), strict=True)
    return Cost(sum(seconds), max(peaks))


def run_command(command: Command, stdin: Path | None = None) -> tuple[Cost, str]:
    """Return the cost of `command`, and its standard error."""
    with open(stdin or os.devnull, "rb") as source:
        result = subprocess.run([sys.executable, "-c", _TIMER, *map(str, command)], stdin=source, capture_output=True)
    stderr = result.stderr.decode(errors="replace")
    if result.returncode:
        sys.exit(f"{command} failed:\n{stderr}")
    seconds, peak = map(float, result.stdout.split())
    return Cost(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)), stderr


def parse_training_speed(stderr: str) -> float:
    """Return the training tokens/s that `w2v train` wrote to `stderr`, or NaN."""
    match = re.search(r"Trained in .* ([\d,]+) tokens/s", stderr)
    return float(match[1].replace(",", "")) if match else math.nan


def compute_medians[Figures: tuple](runs: Sequence[Figures]) -> Figures:
    """Return the median of each field of `runs`."""
    return type(runs[0])(*map(statistics.median, zip(*runs, strict=True)))


def print_header(*names: str) -> None:
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
