"""Parse a column of times into numbers that sort and subtract exactly.

Arrow casts numbers and ISO 8601. Any other cell is split into a date, a time of day and a zone, and DuckDB parses the
distinct values of each. The order of day, month and year is resolved last, when the whole column has been seen.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from w2vcli.errors import UsageError, W2VError
from w2vcli.io.arrow import to_bool_array
from w2vcli.io.lines import BadRowHandler
from w2vcli.io.tables.values import ColumnPattern, Locator, check_not_rounded, make_thousands_pattern, parse_numbers
from w2vcli.messages import MessageLike, Option

NUMBER, LOCAL, ZONED, TIME_OF_DAY = KINDS = "a number", "a time with no zone", "a time with a zone", "a time of day"
NUMBER_FORMAT = "number"
"""The `time_format` of plain numbers. It disables the checks for thousands separators, dates and mixed units."""

_FORMAT_OPTION = Option("time_format")
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_CAST_TYPES = pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")
_CLOCK = r"\d\d?:\d\d?(?::\d\d?)?"
_PARTS = (
    rf"^(?P<date>[^:]*?)(?:(?:(?:^|T|日|[\s,]+)(?P<time>{_CLOCK})|T(?P<compact>\d{{2,6}}))(?:[.,](?P<fraction>\d+))?"
    r"\s*(?P<meridiem>[AaPp][Mm])?\s*(?P<zone>Z|[-+]\d\d(?::?\d\d)?)?)?$"
)
_TIME_FORMATS = ["%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%H", "%H%M", "%H%M%S"]
_SECONDS_FROM_1900 = 2_208_988_800  # strptime's default date is 1900-01-01
# Dates have their separators replaced by "-". `%Y` would also accept two digits, so the date's shape selects formats.
_YEAR_FIRST_FORMATS = ["%Y-%m-%d", "%Y%m%d", "%Y-%b-%d", "%G-W%V-%u"]
_NAMED_MONTH_FORMATS = [
    weekday + order for weekday in ("", "%a-", "%A-") for order in ("%d-%b-%y", "%d-%B-%y", "%b-%d-%y", "%B-%d-%y")
]
_DATE_ORDERS = "%d-%m-%y", "%m-%d-%y", "%y-%m-%d"
_EPOCH_UNITS = {9: "seconds", 10: "seconds", 12: "milliseconds", 13: "milliseconds", 16: "microseconds"}
_EPOCH_UNITS |= {15: "microseconds", 18: "nanoseconds", 19: "nanoseconds"}  # by the digits of a Unix time


class Timestamps(NamedTuple):
    """Row `i` is at `whole[i] + fraction[i]`, plus `resolve_dates()[date_indices[i]]`. All have shape (row_count,).

    The unit is the second, or a numeric column's own. One float could not tell two nanosecond counts apart.
    """

    whole: NDArray[np.int64]
    fraction: NDArray[np.float64]
    date_indices: NDArray[np.int32]
    is_valid: NDArray[np.bool_]

    @classmethod
    def make_zeros(cls, count: int) -> Timestamps:
        return cls(np.zeros(count, np.int64), np.zeros(count), np.zeros(count, np.int32), np.ones(count, bool))


class TimestampParser:
    """Parses the batches of one column. `kind` is one of `KINDS` once a value has been parsed; all must share it.

    Args:
        column_name: The column's name, for messages.
        time_format: A strptime format, `NUMBER_FORMAT`, or None to detect the format.
        connection: Runs `strptime`.
        on_bad_row: Called for each cell that is not a time.
    """

    def __init__(
        self,
        column_name: str,
        time_format: str | None,
        connection: duckdb.DuckDBPyConnection,
        on_bad_row: BadRowHandler,
    ) -> None:
        self._column_name, self._time_format = column_name, time_format
        self._connection, self._on_bad_row = connection, on_bad_row
        self.kind = ""
        self._date_indices = {"": 0}
        self._date_seconds = [np.zeros((1, len(_DATE_ORDERS)))]  # for each date and order; NaN if invalid
        self._date_locations = [""]
        self._digit_counts: set[int] = set()
        self._thousands = make_thousands_pattern()
        self._day_and_month = ColumnPattern(r"(?:0[1-9]|[12]\d|3[01])\.(?:0[1-9]|1[0-2])", neutral="")

    def parse(self, column: pa.Array, locate: Locator) -> Timestamps:
        """Parse a batch of stripped strings, numbers, dates or timestamps, without nulls.

        Raises:
            W2VError: The column mixes kinds, or holds numbers that a spreadsheet rounded.
            UsageError: `time_format` is invalid.
        """
        if pa.types.is_date(column.type):
            column = column.cast(pa.timestamp("s"))
        is_text = column.type == pa.string()
        if self._time_format not in (None, NUMBER_FORMAT) and not pa.types.is_timestamp(column.type):
            kinds, times = self._parse_with_format(column.cast(pa.string()))
        elif cast := _cast_column(column):
            kinds, times = cast
        else:
            cells = column.cast(pa.string())
            for zone in " UTC", " GMT":
                cells = pc.replace_substring(cells, zone, "Z")
            kinds, times = _cast_column(cells) or self._parse_parts(cells, locate)
        for index in np.flatnonzero(~times.is_valid).tolist():
            value = str(column[index].as_py())[:40]
            expected = (
                f"does not match {self._time_format}" if self._time_format else "is no number or unambiguous time"
            )
            hint = t"Write times as numbers or in ISO 8601, or pass {_FORMAT_OPTION}, as in '%d/%m/%Y %H:%M'"
            self._on_bad_row(f"{locate(index)}, has {value!r}, which {expected}, in {self._column_name!r}", hint)
        self._check_kinds(kinds, times.is_valid, column, locate)
        if self.kind == NUMBER and not self._time_format and times.is_valid.any():
            self._count_digits(times.whole[times.is_valid])
            if is_text:
                check_not_rounded(column, locate)
                for pattern in self._thousands, self._day_and_month:
                    pattern.update(column if times.is_valid.all() else column.filter(times.is_valid))
        return times

    def resolve_dates(self) -> NDArray[np.int64]:
        """Return the Unix time of each date index, after the last batch. Index 0 is for rows without one, and is 0.

        Raises:
            W2VError: The column as a whole has several readings, or none.
        """
        self._check_numbers()
        seconds, dates = np.concatenate(self._date_seconds), list(self._date_indices)
        seconds[np.isnan(seconds).all(axis=1)] = 0  # those rows were reported as bad
        is_invalid = np.isnan(seconds)
        readings = seconds[:, ~is_invalid.any(axis=0)]
        if not readings.size:
            examples = " and ".join(map(repr, dict.fromkeys(dates[index] for index in is_invalid.argmax(axis=0))))
            raise W2VError(
                f"The column {self._column_name!r} mixes orders of day, month and year, as in {examples}.",
                t"Write all dates alike, or pass {_FORMAT_OPTION}.",
            )
        if (is_ambiguous := (readings != readings[:, :1]).any(axis=1)).any():
            index = int(is_ambiguous.argmax())
            raise W2VError(
                f"{self._date_locations[index]}, has {dates[index]!r}, which is no number or unambiguous time: no date "
                f"in {self._column_name!r} shows the order of day, month and year.",
                t"Pass {_FORMAT_OPTION}, as in '%d/%m/%Y %H:%M' or '%m/%d/%Y'.",
            )
        return readings[:, 0].astype(np.int64)

    def _parse_with_format(self, cells: pa.StringArray) -> tuple[NDArray[np.int8], Timestamps]:
        try:
            parsed = self._run_strptime(cells, [self._time_format or ""])
        except (duckdb.InvalidInputException, duckdb.BinderException) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise UsageError(t"{_FORMAT_OPTION} {self._time_format!r} is not a strptime format ({cause}).") from None
        kinds, times = _cast_column(parsed.fill_null(0))  # type: ignore[misc]
        return kinds, times._replace(is_valid=to_bool_array(parsed.is_valid()))

    def _parse_parts(self, cells: pa.StringArray, locate: Locator) -> tuple[NDArray[np.int8], Timestamps]:
        numbers = parse_numbers(cells)
        is_number = abs(numbers) < 2**63
        parts = pc.extract_regex(pc.if_else(is_number, "", cells), _PARTS)
        date, time, compact, fraction, meridiem, zone = (part.fill_null("") for part in parts.flatten())
        time = pc.binary_join_element_wise(time, compact, meridiem, "")
        seconds = self._parse_offsets(time, _TIME_FORMATS)
        seconds += self._parse_offsets(pc.replace_substring(zone, "Z", "+00"), ["%z"])
        date_indices = self._index_dates(date, locate)
        has_date = ~np.isnan(np.concatenate(self._date_seconds)).all(axis=1)[date_indices]
        is_valid = to_bool_array(parts.is_valid()) & has_date & ~np.isnan(seconds)
        times = Timestamps(
            np.nan_to_num(seconds).astype(np.int64),
            pc.binary_join_element_wise("0.", fraction, "0", "").cast(pa.float64()).to_numpy().copy(),
            date_indices,
            is_valid,
        )
        kinds = np.where(to_bool_array(pc.equal(zone, "")), KINDS.index(LOCAL), KINDS.index(ZONED)).astype(np.int8)
        kinds[date_indices == 0] = KINDS.index(TIME_OF_DAY)
        kinds[is_number] = KINDS.index(NUMBER)
        times.whole[is_number], times.fraction[is_number] = np.divmod(numbers[is_number], 1)
        for index in np.flatnonzero(is_number & (abs(numbers) >= 2**53)).tolist():
            number = Decimal(cells[index].as_py())
            times.whole[index], times.fraction[index] = math.floor(number), number - math.floor(number)
        return kinds, times

    def _parse_offsets(self, cells: pa.StringArray, formats: list[str]) -> NDArray[np.float64]:
        """Return the seconds that each time of day or zone adds to a date: 0 for an empty cell, NaN if invalid."""
        encoded = cells.dictionary_encode()
        seconds = self._parse_seconds(encoded.dictionary, formats) + _SECONDS_FROM_1900
        return np.where(to_bool_array(pc.equal(encoded.dictionary, "")), 0, seconds)[encoded.indices.to_numpy()]

    def _index_dates(self, dates: pa.StringArray, locate: Locator) -> NDArray[np.int32]:
        """Return the index of each of `dates`, after parsing the new ones in every order."""
        encoded = dates.dictionary_encode()
        distinct, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        new = {date: code for code, date in enumerate(distinct) if date not in self._date_indices}
        if new:
            first_rows = np.unique(codes, return_index=True)[1]
            for date, code in new.items():
                self._date_indices[date] = len(self._date_indices)
                self._date_locations.append(locate(int(first_rows[code])))
            self._date_seconds.append(self._parse_dates(list(new)))
        return np.array([self._date_indices[date] for date in distinct], np.int32)[codes]

    def _parse_dates(self, dates: list[str]) -> NDArray[np.float64]:
        """Return the Unix time of each of `dates` in each of `_DATE_ORDERS`, with shape (date_count, order_count)."""
        normalized = pa.array([re.sub(r"[-/.,\s年月日]+", "-", date).strip("-") for date in dates])
        starts_with_year = to_bool_array(pc.match_substring_regex(normalized, r"^\d{4}"))
        ends_with_year = to_bool_array(pc.match_substring_regex(normalized, r"-\d{4}$"))
        seconds = np.empty((len(dates), len(_DATE_ORDERS)))
        for index, order in enumerate(_DATE_ORDERS):
            short_formats = [order, *_NAMED_MONTH_FORMATS]
            long_formats = [format.replace("%y", "%Y") for format in short_formats if format.endswith("%y")]
            year_first, long, short = (
                self._parse_seconds(normalized, formats)
                for formats in (_YEAR_FIRST_FORMATS, long_formats, short_formats)
            )
            seconds[:, index] = np.where(starts_with_year, year_first, np.where(ends_with_year, long, short))
        return np.where(to_bool_array(pc.match_substring_regex(normalized, r"\d"))[:, None], seconds, np.nan)

    def _parse_seconds(self, cells: pa.StringArray, formats: Sequence[str]) -> NDArray[np.float64]:
        microseconds = self._run_strptime(cells, formats).cast(pa.int64()).to_numpy(zero_copy_only=False)
        return np.round(microseconds / 10**6)

    def _run_strptime(self, cells: pa.StringArray, formats: Sequence[str]) -> pa.TimestampArray:
        parsed = duckdb.FunctionExpression(
            "try_strptime", duckdb.ColumnExpression("cell"), duckdb.ConstantExpression(list(formats))
        )
        relation = self._connection.from_arrow(pa.table({"cell": cells})).select(parsed.alias("time"))
        return relation.select("CASE WHEN isfinite(time) THEN time END").to_arrow_table()[0].combine_chunks()

    def _check_kinds(
        self, kinds: NDArray[np.int8], is_valid: NDArray[np.bool_], column: pa.Array, locate: Locator
    ) -> None:
        if is_valid.any():
            self.kind = self.kind or KINDS[kinds[is_valid.argmax()]]
            if (is_different := is_valid & (kinds != KINDS.index(self.kind))).any():
                index = int(is_different.argmax())
                raise W2VError(
                    f"{locate(index)}, has {KINDS[kinds[index]]} ({column[index]}), and an earlier event has "
                    f"{self.kind}.",
                    "Write all times alike.",
                )

    def _count_digits(self, numbers: NDArray[np.int64]) -> None:
        if len(str(numbers.min())) == len(str(numbers.max())):
            numbers = numbers[:1]
        if self._digit_counts <= _EPOCH_UNITS.keys():  # otherwise these are not Unix times
            digit_counts = np.searchsorted(10 ** np.arange(19), numbers[numbers > 0], side="right")
            self._digit_counts.update(np.flatnonzero(np.bincount(digit_counts)).tolist())

    def _check_numbers(self) -> None:
        units = dict.fromkeys(_EPOCH_UNITS.get(count, "") for count in sorted(self._digit_counts))
        hint: MessageLike
        if examples := self._thousands.get_examples():
            problem, hint = f"has both {' and '.join(examples)}, so its points seem to mark thousands", "Remove them"
        elif examples := self._day_and_month.get_examples():
            problem = f"has values such as {examples[0]}, which may be a day and a month"
            hint = t"Pass {Option('time_format', '%d.%m')}"
        elif len(units) > 1 and all(units):
            problem, hint = f"seems to mix Unix times in {' and '.join(units)}", "Convert them to one unit"
        else:
            return
        raise W2VError(
            f"The column {self._column_name!r} {problem}.",
            t"{hint}, or pass {Option('time_format', NUMBER_FORMAT)} to sort the numbers as they are.",
        )


def _cast_column(column: pa.Array) -> tuple[NDArray[np.int8], Timestamps] | None:
    """Return each row's index in `KINDS` and its time, or None unless Arrow can cast all rows to one type."""
    for data_type in _CAST_TYPES if column.type == pa.string() else ():
        with suppress(pa.ArrowInvalid):
            column[:1].cast(data_type)  # a failing cast is slow, because it continues to the last cell
            column = column.cast(data_type)
            break
    kind, fraction = NUMBER, np.zeros(row_count := len(column))
    if pa.types.is_timestamp(column.type):
        kind, ticks_per_second = ZONED if column.type.tz else LOCAL, _TICKS_PER_SECOND[column.type.unit]
        whole, ticks = np.divmod(column.cast(pa.int64()).to_numpy(), ticks_per_second)
        fraction = ticks / ticks_per_second
    elif pa.types.is_signed_integer(column.type):
        whole = column.cast(pa.int64()).to_numpy()
    elif pa.types.is_floating(column.type) and (abs(numbers := column.to_numpy()) < 2**53).all():
        whole, fraction = np.divmod(numbers.astype(np.float64), 1)
    else:
        return None
    times = Timestamps.make_zeros(row_count)._replace(whole=whole.astype(np.int64, copy=False), fraction=fraction)
    return np.full(row_count, KINDS.index(kind), np.int8), times
