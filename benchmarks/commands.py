"""Time every command, and its twin in Python, as whole processes.

    python -m benchmarks.commands corpus.txt
    python -m benchmarks.commands corpus.txt --only eval "^train log" --directory kept

The tables, the event log and the graph are made from the corpus's own lines and words, so they grow with it. Each
kind of corpus is trained once with its defaults, and the other training jobs have few epochs. `query` gets up to
10,000 words. CPU seconds are those of the command line.
"""

import contextlib
import csv
import itertools
import os
import re
import resource
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import W2V, Command, compute_medians, make_python_command, measure, print_header, print_row
from benchmarks.runs import create_parser, open_scratch_directory

_QUERY_COUNT = 10_000
LOG = "--field item --group-by user --order-by time"
PYTHON_LOG = "field='item', group_by='user', order_by='time'"
AXIS, PYTHON_AXIS = "--positive {a} --negative {b}", "positive=[{a!r}], negative=[{b!r}]"
PYTHON_QUERIES = "open('words.txt', encoding='utf-8')"


class Job(NamedTuple):
    """A command line and its twin, an expression on `w2vcli`. `{a}`, `{b}` and `{c}` are words of the corpus.

    `inputs` are the outputs of earlier jobs that it reads. `output` is deleted before each run, or with `--update`
    replaced by a copy of the first input.
    """

    line: str
    call: str
    inputs: tuple[str, ...] = ("model",)
    output: str | None = None


TRAINING_JOBS = [
    Job("vocab corpus.txt -m counted", "build_vocab('corpus.txt', 'counted')", (), "counted"),
    Job("train corpus.txt -m model", "train('corpus.txt', 'model')", (), "model"),
    Job(
        "train corpus.txt --epochs 1 --repeatable --seed 2 -m other",
        "train('corpus.txt', 'other', epochs=1, repeatable=True, seed=2)",
        (),
        "other",
    ),
    Job(
        "train corpus.txt --epochs 1 --ray local -m ray", "train('corpus.txt', 'ray', epochs=1, ray='local')", (), "ray"
    ),
    Job(
        "train corpus.txt --epochs 1 --bootstrap 2 -m resampled",
        "train('corpus.txt', 'resampled', epochs=1, bootstrap=2)",
        (),
        "resampled",
    ),
    Job("train more.txt --update -m updated", "train('more.txt', 'updated', update=True)", ("model",), "updated"),
    Job(
        "train labelled.csv --labels part --pretrained model -m classifier",
        "train('labelled.csv', 'classifier', labels='part', pretrained='model')",
        ("model",),
        "classifier",
    ),
    Job(
        f"train log.csv {LOG} --hold-out-last -m items",
        f"train('log.csv', 'items', {PYTHON_LOG}, hold_out_last=True)",
        (),
        "items",
    ),
    Job(
        f"train today.csv {LOG} --update -m daily",
        f"train('today.csv', 'daily', {PYTHON_LOG}, update=True)",
        ("items",),
        "daily",
    ),
    Job(
        "train --update --attributes items.csv -m described",
        "train(None, 'described', update=True, attributes='items.csv')",
        ("items",),
        "described",
    ),
    Job(
        "train edges.csv --format edges --no-comments -m graph",
        "train('edges.csv', 'graph', format='edges', comments=False)",
        (),
        "graph",
    ),
]
QUERY_JOBS = [
    Job("info", "load().words"),
    Job("similar {a}", "load().similar({a!r})"),
    Job("similar {a}{b}{c}", "load().similar({a!r} + {b!r} + {c!r})"),
    Job("similar {a} --min-count 20", "load().similar({a!r}, min_count=20)"),
    Job("similar {a} -m resampled", "load('resampled').similar({a!r})", ("resampled",)),
    Job("analogy {a} {b} {c}", "load().analogy({a!r}, {b!r}, {c!r})"),
    Job("similarity {a} {b}", "load().similarity({a!r}, {b!r})"),
    Job("outlier {a} {b} {c}", "load().outlier([{a!r}, {b!r}, {c!r}])"),
    Job(f"axis {AXIS}", f"load().axis({PYTHON_AXIS})"),
    Job("vector {a}", "load().vector({a!r})"),
    Job("predict {a} {b}", "load().predict([{a!r}, {b!r}])"),
    Job("predict --next {a} {b} -m items", "load('items').predict([{a!r}, {b!r}], next=True)", ("items",)),
    Job("query", f"load().query_many({PYTHON_QUERIES}.read().split())"),
    Job("query --predict", f"load().predict_many(map(str.split, {PYTHON_QUERIES}))"),
    Job(
        "query --predict --next -m items",
        f"load('items').predict_many(map(str.split, {PYTHON_QUERIES}), next=True)",
        ("items",),
    ),
]
CORPUS_JOBS = [
    Job("vector --text corpus.txt -o texts.npy", "load().text_vectors('corpus.txt')", output="texts.npy"),
    Job("search {a} --in table.csv", "load().search({a!r}, 'table.csv')"),
    Job("contexts {a} --in table.csv", "load().contexts({a!r}, 'table.csv')"),
    Job(f"axis {AXIS} --in table.csv --by part", f"load().axis_groups('table.csv', 'part', {PYTHON_AXIS})"),
    Job("compare --in table.csv --by part", "load().compare_groups('table.csv', 'part')"),
    Job(
        "classify table.csv -m classifier -o labels.csv",
        "load('classifier').classify_many('table.csv')",
        ("classifier",),
        "labels.csv",
    ),
    Job("eval pairs.tsv", "load().evaluate('pairs.tsv')"),
    Job("eval analogies.txt", "load().evaluate('analogies.txt')"),
    Job("eval table.csv --labels part", "load().evaluate_labels('table.csv', 'part')"),
    Job(
        "eval labelled.csv --labels part -m classifier",
        "load('classifier').evaluate_labels('labelled.csv', 'part')",
        ("classifier",),
    ),
    Job(f"eval log.csv {LOG} --next -m items", f"load('items').evaluate_next('log.csv', {PYTHON_LOG})", ("items",)),
    Job(
        f"recommend log.csv {LOG} -m items -o next.parquet",
        f"load('items').recommend('log.csv', {PYTHON_LOG})",
        ("items",),
        "next.parquet",
    ),
    Job(
        "recommend edges.csv --format edges --no-comments -m graph -o links.parquet",
        "load('graph').recommend('edges.csv', format='edges', comments=False)",
        ("graph",),
        "links.parquet",
    ),
]
MODEL_JOBS = [
    Job("compare other", "load().compare('other')", ("model", "other")),
    Job("plot {a} {b} -o words.png", "load().plot('words.png', [{a!r}, {b!r}])", output="words.png"),
    Job("map -o map.html", "load().map('map.html')", output="map.html"),
    Job("cluster", "load().cluster()"),
    Job("cluster --in labelled.csv -o clusters.csv", "load().cluster(corpus='labelled.csv')", output="clusters.csv"),
    Job("export vectors.bin", "load().export('vectors.bin')", output="vectors.bin"),
    Job("export vectors.parquet", "load().export('vectors.parquet')", output="vectors.parquet"),
    Job("export near.csv --format neighbours", "load().export('near.csv', 'neighbours')", output="near.csv"),
    Job(
        "import vectors.bin --spelling -m new",
        "import_vectors('vectors.bin', 'new', spelling=True)",
        ("vectors.bin",),
        "new",
    ),
    Job("cache", "", ()),
]
JOBS = TRAINING_JOBS + QUERY_JOBS + CORPUS_JOBS + MODEL_JOBS
_TWIN_SCRIPT = """import collections, w2vcli
result = w2vcli.{}
if hasattr(result, "__next__"):
    collections.deque(result, 0)"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float


def write_inputs(text: str) -> None:
    """A line's label is the tenth of `text` that it is in. Every tenth line gives a user's events, and edges."""
    lines = [line for line in text.split("\n") if line.strip()]
    records = [(line, 10 * index // len(lines)) for index, line in enumerate(lines)]
    histories = [line.split() for line in lines[::10]]
    counts = Counter(item for items in histories for item in items[:-1])
    words = [word for word, _ in counts.most_common()[100:] if word.isalpha()][:_QUERY_COUNT]
    tables = {
        "table.csv": [("text", "part"), *records],
        "labelled.csv": [("text", "part"), *records[::10]],
        "log.csv": list_events(histories, 0),
        "today.csv": list_events([line.split() for line in lines[5::1000]], max(map(len, histories))),
        "edges.csv": [("source", "target"), *(pair for items in histories for pair in itertools.pairwise(items))],
        "items.csv": [
            ("item_id", "prefix", "suffix"),
            *((item, item[:3], item[-2:]) for item in counts if item.isalpha()),
        ],
    }
    for name, rows in tables.items():
        with open(name, "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    texts = {
        "more.txt": lines[::20],
        "pairs.tsv": [f"{a}\t{b}\t{index % 10}" for index, (a, b) in enumerate(itertools.pairwise(words))],
        "analogies.txt": [" ".join(words[index : index + 4]) for index in range(len(words) - 3)],
        "words.txt": words,
        "corpus.txt": [text.removesuffix("\n")],
    }
    for name, file_lines in texts.items():
        Path(name).write_text("".join(f"{line}\n" for line in file_lines), encoding="utf-8")


def list_events(histories: list[list[str]], start_time: int) -> list[tuple[object, ...]]:
    events = ((user, *event) for user, items in enumerate(histories) for event in enumerate(items, start_time))
    return [("user", "time", "item"), *events]


def make_commands(job: Job) -> list[Command]:
    """Return the command line of `job`, and then its twin if it has one."""
    words = dict(zip("abc", Path("words.txt").read_text(encoding="utf-8").split(), strict=False))
    twins = [make_python_command(_TWIN_SCRIPT.format(job.call.format(**words)))] if job.call else []
    return [[*W2V, *shlex.split(job.line.format(**words))], *twins]


def time_command(job: Job, command: Command) -> Timing:
    """Create the missing inputs of `job`, reset its output, and time `command`."""
    for producer in JOBS:
        if producer.output in job.inputs and not Path(producer.output).exists():
            time_command(producer, make_commands(producer)[0])
    if job.output:
        for directory in job.output, os.environ["W2V_CACHE"]:
            shutil.rmtree(directory, ignore_errors=True)
        Path(job.output).unlink(missing_ok=True)
        if "--update" in job.line:
            shutil.copytree(job.inputs[0], job.output)
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cost = measure(command, stdin=Path("words.txt"))
    return Timing(*cost, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start)


def time_job(job: Job, repeats: int, has_twin: bool) -> list[str]:
    """Return the cells of the row of `job`."""
    first, *twins = (
        compute_medians([time_command(job, command) for _ in range(repeats)])
        for command in make_commands(job)[: 1 + has_twin]
    )
    cells = [f"{first.seconds:.2f}", f"{first.megabytes:.0f}", f"{first.cpu_seconds:.2f}"]
    return cells + [cell for twin in twins for cell in (f"{twin.seconds:.2f}", f"{twin.megabytes:.0f}")]


def main() -> None:
    parser = create_parser(__doc__)
    parser.set_defaults(repeats=1)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], metavar="REGEX", help="time the command lines that match")
    parser.add_argument("--no-python", action="store_true", help="skip the twins")
    parser.add_argument("--directory", type=Path, help="keep this corpus's inputs and models here, for later runs")
    options = parser.parse_args()
    text, errors = options.corpus.read_text(encoding="utf-8"), []
    with open_scratch_directory() as scratch_directory:
        (directory := options.directory or scratch_directory).mkdir(exist_ok=True)
        with contextlib.chdir(directory):
            os.environ["W2V_MODEL"] = "model"
            if not Path("corpus.txt").exists():
                write_inputs(text)
            print_header("command", "s", "MB", "CPU s", *["Python: s", "MB"] * (not options.no_python))
            for job in (job for job in JOBS if any(re.search(pattern, job.line) for pattern in options.only)):
                try:
                    cells = time_job(job, options.repeats, not options.no_python)
                except SystemExit as error:  # the later jobs are still worth timing
                    errors.append(str(error))
                    cells = ["failed"]
                print_row(f"`{job.line.format(a='A', b='B', c='C')}`", *cells)
    sys.exit("\n".join(errors) or None)


if __name__ == "__main__":
    main()
