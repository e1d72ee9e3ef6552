from pathlib import Path

import pytest

import w2vcli

FILLERS = [f"w{index}".encode() for index in range(500)]


def write_vectors(words):
    Path("in.vec").write_bytes(b"".join(b"%b 0.5 %d.5\n" % (word, index) for index, word in enumerate(words)))


@pytest.mark.parametrize("words", [["café", "cafè"], ["naïve"]])
def test_a_few_words_in_another_encoding_are_an_error(w2v, words):
    write_vectors([*FILLERS, *(word.encode("cp1252") for word in words)])
    assert "--encoding" in w2v("import in.vec", status=1).stderr
    w2v("import in.vec --encoding cp1252")
    assert w2vcli.load().words[500:] == words


def test_different_words_are_not_merged_by_the_replacement_character(w2v):
    write_vectors([*FILLERS, "科学".encode(), b"caf\xe9", b"caf\xe8"])
    assert "--encoding" in w2v("import in.vec", status=1).stderr


def test_long_words_truncated_by_the_c_tool_are_imported(w2v):
    write_vectors([*FILLERS, b"a" * 97 + b"\xe9", b"a" * 97 + b"\xe8"])
    assert "broken character" in w2v("import in.vec").stderr
