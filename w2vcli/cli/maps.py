"""`w2v map` and `w2v cluster`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from w2vcli.cli.files import force_option
from w2vcli.cli.loading import json_option, pass_vectors
from w2vcli.cli.options import SectionedCommand
from w2vcli.cli.output import print_result
from w2vcli.cli.texts import (
    check_output_is_not_corpus,
    create_text_encoder,
    keep_columns_option,
    output_option,
    table_output_option,
    weighting_option,
)
from w2vcli.cli.vocab import CORPUS, reading_options
from w2vcli.config.choices import DEFAULT_MAP_POINT_COUNT, MAX_MAP_POINT_COUNT, WEIGHTINGS

if TYPE_CHECKING:
    from w2vcli.api.vectors import Vectors

corpus_option = click.option(
    "--in", "corpus", type=CORPUS, multiple=True, metavar="CORPUS", help="Use its records, not words. May be repeated."
)
cluster_count_option = click.option(
    "-k", type=click.IntRange(1), metavar="N", help="Clusters.  [default: 50, or fewer for under 5,000 points]"
)


@click.command("map", cls=SectionedCommand)
@output_option(required=True, help="The .html file to write.")
@click.option(
    "-n",
    type=click.IntRange(1),
    default=DEFAULT_MAP_POINT_COUNT,
    metavar="N",
    help=f"Most frequent words, or sampled records, up to {MAX_MAP_POINT_COUNT:,}.  "
    f"[default: {DEFAULT_MAP_POINT_COUNT:,}]",
)
@cluster_count_option
@click.option("--labels", type=click.Path(), metavar="FILE", help="Colour the words by a table of words and labels.")
@corpus_option
@click.option("--color-by", metavar="COLUMN", help="Colour the records by this column.")
@keep_columns_option
@weighting_option
@reading_options
@force_option
@pass_vectors
def map_(vectors: Vectors, output: Path, corpus: tuple[str, ...], **options: Any) -> None:
    """Write an interactive map of words or records, as one HTML page.

    The page works offline and makes no network request. With --in, it holds the records' text. Without it, --encoding,
    --delimiter, --header and --sheet describe the file of --labels.

    \b
    Examples:
      w2v map -o map.html
      w2v map -n 20000 --labels kinds.csv -o kinds.html
      w2v map --in news.csv --field title --color-by topic --keep-columns date -o news.html
    """
    check_output_is_not_corpus(output, corpus)
    vectors.map(output, corpus=corpus or None, **_select_explicit_options(options))


@click.command(cls=SectionedCommand)
@cluster_count_option
@click.option(
    "-n",
    type=click.IntRange(1),
    default=DEFAULT_MAP_POINT_COUNT,
    metavar="N",
    help=f"Most frequent words to list, or records to fit the clusters to.  [default: {DEFAULT_MAP_POINT_COUNT:,}]",
)
@corpus_option
@keep_columns_option
@weighting_option
@reading_options
@table_output_option
@force_option
@json_option
@pass_vectors
def cluster(
    vectors: Vectors,
    k: int | None,
    n: int,
    corpus: tuple[str, ...],
    output: Path | None,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Group words or records into named clusters.

    Each row is a word or a record's index, its cluster's number and name, and its cosine with the cluster's centre.
    With the same -k and -n, these are the clusters of `w2v map`.

    \b
    Examples:
      w2v cluster -k 50
      w2v cluster -k 20 --in news.csv --field title --keep-columns id -o topics.csv
    """
    import pyarrow as pa

    from w2vcli.analysis.clustering import NO_CLUSTER, assign_corpus
    from w2vcli.api.vectors import get_keyed_vectors
    from w2vcli.cli.record_output import choose_record_format, output_records
    from w2vcli.io.table_writer import write_table

    check_output_is_not_corpus(output, corpus)
    format = choose_record_format(output, as_json)
    fields = {"cluster": pa.int64(), "name": pa.string(), "score": pa.float32()}

    def iter_word_rows() -> Any:
        for number, name, members in vectors.cluster(k, n, **_select_explicit_options(options)):
            yield from ({"word": word, "cluster": number, "name": name, "score": score} for word, score, *_ in members)

    def iter_record_results(keep_columns: list[str] | None, weighting: str, **reading_options: Any) -> Any:
        encoder = create_text_encoder(vectors, weighting, reading_options)
        names, batches = assign_corpus(get_keyed_vectors(vectors), encoder, corpus, n, k, keep_columns or ())
        for assignments, (metadata, scores) in batches:
            numbers = pa.array(assignments, mask=assignments == NO_CLUSTER)
            yield metadata, [numbers, pa.array(names).take(numbers), scores, metadata.texts]

    # The generators start after the output file is checked, so an invalid one fails before the slow work.
    if corpus:
        results, fields = iter_record_results(**options), fields | {"text": pa.string()}
        output_records(results, fields, options["keep_columns"], output=output, as_json=as_json, force=force)
    elif output:
        schema = pa.schema({"word": pa.string(), **fields})
        batches = (pa.RecordBatch.from_pylist(list(rows), schema) for rows in [iter_word_rows()])
        write_table(output, schema, batches, default=format, force=force)
    else:
        rows = list(iter_word_rows())
        print_result([list(row.values()) for row in rows], rows, as_json, ["word", *fields])


def _select_explicit_options(options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in options.items()
        if value is not None and (name, value) != ("weighting", WEIGHTINGS[0])
    }
