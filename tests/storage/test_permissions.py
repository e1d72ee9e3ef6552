import os
import stat
from pathlib import Path

import pytest

from tests.inference.models import save_vectors
from w2vcli.model.model import Checkpoint
from w2vcli.storage import commit
from w2vcli.storage.directory import read_model
from w2vcli.storage.writer import open_writer

MODEL = Path("w2v-model")


@pytest.fixture(autouse=True)
def permissive_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def get_modes(directory=MODEL):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in directory.iterdir()}


def set_modes(mode):
    for path in MODEL.iterdir():
        path.chmod(mode)


def test_replaced_files_keep_their_own_modes():
    save_vectors(["a"])
    assert set(get_modes().values()) == {0o644}
    expected = {"model.json": 0o664, "vocab.tsv": 0o600, "model.weights.h5": 0o440}
    for name, mode in expected.items():
        (MODEL / name).chmod(mode)
    save_vectors(["b"])
    assert get_modes() == expected


def test_new_weights_beside_a_private_vocabulary_are_private(w2v):
    Path("corpus.txt").write_text("a b c d\n" * 20)
    w2v("vocab corpus.txt")
    set_modes(0o600)
    save_vectors(["a"])
    assert set(get_modes().values()) == {0o600}


@pytest.mark.parametrize(("mode", "directory_mode"), [(0o600, 0o700), (0o640, 0o750), (0o664, 0o775)])
def test_checkpoints_and_the_staging_directory_are_as_private_as_the_model(monkeypatch, mode, directory_mode):
    save_vectors(["a"])
    set_modes(mode)
    observed = []

    def record_modes(path):
        if path.name == commit.STAGING:
            observed.append((get_modes()[path.name], set(get_modes(path).values())))

    monkeypatch.setattr(commit, "_sync_directory", record_modes)
    with open_writer(MODEL) as writer:
        writer.save_checkpoint(Checkpoint(read_model(MODEL), {}))
    assert observed == [(directory_mode, {mode})]
    assert set(get_modes().values()) == {mode}


def test_replaced_files_keep_their_group():
    groups = [12345] if os.geteuid() == 0 else [group for group in os.getgroups() if group != os.getegid()]
    if not groups:
        pytest.skip("this user has only one group")
    save_vectors(["a"])
    os.chown(MODEL / "vocab.tsv", -1, groups[0])
    save_vectors(["b"])
    assert (MODEL / "vocab.tsv").stat().st_gid == groups[0]
