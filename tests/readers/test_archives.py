import gzip
import io
import os
import tarfile
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.corpus.helpers import RECORDS, TEXT, format_jsonl, read_cached_corpus, read_records, write_file
from w2vcli.io import archives


def build_archive(name, files):
    files = {path: content.encode() if isinstance(content, str) else content for path, content in files.items()}
    data = io.BytesIO()
    if name.lower().endswith("zip"):
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, content in files.items():
                archive.writestr(path, content)
    else:
        with tarfile.open(
            fileobj=data, mode={"gz": "w:gz", "xz": "w:xz", "z2": "w:bz2"}.get(name[-2:], "w")
        ) as archive:
            for path, content in files.items():
                (entry := tarfile.TarInfo(path)).size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def write_archive(name, files):
    return write_file(name, build_archive(name, files))


@pytest.mark.parametrize("name", ["a.ZIP", "a.tar", "a.tar.gz", "a.tgz", "a.tar.bz2", "a.tar.xz"])
def test_an_archive_is_read_as_a_directory_is(w2v, name):
    pq.write_table(pa.table({"words": RECORDS}), parquet := io.BytesIO())
    files = {"./a/1.jsonl.gz": gzip.compress(format_jsonl(RECORDS).encode()), "a/2.parquet": parquet.getvalue()}
    files |= {"a.txt": "\ufeff" + TEXT, "b.txt": "我们学习科学技术。", "c.zip": build_archive("zip", {"text8": "x y"})}
    files |= {"__MACOSX/._a.txt": b"\0", "a/.DS_Store": b"\0", "empty": ""}
    for path, content in files.items():
        write_file(f"folder/{path}", content)
    w2v("vocab --min-count 1", write_archive(name, files))
    assert read_cached_corpus() == read_records("folder") == [*RECORDS * 3, ["我们", "学习", "科学技术"], ["x", "y"]]


def test_options_apply_to_the_members_and_errors_name_them(w2v):
    write_archive("a.zip", {"b": "body\nc d\n".encode("utf-16"), "a": "body\na b\n".encode("utf-16")})
    assert read_records("a.zip", format="csv", field="body", encoding="utf-16") == [["a", "b"], ["c", "d"]]
    assert "b.zip/x/y.jsonl, line 2," in w2v("vocab", write_archive("b.zip", {"x/y.jsonl": '"a"\n{'}), status=1).stderr
    write_archive("c.tgz", {"1.csv": "user,item\n1,a\n", "2.csv": "item,user\nb,1\n"})
    assert read_records("c.tgz", field="item", group_by="user") == [["a", "b"]]


def test_nothing_is_unpacked_and_no_link_is_followed():
    write_file("outside.txt", "other words")
    with tarfile.open(write_archive("a.tar", {"../up.txt": "a b", "/root.txt": "c d"}), "a") as archive:
        (link := tarfile.TarInfo("link.txt")).type, link.linkname = tarfile.SYMTYPE, os.path.abspath("outside.txt")
        archive.addfile(link)
    assert read_records("a.tar") == [["a", "b"], ["c", "d"]]
    assert sorted(os.listdir()) == ["a.tar", "cache", "outside.txt"]
    assert not Path("../up.txt").exists()


def test_corruption_is_an_error_rather_than_end_of_file(w2v):
    files = {"1.txt": TEXT, "2.txt": TEXT * 99}
    tar, tgz, zipped = (build_archive(name, files) for name in ("tar", "tgz", "zip"))
    damaged = [
        ("tar", data) for data in (tar[:1024], tar[:1100], tar[:2000], tar[:1024] + b"?" + tar[1025:], tar + tar)
    ]
    damaged += [("tgz", tgz[:-4]), ("tgz", tgz[:-8] + bytes(8)), ("tar", b"plain text"), ("zip", b"")]
    damaged += [("zip", zipped[:-30]), ("zip", zipped[:40] + b"??" + zipped[42:])]
    for extension, data in damaged:
        assert "damaged" in w2v("vocab --skip-bad", write_file(f"a.{extension}", data), status=1).stderr


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
def test_limits(w2v, monkeypatch, name):
    monkeypatch.setattr(archives, "EXPANSION_MARGIN_BYTES", 1000)
    flood = b"a " * 2**21
    for files in (
        {"a.txt": flood},
        {"a.txt.gz": gzip.compress(flood)},
        {"b.zip": build_archive("zip", {"a.txt": flood})},
    ):
        assert "expands to over 200 times" in w2v("vocab", write_archive(name, files), status=1).stderr
    nested = {"b.zip": build_archive("zip", {"c.zip": build_archive("zip", {"a.txt": TEXT})})}
    assert "nested over 2" in w2v("vocab", write_archive(name, nested), status=1).stderr
    assert "holds no files" in w2v("vocab", write_archive(name, {".hidden": "a"}), status=1).stderr


def test_a_zip_with_a_password_is_an_error(w2v):
    data = bytearray(build_archive("zip", {"a.txt": TEXT}))
    data[data.index(b"PK\1\2") + 8] |= 1
    assert "needs a password" in w2v("vocab", write_file("a.zip", bytes(data)), status=1).stderr


def test_import_takes_an_archive_of_one_vector_file(w2v):
    w2v("import", write_archive("a.zip", {"glove/v.txt": "a 1 0\nb 1 1\nc 0 1\n", "__MACOSX/._v.txt": "?"}))
    assert w2v("similar a").stdout.split()[0] == "b"
    error = w2v("import -m other", write_archive("b.zip", {"50d.txt": "a 1", "100d.txt": "a 1"}), status=1).stderr
    assert "holds 2 files (100d.txt, 50d.txt)" in error
