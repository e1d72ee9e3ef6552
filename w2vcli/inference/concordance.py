"""Find a word's uses in a corpus and rank them by their contexts, in one pass and bounded memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.tokenization.blocks import TokenBlock
from w2vcli.inference.context_space import WINDOW, ContextSpace, find_word_row, iter_whole_records
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.lookup import Word
from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.inference.token_spans import Span, find_token_spans
from w2vcli.io.arrow import Ids
from w2vcli.model.vector_math import l2_normalize
from w2vcli.model.weights import Floats
from w2vcli.readers.metadata import MetadataRequest, RecordMetadata
from w2vcli.search.ranking import top_k_indices

_CONTEXT_TOKEN_COUNT = 2 * WINDOW
_EXTRA_CANDIDATE_COUNT = 1000
"""The mean context is final only after the pass, so this many uses beyond `n` are kept for the final ranking."""


@dataclass(frozen=True)
class Context:
    """One use of a word. `left + word + right` is an excerpt of the record as written.

    Attributes:
        record: The record's 0-based index in the corpus, counting the rows that `where` rejected.
        left: The text before the word, up to ten tokens.
        word: The word as written.
        right: The text after it, up to ten tokens.
        columns: The values of `keep_columns` by name, or None without that option.
    """

    record: int
    left: str
    word: str
    right: str
    columns: dict[str, Any] | None = None


class Concordance(NamedTuple):
    """The record of each use, and its left, word and right texts."""

    metadata: RecordMetadata
    excerpts: list[tuple[str, str, str]]


class _Use(NamedTuple):
    metadata: RecordMetadata
    tokens: pa.StringArray
    position: int
    vector: Floats


def find_uses(
    keyed_vectors: KeyedVectors,
    word: Word,
    corpus: Any,
    n: int,
    near: Word | None,
    column_names: Sequence[str] | None,
    options: Mapping[str, Any],
) -> Concordance:
    """Return the `n` uses of `word` whose contexts are nearest to its mean context, or else to the word `near`.

    Uses that repeat an earlier use's context come last.
    """
    row = find_word_row(keyed_vectors, word)
    near_rows = [] if near is None else [find_word_row(keyed_vectors, near)]
    space = ContextSpace(keyed_vectors, list(dict.fromkeys([row, *near_rows])))
    reporter, request = keyed_vectors.reporter, MetadataRequest(columns=column_names or (), texts=True)
    target = space.vectors[int(near_rows != [row])] if near_rows else np.zeros(space.table.shape[1], np.float32)
    candidates: list[_Use] = []
    use_count = record_count = 0
    blocks = TextEncoder(keyed_vectors, "none", options).iter_blocks(corpus, request, options, reporter)
    with reporter.track_progress("Reading", "records") as report_progress:
        for block, metadata in iter_whole_records(blocks):
            report_progress(record_count := record_count + len(metadata), "")
            ids = space.encode_block(block)
            if not len(positions := np.flatnonzero(ids == 0)):
                continue
            use_count += len(positions)
            vectors = _compute_context_vectors(space.table, ids, positions)
            if not near_rows:
                target += vectors.sum(axis=0)
            all_vectors = np.concatenate([*(use.vector[None] for use in candidates), vectors])
            kept = _rank_vectors(all_vectors, target)[: n + _EXTRA_CANDIDATE_COUNT]
            is_new = kept >= len(candidates)
            new_indices = np.sort(kept[is_new]) - len(candidates)
            candidates = [candidates[index] for index in np.sort(kept[~is_new])]
            candidates += _extract_uses(block, metadata, positions[new_indices], vectors[new_indices])
    reporter.log_info(f"Uses of '{word}' in {record_count:,} records: {use_count:,}.")
    if not candidates:
        return Concordance(RecordMetadata(np.empty(0, np.int64)), [])
    uses = [candidates[index] for index in _rank_vectors(np.stack([use.vector for use in candidates]), target)[:n]]
    splits_words = keyed_vectors.lookup.rules.tokenizer == "chars"
    return Concordance(RecordMetadata.concatenate([use.metadata for use in uses]), _format_uses(uses, splits_words))


def list_contexts(concordance: Concordance) -> list[Context]:
    metadata, excerpts = concordance
    rows = zip(metadata.record_indices.tolist(), excerpts, metadata.list_column_values(), strict=True)
    return [Context(record, *excerpt, columns or None) for record, excerpt, columns in rows]


def _compute_context_vectors(table: Floats, ids: Ids, positions: Any) -> Floats:
    """Return the unit sum of the `table` rows within `WINDOW` of each of `positions`, in the same record."""
    sums = np.zeros((len(positions), table.shape[1]), np.float32)
    for direction in -1, 1:
        is_outside = np.zeros(len(positions), bool)
        for distance in range(1, WINDOW + 1):
            neighbours = ids.take(positions + direction * distance, mode="wrap")  # the last id ends a record
            is_outside |= neighbours == END_OF_RECORD
            sums += table[np.where(is_outside, -1, neighbours)]
    return l2_normalize(sums)


def _rank_vectors(vectors: Floats, target: Floats) -> Any:
    """Return the indices of `vectors` by descending dot product with `target`, with repeated vectors last."""
    scores = np.vecdot(vectors, target, dtype=np.float64)
    order = top_k_indices(scores, len(scores))
    is_repeated = np.append(False, (vectors[order[1:]] == vectors[order[:-1]]).all(axis=1))
    return np.append(order[~is_repeated], order[is_repeated])


def _extract_uses(block: TokenBlock, metadata: RecordMetadata, positions: Any, vectors: Floats) -> list[_Use]:
    """Return the uses at `positions`, with copies of their records, so that `block` can be freed."""
    ends = np.flatnonzero(block.ids == END_OF_RECORD)
    starts, indices = np.append(0, ends[:-1] + 1), np.searchsorted(ends, positions).tolist()
    records = {
        index: (metadata[np.array([index])], block.words.take(block.ids[starts[index] : ends[index]]))
        for index in set(indices)
    }
    return [
        _Use(*records[index], int(position - starts[index]), vector.copy())
        for index, position, vector in zip(indices, positions, vectors, strict=True)
    ]


def _format_uses(uses: list[_Use], splits_words: bool) -> list[tuple[str, str, str]]:
    records: dict[int, tuple[str, list[str], list[Span | None]]] = {}
    for use in uses:
        if (record := int(use.metadata.record_indices[0])) not in records:
            text, tokens = use.metadata.texts[0].as_py(), use.tokens.to_pylist()
            records[record] = text, tokens, find_token_spans(text, tokens, splits_words)
    return [_cut_excerpt(*records[int(use.metadata.record_indices[0])], use.position) for use in uses]


def _cut_excerpt(text: str, tokens: list[str], spans: list[Span | None], index: int) -> tuple[str, str, str]:
    first, last = max(0, index - _CONTEXT_TOKEN_COUNT), index + _CONTEXT_TOKEN_COUNT + 1
    if (span := spans[index]) is None:  # markup inside the word, for example
        return " ".join([*tokens[first:index], ""]), tokens[index], " ".join(["", *tokens[index + 1 : last]])
    context_spans = list(filter(None, spans[first:last]))
    start, end = context_spans[0][0] if first else 0, context_spans[-1][1] if last < len(spans) else len(text)
    return text[start : span[0]], text[span[0] : span[1]], text[span[1] : end]
