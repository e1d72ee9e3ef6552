"""Split large batches and merge small ones into work items, each of which one thread tokenizes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from w2vcli.io.lines import count_lines
from w2vcli.readers.metadata import RecordMetadata
from w2vcli.readers.protocol import BATCH_BYTES, RecordBatch
from w2vcli.readers.streams import find_word_boundary


class WorkItem(NamedTuple):
    source_name: str
    tokenizer: str
    batch: RecordBatch


def to_text_batch(batch: RecordBatch) -> RecordBatch:
    """Return `batch` with each token list turned into text, so that its items are tokenized."""
    return batch._replace(lines=batch.lines.replace(b"\xff", b" ").replace(b"\xfe", b" "), is_tokenized=False)


def split_batch(batch: RecordBatch, is_slow: bool) -> Iterator[RecordBatch]:
    """Yield `batch` in parts of bounded size. With `is_slow` they are smaller, so that threads share the work."""
    max_bytes, start, metadata = BATCH_BYTES // 4 if is_slow else 2 * BATCH_BYTES, 0, batch.metadata
    while isinstance(batch.is_tokenized, bool) and len(batch.lines) - start > max_bytes:
        lines = batch.lines[start : start + max_bytes]
        lines = lines[: lines.rfind(b"\n") + 1 or find_word_boundary(lines)]
        record_count = count_lines(lines) if metadata else 0
        yield RecordBatch(lines, batch.is_tokenized, metadata and metadata[:record_count])
        start, metadata = start + len(lines), metadata and metadata[record_count:]
    yield RecordBatch(batch.lines[start:], batch.is_tokenized, metadata)


def merge_work_items(items: Iterable[WorkItem]) -> Iterator[WorkItem]:
    """Merge the consecutive items of small files, because each item has a fixed cost."""
    pending: list[WorkItem] = []
    pending_bytes = 0
    for item in items:
        byte_count = len(item.batch.lines)
        if pending and not (_can_merge(pending[0], item) and pending_bytes + byte_count <= BATCH_BYTES // 4):
            yield _concatenate_items(pending)
            pending, pending_bytes = [], 0
        pending.append(item)
        pending_bytes += byte_count
    if pending:
        yield _concatenate_items(pending)


def _can_merge(first: WorkItem, second: WorkItem) -> bool:
    is_tokenized = second.batch.is_tokenized
    return isinstance(is_tokenized, bool) and (first.tokenizer, first.batch.is_tokenized) == (
        second.tokenizer,
        is_tokenized,
    )


def _concatenate_items(items: list[WorkItem]) -> WorkItem:
    name, tokenizer, first_batch = items[0]
    lines = b"".join(item.batch.lines for item in items)
    parts = [item.batch.metadata for item in items if item.batch.metadata]
    batch = RecordBatch(lines, first_batch.is_tokenized, RecordMetadata.concatenate(parts) if parts else None)
    return WorkItem(name if name == items[-1].source_name else "the corpus", tokenizer, batch)
