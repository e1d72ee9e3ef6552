"""Measure `compare --by`: planted swaps, random groups, and time and memory beside `vocab`.

Usage: python -m benchmarks.groups MODEL CORPUS [--field NAME] [--where COLUMN=VALUE] [--limit N] [--only accuracy|cost]

MODEL was trained on CORPUS, which is a text file, or a CSV file with --field. The groups are drawn at random.
"""

import argparse
import csv
import os
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import w2vcli
from benchmarks.measure import W2V, measure, print_header, print_row

PAIR_COUNT, DRAW_COUNT, MIN_SWAPPED_RECORDS = 8, 10, 40


def measure_accuracy(vectors: w2vcli.Vectors, records: list[list[str]]) -> None:
    rng = np.random.default_rng(0)

    def list_words(token_lists: list[list[str]], groups: list[int]) -> list[str]:
        rows = ({"words": tokens, "group": group} for tokens, group in zip(token_lists, groups, strict=True))
        return [difference.word for difference in vectors.compare_groups(rows, "group", field="words")]

    record_counts = Counter(word for tokens in records for word in set(tokens) if word.isalpha())
    candidates = sorted(
        word for word, count in record_counts.items() if count >= MIN_SWAPPED_RECORDS and word in vectors
    )
    words = rng.choice(candidates, 2 * PAIR_COUNT, replace=False).tolist()
    swaps, halves = dict(zip(words, reversed(words), strict=True)), rng.integers(2, size=len(records)).tolist()
    swapped = [
        [swaps.get(token, token) for token in tokens] if half else tokens
        for tokens, half in zip(records, halves, strict=True)
    ]
    listed = list_words(swapped, halves)
    print_row("swapped words in the top 20", f"{len(set(words) & set(listed[:20]))}, of {len(listed)} listed")
    for count in 2, 5:
        draws = (rng.integers(count, size=len(records)).tolist() for _ in range(DRAW_COUNT))
        print_row(f"words listed for {count} random groups", [len(list_words(records, groups)) for groups in draws])


def measure_cost(model: Path, texts: list[str], directory: Path) -> None:
    os.environ["W2V_CACHE"] = str(directory / "cache")
    for copy_count in 1, 3:
        with open(path := directory / f"{copy_count}.csv", "w", encoding="utf-8", newline="") as file:
            rows = ((index % 2, text) for index, text in enumerate(texts * copy_count))
            csv.writer(file).writerows([("group", "body"), *rows])
        commands = {"compare": ["compare", "--in", path, "--by", "group", "-m", model]}
        if copy_count == 1:
            commands["vocab"] = ["vocab", path, "-m", directory / "model"]
        for name, arguments in commands.items():
            seconds, megabytes = measure([*W2V, *arguments, "--field", "body"])
            print_row(f"{name}, corpus x {copy_count}", f"{seconds:.2f} s, {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--field")
    parser.add_argument("--where", help="COLUMN=VALUE")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--only", choices=("accuracy", "cost"))
    arguments = parser.parse_args()
    with open(arguments.corpus, encoding="utf-8", newline="") as file:
        column, _, value = (arguments.where or "").partition("=")
        rows = (row[arguments.field] for row in csv.DictReader(file) if not column or row[column] == value)
        texts = list(rows if arguments.field else map(str.strip, file))[: arguments.limit]
    print_header("measure", "result")
    if arguments.only != "cost":
        vectors = w2vcli.load(arguments.model, quiet=True)
        measure_accuracy(vectors, list(map(vectors.tokenize if arguments.field else str.split, texts)))
    if arguments.only != "accuracy":
        with tempfile.TemporaryDirectory() as directory:
            measure_cost(arguments.model, texts, Path(directory))


if __name__ == "__main__":
    main()
