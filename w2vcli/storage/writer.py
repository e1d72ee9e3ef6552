"""Write a model directory: one writer at a time, and one atomic commit per save."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout
from zlib_ng.zlib_ng import crc32

from w2vcli.errors import W2VError
from w2vcli.messages import Option
from w2vcli.model.model import Checkpoint, Model
from w2vcli.paths import (
    CHECKPOINT_PREFIX,
    MANIFEST_FILE,
    MODEL_FILE_NAMES,
    RARE_COUNTS_FILE,
    STATE_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
    remove_if_empty,
)
from w2vcli.progress import format_bytes
from w2vcli.storage.arrays import write_arrays
from w2vcli.storage.commit import FileWriter, commit_files, recover_commit
from w2vcli.storage.directory import CorruptModelError, find_manifest, list_checkpoint_files
from w2vcli.storage.manifest import FORMAT, Manifest
from w2vcli.storage.weights import collect_weight_arrays

LOCK_FILE = ".w2v-lock"
_PROVENANCE_BYTES_PER_WORD, _FILE_OVERHEAD_BYTES = 32, 2**17
_OTHER_DIRECTORY = t"another directory with {Option('model')}"


class SaveError(W2VError):
    """A write failed. If the directory held a complete model before, it still holds one."""


class ModelWriter:
    """Exclusive write access to a model directory, from `open_writer`. Callers apply `storage.overwrite` first."""

    def __init__(self, model_directory: Path) -> None:
        self.model_directory = model_directory

    def save(self, model: Model, *, keep_checkpoint: bool = False) -> None:
        """Replace the stored model with `model`, and delete the checkpoint unless `keep_checkpoint`."""
        checkpoint_files = set() if keep_checkpoint else list_checkpoint_files(self.model_directory)
        self._commit(_create_file_writers(model), self._list_model_files() | checkpoint_files)

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        writers = _create_file_writers(checkpoint.model) | {STATE_FILE: partial(write_arrays, arrays=checkpoint.state)}
        prefixed_writers = {CHECKPOINT_PREFIX + name: write for name, write in writers.items()}
        self._commit(prefixed_writers, list_checkpoint_files(self.model_directory))

    def drop_checkpoint(self) -> None:
        if names := list_checkpoint_files(self.model_directory):
            self._commit({}, names)

    def reserve_disk_space(self, model: Model, weight_bytes: int, copies: int) -> BinaryIO:
        """Raise W2VError, before training, unless the disk can hold `copies` saves of `model` with `weight_bytes`.

        Returns an anonymous file that reserves the space for one save until it is closed.
        """
        self._check_no_foreign_files({WEIGHTS_FILE, *_create_file_writers(model)} - self._list_model_files())
        save_bytes = weight_bytes + len(model.vocabulary.tsv) + len(model.rare_counts) + _FILE_OVERHEAD_BYTES
        save_bytes += _PROVENANCE_BYTES_PER_WORD * len(model.vocabulary)
        if (required_bytes := copies * save_bytes) > (free_bytes := shutil.disk_usage(self.model_directory).free):
            raise W2VError(
                f"Saving to {self.model_directory} needs {format_bytes(required_bytes)} and its disk has "
                f"{format_bytes(free_bytes)} free.",
                t"Free disk space, or name {_OTHER_DIRECTORY}.",
            )
        reserved_file = tempfile.TemporaryFile(dir=self.model_directory)  # noqa: SIM115
        with suppress(AttributeError, OSError):  # not every platform or file system supports it
            os.posix_fallocate(reserved_file.fileno(), 0, save_bytes)
        return reserved_file

    def _list_model_files(self) -> set[str]:
        """Return the names of the stored model's files, according to its manifest."""
        if (manifest := find_manifest(self.model_directory)) is None:
            return set()
        return {MANIFEST_FILE, *manifest.crc32, *[WEIGHTS_FILE] * bool(manifest.training)}

    def _check_no_foreign_files(self, names: set[str]) -> None:
        """Raise W2VError if any of `names`, which no manifest lists, exists."""
        for path in sorted(self.model_directory / name for name in names):
            if os.path.lexists(path):
                raise W2VError(f"w2v did not write {path} and will not replace it.", t"Name {_OTHER_DIRECTORY}.")

    def _commit(self, writers: Mapping[str, FileWriter], replaced_names: set[str]) -> None:
        self._check_no_foreign_files(set(writers) - replaced_names)
        try:
            commit_files(self.model_directory, writers, replaced_names - set(writers))
        except OSError as error:
            raise SaveError(f"Could not save to {self.model_directory}: {error.strerror or error}.") from error


@contextmanager
def open_writer(model_directory: Path) -> Iterator[ModelWriter]:
    """Create and lock `model_directory`, recover any interrupted commit, and yield its writer.

    Directories that it created are removed again if nothing was saved.
    """
    with ExitStack() as stack:
        try:
            for path in reversed([model_directory, *model_directory.parents]):
                if not path.is_dir():
                    path.mkdir(exist_ok=True)
                    stack.callback(remove_if_empty, path)
            tempfile.TemporaryFile(dir=model_directory).close()
            stack.enter_context(FileLock(model_directory / LOCK_FILE, timeout=0))
        except Timeout:
            raise W2VError(
                f"Another w2v process is writing to {model_directory}.", t"Wait for it, or name {_OTHER_DIRECTORY}."
            ) from None
        except OSError as error:
            raise W2VError(
                f"Cannot write to {model_directory}: {error.strerror}.", t"Name {_OTHER_DIRECTORY}."
            ) from error
        stack.callback(_remove_lock, model_directory)
        recover_commit(model_directory, MODEL_FILE_NAMES)
        find_manifest(model_directory)  # a newer format, or another program's file, stops the job before it starts
        with suppress(CorruptModelError):
            find_manifest(model_directory, CHECKPOINT_PREFIX)
        yield ModelWriter(model_directory)


def _remove_lock(model_directory: Path) -> None:
    # Safe while the lock is held: filelock rejects a lock taken on a file that has been unlinked.
    with suppress(OSError):
        (model_directory / LOCK_FILE).unlink()


def _create_file_writers(model: Model) -> dict[str, FileWriter]:
    """Return the function that writes each file of `model`, by file name."""
    contents = {VOCABULARY_FILE: model.vocabulary.tsv, **model.text_files}
    if model.rare_counts:
        contents[RARE_COUNTS_FILE] = model.rare_counts
    checksums = {name: crc32(data) for name, data in contents.items()}
    dim = None if model.weights is None else model.weights.dim
    manifest = Manifest(FORMAT, len(model.vocabulary), dim, checksums, dict(model.text), model.corpus, model.history)
    writers = {
        name: _create_bytes_writer(data) for name, data in {**contents, MANIFEST_FILE: manifest.to_json()}.items()
    }
    if model.weights is not None:
        writers[WEIGHTS_FILE] = partial(write_arrays, arrays=collect_weight_arrays(model, checksums[VOCABULARY_FILE]))
    return writers


def _create_bytes_writer(data: bytes) -> FileWriter:
    return lambda file: file.write(data)
