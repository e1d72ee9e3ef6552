"""The `axis` command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from w2vcli.cli.files import force_option
from w2vcli.cli.inputs import read_words
from w2vcli.cli.loading import WORD, candidate_options, json_option, pass_vectors
from w2vcli.cli.options import SectionedCommand
from w2vcli.cli.output import print_result
from w2vcli.cli.texts import check_output_is_not_corpus, keep_columns_option, output_option
from w2vcli.cli.vocab import CORPUS, reading_options
from w2vcli.config.choices import PERIODS
from w2vcli.errors import UsageError
from w2vcli.messages import Option

if TYPE_CHECKING:
    from w2vcli.analysis.axis import Axis
    from w2vcli.api.vectors import Vectors

_END_OPTIONS = "n", "min_count", "among"


@click.command(cls=SectionedCommand)
@click.argument("words", metavar="[WORD]...", type=WORD, nargs=-1)
@click.option("--positive", type=WORD, multiple=True, help="A seed word of the positive end. May be repeated.")
@click.option("--negative", type=WORD, multiple=True, help="A seed word of the negative end. May be repeated.")
@click.option("--positive-file", multiple=True, metavar="FILE", help="Positive seed words, one a line.")
@click.option("--negative-file", multiple=True, metavar="FILE", help="Negative seed words, one a line.")
@click.option("-n", type=click.IntRange(1), metavar="N", help="Words to list at each end.  [default: 10]")
@candidate_options
@click.option("--weat", nargs=2, metavar="X Y", help="Test two files of target words against each other.")
@click.option("--in", "corpus", type=CORPUS, multiple=True, metavar="CORPUS", help="Score records. May be repeated.")
@click.option("--by", metavar="COLUMN", help="Give the mean of each group of records.")
@click.option("--period", type=click.Choice(PERIODS), help="Group the dates of --by by this period.")
@keep_columns_option
@reading_options
@output_option(help="With --in, write .csv, .tsv, .jsonl, .json or .parquet.")
@force_option
@json_option
@pass_vectors
def axis(
    vectors: Vectors, words: tuple[str, ...], weat: tuple[str, str] | None, corpus: tuple[str, ...], **options: Any
) -> None:
    """Score words or records on the direction between two seed lists.

    A word's score is its cosine with that direction, and a record's is the weighted mean of its words' scores. With no
    words, it lists both ends. After `train --bootstrap`, each score has a 95% interval.

    \b
    Examples:
      w2v axis nurse engineer --positive she --negative he
      w2v axis --positive-file risk.txt --negative-file safety.txt -n 50
      w2v axis --positive 风险 --negative 安全 --in news.csv --field body --by year
      w2v axis --positive-file male.txt --negative-file female.txt --weat career.txt family.txt
    """
    from w2vcli.analysis.axis import Axis
    from w2vcli.api.vectors import get_keyed_vectors

    positive, negative = (_read_seeds(options, pole) for pole in ("positive", "negative"))
    as_json, force = options.pop("as_json"), options.pop("force")
    options = {name: value for name, value in options.items() if value is not None}
    if bool(words) + bool(weat) + bool(corpus) > 1:
        raise UsageError("Give only one of words, --in and --weat.")
    for name in options:
        if name in _END_OPTIONS and (words or weat or corpus):
            raise UsageError(t"{Option(name)} selects the words at both ends.", "Omit it, or words, --in and --weat.")
        if name not in _END_OPTIONS and not corpus:
            raise UsageError(t"{Option(name)} needs --in CORPUS.")
    if "period" in options and "by" not in options:
        raise UsageError("--period needs --by, the column of dates.")
    if "by" in options and "keep_columns" in options:
        raise UsageError("--keep-columns cannot be combined with --by, which lists groups and not records.")
    check_output_is_not_corpus(output := options.pop("output", None), corpus)
    if "by" in options:
        _output_groups(
            vectors.axis_groups(corpus, positive=positive, negative=negative, **options), output, as_json, force
        )
        return
    if corpus:
        _output_records(Axis(get_keyed_vectors(vectors), positive, negative), corpus, options, output, as_json, force)
        return
    if weat:
        items = [asdict(vectors.weat(read_words(weat[0]), read_words(weat[1]), positive=positive, negative=negative))]
    else:
        items = list(map(asdict, vectors.axis(words, positive=positive, negative=negative, **options)))
    if all(item["low"] is None for item in items) and get_keyed_vectors(vectors).model.bootstrap is None:
        items = [{key: value for key, value in item.items() if key not in ("low", "high")} for item in items]
    rows = [list(item.values()) for item in items]
    print_result(rows, items[0] if weat else items, as_json, list(items[0]) if items else ())


def _read_seeds(options: dict[str, Any], pole: str) -> list[str]:
    """Remove the two options of `pole` from `options`, and return their words."""
    words, file_names = options.pop(pole), options.pop(f"{pole}_file")
    if not (words or file_names):
        raise UsageError(f"An axis needs seed words at both ends: give --{pole} or --{pole}-file.")
    return [*words, *(word for name in file_names for word in read_words(name))]


def _output_groups(groups: list[Any], output: Path | None, as_json: bool, force: bool) -> None:
    items = list(map(asdict, groups))
    if output is None:
        print_result([list(item.values()) for item in items], items, as_json, list(items[0]))
        return
    import pyarrow as pa

    from w2vcli.cli.record_output import choose_record_format
    from w2vcli.io.table_writer import write_table

    schema = pa.schema(
        {"group": pa.string(), "records": pa.int64()} | dict.fromkeys(("mean", "low", "high"), pa.float64())
    )
    batch = pa.RecordBatch.from_pylist(items, schema)
    write_table(output, schema, [batch], default=choose_record_format(output, as_json), force=force)


def _output_records(
    axis: Axis, corpus: tuple[str, ...], options: dict[str, Any], output: Path | None, as_json: bool, force: bool
) -> None:
    import pyarrow as pa

    from w2vcli.analysis.axis_records import iter_score_batches
    from w2vcli.cli.record_output import output_records

    names, column_names = ["score", "low", "high"] if axis.models else ["score"], options.pop("keep_columns", None)
    results = (
        (metadata, [*(pa.array(column, from_pandas=True) for column in values[: len(names)]), metadata.texts])
        for metadata, values in iter_score_batches(axis, corpus, column_names, options)
    )
    fields = dict.fromkeys(names, pa.float64()) | {"text": pa.string()}
    output_records(results, fields, column_names, output=output, as_json=as_json, force=force)
