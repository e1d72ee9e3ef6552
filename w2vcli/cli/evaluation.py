"""`w2v eval`."""

from collections.abc import Sequence
from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Any

import click

from w2vcli.cli.loading import get_reporter, json_option, pass_vectors
from w2vcli.cli.options import SectionedCommand
from w2vcli.cli.output import Cell, print_result, print_table, write_stdout
from w2vcli.cli.vocab import reading_options
from w2vcli.config.choices import DEFAULT_EVALUATION_WORD_COUNT
from w2vcli.config.fields import format_flag
from w2vcli.errors import UsageError
from w2vcli.readers import Location

if TYPE_CHECKING:
    from w2vcli.api.vectors import Vectors
    from w2vcli.classification.metrics import ClassifierEvaluation
    from w2vcli.evaluation.results import Evaluation, TaskEvaluation

_TEST_SET_OPTIONS = "encoding", "delimiter", "header", "sheet"


@click.command("eval", cls=SectionedCommand)
@click.argument("files", metavar="FILE...", type=click.Path(), nargs=-1, required=True)
@click.option("--all", "score_all", is_flag=True, help="Score every item of a test set, and resolve unknown words.")
@click.option(
    "--top",
    type=click.IntRange(1),
    metavar="N",
    help=f"Use the model's first N words.  [default: {DEFAULT_EVALUATION_WORD_COUNT}]",
)
@click.option("--labels", metavar="COLUMN", help="Score the classifier, or else the records' vectors, on these labels.")
@click.option("--next", "is_next", is_flag=True, help="Score predictions of each record's last item.")
@click.option("--after", metavar="TIME", help="With --next, score the events later than this time instead.")
@click.option("-n", type=click.IntRange(1), metavar="N", help="Neighbours or predictions per record.  [default: 10]")
@reading_options
@json_option
@pass_vectors
def evaluate(
    vectors: Vectors,
    files: tuple[str, ...],
    score_all: bool,
    top: int | None,
    labels: str | None,
    is_next: bool,
    after: str | None,
    n: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Score the vectors on test sets, or on a task of your own.

    Lines of `word word score` get Spearman's rho. Lines of four words get the accuracy, also for each
    `: section`. So do outliers, below a header such as `word1 word2 word3 outlier`. Case is ignored, and without
    --all an item with an unknown word is skipped. w2v's defaults were tuned on Google's analogies, WordSim-353,
    SimLex-999, MEN, CA-translated, CA8, WordSim-240 and WordSim-297.

    With --labels or --next the files are a corpus, and the model is shown beside methods that need no vectors.
    A model with a classifier gets that classifier's scores for --labels instead.
    --next scores only last items that were not trained on: train with --hold-out-last, or on other records.
    With --after, train on the events up to that time. Each baseline has the model's gain and its 95% interval.

    \b
    Examples:
      w2v eval wordsim353.tsv questions-words.txt
      w2v eval news.csv --field title --labels topic
      w2v eval log.csv --next --field item --group-by user --order-by time
    """
    options = {name: value for name, value in options.items() if value is not None}
    if after is not None and not is_next:
        raise UsageError("--after is for --next.", "Add --next, or omit it.")
    if labels is None and not is_next:
        if unused_flags := [format_flag(name) for name in options if name not in _TEST_SET_OPTIONS] + ["-n"] * bool(n):
            raise UsageError(f"{unused_flags[0]} is for --labels or --next.", "Add one of them, or omit it.")
        top = top or DEFAULT_EVALUATION_WORD_COUNT
        _print_test_set_results([vectors.evaluate(file, top=top, all=score_all, **options) for file in files], as_json)
    elif top or score_all:
        raise UsageError("--top and --all apply only to test sets.", "Omit them with --labels or --next.")
    elif labels is None:
        _print_task_result(vectors.evaluate_next(list(map(Location, files)), n or 10, after=after, **options), as_json)
    elif is_next:
        raise UsageError("--labels and --next are two tasks.", "Pass only one of them.")
    else:
        result: Any = vectors.evaluate_labels(list(map(Location, files)), labels, n or 10, **options)
        (_print_classifier_result if result.kind == "classifier" else _print_task_result)(result, as_json)


def _print_test_set_results(results: list[Evaluation], as_json: bool) -> None:
    rows: list[list[Cell]] = []
    for result in results:
        rows.append([result.file, result.score, result.covered, result.total])
        rows += [[f"  {section.name}", section.score, section.covered, section.total] for section in result.sections]
    print_result(rows, list(map(asdict, results)), as_json, ["file", "score", "covered", "total"])


def _print_classifier_result(result: ClassifierEvaluation, as_json: bool) -> None:
    names = {
        "accuracy": "accuracy",
        "macro_f1": "macro-F1",
        "micro_f1": "micro-F1",
        "calibration_error": "calibration error",
    }
    print_result([[name, getattr(result, key)] for key, name in names.items()], [asdict(result)], as_json)
    tables: list[Sequence[Any]] = [] if as_json else [result.labels, result.confusions]
    for rows in filter(None, tables):
        write_stdout("\n")
        print_table(list(map(astuple, rows)), list(vars(rows[0])))
    overlap = "" if result.training_records is None else f", of which {result.training_records:,} were training records"
    get_reporter().log_info(f"Scored the classifier on {result.total:,} labelled records{overlap}.")


def _print_task_result(result: TaskEvaluation, as_json: bool) -> None:
    n = result.n
    metric_names = [f"precision at {n}", "accuracy"] if result.kind == "labels" else [f"hit rate at {n}", f"MRR at {n}"]
    rows: list[list[Cell]] = [[method, *metrics.values()] for method, metrics in result.methods.items()]
    header = ["method", *metric_names]
    if result.differences:
        header += ["hit rate gain", "low", "high", "MRR gain", "low", "high"]
        for row in rows:
            intervals = result.differences.get(str(row[0]), {}).values()
            row += [value for interval in intervals for value in interval.values()] or [None] * 6
    print_result(rows, [asdict(result)], as_json, header)
    get_reporter().log_info(
        f"Scored {result.total:,} records by {' and '.join(metric_names)}. "
        f"The model has vectors for {result.covered:,}."
    )
