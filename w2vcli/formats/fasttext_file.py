"""Parse the parts of a fastText binary model: its header, its dictionary, and dense or quantised matrices."""

import struct
from collections.abc import Iterator
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.options import MAX_DIM
from w2vcli.formats.vector_file import FormatError
from w2vcli.model.weights import Floats, LazyRows

MAGIC = struct.pack("<i", 793712314)
SIGNATURE = MAGIC + rb"|(?s:..\0\0.{20}[\1-\3]\0\0\0[\1-\3]\0\0\0.{4}.\0\0\0.\0\0\0)"
"""The format before 2017 has no magic number, and is recognised by the ranges of its settings."""
UNVERSIONED = 0
_VERSIONS, _SUPERVISED = (11, 12), 3
_SETTINGS = struct.Struct("<i16x6i12x 3i8x")
_ENTRY_SUFFIX = struct.Struct("<qb")  # a dictionary entry's count and type
_CENTROID_COUNT = 256


def create_corruption_error() -> FormatError:
    return FormatError("is a fastText model that is corrupt or truncated.", "Copy or download it again.")


class Header(NamedTuple):
    version: int
    dim: int
    word_ngram_length: int
    loss: int
    model_type: int
    bucket_count: int
    min_ngram_length: int
    max_ngram_length: int
    entry_count: int
    word_count: int
    label_count: int
    kept_bucket_count: int
    """-1 unless the model is pruned."""

    @property
    def is_supervised(self) -> bool:
        return self.model_type == _SUPERVISED

    @property
    def row_count(self) -> int:
        return self.word_count + (self.bucket_count if self.kept_bucket_count < 0 else self.kept_bucket_count)


class QuantizedMatrix(LazyRows):
    """A row is a centroid for each of its `codes`, side by side, times its entry of `norms`."""

    def __init__(self, codes: NDArray[np.uint8], codebooks: list[Floats], norms: Floats) -> None:
        super().__init__((len(codes), sum(codebook.shape[1] for codebook in codebooks)), np.dtype(np.float32))
        self._codes, self._codebooks, self._norms = codes, codebooks, norms

    def __getitem__(self, rows: Any) -> Floats:
        parts = [book.take(codes, axis=0) for book, codes in zip(self._codebooks, self._codes[rows].T, strict=True)]
        return np.hstack(parts) * self._norms[rows, None]


class ModelReader:
    """Reads a model's parts in order from an iterator of chunks. Raises FormatError for any that is invalid."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk = chunks, BytesIO()
        prefix, version = self._read_bytes(len(MAGIC)), UNVERSIONED
        if prefix == MAGIC:
            prefix, (version,) = b"", self._unpack("<i")
            if version not in _VERSIONS:
                raise FormatError(
                    f"is a fastText model of version {version}; w2v reads 11 and 12.", "Import its .vec file."
                )
        settings = _SETTINGS.unpack(prefix + self._read_bytes(_SETTINGS.size - len(prefix)))
        self.header = header = Header(version, *settings, *(self._unpack("<q") if version else [-1]))
        has_valid_counts = 0 < header.word_count == header.entry_count - header.label_count <= header.entry_count
        if not (1 <= header.dim <= MAX_DIM and has_valid_counts and header.bucket_count >= 0):
            raise create_corruption_error()

    def read_entry(self) -> tuple[bytes, int]:
        """Return the next word or label of the dictionary, and its count."""
        word = bytearray()
        while (byte := self._chunk.read(1) or self._read_bytes(1)) != b"\0":
            word += byte
        return bytes(word), _ENTRY_SUFFIX.unpack(self._read_bytes(_ENTRY_SUFFIX.size))[0]

    def read_flag(self) -> bool:
        """Return whether the next matrix is marked as quantised."""
        return self.header.version != UNVERSIONED and bool(self._unpack("<?")[0])

    def read_shape(self, row_count: int) -> None:
        """Read a matrix's shape, and check that it is (row_count, dim)."""
        if self._unpack("<2q") != (row_count, self.header.dim):
            raise create_corruption_error()

    def read_array(self, dtype: str, row_count: int, column_count: int) -> NDArray[Any]:
        values = bytearray()  # grows in place, so a corrupt header allocates nothing
        for data in self._iter_bytes(np.dtype(dtype).itemsize * row_count * column_count):
            values += data
        return np.frombuffer(values, dtype).reshape(row_count, column_count)

    def skip_rows(self, row_count: int) -> None:
        for _ in self._iter_bytes(4 * self.header.dim * row_count):
            pass

    def read_matrix(self, row_count: int, is_quantized: bool) -> Floats:
        """Return a matrix of shape (row_count, dim). A quantised one is decoded when it is indexed."""
        has_norms = is_quantized and self.read_flag()
        self.read_shape(row_count)
        if not is_quantized:
            return self.read_array("<f4", row_count, self.header.dim)
        codes = self.read_array("u1", self._unpack("<I")[0], 1)
        codebooks = self._read_codebooks(self.header.dim)
        if len(codes) != row_count * len(codebooks):
            raise create_corruption_error()
        norms = np.ones(row_count, np.float32)
        if has_norms:
            norm_codes = self.read_array("u1", row_count, 1)[:, 0]
            norms = self._read_codebooks(1)[0][norm_codes, 0]
        return QuantizedMatrix(codes.reshape(row_count, len(codebooks)), codebooks, norms).as_array()

    def _read_codebooks(self, expected_dim: int) -> list[Floats]:
        dim, count, width, last_width = self._unpack("<4i")
        if dim != expected_dim or min(count, width, last_width) < 1 or (count - 1) * width + last_width != dim:
            raise create_corruption_error()
        return [self.read_array("<f4", _CENTROID_COUNT, size) for size in [width] * (count - 1) + [last_width]]

    def _iter_bytes(self, byte_count: int) -> Iterator[bytes]:
        while byte_count:
            if data := self._chunk.read(min(byte_count, 2**62)):
                byte_count -= len(data)
                yield data
            elif chunk := next(self._chunks, None):
                self._chunk = BytesIO(chunk)
            else:
                raise create_corruption_error()

    def _read_bytes(self, byte_count: int) -> bytes:
        return b"".join(self._iter_bytes(byte_count))

    def _unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self._read_bytes(struct.calcsize(layout)))
