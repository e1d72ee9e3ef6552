"""The `contexts` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from w2vcli.cli.files import force_option
from w2vcli.cli.loading import WORD, json_option, pass_vectors
from w2vcli.cli.options import SectionedCommand
from w2vcli.cli.texts import check_output_is_not_corpus, keep_columns_option, table_output_option
from w2vcli.cli.vocab import CORPUS, reading_options

if TYPE_CHECKING:
    from w2vcli.api.vectors import Vectors


@click.command(cls=SectionedCommand)
@click.argument("word", type=WORD)
@click.option("--in", "corpus", type=CORPUS, multiple=True, required=True, metavar="CORPUS", help="May be repeated.")
@click.option("--near", type=WORD, metavar="OTHER", help="Rank the uses by how close their context is to this word.")
@click.option("-n", type=click.IntRange(1), default=10, metavar="N", help="Uses to list.  [default: 10]")
@keep_columns_option
@reading_options
@table_output_option
@force_option
@json_option
@pass_vectors
def contexts(
    vectors: Vectors,
    word: str,
    corpus: tuple[str, ...],
    near: str | None,
    n: int,
    keep_columns: list[str] | None,
    output: Path | None,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Show a word's uses in a corpus, the most typical first.

    Each line is a record's index from 0, any kept columns, and the text before, of and after the word, as written.

    \b
    Examples:
      w2v contexts 苹果 --in news.csv --field body --where year=2026 --keep-columns date
      w2v contexts bank --near river --in articles.txt -n 5
    """
    import pyarrow as pa

    from w2vcli.api.vectors import get_keyed_vectors
    from w2vcli.cli.record_output import output_records
    from w2vcli.inference.concordance import find_uses

    check_output_is_not_corpus(output, corpus)
    metadata, excerpts = find_uses(get_keyed_vectors(vectors), word, corpus, n, near, keep_columns, options)
    results = [(metadata, list(zip(*excerpts, strict=True)))] if excerpts else []
    fields = dict.fromkeys(("left", "word", "right"), pa.string())
    output_records(results, fields, keep_columns, output=output, as_json=as_json, force=force, trailing_field_count=3)
