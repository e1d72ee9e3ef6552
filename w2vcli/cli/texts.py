"""`w2v vector` and `w2v search`: the vectors of words and texts, and the texts nearest to a query."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from w2vcli.cli.files import force_option
from w2vcli.cli.loading import WORD, json_option, pass_vectors
from w2vcli.cli.options import SectionedCommand
from w2vcli.cli.output import describe_unknown_words, escape_text, format_json_line, write_stdout
from w2vcli.cli.vocab import CORPUS, reading_options
from w2vcli.config.choices import WEIGHTINGS
from w2vcli.errors import UsageError

if TYPE_CHECKING:
    from w2vcli.api.vectors import Vectors
    from w2vcli.inference.text_encoder import TextEncoder
    from w2vcli.model.weights import Floats


def _parse_keep_columns(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> Any:
    if not values or context.resilient_parsing:
        return None
    from w2vcli.config.validation import parse_column_names

    return parse_column_names(",".join(values))


weighting_option = click.option(
    "--weighting",
    type=click.Choice(WEIGHTINGS),
    default=WEIGHTINGS[0],
    help="In a text, frequent words weigh less; none gives the plain mean.  [default: frequency]",
)
keep_columns_option = click.option(
    "--keep-columns",
    multiple=True,
    metavar="NAME,...",
    callback=_parse_keep_columns,
    help="Copy these columns of each record into the output. May be repeated.",
)
output_option = partial(click.option, "-o", "--output", type=click.Path(path_type=Path), metavar="FILE")
table_output_option = output_option(help="Write .csv, .tsv, .jsonl, .json or .parquet.")


def check_output_is_not_corpus(output: Path | None, corpus: Iterable[str]) -> None:
    if output and output.exists() and any(Path(name).exists() and output.samefile(name) for name in corpus):
        raise UsageError(f"{output} is the corpus itself.", "Name another file with -o.")


def create_text_encoder(vectors: Vectors, weighting: str, options: dict[str, Any]) -> TextEncoder:
    from w2vcli.api.vectors import get_keyed_vectors
    from w2vcli.inference.text_encoder import TextEncoder

    return TextEncoder(get_keyed_vectors(vectors), weighting, options)


@click.command(cls=SectionedCommand)
@click.argument("words", metavar="[WORD]...", type=WORD, nargs=-1)
@click.option("--text", type=CORPUS, multiple=True, metavar="CORPUS", help="Give a vector per record. May be repeated.")
@weighting_option
@keep_columns_option
@reading_options
@output_option(help="Write .npy, .parquet, .csv, .tsv, .jsonl, .json or text.")
@force_option
@json_option
@pass_vectors
def vector(
    vectors: Vectors,
    words: tuple[str, ...],
    text: tuple[str, ...],
    weighting: str,
    keep_columns: list[str] | None,
    output: Path | None,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Print the vectors of words, or of each record of a corpus.

    A record is tokenised as the model's corpus was. Its vector is a weighted mean of its words' vectors, or zeros, so
    row N always belongs to record N. With --keep-columns or --where, each row starts with its record's index.

    \b
    Examples:
      w2v vector 科学 技术
      w2v vector --text articles.jsonl --field body -o articles.npy
      w2v vector --text news.csv --field title --keep-columns id,date -o news.parquet
    """
    has_text_options = weighting != WEIGHTINGS[0] or any(v is not None for v in (keep_columns, *options.values()))
    if bool(words) == bool(text) or (words and has_text_options):
        raise UsageError("Give either words, or --text CORPUS with its options.")
    check_output_is_not_corpus(output, text)
    # A .npy file is a bare matrix, which can hold filtered rows but no columns.
    if keep_columns or (options.get("where") and not (output and output.suffix.lower() == ".npy")):
        import pyarrow as pa

        from w2vcli.cli.record_output import output_records
        from w2vcli.readers.metadata import MetadataRequest

        request = MetadataRequest(columns=keep_columns or ())
        encoded = create_text_encoder(vectors, weighting, options).iter_batches(text, request)
        results = ((metadata, [matrix]) for matrix, metadata in encoded)
        fields = {"vector": pa.list_(pa.float32(), vectors.dim)}
        output_records(results, fields, request.columns, output=output, as_json=as_json, force=force)
        return
    batches: Iterable[Floats] = (
        [vectors.vector(words)] if words else vectors.text_vector_batches(text, weighting=weighting, **options)
    )
    if output:
        _write_vectors(output, batches, words, vectors, as_json, force)
    else:
        for chunk in _format_json(batches, words, vectors) if as_json else _format_lines(batches, words):
            write_stdout(chunk)


@click.command(cls=SectionedCommand)
@click.argument("query", metavar="QUERY...", type=WORD, nargs=-1, required=True)
@click.option("--in", "corpus", type=CORPUS, multiple=True, required=True, metavar="CORPUS", help="May be repeated.")
@click.option("-n", type=click.IntRange(1), metavar="N", help="Records to list.  [default: 10]")
@click.option("--all", "scores_all", is_flag=True, help="Score every record, in order.")
@weighting_option
@keep_columns_option
@reading_options
@table_output_option
@force_option
@json_option
@pass_vectors
def search(
    vectors: Vectors,
    query: tuple[str, ...],
    corpus: tuple[str, ...],
    n: int | None,
    scores_all: bool,
    weighting: str,
    keep_columns: list[str] | None,
    output: Path | None,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Rank a corpus's records by a text, or by seed words.

    Each line is a record's index from 0, the cosine of its vector with the query's, any kept columns, and its text. The
    corpus is read once, and no index is stored.

    \b
    Examples:
      w2v search 高考志愿 --in titles.csv --field title --keep-columns id --where 'year>=2020'
      w2v search risk uncertain volatile --in reports.jsonl --all -o risk.csv
    """
    import pyarrow as pa

    from w2vcli.cli.record_output import output_records
    from w2vcli.inference.text_search import score_records

    if scores_all and n:
        raise UsageError("-n cannot be combined with --all, which lists every record.")
    check_output_is_not_corpus(output, corpus)
    encoder = create_text_encoder(vectors, weighting, options)
    scored = score_records(encoder, " ".join(query), corpus, None if scores_all else n or 10, keep_columns)
    results = ((metadata, [scores, metadata.texts]) for metadata, scores in scored)
    fields = {"score": pa.float32(), "text": pa.string()}
    output_records(results, fields, keep_columns, output=output, as_json=as_json, force=force)


def _write_vectors(
    path: Path, batches: Iterable[Floats], words: tuple[str, ...], vectors: Vectors, as_json: bool, force: bool
) -> None:
    """Write the vectors of `words`, or of records if there are none. Text and JSON files hold what would be printed."""
    from w2vcli.formats.exporting import is_query_output, write_npy
    from w2vcli.io.formats import TABLE_FORMATS, choose_format
    from w2vcli.io.output import open_output

    formats, default = (["json"], "json") if as_json else (["npy", *TABLE_FORMATS, "lines"], "lines")
    format = choose_format(path, formats, default)
    recognize = partial(is_query_output, format=format, has_words=bool(words), dim=vectors.dim)
    if format == "npy":
        with open_output(path, [format], force=force) as output:
            write_npy(output.file, batches, vectors.dim)
    elif format in ("json", "lines"):
        with open_output(path, [format], default=format, recognize=recognize, force=force) as output:
            for chunk in _format_json(batches, words, vectors) if format == "json" else _format_lines(batches, words):
                output.file.write(chunk.encode())
    else:
        from w2vcli.formats.tabular import write_query_vectors

        write_query_vectors(path, words, batches, vectors.dim, recognize, force)


def _format_rows(matrix: Floats, separator: bytes) -> list[str]:
    from w2vcli.io.numbers import format_float_rows

    return list(map(bytes.decode, format_float_rows(matrix, separator)))


def _format_lines(batches: Iterable[Floats], words: tuple[str, ...]) -> Iterator[str]:
    for batch in batches:
        rows = _format_rows(batch, b" ")
        if words:
            rows = [f"{escape_text(word)}\t{row}" for word, row in zip(words, rows, strict=True)]
        yield "\n".join([*rows, ""])


def _format_json(batches: Iterable[Floats], words: tuple[str, ...], vectors: Vectors) -> Iterator[str]:
    """Yield the chunks of one JSON array: an object for each of `words`, or else an array for each vector."""
    separator = "["
    for batch in batches:
        items = [f"[{row}]" for row in _format_rows(batch, b",")]
        for index, word in enumerate(words):
            keys = format_json_line({"word": word, **describe_unknown_words([word], vectors)}).removesuffix("}\n")
            items[index] = f'{keys}, "vector": {items[index]}}}'
        yield separator + ",\n".join(items)
        separator = ",\n"
    yield "[]\n" if separator == "[" else "]\n"
