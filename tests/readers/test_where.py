import json
from datetime import UTC, date, datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.corpus.helpers import format_jsonl, read_cached_corpus, read_records, read_vocab_tsv, write_file
from tests.readers.helpers import read_batches, read_source_lines
from w2vcli import UsageError, W2VError
from w2vcli.readers.metadata import MetadataRequest

TABLE = pa.table(
    {
        "text": ["a a", "b b", "c c", "d d"],
        "year": [2019, 2020, None, 2021],
        "score": [0.1, 10.0, 9.5, -1.0],
        "lang": ["en", "zh", "en", None],
        "day": [date(2019, 12, 31), date(2020, 1, 1), date(2020, 2, 29), None],
        "time": [datetime(2020, 1, day, hour) for day, hour in [(1, 0), (1, 23), (2, 0), (3, 9)]],
        "is_new": [True, False, True, False],
        "id": [2**60, 2**60 + 1, 2**60 + 2, 7],
    }
)


@pytest.fixture(params=["csv", "jsonl", "parquet", "table", "mappings", "polars"])
def corpus(request):
    pyarrow.csv.write_csv(TABLE, "a.csv")
    pq.write_table(TABLE, "a.parquet")
    write_file("a.jsonl", "".join(json.dumps(row, default=str) + "\n" for row in TABLE.to_pylist()))
    if request.param == "polars":
        return pytest.importorskip("polars").from_arrow(TABLE)
    return {"table": TABLE, "mappings": TABLE.to_pylist()}.get(request.param, f"a.{request.param}")


def select_indices(corpus, where, **options):
    batches = read_batches(corpus, where=where, metadata=MetadataRequest(), **options)
    return [index for batch in batches for index in batch.metadata.record_indices.tolist()]


def select_cells(cells, where, **options):
    return [cells[index] for index in select_indices([{"text": "a", "x": cell} for cell in cells], where, **options)]


def test_every_source_selects_the_same_rows(corpus, small_batches):
    cases = {
        "year>=2020": [1, 3],
        " year < 2020 ": [0],
        "year==2020.0": [1],
        "year!=2020": [0, 2, 3],
        "year=": [2],
        "score>9.5": [1],
        "score<=0.1": [0, 3],
        "score>-1": [0, 1, 2],
        "lang=en": [0, 2],
        "lang!='en'": [1, 3],
        "lang!=": [0, 1, 2],
        "lang<zh": [0, 2],
        "day>=2020": [1, 2],
        "day=2020-02": [2],
        "day<2020/1/1": [0],
        "time=2020-01-01": [0, 1],
        "time<=2020-01-01": [0, 1],
        "time>2020-01-01": [2, 3],
        "time>=2020-01-01 23:00": [1, 2, 3],
        "time=2020-01-03T9:00": [3],
        "is_new=TRUE": [0, 2],
        f"id={2**60 + 1}": [1],
        f"id>{2**60 + 1}": [2],
    }
    assert {where: select_indices(corpus, where) for where in cases} == cases
    assert read_source_lines(corpus, where=["lang=en", "score>1"]) == ["c c"]
    assert read_source_lines(corpus, where="score>1", limit=1) == ["b b"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("yaer>1", "no field 'yaer'.*year.*`where`"),
        ("year>=2O20", "holds numbers"),
        ("day>yesterday", "holds dates"),
        ("lang>5", "'en' in 'lang'.*needs a plain number"),
        ("id>2020-01-01", "Unix times|holds numbers"),
        ("time>2020-01-01T00:00Z", "a time with a zone with a time with no zone"),
    ],
)
def test_mismatched_types_are_an_error(corpus, where, message):
    with pytest.raises(W2VError, match=message):
        select_indices(corpus, where)


@pytest.mark.parametrize(
    "where", ["year", ">1", "a=>1", "a<>1", "a>", "a>1 and b<2", "a>01/02/2024", "a>1,000", "a<2023-02-30"]
)
def test_invalid_condition_is_a_usage_error(where):
    with pytest.raises(UsageError, match="`where`"):
        select_cells([1], where)


@pytest.mark.parametrize(
    ("cells", "where", "expected"),
    [
        (["9", "10", "NA", "", None, 11.5], "x>9", ["10", 11.5]),
        (["7", "A7", 7.0], "x=7", ["7", 7.0]),
        (["007", "7"], 'x="007"', ["007"]),
        (["1.1", "1.10"], "x='1.10'", ["1.10"]),
        (["北京", "上海", "a=b"], "x=北京", ["北京"]),
        (["1/2/2021", "12/30/2020"], "x>=2021-01-01", ["1/2/2021"]),
        (["2023-12", "2024-01"], "x=2024-01", ["2024-01"]),
        (["9:30", "10:15"], "x<10:00", ["9:30"]),
        (["2024-01-01T01:00:00+08:00", "2023-12-31T23:00Z"], "x=2024-01-01", ["2024-01-01T01:00:00+08:00"]),
        (["2024-01-01T01:00:00+08:00", "2023-12-31T23:00Z"], "x>2023-12-31T18:00Z", ["2023-12-31T23:00Z"]),
        ([["a", "b"], ["c"], []], "x=b", [["a", "b"]]),
        ([["a", "b"], ["c"], []], "x!=b", [["c"], []]),
    ],
)
def test_cells_compare_by_their_meaning(cells, where, expected):
    assert select_cells(cells, where) == expected


@pytest.mark.parametrize(
    ("cells", "where", "message"),
    [
        (["007", "7"], "x=7", "different id"),
        (["1,5"], "x=1.5", "plain number"),
        (["950", "1.200"], "x>1000", "thousands"),
        (["01/02/2024"], "x>2024-01-15", "`time_format`"),
        (["9.78014E+12"], "x=9780140000001", "rounded"),
    ],
)
def test_ambiguous_cells_are_an_error(cells, where, message):
    with pytest.raises(W2VError, match=message):
        select_cells(cells, where)


def test_time_format_and_skip_bad_apply():
    assert select_cells(["01/02/2024", "02/01/2024"], "x>2024-01-15", time_format="%d/%m/%Y") == ["01/02/2024"]
    assert select_cells(["1", "many", "3"], "x>0", skip_bad=True) == ["1", "3"]


def test_typed_columns_compare_as_displayed():
    zone = timezone(timedelta(hours=8))
    times = pa.array([datetime(2024, 1, 1, 1, tzinfo=zone), datetime(2023, 12, 31, 1, tzinfo=UTC)])
    table = pa.table({"text": ["a", "b"], "x": pa.array([0.1, 0.2], pa.float32()), "t": times, "tags": [[1, 2], None]})
    for where in "x=0.1", "t>=2024-01-01", "tags=2":
        assert select_indices(table, where) == [0]


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1), st.data())
def test_integers_compare_exactly(numbers, data):
    value = data.draw(st.sampled_from(numbers)) + data.draw(st.integers(-1, 1))
    assert select_cells(numbers, f"x<={value}") == [number for number in numbers if number <= value]


def test_rejected_json_record_needs_no_text():
    path = write_file("a.jsonl", format_jsonl([{"kind": "image"}, {"text": "a b"}, {"kind": "post", "text": "c d"}]))
    assert read_records(path, where="kind=post") == [["c", "d"]]


def test_events_are_filtered_before_grouping_and_limit():
    rows = "user,item,rating\nu,a,5\nv,b,1\nu,c,2\nv,d,4\nu,e,4\nv,f,5\n"
    options = {"field": "item", "group_by": "user", "where": "rating>=4"}
    assert read_source_lines(write_file("a.csv", rows), **options) == [["a", "e"], ["d", "f"]]
    assert read_source_lines("a.csv", **options, limit=3) == [["a", "e"], ["d"]]


def test_edges_are_filtered():
    table = pa.table({"source": ["a", "c"], "target": ["b", "d"], "year": [2019, 2020]})
    pyarrow.csv.write_csv(table, "a.csv")
    pq.write_table(table, "a.parquet")
    cases = [(corpus, "year>=2020") for corpus in ("a.csv", "a.parquet", table)]
    for corpus, where in [*cases, (write_file("a.txt", "a b 2019\nc d 2020\n"), "3>=2020")]:
        assert {node for walk in read_records(corpus, format="edges", where=where) for node in walk} == {"c", "d"}
    with pytest.raises(W2VError, match="None of the 2 rows matches"):
        read_records("a.csv", format="edges", where="year>2020")


def test_cached_corpus_keeps_its_conditions(w2v):
    path = write_file("a.csv", "year,text\n2019,a b\n2020,c d\n2021,e f\n")
    result = w2v("vocab a.csv --min-count 1 --where 'year>2019' --where 'year<2021'")
    assert "--where matched 1 of 3 rows" in result.stderr
    assert read_vocab_tsv() == "c\t1\nd\t1\n"
    path.write_text("year,text\n2019,x y\n2020,c d\n")
    assert read_cached_corpus() == [["c", "d"]]
    assert "--where" in w2v("train --where year=2019", status=2).stderr
    path.write_text("year,text\n2020,a b\n2020,c d\n")
    assert "has changed" in w2v("train", status=1).stderr
    assert "None of the 2 rows matches --where" in w2v("vocab a.csv --where year=1", status=1).stderr


def test_eval_next_rejects_items_that_a_filter_exposes(w2v):
    rows = [f"{user},i{(user + step * step) % 20},{step}" for user in range(60) for step in range(5)]
    write_file("a.csv", "\n".join(["user,item,step", *rows]))
    log = "a.csv --field item --group-by user --order-by step"
    w2v(f"train {log} --hold-out-last --where 'step<4' --threads 1 --dim 8")
    w2v(f"eval --next {log} --where 'step<4'")
    assert "knows the answers" in w2v(f"eval --next {log} --where 'step<3'", status=1).stderr
