"""Replicas: their score, their time beside lock-free threads, Spark MLlib, and a projection for many machines.

python -m benchmarks.cluster corpus.txt --eval TESTS... --suite score time spark projection
"""

import pickle
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.measure import W2V, measure, print_header, print_row
from benchmarks.runs import compare_commands, create_parser, open_scratch_directory, train
from w2vcli.config.settings import resolve_corpus_settings
from w2vcli.distributed.rounds import Round, compute_round_ends, count_rounds
from w2vcli.distributed.worker import Worker
from w2vcli.training.chunks import Chunk
from w2vcli.training.engine import EngineConfig
from w2vcli.training.sampling import Sampling

RAY = "--ray local --workers 2 --threads 1"
TOKENS, WORDS, MACHINES = 10**10, 2 * 10**6, 32
NETWORK_BYTES_PER_SECOND, RAY_SECONDS_PER_ROUND = 1.25e9, 0.1
MERGING_THREADS = 8
"""Packing, merging and applying wait for memory, so assume that no more threads than this speed them up."""


def print_scores(trainers: list[str], options: Any) -> None:
    print_header("trainer", "seconds", "score")
    for trainer in trainers:
        result = train(trainer, options.corpus, options.eval)
        print_row(f"`{trainer}`", f"{result.seconds:.1f}", f"{result.score:.3f}")


def compare_thread_modes(options: Any) -> None:
    with open_scratch_directory():
        measure([*W2V, "vocab", *[options.corpus] * options.copies])
        flag_sets = "--threads 2", "--threads 2 --repeatable", RAY
        compare_commands(
            {f"`{flags}`": [*W2V, "train", "--no-spelling", *flags.split()] for flags in flag_sets}, options.repeats
        )


def time_call(action: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start_time = time.perf_counter()
    return action(*arguments), time.perf_counter() - start_time


def print_projection() -> None:
    """Time one worker's thread on words that follow Zipf's law, in a round that changes every row: the worst case."""
    frequencies = 1 / np.arange(1, WORDS + 1)
    frequencies /= frequencies.sum()
    settings, random = resolve_corpus_settings({}, TOKENS), np.random.default_rng(1)
    config = EngineConfig(settings, WORDS, TOKENS, 1, Sampling((TOKENS * frequencies).astype(np.int64), settings))
    worker = Worker()
    chunk_tokens = worker.start(config, 0, MACHINES)
    worker.load(None, 0)
    ids = random.choice(WORDS, (33, 16, chunk_tokens // 16), p=frequencies).astype(np.int32)
    seconds = [
        time_call(worker._engine.train, Chunk(chunk_ids, 0, seed, 0.03, 0.03), 0)[1]
        for seed, chunk_ids in enumerate(ids)
    ]
    speed = chunk_tokens / np.median(seconds)
    for matrix in worker._engine.get_rows(slice(None)):
        matrix += 0.01
    round = Round(range(0), 0.8)
    (_, *packed), pack = time_call(worker.train, round)
    merge = time_call(worker.merge, *[packed[0]] * MACHINES)[1]
    apply = time_call(worker.apply, round, *packed)[1]
    size = len(pickle.dumps(packed))
    print(f"One thread trains {speed:,.0f} tokens/s. A round's changes are {size / 1e6:,.0f} MB.")
    print(f"Seconds to pack: {pack:.2f}; to merge: {merge:.2f}; to apply: {apply:.2f}.\n")

    print_header("machines", "threads each", "rounds", "training, s", "merging, s", "efficiency")
    for machines in 8, MACHINES:
        for threads in 4, 8, 16:
            tokens = TOKENS * settings.epochs / machines
            count = count_rounds(replace(config, threads=threads), machines)
            rounds = len(compute_round_ends(int(tokens / chunk_tokens), count, threads))
            sending = 2 * size * (machines - 1) / machines / NETWORK_BYTES_PER_SECOND  # to the mergers, and back
            merging = rounds * (
                sending + (pack + merge + apply) / min(threads, MERGING_THREADS) + RAY_SECONDS_PER_ROUND
            )
            training = tokens / threads / speed
            print_row(
                machines, threads, rounds, f"{training:.0f}", f"{merging:.0f}", f"{training / (training + merging):.0%}"
            )


def main() -> None:
    parser = create_parser(__doc__, scored=True)
    parser.add_argument(
        "--suite", nargs="+", choices=["score", "time", "spark", "projection"], default=["score", "time"]
    )
    parser.add_argument("--copies", type=int, default=1, help="of the corpus, for the suite `time`")
    options = parser.parse_args()
    if "score" in options.suite:
        replicas = [f"--repeatable --threads {count}" for count in (2, 16, 64)]
        print_scores([f"w2v --no-spelling {flags}" for flags in ["--threads 1", *replicas]], options)
    if "time" in options.suite:
        compare_thread_modes(options)
    if "spark" in options.suite:
        print_scores(["spark --epochs 1", f"w2v {RAY} --epochs 1 --no-spelling", f"w2v {RAY}"], options)
    if "projection" in options.suite:
        print_projection()


if __name__ == "__main__":
    main()
