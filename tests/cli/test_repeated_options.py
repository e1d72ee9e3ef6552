"""An option that is given twice never loses its first value silently."""

from pathlib import Path

import pytest

import w2vcli
from tests.corpus.helpers import format_jsonl, read_cached_corpus, read_records, write_file

EVENT_LOG = "shop,user,item,time\n1,11,b,2\n11,1,c,1\n1,11,a,1\n11,1,d,2\n2,11,e,1\n2,11,f,2\n"
GROUPED_ITEMS = [["a", "b"], ["c", "d"], ["e", "f"]]


def test_every_stopword_file_is_used(w2v):
    write_file("corpus.txt", "the cat of a king\n")
    write_file("first.txt", "the\n")
    write_file("second.txt", "of\n")
    w2v("vocab corpus.txt --min-count 1 --stopwords first.txt --stopwords second.txt")
    assert read_cached_corpus() == [["cat", "a", "king"]]
    assert read_records("corpus.txt", stopwords=[Path("first.txt"), Path("second.txt"), "a"]) == [["cat", "king"]]


def test_every_user_dictionary_is_used(w2v):
    write_file("corpus.txt", "From New York, to Los Angeles.\n")
    write_file("first.txt", "New York\n")
    write_file("second.txt", "Los Angeles\n")
    w2v("vocab corpus.txt --min-count 1 --user-dict first.txt --user-dict second.txt")
    assert read_cached_corpus() == read_records("corpus.txt", user_dict=["New York", "Los Angeles"])
    assert len(read_cached_corpus()[0]) == 4


def test_group_columns_form_one_key(w2v):
    write_file("log.csv", EVENT_LOG)
    options = "--field item --group-by shop --group-by user --order-by time"
    w2v(f"vocab log.csv {options}")
    assert read_cached_corpus() == GROUPED_ITEMS
    header, *rows = (line.split(",") for line in EVENT_LOG.splitlines())
    write_file("log.jsonl", format_jsonl(dict(zip(header, row, strict=True)) for row in rows))
    assert read_records("log.jsonl", field="item", group_by=("shop", "user"), order_by="time") == GROUPED_ITEMS
    assert "with --group-by" in w2v("vocab log.jsonl --field item --group-by day --group-by user", status=1).stderr


@pytest.mark.parametrize("group_by", [[], ["user", ""], ["user", 2], ""])
def test_invalid_group_columns_are_rejected(group_by):
    with pytest.raises(w2vcli.UsageError, match="`group_by` must be"):
        w2vcli.build_vocab(write_file("log.csv", EVENT_LOG), field="item", group_by=group_by)


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        *[("vocab log.csv", flag) for flag in ("--field", "--filter", "--collection", "--order-by")],
        ("similar a", "--among"),
        ("eval log.csv", "--labels"),
        ("vector a", "--output"),
    ],
)
def test_conflicting_values_of_a_single_valued_option_are_rejected(w2v, command, flag):
    error = w2v(f"{command} {flag} first {flag}=second", status=2).stderr
    assert f"{flag} takes one value, but got 'first' and 'second'" in error


def test_a_later_number_overrides_and_an_equal_value_may_repeat(w2v):
    write_file("corpus.csv", "body\na b a\n")
    w2v("vocab corpus.csv --field body --field body --min-count 9 --min-count 1")
    assert read_cached_corpus() == [["a", "b", "a"]]
