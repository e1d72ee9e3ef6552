"""Files that are stored as text, but whose lines hold labels, annotations or markup beside the words."""

import pytest

import w2vcli
from tests.corpus.helpers import read_cached_corpus, read_records, write_file
from tests.inference.models import parse_output
from w2vcli import W2VError
from w2vcli.readers.fasttext_labels import split_labels

LABELLED_LINES = (
    "__label__good fresh and sweet\n"
    "__label__bad\xa0__label__旧\u3000stale\n"
    "\n"
    "主队 战胜 对手\t__label__7\n"
    "no__label__here __label__ at all\n"
)
SUBRIP = (
    "1\n00:00:01,000 --> 00:00:02,500\n<i>Hello there,</i>\n{\\an8}my friend.\n\n"
    "2\n00:00:03,000 --> 00:00:04,000 X1:1\n42\n"
    "3\n00:00:05,000 --> 00:00:06,000\nSalt &amp; pepper.\n"
)
WEBVTT = (
    "WEBVTT - A title\nKind: captions\n\nNOTE a comment\nof two lines\n\nSTYLE\n::cue { color: red }\n\n"
    "greeting\n00:01.000 --> 00:02.500 align:start\n<v Ann Lee>Hello <00:01.500><c.loud>there,</c>\nmy friend.\n\n"
    "00:03.000 --> 00:04.000\n42\n\n3\n00:00:05.000 --> 00:00:06.000\nSalt &amp; pepper.\n"
)


def format_conllu(*tokens):
    return "# sent_id = 1\n" + "".join(f"{word_id}\t{form}\tlemma\tX" + "\t_" * 6 + "\n" for word_id, form in tokens)


@pytest.mark.parametrize("options", [{}, {"format": "text"}])
def test_fasttext_labels_are_not_words(small_batches, options):
    expected = [
        ["fresh", "and", "sweet"],
        ["stale"],
        ["主队", "战胜", "对手"],
        ["no__label__here", "__label__", "at", "all"],
    ]
    assert read_records(write_file("a.train", LABELLED_LINES * 3), **options) == expected * 3


def test_split_labels_returns_a_row_per_line():
    texts, labels = split_labels(LABELLED_LINES.encode())
    assert texts.to_pylist() == ["fresh and sweet", "stale", "", "主队 战胜 对手", "no__label__here __label__ at all"]
    assert labels.to_pylist() == [["good"], ["bad", "旧"], [], ["7"], []]


@pytest.mark.parametrize("name", ["a.txt", "a.train"])
def test_fasttext_labels_are_the_label_column(w2v, name):
    records = [{"text": f"w{index % 2} x{index % 7} y{index % 5}", "label": f"k{index % 2}"} for index in range(70)]
    write_file(name, "".join("__label__{label} {text}\n".format(**record) for record in records))
    w2v(f"train {name} --dim 8 --epochs 1 --threads 1")
    expected = w2vcli.load().evaluate_labels(records, "label").methods
    assert parse_output(w2v(f"eval {name} --labels label --json"))[0]["methods"] == expected


@pytest.mark.parametrize("name", ["a.conllu", "a.txt"])
def test_conllu_gives_each_sentences_surface_tokens(name):
    first = format_conllu(("1-2", "del"), (1, "de"), (2, "el"), (3, "10 000"), ("3.1", "elided"), (4, "#"))
    second = format_conllu((1, "书店"), (2, "开门"))
    assert read_records(write_file(name, f"{first}\n{second}")) == [["del", "10 000", "#"], ["书店", "开门"]]
    with pytest.raises(W2VError, match="line 9, is not a CoNLL-U"):
        read_records(write_file(name, f"{first}\nplain words\n"))


@pytest.mark.parametrize(("name", "content"), [("a.srt", SUBRIP), ("a.vtt", WEBVTT)], ids=["srt", "vtt"])
def test_subtitles_give_each_cues_text(w2v, name, content):
    expected = [["Hello", "there", "my", "friend"], ["42"], ["Salt", "pepper"]]
    assert read_records(write_file(name, content)) == expected
    w2v("vocab - --min-count 1", input="\ufeff" + content.replace("\n", "\r\n"))
    assert read_cached_corpus() == expected


@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        ('<?xml version="1.0"?>\n<a>b c</a>', "XML"),
        ("<doc>\n<docno>7f3a</docno>\n<content>书店今天开门。</content>\n</doc>\n", "XML"),
        ('<posts>\n<row Body="b c" />\n', "XML"),
        ("<!doctype html>\n<p>b c</p>", "HTML"),
        ("[Script Info]\nTitle: b c\n", "SubStation Alpha"),
        (r"{\rtf1\ansi b c}", "RTF"),
    ],
)
def test_markup_documents_are_rejected_by_format_name(w2v, content, format_name):
    message = w2v("vocab --min-count 1", write_file("a.dat", content), status=1).stderr
    assert f"looks like {format_name}" in message
    assert "--format text" in message


def test_xml_read_as_text_gives_no_tags():
    path = write_file("a.xml", "<doc>\n<content>书店今天开门。</content>\n</doc>\n")
    assert ["书店", "今天", "开门"] in read_records(path, format="text")


@pytest.mark.parametrize("line", ["<s> a b </s>", "<unk> a b <eos>", "<unk> a </s>", "<br> a b <br/>", "1 a --> b"])
def test_plain_text_with_markers_is_not_another_format(line):
    assert read_records(write_file("a.txt", f"{line}\n" * 2)) == [line.split()] * 2


@pytest.mark.parametrize("text", ["书店今天开门。", "书店 今天 开门"])
def test_lines_of_one_xml_element_give_its_content(text):
    content = f"<content>{text}</content>\n<content></content>\n" * 1000
    assert read_records(write_file("a.txt", content)) == [["书店", "今天", "开门"]] * 1000
