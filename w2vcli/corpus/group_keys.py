"""Record which group each record of an event log belongs to, for `eval --next`."""

import hashlib
from typing import BinaryIO

import pyarrow as pa

from w2vcli.corpus.counting.hashing import hash_strings


class GroupKeyWriter:
    """Writes a 64-bit hash of the group key to `file` for each record of the encoded corpus."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._digest = file, hashlib.sha256()

    def write_keys(self, keys: pa.StringArray) -> None:
        self._file.write(data := hash_strings(keys).tobytes())
        self._digest.update(data)

    def hexdigest(self) -> str:
        return self._digest.hexdigest()[:32]
