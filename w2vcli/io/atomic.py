"""Replace a file atomically, through a temporary file in the same directory."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from w2vcli.io.permissions import copy_permissions

_TEMPORARY_PREFIX = re.compile(r"\.w2v-[0-9a-f]{8}(?=\.|$)")


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the suffix of `path`, and rename it to `path` if the block succeeds.

    A symbolic link is followed, and an existing file's permissions are kept. Raises OSError.
    """
    target = path.resolve()
    directory = target.parent
    directory.stat()  # the lock would create a missing directory
    _remove_abandoned_files(directory)
    prefix = f".w2v-{os.urandom(4).hex()}"
    with _lock_prefix(directory, prefix):
        temporary_path = directory / f"{prefix}.part{path.suffix}"
        temporary_path.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield temporary_path
        if target.exists():
            with open(temporary_path, "r+b") as file:
                os.fsync(file.fileno())  # a power failure must not lose both versions
            copy_permissions(target, temporary_path)
        os.replace(temporary_path, target)


def _remove_abandoned_files(directory: Path) -> None:
    """Delete the temporary files of killed processes. Those of a running process are locked."""
    for prefix in {match[0] for entry in directory.glob(".w2v-*") if (match := _TEMPORARY_PREFIX.match(entry.name))}:
        with suppress(OSError), _lock_prefix(directory, prefix):
            pass


@contextmanager
def _lock_prefix(directory: Path, prefix: str) -> Iterator[None]:
    """Lock the files whose names start with `prefix`, and delete them on exit. Raises OSError if already locked."""
    from filelock import FileLock

    with FileLock(directory / f"{prefix}.lock", timeout=0):
        try:
            yield
        finally:
            for path in sorted(directory.glob(f"{prefix}*"), reverse=True):  # the lock file last
                with suppress(OSError):
                    path.unlink()
