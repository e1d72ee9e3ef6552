import errno
import itertools
import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from w2vcli import W2VError
from w2vcli.model.model import Checkpoint, History, Model
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.model.weights import Weights
from w2vcli.storage.arrays import write_arrays
from w2vcli.storage.directory import find_checkpoint, read_model
from w2vcli.storage.writer import open_writer

MODEL = Path("model")
SYSTEM_CALLS = ("mkdir", "fsync", "replace", "unlink", "rmdir")


def create_model(version, files=()):
    """Return a model with `version` in every part. All have one shape, so only the versions reveal a mix."""
    matrix = np.full((2, 3), version, np.float32)
    return Model(
        Vocabulary.from_words([f"a{version}", "b"], [2, 1]),
        text={"version": version},
        text_files={name: str(version).encode() for name in files},
        weights=Weights(matrix, matrix, matrix[:, 0]),
        history=History("trained"),
    )


def get_version(stored):
    version = stored.text["version"]
    assert stored.vocabulary.words[0] == f"a{version}"
    assert all((matrix == version).all() for matrix in stored.weights.materialize())
    assert set(stored.text_files.values()) <= {str(version).encode()}
    return version


def read_versions(model_directory):
    checkpoint = find_checkpoint(model_directory)
    return get_version(read_model(model_directory)), checkpoint and get_version(checkpoint.model)


def save_model(new_model):
    with open_writer(MODEL) as writer:
        writer.save(new_model)


@pytest.fixture(autouse=True)
def old_model():
    save_model(create_model(1, ["stopwords.txt"]))
    with open_writer(MODEL) as writer:
        writer.save_checkpoint(Checkpoint(create_model(2), {"position": np.array([1])}))
    (MODEL / "notes.txt").write_text("mine")


def patch_system_calls(patch, action):
    def wrap(system_call):
        def call_with_action(*args, **options):
            action()
            return system_call(*args, **options)

        return call_with_action

    for name in SYSTEM_CALLS:
        patch.setattr(os, name, wrap(getattr(os, name)))


def test_a_kill_at_any_step_leaves_the_old_state_or_the_new():
    copies, copy_lock = [], threading.Lock()

    def copy_directory():
        if copy_lock.acquire(blocking=False):
            copies.append(shutil.copytree(MODEL, Path(f"killed{len(copies)}")))
            copy_lock.release()

    with open_writer(MODEL) as writer, pytest.MonkeyPatch.context() as patch:
        patch_system_calls(patch, copy_directory)
        writer.save(create_model(3, ["phrases.tsv"]))
    states = [read_versions(model_directory) for model_directory in copies]
    assert [state for state, _ in itertools.groupby(states)] == [(1, 2), (3, None)]
    for model_directory, state in zip(copies, states, strict=True):
        with open_writer(model_directory):
            assert read_versions(model_directory) == state
        assert not list(model_directory.glob(".*"))
        if state == (3, None):
            assert set(os.listdir(model_directory)) == set(os.listdir(MODEL))


@pytest.mark.parametrize("failing_step", range(24))
def test_a_failure_at_any_step_loses_nothing(failing_step):
    steps = itertools.count()

    def fail():
        if next(steps) == failing_step:
            raise OSError(errno.ENOSPC, "No space left on device")

    with open_writer(MODEL) as writer, pytest.MonkeyPatch.context() as patch:
        patch_system_calls(patch, fail)
        with pytest.raises(W2VError, match="No space left"):
            writer.save(create_model(3, ["phrases.tsv"]))
    assert read_versions(MODEL) in [(1, 2), (3, None)]
    save_model(create_model(4))
    assert read_versions(MODEL) == (4, None)
    assert sorted(os.listdir(MODEL)) == ["model.json", "model.weights.h5", "notes.txt", "vocab.tsv"]


def test_a_file_size_limit_in_the_middle_of_the_weights_loses_nothing():
    resource = pytest.importorskip("resource")
    large = Model(
        Vocabulary.from_words(["a"], [1]), weights=Weights(np.ones((1, 10**7), np.float32)), history=History("imported")
    )
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, limits[1]))
    try:
        with pytest.raises(W2VError, match="too large"):
            save_model(large)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_versions(MODEL) == (1, 2)
    assert not list(MODEL.glob(".*"))


def test_a_write_that_fails_anywhere_in_the_arrays_raises_the_systems_error():
    resource = pytest.importorskip("resource")
    arrays, limits = {name: np.ones((5000, 8), np.float32) for name in "ab"}, resource.getrlimit(resource.RLIMIT_FSIZE)
    with open("complete", "w+b") as file:
        write_arrays(file, arrays)
    size = os.path.getsize("complete")
    for size_limit in [*range(0, size, 4001), size - 1]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"), open("truncated", "w+b") as file:
                write_arrays(file, arrays)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_reader_never_sees_a_mix_while_a_writer_saves():
    writer_thread = threading.Thread(
        target=lambda: [
            save_model(create_model(version, ["stopwords.txt"] * (version % 2))) for version in range(3, 60)
        ]
    )
    writer_thread.start()
    versions = []
    while writer_thread.is_alive():
        versions.append(get_version(read_model(MODEL)))
    assert versions == sorted(versions)
    assert get_version(read_model(MODEL)) == 59


def test_a_second_writer_is_refused():
    with open_writer(MODEL), pytest.raises(W2VError, match="Another w2v"):
        save_model(create_model(3))


@pytest.mark.parametrize("name", ["vocab.tsv", "model.json", "model.weights.h5", "stopwords.txt", ".w2v-staging/notes"])
def test_a_file_that_w2v_did_not_write_stays(name):
    path = Path("project", name)
    path.parent.mkdir(parents=True)
    path.write_text("{}")
    with pytest.raises(W2VError, match=Path(name).parts[0]), open_writer(Path("project")) as writer:
        writer.save(create_model(1, ["stopwords.txt"]))
    assert path.read_text() == "{}"


def test_a_linked_staging_directory_is_not_followed():
    Path("elsewhere").mkdir()
    Path("elsewhere/vocab.tsv").write_text("mine")
    (MODEL / ".w2v-staging").symlink_to("../elsewhere")
    with suppress(W2VError):
        save_model(create_model(3))
    assert Path("elsewhere/vocab.tsv").read_text() == "mine"


def test_an_unwritable_directory_is_reported_before_the_corpus_is_read(w2v):
    assert "Cannot write to" in w2v("train never-read.txt -m model/notes.txt/inner", status=1).stderr


def test_a_disk_too_small_is_reported_with_the_sizes(monkeypatch):
    usage = shutil.disk_usage(MODEL)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**6))
    with open_writer(MODEL) as writer, pytest.raises(W2VError, match=r"needs 2\.0 GB and its disk has 1\.0 MB"):
        writer.reserve_disk_space(create_model(3), 10**9, copies=2)
