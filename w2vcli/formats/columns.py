"""Assign roles to the columns of a vector table, by their names."""

import re
from collections import defaultdict
from collections.abc import Sequence

from w2vcli.formats.vector_file import NUMBER_PATTERN, FormatError, create_missing_words_error
from w2vcli.messages import Option

_WORD_NAMES = "words?|tokens?|terms?|vocab(ulary)?|词语?", r"(\w+_)?ids?|items?|nodes?|keys?|names?"
"""Patterns for the name of the word column, in order of precedence."""
_INDEX_NAME = r"|index|unnamed: 0|__index_level_0__"
_METADATA_NAME = "counts?|freq(uency)?|record"
_VECTOR_NAME = r"vectors?|embeddings?"
_NUMBERED_NAME = re.compile(r"(\D*)(\d{1,9})")
_MIN_UNAMBIGUOUS_DIM = 8
"""A vector of this many consecutive integers is assumed to be a header."""


def is_reserved_name(name: str) -> bool:
    """Return whether a column called `name` holds words, an index or metadata, and so no vector component."""
    return bool(re.fullmatch("|".join([*_WORD_NAMES, _INDEX_NAME, _METADATA_NAME]), name, re.IGNORECASE))


def find_numbered_columns(names: Sequence[str]) -> list[int]:
    """Return the indices of the longest series of names that counts from 0 or 1, such as `V1, V2, V3`, or []."""
    numbers: dict[str, dict[int, int]] = defaultdict(dict)
    for index, name in enumerate(names):
        if match := _NUMBERED_NAME.fullmatch(name):
            numbers[match[1]][index] = int(match[2])
    series = [
        sorted(columns, key=columns.__getitem__)
        for prefix, columns in numbers.items()
        if (len(columns) > 1 or prefix == "vector_")
        and any(sorted(columns.values()) == list(range(start, start + len(columns))) for start in (0, 1))
    ]
    return max(series, key=len, default=[])


def has_numbered_header(cells: Sequence[str]) -> bool:
    """Return whether `cells` is a header such as pandas's `,0,1,2`, and cannot be a word with its vector."""
    columns = find_numbered_columns(cells)
    if not columns or columns != sorted(columns):
        return False
    other_cells = [cells[index] for index in sorted(set(range(len(cells))) - set(columns))]
    if any(re.fullmatch(NUMBER_PATTERN, cell) for cell in other_cells):
        return False
    return len(columns) >= _MIN_UNAMBIGUOUS_DIM or not other_cells or any(map(is_reserved_name, other_cells))


def select_word_column(names: Sequence[str], candidates: Sequence[int], field: str | None) -> int:
    """Return the one of `candidates`, which are indices of `names`, that holds the words.

    `field` is its name or 1-based number. Without it, the names decide.

    Raises:
        FormatError: There is no such column, or several could be it.
    """
    listed = ", ".join(repr(names[index][:40]) for index in (candidates or range(len(names)))[:20])
    if field is not None:
        if field in names and (names.index(field) in candidates or not field.isdecimal()):
            return names.index(field)
        if field.isdecimal() and 1 <= int(field) <= len(names):
            return int(field) - 1
        raise FormatError(f"has no column {field!r}.", t"Set {Option('field')} to one of: {listed}.")
    if not (candidates := [index for index in candidates if names[index].casefold() not in ("count", "counts")]):
        raise create_missing_words_error()
    for pattern in *_WORD_NAMES, f"(?!(?:{_INDEX_NAME})$).*", ".*":
        if matches := [index for index in candidates if re.fullmatch(pattern, names[index], re.IGNORECASE | re.DOTALL)]:
            break
    if len(matches) != 1:
        raise FormatError(
            f"has several columns that may hold the words: {listed}.", t"Name one with {Option('field')}."
        )
    return matches[0]


def select_vector_column(names: Sequence[str], candidates: Sequence[int]) -> int:
    """Return the one of `candidates`, which are indices of `names`, that holds the vectors. Raises FormatError."""
    matches = [index for index in candidates if re.fullmatch(_VECTOR_NAME, names[index], re.IGNORECASE)] or candidates
    if len(matches) != 1:
        listed = ", ".join(repr(name[:40]) for name in names[:20])
        raise FormatError(
            f"must have one array of vectors, and has {len(matches)} among {listed}.", "Name it `vector`."
        )
    return matches[0]


def describe_ignored_columns(names: Sequence[str], used_columns: Sequence[int]) -> tuple[str, ...]:
    """Return a warning that lists the columns that are not in `used_columns`, unless they are only an index."""
    unused_names = (names[index] for index in sorted(set(range(len(names))) - set(used_columns)))
    ignored = [name[:40] for name in unused_names if not re.fullmatch(_INDEX_NAME, name, re.IGNORECASE)]
    return (f"Columns ignored: {', '.join(ignored[:20])}.",) if ignored else ()
