"""What benchmarks share: their arguments, a scratch directory, interleaved timing, and a scored training run."""

import argparse
import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.measure import (
    PEER_PYTHON,
    W2V,
    Command,
    Cost,
    compute_medians,
    make_release_command,
    measure,
    parse_training_speed,
    print_header,
    print_row,
    run_command,
)
from benchmarks.score import compute_mean_score

PEERS = [PEER_PYTHON, Path(__file__).with_name("peers.py")]


class TrainingResult(NamedTuple):
    seconds: float
    megabytes: float
    score: float
    tokens_per_second: float
    """In training alone, as `w2v train` reports it. NaN for a peer."""
    held_out_score: float


def create_parser(description: str | None, *, scored: bool = False) -> argparse.ArgumentParser:
    """A parser with `--repeats` and, if the benchmark is `scored`, a corpus and `--eval`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each job; the median is shown")
    if scored:
        parser.add_argument("corpus", type=Path, help="space-separated text")
        parser.add_argument("--eval", type=Path, nargs="*", default=[], help="test sets; the score is their mean")
    return parser


@contextmanager
def open_scratch_directory() -> Iterator[Path]:
    """Yield an empty directory that holds w2v's cache and its default model, `model`."""
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.dict(os.environ, W2V_CACHE=f"{directory}/cache", W2V_MODEL=f"{directory}/model"),
    ):
        yield Path(directory)


def compare_commands(commands: Mapping[str, Command], repeats: int = 1, stdin: Path | None = None) -> dict[str, Cost]:
    """Print and return each command's median cost. Runs are interleaved, so that load on the host affects all alike."""
    rounds = [[measure(command, stdin=stdin) for command in commands.values()] for _ in range(repeats)]
    costs = dict(zip(commands, map(compute_medians, zip(*rounds, strict=True)), strict=True))
    first = next(iter(costs.values()))
    print_header("job", "seconds", "peak MB", "x the first row's time")
    for name, (seconds, megabytes) in costs.items():
        print_row(name, f"{seconds:.2f}", f"{megabytes:.0f}", f"{seconds / first.seconds:.2f}")
    return costs


def is_peer(trainer: str) -> bool:
    return trainer.split()[0] in ("gensim", "fasttext", "spark")


def train(trainer: str, corpus: Path, tests: Sequence[Path] = (), held_out: Sequence[Path] = ()) -> TrainingResult:
    """From text to saved vectors, with nothing cached.

    `trainer` is `w2v`, the directory of an earlier w2v, or a peer's name, and then its flags.
    """
    tool, *flags = shlex.split(trainer)
    with open_scratch_directory() as directory:
        model_path = directory / "model"
        if is_peer(trainer):
            command = [*PEERS, tool, corpus, model_path]
        else:
            command = [*(W2V if tool == "w2v" else make_release_command(tool)), "train", corpus]
        cost, stderr = run_command([*command, *flags])
        score, held_out_score = (compute_mean_score(model_path, paths) for paths in (tests, held_out))
        return TrainingResult(*cost, score, parse_training_speed(stderr), held_out_score)
