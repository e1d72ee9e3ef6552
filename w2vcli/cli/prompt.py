"""`w2v query`: many queries on one loaded model, typed at a prompt or read from a pipe."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from w2vcli.cli.inputs import iter_stdin_lines, select_first_column
from w2vcli.cli.loading import candidate_options, count_option, get_reporter, json_option, next_option, pass_vectors
from w2vcli.cli.output import (
    describe_unknown_words,
    escape_text,
    format_json_line,
    format_line,
    print_table,
    write_stdout,
)
from w2vcli.errors import UsageError, W2VError
from w2vcli.paths import get_cache_path
from w2vcli.progress import Reporter

if TYPE_CHECKING:
    from w2vcli.api.vectors import Match, Vectors
    from w2vcli.inference.contexts import ContextParser

_RESULTS_PER_WRITE = 256
_MAX_ERRORS_WITH_HINT = 20
"""Suggestions cost a pass over the vocabulary, so a pipe full of unknown words gets them for the first few."""
_MAX_HISTORY_LINES = 1000
_EXPRESSION_HELP = """\
  king                  the words nearest to it
  king queen            the words nearest to their sum
  king - man + woman    an analogy
"""
_CONTEXT_HELP = "  tent stove            the likeliest words among these, or with --next after them\n"
_COMMAND_HELP = """\
  help                  this list; `w2v query --help` has the options
  exit, quit, Ctrl-D    leave
  "help", "exit"        in quotes, these are words to ask for"""


@click.command()
@click.option("--predict", is_flag=True, help="Answer each line as `predict` does.")
@next_option
@count_option
@candidate_options
@json_option
@partial(pass_vectors, mmap=False)
def query(vectors: Vectors, predict: bool, is_next: bool, as_json: bool, **options: Any) -> None:
    """Answer many words or expressions, at a prompt or from a pipe.

    Each line is a word, or an expression such as `king - man + woman`; with --predict or --next, it is words between
    spaces, with quotes around any that holds a space, or a JSON array. Piped answers are `query<TAB>word<TAB>score`
    lines, or with --json one object a query. A query that fails is reported, and the run goes on.

    \b
    Examples:
      w2v query
      echo "国王 - 男人 + 女人" | w2v query -n 3
      echo "tent stove lantern" | w2v query --predict --next
    """
    is_interactive, predict = sys.stdin.isatty(), predict or is_next
    batches = _iter_prompt_lines(predict) if is_interactive else iter_stdin_lines()
    if predict:
        _run_predictions(vectors, batches, is_next, as_json, is_interactive, options)
        return
    from w2vcli.api.vectors import get_keyed_vectors

    def describe_query(expression: str) -> dict[str, Any]:
        terms = get_keyed_vectors(vectors).parse_expression(expression)
        return describe_unknown_words(map(str, chain(*terms)), vectors)

    printer = ResultPrinter(as_json, is_interactive, describe_query)
    for lines in map(select_first_column, batches):
        printer.print_results(lines, vectors.query_many(lines, **options))


def create_context_parser(vectors: Vectors, is_history: bool) -> ContextParser:
    from w2vcli.api.vectors import get_keyed_vectors
    from w2vcli.inference.contexts import ContextParser

    return ContextParser(get_keyed_vectors(vectors), is_history)


def _run_predictions(
    vectors: Vectors,
    batches: Iterable[list[str]],
    is_next: bool,
    as_json: bool,
    is_interactive: bool,
    options: dict[str, Any],
) -> None:
    parser = create_context_parser(vectors, is_next)

    def describe_query(line: str) -> dict[str, Any]:
        # A history's unknown items are skipped, and never resolved.
        return {} if is_next else describe_unknown_words(parser.parse_line(line), vectors)

    printer = ResultPrinter(as_json, is_interactive, describe_query)
    for batch in batches:
        lines, contexts, errors = [line.strip(" \t") for line in batch], [], {}
        for index, line in enumerate(lines):
            if "\t" in line and not is_interactive:
                raise UsageError(
                    f"The line {line[:64]!r} has a tab, so its first column may be a label or an item.",
                    "Separate items with spaces, or select their column with `cut -f`.",
                )
            try:
                contexts.append(parser.parse_line(line))
            except W2VError as error:
                errors[index] = error
        results = vectors.predict_many(contexts, next=is_next, **options)
        printer.print_results(lines, (errors.get(index) or next(results) for index in range(len(lines))))


class ResultPrinter:
    """Prints the results of many queries, and logs their errors. `describe_query` adds keys to a query's JSON."""

    def __init__(
        self,
        as_json: bool,
        is_interactive: bool = False,
        describe_query: Callable[[Any], dict[str, Any]] = lambda _: {},
    ) -> None:
        self._as_json, self._is_interactive, self._describe_query = as_json, is_interactive, describe_query
        self._error_count = 0

    def print_results(self, queries: Iterable[str | int], results: Iterable[list[Match] | W2VError]) -> None:
        """Print each query's result. An integer in `queries` is the index of a query vector."""
        buffer, is_terminal = [], sys.stdout.isatty()
        for query, result in zip(queries, results, strict=True):
            if isinstance(result, W2VError):
                self._error_count += 1
                has_hint = self._is_interactive or self._error_count <= _MAX_ERRORS_WITH_HINT
                message = (result.message if has_hint else result.cause).format_for_cli()
                Reporter().log_warning(f"Vector {query}: {message}" if isinstance(query, int) else message)
                buffer += [format_json_line({"query": query, "error": message})] * self._as_json
            elif self._as_json:
                matches = [{"word": word, "score": score} for word, score in result]
                buffer.append(format_json_line({"query": query, "results": matches, **self._describe_query(query)}))
            elif is_terminal:
                print_table(result if self._is_interactive else [(query, *match) for match in result])
            else:
                buffer.append(_format_matches(str(query), result))
            if len(buffer) >= _RESULTS_PER_WRITE or (isinstance(result, list) and len(result) > _RESULTS_PER_WRITE):
                write_stdout("".join(buffer))
                buffer.clear()
        write_stdout("".join(buffer))


def _format_matches(expression: str, matches: list[Match]) -> str:
    """Return `format_line((expression, word, score))` for all `matches`, in one formatting step where possible."""
    if escape_text(words := "".join([word for word, _ in matches])) != words:
        return "".join([format_line((expression, *match)) for match in matches])
    return (escape_text(expression).replace("%", "%%") + "\t%s\t%.4f\n") * len(matches) % tuple(chain(*matches))


def _iter_prompt_lines(predict: bool) -> Iterator[list[str]]:
    """Yield each line that the user types as a batch of one, and handle the prompt's own commands."""
    history_path = get_cache_path() / "query-history"
    signal.signal(signal.SIGINT, signal.default_int_handler)  # here Ctrl-C may come any number of times
    with suppress(ImportError, OSError):
        import readline

        readline.set_history_length(_MAX_HISTORY_LINES)
        readline.read_history_file(history_path)
    get_reporter().log_info(f"Type {'some words' if predict else 'a word or an expression'}, or help, or exit.")
    while True:
        try:
            text = input("w2v> " if sys.stdout.isatty() else "")
        except KeyboardInterrupt:  # drops the line, as in a shell
            click.echo(err=True)
            continue
        except EOFError:
            click.echo(err=True)
            return
        with suppress(ImportError, OSError):
            import readline

            history_path.parent.mkdir(0o700, parents=True, exist_ok=True)
            readline.write_history_file(history_path)
        if (text := text.strip()) in ("exit", "quit"):
            return
        if text in ("help", "?"):
            click.echo((_CONTEXT_HELP if predict else _EXPRESSION_HELP) + _COMMAND_HELP, err=True)
        else:
            unquoted = text[1:-1] if text in ('"help"', '"exit"', '"quit"', '"?"') else text
            yield [unquoted.encode(errors="surrogateescape").decode(errors="replace")] if unquoted else []
