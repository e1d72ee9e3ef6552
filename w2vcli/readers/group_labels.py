"""Assign records to groups by the column `by`, or by the year or month of its dates."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2vcli.config.choices import PERIODS
from w2vcli.config.validation import check_choice
from w2vcli.errors import UsageError, W2VError
from w2vcli.io.arrow import Ids, to_bool_array
from w2vcli.io.tables.values import Locator, make_locator, normalize_ids
from w2vcli.messages import MessageLike, Option
from w2vcli.progress import Reporter
from w2vcli.readers.metadata import Column, MetadataRequest, RecordMetadata

if TYPE_CHECKING:
    from w2vcli.io.tables.timestamps import TimestampParser

NO_GROUP = -1
_YEAR_FIRST_DATE = (
    r"^(?P<year>[12]\d{3})(?:年?$|[-/.年](?P<month>1[0-2]|0?[1-9])(?:$|[-/.月])"
    r"|(?P<compact_month>1[0-2]|0[1-9])(?:[0-3]\d(?:$|[T ])|$))"
)
_ZONE_SUFFIX = r"(:\d\d(?:[.,]\d+)?)\s*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"
_UNIX_TIME = r"^(?P<seconds>\d{9}|1\d{9})(?:\d{3}){0,3}(?:\.\d+)?$"  # in seconds, or down to nanoseconds


class GroupLabeler:
    """Numbers the groups of one pass over a corpus, in order of first appearance.

    Args:
        by: The column that holds each record's group or date.
        period: One of `PERIODS` to group dates, or None to make each distinct value a group.
        options: The user's reading options, of which `time_format` describes the dates.
        max_group_count: The number of groups above which `assign_groups` raises.

    Attributes:
        request: The metadata that `assign_groups` needs.
        reader_options: The `options` to read the corpus with.
        labels: Each group's label, by index, such as `2023` or `2023-01`.
    """

    def __init__(
        self, by: str, period: str | None, options: Mapping[str, Any], max_group_count: int | None = None
    ) -> None:
        if period is not None:
            check_choice("period", period, PERIODS)
        self._column_name, self._period, self._max_group_count = str(by), period, max_group_count
        self.request = MetadataRequest(columns=[self._column_name], columns_option="by")
        self.reader_options, self._time_format = dict(options), options.get("time_format")
        if period and not (options.get("order_by") or options.get("where")):
            self.reader_options.pop("time_format", None)  # the readers would reject it as unused
        self._indices: dict[str, int] = {}
        self._unlabeled_count = 0

    @property
    def labels(self) -> list[str]:
        return list(self._indices)

    def assign_groups(self, metadata: RecordMetadata) -> Ids:
        """Return each record's index in `labels`, or `NO_GROUP` if its cell is empty.

        Raises:
            W2VError: A cell is not a single value, or with `period` not a date, or there are too many groups.
        """
        if not len(metadata):
            return np.empty(0, np.int32)
        locate = make_locator("Record", metadata.record_indices)
        cells = normalize_ids(self._format_cells(metadata.columns[self._column_name]), locate)
        encoded = (self._format_periods(cells, metadata) if self._period else cells).dictionary_encode()
        labels = encoded.dictionary.to_pylist()
        indices = [self._indices.setdefault(label, len(self._indices)) if label else NO_GROUP for label in labels]
        if self._max_group_count and len(self._indices) > self._max_group_count:
            raise UsageError(
                t"{Option('by', self._column_name)} gives more than {self._max_group_count:,} groups.",
                t"Name a column with fewer values, or group dates with {Option('period', 'year')}.",
            )
        groups = np.array(indices, np.int32)[encoded.indices.to_numpy()]
        self._unlabeled_count += int((groups == NO_GROUP).sum())
        return groups

    def get_sorted_indices(self) -> list[int]:
        """Return the group indices in the order of their labels, with numbers compared by value."""
        keys = [
            [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", label))]
            for label in self._indices
        ]
        return sorted(range(len(keys)), key=keys.__getitem__)

    def log_unlabeled_records(self, reporter: Reporter) -> None:
        if self._unlabeled_count:
            reporter.log_warning(f"Records skipped for an empty '{self._column_name}': {self._unlabeled_count:,}.")

    def _format_cells(self, column: Column) -> pa.StringArray:
        if isinstance(column, np.ndarray):
            is_nested = any(isinstance(value, list | tuple | dict | np.ndarray) for value in column)
            column = pa.array([None if value is None else str(value) for value in column], pa.string())
        else:
            is_nested = pa.types.is_nested(column.type)
        if is_nested:
            raise W2VError(t"{Option('by', self._column_name)} holds lists or objects.", "Name a column of values.")
        return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))

    def _format_periods(self, cells: pa.StringArray, metadata: RecordMetadata) -> pa.StringArray:
        """Return the year or month of each of `cells`, in the time zone that it is written in."""
        is_present = to_bool_array(pc.not_equal(cells, ""))
        dates, locate = cells.filter(is_present), make_locator("Record", metadata.record_indices[is_present])
        parts = pc.extract_regex(dates, _YEAR_FIRST_DATE)
        if len(dates) and (parts.null_count or self._time_format):
            parts = pc.extract_regex(self._convert_to_iso(dates, locate), _YEAR_FIRST_DATE)
        if parts.null_count:
            self._raise_not_date(dates, to_bool_array(parts.is_null()), locate, "is not a date")
        labels, *months = parts.flatten()
        if self._period == "month":
            month = pc.binary_join_element_wise(*months, "")
            if (is_year := to_bool_array(pc.equal(month, ""))).any():
                self._raise_not_date(dates, is_year, locate, "has no month")
            labels = pc.binary_join_element_wise(labels, pc.utf8_lpad(month, 2, "0"), "-")
        return pc.replace_with_mask(cells, is_present, labels)

    def _convert_to_iso(self, dates: pa.StringArray, locate: Locator) -> pa.StringArray:
        """Return `dates` in ISO 8601. A number that is not a Unix time is returned unchanged."""
        from w2vcli.io.tables.timestamps import NUMBER, TIME_OF_DAY

        if not self._time_format:
            if not (unix_times := pc.extract_regex(dates, _UNIX_TIME)).null_count:
                return unix_times.field(0).cast(pa.int64()).cast(pa.timestamp("s")).cast(pa.string())
            dates = pc.replace_substring_regex(dates, _ZONE_SUFFIX, r"\1")
        times = self._parser.parse(dates, locate)
        if self._parser.kind in (NUMBER, TIME_OF_DAY):
            return dates
        seconds = times.whole + self._parser.resolve_dates()[times.date_indices]
        return pa.array(seconds, pa.timestamp("s")).cast(pa.string())

    @cached_property
    def _parser(self) -> TimestampParser:
        import duckdb

        from w2vcli.io.tables.timestamps import TimestampParser

        def raise_error(problem: MessageLike, hint: MessageLike) -> NoReturn:
            raise W2VError(t"{problem}.", t"{hint}.")

        return TimestampParser(self._column_name, self._time_format, duckdb.connect(), raise_error)

    def _raise_not_date(self, dates: pa.StringArray, is_bad: Any, locate: Locator, problem: str) -> NoReturn:
        index = int(is_bad.argmax())
        raise W2VError(
            f"{locate(index)} has {dates[index].as_py()[:40]!r} in '{self._column_name}', which {problem}.",
            t"Pass {Option('time_format')}, or omit {Option('period')} to make each value a group.",
        )
