"""Select the words or records to cluster or map, with their unit vectors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.errors import UsageError, W2VError
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.messages import Option
from w2vcli.model.vector_math import l2_normalize
from w2vcli.model.weights import Floats
from w2vcli.readers.metadata import MetadataRequest, RecordMetadata
from w2vcli.search.ranking import top_k_indices


@dataclass(frozen=True)
class WordPoints:
    """Words in descending order of count, and their unit vectors, (word_count, dim)."""

    vectors: Floats
    words: list[str]
    counts: NDArray[np.int64]


@dataclass(frozen=True)
class RecordPoints:
    """Records with their texts, and their unit vectors, (record_count, dim). One without a known word has zeros."""

    vectors: Floats
    metadata: RecordMetadata

    @classmethod
    def concatenate(cls, batches: Sequence[RecordPoints]) -> RecordPoints:
        vectors = np.concatenate([batch.vectors for batch in batches])
        return cls(vectors, RecordMetadata.concatenate([batch.metadata for batch in batches]))

    def __getitem__(self, rows: NDArray[Any]) -> RecordPoints:
        return RecordPoints(self.vectors[rows], self.metadata[rows])


def select_words(keyed_vectors: KeyedVectors, n: int) -> WordPoints:
    """Return the `n` most frequent words, without any whose vector is zero."""
    rows = top_k_indices(keyed_vectors.counts, min(n, len(keyed_vectors.counts)))
    vectors = keyed_vectors.flat_index.get_unit_vectors(rows)
    if not (has_vector := vectors.any(axis=1)).any():
        raise W2VError(f"The vectors of the {len(rows):,} most frequent words are all zero.")
    rows = rows[has_vector]
    words = list(map(keyed_vectors.model.vocabulary.get_word, rows.tolist()))
    return WordPoints(vectors[has_vector], words, keyed_vectors.counts[rows])


def iter_records(encoder: TextEncoder, corpus: Any, column_names: Sequence[str]) -> Iterator[RecordPoints]:
    for vectors, metadata in encoder.iter_batches(corpus, MetadataRequest(columns=column_names, texts=True)):
        yield RecordPoints(l2_normalize(vectors), metadata)


def sample_records(batches: Iterable[RecordPoints], n: int) -> tuple[RecordPoints, int]:
    """Return a uniform sample of up to `n` records that have a vector, in corpus order, and how many have one.

    Each record draws a key, and the `n` lowest keys are kept. The sample does not depend on the batch sizes.
    """
    random, keys, record_count = np.random.default_rng(0), np.empty(0), 0
    sample: list[RecordPoints] = []
    for batch in batches:
        rows = np.flatnonzero(batch.vectors.any(axis=1))
        record_count += len(rows)
        batch_keys = random.random(len(rows))
        if (is_candidate := batch_keys < (keys.max() if len(keys) == n else 1)).any():
            keys = np.concatenate([keys, batch_keys[is_candidate]])
            kept = np.sort(np.argsort(keys)[:n])
            keys, sample = keys[kept], [RecordPoints.concatenate([*sample, batch[rows[is_candidate]]])[kept]]
    if not sample:
        raise W2VError("No record has a word with a vector.", t"Check {Option('field')}, and the model's language.")
    return sample[0], record_count


def check_no_record_options(options: Mapping[str, Any]) -> None:
    """Raise UsageError if any of `options`, which apply only to a corpus's records, has a value."""
    if name := next((name for name, value in options.items() if value is not None), None):
        raise UsageError(t"{Option(name)} applies to a corpus's records, but no corpus was given.")
