import bz2
import gzip
from pathlib import Path

import pandas as pd
import pytest

from tests.inference.models import parse_output, save_vectors

PAIRS = [("sun", "moon", "9.5"), ("sun", "科学", "1"), ("moon", "科学", "4.25"), ("sun", "unknown", "3")]

QUESTIONS = "a b c d\nc d a b\nA B C e\na b c unknown\n"


@pytest.mark.parametrize(
    ("preamble", "row"),
    [
        ("", "{0}\t{1}\t{2}\n"),
        ("\ufeff", "{0} {1}  {2} \r\n\r\n"),
        ("# a comment\r", "{0}\t{1}\t{2}\r"),
        ("Word 1,Word 2,Human (mean)\n", "{0},{1},{2}\n"),
        ("My pairs;;\n;;\nword1;word2;score\n", "{0};{1};{comma}\n"),
        ("", '"{0}","{1}","{comma}"\n'),
        (",word1,word2,similarity\n", "7,{0},{1},{2}\n"),
        ("word1\tword2\tPOS\tSimLex999\tconc(w1)\n", "{0}\t{1}\tN\t{2}\t2.5\n"),
        ("word1\tword2\traters\tscore\n", "{0}\t{1}\t12\t{2}\n"),
        ("", "{0}\t{1}\t{2}\t5\t7\t6\n"),
        ("", "t\t{0}\t{1}\t{2}\n"),
        (",similarity,word1,word2\n", "7,{2},{0},{1}\n"),
        ("", "{2} {0} {1}\n"),
        ("#num,first,second,raters,avg\n", "7,{0},{1},12,{2}\n"),
        ("id,de1,word1,de2,word2,avg\n", "7,Sonne,{0},Mond,{1},{2}\n"),
        ("", "7\t{0}\tn\t{1}\tv\tin the <b> {0} </b> , he\tby the <b> {1} </b> at night\t{2}\t3\t4\n"),
        (",word1,word2,similarity\n3,,,\n", "7,{0},{1},{2}\n"),
        ("", "{0}\t{1}\tV\t{2}\tSYNONYMS\n"),
        ("", "{0}-n {1}-n {2}\n"),
    ],
)
def test_published_layouts_of_word_pairs(w2v, preamble, row):
    save_vectors(["sun", "moon", "科学"], [[1, 0], [3, 1], [0, 1]])
    rows = (row.format(*pair, comma=pair[2].replace(".", ",")) for pair in PAIRS)
    Path("test").write_bytes((preamble + "".join(rows)).encode())
    assert w2v("eval test").stdout == "test\t1.0000\t3\t4\n"


@pytest.mark.parametrize(
    "data",
    [
        QUESTIONS.encode(),
        QUESTIONS.replace(" ", "\t").replace("\n", "\r\n").encode("utf-8-sig"),
        ("word1,word2,word3,word4\n" + QUESTIONS.replace(" ", ",")).encode(),
        b"answer,word3,word2,word1\nd,c,b,a\nb,a,d,c\ne,C,B,A\nunknown,c,b,a\n",
        gzip.compress(QUESTIONS.encode(), mtime=0),
    ],
)
def test_published_layouts_of_analogies(w2v, data):
    save_vectors(list("abcde"), [[1, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1], [0, 0, -1]])
    Path("test").write_bytes(data)
    assert w2v("eval test").stdout == "test\t0.6667\t3\t4\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a test set"),
        (bz2.compress(b"a b 1\nb c 2\n") + b"??" + bz2.compress(b"a c 3\n")[2:], "or damaged"),
        (b"Just some prose, in a file of text.\n", "not a test set"),
        (b"#num,de1,en1,de2,en2,avg\n1,Auto,car,Rad,wheel,3\n2,Hund,dog,Tee,tea,1\n", "word1 and word2"),
        (b"a b c d e\nb c d e f\n", "not a test set"),
        (b"w1,w2,outlier\na,b,c\na,,c\nb,c,d\n", "Line 3"),
        (b"a b 1\nb c 2\nb c\n", "Line 3"),
        (b"a b ?\na b 1\nb c 2\n", "Line 1"),
        (b"w1,w2,score\na,b,\na,b,1\nb,c,2\n", "Line 2"),
        (b"a,b,1\nb,c,2\nTotal,,3\n", "Line 3"),
        (b": s\na b c d\na b c\na b c d\n", "Line 3"),
        ("科学 技术 1\n".encode("gbk"), "--encoding"),
    ],
)
def test_a_bad_test_set_is_an_error(w2v, data, message):
    save_vectors(list("abcd"))
    Path("test").write_bytes(data)
    assert message in w2v("eval test", status=1).stderr


def test_another_encoding(w2v):
    save_vectors(["科学", "技术"])
    Path("test").write_text("科学 技术 1\n", encoding="gbk")
    assert parse_output(w2v("eval test --encoding gbk --json"))[0]["covered"] == 1
    assert "no text encoding" in w2v("eval test --encoding nope", status=2).stderr


@pytest.mark.parametrize(
    ("preamble", "row"),
    [(",type,word1,word2,word3,target\n", "{n},{0},{1}\n"), ("", "{0},{1}\n"), ("", "{1},{0}\n")],
)
def test_a_type_column_gives_analogies_their_sections(w2v, preamble, row):
    save_vectors(list("abcde"), [[1, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1], [0, 0, -1]])
    rows = zip(["one", "one", "two", "two"], QUESTIONS.replace(" ", ",").split(), strict=True)
    Path("test").write_text(preamble + "".join(row.format(*cells, n=n) for n, cells in enumerate(rows)))
    assert w2v("eval test").stdout == "test\t0.6667\t3\t4\n  one\t1.0000\t2\t2\n  two\t0.0000\t1\t2\n"


def test_item_ids_are_words_and_row_numbers_are_not(w2v):
    save_vectors(["5", "6", "7"], [[1, 0], [3, 1], [0, 1]])
    for text in "5 6 9\n5 7 1\n6 7 4\n", "1 5 6 9\n2 5 7 1\n3 6 7 4\n":
        Path("test").write_text(text)
        assert w2v("eval test").stdout == "test\t1.0000\t3\t3\n"


def test_a_workbook_with_several_sheets(w2v):
    save_vectors(["sun", "moon", "科学"], [[1, 0], [3, 1], [0, 1]])
    with pd.ExcelWriter("test.xlsx") as writer:
        pairs = pd.DataFrame(PAIRS, columns=["word1", "word2", "score"]).astype({"score": float})
        pairs.to_excel(writer, sheet_name="pairs", startrow=2)
        analogies = pd.DataFrame([[": sky", "", "", ""], ["sun", "moon", "x", "y"]])
        analogies.to_excel(writer, sheet_name="analogies", header=False, index=False)
    assert "--sheet" in w2v("eval test.xlsx", status=1).stderr
    assert w2v("eval test.xlsx --sheet pairs").stdout == "test.xlsx\t1.0000\t3\t4\n"
    assert w2v("eval test.xlsx --sheet analogies").stdout == "test.xlsx\tn/a\t0\t1\n  sky\tn/a\t0\t1\n"


def test_delimiter_and_header_options(w2v):
    save_vectors(list("abcde"), [[1, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1], [0, 0, -1]])
    Path("test").write_text(f"from to also result\n{QUESTIONS}".replace(" ", "~"))
    assert "--delimiter" in w2v("eval test", status=1).stderr
    assert w2v("eval test --delimiter ~ --header").stdout == "test\t0.6667\t3\t4\n"
    assert w2v("eval test --delimiter ~ --no-header").stdout == "test\t0.6667\t3\t5\n"
