"""`w2v recommend`."""

from pathlib import Path
from typing import Any

import click

from w2vcli.cli.common import common_options
from w2vcli.cli.files import force_option
from w2vcli.cli.inputs import read_words
from w2vcli.cli.loading import json_option
from w2vcli.cli.options import SectionedCommand
from w2vcli.cli.texts import check_output_is_not_corpus, table_output_option
from w2vcli.cli.vocab import CORPUS, reading_options


@click.command(cls=SectionedCommand)
@click.argument("corpus", nargs=-1, required=True, type=CORPUS)
@click.option("-n", type=click.IntRange(1), default=10, metavar="N", help="Items for each group.  [default: 10]")
@click.option("--among", metavar="FILE", help="Recommend only the items of this file, one a line or the first column.")
@click.option("--exclude", metavar="FILE", help="Never recommend the items of this file.")
@click.option("--allow-repeats", is_flag=True, help="Also recommend items that the group already had.")
@reading_options
@table_output_option
@force_option
@json_option
@common_options
def recommend(
    corpus: tuple[Any, ...],
    n: int,
    among: str | None,
    exclude: str | None,
    allow_repeats: bool,
    output: Path | None,
    force: bool,
    as_json: bool,
    model: Path | None,
    quiet: bool,
    **options: Any,
) -> None:
    """Recommend items for each group of a log, or links for each node of a graph.

    The columns are group, rank, item, score and is_fallback. A group with no known item gets the popular items, as a
    fallback. An existing edge is never proposed, and a node of a bipartite graph gets nodes of the other side.

    \b
    Examples:
      w2v recommend log.csv --field item --group-by user --order-by time -n 10 -o out.parquet
      w2v recommend edges.txt --format edges
    """
    from w2vcli.api.vectors import get_predictor, load
    from w2vcli.cli.record_output import choose_record_format, output_batches
    from w2vcli.inference.recommendation import SCHEMA, Recommender

    check_output_is_not_corpus(output, [*corpus, *filter(None, [among, exclude])])
    format = choose_record_format(output, as_json)
    among_items, excluded_items = (None if name is None else read_words(name) for name in (among, exclude))
    predictor = get_predictor(load(model, quiet=quiet))
    batches = Recommender(predictor, n, among_items, excluded_items, allow_repeats).iter_batches([*corpus], options)
    output_batches(batches, SCHEMA, format, output=output, force=force)
