"""Read each document of a query exactly once, in `_id` order, across lost cursors and connections."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from queue import SimpleQueue
from threading import Thread
from typing import Any

import bson
from bson.raw_bson import RawBSONDocument
from pymongo.collection import Collection
from pymongo.cursor import Cursor
from pymongo.errors import ConnectionFailure, OperationFailure

from w2vcli.errors import W2VError

RECONNECT_TIMEOUT_SECONDS = 120
_TRANSIENT_ERROR_CODES = {
    *(43, 175, 237),  # the cursor or its plan was lost
    *(91, 189, 11600, 11601, 11602),  # the server was interrupted, shut down or stepped down
    *(6, 7, 89, 133, 134, 262, 9001),  # mongos cannot reach a shard for now
}
_SORT_NEEDS_DISK = 292
_GROUP_BYTES = 2**14

Document = dict[str, Any]


def find_resumably(
    collection: Collection[Document], is_view: bool, query: Mapping[str, Any], projection: Document, limit: int | None
) -> Iterator[Document | None]:
    """Yield the documents that match `query`, and None for each that is not valid BSON.

    Transient errors are retried until there has been no progress for `RECONNECT_TIMEOUT_SECONDS`.
    """
    options = collection.codec_options
    raw_collection: Any = collection.with_options(options.with_options(document_class=RawBSONDocument))
    last: Document | None = None
    remaining_query, last_valid, invalid_count = query, None, 0
    count, stalled_since, use_disk = 0, None, None  # DocumentDB refuses allowDiskUse, so it is sent only on demand
    while count != limit:
        if last_valid and not is_view:  # unlike a plain $gt, this one compares ids of different types
            remaining_query = {"$and": [query, {"$expr": {"$gt": ["$_id", {"$literal": last_valid["_id"]}]}}]}
        # A view's ids may repeat or be missing, so it resumes by offset, and rereads one document as a check.
        overlap = int(is_view and count > 0)
        cursor = raw_collection.find(remaining_query, projection, sort=[("_id", 1)], allow_disk_use=use_disk)
        cursor.skip(count - overlap if is_view else invalid_count).limit(limit - count + overlap if limit else 0)
        groups = chain.from_iterable(map(_split_batch, _prefetch(_iter_raw_batches(cursor))))
        documents = chain.from_iterable(_decode_documents(group, options) for group in groups)
        try:
            if overlap and next(documents, {}) != last:
                raise W2VError(f"The view {collection.name} changed while it was being read.", "Try again.")
            for last in documents:
                count, stalled_since = count + 1, None
                last_valid, invalid_count = (last_valid, invalid_count + 1) if last is None else (last, 0)
                yield last
            return
        except (ConnectionFailure, OperationFailure) as error:
            code = getattr(error, "code", None)
            if code == _SORT_NEEDS_DISK and not use_disk:
                use_disk = True
            elif isinstance(error, OperationFailure) and code not in _TRANSIENT_ERROR_CODES:
                raise
            if stalled_since and time.monotonic() - stalled_since > RECONNECT_TIMEOUT_SECONDS:
                raise
            time.sleep(0.2 if stalled_since else 0)
            stalled_since = stalled_since or time.monotonic()


def _split_batch(batch: list[bytes]) -> Iterator[list[bytes]]:
    """Split `batch` into groups that fit in the CPU cache. The driver would decode 16 MB at once."""
    size = max(1, _GROUP_BYTES * len(batch) // sum(map(len, batch)))
    return (batch[start : start + size] for start in range(0, len(batch), size))


def _decode_documents(group: list[bytes], options: bson.CodecOptions[Document]) -> Sequence[Document | None]:
    try:
        return bson.decode_all(b"".join(group), options)
    except bson.InvalidBSON:
        return [None] if len(group) == 1 else [_decode_documents([document], options)[0] for document in group]


def _iter_raw_batches(cursor: Cursor[RawBSONDocument]) -> Iterator[list[Any]]:
    """Yield the raw BSON documents of each of the server's replies."""
    consumed_count = 0
    for first in cursor:
        yield [document.raw for document in (first, *islice(cursor, cursor.retrieved - consumed_count - 1))]
        consumed_count = cursor.retrieved


def _prefetch(batches: Iterator[Any]) -> Iterator[Any]:
    """Yield `batches`, fetching the next one on a daemon thread. A thread pool would delay Ctrl-C until it arrives."""
    results: SimpleQueue[Any] = SimpleQueue()

    def fetch() -> None:
        try:
            results.put(next(batches, None))
        except Exception as error:
            results.put(error)

    Thread(target=fetch, daemon=True).start()
    while (batch := results.get()) is not None:
        if isinstance(batch, Exception):
            raise batch
        Thread(target=fetch, daemon=True).start()
        yield batch
