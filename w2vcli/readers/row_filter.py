"""Evaluate the conditions of `where` on batches of rows.

The value of a condition decides how cells are compared: as numbers, as times or as text. A cell that cannot be
compared in that way is an error, rather than a row that silently fails to match.
"""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.errors import UsageError, W2VError
from w2vcli.io import compute as pc
from w2vcli.io.arrow import to_bool_array, to_string_array
from w2vcli.io.tables.values import check_not_rounded, make_thousands_pattern, parse_numbers
from w2vcli.messages import MessageLike, Option
from w2vcli.readers.conditions import Condition
from w2vcli.readers.fields import cast_to_strings, is_list
from w2vcli.readers.metadata import Column, list_values, to_object_array
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import ColumnBatch
from w2vcli.readers.statistics import ReadStatistics

type Signs = NDArray[np.float64]
"""For each cell: -1, 0 or 1 if it is less than, equal to or greater than the value, and NaN if it has no order."""

_WHERE = Option("where")
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MISSING_VALUES = to_string_array(
    ["", "NULL", "null", r"\N", "NA", "N/A", "n/a", "<NA>", "#N/A", "NaN", "nan", "NaT", "None"]
)
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?"
_LEADING_ZERO = r"^0\d"
_FORMATTED_NUMBER = r"^[-+]?[$€£¥￥]?(?:\d[\d.]*[,' ][\d.,' ]*\d%?|[\d.]+%)$|^[$€£¥￥][\d.]+$"
_DATE = r"^(?:\d{4}[-/.年]\d\d?[-/.月]\d|\d{4}-\d\d$|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?-[A-Za-z]{3}-\d\d)"
_CALENDAR_PERIOD = re.compile(r"(\d{4})(?:[-/年](\d\d?)月?(?:[-/]?(?<!\d)(\d\d?)日?(?:[T ]+(.+))?)?|年)?", re.ASCII)
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?", re.ASCII)
_ZONE_SUFFIX = r"(:\d\d(?:[.,]\d+)?(?:\s*[AaPp][Mm])?)\s*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"


class _Period(NamedTuple):
    """The times from `start` up to `end`, as (seconds, fraction) pairs. They are equal for an instant."""

    start: tuple[int, float]
    end: tuple[int, float]
    has_zone: bool = False
    has_date: bool = True


class RowFilter:
    """Tests the rows of one source against `options.conditions`."""

    def __init__(self, options: ReaderOptions, statistics: ReadStatistics) -> None:
        self._statistics = statistics
        self._comparators = [_Comparator(condition, options, statistics) for condition in options.conditions]

    def compute_mask(self, rows: ColumnBatch) -> NDArray[np.bool_]:
        """Return whether each row satisfies every condition. The last columns of `rows` are those of the conditions.

        A condition is not evaluated on a row that an earlier one rejected.
        """
        rows = rows._replace(columns=rows.columns[-len(self._comparators) :])
        is_match = np.ones(len(rows.row_numbers), bool)
        for index, comparator in enumerate(self._comparators):
            if is_match.any():
                candidates = rows._replace(columns=[rows.columns[index]])
                candidates = candidates if is_match.all() else candidates.select_rows(is_match)
                is_match[is_match] = comparator.compute_mask(candidates)
        self._statistics.matched_row_count += int(is_match.sum())
        self._statistics.rejected_row_count += int((~is_match).sum())
        return is_match


class _Comparator:
    """Evaluates one condition. A missing cell equals only the empty value, and is neither less nor greater than any."""

    def __init__(self, condition: Condition, options: ReaderOptions, statistics: ReadStatistics) -> None:
        self._condition, self._statistics, value = condition, statistics, condition.value
        is_time_column = options.order_by in (None, condition.column)
        self._time_format = options.time_format if is_time_column and options.time_format != "number" else None
        self._number = Decimal(value) if re.fullmatch(_NUMBER, value) else None
        self._period = _parse_period(value)
        self._thousands = make_thousands_pattern(r"\d\d0")
        is_formatted = re.search(_FORMATTED_NUMBER, value) or re.search(_DATE, value)
        if is_formatted and self._number is None and not self._period and not condition.is_quoted:
            raise UsageError(
                t"{_WHERE} {condition.expression!r} has an ambiguous or invalid value.",
                'Write a number as 1234.5 and a date as 2024-01-31, or put "quotes" around text.',
            )

    def compute_mask(self, rows: ColumnBatch) -> NDArray[np.bool_]:
        """Return whether the condition holds for each cell of the only column of `rows`.

        A list satisfies `!=` if all its items do, and any other operator if one does.
        """
        items, offsets = _flatten_lists(rows)
        is_bad, is_negated = np.zeros(len(items.row_numbers), bool), self._condition.operator == "!="
        is_match = _OPERATORS[self._condition.operator](self._compare(items, is_bad), 0) & ~is_bad
        if offsets is None:
            return is_match
        return (np.logical_and if is_negated else np.logical_or).reduceat(is_match, offsets)

    def _compare(self, rows: ColumnBatch, is_bad: NDArray[np.bool_]) -> Signs:
        """Return the sign of each cell minus the value, and set `is_bad` for the cells that `skip_bad` skipped."""
        condition, column = self._condition, rows.columns[0]
        data_type = pa.null() if isinstance(column, np.ndarray) else column.type
        is_timestamp = pa.types.is_timestamp(data_type) or pa.types.is_date(data_type)
        is_numeric = pa.types.is_integer(data_type) or pa.types.is_floating(data_type)
        if is_timestamp and self._period:
            return self._compare_times(column, rows, is_bad)
        if condition.value and (is_timestamp or (is_numeric and self._number is None)):
            raise self._make_type_error(rows, "dates" if is_timestamp else "numbers")
        if is_numeric:  # the shortest decimal form, so that a float32 0.1 equals 0.1
            cells = pc.if_else(column.is_null(nan_is_null=True), "", column.cast(pa.string()))
        else:
            cells = cast_to_strings(column, rows, self._statistics)
        is_text = condition.is_quoted and not is_numeric
        if self._period and not (is_text and not condition.is_ordering):
            is_year = self._number is not None  # `2020` is a year beside dates, and otherwise a number
            if not is_year or self._time_format or _match(cells[:1000], _DATE).any():
                return self._compare_times(_replace_missing(cells), rows, is_bad)
        if self._number is not None and not is_text:
            return self._compare_numbers(_replace_missing(cells), rows, is_bad, is_numeric)
        return self._compare_texts(cells, rows)

    def _compare_texts(self, cells: pa.StringArray, rows: ColumnBatch) -> Signs:
        condition, value = self._condition, self._condition.value
        if not condition.is_quoted and value.lower() in ("true", "false"):
            cells, value = pc.ascii_lower(cells), value.lower()
        if not condition.is_ordering:
            return np.where(to_bool_array(pc.equal(cells, value)), 0, np.nan)
        is_present = to_bool_array(pc.not_equal(cells, ""))
        for pattern, type_name in (f"^{_NUMBER}$", "numbers"), (_DATE, "dates"):
            if not condition.is_quoted and is_present.any() and _match(cells, pattern)[is_present].all():
                raise self._make_type_error(rows, type_name)
        signs = to_bool_array(pc.greater(cells, value)).astype(float) - to_bool_array(pc.less(cells, value))
        return np.where(is_present, signs, np.nan)

    def _compare_numbers(
        self, cells: pa.StringArray, rows: ColumnBatch, is_bad: NDArray[np.bool_], is_numeric_type: bool
    ) -> Signs:
        condition, value = self._condition, self._number
        assert value is not None
        numbers = parse_numbers(cells.fill_null("nan"))
        signs = np.where(numbers == float(value), 0, np.sign(numbers - float(value)))
        ties = np.flatnonzero(signs == 0)
        if abs(value) >= 2**53:  # distinct ids and nanosecond times round to one float
            signs[ties] = [Decimal(cell).compare(value) for cell in cells.take(ties).to_pylist()]
        if is_numeric_type:
            return signs
        check_not_rounded(cells, rows.format_location)
        self._thousands.update(cells.drop_null())
        if examples := self._thousands.get_examples():
            raise W2VError(
                t"The {_WHERE} column {condition.column!r} has both {' and '.join(examples)}, so '.' may be a "
                t"thousands separator.",
                "Remove the separators.",
            )
        is_invalid = np.isnan(numbers) & to_bool_array(cells.is_valid())
        if not condition.is_ordering:  # an id such as `A7` is simply not equal to 7
            is_invalid &= _match(cells, f"{_FORMATTED_NUMBER}|{_DATE}")
            self._check_leading_zeros(cells, ties, rows)
        for index in np.flatnonzero(is_invalid).tolist():
            self._report_cell(
                rows, index, cells, "a plain number", 'Fix it, put "quotes" around the value to compare text'
            )
        is_bad |= is_invalid
        return signs

    def _check_leading_zeros(self, cells: pa.StringArray, ties: NDArray[np.intp], rows: ColumnBatch) -> None:
        """Raise W2VError if a cell equals the value only as a number, because `007` and `7` may be different ids."""
        condition, tied_cells = self._condition, cells.take(ties)
        has_zero = _match(tied_cells, _LEADING_ZERO) | bool(re.search(_LEADING_ZERO, condition.value))
        if (is_doubtful := has_zero & to_bool_array(pc.not_equal(tied_cells, condition.value))).any():
            cell = cells[index := int(ties[is_doubtful.argmax()])].as_py()
            raise W2VError(
                t"{rows.format_location(index)}, has {cell} in {condition.column!r}, which {_WHERE} could take for "
                t"{condition.value} or for a different id.",
                f'Quote the value to compare text: {condition.column}{condition.operator}"{cell}".',
            )

    def _compare_times(self, column: pa.Array, rows: ColumnBatch, is_bad: NDArray[np.bool_]) -> Signs:
        """A value without a zone is compared with each cell's own clock time, so its date is the date as written."""
        from w2vcli.io.tables.timestamps import LOCAL, NUMBER, TIME_OF_DAY, ZONED

        period, parser = self._period, self._timestamp_parser
        assert period
        signs, indices = np.full(len(column), np.nan), np.flatnonzero(to_bool_array(column.is_valid()))
        if not len(cells := column.take(indices)):
            return signs
        if not period.has_zone and cells.type == pa.string() and not self._time_format:
            cells = pc.replace_substring_regex(cells, _ZONE_SUFFIX, r"\1")
            if (
                period.end[0] - period.start[0] > timedelta(1).total_seconds()
            ):  # a month or a year contains whole months
                cells = pc.replace_substring_regex(cells, r"^(\d{4}[-/]\d\d?)$", r"\1-01")
        elif not period.has_zone and pa.types.is_timestamp(cells.type):
            cells = pc.local_timestamp(cells)
        times = parser.parse(cells, lambda index: rows.format_location(int(indices[index])))
        expected_kind = ZONED if period.has_zone else LOCAL if period.has_date else TIME_OF_DAY
        if parser.kind not in ("", expected_kind):
            hint = "Write the value in the same form."
            if parser.kind == NUMBER and period.has_date:
                hint = f"Write the value as a number: for Unix times in seconds, that is {period.start[0]}."
            raise W2VError(
                t"{_WHERE} {self._condition.expression!r} compares {expected_kind} with {parser.kind} "
                t"({cells[0]}, in {rows.format_location(int(indices[0]))}).",
                hint,
            )
        seconds = times.whole + parser.resolve_dates()[times.date_indices]
        from_start, from_end = (((seconds - whole) + (times.fraction - part)).round(10) for whole, part in period[:2])
        signs[indices] = np.where(from_start <= 0, np.sign(from_start), from_end >= 0)
        is_bad[indices] = ~times.is_valid
        return signs

    @cached_property
    def _timestamp_parser(self) -> Any:
        import duckdb

        from w2vcli.io.tables.timestamps import TimestampParser

        connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        return TimestampParser(
            self._condition.column, self._time_format, connection, self._statistics.report_bad_record
        )

    def _report_cell(self, rows: ColumnBatch, index: int, cells: Column, expected: str, hint: MessageLike) -> None:
        self._statistics.report_bad_record(
            t"{rows.format_location(index)}, has {cells[index].as_py()[:40]!r} in {self._condition.column!r}, where "
            t"{_WHERE} {self._condition.expression!r} needs {expected}",
            hint,
        )

    def _make_type_error(self, rows: ColumnBatch, type_name: str) -> W2VError:
        condition, example = self._condition, "2024-01-31" if type_name == "dates" else "1234.5"
        return W2VError(
            t"The column {condition.column!r} of {rows.location.rpartition(', ')[0]} holds {type_name}, which "
            t"{_WHERE} cannot compare with {condition.value!r}.",
            f"Write the value as in {example}.",
        )


def _flatten_lists(rows: ColumnBatch) -> tuple[ColumnBatch, NDArray[np.int64] | None]:
    """Return a row for each item of the lists in `rows`, and each list's offset, or `rows` and None if it has none."""
    column = rows.columns[0]
    if not (list in set(map(type, column)) if isinstance(column, np.ndarray) else is_list(column.type)):
        return rows, None
    lists = [(cell or [None]) if type(cell) is list else [cell] for cell in list_values(column)]
    lengths = np.fromiter(map(len, lists), np.int64)
    items = to_object_array(list(chain.from_iterable(lists)))
    return ColumnBatch(
        [items], np.repeat(rows.row_numbers, lengths).tolist(), rows.location
    ), lengths.cumsum() - lengths


def _match(cells: pa.StringArray, pattern: str) -> NDArray[np.bool_]:
    return to_bool_array(pc.match_substring_regex(cells, pattern).fill_null(False))


def _replace_missing(cells: pa.StringArray) -> pa.StringArray:
    return pc.if_else(pc.is_in(cells, _MISSING_VALUES), pa.scalar(None, pa.string()), cells)


def _parse_period(value: str) -> _Period | None:
    """Return the year, month, day, instant or time of day that `value` denotes, or None. The year comes first."""
    with suppress(ValueError, OverflowError):
        if _TIME_OF_DAY.fullmatch(value):
            instant = _to_seconds(datetime.combine(datetime.fromtimestamp(0, UTC), _parse_time(value)))
            return _Period(instant, instant, has_date=False)
        if match := _CALENDAR_PERIOD.fullmatch(value):
            year, month, day, clock = match.groups()
            start = datetime(int(year), int(month or 1), int(day or 1))
            if clock:
                start = end = datetime.combine(start, _parse_time(clock))
            elif month:
                end = start + timedelta(1) if day else (start + timedelta(31)).replace(day=1)
            else:
                end = start.replace(year=start.year + 1)
            return _Period(_to_seconds(start), _to_seconds(end), has_zone=start.tzinfo is not None)
    return None


def _parse_time(text: str) -> time:
    return time.fromisoformat(re.sub(r"^(?=\d:)", "0", text).replace(" ", "").replace("UTC", "Z"))


def _to_seconds(moment: datetime) -> tuple[int, float]:
    elapsed = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    return elapsed // timedelta(seconds=1), elapsed.microseconds / 10**6
