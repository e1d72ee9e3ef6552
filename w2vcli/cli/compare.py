"""The `compare` command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from w2vcli.cli.files import force_option
from w2vcli.cli.loading import WORD, get_reporter, json_option, pass_vectors
from w2vcli.cli.options import SectionedCommand
from w2vcli.cli.output import Cell, print_result
from w2vcli.cli.texts import check_output_is_not_corpus, output_option
from w2vcli.cli.vocab import CORPUS, reading_options
from w2vcli.config.choices import PERIODS
from w2vcli.errors import UsageError

if TYPE_CHECKING:
    from w2vcli.analysis.groups.comparison import GroupDifference
    from w2vcli.api.vectors import Vectors


class _ModelOrWord(click.types.StringParamType):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        is_word = ctx.params.get("corpus") or ctx.params.get("arguments")
        return (WORD if is_word else click.Path()).shell_complete(ctx, param, incomplete)


@click.command(cls=SectionedCommand)
@click.argument("arguments", metavar="[OTHER] [WORD]...", type=_ModelOrWord(), nargs=-1)
@click.option("--in", "corpus", type=CORPUS, multiple=True, metavar="CORPUS", help="Compare groups of its records.")
@click.option("--by", metavar="COLUMN", help="The column that holds each record's group or date.")
@click.option("--period", type=click.Choice(PERIODS), help="Group the dates of --by.")
@click.option(
    "-n", type=click.IntRange(1), metavar="N", help="Words to list.  [default: those that differ; with OTHER, up to 20]"
)
@reading_options
@output_option(help="With --by, draw the words over the groups, as .png, .svg or .pdf.")
@click.option("--font", metavar="NAME", help="A font or font file for the picture.")
@force_option
@json_option
@pass_vectors
def compare(vectors: Vectors, arguments: tuple[str, ...], n: int | None, as_json: bool, **options: Any) -> None:
    """List the words whose use differs between groups of records, or in another model.

    With --in and --by, one model serves all groups, and the list has a false discovery rate of 5%. For each WORD, a
    line gives a group's record count and the neighbours that set it apart.

    With the model OTHER, the score is how much further a word moved than words like it, in standard deviations. Chance
    seldom reaches 6. Each word is shown with its neighbours here, and then in OTHER.

    \b
    Examples:
      w2v compare --in news.csv --field body --by year
      w2v compare --in news.csv --field body --by date --period month 口罩 -o mask.png
      w2v compare news-2020 口罩 苹果 -m news-2010
    """
    words = [WORD.convert(argument, None, None) for argument in arguments]
    if options["corpus"] and options["by"]:
        check_output_is_not_corpus(options["output"], options["corpus"])
        _print_group_differences(vectors.compare_groups(words=words, n=n, **options), bool(words), as_json)
    elif not arguments or any(value not in (None, (), False) for value in options.values()):
        raise UsageError("Give either a model OTHER, or both --in CORPUS and --by COLUMN with their options.")
    else:
        _compare_models(vectors, Path(arguments[0]), words[1:], n, as_json)


def _print_group_differences(differences: list[GroupDifference], has_words: bool, as_json: bool) -> None:
    if not has_words:
        scores = [{"word": row.word, "score": row.score} for row in differences]
        print_result([(row.word, row.score) for row in differences], scores, as_json, ["word", "score"])
        return
    rows: list[list[Cell]] = [
        [row.word, row.score, row.q_value, use.group, use.records, " ".join(use.neighbours)]
        for row in differences
        for use in row.groups
    ]
    header = ["word", "score", "q", "group", "records", "neighbours"]
    print_result(rows, list(map(asdict, differences)), as_json, header)


def _compare_models(vectors: Vectors, other: Path, words: list[str], n: int | None, as_json: bool) -> None:
    changes = vectors.compare(other, words, n)
    rows: list[list[Cell]] = [
        [change.word, change.score, " ".join(change.neighbours), " ".join(change.other_neighbours)]
        for change in changes
    ]
    header = ["word", "score", f"in {vectors.model_directory}", f"in {other}"]
    print_result(rows, list(map(asdict, changes)), as_json, header)
    if not n and not words and len(changes) < max(1, changes.changed_count):
        get_reporter().log_info(f"-n {changes.changed_count or 20} lists the words with the highest scores.")
