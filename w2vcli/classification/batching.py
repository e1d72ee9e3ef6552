"""Join the parts of records that are split between blocks, as a classifier needs complete records."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.classification.records import TokenizedRecords
from w2vcli.errors import W2VError
from w2vcli.readers.metadata import RecordMetadata
from w2vcli.readers.protocol import MAX_RECORD_BYTES, RecordBatch

MAX_RECORD_TOKENS = 2**22
_SPLIT_HINT = "Put each text on a line of its own."


def iter_complete_records(blocks: Iterable[Any]) -> Iterator[tuple[TokenizedRecords, RecordMetadata]]:
    """Yield the records that end in each `TokenBlock`, with its metadata."""
    pending_words: list[pa.StringArray] = []
    for block in blocks:
        words, ids = block.words, block.ids
        end = len(ids) if len(ids) and ids[-1] < 0 else int(np.flatnonzero(ids < 0).max(initial=-1)) + 1
        if end:
            yield _prepend_words(pending_words, words, ids[:end]), block.metadata
            pending_words = []
        if end < len(ids):
            pending_words.append(words.take(ids[end:]))
        if sum(map(len, pending_words)) > MAX_RECORD_TOKENS:
            raise W2VError(f"A record has over {MAX_RECORD_TOKENS:,} tokens, the classifier's limit.", _SPLIT_HINT)


def _prepend_words(parts: list[pa.StringArray], words: pa.StringArray, ids: NDArray[np.int32]) -> TokenizedRecords:
    if parts:
        prefix = pa.concat_arrays(parts).dictionary_encode()
        ids = np.append(prefix.indices.to_numpy() + len(words), ids)
        words = pa.concat_arrays([words, prefix.dictionary])
    return TokenizedRecords.from_terminated_ids(words, ids)


def iter_complete_lines(batches: Iterable[RecordBatch]) -> Iterator[tuple[bytes, Any]]:
    """Yield the lines that end in each batch, with its metadata. A token list becomes its tokens with spaces."""
    pending: list[bytes] = []
    for lines, is_tokenized, metadata in batches:
        if is_tokenized:
            lines = lines.replace(b"\xff", b" ").replace(b"\xfe", b" ")
        if end := lines.rfind(b"\n") + 1:
            yield b"".join([*pending, lines[:end]]), metadata
            pending = []
        if end < len(lines):
            pending.append(lines[end:])
        if sum(map(len, pending)) > MAX_RECORD_BYTES:
            raise W2VError(f"A record has over {MAX_RECORD_BYTES:,} bytes, the classifier's limit.", _SPLIT_HINT)
