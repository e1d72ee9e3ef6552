"""Read word lists: stop words, user dictionaries and candidate words. The table reader detects their layout."""

import ast
import io
import json
import re
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import BinaryIO, NamedTuple

from w2vcli.errors import W2VError
from w2vcli.io.compression import open_decompressed
from w2vcli.io.lines import read_utf8_chunks
from w2vcli.io.tables import NO_DELIMITER, Row, TableFile, TableOptions, TableSchema
from w2vcli.messages import Option

_LAYOUT_HINT = "Put one entry on each line, or write a JSON array of strings."
_SEPARATORS = ",，、;；"
_MAX_WORDS_PER_ENTRY = 5  # if the median line has more words, each word is an entry
_JSON_START = re.compile(r"""\s*(?:[\[{]\s*(?:"[^"\n]+"|'[^'\n]+')|\[\]\s*$)""")
_WORD_COLUMN_NAME = re.compile("(?i)(?:stop[ _]?)?words?|term|token|item|entry|停用词|词[语汇条]?")
_WORD_BEFORE_SEPARATOR = re.compile(rf"""[^\W\d]["']?\s?[{_SEPARATORS}]""")
_SNOWBALL_COMMENT = re.compile(r"\s\|.*|^\| .*")
# An entry of a jieba dictionary may be followed by a frequency, a part-of-speech tag, or both.
_FREQUENCY_AND_TAG = re.compile(r" \d+(?: [a-z]+| [A-Z]{2,4})?$")
_NOUN_OR_VERB_TAG = re.compile(r" (?:n[rstzw]?|nrt|nrfg|vn?|eng|N[RSTZW])$")
_ANY_TAG = re.compile(r"(?: \d+ [A-Za-z]+| [a-z]{1,4})$")


class _ParsedList(NamedTuple):
    """`rows` are split at `delimiter`. `word_column` is None unless a header or a column of counts identifies it."""

    rows: list[Row]
    delimiter: str
    word_column: int | None


def read_word_list(path: Path, option: str, encoding: str | None = None) -> list[str]:
    """Return the entries of a file of stop words, or of a user dictionary if `option` is "user_dict".

    The file has an entry on each line or between commas, or is a JSON array, or a table with a column of words.

    Args:
        path: The file, which may be compressed or a workbook.
        option: The keyword of the option that named the file.
        encoding: The corpus's encoding. It applies only if the file is not valid UTF-8.

    Raises:
        W2VError: The file cannot be read, or its layout is ambiguous.
    """
    try:
        with path.open("rb") as stream:
            file = _WordListFile(open_decompressed(stream, str(path)), str(path), encoding)
    except OSError as error:
        raise W2VError(t"Cannot read the {Option(option)} file {path}: {error.strerror}.", "Check the path.") from error
    if _JSON_START.match(file.text):
        return _parse_string_array(file.text, file.name)
    rows, delimiter, word_column = file.parse_rows()
    if word_column is not None:
        return [row.get_cell(word_column) for row in rows]
    lines = [delimiter.join(row.cells) for row in rows]
    if delimiter != "\t" and 2 * sum(map(bool, map(_WORD_BEFORE_SEPARATOR.search, lines))) > len(lines):
        return [entry for row in rows for cell in row.cells for entry in _split_cell(cell, delimiter)]
    if option == "user_dict":
        return list(map(_strip_jieba_columns, lines))
    return _split_stopword_lines(lines, file.name)


def read_entries(stream: BinaryIO, name: str, encoding: str | None = None) -> list[str]:
    """Return the entries of the decompressed `stream` as written: whole lines, or a table's column of words.

    Unlike `read_word_list`, this never splits a line into several entries, since an id may contain spaces or commas.

    Raises:
        W2VError: The input, called `name` in messages, is neither text in UTF-8 or `encoding`, nor a workbook.
    """
    file = _WordListFile(stream, name, encoding)
    if _JSON_START.match(file.text):
        with suppress(W2VError):
            return _parse_string_array(file.text, name)
    rows, delimiter, word_column = file.parse_rows()
    if not file.text or (word_column is not None and (word_column or delimiter != "\t")):
        return list(filter(None, (row.get_cell(word_column or 0) for row in rows)))
    # The table reader strips cells and quotes, but in a vocabulary a space or a quotation mark can be a word.
    first_index = rows[0].line_number - 1 if rows and word_column is not None and file.has_header else 0
    lines = (line for line in file.text.split("\n")[first_index:] if line.strip())
    return [line.lstrip("\t").partition("\t")[0] if "\t" in line else line.strip(" ") for line in lines]


class _WordListFile:
    """A word list in memory. `text` is its decoded content, and is empty for a workbook."""

    def __init__(self, stream: BinaryIO, name: str, encoding: str | None) -> None:
        self.name, self._data, self._encoding = name, stream.read(), encoding
        with suppress(UnicodeError):  # `encoding` describes the corpus, and its word lists are often UTF-8
            self._encoding = encoding if "\0" in self._data.decode() else None
        self.text, self.has_header = "", False
        if self._open_table(None).sample_lines:
            chunks = read_utf8_chunks(io.BytesIO(self._data), name, self._encoding)
            self.text = b"".join(chunks).decode(errors="replace").replace("\ufeff", "")

    def parse_rows(self) -> _ParsedList:
        schema = TableSchema(is_ragged=True, delimiters=("\t", *_SEPARATORS, NO_DELIMITER), is_header=_is_header)
        try:
            table = self._open_table(None).parse(schema)
            if table.width < 2:  # in a single column, `the` above `1` and `2` is not a header
                table = self._open_table(False).parse(schema)
        except W2VError as error:
            if error.option in ("delimiter", "sheet"):  # those options apply to the corpus
                raise W2VError(error.cause, "Save the list as text, with one entry on each line.") from None
            raise
        rows, self.has_header = list(table.iter_rows()), bool(table.header)
        if table.header:
            indices = (index for index, cell in enumerate(table.header) if _WORD_COLUMN_NAME.fullmatch(cell))
            return _ParsedList(rows, table.delimiter, next(indices, 0))
        has_counts = len(rows) > 1 and all(row.get_cell(1).isdecimal() for row in rows)
        has_words = not all(row.cells[0].isdecimal() for row in rows)
        return _ParsedList(rows, table.delimiter, 0 if has_counts and has_words else None)

    def _open_table(self, has_header: bool | None) -> TableFile:
        return TableFile(io.BytesIO(self._data), self.name, TableOptions(header=has_header, encoding=self._encoding))


def _is_header(cells: list[str], rows_below: list[list[str]]) -> bool:
    is_rectangular = {len(row) for row in rows_below} == {len(cells)}
    return is_rectangular and len(cells) <= _MAX_WORDS_PER_ENTRY and any(map(_WORD_COLUMN_NAME.fullmatch, cells))


def _parse_string_array(text: str, name: str) -> list[str]:
    for parse in json.loads, ast.literal_eval:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(words := parse(text.strip()), list | set) and all(isinstance(word, str) for word in words):
                return list(words)
    raise W2VError(f"{name} starts like JSON, but is not an array of strings.", _LAYOUT_HINT)


def _split_cell(cell: str, delimiter: str) -> list[str]:
    """Split `cell` at the separators other than `delimiter`, as typed lists mix them, and remove single quotes."""
    entries = re.split(f"[{_SEPARATORS.replace(delimiter, '')}]", cell)
    return [re.sub("^'(.+)'$", r"\1", entry.strip()) for entry in entries]


def _split_stopword_lines(lines: list[str], name: str) -> list[str]:
    lines = [_SNOWBALL_COMMENT.sub("", line) for line in lines]
    word_count = median(len(line.split()) for line in lines) if lines else 0
    if word_count > _MAX_WORDS_PER_ENTRY:
        return " ".join(lines).split()
    if len(lines) == 1 and word_count > 2:
        raise W2VError(f"The only line of {name} could be one entry or {word_count}.", _LAYOUT_HINT)
    return lines[0].split("\t") if len(lines) == 1 else [line.partition("\t")[0] for line in lines]


def _strip_jieba_columns(line: str) -> str:
    """Return `New York` for `New York 5 ns`. In `new york` and `iPhone 15 Pro`, the last word is not a tag."""
    if "\t" in line:
        return line.partition("\t")[0]
    line = " ".join(line.split())
    has_cjk = any(character >= "\u3040" and character.isalpha() for character in line)
    match = _FREQUENCY_AND_TAG.search(line) or (has_cjk and _ANY_TAG.search(line)) or _NOUN_OR_VERB_TAG.search(line)
    return line[: match.start()] if match else line
