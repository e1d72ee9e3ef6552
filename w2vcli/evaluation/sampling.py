"""Sample the labelled records of a corpus before they are tokenized."""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from w2vcli.io.arrow import split_buffer
from w2vcli.readers.protocol import RecordBatch, RecordBatches


class LabelledSample(NamedTuple):
    """Records with distinct `texts`. `corpus` holds the same records for a tokenizer."""

    texts: list[str]
    labels: list[set[str]]
    corpus: RecordBatches


def sample_labelled_records(batches: Iterable[RecordBatch], max_count: int) -> LabelledSample:
    """Return up to `max_count` records with a text and a label, in a pseudorandom order that depends only on the texts.

    Duplicates of a text are merged, with all their labels: as one another's neighbours they would inflate every score.
    `batches` must have the metadata `texts` and `labels`.
    """
    candidates: list[pa.Table] = []
    max_key, candidate_count, open_line = np.iinfo(np.uint64).max, 0, b""
    for batch in batches:
        assert batch.metadata
        data, texts, labels = open_line + batch.lines, batch.metadata.texts, batch.metadata.labels
        offsets = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1).astype(np.int32)
        open_line, encoded_texts = data[offsets[-1] :], texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
        digests = b"".join([sha256(text).digest() for text in encoded_texts])
        keys = np.frombuffer(digests, ">u8")[::4].astype(np.uint64)
        is_candidate = (keys <= max_key) & encoded_texts.astype(bool) & (labels.value_lengths().to_numpy() > 0)
        columns = {
            "key": keys,
            "text": texts,
            "labels": labels.cast(pa.large_list(pa.large_string())),
            "line": split_buffer(data, offsets).cast(pa.large_binary()),
            "is_tokenized": np.full(len(keys), batch.is_tokenized, bool),
        }
        candidates.append(pa.table(columns).filter(is_candidate))
        if (candidate_count := candidate_count + len(candidates[-1])) > 2 * max_count:
            candidates, candidate_count = [_select_lowest_keys(candidates, max_count)], max_count
            max_key = candidates[0]["key"][-1].as_py()
    if not candidate_count:
        return LabelledSample([], [], RecordBatches([]))
    return _merge_duplicates(_select_lowest_keys(candidates, max_count))


def _select_lowest_keys(tables: list[pa.Table], count: int) -> pa.Table:
    table = pa.concat_tables(tables)
    return table.take(np.argsort(table["key"].to_numpy(), kind="stable")[:count])


def _merge_duplicates(table: pa.Table) -> LabelledSample:
    labels_by_text: dict[str, set[str]] = {}
    first_rows = []
    for row, (text, labels) in enumerate(zip(table["text"].to_pylist(), table["labels"].to_pylist(), strict=True)):
        if text not in labels_by_text:
            first_rows.append(row)
        labels_by_text.setdefault(text, set()).update(labels)
    table = table.take(first_rows)
    lines = [line.removesuffix(b"\n") for line in table["line"].to_pylist()]
    batch = RecordBatch.from_lines(lines, table["is_tokenized"].to_pylist())
    return LabelledSample(list(labels_by_text), list(labels_by_text.values()), RecordBatches([batch]))
