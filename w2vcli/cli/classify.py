"""`w2v classify`."""

from pathlib import Path
from typing import Any

import click

from w2vcli.cli.common import common_options
from w2vcli.cli.files import force_option
from w2vcli.cli.loading import json_option
from w2vcli.cli.options import SectionedCommand
from w2vcli.cli.texts import check_output_is_not_corpus, keep_columns_option, table_output_option
from w2vcli.cli.vocab import CORPUS, reading_options
from w2vcli.paths import get_model_path
from w2vcli.progress import Reporter
from w2vcli.readers import Location


@click.command(cls=SectionedCommand)
@click.argument("corpus", nargs=-1, type=CORPUS)
@click.option("-n", type=click.IntRange(1), metavar="N", help="List at most this many labels for each record.")
@click.option("--threshold", type=click.FloatRange(0, 1), metavar="P", help="List only labels this probable.")
@click.option("--explain", is_flag=True, help="Name the words that weigh most towards each record's first label.")
@keep_columns_option
@reading_options
@table_output_option
@force_option
@json_option
@common_options
def classify(
    corpus: tuple[Any, ...],
    n: int | None,
    threshold: float | None,
    explain: bool,
    keep_columns: list[str] | None,
    output: Path | None,
    force: bool,
    as_json: bool,
    model: Path | None,
    quiet: bool,
    **options: Any,
) -> None:
    """Label the records of a corpus, or of standard input.

    The model comes from `w2v train --labels`, or is an imported fastText classifier. Each line is a record's index
    from 0, any kept columns, a label and its probability. By default a record gets its most probable label, and from
    a multi-label model any others with a probability of at least 0.5.

    \b
    Examples:
      echo 国足今晚迎战韩国 | w2v classify --explain
      w2v classify news.csv --field title --keep-columns id -n 3 -o topics.csv
    """
    from w2vcli.cli.classify_output import output_classifications
    from w2vcli.inference.classification import CorpusClassifier
    from w2vcli.storage.directory import open_trained

    check_output_is_not_corpus(output, corpus)
    model_directory = get_model_path(model)
    classifier = CorpusClassifier(open_trained(model_directory, mmap=True), model_directory, Reporter(quiet))
    selection = classifier.select_labels(n, threshold)
    batches = classifier.iter_batches([*corpus] or [Location("-")], selection, explain, keep_columns, options)
    labels = classifier.classifier.labels
    output_classifications(batches, labels, explain, keep_columns, output=output, as_json=as_json, force=force)
