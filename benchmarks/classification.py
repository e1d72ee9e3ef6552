"""Text classification beside fastText, as whole processes: accuracy, calibration, speed and size.

    python -m benchmarks.classification accuracy DIRECTORY
    python -m benchmarks.classification speed en.txt

`accuracy` reads each NAME-train.tsv and NAME-test.tsv in DIRECTORY, with the columns `label` and `text`. fastText's
figure is the best of four settings on the test set, with Chinese segmented by jieba.
`speed` labels 50 MB of a corpus of space-separated words, in runs of 100 lines, and then classifies 10 copies of it.
"""

import json
import os
import random
import re
import statistics
import subprocess
from collections.abc import Iterable
from pathlib import Path

import rjieba

from benchmarks.measure import W2V, Command, make_peer_command, measure, print_header, print_row
from benchmarks.runs import create_parser, open_scratch_directory
from w2vcli.resources import count_usable_cores

type Example = tuple[str, str]

FASTTEXT_SETTINGS = [
    {},
    {"epoch": 25, "lr": 0.5, "wordNgrams": 2},
    {"epoch": 50, "lr": 1.0, "wordNgrams": 2, "minn": 3, "maxn": 5},
    {"epoch": 50, "lr": 1.0},
]
FASTTEXT_ACCURACY = """
import fasttext, json
train, test, settings = sys.argv[1:]
print(max(fasttext.train_supervised(train, thread=1, verbose=0, **s).test(test)[1] for s in json.loads(settings)))
"""
FASTTEXT_TRAIN = """
import fasttext
train, saved, threads = sys.argv[1:]
fasttext.train_supervised(train, epoch=25, lr=0.5, wordNgrams=2, thread=int(threads), verbose=0).save_model(saved)
"""
FASTTEXT_TEST = "import fasttext; print(fasttext.load_model(sys.argv[1]).test(sys.argv[2])[1])"
FASTTEXT_PREDICT = """
import fasttext
model = fasttext.load_model(sys.argv[1])
with open(sys.argv[2]) as file:
    while lines := file.readlines(2**20):
        model.f.multilinePredict(lines, 1, 0.0, "strict")
"""
COLUMNS = ["--field", "text", "--labels", "label"]


def read_examples(path: Path) -> list[Example]:
    return [line.partition("\t")[::2] for line in path.read_text().rstrip("\n").split("\n")[1:]]


def write_examples(path: Path, examples: Iterable[Example]) -> None:
    """Write `path`.tsv for w2v, and the labelled examples in `path`.txt for fastText."""
    with open(path.with_suffix(".tsv"), "w") as table, open(path.with_suffix(".txt"), "w") as lines:
        table.write("label\ttext\n")
        for label, text in examples:
            table.write(f"{label}\t{text}\n")
            if label:
                words = " ".join(rjieba.cut(text)) if re.search("[一-鿿]", text) else text.lower()
                lines.write(f"__label__{label} {words}\n")


def read_output(command: Command) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout


def evaluate_w2v(test_path: Path) -> dict:
    return json.loads(read_output([*W2V, "eval", test_path, *COLUMNS, "--json"]))[0]


def measure_accuracy(train: list[Example], test: list[Example]) -> tuple[float, float, float, float]:
    """Return w2v's accuracy, calibration error and training seconds, and fastText's accuracy."""
    with open_scratch_directory() as directory:
        write_examples(directory / "train", train)
        write_examples(directory / "test", test)
        seconds = measure([*W2V, "train", directory / "train.tsv", *COLUMNS]).seconds
        scores = evaluate_w2v(directory / "test.tsv")
        arguments = directory / "train.txt", directory / "test.txt", json.dumps(FASTTEXT_SETTINGS)
        peer_accuracy = float(read_output(make_peer_command(FASTTEXT_ACCURACY, *arguments)))
        return scores["accuracy"], scores["calibration_error"], seconds, peer_accuracy


def compare_accuracy(directory: Path) -> None:
    print_header("set", "labelled records", "w2v", "calibration error", "seconds", "fastText")
    for label_limit in None, 500:
        rows = []
        for path in sorted(directory.glob("*-train.tsv")):
            name, train = path.name.removesuffix("-train.tsv"), read_examples(path)
            labeled = set(random.Random(0).sample(range(len(train)), label_limit or len(train)))
            train = [(label if index in labeled else "", text) for index, (label, text) in enumerate(train)]
            rows.append(measure_accuracy(train, read_examples(directory / f"{name}-test.tsv")))
            print_row(name, len(labeled), *(f"{value:.3f}" for value in rows[-1]))
        print_row(
            "mean", label_limit or "all", *(f"{statistics.mean(column):.3f}" for column in zip(*rows, strict=True))
        )


def compare_speed(corpus: Path, label_count: int) -> None:
    rng = random.Random(0)
    with open(corpus) as file:
        lines = [line.rstrip("\n") for line in file.readlines(52_500_000)]
    run_labels = [str(rng.randrange(label_count)) for _ in range(0, len(lines), 100)]
    examples = [(run_labels[index // 100], line) for index, line in enumerate(lines)]
    with open_scratch_directory() as directory:
        write_examples(directory / "train", (example for index, example in enumerate(examples) if index % 20))
        write_examples(directory / "test", examples[::20])
        texts, saved = directory / "texts.txt", directory / "fasttext.bin"
        with open(texts, "w") as file:
            file.writelines(f"{line}\n" for _ in range(10) for line in lines)
        training = measure([*W2V, "train", directory / "train.tsv", *COLUMNS])
        peer_training = measure(make_peer_command(FASTTEXT_TRAIN, directory / "train.txt", saved, count_usable_cores()))
        accuracy = evaluate_w2v(directory / "test.tsv")["accuracy"]
        peer_accuracy = float(read_output(make_peer_command(FASTTEXT_TEST, saved, directory / "test.txt")))
        size = sum(path.stat().st_size for path in (directory / "model").iterdir())
        one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
        prediction = measure([*one_core, *W2V, "classify", texts])
        peer_prediction = measure([*one_core, *make_peer_command(FASTTEXT_PREDICT, saved, texts)])
        print_header("", "w2v", "fastText", "ratio")
        for name, actual, peer in [
            ("accuracy", accuracy, peer_accuracy),
            ("training, s", training.seconds, peer_training.seconds),
            ("training, peak MB", training.megabytes, peer_training.megabytes),
            ("model, MB", size / 1e6, saved.stat().st_size / 1e6),
            ("prediction on one core, s", prediction.seconds, peer_prediction.seconds),
            ("prediction on all cores, s", measure([*W2V, "classify", texts]).seconds, peer_prediction.seconds),
            ("prediction, peak MB", prediction.megabytes, peer_prediction.megabytes),
        ]:
            print_row(name, f"{actual:.4g}", f"{peer:.4g}", f"{peer / actual:.2f}")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("benchmark", choices=["accuracy", "speed"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--label-count", type=int, default=2, help="for `speed`")
    arguments = parser.parse_args()
    if arguments.benchmark == "accuracy":
        compare_accuracy(arguments.path)
    else:
        compare_speed(arguments.path, arguments.label_count)


if __name__ == "__main__":
    main()
