import gzip
import json
import os
import stat
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import w2vcli
from tests.inference.models import make_random_vectors, save_vectors
from w2vcli.model.model import History

WORDS = ["a", "=1+1", "007", "3.5", "科学", 'say "a,b"', "x\ty", *map(str, range(20))]
TEXT_COMMANDS = [
    "export {}",
    "export {} --format binary",
    "export {} --format glove",
    "export {} --format neighbours",
    "vector a -o {}",
    "vector a --json -o {}",
    "vector --text query.txt -o {}",
]
OTHER_FILES = {
    "words": "the cat sat\non the mat\n",
    "ids": "1 2 3 4 5 6 7 8 9\n" * 3,
    "ids that start like a header": "2 8\n" + "1 2 3 4 5 6 7 8 9\n" * 2,
    "ids in the layout of binary rows": "2 1\n1 2345\n6 7890\n",
    "ids as floats": "".join(" ".join(f"{index}.0" for index in range(count)) + "\n" for count in (9, 9)),
    "eight ids as floats": "1.0 2.0 3.0 4.0 5.0 6.0 7.0 8.0\n",
    "decimal codes": "250.01 401.9 428.0 272.4 530.81 414.01 427.31 584.9 599.0\n",
    "weighted edges": "2 2\n1 2 0.5\n2 3 0.25\n",
    "tab-separated edges": "a\tb\t0.5\na\tc\t0.25\n",
    "lexicon": "good\t0.9\nbad\t-0.7\n",
    "json ids": "[[1, 2, 3, 4, 5, 6, 7, 8]]",
}
OUTPUTS = [
    *(f"export out.{extension}" for extension in ("txt", "vec.gz", "bin", "bin.zst", "parquet")),
    "export out.txt --format glove",
    *(
        f"export --format neighbours out.{extension}"
        for extension in ("csv", "tsv.xz", "txt", "json", "jsonl", "parquet")
    ),
    *(
        f"vector {query} -o out.{extension}"
        for query in ("a 3.5 =1+1", "--text query.txt")
        for extension in ("npy", "csv", "tsv", "txt.bz2", "json", "jsonl.gz", "parquet")
    ),
    *(f"plot --loss -o out.{extension}" for extension in ("png", "svg", "pdf")),
]


@pytest.fixture(autouse=True)
def table(workspace):
    Path("query.txt").write_text("a 1\nunknown\n")
    return save_vectors(WORDS, history=History("trained", loss=[2.0, 1.0]))


@pytest.mark.parametrize("content", OTHER_FILES.values(), ids=OTHER_FILES)
def test_a_corpus_is_never_replaced_without_force(w2v, content):
    Path("corpus.txt").write_text(content)
    Path("corpus.txt.gz").write_bytes(compressed := gzip.compress(content.encode()))
    for command in TEXT_COMMANDS:
        for name in "corpus.txt", "corpus.txt.gz":
            assert "--force" in w2v(command.format(name), status=1).stderr
    assert (Path("corpus.txt").read_text(), Path("corpus.txt.gz").read_bytes()) == (content, compressed)


@pytest.mark.parametrize("command", OUTPUTS)
def test_an_output_replaces_only_its_own_kind_and_keeps_the_mode(w2v, command):
    path = Path(next(word for word in command.split() if word.startswith("out.")))
    path.write_text("my notes\n")
    path.chmod(0o640)
    assert "--force" in w2v(command, status=1).stderr
    assert path.read_text() == "my notes\n"
    w2v(command, "--force")
    first = path.read_bytes()
    save_vectors(WORDS, make_random_vectors(len(WORDS), 12), history=History("trained", loss=[5.0, 1.0, 0.5]))
    w2v(command)
    assert path.read_bytes() != first
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert not list(Path().glob(".w2v-*"))


@pytest.mark.parametrize("format", ["binary", "text", "glove", "neighbours"])
def test_an_export_larger_than_the_sample_is_recognised(w2v, monkeypatch, format):
    monkeypatch.setattr("w2vcli.io.signatures._SAMPLE_BYTES", 500)
    w2v("export out --format", format)
    w2v("export out --format", format)
    for other in {"binary", "text", "glove", "neighbours"} - {format}:
        w2v("export out --format", other, status=1)


def test_a_table_with_other_columns_is_kept(w2v):
    pq.write_table(pa.table({"text": ["a b"]}), "corpus.parquet")
    Path("corpus.csv").write_text("text,label\na b,1\n")
    Path("corpus.jsonl").write_text('{"text": "a b"}\n')
    Path("corpus.json").write_text('[{"text": "a b"}]')
    for path in Path().glob("corpus.*"):
        before = path.read_bytes()
        assert "other columns ('text'" in w2v("export --format neighbours", path, status=1).stderr
        w2v("vector a -o", path, status=1)
        assert path.read_bytes() == before
    np.save("labels.npy", np.arange(6).reshape(3, 2))
    w2v("vector a -o labels.npy", status=1)
    save_vectors(WORDS, make_random_vectors(len(WORDS), 12))
    w2v("vector --text query.txt -o texts.csv")
    w2v("vector a -o texts.csv", status=1)


def test_the_python_api_requires_force_too():
    vectors = w2vcli.load()
    for name, write in {"a.txt": vectors.export, "a.png": vectors.plot_loss, "b.svg": vectors.plot}.items():
        Path(name).write_text("my notes")
        with pytest.raises(w2vcli.W2VError, match="force=True"):
            write(name)
        write(name, force=True, **({"projection": "pca", "n": 2} if name == "b.svg" else {}))
        assert Path(name).read_bytes() != b"my notes"


def test_the_projector_keeps_other_files_with_the_same_names(w2v):
    Path("data").mkdir()
    Path("data/metadata.tsv").write_text("title\tyear\n")
    assert "--force" in w2v("export data --format projector", status=1).stderr
    assert os.listdir("data") == ["metadata.tsv"]
    w2v("export data --format projector --force")
    w2v("export data --format projector")
    assert Path("data/metadata.tsv").read_text("utf-8").startswith("a\n=1+1\n")


def test_an_empty_file_needs_no_force(w2v):
    Path("out.bin").touch()
    w2v("export out.bin")
    assert Path("out.bin").read_bytes().startswith(b"27 8\n")


def test_vector_writes_the_format_that_the_extension_names(w2v, table):
    for extension in "parquet", "jsonl", "json", "tsv":
        w2v(f"vector a =1+1 -o v.{extension}")
    expected = [("a", table[0].tolist()), ("=1+1", table[1].tolist())]
    lines = list(map(json.loads, Path("v.jsonl").read_text().splitlines()))
    for rows in pq.read_table("v.parquet").to_pylist(), lines, json.loads(Path("v.json").read_text()):
        assert [(row["word"], np.float32(row["vector"]).tolist()) for row in rows] == expected
    cells = Path("v.tsv").read_text().splitlines()[1].split("\t")
    assert (cells[0], np.float32(cells[1:]).tolist()) == ("'=1+1", table[1].tolist())
    w2v("vector --text query.txt -o texts.csv")
    assert np.loadtxt("texts.csv", delimiter=",").shape == (2, 8)


@pytest.mark.parametrize(
    "command",
    [
        "export n.xlsx --format neighbours",
        "export n.npy --format neighbours",
        "export v.csv --format text",
        "export v.csv --format parquet",
        "export v.parquet --format binary",
        "export v.parquet --format projector",
        "export v.zip --format text",
        "vector a -o v.xlsx",
        "vector a -o v.npz",
        "vector a -o v.npy.gz",
        "vector a --json -o v.parquet",
    ],
)
def test_an_extension_of_another_format_is_an_error(w2v, command):
    w2v(command, status=2)
    assert sorted(os.listdir()) == ["query.txt", "w2v-model"]


def test_json_for_an_unknown_word_is_recognised(w2v):
    Path("corpus.txt").write_text("walking walked talking talked\n" * 50)
    w2v("train corpus.txt -m trained --dim 8 --threads 1 --spelling")
    for _ in range(2):
        w2v("vector walkings -o v.json -m trained")
    assert json.loads(Path("v.json").read_text())[0]["spelled"] == ["walkings"]
