"""Measure training speed and score on many cores and on a GPU, and run the GPU tests.

    python -m benchmarks.hardware en.txt --eval pairs.txt analogies.txt --events log.csv --graph edges.txt labels.txt

Suites:
  lock-free   default flags at each of --threads, for each dataset
  repeatable  the same with --repeatable
  gpu         default flags for each dataset, and both architectures with gensim's settings for the text corpus
  tests       pytest tests/test_gpu.py

Speeds are medians over --repeats seeds, and exclude kernel compilation. The score is the mean over --eval for text,
the hit rate at 10 by cosine with the last item for events, and the micro-F1 of unit vectors for a graph.
The exit status is 1 if any training run or test fails.
"""

import argparse
import math
import platform
import shlex
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

import w2vcli
from benchmarks.graphs import compute_micro_f1
from benchmarks.items import compute_hit_rates
from benchmarks.measure import W2V, parse_training_speed, print_header, print_row, run_command
from benchmarks.runs import create_parser, open_scratch_directory
from benchmarks.score import compute_mean_score
from benchmarks.train import PEER_SETTINGS
from w2vcli.resources import count_usable_cores

SUITES = ["lock-free", "repeatable", "gpu", "tests"]


class Dataset(NamedTuple):
    name: str
    train_arguments: list[str]
    score_model: Callable[[Path], float]
    """Takes the model directory, which is also the default model while it runs."""


class RunResult(NamedTuple):
    tokens_per_second: float
    process_seconds: float
    score: float


def load_event_dataset(log_path: Path) -> Dataset:
    log = pandas.read_csv(log_path, converters={1: str})
    user, item, time = log.columns
    histories = log.sort_values(time, kind="stable").groupby(user)[item].agg(list)
    records = [items for items in histories if len(items) > 1]
    flags = ["--field", item, "--group-by", user, "--order-by", time, "--hold-out-last"]
    return Dataset("events", [str(log_path), *flags], lambda _: float(compute_hit_rates(records)[0]))


def load_graph_dataset(edges_path: Path, labels_path: Path) -> Dataset:
    rows = [line.split() for line in labels_path.read_text().splitlines()]

    def score_model(model_directory: Path) -> float:
        model = w2vcli.load(model_directory)
        vectors = normalize(np.stack([model[row[0]] for row in rows]))
        with threadpool_limits(1):  # BLAS threads slow these small regressions down
            return compute_micro_f1(vectors, [row[1:] for row in rows], 1)

    return Dataset(edges_path.name.partition(".")[0], [str(edges_path), "--format", "edges"], score_model)


def train_and_score(dataset: Dataset, flags: str) -> RunResult | None:
    """Train in a new process with an empty corpus cache. Print the error and return None if training fails."""
    with open_scratch_directory() as directory:
        try:
            cost, stderr = run_command([*W2V, "train", *dataset.train_arguments, *shlex.split(flags)])
        except SystemExit as error:
            print(error, file=sys.stderr)
            return None
        return RunResult(parse_training_speed(stderr), cost.seconds, dataset.score_model(directory / "model"))


def measure_configuration(
    dataset: Dataset, flags: str, repeat_count: int, baseline_speed: float | None = None
) -> float | None:
    """Print one table row, and return the median tokens/s, or None if a run fails."""
    runs = [train_and_score(dataset, f"{flags} --seed {seed + 1}") for seed in range(repeat_count)]
    results = [result for result in runs if result]
    if len(results) < repeat_count:
        print_row(dataset.name, f"`{flags}`", f"{repeat_count - len(results)} of {repeat_count} runs failed")
        return None
    speeds, seconds, scores = zip(*results, strict=True)
    speed = statistics.median(speeds)
    print_row(
        dataset.name,
        f"`{flags}`",
        f"{speed / 1e6:.1f}",
        f"{speed / baseline_speed:.1f}" if baseline_speed else "",
        f"{statistics.median(seconds):.1f}",
        "" if math.isnan(scores[0]) else f"{statistics.median(scores):.4f} ({min(scores):.4f} to {max(scores):.4f})",
    )
    return speed


def compile_kernels(dataset: Dataset, flags: str) -> None:
    """Fill the kernel caches with a one-epoch run. A failure is left for the timed runs to report."""
    with open_scratch_directory():
        command = [*W2V, "train", *dataset.train_arguments, *shlex.split(flags), "--epochs", "1"]
        subprocess.run(command, capture_output=True)


def measure_cpu(
    datasets: Sequence[Dataset], mode_flag: str, thread_counts: Sequence[int], repeat_count: int
) -> Iterator[bool]:
    """Yield whether each configuration succeeded."""
    for dataset in datasets:
        compile_kernels(dataset, mode_flag)
        baseline_speed = None
        for thread_count in sorted(thread_counts):
            flags = f"--threads {thread_count} {mode_flag}".strip()
            speed = measure_configuration(dataset, flags, repeat_count, baseline_speed)
            if thread_count == 1:
                baseline_speed = speed
            yield speed is not None


def measure_gpu(datasets: Sequence[Dataset], repeat_count: int) -> Iterator[bool]:
    """Yield whether each configuration succeeded. `datasets[0]` is the text corpus."""
    configurations = [(datasets[0], f"--engine gpu --arch {arch} {PEER_SETTINGS}") for arch in ("cbow", "skipgram")]
    for dataset, flags in [*configurations, *((dataset, "--engine gpu") for dataset in datasets)]:
        # Triton compiles before the training timer starts, and the median excludes the first run's process time.
        yield measure_configuration(dataset, flags, repeat_count) is not None


def parse_arguments() -> argparse.Namespace:
    parser = create_parser(__doc__, scored=True)
    parser.add_argument("--events", type=Path, help="a CSV file of a user, an item and a time, with a header")
    parser.add_argument("--graph", type=Path, nargs=2, action="append", default=[], metavar=("EDGES", "LABELS"))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=SUITES)
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    if max(options.threads) > count_usable_cores() and {"lock-free", "repeatable"} & set(options.suite):
        print(
            f"Warning: --threads {max(options.threads)} exceeds the {count_usable_cores()} usable cores.",
            file=sys.stderr,
        )
    datasets = [
        Dataset(
            "text", [str(options.corpus)], lambda model_directory: compute_mean_score(model_directory, options.eval)
        )
    ]
    if options.events:
        datasets.append(load_event_dataset(options.events))
    datasets += [load_graph_dataset(*paths) for paths in options.graph]
    print(f"Python {platform.python_version()}, w2v {w2vcli.__version__}, {count_usable_cores()} usable cores\n")
    print_header("dataset", "flags", "M tokens/s", "x one thread", "whole process, s", "score (range)")
    successes: list[bool] = []
    if "lock-free" in options.suite:
        successes += measure_cpu(datasets, "", options.threads, options.repeats)
    if "repeatable" in options.suite:
        successes += measure_cpu(datasets, "--repeatable", options.threads, options.repeats)
    if "gpu" in options.suite:
        successes += measure_gpu(datasets, options.repeats)
    if "tests" in options.suite:
        command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "8", "tests/test_gpu.py"]
        successes.append(subprocess.run(command, cwd=Path(__file__).parents[1]).returncode == 0)
    sys.exit(not all(successes))


if __name__ == "__main__":
    main()
