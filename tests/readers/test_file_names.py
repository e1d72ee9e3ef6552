"""Which entries of a directory or an archive are corpus files, whatever the encoding of their names."""

import os

import pytest

from tests.corpus.helpers import read_records, write_file
from tests.readers.test_archives import build_archive, write_archive

# In each, the second byte of a character is "\" or "~".
LEGACY_PATHS = [
    "成功.txt".encode("big5"),
    "企業/a.txt".encode("big5"),
    "一覧表.txt".encode("shift_jis"),
    "プログラミ/a.txt".encode("shift_jis"),
]


def write_container(container, path):
    """Write a corpus with the files `a.txt` and `path` (bytes), and return its name."""
    if container == "zip":  # zipfile would encode a non-ASCII name as UTF-8
        placeholder = "z" * len(path)
        data = build_archive("zip", {"a.txt": "a b", placeholder: "c d"})
        return write_file("corpus.zip", data.replace(placeholder.encode(), path))
    files = {"a.txt": "a b", os.fsdecode(path): "c d"}
    if container == "tar":
        return write_archive("corpus.tar", files)
    for name, content in files.items():
        write_file(f"corpus/{name}", content)
    return "corpus"


@pytest.mark.parametrize("path", LEGACY_PATHS)
@pytest.mark.parametrize("container", ["zip", "tar", "directory"])
def test_double_byte_names_are_read(container, path):
    assert read_records(write_container(container, path)) == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize(
    "path", ["笔记~".encode(), "成功.txt~".encode("big5"), "資料\\Thumbs.db".encode("big5"), "資料\\.hidden".encode()]
)
def test_backups_and_system_files_with_non_ascii_names_are_ignored(path):
    assert read_records(write_container("tar", path)) == [["a", "b"]]


@pytest.mark.parametrize("corpus", ["corpus.zip", "corpus.tar", "corpus"])
def test_the_summary_counts_ignored_files(w2v, corpus):
    files = {"a.txt": "a b", ".hidden.txt": "c d", "a.txt~": "e f"}
    if "." in corpus:
        write_archive(corpus, files)
    else:
        for name, content in files.items():
            write_file(f"{corpus}/{name}", content)
    summary = w2v("vocab --min-count 1", corpus).stderr
    assert f"Ignored 2 files or directories that are not corpus data: {corpus}/.hidden.txt, {corpus}/a.txt~." in summary
