import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import w2vcli
from tests.formats.test_importing import PicklePayload
from tests.inference.models import make_random_vectors, save_vectors
from w2vcli.formats.importing import read_vectors
from w2vcli.formats.tabular import write_query_vectors

WORDS = ["the", "科学", "007", "null"]
VECTORS = np.float32([[0.5, -1.25, 3e-5], [1, 2, 3], [0, 0, 0], [-0.75, 8, 0.125]])
FRAME = pd.DataFrame(VECTORS, WORDS)
NAMED_FRAME = FRAME.add_prefix("V").rename_axis("word").reset_index()
SPECIAL_WORDS = ["=1+1", "'=1+1", "-", "-5", "new york", 'say "a,b"', '"a"', "a\tb", "a\\tb", "a\nb", "科学", "007"]

WRITERS = {
    "pandas.csv": FRAME.to_csv,
    "pandas.csv.gz": FRAME.to_csv,
    "pandas.csv.zip": FRAME.to_csv,
    "pandas.xlsx": FRAME.to_excel,
    "pandas.parquet": FRAME.rename(columns=str).to_parquet,
    "pandas.tsv": lambda path: FRAME.to_csv(path, sep="\t"),
    "tabs.txt": lambda path: FRAME.to_csv(path, sep="\t"),
    "named-tabs.txt": lambda path: NAMED_FRAME.to_csv(path, sep="\t", index=False),
    "spaces.txt": lambda path: FRAME.to_csv(path, sep=" "),
    "headerless": lambda path: FRAME.to_csv(path, header=False),
    "decimal-commas.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "indexed.csv": NAMED_FRAME.to_csv,
    "word-last.csv": lambda path: FRAME.assign(word=WORDS, year=2020).to_csv(path, index=False),
    "coordinates.csv": lambda path: FRAME.set_axis(list("xyz"), axis=1).to_csv(path, index_label="city"),
    "lists.parquet": pd.DataFrame({"text": "a", "id": WORDS, "embedding": list(VECTORS)}).to_parquet,
    "ids.npz": lambda path: np.savez(path, ids=WORDS, vectors=VECTORS, counts=range(4)),
    "unnamed.npz": lambda path: np.savez_compressed(path, VECTORS.astype(float), np.char.encode(WORDS, "utf-8")),
}
REJECTED_FILES = {
    "tabs without words": ("v.tsv", "0.11\t0.22\t0.33\n-0.4\t0.5\t0.6\n", "no words"),
    "spaces without words": ("v.txt", "0.11 0.22 0.33\n1.4 0.5 0.6\n", "no words"),
    "aligned without words": ("v.txt", "  0.11  0.22\n  0.40  0.50\n", "no words"),
    "savetxt": ("v.txt", "1.1e+00 2.2e+00\n4.0e+00 5.0e+00\n", "no words"),
    "header without words": ("v.csv", "0,1,2\n1.5,2.5,3.5\n4.5,5.5,6.5\n", "no words"),
    "json without words": ("v.json", "[[0.1,0.2],\n[0.3,0.4]]\n", "no words"),
    "missing number": ("v.csv", "a,0.5,0.1\nb,,0.2\nc,0.3,0.1\n", "line 2"),
    "short row": ("v.csv", "a,0.5,0.1\nb,0.5,0.2\nc,0.3\nd,0.1,0.2\n", "line 3"),
    "rounded id": ("v.csv", "id,x,y\n9.78014E+12,0.5,0.1\n", "rounded"),
    "header or data": ("v.csv", "user,0,1\na,0.5,0.1\n", "--no-header"),
    "two text columns": ("v.csv", "sku,title,V1,V2\na,b,0.5,0.1\n", "--field"),
    "ragged json": ("v.jsonl", '{"word": "a", "vector": [1, 2]}\n{"word": "b", "vector": [1]}\n', "row 2"),
    "invalid json": ("v.jsonl", '{"word": "a", "vector": [1, 2]}\n7\n', "JSONL"),
    "truncated parquet": ("v.parquet", "PAR1\x15abc", "Parquet"),
}


def import_file(w2v, *arguments):
    w2v("import -m imported --force", *arguments)
    vectors = w2vcli.load("imported")
    return vectors.words, vectors.table.tolist()


@pytest.mark.parametrize("name", WRITERS)
def test_tables_from_other_tools(w2v, name):
    WRITERS[name](name)
    assert import_file(w2v, name) == (WORDS, VECTORS.tolist())
    assert import_file(w2v, name, "--limit", 2) == (WORDS[:2], VECTORS[:2].tolist())


@pytest.mark.parametrize("extension", ["csv", "tsv", "txt", "json", "jsonl.gz", "parquet"])
def test_the_output_of_vector_imports_back(w2v, extension):
    expected = SPECIAL_WORDS, save_vectors(SPECIAL_WORDS).tolist()
    w2v(f"vector -o v.{extension} --", *SPECIAL_WORDS)
    assert import_file(w2v, f"v.{extension}") == expected


@pytest.mark.parametrize("extension", ["csv", "tsv"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("a=-'\"\\t\t\n,; 1科", min_size=1, max_size=4), max_size=5, unique=True))
def test_any_words_survive_a_delimited_table(extension, words):
    words = [*words, "last"]
    path, expected = Path(f"v.{extension}"), make_random_vectors(len(words), 4)
    write_query_vectors(path, words, [expected], 4, lambda sample: True)
    assert ((file := read_vectors(path)).words, file.vectors.tolist()) == (words, expected.tolist())


def test_apostrophes_and_backslashes_of_another_tool_are_kept(w2v):
    Path("v.tsv").write_text("'-\t0.5\t0.1\n-\t0.1\t0.2\n\\n\t0.3\t0.1\n")
    assert import_file(w2v, "v.tsv")[0] == ["'-", "-", "\\n"]


def test_a_parquet_export_imports_back_with_its_counts(w2v):
    expected = SPECIAL_WORDS, save_vectors(SPECIAL_WORDS, counts=range(12, 0, -1)).tolist()
    w2v("export v.parquet")
    assert import_file(w2v, "v.parquet") == expected
    w2v("export again.parquet -m imported")
    assert pd.read_parquet("again.parquet")["count"].tolist() == list(range(12, 0, -1))


def test_a_projector_export_imports_only_as_a_directory(w2v):
    words = ["new york", '"a', "=1", "b,c"]
    expected = words, save_vectors(words).tolist()
    w2v("export logs --format projector")
    assert import_file(w2v, "logs") == expected
    assert "no words" in w2v("import logs/vectors.tsv -m other", status=1).stderr


@pytest.mark.parametrize("extension", ["csv", "tsv", "txt", "jsonl", "parquet"])
def test_neighbour_lists_are_not_vectors(w2v, extension):
    save_vectors(WORDS)
    w2v(f"export n.{extension} --format neighbours")
    w2v(f"import n.{extension} -m other", status=1)


@pytest.mark.parametrize("case", REJECTED_FILES)
def test_a_malformed_or_ambiguous_table_is_an_error(w2v, case):
    name, content, message = REJECTED_FILES[case]
    Path(name).write_text(content)
    assert message in w2v("import", name, status=1).stderr
    assert os.listdir() == [name]


@pytest.mark.parametrize(
    ("content", "options", "expected_words"),
    [
        ("user,0,1\na,0.5,0.25\n", ["--header"], ["a"]),
        ("user,0,1\na,0.5,0.25\n", ["--no-header"], ["user", "a"]),
        ("sku,title,V1,V2\na,b,0.5,0.25\n", ["--field", "title"], ["b"]),
        ("0.1,0.5,0.25\n", ["--field", "1"], ["0.1"]),
        ("a::0.5::0.25\n", ["--delimiter", "::"], ["a"]),
        ("250.01 0.1 0.2\n401.9 0.5 0.25\n", [], ["250.01", "401.9"]),
        ("0,1,2\n1,0.5,0.25\n", ["--no-header"], ["0", "1"]),
    ],
)
def test_options_resolve_an_ambiguous_layout(w2v, content, options, expected_words):
    Path("v").write_text(content)
    words, vectors = import_file(w2v, "v", *options)
    assert (words, vectors[-1]) == (expected_words, [0.5, 0.25])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_table_in_another_encoding(w2v, encoding):
    Path("v.csv").write_text("café,0.5,0.1\ncafè,0.2,0.3\n", encoding)
    assert "--encoding" in w2v("import v.csv", status=1).stderr
    assert import_file(w2v, "v.csv", "--encoding", encoding)[0] == ["café", "cafè"]


def test_numpy_files_need_ids_and_are_never_unpickled(w2v):
    np.savez("pickled.npz", words=np.array([PicklePayload()] * 4), vectors=VECTORS, rank=range(4))
    np.savez("matrix.npz", vectors=VECTORS)
    np.savez("short.npz", ids=[1, 2], vectors=VECTORS)
    np.save("matrix.npy", VECTORS)
    messages = {"pickled.npz": "pickle", "matrix.npz": "no words", "matrix.npy": "no words", "short.npz": "4 vectors"}
    for name, message in messages.items():
        assert message in w2v("import", name, status=1).stderr
    assert sorted(os.listdir()) == sorted(messages)


@pytest.mark.parametrize("extension", ["csv", "tsv", "json", "jsonl", "parquet"])
def test_text_vectors_import_back_under_a_kept_id_column(w2v, extension):
    save_vectors(["a", "b"])
    Path("texts.csv").write_text("id,year,text\n=x,2020,a\n007,2021,b\n")
    w2v(f"vector --text texts.csv --field text --keep-columns id,year -o v.{extension}")
    assert import_file(w2v, f"v.{extension}") == (["=x", "007"], w2vcli.load().text_vectors(["a", "b"]).tolist())


def test_blank_rows_are_skipped(w2v):
    Path("v.csv").write_text("a,0.5,0.25\n,,\nb,0.25,0.5\n")
    assert import_file(w2v, "v.csv") == (["a", "b"], [[0.5, 0.25], [0.25, 0.5]])


def test_the_pandas_header_of_two_columns_is_not_a_word2vec_header(w2v):
    Path("v.tsv").write_text("\t0\t1\na\t0.5\t0.25\nb\t0.25\t0.5\n")
    assert import_file(w2v, "v.tsv") == (["a", "b"], [[0.5, 0.25], [0.25, 0.5]])
