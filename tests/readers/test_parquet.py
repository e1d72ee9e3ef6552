"""Parquet and zstd files as Spark, Hive, Impala and pzstd write them."""

import struct
from compression import zstd
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.corpus.helpers import RECORDS, TEXT, read_records, write_file
from tests.readers.test_archives import write_archive

EVENTS = {"field": "item", "group_by": "user"}


def write_parquet(columns, **options):
    pq.write_table(pa.table(columns), "a.parquet", **options)
    return "a.parquet"


def test_a_page_with_a_bad_checksum_is_an_error(w2v):
    options = {"write_page_checksum": True, "compression": "none", "write_statistics": False}
    path = Path(write_parquet({"text": ["hello world"]}, **options))
    assert read_records(path) == [["hello", "world"]]
    path.write_bytes(path.read_bytes().replace(b"hello", b"jello"))
    assert "checksum" in w2v("vocab --min-count 1 --skip-bad", path, status=1).stderr


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime(9999, 12, 31), datetime(2020, 1, 1), datetime(1, 1, 1)]),
        pa.array([10**18 + 3, 10**18 + 2, 10**18 + 1], pa.timestamp("ns")),
    ],
)
def test_int96_times_keep_their_order(times, store_schema):
    columns = {"user": [1, 1, 1], "item": ["c", "b", "a"], "time": times}
    path = write_parquet(columns, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert read_records(path, **EVENTS, order_by="time") == [["a", "b", "c"]]


def test_hive_partition_columns():
    table = pa.table({"user": ["u/1", "u/1", "u 2", "u 2"], "day": [10, 9, 9, 10], "item": ["b", "a", "c", "d"]})
    pq.write_to_dataset(table, "log", partition_cols=["user", "day"])
    write_archive("log.zip", {str(path): path.read_bytes() for path in Path("log").rglob("*.parquet")})
    for corpus in "log", "log.zip":
        assert read_records(corpus, **EVENTS, order_by="day") == [["c", "d"], ["a", "b"]]
    assert read_records("log", field="user", group_by="day") == [["u 2", "u/1"]] * 2


def test_a_null_partition_is_a_missing_value():
    pq.write_to_dataset(pa.table({"item": ["a", None, "b"], "user": [1, 1, 1]}), "log", partition_cols=["item"])
    assert read_records("log", **EVENTS) == [["a", "b"]]


def test_a_dotted_field_indexes_lists_and_maps(w2v):
    bodies = [{"parts": ["a b", "c d"]}, {"parts": []}, None, {"parts": ["e f"]}]
    turns = [[{"text": "g h"}], None, [], [{"text": "i j"}, {"text": "k l"}]]
    titles = pa.array([{"en": "m n"}, {}, None, {"zh": "o p"}], pa.map_(pa.string(), pa.string()))
    path = write_parquet({"body": bodies, "turns": turns, "title": titles})
    assert read_records(path, field="body.parts.0") == [["a", "b"], ["e", "f"]]
    assert read_records(path, field="body.parts.1") == [["c", "d"]]
    assert read_records(path, field="turns.1.text") == [["k", "l"]]
    assert read_records(path, field="title.en") == [["m", "n"]]
    assert "has no field 'turns.0.body'" in w2v("vocab --field turns.0.body", path, status=1).stderr


def test_unannotated_binary_columns_are_text(w2v):
    lines = TEXT.splitlines()
    assert read_records(write_parquet({"text": [line.encode() for line in lines]})) == RECORDS
    assert read_records(write_parquet({"words": [list(map(str.encode, record)) for record in RECORDS]})) == RECORDS
    path = write_parquet({"text": [line.encode("gb18030") for line in lines]})
    assert read_records(path, encoding="gb18030") == RECORDS
    path = write_parquet({"item": ["茶".encode("gb18030"), b"jam"], "user": [1, 1]})
    assert read_records(path, **EVENTS, encoding="gb18030") == [["茶", "jam"]]
    path = write_parquet({"text": [b"a b", b"\xff"]})
    assert "row 2, is not valid UTF-8" in w2v("vocab", path, status=1).stderr
    assert read_records(path, skip_bad=True) == [["a", "b"]]


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (["茶".encode(), b"jam"], ["茶", "jam"]),
        ([b"jam", b"\x00\x01", b"\xff"], ["jam", "0001", "ff"]),
        (pa.array([b"ab", b"\x00\x01"], pa.binary(2)), ["6162", "0001"]),
        ([Decimal("7.00"), Decimal("100.00")], ["7", "100"]),
        ([Decimal("7.50"), Decimal("100.00"), Decimal(10**30 + 1)], ["7.5", "100", str(10**30 + 1)]),
    ],
)
def test_binary_and_decimal_ids(items, expected):
    assert read_records(write_parquet({"item": items, "user": [1] * len(items)}), **EVENTS) == [expected]


def test_float_ids_that_lost_digits_are_rejected(w2v):
    path = write_parquet({"item": [float(2**60 + 1), float(2**60 + 2), 7.0], "user": [1, 1, 1]})
    assert "lost digits" in w2v("vocab --field item --group-by user", path, status=1).stderr


@pytest.mark.parametrize("name", ["a.txt.zst", "a.txt"])
def test_zstd_skippable_frames(w2v, name):
    frames = [zstd.compress(line.encode()) for line in TEXT.splitlines(keepends=True)]
    data = b"".join(struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame for frame in frames)
    assert read_records(write_file(name, data)) == RECORDS
    for damaged in data[:-3], data[:10], data + b"more text":
        assert "truncated or damaged" in w2v("vocab", write_file(name, damaged), status=1).stderr


def test_zstd_with_a_long_window():
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    assert read_records(write_file("a.txt.zst", compressor.compress(TEXT.encode()) + compressor.flush())) == RECORDS
