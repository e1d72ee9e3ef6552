"""Tokenize a batch: split it at spaces into fragments, index those, and tokenize only the distinct ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.tokenization.fragments import FragmentSplitter
from w2vcli.corpus.tokenization.splitting import split_after_separators
from w2vcli.corpus.tokenization.term_joiner import TermJoiner
from w2vcli.io import compute as pc
from w2vcli.io.arrow import (
    Counts,
    Ids,
    append_suffix,
    call_function,
    drop_last_bytes,
    get_byte_lengths,
    get_string_bytes,
    match_regex,
    replace_bytes,
    take_values,
    to_bool_array,
    to_string_array,
)
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.readers.metadata import RecordMetadata
from w2vcli.readers.protocol import SEPARATOR_ESCAPES, RecordBatch, serialize_tokens
from w2vcli.text import TokenizerConfig
from w2vcli.text.detect import CLAUSE_CANDIDATE_PATTERN, MIN_CLAUSE_BYTES, has_clause, is_raw_line
from w2vcli.text.tokenizers import Tokenizer

_NEWLINE = to_string_array(["\n"]).view(pa.binary())
_SEGMENT_BYTES = 2**16
_TYPICAL_FRAGMENT_COUNT = 10  # occurrences of each distinct fragment in a block


@dataclass(frozen=True)
class TokenBlock:
    """Consecutive tokenized records. A long record may continue in the next block.

    Attributes:
        words: The block's own word list, which may have duplicates and unused entries.
        ids: Indices into `words`, with `END_OF_RECORD` after each record.
        text: The result of `serialize`, if it is already known.
        metadata: One row for each `END_OF_RECORD`, or None if no metadata was requested.
    """

    words: pa.StringArray
    ids: Ids
    text: bytes | memoryview | None = None
    metadata: RecordMetadata | None = None

    def with_tokens(self, words: pa.StringArray, ids: Ids) -> TokenBlock:
        """Return a block of other tokens for the same records: `ids` must have as many `END_OF_RECORD` entries."""
        return TokenBlock(words, ids, metadata=self.metadata)

    def with_metadata(self, metadata: RecordMetadata | None) -> TokenBlock:
        return self if metadata is self.metadata else replace(self, metadata=metadata)

    @cached_property
    def counts(self) -> Counts:
        return np.bincount(np.add(self.ids, 1, dtype=np.intp), minlength=len(self.words) + 1)[1:]

    def with_counts(self, counts: Counts) -> TokenBlock:
        """Cache the known `counts`, and return this block."""
        vars(self)["counts"] = counts
        return self

    def precompute_counts(self) -> TokenBlock:
        """Cache `counts` and return this block. Call it on a worker thread, to take that work off the main one."""
        _ = self.counts
        return self

    def drop_empty_records(self) -> TokenBlock:
        """Return the block without empty records. The first is kept, as it may end one from the previous block."""
        ends = np.flatnonzero(self.ids == END_OF_RECORD)
        if not (is_empty := np.diff(ends, prepend=-2) == 1).any():
            return self
        metadata = self.metadata and self.metadata[~is_empty]
        return TokenBlock(self.words, np.delete(self.ids, ends[is_empty]), metadata=metadata)

    def serialize(self) -> memoryview:
        """Return the bytes to hash, for any source: a space after each token, a newline after each record."""
        if self.text is not None:
            return memoryview(self.text)
        words = pa.concat_arrays([_NEWLINE, append_suffix(replace_bytes(self.words, SEPARATOR_ESCAPES), b" ")])
        return get_string_bytes(take_values(words, self.ids + 1))


class Fragments(NamedTuple):
    """A segmented batch, which still has its punctuation and stop words, and an empty fragment for each extra space.

    Attributes:
        block: The fragments.
        split: Converts a block of these fragments to tokens.
        may_have_terms: jieba segmented it, so that adjacent Chinese fragments were adjacent in the text.
    """

    block: TokenBlock
    split: Callable[[TokenBlock], TokenBlock]
    may_have_terms: bool

    def to_tokens(self, joiner: TermJoiner | None) -> TokenBlock:
        if joiner and self.may_have_terms:
            return self.split(TokenBlock(*joiner.join_terms(self.block.words, self.block.ids)))
        return self.split(self.block)


class BatchTokenizer:
    """Converts record batches to token blocks with one tokenizer. It is thread-safe."""

    def __init__(self, rules: TokenizerConfig, tokenizer: str) -> None:
        self._rules, self._tokenizer = rules, rules.get_tokenizer(tokenizer)
        self._finds_raw_lines = rules.segments_raw_lines and tokenizer in ("space", "words")
        self._list_tokenizer = Tokenizer("space", rules, rules.stop_phrases)
        self._stopwords = to_string_array(sorted(rules.stopwords))
        self._text_splitter = FragmentSplitter(
            self._tokenizer.split, self._tokenizer.trimmed_punctuation, rules.simplified
        )
        self._list_splitter = FragmentSplitter(lambda token: [rules.normalize(token)], "", rules.simplified)
        self._has_raw_lines, self._is_jieba = False, tokenizer == "jieba"
        self._term_joiner = TermJoiner(rules.terms) if self._is_jieba and rules.terms else None
        self._converted_tokenizer = rules.config_after_conversion and BatchTokenizer(
            rules.config_after_conversion, tokenizer
        )

    @property
    def has_raw_lines(self) -> bool:
        return self._has_raw_lines or bool(self._converted_tokenizer and self._converted_tokenizer.has_raw_lines)

    def __call__(self, batch: RecordBatch) -> TokenBlock:
        return self.segment_batch(batch).to_tokens(self._term_joiner)

    def segment_batch(self, batch: RecordBatch) -> Fragments:
        lines, is_tokenized = batch.lines, batch.is_tokenized
        # Without segmentation, converting only the distinct fragments gives the same tokens, and is faster.
        if self._converted_tokenizer and (
            isinstance(is_tokenized, list)
            or self._tokenizer.needs_segmentation
            or self._list_tokenizer.needs_segmentation
        ):
            return self._converted_tokenizer.segment_batch(self._convert_batch(batch))
        if isinstance(is_tokenized, list):
            separator = b"  " if self._is_jieba else b" "  # no term spans the items of a list
            lines = b"".join(
                (line.replace(b" ", separator) if is_token_list else self._serialize_line(line)) + b"\n"
                for line, is_token_list in batch.iter_records()
            )
        if is_tokenized:
            if self._list_tokenizer.needs_segmentation:
                lines = _segment_text(lines, self._list_tokenizer).replace(b"\n", b" \n")
            split = partial(self._split_fragments, splitter=self._list_splitter)
            return Fragments(
                _index_fragments(lines, is_serialized=True), split, self._is_jieba and isinstance(is_tokenized, list)
            )
        block = self._index_text_fragments(lines)
        if self._finds_raw_lines and (candidates := _find_lines_with_clauses(block)):
            split_lines = lines.split(b"\n")
            if raw_indices := [index for index in candidates if is_raw_line(split_lines[index].decode())]:
                if self._converted_tokenizer:
                    return self._converted_tokenizer.segment_batch(self._convert_batch(batch))
                for index in raw_indices:
                    split_lines[index] = b" ".join(map(str.encode, self._segment_raw_line(split_lines[index].decode())))
                block = self._index_text_fragments(b"\n".join(split_lines))
        return Fragments(block, partial(self._split_fragments, splitter=self._text_splitter), self._is_jieba)

    def _convert_batch(self, batch: RecordBatch) -> RecordBatch:
        text = self._rules.convert_to_simplified(batch.lines.decode(errors="surrogateescape"))
        return batch._replace(lines=text.encode(errors="surrogateescape"))

    def _index_text_fragments(self, lines: bytes) -> TokenBlock:
        lines = self._tokenizer.strip_markup_bytes(lines)
        text = _segment_text(lines, self._tokenizer) if self._tokenizer.needs_segmentation else lines
        return _index_fragments(text, is_serialized=False)

    def _serialize_line(self, line: bytes) -> bytes:
        text = line.decode()
        if self._is_jieba:
            return serialize_tokens(self._tokenizer.tokenize_with_boundaries(text))
        return serialize_tokens(
            self._segment_raw_line(text)
            if self._finds_raw_lines and is_raw_line(text)
            else self._tokenizer.tokenize(text)
        )

    def _segment_raw_line(self, line: str) -> list[str]:
        self._has_raw_lines = True
        return self._rules.get_tokenizer("jieba").tokenize(line)

    def _split_fragments(self, block: TokenBlock, splitter: FragmentSplitter) -> TokenBlock:
        """Return `block` with each fragment replaced by its zero or more tokens, without stop words."""
        changed_indices, token_counts, tokens = splitter.split_words(block.words)
        words = pa.concat_arrays([block.words, tokens]) if len(tokens) else block.words
        is_dropped = get_byte_lengths(words) == 0
        if len(self._stopwords):
            is_dropped |= to_bool_array(pc.is_in(words, self._stopwords))
        if not len(changed_indices) and not block.counts[is_dropped].any():
            return block
        # The range of token ids of each fragment. END_OF_RECORD indexes the last entry.
        lengths = np.ones(len(block.words) + 1, np.int32)
        lengths[changed_indices] = token_counts
        starts = np.append(np.arange(len(block.words), dtype=np.int32), np.int32(END_OF_RECORD))
        starts[changed_indices] = len(block.words) + np.cumsum(token_counts) - token_counts
        ids, lengths = starts.take(block.ids), lengths.take(block.ids)
        if (token_counts > 1).any():
            ids = concat_ranges(ids, lengths)
        elif (token_counts == 0).any():
            ids = ids.compress(lengths)
        return TokenBlock(words, ids.compress(np.append(~is_dropped, True).take(ids)) if is_dropped.any() else ids)


def concat_ranges(starts: Ids, lengths: Ids) -> Ids:
    """Return the concatenation of `arange(start, start + length)` for each pair of `starts` and `lengths`."""
    indices = np.repeat(starts - np.cumsum(lengths, dtype=np.int32) + lengths, lengths)
    indices += np.arange(len(indices), dtype=np.int32)
    return indices


def _segment_text(text: bytes, tokenizer: Tokenizer) -> bytes:
    parts, start = [], 0
    while start < len(text):  # in small parts, which fit in the CPU cache
        end = text.find(b"\n", start + _SEGMENT_BYTES) + 1 or len(text)
        # This error handler maps the escape byte for a space to the tokenizer's surrogate, and back.
        part = tokenizer.segment(text[start:end].decode(errors="surrogateescape"))
        parts.append(part.encode(errors="surrogateescape"))
        start = end
    return b"".join(parts)


def _find_lines_with_clauses(block: TokenBlock) -> list[int]:
    """Return the indices of the lines that may be raw text. Only the distinct long fragments are tested."""
    long_indices = np.flatnonzero(get_byte_lengths(block.words) >= MIN_CLAUSE_BYTES)
    is_ascii = to_bool_array(call_function("string_is_ascii", take_values(block.words, long_indices)))
    if not len(long_indices := long_indices[~is_ascii]):
        return []
    long_indices = long_indices[match_regex(take_values(block.words, long_indices), CLAUSE_CANDIDATE_PATTERN)]
    is_clause = np.zeros(len(block.words) + 1, bool)
    is_clause[long_indices] = list(map(has_clause, take_values(block.words, long_indices).to_pylist()))
    if not is_clause.any():
        return []
    token_indices = np.flatnonzero(is_clause.take(block.ids))
    return list(dict.fromkeys(np.searchsorted(np.flatnonzero(block.ids == END_OF_RECORD), token_indices).tolist()))


def _index_fragments(text: bytes, is_serialized: bool) -> TokenBlock:
    """Return `text` split at spaces. Each fragment keeps its separator, so that together they are the block's text."""
    fragments = split_after_separators(text, is_serialized)
    key_index = KeyIndex(pa.binary(), len(fragments) // _TYPICAL_FRAGMENT_COUNT)
    key_index.add(_NEWLINE)
    ids, counts = key_index.add_and_count(fragments)
    ids += END_OF_RECORD  # so that the newline is END_OF_RECORD, and the first word is 0
    words = replace_bytes(drop_last_bytes(key_index.keys[1:]), map(reversed, SEPARATOR_ESCAPES))
    return TokenBlock(words.view(pa.string()), ids, get_string_bytes(fragments)).with_counts(counts[1:])
