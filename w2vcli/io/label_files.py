"""Read files that assign labels to words."""

import re
from pathlib import Path

from w2vcli.errors import W2VError
from w2vcli.io.input_files import read_small_table
from w2vcli.io.tables import DELIMITERS, WHITESPACE, TableOptions, TableSchema
from w2vcli.messages import Option

_LABEL_COLUMN_NAME = re.compile("labels?|class|category|topic|type|group|tags?|类别|分类|标签", re.IGNORECASE)
_WORD_COLUMN_NAME = re.compile("words?|term|token|item|node|词语?", re.IGNORECASE)
_OPEN_QUOTE = re.compile('"[^"]+')


def read_labels(path: Path, options: TableOptions | None = None) -> list[tuple[str, list[str]]]:
    """Return the word and the labels of each row that has labels.

    A row is a word followed by its labels, unless a header names the columns, as in `label,count,word`. A comment
    starts with `#` and a space, so `#hashtag` is a word.

    Raises:
        W2VError: The file is not a table, or has no labels.
    """
    schema = TableSchema(
        is_ragged=True, delimiters=(*DELIMITERS, WHITESPACE), comment_pattern="# ", is_header=_is_header
    )
    table, rows = read_small_table(path, schema, options or TableOptions())
    for row in rows:
        if len(row.cells) > 1 and _OPEN_QUOTE.fullmatch(row.cells[-1]):
            raise W2VError(
                f"{path}, line {row.line_number:,}, ends inside a quoted cell.", "Remove the line break or the quote."
            )
    word_column, label_columns = _find_columns(table.header)
    label_slice = slice(word_column + 1, None)
    if label_columns and (word_column, label_columns[0], len(table.header)) != (0, 1, 2):  # `word,label` may be ragged
        label_slice = slice(label_columns[0], label_columns[0] + 1)
    entries = [
        (row.get_cell(word_column), labels)
        for row in rows
        if row.cells != table.header and (labels := list(filter(None, row.cells[label_slice])))
    ]
    if not entries:
        raise W2VError(
            f"{path} holds no labels.",
            t"Each row must be a word followed by its label. For an unusual separator, pass {Option('delimiter')}.",
        )
    return entries


def _find_columns(header: list[str]) -> tuple[int, list[int]]:
    """Return the index of the word column (0 by default), and the indices of the columns named as labels."""
    word_column = next((index for index, name in enumerate(header) if _WORD_COLUMN_NAME.fullmatch(name)), 0)
    label_columns = [index for index, name in enumerate(header) if _LABEL_COLUMN_NAME.fullmatch(name)]
    return word_column, [index for index in label_columns if index != word_column]


def _is_header(cells: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether `cells` names a label column. A name that recurs in its column is a label value instead."""
    return any(all(row[index : index + 1] != [cells[index]] for row in rows_below) for index in _find_columns(cells)[1])
