"""`--keep-columns` and `--where` carry a source's columns and row indices into the output of `search` and `vector`."""

import csv
import datetime
import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import w2vcli
from tests.inference.models import parse_output, save_vectors

ROWS = [
    {"id": "007", "year": "2019", "note": "-5", "text": "east"},
    {"id": "008", "year": "2020", "note": 'a, "b"\nc', "text": "north"},
    {"id": "009", "year": "2018", "note": "x", "text": "east north"},
    {"id": "010", "year": "2021", "note": "科学", "text": "east"},
]
VECTORS = [[1, 0], [0, 1], [0.5, 0.5], [1, 0]]
VECTOR = "vector --text rows.csv --weighting none"
SEARCH = "search east --in rows.csv"


@pytest.fixture(autouse=True)
def model_and_corpus(workspace):
    save_vectors(["east", "north"], [[1, 0], [0, 1]])
    with open("rows.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ROWS[0])
        writer.writeheader()
        writer.writerows(ROWS)


def read_csv(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def read_jsonl(path):
    return list(map(json.loads, Path(path).read_text("utf-8").splitlines()))


def write_jsonl(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


def test_json_has_the_source_row_and_the_kept_columns(w2v):
    assert parse_output(w2v(VECTOR, "--keep-columns", "id, note", "--where", "year>=2020", "--json")) == [
        {"record": row, "columns": {"id": ROWS[row]["id"], "note": ROWS[row]["note"]}, "vector": VECTORS[row]}
        for row in (1, 3)
    ]
    assert parse_output(w2v(VECTOR, "--where", "year=2021", "--json")) == [
        {"record": 3, "columns": {}, "vector": [1, 0]}
    ]
    assert parse_output(w2v(VECTOR, "--where", "year=1900", "--json")) == []
    assert parse_output(w2v(SEARCH, "--keep-columns", "id", "--where", "year>=2020", "-n", 1, "--json")) == [
        {"record": 3, "score": 1, "text": "east", "columns": {"id": "010"}}
    ]


def test_piped_lines_have_the_kept_columns_before_the_last_field(w2v):
    assert (
        w2v(SEARCH, "--keep-columns", "id", "--keep-columns", "year", "-n", 1).stdout == "0\t1.0000\t007\t2019\teast\n"
    )
    assert w2v(VECTOR, "--keep-columns", "note").stdout.splitlines()[1] == '1\ta, "b"\\nc\t0.0 1.0'


def test_search_writes_tables(w2v):
    for name in "hits.csv", "hits.jsonl", "hits.parquet", "hits.csv":
        assert not w2v(SEARCH, "--all", "--keep-columns", "id,note,text", "-o", name).stdout
    expected = [(row["id"], row["note"], row["text"]) for row in ROWS]
    for rows in read_csv("hits.csv"), pq.read_table("hits.parquet").to_pylist():
        assert list(rows[0]) == ["record", "score", "id", "note", "columns.text", "text"]
        assert [(row["id"], row["note"], row["columns.text"]) for row in rows] == expected
        assert [float(row["score"]) for row in rows] == pytest.approx([1, 0, 0.5**0.5, 1])
    assert read_jsonl("hits.jsonl") == parse_output(w2v(SEARCH, "--all", "--keep-columns", "id,note,text", "--json"))


def test_search_never_replaces_its_corpus_or_another_table(w2v):
    content = Path("rows.csv").read_bytes()
    Path("copy.csv").write_bytes(content)
    assert "the corpus itself" in w2v(SEARCH, "-o", "rows.csv", "--force", status=2).stderr
    assert "--force" in w2v(SEARCH, "-o", "copy.csv", status=1).stderr
    assert Path("rows.csv").read_bytes() == Path("copy.csv").read_bytes() == content


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.jsonl", "out.json", "out.parquet", "-"])
def test_similar_reads_vectors_with_kept_columns(w2v, name):
    arguments = ["--keep-columns", "id,note", "--where", "year>=2020"] + ["-o", name] * (name != "-")
    result = w2v("similar -n 1 --from-vector", name, input=w2v(VECTOR, *arguments).stdout)
    assert result.stdout == "0\tnorth\t1.0000\n1\teast\t1.0000\n"


def test_npy_holds_filtered_rows_but_no_columns(w2v):
    w2v(VECTOR, "--where", "year>=2020", "-o", "out.npy")
    assert np.load("out.npy").tolist() == [[0, 1], [1, 0]]
    assert ".parquet" in w2v(VECTOR, "--keep-columns", "id", "-o", "out.npy", status=2).stderr


def test_parquet_columns_keep_their_types(w2v):
    columns = {"id": pa.array([2**60, None]), "day": [datetime.date(2020, 1, 2)] * 2, "tags": [["a"], []]}
    pq.write_table(table := pa.table({**columns, "text": ["east", "north"]}), "in.parquet")
    line = "vector --text in.parquet --field text --keep-columns id,day,tags"
    w2v(line, "-o", "out.parquet")
    assert pq.read_table("out.parquet").select(list(columns)).to_pylist() == table.select(list(columns)).to_pylist()
    assert parse_output(w2v(line, "--json"))[0]["columns"] == {"id": 2**60, "day": "2020-01-02", "tags": ["a"]}
    assert w2v(line).stdout.startswith(f'0\t{2**60}\t2020-01-02\t["a"]\t')


def test_json_values_of_mixed_types_are_kept_or_rejected(w2v, small_batches):
    values = [*range(5000), "007", None, {"a": [1.5]}, True]
    write_jsonl("in.jsonl", [{"id": value, "text": "east"} for value in values])
    line = "search east --in in.jsonl --all --keep-columns id"
    assert [hit["columns"]["id"] for hit in parse_output(w2v(line, "--json"))] == values
    w2v(line, "-o", "out.csv")
    assert [row["id"] for row in read_csv("out.csv")][-5:] == ["4999", "007", "", '{"a":[1.5]}', "true"]
    assert "JSONL or CSV" in w2v(line, "-o", "out.parquet", status=1).stderr
    assert not Path("out.parquet").exists()


@pytest.mark.parametrize(
    ("line", "status"),
    [
        (f"{SEARCH} --keep-columns absent --json", 1),
        (f"{SEARCH} --keep-columns id,", 2),
        ("vector east --keep-columns id", 2),
    ],
)
def test_invalid_columns_are_an_error(w2v, line, status):
    assert not w2v(line, status=status).stdout


def test_a_hit_has_columns_and_unpacks_as_three_fields():
    (hit,) = w2vcli.load().search("east", "rows.csv", 1, keep_columns=["id", "year"], where="year>=2020")
    record, score, text = hit
    assert (record, score, text, hit.columns) == (3, 1, "east", {"id": "010", "year": "2021"})
    assert pickle.loads(pickle.dumps(hit))._asdict() == hit._asdict()
    assert [hit.columns for hit in w2vcli.load().search_all("east", ["east"])] == [None]


def test_text_vectors_returns_records_and_columns(small_batches):
    vectors, options = w2vcli.load(), {"weighting": "none", "where": "year>=2020"}
    records, columns, matrix = vectors.text_vectors(ROWS * 30, keep_columns="id", **options)
    assert (records.tolist(), columns) == (list(range(1, 120, 2)), {"id": ["008", "010"] * 30})
    assert matrix.tolist() == vectors.text_vectors(ROWS * 30, **options).tolist() == [[0, 1], [1, 0]] * 30


def test_the_best_hits_keep_their_columns_across_batches(small_batches):
    random = np.random.default_rng(0)
    records = [{"id": index, "text": " ".join(random.choice(["east", "north"], 9))} for index in range(300)]
    hits = w2vcli.load().search("east", records, 25, keep_columns=["id"], weighting="none")
    expected = sorted(records, key=lambda record: -record["text"].count("east"))[:25]
    assert [{"id": hit.columns["id"], "text": hit.text} for hit in hits] == expected
