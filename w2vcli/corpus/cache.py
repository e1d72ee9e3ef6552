"""The user's private cache of encoded corpora: one directory per pair of corpus and vocabulary."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.errors import W2VError
from w2vcli.model.model import Model
from w2vcli.paths import get_cache_path, remove_if_empty
from w2vcli.text.config import PHRASES_FILE

MAX_UNUSED_DAYS = 30
IDS_FILE, GROUP_KEYS_FILE, _COUNTS_FILE, _CHECKSUM_FILE = "ids", "groups", "counts", "facts.json"
_CHECKPOINT_FILE = "checkpoint.model.json"
_ENTRY_NAME, _SCRATCH_NAME = re.compile("[0-9a-f]{32}"), re.compile(r"reading-\w{8}")


def get_corpora_path() -> Path:
    return get_cache_path() / "corpora"


@dataclass(frozen=True)
class CacheEntry:
    """One encoded corpus, with metadata files from the model directories that use it and a lock file per process."""

    path: Path

    @classmethod
    def from_model(cls, model: Model) -> CacheEntry:
        assert model.corpus is not None
        key = hashlib.sha256(model.corpus.hash.encode())
        words = model.vocabulary.get_word_lines()  # not the counts, which updates add up
        for part in words, model.text_files.get(PHRASES_FILE, b""):
            key.update(hashlib.sha256(part).digest())
        return cls(get_corpora_path() / key.hexdigest()[:32])

    def store(self, scratch_directory: Path, length: int, counts: NDArray[np.int64], crc32: int) -> EncodedCorpus:
        """Move the ids from `scratch_directory` into the entry. Nothing is fsynced: `load` verifies a checksum."""
        (scratch_directory / _COUNTS_FILE).write_bytes(counts.data)
        (scratch_directory / _CHECKSUM_FILE).write_text(
            json.dumps({"length": length, "crc32": zlib_ng.crc32(counts.data, crc32)})
        )
        self.path.mkdir(mode=0o700, exist_ok=True)
        for name in IDS_FILE, _COUNTS_FILE, _CHECKSUM_FILE:
            os.replace(scratch_directory / name, self.path / name)
        return EncodedCorpus(self.path / IDS_FILE, length, counts)

    def load(self, word_count: int) -> EncodedCorpus | None:
        """Return the corpus, or None if the entry is missing, corrupt or not for `word_count` words."""
        with suppress(OSError, ValueError):
            stored, checksum = json.loads((self.path / _CHECKSUM_FILE).read_bytes()), 0
            with open(self.path / IDS_FILE, "rb") as file:
                while data := file.read(2**20):
                    checksum = zlib_ng.crc32(data, checksum)
                length = file.tell() // 4
            counts = np.fromfile(self.path / _COUNTS_FILE, np.int64)
            if len(counts) == word_count and stored == {
                "length": length,
                "crc32": zlib_ng.crc32(counts.data, checksum),
            }:
                with suppress(OSError):
                    self.path.touch()
                return EncodedCorpus(self.path / IDS_FILE, length, counts)
        return None

    def get_group_keys_path(self, digest: str) -> Path:
        """Logs that differ only in their group keys share an entry, so the file name includes `group_keys_hash`."""
        return self.path / f"{GROUP_KEYS_FILE}-{digest}"

    def load_group_keys(self, model: Model) -> NDArray[np.uint64] | None:
        """Return the hash of each record's group key, or None if the file is missing or corrupt."""
        if model.corpus and (digest := model.corpus.group_keys_hash):
            with suppress(OSError):
                data = self.get_group_keys_path(digest).read_bytes()
                if hashlib.sha256(data).hexdigest().startswith(digest) and len(data) == 8 * model.corpus.records:
                    return np.frombuffer(data, np.uint64)
        return None

    def write_metadata(
        self, kind: str, model_directory: Path, metadata: dict[str, Any], name: str | None = None
    ) -> None:
        """Atomically write `metadata` to the file `name.kind`. `name` defaults to a hash of `model_directory`."""
        name = name or hashlib.sha256(bytes(model_directory.resolve())).hexdigest()[:16]
        with tempfile.NamedTemporaryFile("w", encoding="ascii", dir=self.path, delete=False) as file:
            json.dump({"folder": str(model_directory.resolve()), **metadata}, file)
        os.replace(file.name, self.path / f"{name}.{kind}")

    def read_metadata(self, kind: str) -> list[dict[str, Any]]:
        items = []
        for path in sorted(self.path.glob(f"*.{kind}")):
            with suppress(OSError, ValueError):
                items.append(json.loads(path.read_bytes()))
        return items

    @contextmanager
    def acquire(self) -> Iterator[None]:
        """Protect the entry from pruning within this context. Any number of processes may hold it."""
        path = self.path / f"{os.urandom(8).hex()}.lock"
        try:
            with FileLock(path):
                yield
        finally:
            with suppress(OSError):
                path.unlink()

    def pin_for_run(self, run_id: int, model_directory: Path) -> None:
        """Protect the entry from pruning until the run `run_id` ends, even if `model_directory` is moved."""
        with suppress(OSError):  # the checkpoint is still useful if the cache was deleted
            self.write_metadata("run", model_directory, {"inode": model_directory.stat().st_ino}, f"{run_id:x}")

    def release_ended_runs(self) -> None:
        for path in self.path.glob("*.run"):
            with suppress(OSError, ValueError):
                if _has_ended(json.loads(path.read_bytes())):
                    path.unlink()

    def is_in_use(self) -> bool:
        try:
            for path in self.path.glob("*.lock"):
                with FileLock(path, timeout=0):
                    pass
        except Timeout:
            return True
        return False

    def list_unfinished_runs(self) -> list[str]:
        """Return the last known model directory of each unfinished run."""
        return [metadata["folder"] for metadata in self.read_metadata("run") if not _has_ended(metadata)]

    def get_last_used_time(self) -> float:
        return self.path.stat().st_mtime

    def get_size(self) -> int:
        return sum(path.stat().st_size for path in self.path.iterdir())


def _has_ended(metadata: dict[str, Any]) -> bool:
    """Return whether the run's directory has the same inode and no checkpoint. A missing one may have been moved."""
    model_directory = Path(metadata["folder"])
    is_same_directory = "inode" not in metadata or (
        model_directory.exists() and model_directory.stat().st_ino == metadata["inode"]
    )
    return is_same_directory and not (model_directory / _CHECKPOINT_FILE).exists()


def list_entries(pattern: re.Pattern[str] = _ENTRY_NAME) -> list[CacheEntry]:
    paths = sorted(get_corpora_path().glob("*"))
    return [
        CacheEntry(path) for path in paths if pattern.fullmatch(path.name) and not path.is_symlink() and path.is_dir()
    ]


def prune_cache(unused_days: float = MAX_UNUSED_DAYS, keep_runs: bool = True) -> int:
    """Delete unlocked entries unused for `unused_days`, and stale scratch directories. Return the bytes freed.

    With `keep_runs`, entries that an unfinished run needs are kept.
    """
    freed_bytes = 0
    for pattern, max_age_seconds in (_ENTRY_NAME, unused_days * 86_400), (_SCRATCH_NAME, min(60, unused_days * 86_400)):
        for entry in list_entries(pattern):
            with suppress(OSError):  # another job may be pruning too
                is_old = time.time() - entry.get_last_used_time() >= max_age_seconds
                if is_old and not entry.is_in_use() and not (keep_runs and entry.list_unfinished_runs()):
                    size = entry.get_size()
                    shutil.rmtree(entry.path)
                    freed_bytes += size
    return freed_bytes


@contextmanager
def open_scratch_directory() -> Iterator[Path]:
    """Yield a locked temporary directory in the cache. On exit, delete it and any empty parents created for it."""
    with ExitStack() as stack:
        try:
            for path in get_cache_path(), get_corpora_path():
                if not path.is_dir():
                    path.mkdir(mode=0o700, parents=True, exist_ok=True)
                    stack.callback(remove_if_empty, path)
            prune_cache()
            scratch_directory = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="reading-", dir=get_corpora_path()))
            )
            stack.enter_context(CacheEntry(scratch_directory).acquire())
        except OSError as error:
            raise make_write_error(error) from error
        yield scratch_directory


def make_write_error(error: OSError) -> W2VError:
    return W2VError(
        f"Cannot write to the cache in {get_cache_path()}: {error.strerror}.", "Set W2V_CACHE to another directory."
    )
