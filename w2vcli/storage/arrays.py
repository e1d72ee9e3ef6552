"""Named arrays in an HDF5 file, with a checksum for each block of rows. The reader treats the file as untrusted."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from mmap import ACCESS_READ
from mmap import mmap as map_file
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from w2vcli.io.page_cache import preallocate_pages
from w2vcli.model.weights import LazyRows, is_finite

Arrays = Mapping[str, NDArray[Any]]
ErrorWrapper = Callable[[], AbstractContextManager[None]]
"""Creates the context that converts a ValueError into an error that names the file."""

SUBWORD_ROWS_DATASET = "w2v/spelling/rows"
"""A query reads a few scattered rows of this dataset, so its checksum blocks are small."""

_BLOCK_ROWS, _SCATTERED_BLOCK_ROWS = 4096, 64
_ALIGNMENT_BYTES = 64
_WRITEBACK_BYTES = 2**22
_CHECKSUM_PREFIX = "w2v/crc32/"
_SUPPORTED_DTYPES = tuple(map(np.dtype, ["<f2", "<f4", "<f8", "i1", "<i4", "<i8", "u1", "<u4", "<u8"]))


def write_arrays(file: BinaryIO, arrays: Arrays) -> None:
    submitted_bytes = 0

    def start_writeback() -> None:
        """Have Linux start to write the new pages, which shortens `fsync`. Being dirty, they stay cached."""
        nonlocal submitted_bytes
        with suppress(AttributeError, OSError):  # not every platform or file supports it
            if (new_bytes := file.tell() - submitted_bytes) >= _WRITEBACK_BYTES:
                os.posix_fadvise(file.fileno(), submitted_bytes, new_bytes, os.POSIX_FADV_DONTNEED)
                submitted_bytes += new_bytes

    with (
        _DeferredErrorFile(file) as target,
        h5py.File(target, "w", alignment_threshold=4096, alignment_interval=4096) as hdf5_file,
    ):
        data_bytes = sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays.values())
        preallocate_pages(file, data_bytes)  # the finished file is larger
        for name, array in arrays.items():
            dataset, checksums = hdf5_file.create_dataset(name, array.shape, array.dtype, track_times=False), []
            block_size = _get_block_size(name)
            rows_per_write = _BLOCK_ROWS * (1 if len(array.shape) > 1 else 256)  # a write has a fixed cost
            for start in range(0, len(array), rows_per_write):
                dataset[start : start + rows_per_write] = rows = np.ascontiguousarray(
                    array[start : start + rows_per_write]
                )
                checksums += [crc32(rows[first : first + block_size].data) for first in range(0, len(rows), block_size)]
                start_writeback()
            hdf5_file.create_dataset(_CHECKSUM_PREFIX + name, data=np.array(checksums, np.int64), track_times=False)


class _DeferredErrorFile(AbstractContextManager[Any]):
    """A file proxy that ignores every call after an OSError, and raises that error when the context exits.

    h5py keeps calling the file after an error, which would turn a full disk into a SystemError.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._error: OSError | None = None

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call, getattr(self._file, name))

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return 0 if self._error else method(*arguments)
        except OSError as error:
            self._error = error
            return 0

    def __exit__(self, *_: object) -> None:
        if self._error:
            raise self._error


def read_arrays(file: BinaryIO, wrap_errors: ErrorWrapper, *, mmap: bool) -> Arrays:
    """Return every dataset of `file` as read-only `LazyRows`.

    With `mmap`, they are a memory map, and each block's checksum is verified on first use. Otherwise they are a
    verified private copy, which later changes to the file cannot affect.
    Raises ValueError for links, external data and data beyond the file's end.
    """
    with _open_hdf5(file) as hdf5_file:
        memory = memoryview(map_file(file.fileno(), 0, access=ACCESS_READ)) if mmap else _read_aligned(file)
        links: dict[bytes, int] = {}
        hdf5_file.id.links.visit(lambda name, link: links.update({name: link.type}), info=True)
        if set(links.values()) - {h5py.h5l.TYPE_HARD}:
            raise ValueError("it holds HDF5 links")
        items = {name.decode(): h5py.h5o.open(hdf5_file.id, name) for name in links}
        mapped = {
            name: _map_dataset(name, item, memory)
            for name, item in items.items()
            if isinstance(item, h5py.h5d.DatasetID)
        }
    checksums = {
        name.removeprefix(_CHECKSUM_PREFIX): mapped.pop(name)
        for name in items
        if name.startswith(_CHECKSUM_PREFIX) and name in mapped
    }
    if checksums and set(checksums) != set(mapped):
        raise ValueError("its arrays and their checksums do not match")
    arrays = {
        name: CheckedRows(name, array, checksums.get(name), wrap_errors).as_array() for name, array in mapped.items()
    }
    if not mmap:
        for array in arrays.values():
            array[:]  # verifies now, so that a partly copied file fails the load and not a query
    return arrays


class CheckedRows(LazyRows):
    """Verifies each block of rows on first access, so that a query verifies only what it reads.

    Keras and format 1 write no checksums. Their arrays are checked for NaN and infinity instead.
    """

    def __init__(
        self, name: str, array: NDArray[Any], checksums: NDArray[Any] | None, wrap_errors: ErrorWrapper
    ) -> None:
        super().__init__(array.shape, array.dtype)
        self._name, self.raw, self._checksums, self._wrap_errors = name, array, checksums, wrap_errors
        self._block_size = _get_block_size(name)
        self._unverified_blocks = set(range(-(-len(array) // self._block_size)))
        if checksums is not None and checksums.shape != (len(self._unverified_blocks),):
            raise ValueError(f"{name} has the wrong number of checksums")

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        values = self.raw[rows]
        if self._unverified_blocks:
            for block in self._unverified_blocks.intersection(self._get_block_indices(rows)):
                self._verify_block(block)
        return values

    def _get_block_indices(self, rows: Any) -> Iterable[int]:
        if isinstance(rows, int):
            return [rows % len(self) // self._block_size]
        if isinstance(rows, slice):
            first, last = sorted(rows.indices(len(self))[:2])
            return range(max(0, first) // self._block_size, (last - (rows.step is None)) // self._block_size + 1)
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp).ravel() % len(self)
        return np.flatnonzero(np.bincount(rows // self._block_size)).tolist()

    def _verify_block(self, block: int) -> None:
        values = self.raw[block * self._block_size : (block + 1) * self._block_size]
        if self._checksums is None:
            problem = "" if self.dtype != np.float32 or is_finite(values) else "holds NaN or infinity"
        else:
            problem = "" if crc32(values.data) == self._checksums[block] else "has changed since it was saved"
        if problem:
            with self._wrap_errors():
                raise ValueError(f"{self._name} {problem}")
        self._unverified_blocks.discard(block)


def _read_aligned(file: Any) -> memoryview:
    """Read the whole file into a read-only buffer that starts on a cache line."""
    byte_count = os.fstat(file.fileno()).st_size
    allocation = np.empty(byte_count + _ALIGNMENT_BYTES, np.uint8)
    buffer = allocation[-allocation.ctypes.data % _ALIGNMENT_BYTES :][:byte_count].data
    file.seek(0)
    return buffer[: file.readinto(buffer)].toreadonly()


def _get_block_size(name: str) -> int:
    return _SCATTERED_BLOCK_ROWS if name == SUBWORD_ROWS_DATASET else _BLOCK_ROWS


@contextmanager
def _open_hdf5(file: BinaryIO) -> Iterator[h5py.File]:
    try:
        with h5py.File(file, "r") as hdf5_file:
            yield hdf5_file
    except (OSError, KeyError, RuntimeError, TypeError, OverflowError) as error:  # h5py maps HDF5's errors to these
        raise ValueError(f"it is not a complete HDF5 file: {error}") from error


def _map_dataset(name: str, dataset: Any, memory: memoryview) -> NDArray[Any]:
    """Return the data of `dataset` as a view of `memory`. Raises ValueError unless it is contiguous and in bounds."""
    if dataset.get_create_plist().get_external_count():
        raise ValueError(f"{name} keeps its data in another file")
    offset, dtype, shape = dataset.get_offset(), dataset.dtype, dataset.shape or (1,)
    if dtype in _SUPPORTED_DTYPES and not math.prod(shape):  # HDF5 allocates nothing for an empty array
        return np.empty(shape, dtype)
    if offset is None or dtype not in _SUPPORTED_DTYPES:  # virtual and compressed data have no offset
        raise ValueError(f"{name} is not a plain array of floats or integers")
    if offset + math.prod(shape) * dtype.itemsize > len(memory):
        raise ValueError(f"{name} is larger than the file")
    return np.frombuffer(memory, dtype, math.prod(shape), offset).reshape(shape)
