"""Read test sets of word pairs, analogies or outliers, in the layouts in which they are published."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from w2vcli.errors import W2VError
from w2vcli.io.input_files import normalize_cells, read_small_table
from w2vcli.io.tables import DELIMITERS, WHITESPACE, Row, Table, TableOptions, TableSchema
from w2vcli.io.tables.splitting import split_line
from w2vcli.messages import Option

_SAMPLE_ROW_COUNT = 200
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_SCORE_NAME = re.compile("sim|score|mean|human|rating|gold|average|avg|分|相似", re.IGNORECASE)
_WORD_NAME = re.compile(r"(word|term|option|词语?)[ _]?[1-9a-d]|words|cluster|target|answer", re.IGNORECASE)
_OUTLIER_NAME = re.compile(r"outliers?|intruders?|odd[ _-]?(one|man|word)([ _-]?out)?", re.IGNORECASE)
_SECTION_NAME = re.compile("type|category|section|relation", re.IGNORECASE)
_TAG_OR_SENTENCE = re.compile(r"[a-zA-Z]|(?i:noun|verb|adj|adv)|(\S+\s+){4}.*")
_PART_OF_SPEECH_SUFFIX = re.compile("-[nvj]$")
OUTLIER_HEADER = "word1 word2 word3 outlier"

type Sections = dict[str, list[list[str]]]
"""The questions of each section, by name. Questions before any section heading have the name ""."""


@dataclass(frozen=True)
class Pairs:
    words: list[tuple[str, str]]
    scores: list[float]


@dataclass(frozen=True)
class Analogies:
    """Each question is `[a, b, c, d]`, for "a is to b as c is to d"."""

    sections: Sections


@dataclass(frozen=True)
class Outliers:
    """Each question is a group of related words, followed by the outlier."""

    sections: Sections


TestSet = Pairs | Analogies | Outliers


def read_test_set(path: Path, options: TableOptions | None = None) -> TestSet:
    """Return the test set at `path`. Its header, or else its content, determines its type.

    Raises:
        W2VError: The file is not a test set, or one of its rows is malformed.
    """
    parser = _TestSetParser(path, options or TableOptions())
    if parser.rows:
        if parser.find_named_columns(_OUTLIER_NAME):
            return parser.parse_outliers()
        if len(parser.find_named_columns(_WORD_NAME)) < 4 and not parser.section_headings and parser.has_scores():
            return parser.parse_pairs()
        if parser.has_repeated_answers():
            return parser.parse_outliers()
        if analogies := parser.parse_analogies():
            return analogies
    raise W2VError(
        f"{path} is not a test set.",
        t"Each row must be `word word score`, the four words of an analogy, or words and an outlier below a header "
        t"such as `{OUTLIER_HEADER}`. For an unusual separator, pass {Option('delimiter')}. For a corpus, use "
        t"`w2v eval --labels COLUMN` or `w2v eval --next`.",
    )


class _TestSetParser:
    """Assigns roles to the columns of a test set. `rows` excludes the header, comments and any row number column."""

    def __init__(self, path: Path, options: TableOptions) -> None:
        schema = TableSchema(
            is_ragged=True,
            delimiters=(*DELIMITERS, WHITESPACE),
            min_column_count=3,
            comment_pattern=r'\s*(?:#|"?:)',
            is_header=lambda cells, _: _has_word_column_names(cells),
        )
        table, rows = read_small_table(path, schema, options)
        self._path, self.rows = path, [row for row in rows if row.cells != table.header]  # concatenated files repeat it
        self.section_headings = {
            line_number: line.strip(': \t,;"')
            for line_number, line in table.comments.items()
            if not line.lstrip().startswith("#")
        }
        self._width = Counter(len(row.cells) for row in self.rows).most_common(1)[0][0] if self.rows else 0
        self._header = table.header if len(table.header) >= self._width else []
        if self.rows and not self._header and options.header is not False:
            self._header = self._find_commented_header(table)
        if self._has_row_numbers():
            self.rows = [Row(row.line_number, row.cells[1:]) for row in self.rows if any(row.cells[1:])]
            self._header, self._width = self._header[1:], self._width - 1

    def find_named_columns(self, pattern: re.Pattern[str]) -> list[int]:
        return [column for column, name in enumerate(self._header) if pattern.fullmatch(name)]

    def _find_word_columns(self) -> list[int]:
        """Return the columns named as words, in the order of their names: word1, word2 and so on, then the answer."""
        names = {column: self._header[column].casefold() for column in self.find_named_columns(_WORD_NAME)}
        return sorted(names, key=lambda column: (names[column] in ("target", "answer"), names[column][-1]))

    def has_scores(self) -> bool:
        numeric_columns = self._find_matching_columns(_NUMBER.fullmatch)
        return self._width >= 3 and bool(numeric_columns) and (numeric_columns != [0] or self._width == 3)

    def has_repeated_answers(self) -> bool:
        """Return whether every row is like `lunch piano dinner piano`. An analogy's answer is never in its question."""
        return self._width >= 4 and all(row.cells[-1] in row.cells[:-1] for row in self.rows)

    def parse_pairs(self) -> Pairs:
        numeric_columns = self._find_matching_columns(_NUMBER.fullmatch)
        first, second = self._find_pair_columns(numeric_columns)
        candidates = sorted(set(numeric_columns) - {first, second}, key=lambda column: (column < second, column))
        named = [column for column in candidates if self._header and _SCORE_NAME.search(self._header[column])]
        score_column = (named or candidates or [self._width])[0]
        # Without a header, rows of another width above the first score are captions.
        start = next((row.line_number for row in self.rows if _NUMBER.fullmatch(row.get_cell(score_column))), 0)
        rows = [row for row in self.rows if row.line_number >= start or self._header or len(row.cells) == self._width]
        for row in rows:
            is_valid = row.get_cell(first) and row.get_cell(second) and _NUMBER.fullmatch(row.get_cell(score_column))
            self._validate_row(row, is_valid, "two words and a score")
        pairs = [(row.cells[first], row.cells[second]) for row in rows]
        if all(_PART_OF_SPEECH_SUFFIX.search(word) for pair in pairs for word in pair):  # MEN's lemma form: sun-n
            pairs = [(left[:-2], right[:-2]) for left, right in pairs]
        return Pairs(pairs, [float(row.cells[score_column].replace(",", ".")) for row in rows])

    def parse_analogies(self) -> Analogies | None:
        """Return the analogies, or None unless there are exactly four word columns."""
        section_column, word_columns = self._find_section_column(), self._find_word_columns()
        if len(word_columns) != 4:
            word_columns = [column for column in range(self._width) if column != section_column]
        if len(word_columns) != 4 or self._find_matching_columns(_is_list_literal):
            return None
        questions = [[row.get_cell(column) for column in word_columns] for row in self.rows]
        max_width = max(self._width, len(self._header))
        for row, question in zip(self.rows, questions, strict=True):
            self._validate_row(row, all(question) and len(row.cells) <= max_width, "four words")
        return Analogies(self._group_by_section(section_column, [[question] for question in questions]))

    def parse_outliers(self) -> Outliers:
        """Return one question per outlier. A cell may be a list literal, as pandas writes one."""
        section_column = next(iter(self.find_named_columns(_SECTION_NAME)), None)
        outlier_column = next(iter(self.find_named_columns(_OUTLIER_NAME)), -1)
        word_columns, questions_by_row = self.find_named_columns(_WORD_NAME), []
        for row in self.rows:
            columns = word_columns or [column for column in range(len(row.cells)) if column != section_column]
            outliers = _parse_words(row.get_cell(outlier_column))
            group = [word for column in columns for word in _parse_words(row.get_cell(column)) if word not in outliers]
            self._validate_row(row, outliers and len(group) >= 2, "two or more words and an outlier")
            questions_by_row.append([[*group, outlier] for outlier in outliers])
        return Outliers(self._group_by_section(section_column, questions_by_row))

    def _find_commented_header(self, table: Table) -> list[str]:
        """Return the column names in the last comment above the rows that has any, as in `# Word 1,Word 2,Human`."""
        has_scores = self.has_scores()
        for line_number in sorted(number for number in table.comments if number < self.rows[0].line_number)[::-1]:
            cells = normalize_cells(split_line(table.comments[line_number].lstrip("# "), table.delimiter))
            has_score_name = has_scores and any(map(_SCORE_NAME.search, cells))
            if len(cells) == self._width and (has_score_name or _has_word_column_names(cells)):
                return cells
        return []

    def _has_row_numbers(self) -> bool:
        """Return whether column 0 numbers the rows. Integers may also be words, such as item ids."""
        if self._width < 4 or 0 in self.find_named_columns(_WORD_NAME):
            return False
        if 0 not in self._find_matching_columns(str.isdecimal):
            return False
        cells = [row.get_cell(0) for row in self.rows[:_SAMPLE_ROW_COUNT]]
        is_consecutive = any(cells == list(map(str, range(start, start + len(cells)))) for start in (0, 1))
        has_numeric_words = self._find_matching_columns(_NUMBER.fullmatch)[:3] == [0, 1, 2]
        return is_consecutive or self._header[:1] == [""] or not has_numeric_words

    def _find_pair_columns(self, numeric_columns: list[int]) -> Sequence[int]:
        if len(columns := self._find_word_columns()) == 2:
            return columns
        columns = [column for column in range(self._width) if column not in numeric_columns]
        if len(columns) < 2:
            return 0, 1
        end = next((column for column in numeric_columns if column > columns[1]), self._width)
        columns = [column for column in columns if column < end]
        if len(columns) > 2:
            columns = sorted(set(columns) - set(self._find_matching_columns(_TAG_OR_SENTENCE.fullmatch)))
        if len(columns) != 2:
            raise W2VError(
                f"{self._path} has several columns of words.", "Name the two to compare word1 and word2 in a header."
            )
        return columns

    def _find_section_column(self) -> int | None:
        """Without a header, it is the first or last of five columns, if that has the fewest distinct values."""
        if self._header or self._width != 5:
            return next(iter(self.find_named_columns(_SECTION_NAME)), None)
        distinct_counts = [len({row.get_cell(column) for row in self.rows}) for column in range(5)]
        return next((column for column in (0, 4) if distinct_counts[column] < sorted(distinct_counts)[1]), None)

    def _group_by_section(self, section_column: int | None, questions_by_row: list[list[list[str]]]) -> Sections:
        """Group by the value in `section_column`, or else by the preceding section heading."""
        sections: Sections = {}
        heading, heading_line_numbers = "", sorted(self.section_headings, reverse=True)
        for row, questions in zip(self.rows, questions_by_row, strict=True):
            while heading_line_numbers and heading_line_numbers[-1] < row.line_number:
                heading = self.section_headings[heading_line_numbers.pop()]
            name = heading if section_column is None else row.get_cell(section_column)
            sections.setdefault(name, []).extend(questions)
        return sections

    def _find_matching_columns(self, predicate: Callable[[str], object]) -> list[int]:
        """Return the columns in which at least half of the cells satisfy `predicate`, in an evenly spaced sample."""
        rows = self.rows[:: len(self.rows) // _SAMPLE_ROW_COUNT + 1]
        counts = Counter(
            column for row in rows for column, cell in enumerate(row.cells[: self._width]) if predicate(cell)
        )
        return sorted(column for column, count in counts.items() if 2 * count >= len(rows))

    def _validate_row(self, row: Row, is_valid: object, expected: str) -> None:
        if not is_valid:
            may_be_header = row is self.rows[0] and not self._header
            header_hint = t" If it is a header, pass {Option('header', True)}." if may_be_header else ""
            raise W2VError(
                f"Line {row.line_number} of {self._path} is not {expected}.",
                t"Fix it, or comment it out with #.{header_hint}",
            )


def _has_word_column_names(cells: list[str]) -> bool:
    if any(map(_NUMBER.fullmatch, cells[:3])):
        return False
    return sum(bool(_WORD_NAME.fullmatch(cell)) for cell in cells) >= 2 or any(map(_OUTLIER_NAME.fullmatch, cells))


def _is_list_literal(cell: str) -> bool:
    return cell.startswith(("['", '["')) and cell.endswith("]")


def _parse_words(cell: str) -> list[str]:
    """Return the non-empty words of a list literal, or `cell` as one word. A malformed literal has none."""
    try:
        return [str(word) for word in (ast.literal_eval(cell) if _is_list_literal(cell) else [cell]) if word]
    except ValueError, SyntaxError, TypeError:
        return []
