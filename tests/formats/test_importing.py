import bz2
import gzip
import lzma
import os
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests.inference.models import make_random_vectors, save_vectors
from tests.peers import GensimProxy
from w2vcli.api.importing import import_vectors
from w2vcli.formats import importing

WORDS = ["the", "科学", "42"]

VECTORS = np.float32([[0.5, -1.25, 3e-5], [1, 2, 3], [0, 0, 0]])

ROWS = "the 0.5 -1.25 3e-05\n科学 1 2 3\n42 0.0 0.0 0.0\n".encode()


def encode_binary(words, vectors, end=b"\n", header=None):
    rows = (word + b" " + row.tobytes() + end for word, row in zip(words, vectors, strict=True))
    return (header or b"%d %d" % vectors.shape) + b"\n" + b"".join(rows)


def encode_text(words, vectors):
    rows = (b" ".join([word, *(b"%r" % x for x in row.tolist())]) for word, row in zip(words, vectors, strict=True))
    return b"%d %d\n" % vectors.shape + b"\n".join(rows) + b"\n"


BINARY = encode_binary([word.encode() for word in WORDS], VECTORS)

both_formats = pytest.mark.parametrize("encode", [encode_binary, encode_text])


@pytest.fixture
def import_bytes(w2v):
    def run_import(data, *options):
        Path("vectors.bin").write_bytes(data)
        messages = w2v("import vectors.bin", *options).stderr
        return w2vcli.load().words, w2vcli.load().table.tolist(), messages

    return run_import


LAYOUTS = {
    "text": b"3 3\n" + ROWS,
    "glove": ROWS,
    "vec": b"3 3\n" + ROWS.replace(b"\n", b" \n"),
    "crlf": (b"3 3\n" + ROWS).replace(b"\n", b" \r\n"),
    "cr": (b"3 3\n" + ROWS).replace(b"\n", b"\r"),
    "bom": b"\xef\xbb\xbf3 3\n" + ROWS,
    "blank lines": b"\n" + ROWS.replace(b"\n", b"\n\n"),
    "no final newline": ROWS[:-1],
    "tabs": ROWS.replace(b" ", b"\t"),
    "aligned": ROWS.replace(b" ", b"  "),
    "gzip": gzip.compress(ROWS),
    "binary": BINARY,
    "binary without newlines": encode_binary([word.encode() for word in WORDS], VECTORS, b""),
    "binary gzip": gzip.compress(BINARY),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_vectors(import_bytes, layout):
    assert import_bytes(LAYOUTS[layout])[:2] == (WORDS, VECTORS.tolist())
    assert Path("w2v-model/vocab.tsv").read_text("utf-8") == "the\t0\n科学\t0\n42\t0\n"


@pytest.mark.parametrize("is_binary", [True, False])
def test_gensims_files_are_read_across_chunks(import_bytes, monkeypatch, is_binary):
    monkeypatch.setattr(importing, "CHUNK_BYTES", 997)
    words, vectors = [f"词{row}" for row in range(500)], make_random_vectors(500, 7)
    GensimProxy(words, vectors).save_word2vec_format("gensim_file", binary=is_binary)
    assert import_bytes(Path("gensim_file").read_bytes())[:2] == (words, vectors.tolist())


RAW_WORDS = [b"w%d" % row for row in range(30)]


@pytest.mark.parametrize("last", ["0.12345", "-1.2345"])
def test_a_last_number_that_is_short_by_chance_is_not_truncated(import_bytes, last):
    rows = [f"w{row} {' '.join(map(str, vector))}" for row, vector in enumerate(make_random_vectors(30, 8))]
    assert import_bytes(("\n".join(rows).rpartition(" ")[0] + f" {last}").encode())[1][-1][-1] == np.float32(last)


REJECTED_FILES = {
    "too few rows": (b"5 3\n" + ROWS, "3 rows and its header says 5"),
    "too many rows": (b"2 3\n" + ROWS, "3 rows and its header says 2"),
    "too few numbers": (b"3 4\n" + ROWS, "3 numbers in its first row and its header says 4"),
    "too many numbers": (b"3 2\n" + ROWS, "3 numbers in its first row and its header says 2"),
    "binary, too few rows": (b"5" + BINARY[1:], "3 rows and its header says 5"),
    "binary, too many rows": (b"2" + BINARY[1:], "3 rows and its header says 2"),
    "binary, too few numbers": (
        encode_binary(RAW_WORDS, make_random_vectors(30, 8), header=b"30 8").replace(b"8", b"6", 1),
        "6 ",
    ),
    "binary, too many numbers": (encode_binary(RAW_WORDS, make_random_vectors(30, 8), header=b"30 9"), "9 numbers"),
    "text truncated": (b"3 3\n" + ROWS[:-5], "row 3"),
    "glove truncated": (ROWS[:-5], "row 3"),
    "truncated in the last number": (b"2 2\na 0.125000 0.250000\nb 0.500000 0.12345", "last number of row 2"),
    "truncated in the last of gensim's numbers": (
        encode_text(RAW_WORDS, make_random_vectors(30, 8))[:-9],
        "last number of row 30",
    ),
    "binary truncated": (BINARY[:-5], "row 3"),
    "gzip truncated": (gzip.compress(ROWS)[:-12], "truncated or damaged"),
    "bz2, second stream damaged": (bz2.compress(ROWS) + b"??" + bz2.compress(b"x 1 2 3\n")[2:], "or damaged"),
    "xz, second stream damaged": (lzma.compress(ROWS) + b"??" + lzma.compress(b"x 1 2 3\n")[2:], "or damaged"),
    "no number": (ROWS.replace(b" 2 ", b" x "), "row 2"),
    "ragged": (b"3 3\na 1 2 3\nb 1 2\nc 1 2 3\n", "row 2"),
    "decimal commas": (ROWS.replace(b".", b","), "row 1"),
    "nan": (ROWS.replace(b" 2 ", b" nan "), "NaN or infinity in row 2"),
    "empty": (b"", "is empty"),
    "header only": (b"0 300\n", "no vectors"),
    "prose": (b"Some words\nand more words\n", "not a vector file"),
    "html": (b"<!DOCTYPE html>\n<title>Error 404</title>", "not a vector file but a web page"),
    "zip": (b"PK\x03\x04\x14\0", "Unpack"),
    "utf-16": (ROWS.decode().encode("utf-16"), "UTF-16"),
    "gbk": ("科学 1 2\n技术 3 4\n".encode("gbk"), "--encoding"),
}


@pytest.mark.parametrize("case", REJECTED_FILES)
def test_a_bad_file_is_rejected_and_nothing_is_written(w2v, case):
    data, message = REJECTED_FILES[case]
    Path("vectors.bin").write_bytes(data)
    assert message in w2v("import vectors.bin", status=1).stderr
    assert os.listdir() == ["vectors.bin"]


@pytest.mark.parametrize("header", [b"600000 600000", b"600000000000 3"])
@pytest.mark.parametrize("rows", [ROWS, BINARY[4:]], ids=["text", "binary"])
def test_a_huge_header_allocates_nothing(header, rows):
    Path("vectors.bin").write_bytes(header + b"\n" + rows)
    tracemalloc.start()
    try:
        with pytest.raises(w2vcli.W2VError, match="600,000"):
            import_vectors("vectors.bin")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


class PicklePayload:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_is_never_executed(w2v, protocol):
    Path("vectors.bin").write_bytes(pickle.dumps(PicklePayload(), protocol))
    assert "not a vector file" in w2v("import vectors.bin", status=1).stderr
    assert os.listdir() == ["vectors.bin"]


@both_formats
def test_words_truncated_inside_a_character_are_marked_and_counted(import_bytes, encode):
    words, vectors, messages = import_bytes(encode(["科学".encode()[:-1], "技术".encode()[:-2], b"next"], VECTORS))
    assert (words, vectors) == (["科\ufffd", "技\ufffd", "next"], VECTORS.tolist())
    assert "marked \ufffd: 2." in messages


@both_formats
def test_unicode_spaces_belong_to_words(import_bytes, encode):
    words = ["月", "月\u3000", "\x85", "\xa0", "a\u2028b", "\x1c"]
    assert import_bytes(encode([word.encode() for word in words], make_random_vectors(6, 3)))[0] == words


@pytest.mark.parametrize("header", [b"", b"5 2\n"])
def test_the_last_fields_of_a_text_row_are_the_vector(import_bytes, header):
    words, vectors, _ = import_bytes(header + b"route 66 1 2\n. . . 3 4\na 5 6\n  7 8\nb 9 0\n")
    assert (words, vectors) == (["route 66", ". . .", "a", " ", "b"], [[1, 2], [3, 4], [5, 6], [7, 8], [9, 0]])


@both_formats
def test_the_first_of_duplicate_words_is_kept(import_bytes, encode):
    table = make_random_vectors(5, 3)
    words, vectors, messages = import_bytes(encode([b"a", b"a", b"b", b"a", b"c"], table))
    assert (words, vectors) == (["a", "b", "c"], table[[0, 2, 4]].tolist())
    assert "first of each kept: 2." in messages


def test_words_in_another_encoding(import_bytes):
    assert import_bytes("科学 1 2\n技术 3 4\n".encode("gbk"), "--encoding", "gbk")[0] == ["科学", "技术"]


def test_import_needs_force_to_replace_weights(w2v):
    save_vectors(["old"])
    Path("good").write_bytes(ROWS)
    Path("bad").write_bytes(ROWS[:-5])
    assert "--force" in w2v("import good", status=1).stderr
    w2v("import bad --force", status=1)
    assert "No such file" in w2v("import missing --force", status=1).stderr
    assert w2vcli.load().words == ["old"]
    w2v("import good --force")
    assert w2vcli.load().words == WORDS


@both_formats
def test_gloves_header_does_not_count_its_last_row(import_bytes, encode):
    assert import_bytes(b"2" + encode([b"a", b"b", b"<unk>"], VECTORS)[1:])[:2] == (
        ["a", "b", "<unk>"],
        VECTORS.tolist(),
    )


def test_complete_numbers_need_no_line_break_after_them(import_bytes):
    assert (
        import_bytes(encode_text(RAW_WORDS, make_random_vectors(30, 8))[:-1])[1] == make_random_vectors(30, 8).tolist()
    )
