import csv
import gzip
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.formats.test_importing import BINARY, VECTORS, WORDS
from tests.inference.models import save_vectors
from tests.peers import load_with_gensim
from w2vcli.formats import exporting
from w2vcli.formats.importing import read_vectors
from w2vcli.io import atomic
from w2vcli.search.flat_index import FlatIndex


@st.composite
def draw_model(draw):
    letters = st.characters(exclude_categories=["Cs"], exclude_characters="\ufeff") | st.sampled_from(" \n_1")
    words = draw(st.lists(st.text(letters, max_size=5), min_size=1, max_size=8, unique=True))
    values = st.floats(width=32, allow_nan=False, allow_infinity=False)
    return words, draw(arrays(np.float32, (len(words), draw(st.integers(1, 6))), elements=values))


@pytest.mark.parametrize("format", ["binary", "text", "glove"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(draw_model())
def test_any_model_survives_export_and_import(format, model):
    words, vectors = model
    renamed = exporting.write_word2vec(Path("file"), format, words, FlatIndex(vectors), force=True)
    expected = [renamed.get(word, word) for word in words], vectors.tobytes()
    imported = read_vectors(Path("file"))
    gensim_words, gensim_vectors = load_with_gensim("file", format)
    assert (imported.words, imported.vectors.tobytes()) == (gensim_words, gensim_vectors.tobytes()) == expected


@pytest.mark.parametrize("format", ["binary", "text", "glove"])
def test_gensim_reads_every_row_of_words_with_spaces(w2v, format):
    table = save_vectors(["new york", "new_york", "new\nyork", "科学\u3000"])
    assert "'new york' to 'new_york_2'" in w2v("export file --format", format).stderr
    gensim_words, gensim_vectors = load_with_gensim("file", format)
    assert gensim_words == ["new_york_2", "new_york", "new_york_3", "科学\u3000"]
    assert (gensim_vectors == table).all()


def test_the_name_chooses_format_and_compression(w2v):
    save_vectors(WORDS, VECTORS)
    w2v("export file.bin.gz")
    assert gzip.decompress(Path("file.bin.gz").read_bytes()) == BINARY
    assert "--format" in w2v("export file", status=2).stderr
    assert ".keras" in w2v("export file.h5 --format keras", status=2).stderr


def test_the_projector_gets_a_label_for_each_row(w2v):
    table = save_vectors(["new york", "a\tb\n", "\u3000"])
    w2v("export logs --format projector")
    assert (np.loadtxt("logs/vectors.tsv", np.float32, delimiter="\t") == table).all()
    assert Path("logs/metadata.tsv").read_text("utf-8") == "new york\na_b_\n_\n"
    assert 'tensor_path: "vectors.tsv"' in Path("logs/projector_config.pbtxt").read_text()


@pytest.mark.parametrize("command", ["export --force --format neighbours", "vector a --force -o"])
@pytest.mark.parametrize(
    "target",
    ["w2v-model/vocab.tsv", "other/model.weights.h5", "other/../other/model.json", "other/stopwords.txt", "link"],
)
def test_no_models_own_files_are_overwritten(w2v, command, target):
    save_vectors(["a"])
    save_vectors(["b"], model_directory="other")
    Path("link").symlink_to("w2v-model/model.weights.h5")
    before = {path: path.read_bytes() for path in Path().glob("*/*")}
    assert "model's own files" in w2v(command, target, status=1).stderr
    assert {path: path.read_bytes() for path in Path().glob("*/*")} == before


def test_a_failed_export_leaves_the_old_file_intact(w2v, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    save_vectors(WORDS)
    Path("file.txt").write_text("old")
    monkeypatch.setattr(exporting, "format_float_rows", raise_disk_full)
    assert "No space left" in w2v("export file.txt --force", status=1).stderr
    assert "Cannot write nowhere/file.bin" in w2v("export nowhere/file.bin", status=1).stderr
    assert (sorted(os.listdir()), Path("file.txt").read_text()) == (["file.txt", "w2v-model"], "old")


def test_the_keras_file_holds_the_table(w2v):
    save_vectors(WORDS, VECTORS)
    w2v("export words.keras")
    w2v("export words.keras")  # over the earlier export
    assert sorted(os.listdir()) == ["w2v-model", "words.keras"]
    with zipfile.ZipFile("words.keras") as archive, h5py.File(archive.open("model.weights.h5")) as weights:
        assert weights["layers/embedding/vars/0"][1:].tolist() == VECTORS.tolist()


def test_the_next_export_deletes_temporary_files_of_killed_but_not_of_running_exports(w2v):
    save_vectors(WORDS)
    killed = "import os, pathlib\nwith atomic.replace_atomically(pathlib.Path('a.txt')): os._exit(0)"
    subprocess.run([sys.executable, "-c", f"import {atomic.__name__} as atomic\n{killed}"], check=True)
    assert list(Path().glob(".w2v-*"))
    with atomic.replace_atomically(Path("running.txt")):
        w2v("export b.txt")
    assert sorted(os.listdir()) == ["b.txt", "running.txt", "w2v-model"]


def test_words_stay_text_in_a_csv_file(w2v):
    words = ["=1+1", "@a", "+b", "-c", ' =d,"e"', "科学"]
    table = save_vectors(words)
    w2v("vector -o words.csv --", *words)
    with open("words.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert [row[0] for row in rows] == [*(f"'{word}" for word in words[:-1]), "科学"]
    assert (np.float32([row[1:] for row in rows]) == table).all()
