from datetime import UTC, datetime

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from w2vcli import UsageError, W2VError
from w2vcli.io.tables.schema import raise_bad_row
from w2vcli.io.tables.timestamps import TimestampParser
from w2vcli.io.tables.values import normalize_ids


@pytest.fixture(scope="module")
def parse_times():
    def parse(cells, time_format=None):
        """Return `cells` in seconds. Each is a batch of its own, so only the whole column shows a format."""
        parser = TimestampParser("time", time_format, connection, raise_bad_row)
        batches = [parser.parse(pa.array([cell]), lambda _: "row") for cell in cells]
        whole, fraction, date_indices, _ = map(np.concatenate, zip(*batches, strict=True))
        return (whole + parser.resolve_dates()[date_indices] + fraction).tolist()

    with duckdb.connect(config={"threads": 1}) as connection:
        yield parse


def to_seconds(*times):
    return [datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp() for time in times]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1/2/2021 10:00", "12/30/2020 9:05"], ["2021-01-02 10:00", "2020-12-30 09:05"]),
        (["01.02.2024 09:30", "25.01.2024 09:30"], ["2024-02-01 09:30", "2024-01-25 09:30"]),
        (["1/25/24 9:05:07 pm", "01/01/2024"], ["2024-01-25 21:05:07", "2024-01-01"]),
        (["25-Jan-2024", "Jan 5, 2024", "Thu, 25 January 24 10:00"], ["2024-01-25", "2024-01-05", "2024-01-25 10:00"]),
        (["2024-01-25 1:30:00 PM", "2024-01-25 12:05 AM"], ["2024-01-25 13:30", "2024-01-25 00:05"]),
        (["10:30:00", "9:05", "0:00:01.5"], ["1970-01-01 10:30", "1970-01-01 09:05", "1970-01-01 00:00:01.5"]),
        (["2024-01-01 10:00:00.250 -0800", "2024/1/1 9:00 UTC"], ["2024-01-01 18:00:00.25", "2024-01-01 09:00"]),
        (["2024年10月1日9:30", "2024.2.10", "20240201T0930"], ["2024-10-01 09:30", "2024-02-10", "2024-02-01 09:30"]),
        (["0001-01-01", "9999-12-31T23", "2024-W05-1"], ["0001-01-01", "9999-12-31 23:00", "2024-01-29"]),
    ],
)
def test_column_with_one_reading_is_parsed(parse_times, cells, expected):
    assert parse_times(cells) == to_seconds(*expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "order of day, month and year"),
        (["25/01/24", "26/01/24"], "order of day, month and year"),
        (["25/01/2024", "01/25/2024"], "mixes orders"),
        (["950", "1.234", "12.345"], "thousands"),
        (["25.01", "03.02"], "a day and a month"),
        (["1700000000", "1700000000123"], "seconds and milliseconds"),
        ([1700000000, 1700000000123], "seconds and milliseconds"),
        (["epoch"], "no number or unambiguous time"),
        (["2024-01-01 25:00"], "no number or unambiguous time"),
    ],
)
def test_ambiguous_column_names_the_time_format_option(parse_times, cells, message):
    with pytest.raises(W2VError, match=f"{message}.*time_format"):
        parse_times(cells)


def test_time_format_decides(parse_times):
    assert parse_times(["01/02/2024 10:00"], "%d/%m/%Y %H:%M") == to_seconds("2024-02-01 10:00")
    assert parse_times(["25.01", "03.02"], "%d.%m") == to_seconds("1900-01-25", "1900-02-03")
    assert parse_times(["950", "1.25", "1.500"], "number") == [950, 1.25, 1.5]
    with pytest.raises(W2VError, match="does not match %H:%M"):
        parse_times(["noon"], "%H:%M")
    with pytest.raises(UsageError, match="time_format"):
        parse_times(["1"], "%Q")


def test_rounded_numbers_are_an_error(parse_times):
    with pytest.raises(W2VError, match=r"line 1, has 9\.78014E\+12.*formatted as Text"):
        normalize_ids(pa.array(["7", "9.78014E+12"]), lambda index: f"line {index}")
    with pytest.raises(W2VError, match="formatted as Text"):
        parse_times(["1.7E+12"])
    assert parse_times(["1.700000001E+09"]) == [1700000001]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["7", "7.0", "007", "7.5", "v1.0", "1e+05"], ["7", "7", "007", "7.5", "v1.0", "1e+05"]),
        (["１２", "1.2E+01", "００７", "（１）"], ["12", "12", "007", "（１）"]),
        (["u1", "NULL", r"\N", "NA", "nan", ""], ["u1", "", "", "", "", ""]),
        (["DE", "NA", "NULL", "None"], ["DE", "NA", "", "None"]),
    ],
)
def test_normalize_ids(ids, expected):
    assert normalize_ids(pa.array(ids), str).to_pylist() == expected
