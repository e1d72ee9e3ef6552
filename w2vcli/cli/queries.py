"""The commands that run one word query."""

from typing import TYPE_CHECKING, Any

import click

from w2vcli.cli.inputs import read_vectors
from w2vcli.cli.loading import WORD, candidate_options, count_option, json_option, next_option, pass_vectors
from w2vcli.cli.output import describe_unknown_words, print_result
from w2vcli.cli.prompt import ResultPrinter, create_context_parser
from w2vcli.config.choices import ANALOGY_METHODS

if TYPE_CHECKING:
    from w2vcli.api.vectors import Match, Vectors

words_argument = click.argument("words", metavar="WORD...", type=WORD, nargs=-1, required=True)


@click.command()
@click.argument("words", metavar="WORD...", type=WORD, nargs=-1)
@click.option("--not", "negative", type=WORD, multiple=True, help="Subtract this word. May be repeated.")
@click.option("--from-vector", metavar="FILE", help="Query with the vectors in this file, or - for standard input.")
@count_option
@candidate_options
@click.option("--counts", is_flag=True, help="Show how often each word occurred.")
@json_option
@pass_vectors
def similar(
    vectors: Vectors,
    words: tuple[str, ...],
    negative: tuple[str, ...],
    from_vector: str | None,
    counts: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """List the words nearest to one or more words.

    The score is the cosine with the sum of the words, each scaled to length 1. A file of several vectors is answered
    as by `query`, with each vector's index from 0. After `train --bootstrap`, a third column has the stability: the
    fraction of the bootstrap models in which the word is also listed.

    \b
    Examples:
      w2v similar 科学
      w2v similar apple --not fruit -n 20 --min-count 50
      w2v vector --text article.txt | w2v similar --from-vector -
    """
    query_vectors = [] if from_vector is None else list(read_vectors(from_vector, vectors.dim))
    if not words and not query_vectors:
        raise click.UsageError("Give a word, or --from-vector.")
    if len(query_vectors) > 1:
        if words or negative or counts:
            raise click.UsageError("Words, --not and --counts cannot be combined with a file of several vectors.")
        ResultPrinter(as_json).print_results(range(len(query_vectors)), vectors.query_many(query_vectors, **options))
        return
    matches = vectors.similar([*words, *query_vectors], negative, **options)
    if not counts:
        _print_matches(matches, as_json)
        return
    items = [match._asdict() | {"count": int(vectors.counts[vectors.index(match.word)])} for match in matches]
    print_result([list(item.values()) for item in items], items, as_json)


@click.command()
@click.argument("a", type=WORD)
@click.argument("b", type=WORD)
@click.argument("c", type=WORD)
@click.option("--method", type=click.Choice(ANALOGY_METHODS), default="add", help="3CosAdd or 3CosMul.  [default: add]")
@count_option
@json_option
@pass_vectors
def analogy(vectors: Vectors, a: str, b: str, c: str, method: str, n: int, as_json: bool) -> None:
    """A is to B as C is to what?

    \b
    Example:
      w2v analogy man king woman
    """
    _print_matches(vectors.analogy(a, b, c, n, method), as_json)


@click.command()
@click.argument("a", type=WORD)
@click.argument("b", type=WORD)
@json_option
@pass_vectors
def similarity(vectors: Vectors, a: str, b: str, as_json: bool) -> None:
    """Print the cosine of two words, from -1 to 1.

    After `train --bootstrap`, its 95% interval follows.

    \b
    Example:
      w2v similarity 科学 技术
    """
    score = vectors.similarity(a, b)
    values = {"score": score, **getattr(score, "__dict__", {})}  # an `Estimate` adds `low` and `high`
    print_result(
        [list(values.values())], {"a": a, "b": b, **values, **describe_unknown_words([a, b], vectors)}, as_json
    )


@click.command()
@words_argument
@json_option
@pass_vectors
def outlier(vectors: Vectors, words: tuple[str, ...], as_json: bool) -> None:
    """Pick the word that does not belong, of three or more.

    \b
    Example:
      w2v outlier breakfast lunch dinner piano
    """
    match = vectors.outlier(words)
    print_result([[match.word]], match._asdict() | describe_unknown_words([match.word], vectors), as_json)


@click.command()
@words_argument
@next_option
@count_option
@candidate_options
@json_option
@pass_vectors
def predict(vectors: Vectors, words: tuple[str, ...], is_next: bool, as_json: bool, **options: Any) -> None:
    """List the words likeliest among these, or after them.

    The score is a probability over the whole vocabulary. Both tables are used, whatever --vectors says. With --next,
    the latest items count most, and those of the history are left out.

    \b
    Examples:
      w2v predict the capital of france
      w2v predict --next tent stove lantern
    """
    # The shell has removed any quotes, so arguments that are known ids count as quoted.
    known_indices = {index for index, word in enumerate(words) if word in vectors}
    if len(known_indices) < len(words):
        create_context_parser(vectors, is_next).validate_items(words, known_indices)
    _print_matches(vectors.predict(words, next=is_next, **options), as_json)


def _print_matches(matches: list[Match], as_json: bool) -> None:
    items = [match._asdict() for match in matches]
    print_result([list(item.values()) for item in items], items, as_json)
