import gzip
import io

import openpyxl
import pytest

from tests.corpus.helpers import read, read_records, read_tokens, write_file
from w2vcli import W2VError
from w2vcli.text.wordlists import read_entries, read_word_list


def test_a_dictionarys_columns_are_not_entries():
    entries = write_file("dict.txt", "New York 5 ns\n深度学习 5 NZ\n云计算 n\niPhone 15 Pro\nsan jose\t7\n")
    model, _ = read(["我在New York研究深度学习。"], user_dict=entries)
    assert model.text_files["user-dict.txt"].decode() == "New York\niPhone 15 Pro\nsan jose\n云计算\n深度学习\n"
    assert read_tokens(["New York研究深度学习。", "New Yorker，研究。"], model) == [
        ["New York", "研究", "深度学习"],
        ["研究"],
    ]


@pytest.mark.parametrize(
    "content",
    [
        '["the", "of course"]',
        '[\n  "the",\n  "of course"\n]\n',
        "['the', 'of course']",
        "the, of course",
        "the，of course\n",
        "\ufeffthe\r\nof  course\r\n\r\n",
        "word,count\nthe,9\nof course,3\n",
    ],
)
def test_stop_words_in_any_form(content):
    stopwords, text = write_file("stop.txt", content), "of course the course of events"
    assert read_records([text], stopwords=stopwords) == [["course", "of", "events"]]
    assert read_records([text.split()], stopwords=stopwords) == [["course", "of", "events"]]


@pytest.mark.parametrize("content", ['{"en": ["the"]}', '["the", "of"', "the of and"])
def test_ambiguous_list_is_rejected(content):
    with pytest.raises(W2VError, match="one entry on each line"):
        read(["the course of events"], stopwords=write_file("stop.txt", content))


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_lists_may_be_in_the_corpuss_encoding(encoding):
    corpus = write_file("a.txt", "今天我们学习科学。".encode("gbk"))
    lists = {
        "stopwords": write_file("s.txt", "我们".encode(encoding)),
        "user_dict": write_file("d.txt", "学习科学".encode(encoding)),
    }
    assert read_records(corpus, encoding="gb18030", **lists) == [["今天", "学习科学"]]


def test_the_longest_entry_that_is_not_inside_a_word_wins():
    entries = ["A股", "A股市场", "股市B", "卡拉OK", "卡拉O", *(f"第{number}X" for number in range(5000))]
    expected = ["A股市场", "NBA", "股", "卡拉OK", "卡拉", "OKAY", "第4999X"]
    assert read_records(["A股市场，NBA股，卡拉OK，卡拉OKAY，第4999X。"], user_dict=entries, tokenizer="jieba") == [
        expected
    ]


def format_workbook(rows):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append(row)
    workbook.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize("option", ["stopwords", "user_dict"])
@pytest.mark.parametrize(
    "content",
    [
        format_workbook([["the"], ["of course"], ["的"]]),
        format_workbook([["Export"], [], ["count", "word"], [9, "the"], [3, "of course"], [1, "的"]]),
        gzip.compress("the\nof course\n的\n".encode()),
        'sep=;\r\nword;note\r\nthe;article\r\n"of course";"a; b"\r\n的;\r\n',
        "the\t9\nof course\t3\n的\t1\n",
        "the,\nof course,\n的\n",
        "'the', 'of course'，'的'",
    ],
    ids=["workbook", "workbook with title", "gzip", "excel csv", "counts", "trailing commas", "mixed separators"],
)
def test_tables_give_their_column_of_words(option, content):
    entries = read_word_list(write_file("list", content), option)
    assert list(filter(None, entries)) == ["the", "of course", "的"]


@pytest.mark.parametrize("entries", [["the", "1", "2"], [",", '"', ";", "，", "的", "|"], ["1,000", "2,000"], []])
def test_single_column_is_read_unchanged(entries):
    assert read_word_list(write_file("stop.txt", "\n".join(entries)), "stopwords") == entries


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("iphone 15\npixel 8\n", ["iphone 15", "pixel 8"]),
        ("Batman, The\nFly, The\n", ["Batman, The", "Fly, The"]),
        ("a b c d e f g", ["a b c d e f g"]),
        (' \t9\n"a"\t3\nb\t1\n', [" ", '"a"', "b"]),
        ("word\tcount\na\t3\nb\t1\n", ["a", "b"]),
        ('word,count\n"Fly, The",3\nb,1\n', ["Fly, The", "b"]),
        ("\ufeff3\r\n\r\n60\t9\r\n", ["3", "60"]),
        ('["a", "b c"]', ["a", "b c"]),
        pytest.param(format_workbook([["iphone 15"], [7]]), ["iphone 15", "7"], id="workbook"),
    ],
)
def test_read_entries_never_splits_an_id(content, expected):
    with write_file("list", content).open("rb") as stream:
        assert read_entries(stream, "list") == expected
