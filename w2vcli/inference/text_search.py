"""Score a corpus's records by their cosine with a query, in one pass and bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.model.vector_math import compute_inverse_norms
from w2vcli.model.weights import Floats
from w2vcli.readers.metadata import MetadataRequest, RecordMetadata, list_values
from w2vcli.search.ranking import top_k_indices


class _HitFields(NamedTuple):
    record: int
    score: float
    text: str


class Hit(_HitFields):
    """A record that `search` found. It unpacks as `record, score, text`.

    Attributes:
        record: The record's 0-based index in the corpus, counting the rows that `where` rejected.
        score: The cosine of its vector with the query's.
        text: Its text as written.
        columns: The values of `keep_columns` by name, or None without that option. It is not an item of the tuple.
    """

    columns: dict[str, Any] | None = None

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | ({} if self.columns is None else {"columns": self.columns})

    def __repr__(self) -> str:
        return f"Hit({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"


class ScoredRecords(NamedTuple):
    """Some records, including their texts, and each one's cosine with a query."""

    metadata: RecordMetadata
    scores: Floats


def score_records(
    encoder: TextEncoder, query: Any, corpus: Any, n: int | None, column_names: Sequence[str] | None
) -> Iterator[ScoredRecords]:
    """Yield the `n` best records that have a vector, best first, or if `n` is None all records in corpus order.

    Of records with equal scores, the earlier is first. `column_names` are the columns to keep.
    """
    query_vector = encoder.encode_query(query)
    best: ScoredRecords | None = None
    for vectors, metadata in encoder.iter_batches(corpus, MetadataRequest(columns=column_names or (), texts=True)):
        inverse_norms = compute_inverse_norms(vectors)
        scores = (np.vecdot(vectors, query_vector) * inverse_norms).clip(-1, 1)
        if n is None:
            yield ScoredRecords(metadata, scores)
            continue
        threshold = best.scores[-1] if best and len(best.scores) == n else -np.inf
        if len(indices := np.flatnonzero((inverse_norms > 0) & (scores > threshold))):
            indices = indices[top_k_indices(scores[indices], n)]
            best = _merge_top_records(best, ScoredRecords(metadata[indices], scores[indices]), n)
    if best:
        yield best


def iter_hits(batches: Iterable[ScoredRecords]) -> Iterator[Hit]:
    for metadata, scores in batches:
        hits = list(
            map(Hit, metadata.record_indices.tolist(), scores.tolist(), list_values(metadata.texts), strict=True)
        )
        if metadata.columns:
            for hit, columns in zip(hits, metadata.list_column_values(), strict=True):
                hit.columns = columns
        yield from hits


def _merge_top_records(earlier: ScoredRecords | None, later: ScoredRecords, n: int) -> ScoredRecords:
    if earlier is None:
        return later
    scores = np.concatenate([earlier.scores, later.scores])
    indices = top_k_indices(scores, n)
    return ScoredRecords(RecordMetadata.concatenate([earlier.metadata, later.metadata])[indices], scores[indices])
