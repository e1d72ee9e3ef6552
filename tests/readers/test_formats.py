import csv
import io
import json
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import w2vcli
from tests.corpus.helpers import (
    RECORDS,
    VOCAB_TSV,
    format_jsonl,
    read,
    read_cached_corpus,
    read_records,
    read_tokens,
    read_vocab_tsv,
    write_file,
)
from w2vcli.io import lines
from w2vcli.readers import plugins, records

TEXTS = [" ".join(record) for record in RECORDS]


@pytest.mark.parametrize(
    ("lines", "field"),
    [
        (RECORDS, None),
        (TEXTS, None),
        ([{"text": TEXTS[0]}, {"words": RECORDS[1], "text": "other"}], None),
        ([{"a": {"b": record}} for record in RECORDS], "a.b"),
        ([{"a.b": text} for text in TEXTS], "a.b"),
        ([{"parts": [text]} for text in TEXTS], "parts.0"),
        ([{"text": text.replace(" ", "\u2028", 1).replace(" ", "\n")} for text in TEXTS], None),
        ([RECORDS[0], [], {"text": None, "score": float("nan")}, ["café", "技术", "科学", 2020]], None),
    ],
)
def test_json_records_of_every_shape(lines, field):
    assert read_records(write_file("a.jsonl", format_jsonl(lines)), field=field) == RECORDS


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"words": ["a", ', "not valid JSON"),
        (r'{"words": ["a", "\ud83d"]}', "lone surrogate"),
        (r'{"text": "a \ud83d"}', "lone surrogate"),
        ('{"title": "a", "body": {"cut": "b"}}', "fields seen: title, body.cut"),
        ('["a", null]', "a null where a token"),
        ('{"words": [["a"]]}', "a list value where a token"),
        ('{"text": 7}', "where a text or a list"),
        ("[123456789012345678901234567890, 1]", "too large"),
    ],
)
def test_a_bad_json_line_is_named_or_skipped(w2v, line, message):
    write_file("a.jsonl", f"{json.dumps(RECORDS[0])}\n\n{line}\n{json.dumps(RECORDS[1])}\n")
    error = w2v("vocab a.jsonl", status=1).stderr
    assert "a.jsonl, line 3," in error
    assert message in error
    assert "Skipped 1 bad" in w2v("vocab a.jsonl --skip-bad --min-count 1").stderr
    assert read_cached_corpus() == RECORDS


@pytest.mark.parametrize("sentences", [["我们 学习 科学"], ["今天我们学习科学。"], ["We learn.", "Then we rest."]])
def test_lists_of_sentences_are_no_token_lists(w2v, sentences):
    write_file("a.jsonl", format_jsonl([{"id": 1, "words": sentences}] * 3))
    error = w2v("vocab a.jsonl --min-count 1", status=1).stderr
    assert "whole sentences" in error
    assert "fields seen: id, words" in error
    assert len(read_records("a.jsonl", tokenizer="jieba")[0]) >= 3


def test_tokens_with_odd_characters_keep_their_ids(w2v):
    tokens = ["a\tb", "a\nb", "a\\nb", "\\", "\x85", "new york", "a\rb", "\0", " "]
    w2v("vocab --min-count 1", write_file("a.jsonl", format_jsonl([tokens, ["", *tokens]])))
    assert read_cached_corpus() == [tokens, tokens]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id;Text \n1,5;科学 技术 科学\n;\n  \n2;café 技术 科学 2020\n"),
        ("a.csv", 'sep=;\n"id";"text"\n"1";"科学\n技术 科学"\n"2";"café 技术 科学 2020"\n'),
        ("a.csv", "text\n科学 技术 科学\ncafé 技术 科学 2020\n"),
        ("a.tsv", 'title\ttext\n"Hello\t科学 技术 科学\n"Hi" he said\tcafé 技术 科学 2020\n'),
        ("a.tsv", 'title\ttext\n"a ""b"""\t"科学\t技术 科学"\nc\tcafé 技术 科学 2020\n'),
    ],
)
def test_tables_as_spreadsheets_and_scripts_write_them(name, content):
    assert read_records(write_file(name, content)) == RECORDS


@pytest.mark.parametrize("ids", ["123", "abc"])
@pytest.mark.parametrize("after", ["", "no tab here\n"])
def test_quotation_marks_on_two_rows_of_plain_tsv_do_not_join_them(small_batches, ids, after):
    rows = zip(ids, ['"so good', "plain row", 'a 7"'], strict=True)
    path = write_file("a.tsv", "id\ttext\n" + "".join(f"{id}\t{text}\n" for id, text in rows) + after)
    assert read_records(path, tokenizer="space", skip_bad=True) == [['"so', "good"], ["plain", "row"], ["a", '7"']]


def test_a_header_cell_may_hold_a_newline(w2v):
    content = f'id,"row\nnumber",text\n1,1,{TEXTS[0]}\n2,2,{TEXTS[1]}\n'
    assert read_records(write_file("a.csv", content)) == RECORDS
    assert "line 5," in w2v("vocab", write_file("a.csv", content + "3\n"), status=1).stderr


def test_a_long_cell_beside_a_stray_quotation_mark():
    path = write_file("a.csv", f'size,text\n7",a b\n8,"{"c d " * 50_000}"\n')
    assert read_records(path) == [["a", "b"], ["c", "d"] * 50_000]


LISTS = [["new york", "tea", "it's", "科学😀"], ["green", "tea"], ['a "b"', "c\\d", ", ", "x"] * 9]
WRITERS = {
    "pandas": str,
    "JSON": json.dumps,
    "compact JSON": lambda tokens: json.dumps(tokens, separators=",:", ensure_ascii=False),
    "NumPy": lambda tokens: str(np.array(tokens)),
    "NumPy's items": lambda tokens: str(list(np.array(tokens))),
    "tuples": lambda tokens: str(tuple(tokens)),
}


def write_csv(name, rows):
    file = io.StringIO()
    csv.writer(file).writerows(rows)
    return write_file(name, file.getvalue())


@pytest.mark.parametrize("writer", WRITERS)
def test_a_list_saved_as_text_is_a_token_list(writer):
    cells = [*map(WRITERS[writer], LISTS), "", "[]"]
    pq.write_table(pa.table({"words": cells}), "a.parquet")
    lines = write_file("a.jsonl", format_jsonl({"words": cell} for cell in cells))
    for corpus in write_csv("a.csv", [("id", "words"), *enumerate(cells)]), "a.parquet", lines, cells:
        assert read_records(corpus) == LISTS


def test_lists_of_numbers_and_lists_printed_to_a_text_file():
    assert read_records(["[10, 7]", str(np.array([3, 100]))]) == [["10", "7"], ["3", "100"]]
    assert read_records(write_file("a.txt", "\n".join(map(str, LISTS)))) == LISTS


def test_a_list_among_cells_of_prose_is_a_token_list(small_batches):
    path = write_csv("a.csv", [["text"], *[["plain words"]] * 200, [LISTS[0]], ['["green","tea"]']])
    assert read_records(path)[-3:] == [["plain", "words"], *LISTS[:2]]


def test_brackets_in_prose_stay_text():
    texts = ["[deleted]", "[1] a note", '["I agree with all of you on this."]', "plain words", "and more"]
    assert read_records(texts, tokenizer="space") == [text.split() for text in texts]


@pytest.mark.parametrize("cut", [str(np.array(["a"] * 2000)), str(np.arange(2000)), "['a', 'b"])
def test_a_list_that_was_cut_short_is_a_bad_record(w2v, cut):
    path = write_csv("a.csv", [["words"], [RECORDS[0]], [cut], [RECORDS[1]]])
    assert "a.csv, record 2, starts like a list" in w2v("vocab", path, status=1).stderr
    assert read_records(path, skip_bad=True) == RECORDS


def test_a_parquet_directory_from_spark_or_dask():
    for clutter in "_SUCCESS", "_metadata", "_common_metadata", "_committed_123", "_temporary/0/part", ".part.crc":
        write_file(f"a.parquet/{clutter}", b"PAR1\0")
    pq.write_table(pa.table({"words": RECORDS[:1]}), "a.parquet/_first.snappy.parquet")
    pq.write_table(pa.table({"words": RECORDS[1:]}), "a.parquet/part.1.parquet")
    assert read_records("a.parquet") == RECORDS


@pytest.mark.parametrize(("row", "message"), [("2,a,b", "2 columns"), ('2,"a b', "quotation mark")])
def test_a_broken_row_does_not_consume_later_rows(w2v, row, message):
    write_file("a.csv", f'id,text\n1,"科学\n技术 科学"\n{row}\n3,café 技术 科学 2020\n')
    error = w2v("vocab a.csv", status=1).stderr
    assert "a.csv, line 4," in error
    assert message in error
    assert read_records("a.csv", skip_bad=True) == RECORDS


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('ab é,;"\n\t', max_size=90), max_size=8), st.sampled_from(["csv", "tsv"]))
def test_whatever_python_writes_as_a_table_is_read_back(small_batches, texts, extension):
    texts, file = ["a b", *texts], io.StringIO()
    csv.writer(file, "excel" if extension == "csv" else "excel-tab").writerows([("id", "text"), *enumerate(texts)])
    path = write_file(f"a.{extension}", file.getvalue())
    assert read_tokens(path, read(path, tokenizer="space")[0]) == [text.split() for text in texts]


@pytest.mark.parametrize(
    ("column", "field"),
    [
        (pa.array([*TEXTS, None]), "it"),
        (pa.array(TEXTS, pa.large_string()), "it"),
        (pa.array(TEXTS).dictionary_encode(), "it"),
        (pa.array([None, *RECORDS]), "it"),
        (pa.array(RECORDS, pa.large_list(pa.large_string())), "it"),
        (pa.array([{"n": 1, "cut": record} for record in RECORDS]), "it.cut"),
    ],
)
def test_parquet_columns(column, field):
    pq.write_table(pa.table({"id": range(len(column)), "it": column}), "a.parquet", row_group_size=1)
    assert read_records("a.parquet", field=field) == RECORDS


def test_parquet_named_after_the_compression_of_its_columns():
    pq.write_table(pa.table({"words": RECORDS}), "a.parquet.gz", compression="gzip")
    assert read_records("a.parquet.gz") == RECORDS


def test_tables_without_the_field_list_theirs(w2v):
    pq.write_table(pa.table({"id": [1], "body": ["a b"]}), "a.parquet")
    for path in "a.parquet", write_file("a.csv", "id,body\n1,a b\n"):
        assert "fields seen: id, body" in w2v("vocab", path, status=1).stderr
    cut = write_file("b.parquet", Path("a.parquet").read_bytes()[:-20])
    assert "damaged or is not a Parquet" in w2v("vocab", cut, status=1).stderr


def test_a_record_past_the_limit_is_refused(w2v, small_batches, monkeypatch):
    for module in lines, records:
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 200)
    monkeypatch.setattr("w2vcli.readers.jsonl._HEAD_BYTES", 9)
    for path in write_file("a.jsonl", format_jsonl(["a", "b " * 300])), write_file("a.csv", 'text\n"' + "a b\n" * 300):
        assert "line 2, starts a record of over" in w2v("vocab", path, status=1).stderr
    with pytest.raises(w2vcli.W2VError, match="record 1, is over"):
        read([["a"] * 300])


def test_python_iterables():
    def refill_list(tokens):
        for record in RECORDS:
            tokens[:] = record
            yield tokens

    lines = io.StringIO("\n".join(TEXTS))
    for corpus in TEXTS, RECORDS, map(tuple, RECORDS), map(np.array, RECORDS), refill_list([]), lines, np.array(TEXTS):
        assert w2vcli.build_vocab(corpus, min_count=1).words == ["科学", "技术", "2020", "café"]
        assert read_cached_corpus() == RECORDS


def test_strings_in_a_list_are_text_and_never_opened():
    path = write_file("a.txt", "secret words")
    assert read_records(["a.txt", "env:HOME", "a b"]) == [["a.txt"], ["env:HOME"], ["a", "b"]]
    assert read_records([path]) == read_records("a.txt") == [["secret", "words"]]
    with pytest.raises(w2vcli.UsageError, match=r"pathlib\.Path"):
        read(["a.txt"])
    with pytest.raises(w2vcli.UsageError, match="no option 'mincount'"):
        w2vcli.build_vocab(path, mincount=1)


def test_an_iterable_that_raises_fails_promptly(small_batches):
    def corpus():
        yield from TEXTS * 50
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        w2vcli.build_vocab(corpus())
    assert not Path("w2v-model").exists()


def test_the_example_plugin(w2v, monkeypatch, request):
    example = Path(__file__).parents[2] / "examples" / "sqlite-reader"
    project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
    ((group, points),) = project["entry-points"].items()
    write_file("site/w2v_sqlite-1.dist-info/METADATA", "Name: w2v-sqlite\n")
    write_file("site/w2v_sqlite-1.dist-info/entry_points.txt", f"[{group}]\nsqlite = {points['sqlite']}\n")
    monkeypatch.syspath_prepend(example)
    monkeypatch.syspath_prepend(Path("site").resolve())
    plugins.find_plugins.cache_clear()
    request.addfinalizer(plugins.find_plugins.cache_clear)
    with closing(sqlite3.connect("news.sqlite")) as database, database:
        database.execute("CREATE TABLE articles (body)")
        database.executemany("INSERT INTO articles VALUES (?)", [[text] for text in TEXTS])
    for location in "news.sqlite", "sqlite://news.sqlite":
        w2v(f"vocab {location} --collection articles --field body --min-count 1")
        assert read_vocab_tsv() == VOCAB_TSV
    assert "no such table" in w2v("vocab news.sqlite --collection other", status=1).stderr
