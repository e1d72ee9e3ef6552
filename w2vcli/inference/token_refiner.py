"""Rewrite a text's out-of-vocabulary tokens as the training corpus would have had them."""

import threading
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.tokenization.blocks import BatchTokenizer, TokenBlock, concat_ranges
from w2vcli.inference.entry_filter import EntryFilter
from w2vcli.inference.keyed_vectors import NO_ROW
from w2vcli.inference.resolver import WordResolver
from w2vcli.inference.token_cache import NO_SLOT, TokenCacheIndex
from w2vcli.io.arrow import (
    Ids,
    call_function,
    filter_values,
    get_byte_lengths,
    get_offsets,
    join_lines,
    take_values,
    to_arrow,
    to_bool_array,
    to_string_array,
)
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.readers.protocol import RecordBatch

_MAX_CACHED_TOKENS = 2**20
_MIN_FILTERED_TOKENS = 1000
"""Fewer tokens are looked up sooner than the filter is built."""
_MAX_CACHED_TOKEN_BYTES = 64
"""A longer token is usually unsegmented text, which rarely occurs twice."""


class TokenRefiner:
    """Replaces each unknown token by its known form, or else by the tokens that `splitter` makes of it.

    This precedes the joining of phrases, so that `The New York Times` is read as `the new york times` is. A token's
    replacement depends on that token alone, and is cached. Several threads may call `refine_block` at once.

    Args:
        resolver: Finds the known forms.
        vocabulary_index: The model's words.
        stopwords: Known forms to drop.
        splitter: A stronger tokenizer than the one that made the blocks, or None to split nothing.
        splits_letters: Whether `splitter` may change a run of ASCII letters.
        on_unknown_tokens: Receives the unknown tokens before their forms are looked up.
    """

    def __init__(
        self,
        resolver: WordResolver,
        vocabulary_index: KeyIndex,
        stopwords: frozenset[str],
        splitter: BatchTokenizer | None,
        splits_letters: bool,
        on_unknown_tokens: Callable[[list[str]], None] | None = None,
    ) -> None:
        self._resolver, self._vocabulary_index, self._stopwords = resolver, vocabulary_index, stopwords
        self._splitter, self._splits_letters, self._on_unknown_tokens = splitter, splits_letters, on_unknown_tokens
        self._lock, self._cache_index = threading.Lock(), TokenCacheIndex(_MAX_CACHED_TOKENS)
        self._replacements = pa.nulls(0, pa.list_(pa.string()))  # by cache slot; null for an unchanged token
        self._filter: EntryFilter | None = None

    def refine_block(self, block: TokenBlock) -> TokenBlock:
        unknown_ids = self._find_unknown_ids(block)
        if not len(unknown_ids):
            return block
        replacements = self._get_replacements(take_values(block.words, unknown_ids))
        is_changed = to_bool_array(call_function("is_valid", replacements))
        replacements = filter_values(replacements, is_changed)
        counts = np.diff(get_offsets(replacements))
        return _replace_words(block, unknown_ids[is_changed], replacements.values, counts).precompute_counts()

    def _get_replacements(self, tokens: pa.StringArray) -> pa.ListArray:
        """Return `_compute_replacements(tokens)` through the cache, which is not locked during the computation."""
        with self._lock:
            slots, cached = self._cache_index.find_slots(tokens), self._replacements
        is_new = slots == NO_SLOT
        new_index = KeyIndex(pa.string(), int(is_new.sum()))
        new_slots = new_index.add(filter_values(tokens, is_new))
        replacements = take_values(cached, slots[~is_new])
        if not len(new_index):
            return replacements
        computed = self._compute_replacements(new_tokens := new_index.keys)
        is_short = get_byte_lengths(new_tokens) <= _MAX_CACHED_TOKEN_BYTES
        with self._lock:
            added_slots, first_new_slot, _ = self._cache_index.add_tokens(filter_values(new_tokens, is_short))
            added = take_values(computed, np.flatnonzero(is_short)[added_slots >= first_new_slot])
            self._replacements = pa.concat_arrays([self._replacements[:first_new_slot], added])
        slots[~is_new], slots[is_new] = np.arange(len(replacements)), len(replacements) + new_slots
        return take_values(pa.concat_arrays([replacements, computed]), slots)

    def _compute_replacements(self, tokens: pa.StringArray) -> pa.ListArray:
        """Return the list of tokens that replaces each of `tokens`, or null if that is the token itself."""
        ids = np.full(2 * len(tokens), END_OF_RECORD, np.int32)  # each token is a record
        ids[::2] = np.arange(len(tokens))
        block, unresolved_ids = self._restore_forms(TokenBlock(tokens, ids), ids[::2])
        if self._splitter and len(unresolved_ids := self._select_splittable(tokens, unresolved_ids)):
            first_part_id, unresolved = len(block.words), take_values(tokens, unresolved_ids)
            parts, part_counts = _flatten_records(self._splitter(RecordBatch(join_lines(unresolved))))
            is_split = ~_is_identity(unresolved, parts, part_counts)
            split_parts = filter_values(parts, is_split.repeat(part_counts))
            block = _replace_words(block, unresolved_ids[is_split], split_parts, part_counts[is_split])
            is_unknown = self._vocabulary_index.find(split_parts, NO_ROW) == NO_ROW
            block = self._restore_forms(block, (first_part_id + np.flatnonzero(is_unknown)).astype(np.int32))[0]
        values, counts = _flatten_records(block)
        arrays = ~_is_identity(tokens, values, counts), np.append(0, counts.cumsum()).astype(np.int32)
        buffers = [to_arrow(array).buffers()[1] for array in arrays]  # validity and offsets
        return pa.Array.from_buffers(pa.list_(pa.string()), len(tokens), buffers, children=[values])

    def _select_splittable(self, tokens: pa.StringArray, ids: Ids) -> Ids:
        """Drop the `ids` of runs of ASCII letters, which only `chars` splits."""
        if self._splits_letters:
            return ids
        return ids[~to_bool_array(call_function("ascii_is_alpha", tokens))[ids]]

    def _restore_forms(self, block: TokenBlock, unknown_ids: Ids) -> tuple[TokenBlock, Ids]:
        """Return `block` with known forms for the words `unknown_ids`, and the ids of those that have none."""
        distinct = KeyIndex(pa.string(), len(unknown_ids))
        token_indices = distinct.add(take_values(block.words, unknown_ids))
        candidates = self._find_candidates(distinct.keys)
        tokens = take_values(distinct.keys, candidates).to_pylist()
        if self._on_unknown_tokens:
            self._on_unknown_tokens(tokens)
        if not (forms := self._resolver.find_token_forms(tokens) if tokens else {}):
            return block, unknown_ids
        form_indices = np.full(len(distinct), -1)
        form_indices[candidates[list(forms)]] = np.arange(len(forms))
        has_form = (form_indices := form_indices[token_indices]) >= 0
        form_indices = form_indices[has_form]
        is_kept = np.array([form not in self._stopwords for form in forms.values()])[form_indices]
        kept_forms = take_values(to_string_array(list(forms.values())), form_indices[is_kept])
        block = _replace_words(block, unknown_ids[has_form], kept_forms, is_kept.astype(np.int32))
        return block, unknown_ids[~has_form]

    def _find_candidates(self, tokens: pa.StringArray) -> NDArray[np.intp]:
        """Return the indices of the `tokens` that may have a known form."""
        if len(tokens) < _MIN_FILTERED_TOKENS:
            return np.arange(len(tokens))
        with self._lock:
            if self._filter is None:
                rule_words = to_string_array(self._resolver.rule_words.words)
                self._filter = EntryFilter(pa.concat_arrays([self._vocabulary_index.keys, rule_words]))
        return self._filter.find_candidates(tokens)

    def _find_unknown_ids(self, block: TokenBlock) -> Ids:
        is_unknown = self._vocabulary_index.find(block.words, NO_ROW) == NO_ROW
        return np.flatnonzero(is_unknown & (block.counts > 0)).astype(np.int32)


def _replace_words(block: TokenBlock, word_ids: Ids, replacements: pa.StringArray, counts: Ids) -> TokenBlock:
    """Return `block` with each occurrence of `word_ids[i]` replaced by the next `counts[i]` of `replacements`."""
    if not len(word_ids):
        return block
    # Each id becomes a range of ids. END_OF_RECORD, which is -1, reads the last entry of both arrays.
    starts = np.append(np.arange(len(block.words)), END_OF_RECORD).astype(np.int32)
    lengths = np.ones(len(starts), np.int32)
    starts[word_ids], lengths[word_ids] = len(block.words) + counts.cumsum() - counts, counts
    ids = starts.take(block.ids)
    if (counts != 1).any():
        ids = concat_ranges(ids, lengths.take(block.ids))
    return block.with_tokens(pa.concat_arrays([block.words, replacements]), ids)


def _flatten_records(block: TokenBlock) -> tuple[pa.StringArray, Ids]:
    """Return the tokens of all records of `block`, concatenated, and each record's token count."""
    counts = np.diff(np.flatnonzero(block.ids == END_OF_RECORD), prepend=-1) - 1
    return take_values(block.words, block.ids[block.ids != END_OF_RECORD]), counts.astype(np.int32)


def _is_identity(tokens: pa.StringArray, replacements: pa.StringArray, counts: Ids) -> NDArray[np.bool_]:
    """Return for each of `tokens` whether its `counts[i]` consecutive `replacements` are just the token itself."""
    is_same = counts == 1
    single_replacements = take_values(replacements, (counts.cumsum() - 1)[is_same])
    is_same[counts == 1] = to_bool_array(call_function("equal", filter_values(tokens, is_same), single_replacements))
    return is_same
