"""Shared by the commands that use vectors: their options, model loading, and the word argument type."""

import functools
import gc
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from w2vcli.cli.common import combine_decorators, common_options
from w2vcli.cli.inputs import read_words
from w2vcli.config.choices import VECTOR_CHOICES
from w2vcli.errors import W2VError
from w2vcli.paths import get_model_path
from w2vcli.progress import Reporter

_MAX_COMPLETIONS = 200

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
count_option = click.option("-n", type=click.IntRange(1), default=10, metavar="N", help="Words to list.  [default: 10]")
candidate_options = combine_decorators(
    click.option("--min-count", type=click.IntRange(0), metavar="N", help="List only words that occurred this often."),
    click.option(
        "--among",
        metavar="FILE",
        callback=lambda ctx, param, name: None if name is None or ctx.resilient_parsing else read_words(name),
        help="List only the words of this file, one a line or the first column.",
    ),
)
next_option = click.option("--next", "is_next", is_flag=True, help="Predict what follows a history, oldest first.")


class WordArgument(click.ParamType):
    name = "word"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        # An ASCII locale passes UTF-8 as surrogate escapes.
        return value.encode(errors="surrogateescape").decode(errors="replace")

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        from w2vcli.storage.directory import open_trained

        try:
            model = open_trained(get_model_path(ctx.params.get("model")), mmap=True)
            words = model.select_trained_words().vocabulary.words
        except W2VError, OSError:
            return []
        # The shell pastes a completion unquoted, so offer only words without special characters.
        safe_words = (word for word in words if word.startswith(incomplete) and word.replace("_", "").isalnum())
        return list(map(CompletionItem, islice(safe_words, _MAX_COMPLETIONS)))


WORD = WordArgument()


def pass_vectors(command: Callable[..., None], *, mmap: bool = True) -> Callable[..., None]:
    """Add --vectors, --known-only, -m and -q to `command`, and pass it the loaded model as its first argument.

    A long-running command passes `mmap=False`, so that overwriting the model's files cannot affect it.
    """

    @functools.wraps(command)
    def run_command(model: Path | None, vectors: str | None, known_only: bool, quiet: bool, **options: Any) -> None:
        gc.set_threshold(200_000)  # imports and results create many objects, and few cycles
        from w2vcli.api.vectors import load

        click.get_current_context().obj = Reporter(quiet)
        command(load(model, vectors, known_only=known_only, quiet=quiet, mmap=mmap), **options)

    return combine_decorators(
        click.option(
            "--vectors", type=click.Choice(VECTOR_CHOICES), help="The table to use.  [default: blend, or sum for ids]"
        ),
        click.option("--known-only", is_flag=True, help="Give no vector to a word that is not in the vocabulary."),
        common_options,
    )(run_command)


def get_reporter() -> Reporter:
    """Return the reporter of the running command, which honours its -q."""
    return click.get_current_context().ensure_object(Reporter)
