"""Read a model directory. It may be read-only, untrusted, or in the middle of a save."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from zlib_ng.zlib_ng import crc32

from w2vcli.errors import W2VError
from w2vcli.messages import Option
from w2vcli.model.model import Checkpoint, Model, TrainedModel
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.model.weights import Weights
from w2vcli.paths import (
    CHECKPOINT_FILES,
    CHECKPOINT_PREFIX,
    MANIFEST_FILE,
    RARE_COUNTS_FILE,
    SAVED_FILES,
    STATE_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
)
from w2vcli.storage.arrays import read_arrays
from w2vcli.storage.commit import open_committed_file
from w2vcli.storage.manifest import FORMAT, Manifest, UnsupportedFormatError, read_manifest
from w2vcli.storage.migration import infer_provenance, migrate_state
from w2vcli.storage.weights import parse_weight_arrays


class CorruptModelError(W2VError):
    """A file of a model directory is missing, corrupt, or inconsistent with the others."""


def find_model(model_directory: Path, *, mmap: bool = False) -> Model | None:
    """Return the model in `model_directory`, or None. It is a `TrainedModel` if it has weights.

    Its weights are copied into memory, so later changes to the files cannot affect it. `mmap=True` maps them instead,
    for a caller that reads little and exits soon: overwriting a mapped file in place can raise SIGBUS.
    """
    with _open_files(model_directory, "") as files:
        return _parse_model(model_directory, "", files, mmap) if files else None


def find_checkpoint(model_directory: Path, *, mmap: bool = False) -> Checkpoint | None:
    """Return the unfinished run in `model_directory`, or None. `mmap` is as in `find_model`."""
    with _open_files(model_directory, CHECKPOINT_PREFIX) as files:
        if not files:
            return None
        model = _parse_model(model_directory, CHECKPOINT_PREFIX, files, mmap)
        if not isinstance(model, TrainedModel):
            with wrap_read_errors(model_directory / (CHECKPOINT_PREFIX + MANIFEST_FILE)):
                raise ValueError("it describes no weights")
        with (wrap_errors := partial(wrap_read_errors, model_directory / (CHECKPOINT_PREFIX + STATE_FILE)))():
            state = {name: array[:] for name, array in read_arrays(files[STATE_FILE], wrap_errors, mmap=mmap).items()}
            return Checkpoint(model, migrate_state(state, len(model.vocabulary)))


def find_manifest(model_directory: Path, prefix: str = "") -> Manifest | None:
    """Return the manifest of the model, or with `CHECKPOINT_PREFIX` that of the checkpoint, or None."""
    with _open_files(model_directory, prefix) as files, wrap_read_errors(model_directory / (prefix + MANIFEST_FILE)):
        return read_manifest(files[MANIFEST_FILE]) if files else None


def read_model_stamp(model_directory: Path) -> tuple[int, int] | None:
    """Return a value that changes with every save of the model, or None if there is no model. Nothing is parsed."""
    with suppress(OSError), open_committed_file(model_directory, MANIFEST_FILE) as file:
        status = os.fstat(file.fileno())
        return status.st_ino, status.st_mtime_ns
    return None


def list_checkpoint_files(model_directory: Path) -> set[str]:
    """Return the names of the checkpoint's files. None is read, so that a corrupt checkpoint can be deleted."""
    return {name for name in CHECKPOINT_FILES if os.path.lexists(model_directory / name)}


def read_model(model_directory: Path, *, mmap: bool = False) -> Model:
    """Return the model in `model_directory`, or raise W2VError if there is none. `mmap` is as in `find_model`."""
    if (model := find_model(model_directory, mmap=mmap)) is None:
        raise W2VError(
            f"There is no model in {model_directory}.",
            t"{_suggest_command(model_directory)}, or name another directory with {Option('model')}.",
        )
    return model


def read_trained(model_directory: Path) -> tuple[TrainedModel, Weights]:
    """Return `open_trained(model_directory)`, and its weights as plain arrays."""
    model = open_trained(model_directory)
    return model, model.weights.materialize()


def open_trained(model_directory: Path, *, mmap: bool = False) -> TrainedModel:
    """Return the model in `model_directory`, or raise W2VError if it has no weights. `mmap` is as in `find_model`."""
    model = read_model(model_directory, mmap=mmap)
    if not isinstance(model, TrainedModel):
        raise W2VError(
            f"The model in {model_directory} has a vocabulary but no vectors yet.",
            f"{_suggest_command(model_directory)}.",
        )
    return model


def _suggest_command(model_directory: Path) -> str:
    if find_manifest(model_directory, CHECKPOINT_PREFIX):
        return "Finish its training with `w2v train --resume`"
    return "Run `w2v train`" if find_manifest(model_directory) else "Create one with `w2v vocab CORPUS` and `w2v train`"


@contextmanager
def _open_files(model_directory: Path, prefix: str) -> Iterator[dict[str, BinaryIO]]:
    """Yield the open files of a single commit by name, or an empty dict if there is no manifest.

    Every save replaces the manifest, so it retries until the manifest is the same file before and after.
    """
    while True:
        with ExitStack() as stack:
            files, latest_manifest = {}, None
            for name in (*SAVED_FILES, STATE_FILE):
                with suppress(FileNotFoundError):
                    files[name] = stack.enter_context(open_committed_file(model_directory, prefix + name))
            with suppress(FileNotFoundError):
                latest_manifest = stack.enter_context(open_committed_file(model_directory, prefix + MANIFEST_FILE))
            if latest_manifest is None:
                yield {}
                return
            if MANIFEST_FILE in files and os.path.sameopenfile(latest_manifest.fileno(), files[MANIFEST_FILE].fileno()):
                yield files
                return


def _parse_model(model_directory: Path, prefix: str, files: dict[str, BinaryIO], mmap: bool) -> Model:
    with wrap_read_errors(model_directory / (prefix + MANIFEST_FILE)):
        manifest = read_manifest(files[MANIFEST_FILE])
    contents = {}
    for name, checksum in manifest.crc32.items():
        with wrap_read_errors(model_directory / (prefix + name)):
            contents[name] = files[name].read()
            if crc32(contents[name]) != checksum:
                raise ValueError("it has changed since the model was saved")
    with wrap_read_errors(model_directory / (prefix + VOCABULARY_FILE)):
        vocabulary = Vocabulary(contents.pop(VOCABULARY_FILE))
        vocabulary.validate()
        if len(vocabulary) != manifest.words:
            raise ValueError(f"it has {len(vocabulary):,} words and should have {manifest.words:,}")
    rare_counts = contents.pop(RARE_COUNTS_FILE, b"")
    model = Model(vocabulary, manifest.text, contents, manifest.corpus, rare_counts=rare_counts)
    if manifest.dim is None or manifest.training is None:
        return model
    with (wrap_errors := partial(wrap_read_errors, model_directory / (prefix + WEIGHTS_FILE)))():
        weights, parts = parse_weight_arrays(read_arrays(files[WEIGHTS_FILE], wrap_errors, mmap=mmap), manifest)
    provenance = parts.pop("provenance", None) or infer_provenance(vocabulary, weights, manifest.training)
    return model.with_weights(weights, manifest.training, provenance, **parts)


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Convert a KeyError (a missing file) or a ValueError into a CorruptModelError that names `path`."""
    hint = "Restore the directory from a backup, or build the model again in a new one."
    if path.name.startswith(CHECKPOINT_PREFIX):
        hint = "Discard that unfinished run, and start over, with `w2v train CORPUS --force`."
    try:
        yield
    except UnsupportedFormatError as error:
        raise W2VError(f"{path} is in format {error}, newer than this w2v reads ({FORMAT}).", "Upgrade w2v.") from None
    except KeyError:
        raise CorruptModelError(f"The model is damaged: {path} is missing.", hint) from None
    except ValueError as error:
        raise CorruptModelError(f"{path} is damaged or is not a w2v file: {str(error).rstrip('.')}.", hint) from error
