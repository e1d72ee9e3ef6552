import csv
import datetime
import io
import json
import os
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from w2vcli.errors import W2VError
from w2vcli.io import table_writer
from w2vcli.io.output import open_output
from w2vcli.io.table_writer import write_batches, write_table

SCHEMA = pa.schema({"text": pa.string(), "count": pa.int64(), "score": pa.float64()})
TEXTS = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from('"\\\n\r\t,= '), max_size=6)
ROWS = st.fixed_dictionaries(
    {"text": st.none() | TEXTS, "count": st.none() | st.integers(-9, 2**62), "score": st.floats(-1e9, 1e9)}
)


def write_rows(name, batches, schema=SCHEMA, **options):
    write_table(Path(name), schema, (pa.RecordBatch.from_pylist(rows, schema) for rows in batches), **options)


def read_csv_rows(name, **options):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **options))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.lists(st.lists(ROWS, max_size=4), max_size=3))
def test_other_readers_recover_every_row_and_a_rewrite_needs_no_force(monkeypatch, batches):
    monkeypatch.setattr(table_writer, "_MAX_FORMATTED_BYTES", 50)
    for extension in "csv", "tsv", "json", "jsonl", "parquet":
        write_rows(f"t.{extension}", batches)
    expected = [row for rows in batches for row in rows]
    assert pq.read_table("t.parquet").to_pylist() == json.loads(Path("t.json").read_bytes()) == expected
    assert list(map(json.loads, Path("t.jsonl").read_bytes().splitlines())) == expected
    header, *rows = read_csv_rows("t.csv")
    assert header == SCHEMA.names
    for (text, count, score), row in zip(rows, expected, strict=True):
        assert text in (row["text"] or "", f"'{row['text']}")
        assert (int(count) if count else None, float(score)) == (row["count"], row["score"])
    assert pd.read_csv("t.tsv", sep="\t").shape == (len(expected), 3)


@pytest.mark.parametrize(("name", "delimiter"), [("t.csv", ","), ("t.tsv", "\t")])
def test_formulas_are_guarded_in_cells_and_headers_and_numbers_are_not(name, delimiter):
    texts = ["=1+1", "+a", "-b", "@c", " =d", "\u3000＝e"]
    schema = pa.schema({"=f": pa.string(), "n": pa.int64()})
    write_rows(name, [[{"=f": text, "n": -1} for text in [*texts, '"=g"']]], schema)
    expected = [["'=f", "n"], *([f"'{text}", "-1"] for text in texts), ['"=g"', "-1"]]
    assert read_csv_rows(name, delimiter=delimiter) == expected


def test_vectors_lists_dates_and_missing_values():
    types = {"v": pa.list_(pa.float32(), 2), "tags": pa.list_(pa.string()), "day": pa.date32(), "x": pa.float32()}
    first = {"v": [0.1, 2], "tags": ["a"], "day": datetime.date(2024, 1, 25), "x": 0.126}
    for name in "t.csv", "t.json":
        write_rows(name, [[{"x": float("nan")}, first]], pa.schema(types), decimals=2)
    assert read_csv_rows("t.csv") == [
        ["v_0", "v_1", "tags", "day", "x"],
        [""] * 5,
        ["0.1", "2.0", '["a"]', "2024-01-25", "0.13"],
    ]
    assert json.loads(Path("t.json").read_text()) == [dict.fromkeys(types), first | {"day": "2024-01-25", "x": 0.13}]


def test_each_batch_may_have_its_own_dictionary():
    batches = [pa.record_batch({"text": pa.array([text]).dictionary_encode()}) for text in "ab"]
    write_table(Path("t.csv"), pa.schema({"text": pa.string()}), batches)
    assert read_csv_rows("t.csv") == [["text"], ["a"], ["b"]]


@pytest.mark.parametrize("name", ["t.csv.gz", "t.json", "t.parquet"])
def test_a_failure_in_a_later_batch_keeps_the_old_file(name):
    def generate_batches():
        yield [{"text": "new"}]
        open("missing.txt").close()

    write_rows(name, [[{"text": "old"}]])
    before = Path(name).read_bytes()
    with pytest.raises(FileNotFoundError, match=r"missing\.txt"):
        write_rows(name, generate_batches())
    assert (os.listdir(), Path(name).read_bytes()) == ([name], before)


def test_a_file_that_appears_while_writing_is_kept():
    with pytest.raises(W2VError, match="force=True"), open_output(Path("a.png"), ["png"]):
        Path("a.png").write_text("my notes")
    assert Path("a.png").read_text() == "my notes"


def test_a_users_own_keras_model_is_kept():
    with zipfile.ZipFile("net.keras", "w") as archive:
        archive.writestr("config.json", json.dumps({"config": {"name": "sequential"}}))
    with pytest.raises(W2VError, match="force=True"), open_output(Path("net.keras"), ["keras"]):
        pass


def test_an_earlier_table_with_a_long_text_is_recognised():
    for text in "a" * 200_000, "b":
        write_rows("t.csv", [[{"text": text}]])
    assert read_csv_rows("t.csv")[1][0] == "b"


def test_json_escapes_terminal_controls_and_embeds_json_columns():
    batch = pa.record_batch({"a": ["\x9b"], "b": [["\u2028"]], "c": pa.array(['{"k": "\x7f"}'], pa.json_())})
    write_batches(output := io.BytesIO(), "jsonl", batch.schema, [batch])
    assert output.getvalue() == b'{"a": "\\u009b", "b": ["\\u2028"], "c": {"k": "\\u007f"}}\n'


def test_text_that_is_a_negative_number_is_not_guarded():
    write_rows("t.csv", [[{"text": text} for text in ("-5", "-0.25", "-5+1")]])
    assert [row[0] for row in read_csv_rows("t.csv")[1:]] == ["-5", "-0.25", "'-5+1"]
