"""`w2v plot`, `w2v export` and `w2v import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from w2vcli.cli.common import combine_decorators, common_options
from w2vcli.cli.loading import WORD, get_reporter, pass_vectors
from w2vcli.config.choices import EXPORT_FORMATS, PROJECTIONS
from w2vcli.errors import UsageError

if TYPE_CHECKING:
    from w2vcli.api.vectors import Vectors

force_option = click.option("--force", is_flag=True, help="Replace a file that is not an earlier output of this kind.")
table_options = combine_decorators(
    click.option("--delimiter", metavar="TEXT", help="The table's delimiter, such as ';' or tab.  [default: detected]"),
    click.option(
        "--header/--no-header", default=None, help="Whether its first row names the columns.  [default: detected]"
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook that has several."),
)


@click.command()
@click.argument("words", metavar="[WORD]...", type=WORD, nargs=-1)
@click.option("-o", "--output", type=click.Path(), required=True, metavar="FILE", help="A .png, .svg or .pdf.")
@click.option("-n", type=click.IntRange(0), metavar="N", help="Neighbours per word (10), or most frequent words (150).")
@click.option(
    "--projection",
    type=click.Choice(PROJECTIONS),
    default="tsne",
    help="tsne keeps neighbours together; pca keeps directions.  [default: tsne]",
)
@click.option("--labels", type=click.Path(), metavar="FILE", help="Colour the words by a table of words and labels.")
@click.option("--encoding", metavar="NAME", help="That file's encoding.  [default: utf-8]")
@table_options
@click.option("--font", metavar="NAME", help="An installed font's name, or a font file.")
@click.option("--loss", is_flag=True, help="Draw the loss of each epoch instead.")
@force_option
@pass_vectors
def plot(
    vectors: Vectors, words: tuple[str, ...], output: str, projection: str, loss: bool, force: bool, **options: Any
) -> None:
    """Draw words and their neighbours, the most frequent words, or the loss.

    \b
    Examples:
      w2v plot 科学 音乐 -o neighbours.png
      w2v plot -n 300 -o common.svg
      w2v plot --labels kinds.csv -o kinds.pdf
      w2v plot --loss -o loss.png
    """
    options = {name: value for name, value in options.items() if value is not None}
    if loss and (words or options):
        raise UsageError("--loss draws no words.", "Omit the words and their options, or --loss.")
    if loss:
        vectors.plot_loss(output, force=force)
    else:
        vectors.plot(output, words, projection=projection, force=force, **options)
    get_reporter().log_info(f"Wrote {output}.")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--format", type=click.Choice(EXPORT_FORMATS), help="[default: by the file's extension]")
@click.option("-n", type=click.IntRange(1), metavar="N", help="Neighbours per word.  [default: 10]")
@force_option
@pass_vectors
def export(vectors: Vectors, file: Path, format: str | None, n: int | None, force: bool) -> None:
    """Write the vectors, or every word's neighbours, for another tool.

    binary and text are word2vec's formats, and glove is text without the header; a name ending in .gz, .bz2, .xz or
    .zst compresses them. keras is a model from words to vectors. projector is a directory for TensorBoard. parquet
    is a table of words, counts and vectors. neighbours is a table of word, neighbour and score: Parquet, CSV, TSV,
    JSONL or JSON if the name says so, else lines with tabs.

    \b
    Examples:
      w2v export vectors.bin --format binary
      w2v export logs --format projector
      w2v export related.csv --format neighbours -n 20
    """
    if renamed := vectors.export(file, format, n, force=force):
        examples = ", ".join(f"'{word}' to '{name}'" for word, name in list(renamed.items())[:3])
        get_reporter().log_warning(
            f"Words renamed because this format cannot hold their whitespace: {len(renamed):,} ({examples})."
        )
    contents = "with their neighbours" if format == "neighbours" else f"of {vectors.dim} dimensions"
    get_reporter().log_info(f"Wrote {len(vectors):,} words {contents} to {file}.")


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--encoding", default="utf-8", metavar="NAME", help="The words' encoding.  [default: utf-8]")
@click.option("--field", metavar="COLUMN", help="A table's column of words, by name or number.  [default: detected]")
@table_options
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Import only the first N words.")
@click.option(
    "--spelling/--no-spelling",
    default=None,
    help="Give unknown words subword vectors.  [default: only from a fastText model]",
)
@click.option("--force", is_flag=True, help="Replace the directory's weights or unfinished run.")
@common_options
def import_(file: Path, model: Path | None, **options: Any) -> None:
    """Make a model from another tool's vectors.

    FILE is a word2vec, GloVe, fastText or gensim file; a table of words and vectors in CSV, TSV, xlsx, Parquet, JSON
    or JSONL; an .npz file with a matrix and its ids; or a projector directory. It may be compressed. A supervised
    fastText model keeps its classifier, for `w2v classify`.

    \b
    Examples:
      w2v import cc.zh.300.vec.gz -m fasttext-zh
      w2v import lid.176.ftz -m languages
      w2v import products.csv --field sku
    """
    from w2vcli.api.importing import import_vectors

    import_vectors(file, model, **options)
