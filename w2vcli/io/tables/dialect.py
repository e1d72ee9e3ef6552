"""Choose a table's delimiter. DuckDB's sniffer decides between candidates that the sample does not rule out.

Starting DuckDB takes longer than reading a small file, so it is imported only then.
"""

import re
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from w2vcli.errors import W2VError
from w2vcli.io.tables.header import MAX_TITLE_ROWS, NUMERIC_CELL, find_named_header, get_regularity
from w2vcli.io.tables.schema import NO_DELIMITER, WHITESPACE, Row, TableSchema
from w2vcli.messages import Option

_MIN_RELATIVE_COVERAGE = 0.7  # rows that a plausible delimiter splits, relative to the best candidate
_DECIMAL_COMMA_ROW = re.compile(r"\d+\s+\d+\s+[\d,]+")


def detect_delimiter(samples: dict[str, list[Row]], lines: list[str], name: str, schema: TableSchema) -> str:
    """Return the delimiter of the table `name`.

    Args:
        samples: The first rows, as split by each candidate delimiter, in order of precedence.
        lines: The lines that they were split from, starting at line 1.

    Raises:
        W2VError: Several delimiters fit the sample equally well.
    """
    if quoted_lines := {  # under the wrong delimiter, each line of a multi-line cell would count as a row
        row.line_number + offset for rows in samples.values() for row in rows for offset in range(1, row.line_count)
    }:
        samples = {key: [row for row in rows if row.line_number not in quoted_lines] for key, rows in samples.items()}
    if schema.has_named_columns:
        indices = {delimiter: find_named_header(rows, schema, name) for delimiter, rows in samples.items()}
        ranks = {key: _rank_header(samples[key], index) for key, index in indices.items() if index is not None}
        if ranks:
            return max(ranks, key=ranks.__getitem__)
    default = next(iter(samples))
    if schema.is_ragged:  # a delimiter between quotes, as in `ann "Lima, Peru"`, does not count
        samples = {key: [row for row in rows if not _splits_quotation(row)] for key, rows in samples.items()}
    else:
        samples = {delimiter: rows for delimiter, rows in samples.items() if _has_columns(rows)}
    column_numbers = [] if schema.has_named_columns else [int(str(column)) for column in schema.columns]
    min_width = max(2, schema.min_column_count, *column_numbers)
    plausible = _find_plausible(samples, min_width) or _find_plausible(samples, 2)
    if not plausible:
        return default
    if schema.min_column_count == 1:  # single-cell rows are normal, and their spaces do not count against a delimiter
        plausible = _find_plausible({key: samples[key] for key in samples if key != WHITESPACE}, 2) or plausible
    if WHITESPACE in plausible and _is_whitespace_delimited(samples, lines, plausible[0]):
        return WHITESPACE
    candidates = [key for key in plausible if len(key) == 1 and key not in (WHITESPACE, NO_DELIMITER)] or plausible[:1]
    if len(candidates) == 1 or schema.has_named_columns:  # a missing column is the more useful error
        return candidates[0]
    widths = {key: Counter(len(row.cells) for row in samples[key]) for key in candidates}
    uniform = [key for key in candidates if len(widths[key]) == 1]
    uniform = [key for key in uniform if schema.is_ragged or _has_numeric_column(samples[key])] or uniform
    if len(uniform) == 1 or (uniform and schema.is_ragged):
        return uniform[0]
    sniffed = _sniff_delimiter([lines[row.line_number - 1] for row in samples[candidates[0]]])
    if sniffed in (uniform or candidates) and sum(widths[key] == widths[sniffed] for key in candidates) == 1:
        return sniffed
    choices = " or ".join(map(repr, candidates))
    raise W2VError(
        f"The delimiter of {name} is ambiguous: it could be {choices}.", t"Specify it with {Option('delimiter')}."
    )


def _rank_header(rows: list[Row], index: int) -> tuple[bool, bool, int, float]:
    regularity = get_regularity(rows, index)
    return regularity > 0.5 and index + 1 < len(rows), len(rows[index].cells) > 1, -rows[index].line_number, regularity


def _splits_quotation(row: Row) -> bool:
    return sum(cell.count('"') % 2 for cell in row.cells) == 2


def _has_columns(rows: list[Row]) -> bool:
    """Return whether most rows below one of the first `rows` have its width, which is at least 2."""
    indices = range(min(MAX_TITLE_ROWS, max(len(rows) - 1, min(len(rows), 1))))
    return any(len(rows[index].cells) > 1 and get_regularity(rows, index) > 0.5 for index in indices)


def _has_numeric_column(rows: list[Row]) -> bool:
    return any(all(map(NUMERIC_CELL.fullmatch, column)) for column in zip(*(row.cells for row in rows), strict=True))


def _find_plausible(samples: dict[str, list[Row]], min_width: int) -> list[str]:
    counts = {
        delimiter: sum(len(row.cells) >= min_width or delimiter == NO_DELIMITER for row in rows)
        for delimiter, rows in samples.items()
    }
    threshold = max(1, _MIN_RELATIVE_COVERAGE * max(counts.values(), default=0))
    return [delimiter for delimiter, count in counts.items() if count >= threshold]


def _is_whitespace_delimited(samples: dict[str, list[Row]], lines: list[str], delimiter: str) -> bool:
    """Return whether `delimiter` is a tab that only some rows use, or a comma that is only a decimal mark."""
    rows = samples[WHITESPACE]
    if delimiter == "\t":
        return len({len(row.cells) for row in rows}) == 1 and any(len(row.cells) == 1 for row in samples["\t"])
    return len(rows) > 1 and all(_DECIMAL_COMMA_ROW.fullmatch(lines[row.line_number - 1]) for row in rows[1:])


def _sniff_delimiter(lines: list[str]) -> str:
    """Return the delimiter that DuckDB detects in `lines`, or an empty string if it detects none."""
    from tempfile import TemporaryDirectory

    import duckdb

    query = """SELECT Delimiter FROM sniff_csv(
        ?, all_varchar = true, quote = '"', escape = '"', comment = '', strict_mode = false, null_padding = true)"""
    config: dict = {"threads": 1, "autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with TemporaryDirectory() as directory, closing(duckdb.connect(config=config)) as connection:
        (path := Path(directory, "sample.csv")).write_text("\n".join(lines) + "\n", "utf-8")
        with suppress(duckdb.Error):
            return connection.execute(query, [str(path)]).fetchall()[0][0]
    return ""
