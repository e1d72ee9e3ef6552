"""Change several files of a directory atomically, so that a kill at any moment leaves all old or all new.

The new files are written and synced in a staging directory. Renaming that directory is the commit; its files are then
moved to the model directory. An empty `NAME.removed` in it records the removal of `NAME`.
"""

import errno
import os
import stat
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial, reduce
from operator import and_
from pathlib import Path
from typing import BinaryIO

from w2vcli.errors import W2VError
from w2vcli.io.permissions import copy_permissions
from w2vcli.paths import MODEL_FILE_NAMES

STAGING, COMMITTED, _REMOVED_SUFFIX = ".w2v-staging", ".w2v-commit", ".removed"
FileWriter = Callable[[BinaryIO], object]


def commit_files(directory: Path, writers: Mapping[str, FileWriter], removals: Collection[str]) -> None:
    """Write and remove the named files in one atomic step.

    A replaced file keeps its permissions. A new one gets only those that all of the model's existing files have.
    """
    staging, names = directory / STAGING, [*writers, *removals]
    modes = {
        path: stat.S_IMODE(path.stat().st_mode) for path in map(directory.joinpath, MODEL_FILE_NAMES) if path.exists()
    }
    common_mode = reduce(and_, modes.values(), 0o666)
    most_private_file = min(modes, key=lambda path: modes[path] & 0o077, default=None)
    staging.mkdir(0o700 if modes else 0o777)
    try:
        for name, write in writers.items():
            with open(staging / name, "x+b", opener=partial(os.open, mode=0o600 if modes else 0o666)) as file:
                write(file)
                file.flush()
                if directory / name in modes:
                    copy_permissions(directory / name, staging / name)
                elif most_private_file:
                    copy_permissions(most_private_file, staging / name, common_mode)
                os.fsync(file.fileno())
        for name in removals:
            (staging / (name + _REMOVED_SUFFIX)).touch()
        if most_private_file:  # the model's readers use this directory until the files have moved
            read_bits = common_mode & 0o044
            copy_permissions(most_private_file, staging, 0o700 | common_mode & 0o066 | read_bits >> 2)
        _sync_directory(staging)
        os.replace(staging, directory / COMMITTED)
    finally:
        recover_commit(directory, names)


def recover_commit(directory: Path, names: Collection[str]) -> None:
    """Complete a committed change, and delete an uncommitted one. Only files in `names` are touched."""
    committed = directory / COMMITTED
    if committed.exists():
        entries = _list_entries(committed, names)
        _sync_directory(directory)
        for entry in entries:
            if entry.name in names:
                os.replace(entry, directory / entry.name)
            else:
                (directory / entry.name.removesuffix(_REMOVED_SUFFIX)).unlink(missing_ok=True)
                entry.unlink()
        _sync_directory(directory)
        committed.rmdir()
    if (staging := directory / STAGING).exists():
        for entry in _list_entries(staging, names):
            entry.unlink()
        staging.rmdir()


def open_committed_file(directory: Path, name: str) -> BinaryIO:
    """Open the newest committed version of a file. Raises FileNotFoundError if there is none."""
    with suppress(FileNotFoundError):
        return _open_regular_file(directory / COMMITTED / name)
    if (directory / COMMITTED / (name + _REMOVED_SUFFIX)).exists():
        raise FileNotFoundError(name)
    return _open_regular_file(directory / name)


def _open_regular_file(path: Path) -> BinaryIO:
    # Reading a pipe or a device, which an untrusted directory may contain, could block forever.
    if not path.is_file():
        raise FileNotFoundError(path.name)
    return open(path, "rb")


def _list_entries(directory: Path, names: Collection[str]) -> list[Path]:
    entries = sorted(directory.iterdir())
    if directory.is_symlink() or any(entry.name.removesuffix(_REMOVED_SUFFIX) not in names for entry in entries):
        raise W2VError(f"{directory} holds a file that w2v did not write.", "Move it to another directory.")
    return entries


def _sync_directory(directory: Path) -> None:
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Any other error means that this file system, such as a network share, cannot sync directories.
        if error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT):
            raise
