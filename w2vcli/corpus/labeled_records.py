"""A copy of a corpus's labelled records, taken as it is read, from which a classifier is trained after the vectors.

It lets any source be read once, as standard input and iterators must be, and lets `resume` finish the classifier.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2vcli.corpus import cache
from w2vcli.io.arrow import get_string_bytes, split_buffer, to_bool_array
from w2vcli.model.classifier import check_max_label_count, check_min_label_count
from w2vcli.readers.metadata import MetadataRequest, RecordMetadata
from w2vcli.readers.protocol import RecordBatch, RecordBatches

_SCHEMA = pa.schema({"line": pa.binary(), "is_tokenized": pa.bool_(), "labels": pa.list_(pa.string())})


class LabeledRecordWriter:
    """Writes the records that have a label to `path`, as an Arrow file.

    Attributes:
        request: The metadata that `write` needs in each batch.
        byte_count: The size of the texts written so far.
    """

    def __init__(self, path: Path, column: str, writer: pa.RecordBatchFileWriter) -> None:
        self.path, self.request, self.byte_count = path, MetadataRequest(labels=column), 0
        self._writer, self._labels = writer, set[str]()

    def write(self, batch: RecordBatch) -> None:
        """Raises W2VError as soon as there are too many distinct labels."""
        assert batch.metadata
        labels = batch.metadata.labels
        self._labels.update(labels.flatten().unique().to_pylist())
        check_max_label_count(len(self._labels))
        ends = np.flatnonzero(np.frombuffer(batch.lines, np.uint8) == ord("\n")) + 1
        lines = split_buffer(batch.lines, np.append(0, ends).astype(np.int32)).view(pa.binary())
        records = pa.record_batch([lines, np.full(len(lines), batch.is_tokenized), labels], _SCHEMA)
        if len(records := records.filter(pc.greater(labels.value_lengths(), 0))):
            self.byte_count += len(get_string_bytes(records["line"]))
            self._writer.write_batch(records)

    def finish(self) -> None:
        """Complete the file. Raises W2VError if it has too few distinct labels."""
        check_min_label_count(list(self._labels))
        self._writer.close()


@contextmanager
def open_labeled_record_writer(column: str) -> Iterator[LabeledRecordWriter]:
    """Yield a writer whose file is in a scratch directory of the cache, and is deleted unless it is moved."""
    with cache.open_scratch_directory() as directory, open(path := directory / "labeled", "wb", buffering=0) as file:
        yield LabeledRecordWriter(path, column, pa.ipc.new_file(file, _SCHEMA))


def read_labeled_records(path: Path) -> RecordBatches:
    """Return the file of a `LabeledRecordWriter` as a corpus, whose label column may have any name."""

    def to_record_batch(records: pa.RecordBatch) -> RecordBatch:
        flags = to_bool_array(records["is_tokenized"])
        is_tokenized = bool(flags[0]) if flags.all() == flags.any() else flags.tolist()
        return RecordBatch(
            bytes(get_string_bytes(records["line"])), is_tokenized, RecordMetadata.from_labels(records["labels"])
        )

    return RecordBatches(map(to_record_batch, _iter_stored_batches(path)))


def hash_labeled_texts(path: Path) -> str:
    """Return a hash of the texts in the file of a `LabeledRecordWriter`."""
    digest = hashlib.sha256()
    for records in _iter_stored_batches(path):
        digest.update(get_string_bytes(records["line"]))
    return digest.hexdigest()[:32]


def _iter_stored_batches(path: Path) -> Iterator[pa.RecordBatch]:
    with open(path, "rb") as file:
        reader = pa.ipc.open_file(file)
        yield from map(reader.get_batch, range(reader.num_record_batches))
