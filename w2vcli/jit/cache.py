"""The on-disk cache of compiled kernels. Each file is a SHA-256 checksum followed by the object code."""

import hashlib
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from w2vcli.paths import get_cache_path

KEY_LENGTH = 24
_FILE_NAME = re.compile(rf"[0-9a-f]{{{KEY_LENGTH}}}\.o")


def get_kernel_directories() -> list[Path]:
    """Return the cache directories in order of preference."""
    if numba_directory := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(numba_directory) / "w2v"]
    return [user_cache_path("w2v", appauthor=False) / "kernels", get_cache_path() / "kernels"]


def read_kernel(key: str) -> bytes | None:
    """Return the code cached under `key`, or None if it is missing or fails its checksum."""
    for directory in get_kernel_directories():
        with suppress(OSError):
            stored = (directory / f"{key}.o").read_bytes()
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:  # corrupt code would segfault
                return stored[32:]
    return None


def write_kernel(key: str, code: bytes) -> None:
    """Cache `code` in the first writable directory. If there is none, the next process compiles it again."""
    for directory in get_kernel_directories():
        with suppress(OSError):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file:
                file.write(hashlib.sha256(code).digest() + code)
            os.replace(file.name, directory / f"{key}.o")
            return


def clear_kernels() -> int:
    """Delete the cached kernels of every version and processor, and return the number of bytes freed."""
    freed_bytes = 0
    for directory in get_kernel_directories():
        for path in directory.glob("*.o"):
            if _FILE_NAME.fullmatch(path.name):
                with suppress(OSError):  # another process may be clearing too
                    file_size = path.stat().st_size
                    path.unlink()
                    freed_bytes += file_size
    return freed_bytes
