from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest

from w2vcli.errors import W2VError
from w2vcli.readers.group_labels import NO_GROUP, GroupLabeler
from w2vcli.readers.metadata import RecordMetadata, to_object_array


def get_labels(column, period=None, max_group_count=None, **options):
    labeler = GroupLabeler("c", period, options, max_group_count)
    groups = labeler.assign_groups(RecordMetadata(np.arange(len(column)), columns={"c": column}))
    return [None if group == NO_GROUP else labeler.labels[group] for group in groups]


@pytest.mark.parametrize("convert", [pa.array, to_object_array])
@pytest.mark.parametrize(
    "values",
    [
        ["2023-01-31", None, "2024-12-01"],
        ["2023/1/31 23:00", "", "2024年12月1日"],
        ["2023-01-31T23:30:00-08:00", " ", "2024-12-01T00:30:00+08:00"],
        ["2023-01", None, "2024-12"],
        ["31/01/2023", None, "01/12/2024"],
        ["Jan 31, 2023", None, "Dec 1, 2024"],
        [20230131, None, 20241201],
        [1675123200, None, 1733011200],
        [1675123200000, None, 1733011200000],
        [date(2023, 1, 31), None, date(2024, 12, 1)],
        [datetime(2023, 1, 31, tzinfo=UTC), None, datetime(2024, 12, 1, tzinfo=UTC)],
    ],
)
def test_dates_are_grouped_by_period(values, convert):
    assert get_labels(convert(values), "month") == ["2023-01", None, "2024-12"]
    assert get_labels(convert(values), "year") == ["2023", None, "2024"]


def test_equal_numbers_share_a_group():
    assert get_labels(to_object_array([2023, 2023.0, " 2023", float("nan")])) == ["2023", "2023", "2023", None]


def test_time_format_resolves_ambiguous_dates():
    assert get_labels(pa.array(["01/02/2023"]), "month", time_format="%d/%m/%Y") == ["2023-02"]


def test_groups_sort_by_numeric_value():
    labeler = GroupLabeler("c", None, {})
    labeler.assign_groups(RecordMetadata(np.arange(3), columns={"c": pa.array(["week 10", "week 9", "all"])}))
    assert labeler.get_sorted_indices() == [2, 1, 0]


@pytest.mark.parametrize(
    ("values", "period", "message"),
    [
        (["01/02/2023"], "month", "time_format"),
        (["2023"], "month", "has no month"),
        (["17"], "year", "is not a date"),
        (["north"], "year", "north"),
        ([["a", "b"]], None, "lists or objects"),
        (["a", "b", "c"], None, "more than 2 groups"),
        (["2023"], "week", "period"),
    ],
)
def test_invalid_column_is_rejected(values, period, message):
    with pytest.raises(W2VError, match=message):
        get_labels(pa.array(values), period, max_group_count=2)
