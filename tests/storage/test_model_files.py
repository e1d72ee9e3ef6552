"""Untrusted and corrupt model directories, and the format 1 fixture that every release must open."""

import json
import os
import shutil
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import w2vcli
from tests import planted
from w2vcli.storage.directory import read_trained
from w2vcli.storage.weights import WEIGHT_DATASETS

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
MODEL = Path("w2v-model")


@pytest.fixture(autouse=True)
def model(workspace):
    shutil.copytree(FORMAT_1, MODEL)


def edit_manifest(edit):
    data = json.loads((FORMAT_1 / "model.json").read_text())
    edit(data)
    (MODEL / "model.json").write_text(json.dumps(data))


def test_format_1_opens_whole(w2v):
    model, weights = read_trained(MODEL)
    assert (len(model.vocabulary), model.vocabulary.words[0], model.vocabulary.counts[0]) == (550, "和", 465)
    assert [zlib.crc32(matrix) for matrix in weights] == [1665585472, 3414153663, 902749121]
    assert (model.text["tokenizer"], model.text["lower"], model.corpus.tokens) == ("jieba", True, 25_808)
    assert sorted(model.text_files) == ["phrases.tsv", "stopwords.txt", "user-dict.txt"]
    assert (model.history.settings.dim, len(model.history.loss), model.history.loss[0]) == (16, 100, 6.02865)
    assert w2v("similar 科学 -n 2").stdout == "知识\t0.8678\n仪器\t0.8273\n"
    w2v("train --update --epochs 1", FORMAT_1.parents[2] / "examples" / "corpus.txt")
    assert read_trained(MODEL)[0].vocabulary.words[:550] == model.vocabulary.words


def test_the_directory_names_no_path(w2v, tmp_path):
    Path("secret-name.txt").write_text("a b c d\n" * 20)
    w2v("train -m new", tmp_path / "secret-name.txt")
    assert not any(b"secret-name" in path.read_bytes() for path in Path("new").iterdir())


def test_a_newer_format_says_so_and_is_never_replaced(w2v):
    edit_manifest(lambda data: data.update(format=4))
    Path("corpus.txt").write_text("a b c d\n" * 20)
    for line in "similar 科学", "train corpus.txt --force", "vocab corpus.txt --force":
        assert "Upgrade w2v" in w2v(line, status=1).stderr


@pytest.mark.parametrize("name", ["model.json", "vocab.tsv", "model.weights.h5"])
@pytest.mark.parametrize("kept_fraction", [0, 0.5, 0.99])
def test_a_truncated_file_is_named(w2v, name, kept_fraction):
    os.truncate(MODEL / name, int(kept_fraction * (MODEL / name).stat().st_size))
    assert f"{name} is damaged" in w2v("similar 科学", status=1).stderr


@pytest.mark.parametrize("name", ["vocab.tsv", "model.weights.h5"])
def test_a_missing_file_is_named_even_if_a_pipe_has_its_name(w2v, name):
    (MODEL / name).unlink()
    os.mkfifo(MODEL / name)
    assert f"{name} is missing" in w2v("similar 科学", status=1).stderr


def test_weights_of_another_vocabulary_of_the_same_size_are_refused(w2v):
    for name in "ab", "cd":
        w2vcli.train([list(name)] * 9, name)
    shutil.copy("ab/model.weights.h5", "cd")
    assert "another vocabulary" in w2v("similar c -m cd", status=1).stderr


def create_virtual_dataset(file, name, matrix):
    layout = h5py.VirtualLayout(matrix.shape, matrix.dtype)
    layout[:] = h5py.VirtualSource(str(FORMAT_1 / "model.weights.h5"), name, matrix.shape)
    file.create_virtual_dataset(name, layout)


INVALID_DATASETS = {
    "external link": lambda file, name, matrix: file.update(
        {name: h5py.ExternalLink(FORMAT_1 / "model.weights.h5", name)}
    ),
    "soft link": lambda file, name, matrix: file.update({name: h5py.SoftLink("/" + WEIGHT_DATASETS[1])}),
    "external data": lambda file, name, matrix: file.create_dataset(
        name, data=matrix, external=[("raw", 0, matrix.nbytes)]
    ),
    "virtual": create_virtual_dataset,
    "compressed": lambda file, name, matrix: file.create_dataset(name, data=matrix, compression="gzip"),
    "huge": lambda file, name, matrix: file.create_dataset(name, (600_000, 600_000), "f4"),
    "fewer rows": lambda file, name, matrix: file.create_dataset(name, data=matrix[1:]),
    "doubles": lambda file, name, matrix: file.create_dataset(name, data=matrix.astype(float)),
    "text": lambda file, name, matrix: file.create_dataset(name, data="table"),
    "group": lambda file, name, matrix: file.create_group(name),
}


@pytest.mark.parametrize("kind", INVALID_DATASETS)
def test_a_dataset_that_is_not_plain_data_of_the_right_shape_is_rejected(w2v, kind):
    with h5py.File(MODEL / "model.weights.h5", "r+") as file:
        matrix = np.array(file.pop(WEIGHT_DATASETS[0]))
        INVALID_DATASETS[kind](file, WEIGHT_DATASETS[0], matrix)
    assert "model.weights.h5 is damaged" in w2v("similar 科学", status=1).stderr


@pytest.mark.parametrize(
    "edit",
    [lambda data: data["corpus"].update(hash="../../elsewhere"), lambda data: data["crc32"].update({"../x": 1})],
)
def test_the_manifest_cannot_name_a_file(w2v, edit):
    edit_manifest(edit)
    assert "model.json is damaged" in w2v("train", status=1).stderr


def iter_field_paths(data, path=()):
    for name, value in data.items():
        yield (*path, name)
        if isinstance(value, dict):
            yield from iter_field_paths(value, (*path, name))


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.data(), st.sampled_from([None, -1, 0, 10**400, 0.5, float("nan"), True, "x", "\x1b[2J", [], ["x"], {}, {"x": 1}])
)
def test_no_value_in_the_manifest_gives_a_traceback(data, value):
    *parents, name = data.draw(
        st.sampled_from(list(iter_field_paths(json.loads((FORMAT_1 / "model.json").read_text()))))
    )

    def edit(fields):
        for parent in parents:
            fields = fields[parent]
        fields[name] = value

    edit_manifest(edit)
    try:
        answers = len(w2vcli.load().similar("科学") + w2vcli.load().predict("科学"))
    except w2vcli.W2VError:
        return
    assert answers == 20


@pytest.mark.parametrize("value", [0, np.nan])
@pytest.mark.parametrize("line", ["export out.txt --vectors input", "similar t1w1 --vectors input", "train --update"])
def test_changed_values_in_a_matrix_are_detected(w2v, value, line):
    w2vcli.train(planted.make_topic_records(), "new", dim=8)
    with h5py.File("new/model.weights.h5", "r+") as file:
        file[WEIGHT_DATASETS[0]][30] = value
    assert "model.weights.h5 is damaged" in w2v(f"{line} -m new", status=1).stderr
    assert not Path("out.txt").exists()


def test_nan_in_a_matrix_without_checksums_is_detected(w2v):
    with h5py.File(MODEL / "model.weights.h5", "r+") as file:
        file[WEIGHT_DATASETS[0]][30] = np.nan
    assert "NaN" in w2v("export out.txt", status=1).stderr
