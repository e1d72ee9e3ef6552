"""Files that are not laid out as a record a line under a header: JSON arrays, titled tables, wrapped books."""

import json
import textwrap

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.corpus.helpers import RECORDS, format_jsonl, read_records, write_file
from tests.readers.helpers import read_batches, read_source_lines
from w2vcli import W2VError
from w2vcli.readers import jsonl as json_reader
from w2vcli.readers.metadata import MetadataRequest, RecordMetadata

TEXTS = [" ".join(record) for record in RECORDS]


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize("document", [[{"text": text} for text in TEXTS], RECORDS, TEXTS])
def test_a_json_array_is_read_as_its_lines_would_be(document, indent):
    text = json.dumps(document, indent=indent, ensure_ascii=False)
    assert read_records(write_file("a.json", "\ufeff" + text.replace("\n", "\r\n"))) == RECORDS


def test_indented_objects_are_records_and_one_list_in_jsonl_is_a_token_list():
    assert (
        read_source_lines(write_file("a.json", "".join(json.dumps({"text": text}, indent=1) for text in TEXTS)))
        == TEXTS
    )
    assert read_source_lines(write_file("a.jsonl", format_jsonl(RECORDS[:1]))) == RECORDS[:1]
    assert read_source_lines(write_file("b.json", format_jsonl(RECORDS))) == RECORDS


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('a é😀"\\,]}[{', max_size=99), min_size=1, max_size=9), st.booleans())
def test_an_array_may_be_cut_anywhere(small_batches, monkeypatch, texts, escaped):
    monkeypatch.setattr(json_reader, "_HEAD_BYTES", 9)
    document = [{"n": -1.5e10, "text": f"x{text}", "is": [None, False]} for text in texts]
    assert read_source_lines(write_file("a.json", json.dumps(document, ensure_ascii=escaped))) == [
        f"x{text}" for text in texts
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[\n{"text": "a b"},\n{"text": "c', "line 3, is not valid JSON"),
        ('[\n{"text": "a b"}\n', "where the file ends"),
        ('[\n{"text": "a b"}\n{"text": "a b"}]', "line 3, is not valid JSON"),
        ('[\n{"text": "科学"}]'.encode("gbk"), "line 2, is not valid UTF-8. Name the file's encoding"),
        ('[\n{"text": "a"}]'.encode("utf-16-le"), "encoding="),
    ],
)
def test_skip_bad_does_not_skip_a_malformed_array(content, message):
    with pytest.raises(W2VError, match=message):
        read_source_lines(write_file("a.json", content), skip_bad=True)


@pytest.mark.parametrize(
    "above",
    ["Report\n", "Report,,\n,,\n", '"A ""big"", long\ntitle"\n\n', "Exported,2024-01-01\nText,all\n", '# 7" text\n'],
)
@pytest.mark.parametrize("delimiter", ",;")
def test_title_rows_above_a_header(above, delimiter):
    content = above + f"id,text,label\n1,{TEXTS[0]},a\n2,{TEXTS[1]},b\n"
    path = write_file("a.csv", content.replace(",", delimiter))
    assert read_source_lines(path) == read_source_lines(path, field="2") == TEXTS


def test_a_cell_of_data_is_not_taken_for_the_header():
    with pytest.raises(W2VError, match="fields seen: id, type, body"):
        read_source_lines(write_file("a.csv", "id,type,body\n1,text,a b\n2,image,c d\n"))


@pytest.mark.parametrize(
    ("content", "field"),
    [
        ("2,{}\n3,{}\n", "2"),
        ("sport;{}\nnews;{}\n", "2"),
        ('"3","a, b","{}"\n"2","c","{}"\n', "3"),
        ("{}\n{}\n", "1"),
        (",{}\nnews,{}\n", "2"),
        ("7,none,{}\n8,1.5,{}\n", "3"),
        ("My table\n1,{}\n2,{}\n", "2"),
        ("id,body\n1,{}\n2,{}\n", "2"),
        ("2,id\n{},7\n{},8\n", "2"),
        (",0,1\n0,a,{}\n1,b,{}\n", "1"),
        ("id,2020\n1,{}\n2,{}\n", "2020"),
    ],
)
def test_a_number_picks_a_column_unless_a_header_has_that_name(content, field):
    assert read_source_lines(write_file("a.csv", content.format(*TEXTS)), field=field) == TEXTS


def test_a_table_with_no_header_names_the_option(w2v):
    write_file("a.csv", "1,a b\n2,c d\n")
    assert "give a column's number" in w2v("vocab a.csv", status=1).stderr
    assert "a number from 1 to 2" in w2v("vocab a.csv --field 3", status=1).stderr


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("{n} 1{n}", "--format edges"),
        ("{n}\t1{n}", "--format edges"),
        ("{n},1{n}", "--format edges"),
        ("{n} 1{n} 0.5", "--format edges --weights"),
        ("u{n},item{n},17000000{n}", "--group-by"),
        ("u{n};green tea;2024-01-01 10:00:00", "--group-by"),
        ("{n}\t1{n}\t3\t88125094{n}", "--group-by"),
    ],
)
def test_events_and_edges_given_as_text_name_their_option(w2v, line, option):
    write_file("a.txt", "# a comment\n" + "".join(line.format(n=n % 7) + "\n" for n in range(30)))
    assert option in w2v("vocab a.txt", status=1).stderr
    assert "looks like" not in w2v("vocab a.txt --format text --tokenizer words --min-count 1").stderr


@pytest.mark.parametrize("line", ["alice bob{n}", "{n} 1{n} 2{n}"])
def test_distinct_rows_of_ids_are_not_read_as_text(w2v, line):
    path = write_file("a.txt", "".join(line.format(n=n) + "\n" for n in range(30)))
    assert "--format edges" in w2v("vocab", path, status=1).stderr


@pytest.mark.parametrize(
    ("line", "has_note"),
    [
        ("alice bob{n}", True),
        ("{n} 1{n} 2{n}", True),
        ("{n} 1{n} 2{n} 3 4 5", False),
        ("the cat sat", False),
        ("Well, said he, that is all", False),
        ("{n}, and then we all went home to rest, 2020", False),
        ("{n}\tgood film", False),
    ],
)
def test_what_may_be_text_is_read(w2v, line, has_note):
    path = write_file("a.txt", "".join(line.format(n=n % 7) + "\n" for n in range(30)))
    assert ("looks like" in w2v("vocab", path).stderr) == has_note


@pytest.mark.parametrize(
    "paragraphs",
    [
        ["It was a well-known, long-standing truth that nobody read it. " * 3 + "End.", "Then - 2020 came."],
        ["今天我们学习科学，明天学习“技术”。" * 4, "第二段。"],
        ["今天 我们 学习 科学 和 技术 " * 5 + "。", "第二 段"],
    ],
)
def test_paragraphs_undo_the_wrapping(paragraphs):
    for width in 13, 20, 70:
        book = "\n\n \n".join(textwrap.fill(text, width) for text in paragraphs)
        assert read_source_lines(write_file("a.txt", f"\n{book}".replace("\n", " \n")), paragraphs=True) == paragraphs


def test_one_table_does_not_reject_a_directory_of_texts(w2v):
    write_file("news/1.txt", "the cat sat down\n" * 5), write_file("news/2.txt", "1 2\n3 4\n5 6\n")
    assert "2.txt was read as plain text, but" in w2v("vocab news").stderr


def test_an_indent_starts_a_paragraph(small_batches):
    book = "\u3000\u3000一二\n三。\n\u3000\u3000四。\n\u3000\u3000五。\n\n    A b\nc.\n    D\n    e.\n" * 5
    assert (
        read_source_lines(write_file("a.txt", book), paragraphs=True)
        == ["一二三。", "四。", "五。", "A b c.", "D e."] * 5
    )


def read_texts_and_labels(corpus, label=None, **options):
    batches = read_batches(corpus, metadata=MetadataRequest(labels=label, texts=True), **options)
    metadata = RecordMetadata.concatenate([batch.metadata for batch in batches])
    return metadata.texts.to_pylist(), metadata.labels.to_pylist() if label else []


def test_originals_are_numbered_as_the_records_are(small_batches):
    texts = ["One,\ntwo.", "", "three " * 30]
    rows = [{"text": text, "label": label} for text, label in zip(texts, [1, None, 2], strict=True)]
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    table = write_file("a.csv", f'label,text\n1,"{texts[0]}"\nbroken\n\n2,{texts[2]}\n')
    lines = write_file("a.jsonl", format_jsonl(rows[:1]) + "broken\n" + format_jsonl(rows[2:]))
    for corpus in iter(rows), "a.parquet", table, lines:
        assert read_texts_and_labels(corpus, "label", skip_bad=True) == (texts, [["1"], [], ["2"]])
    assert read_texts_and_labels(write_file("a.txt", f"a\n\n{texts[2]}")) == (["a", "", texts[2]], [])
    assert read_texts_and_labels([{"words": iter("ab"), "tags": ["x", 1]}], "tags") == (["a b"], [["x", "1"]])
    with pytest.raises(W2VError, match=r"no field 'topic' .* `labels`"):
        read_texts_and_labels(rows, "topic")
