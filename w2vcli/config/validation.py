"""Validate the arguments that Python callers pass to `Vectors`."""

import csv
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from w2vcli.errors import UsageError
from w2vcli.messages import Option


def is_single_word(words: object) -> bool:
    """Return whether `words` is one word rather than a collection."""
    return isinstance(words, str | bytes) or not isinstance(words, Iterable)


def to_word_list(words: Any, minimum: int = 1) -> list[Any]:
    """Return one word or vector, or several, as a list. Integers are words, and a sequence of floats is one vector.

    Raises:
        UsageError: There are fewer than `minimum` items.
    """
    if minimum <= 1 and type(words) is str:  # a loop of queries spends microseconds on the tests below
        return [words]
    if not minimum and type(words) is tuple and not words:
        return []
    items = [words] if is_single_word(words) else list(words)
    if len(items) < minimum:
        raise UsageError(f"Expected at least {minimum} word{'s' * (minimum > 1)}, but got {len(items)}.")
    return [np.array(items)] if items and all(isinstance(item, float | np.floating) for item in items) else items


def validate_count(count: int, name: str = "n", minimum: int = 1) -> int:
    """Return `count`, the value of the option `name`, as an int. Raises UsageError unless it is at least `minimum`."""
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < minimum:
        raise UsageError(t"{Option(name)} must be a whole number of at least {minimum}, not {count!r}.")
    return int(count)


def validate_optional_count(count: int | None, name: str = "n", minimum: int = 1) -> int | None:
    return None if count is None else validate_count(count, name, minimum)


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(t"{Option(name)} must be one of {', '.join(choices)}, not {value!r}.")


def parse_column_names(keep_columns: str | Iterable[str] | None) -> list[str] | None:
    """Return the distinct names in `keep_columns`: a list of names, or one string of them in CSV syntax."""
    if keep_columns is None:
        return None
    if isinstance(keep_columns, str):
        names = next(csv.reader([" ".join(keep_columns.splitlines())], skipinitialspace=True)) or [""]
    else:
        names = to_word_list(keep_columns, minimum=0)
    if not all(isinstance(name, str) and name for name in names):
        raise UsageError(t"{Option('keep_columns')} must be column names, such as id,date, not {keep_columns!r}.")
    return list(dict.fromkeys(names))
