import gzip
import lzma
import os
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pytest
from xopen import xopen

from tests.corpus.helpers import (
    RECORDS,
    TEXT,
    VOCAB_TSV,
    format_jsonl,
    read,
    read_cached_corpus,
    read_records,
    read_vocab_tsv,
    write_file,
)

CONTENT_BY_EXTENSION = {
    "txt": TEXT,
    "jsonl": format_jsonl({"words": record} for record in RECORDS),
    "csv": "text,id\n科学 技术 科学,1\ncafé 技术 科学 2020,2\n",
    "tsv": "id\ttext\n1\t科学 技术 科学\n2\tcafé 技术 科学 2020\n",
}
EDITOR_VARIANTS = {
    "clean": str,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no final newline": str.rstrip,
    "decomposed": lambda text: text.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("extension", CONTENT_BY_EXTENSION)
@pytest.mark.parametrize("variant", EDITOR_VARIANTS)
def test_files_as_editors_save_them(w2v, extension, variant):
    w2v(
        "vocab --min-count 1",
        write_file(f"a.{extension.upper()}", EDITOR_VARIANTS[variant](CONTENT_BY_EXTENSION[extension])),
    )
    assert read_vocab_tsv() == VOCAB_TSV
    assert read_cached_corpus() == RECORDS


@pytest.mark.parametrize("extension", CONTENT_BY_EXTENSION)
@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_needs_the_option(w2v, extension, encoding):
    path = write_file(f"a.{extension}", CONTENT_BY_EXTENSION[extension].encode(encoding))
    message = w2v("vocab --min-count 1", path, status=1).stderr
    assert f"{path}, line " in message
    assert "--encoding" in message
    w2v(f"vocab --min-count 1 --encoding {encoding}", path)
    assert read_cached_corpus() == RECORDS


def test_a_bad_byte_is_found_by_its_line_or_skipped(w2v, small_batches):
    write_file("a.txt", b"a b\r\n" * 99 + b"c \xff\r\nd e")
    assert "a.txt, line 100," in w2v("vocab a.txt", status=1).stderr
    assert "Skipped 1 bad" in w2v("vocab a.txt --skip-bad --min-count 1").stderr
    assert read_cached_corpus() == [["a", "b"]] * 99 + [["d", "e"]]


@pytest.mark.parametrize("locale", ["C", "zh_CN.GBK"])
def test_the_locale_changes_nothing(locale):
    environment = os.environ | {"LC_ALL": locale, "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    write_file("stop.txt", "的\n")
    command = [sys.executable, "-m", "w2vcli", "vocab", "-", "--min-count", "1", "--stopwords", "stop.txt"]
    subprocess.run(command, input=("的 " + TEXT).encode(), env=environment, check=True)
    assert read_vocab_tsv() == VOCAB_TSV


@pytest.mark.parametrize("space", ["\u3000", "\xa0", "\u2009", "\t", "  ", "\x85", "\u2028", " \ufeff"])
def test_unicode_spaces_separate_in_text_and_stay_in_tokens(space):
    assert read_records(write_file("a.txt", f"甲{space}乙 丙{space}\n")) == [["甲", "乙", "丙"]]
    assert read_records([[f"甲{space}乙", "丙"]]) == [[f"甲{space}乙", "丙"]]


def test_one_line_of_100_mb():
    write_file("a.txt", b"alpha beta gamma delta " * 4_400_000 + b"last words")
    code = "import w2vcli; w2vcli.build_vocab('a.txt', min_count=1); print(open('/proc/self/status').read())"
    if not Path("/proc/self/status").exists():
        pytest.skip("reads its peak memory from /proc")
    status = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert read_vocab_tsv().endswith("gamma\t4400000\nlast\t1\nwords\t1\n")
    (ids,) = Path("cache").glob("corpora/*/ids")
    assert ids.stat().st_size == 4 * (4 * 4_400_000 + 3)
    assert int(status.split("VmHWM:")[1].split()[0]) < 500_000  # kB


def test_a_long_line_is_cut_between_words_only(small_batches):
    words = [f"wörd{number}" for number in range(300)]
    assert read_records(write_file("a.txt", " ".join(words))) == read_records([" ".join(words)]) == [words]
    assert read_records(write_file("b.txt", "我们学习。" * 100)) == [["我们", "学习"] * 100]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (" \n\n", "it is empty"),
        ("a b a\nb a c\n", "the highest count is 3"),
        ("科学\n技术\n" * 9, "only one word"),
        ("%PDF-1.7\nplain so far", "no text file"),
        ("a b\nc\0 d\n", "line 2, holds NUL"),
        ('[\n  {"text": "a b"}\n]', "looks like JSON"),
        ('{"text": "a b"}\n', "looks like JSON"),
        ('["a", "b"]\n', "looks like JSON"),
    ],
)
def test_unusable_corpus_is_rejected_and_nothing_is_written(w2v, content, message):
    assert message in w2v("vocab", write_file("a.txt", content), status=1).stderr
    assert os.listdir() == ["a.txt"]


def test_a_word_document_is_no_text(w2v):
    with zipfile.ZipFile("a.docx", "w") as document:
        document.writestr("word/document.xml", TEXT)
    assert "no text file" in w2v("vocab a.docx --skip-bad", status=1).stderr


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz", "zst"])
def test_compressed_whole_and_truncated(w2v, compression):
    with xopen(f"a.jsonl.{compression}", "wb", threads=0) as file:
        file.write(CONTENT_BY_EXTENSION["jsonl"].encode())
    data = Path(f"a.jsonl.{compression}").read_bytes()
    assert read_records(write_file(f"B.JSONL.{compression.upper()}", data + data)) == RECORDS * 2
    w2v("vocab - --format jsonl --min-count 1", input=data)
    assert read_cached_corpus() == RECORDS
    assert "truncated" in w2v("vocab --skip-bad", write_file(f"c.jsonl.{compression}", data[:-9]), status=1).stderr


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz", "zst"])
def test_a_damaged_second_stream_is_an_error(w2v, compression):
    with xopen(f"a.{compression}", "wb", threads=0) as file:
        file.write(TEXT.encode())
    data = Path(f"a.{compression}").read_bytes()
    for second in b"??" + data[2:], b"\0\0" + data[2:], data[:1], data[:12]:
        assert "damaged" in w2v("vocab --min-count 1", write_file(f"b.{compression}", data + second), status=1).stderr


def test_padding_between_xz_streams_hides_none():
    data = lzma.compress(TEXT.encode())
    assert read_records(write_file("a.xz", data + bytes(4) + data + bytes(8))) == RECORDS * 2


def test_wikiextractor_markup_is_dropped(small_batches):
    pages = "".join(f'<doc id="12" url="?curid=12" title="A > B">\n{line}\n</doc>\n' for line in TEXT.splitlines())
    assert read_records(write_file("wiki_00", pages)) == RECORDS


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_once_for_several_epochs(w2v):
    os.mkfifo("pipe")
    threading.Thread(target=write_file, args=("pipe", gzip.compress(TEXT.encode())), daemon=True).start()
    w2v("vocab pipe --min-count 1")
    assert read_cached_corpus() == RECORDS
    assert "snapshot of pipe" in w2v("train --epochs 3 --dim 8").stderr


def test_directory_is_read_in_order_without_hidden_or_backup_files(w2v):
    write_file("data/b/2.jsonl", format_jsonl(RECORDS[1:]))
    write_file("data/a.txt", "科学 技术 科学")
    for ignored_name in ".DS_Store", "Thumbs.db", "a.txt~", ".git/index":
        write_file(f"data/{ignored_name}", b"\0")
    for _ in range(2):  # the second time, the model is among the files
        w2v("vocab data -m data/model --min-count 1")
        assert read_cached_corpus("data/model") == RECORDS


def test_limit_counts_records_across_files(small_batches):
    files = [
        write_file("a.txt", "a b\n" * 30),
        write_file("b.jsonl", '"c d"\n"e f"\nbroken'),
        write_file("c.txt", b"\0"),
    ]
    assert read_records(files, limit=32) == [["a", "b"]] * 30 + [["c", "d"], ["e", "f"]]
    assert read(files, limit=17)[0].corpus.records == 17


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("missing.txt", 1, "no file or directory missing.txt"),
        ("env:UNSET_CORPUS", 1, "UNSET_CORPUS is not set"),
        ("a.txt --stopwords missing.txt", 1, "--stopwords"),
        ("a.txt --min-count 0", 2, "--min-count must be"),
        ("a.txt --encoding base64", 2, "--encoding must be"),
        ("a.txt --format xml", 2, "--format must be"),
        ("a.txt --field body", 2, "Name its --format"),
        ("a.txt --filter {}", 2, "for a database"),
        ("a.txt --phrases --phrase-threshold nan", 2, "--phrase-threshold must be"),
    ],
)
def test_invalid_options_are_named_and_nothing_is_written(w2v, line, status, message):
    write_file("a.txt", TEXT)
    assert message in w2v(f"vocab {line}", status=status).stderr
    assert os.listdir() == ["a.txt"]
