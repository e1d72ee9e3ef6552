import itertools
import os
import signal
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.corpus.helpers import format_jsonl, read_cached_corpus, read_records, write_file
from tests.readers.helpers import read_source_lines
from w2vcli import UsageError, W2VError
from w2vcli.readers.events import grouping
from w2vcli.readers.options import ReaderOptions

COLUMNS = {"field": "item", "group_by": "user", "order_by": "time"}
FLAGS = "--field item --group-by user --order-by time --min-count 1"
LOG = [(2, "b", 10), (1, "007", 9), (2, "new york, ny", 9), (1, "7", 100), (1, "tie", 9)]
GROUPS = [["007", "tie", "7"], ["new york, ny", "b"]]


def make_events(rows):
    return [dict(zip(("user", "item", "time"), row, strict=True)) for row in rows]


def format_csv(rows, header="user,item,time\n"):
    return header + "".join(f'{user},"{item}",{time}\n' for user, item, time in rows)


def sort_indices(times, **options):
    """The records of one user's events, each as the places of its times in `times`."""
    rows = make_events((1, index, time) for index, time in enumerate(times))
    return [list(map(int, record)) for record in read_source_lines(rows, **COLUMNS, **options)]


def test_every_source_gives_the_same_groups(w2v):
    pq.write_table(frame := pa.Table.from_pylist(make_events(LOG)), "a.parquet")
    write_file("parts/1.csv", format_csv(LOG[:2])), write_file("parts/2.jsonl", format_jsonl(make_events(LOG[2:])))
    for path in write_file("a.csv", format_csv(LOG)), write_file("log.txt", format_csv(LOG)), "a.parquet", "parts":
        w2v(f"vocab {path} {FLAGS}")
        assert read_cached_corpus() == GROUPS
    w2v(f"vocab - {FLAGS}", input=format_csv(LOG))
    assert read_cached_corpus() == GROUPS
    for corpus in make_events(LOG), iter(make_events(LOG)), frame:
        assert read_records(corpus, **COLUMNS) == GROUPS


@pytest.mark.parametrize("delimiter", ",;\t| ")
def test_a_log_with_no_header_keeps_a_first_row_that_holds_the_columns_numbers(delimiter):
    path = write_file("u.data", "1,2,3\n1,5,1\n2,7,1\n2,8,0\n".replace(",", delimiter))
    assert read_source_lines(path, field="2", group_by="1", order_by="3") == [["5", "2"], ["8", "7"]]


def test_baskets_keep_the_source_s_order_and_a_limit_counts_events():
    assert read_source_lines(make_events(LOG), field="item", group_by="user") == [
        ["007", "7", "tie"],
        ["b", "new york, ny"],
    ]
    assert read_records(write_file("a.csv", format_csv(LOG)), **COLUMNS, limit=3) == [["007"], ["new york, ny", "b"]]


def test_ids_are_the_same_however_a_source_types_them():
    rows = [(7, 1.0, 1), (7.0, np.int64(2), 2), (" 7", Decimal(3), 3), (np.float32(7), "3.5", 4), ("07", "x", 1)]
    assert read_source_lines(make_events(rows), **COLUMNS) == [["x"], ["1", "2", "3", "3.5"]]
    frame = pa.table({"user": [1e15, 1e15], "item": pa.array(["a\nb", "c"]).dictionary_encode(), "time": [2, 1]})
    assert read_source_lines(frame, **COLUMNS) == [["c", "a\nb"]]


def test_long_names_are_ids_too(w2v):
    names = ["WHITE HANGING HEART T-LIGHT HOLDER OF THE YEAR.", "今天我们一起学习科学和技术。"]
    assert read_records(make_events((1, name, 1) for name in names), **COLUMNS) == [names]


@pytest.mark.parametrize(
    "times",
    [
        ["10", "9", "-1"],
        ["49.000", "1.250", "0"],
        ["49", "1.234", "0.005"],
        ["1e1", "9.5", "9.25"],
        [2**62 + 2, 2**62 + 1, 2**62],
        [str(2**62 + 1), str(2**62), "0.5"],
        ["2024-01-02", "2024-01-01T23:00", "2024-01-01 09:00:00.5"],
        ["2024-01-01T09:00:00Z", "2024-01-01T10:00:00+02:00", "2024-01-01 07:00:00 UTC"],
        ["2024-01-01T00:00:00.000000002", "2024-01-01T00:00:00.000000001", "1500-01-01"],
        ["2024/10/1 9:05", "2024/2/1 10:00", "2024/2/1 9:30"],
        ["2024年10月1日", "2024.2.10", "20240201T0930"],
        [datetime(2024, 1, day, tzinfo=UTC) for day in (3, 2, 1)],
        list(np.array(["2024-10", "2024-02", "1960-01"], "datetime64[ns]")),
    ],
)
def test_times_are_never_sorted_as_text(times):
    assert sort_indices(times) == [[2, 1, 0]]


@pytest.mark.parametrize("kind", [pa.timestamp("ms"), pa.timestamp("ns", "Asia/Shanghai"), pa.date32()])
def test_native_timestamps(kind):
    times = pa.array([datetime(2024, 1, day) for day in (9, 2, 1)]).cast(kind)
    pq.write_table(pa.table({"user": [1] * 3, "item": list("cba"), "time": times}), "a.parquet")
    assert read_source_lines("a.parquet", **COLUMNS, gap="1d") == [["a", "b"], ["c"]]


def test_a_gap_cuts_only_after_a_longer_pause():
    times = [datetime(2024, 1, 1) + timedelta(seconds=seconds) for seconds in (0.25, 1800.25, 3600.5)]
    assert sort_indices(times, gap="30m") == sort_indices(times, gap="0.5h") == [[0, 1], [2]]
    assert sort_indices([0.1, 0.4, 0.8], gap="0.3") == sort_indices([5, 5, 6], gap=0) == [[0, 1], [2]]


@pytest.mark.parametrize(
    ("times", "gap", "error", "message"),
    [
        (["01/02/2024"], None, W2VError, "record 1, has '01/02/2024', which is no number or unambiguous time"),
        (["1", "1,5"], None, W2VError, "record 2, has '1,5'"),
        (["950", "1.234", "49.000"], None, W2VError, "both 950 and 49.000, so its points seem to mark thousands"),
        (["1", "NaN"], None, W2VError, "record 2, has 'NaN'"),
        (["2024-02-30"], None, W2VError, "ISO 8601"),
        ([1, None], None, W2VError, "record 2, has nothing in 'time'"),
        (["2024-01-01", "5"], None, W2VError, "record 2, has a number"),
        (["2024-01-01T10:00Z", "2024-01-01T10:00"], None, W2VError, "a time with no zone"),
        ([1], "30m", UsageError, "1800 if they are seconds"),
        (["2024-01-01"], "30", UsageError, "Give `gap` a unit"),
        ([1], "soon", UsageError, "`gap` must be"),
        ([1], -1, UsageError, "`gap` must be"),
    ],
)
def test_times_that_have_no_clear_order_are_refused(times, gap, error, message):
    with pytest.raises(error, match=message):
        sort_indices(times, gap=gap)


def test_bad_events_are_named_or_skipped(w2v):
    write_file("a.csv", format_csv([*LOG, ("", "x", 1), (1, "y", "noon"), (1, "", 1)]) + ",,\n1,2\n")
    assert "a.csv, line 11," in w2v(f"vocab a.csv {FLAGS}", status=1).stderr
    assert "Skipped 2 bad" in w2v(f"vocab a.csv {FLAGS} --skip-bad").stderr
    assert read_cached_corpus() == GROUPS
    write_file("b.csv", format_csv([(1, 1, "")]))
    assert "line 2, has nothing in 'time'" in w2v(f"vocab b.csv {FLAGS}", status=1).stderr
    for path in "a.csv", write_file("a.jsonl", format_jsonl(make_events(LOG))):
        error = w2v(f"vocab {path} --field item --group-by who", status=1).stderr
        assert "no field 'who' (fields seen: user, item, time). Name the right one with --group-by" in error


@pytest.mark.parametrize("item", ["x", '"x\ny"', 'x"y'])
def test_a_bad_time_among_many_is_found_by_its_line(item):
    rows = [f"1,{item},2024-01-01 10:00:{second % 60:02} UTC\n\n" for second in range(300)]
    path = write_file("a.csv", "Title\nuser,item,time\n" + "".join(rows[:200]) + "1,z,noon\n" + "".join(rows[200:]))
    with pytest.raises(W2VError, match=f"line {3 + 200 * rows[0].count(chr(10))}, has 'noon'"):
        read_source_lines(path, **COLUMNS)
    assert len(read_source_lines(path, **COLUMNS, skip_bad=True)[0]) == 300


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), max_size=40), st.integers(0, 3))
def test_sessions_match_a_plain_sort_across_batches(small_batches, monkeypatch, events, gap):
    monkeypatch.setattr(grouping, "SORTED_ROWS", 3)
    rows, expected = [(user, str(index), time) for index, (user, time) in enumerate(events)], []
    for before, (user, item, time) in itertools.pairwise([(None,), *sorted(rows, key=lambda row: row[::2])]):
        expected += [[]] if user != before[0] or time - before[2] > gap else []
        expected[-1].append(item)
    assert read_source_lines(write_file("a.csv", format_csv(rows)), **COLUMNS, gap=gap) == expected


def test_a_log_larger_than_the_sort_s_memory_leaves_nothing_behind(monkeypatch):
    monkeypatch.setattr(grouping, "SORT_MEMORY", "60MB")
    monkeypatch.setattr(grouping, "_MAX_THREADS", 1)
    count = 1_500_000
    pq.write_table(
        pa.table({"user": np.arange(count) % 2, "item": np.arange(count), "time": -np.arange(count)}), "a.pq"
    )
    assert np.array(read_source_lines("a.pq", **COLUMNS), int).tolist() == [
        list(range(count - 2 + it, -1, -2)) for it in (0, 1)
    ]
    assert [path.name for path in Path().iterdir()] == ["a.pq"]


def test_a_log_read_as_text_names_the_option(w2v):
    for flags in "", "--field time":
        assert "--group-by" in w2v(f"vocab {flags}", write_file("a.csv", format_csv(LOG)), status=1).stderr


def test_ctrl_c_stops_the_sort():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), grouping._connect_database(ReaderOptions()) as database:  # noqa: PT012
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            database.sql("SELECT max(hash(n)) FROM range(3000000000) AS numbers(n)").to_arrow_reader().read_all()
    finally:
        signal.signal(signal.SIGINT, previous)


def test_hold_out_last_drops_each_record_s_last_item(w2v, small_batches):
    w2v(f"vocab {FLAGS} --hold-out-last", write_file("a.csv", format_csv([*LOG, (3, "alone", 1)])))
    assert read_cached_corpus() == [group[:-1] for group in GROUPS]
    for length in range(28, 36):  # one of these lines ends just where a batch does
        path = write_file("a.txt", f"{'a ' * length}z \n\nb c\n")
        assert read_records(path, hold_out_last=True) == [["a"] * length, ["b"]]
