"""Detect a file that is being read as plain text but holds JSON or a table, and name the options that read it."""

import re
from statistics import median

from w2vcli.errors import W2VError
from w2vcli.io.tables import DELIMITERS, WHITESPACE
from w2vcli.io.tables.header import NUMERIC_CELL
from w2vcli.io.tables.splitting import split_line
from w2vcli.messages import MessageLike, Option
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.statistics import ReadStatistics

_STRING = rb'"(?:[^"\\\n]|\\.)*"'
_JSON = re.compile(rb'[\s\[]*\{\s*%b\s*:|\s*\[[\s\[]*%b\s*(?:,\s*["\d]|\]\s*?[,\n])' % (_STRING, _STRING))
_SAMPLE_BYTES, _SAMPLE_LINES, _MIN_LINES = 20_000, 200, 3
_MIN_AMBIGUOUS_ROWS, _MIN_TEXT_BYTES = 20, 12
_TIME_OR_WEIGHT = re.compile(r"\d{9,13}|.*\d[-:/.]\d.*")
_AS_TEXT = Option("format", "text")
_EDGES = t"a graph's edges ({Option('format', 'edges')})"
_WEIGHTED_EDGES = t"a graph's edges ({Option('format', 'edges')} {Option('weights', True)})"
_EVENTS = (
    t"a table of events ({Option('field', 'ITEM')} {Option('group_by', 'USER')} {Option('order_by', 'TIME')}, "
    t"with the columns' names or numbers)"
)


def check_is_text(start: bytes, name: str, options: ReaderOptions, statistics: ReadStatistics) -> None:
    """Raise W2VError if `start`, the first lines of the file `name`, are JSON or a table rather than sentences."""
    if _JSON.match(start[:_SAMPLE_BYTES]):
        raise W2VError(
            f"{name} looks like JSON.", t"Pass {Option('format', 'jsonl')} if it is, or {_AS_TEXT} if it is plain text."
        )
    if not options.is_for_training or options.paragraphs or "format" in statistics.notes:
        return
    lines = start[:_SAMPLE_BYTES].decode(errors="ignore").split("\n", _SAMPLE_LINES)[:-1]
    lines = [line.strip() for line in lines if line.strip() and not line.startswith(("#", "%"))]
    description: MessageLike = ""
    is_certain = False
    for delimiter in (*DELIMITERS, WHITESPACE, "::") if len(lines) >= _MIN_LINES else ():
        if delimiter in lines[-1] and (width := len(split_line(lines[0], delimiter))) > 1:
            rows = [split_line(line, delimiter) for line in lines]
            if all(len(row) == width for row in rows):
                description, is_certain = _classify_table(rows, delimiter)
                break
    if is_certain and not statistics.has_read_text:  # one table among the files of a text corpus does not stop it
        raise W2VError(t"{name} looks like {description}.", t"Pass those options, or {_AS_TEXT} if it is plain text.")
    statistics.has_read_text = True
    if description:
        statistics.notes["format"] = t"{name} was read as plain text, but it looks like {description}."


def _classify_table(rows: list[list[str]], delimiter: str) -> tuple[MessageLike, bool]:
    """Return a description of the table that `rows` of equal width form, if any, and whether they cannot be text."""
    columns = list(zip(*rows[1:], strict=True))  # below any header
    named = [column for column in columns if not all(map(NUMERIC_CELL.fullmatch, column))]
    if delimiter == "\t" and (text_index := _find_labelled_text(columns)) is not None:
        return t"a table of texts and labels ({Option('format', 'tsv')} {Option('field', str(text_index + 1))})", True
    max_word_count = max((median(len(cell.split()) for cell in column) for column in named), default=0)
    if max_word_count > (3 if len(columns) > 2 else 1) or any(median(map(len, column)) > 70 for column in named):
        return "", False  # prose
    # Short sentences or token lists of one length recur. The rows of an edge list or a log are nearly all distinct.
    are_distinct = len(set(map(tuple, rows))) >= max(_MIN_AMBIGUOUS_ROWS, 0.9 * len(rows))
    if len(columns) == 2:
        return _EDGES if not named or len(rows) >= _MIN_AMBIGUOUS_ROWS else "", not named or are_distinct
    if len(named) == len(columns) or (delimiter == WHITESPACE and len(columns) > 4):
        return "", False
    has_header = not any(map(NUMERIC_CELL.fullmatch, rows[0]))
    has_times = 0 < sum(bool(_TIME_OR_WEIGHT.fullmatch(column[-1])) for column in columns) < len(columns)
    description = t"{_EVENTS} or {_WEIGHTED_EDGES}" if len(columns) == 3 else _EVENTS
    return description, has_header or has_times or are_distinct or delimiter not in " \t"


def _find_labelled_text(columns: list[tuple[str, ...]]) -> int | None:
    """Return the index of the texts in two `columns`, if the other holds numbers or a few recurring labels."""
    are_texts = [
        median(len(cell.encode()) * (" " in cell or not cell.isascii()) for cell in column) >= _MIN_TEXT_BYTES
        for column in columns
    ]
    if len(columns) != 2 or sum(are_texts) != 1:
        return None
    labels = columns[are_texts.index(False)]
    are_labels = all(map(NUMERIC_CELL.fullmatch, labels)) or 2 * len(set(labels)) <= len(labels)
    return are_texts.index(True) if are_labels else None
