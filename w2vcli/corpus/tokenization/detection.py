"""Detect unsegmented text, so that whole sentences are never counted as words."""

import re
from itertools import chain, islice

import numpy as np

from w2vcli.corpus.tokenization.blocks import TokenBlock
from w2vcli.errors import W2VError
from w2vcli.io.arrow import get_byte_lengths
from w2vcli.messages import Option
from w2vcli.readers.protocol import RecordBatch, parse_tokens
from w2vcli.text.detect import SAMPLE_CHARACTERS, has_clause, is_raw_chinese
from w2vcli.text.scripts import HAN

SAMPLE_BYTES = 4 * SAMPLE_CHARACTERS
_SAMPLE_LISTS, _SAMPLE_LIST_BYTES = 100, 1000
_SENTENCE = rf"(?: [^ ]+){{5}}| [^ ]*[.!?]$|[{HAN}]{{8}}|[{HAN}][。！？]"  # compiled on first use


def extract_sample(head: list[RecordBatch]) -> tuple[str, list[list[str]]]:
    """Return the first characters of text in `head`, and its first token lists."""
    texts: list[bytes] = []
    token_lists: list[bytes] = []
    for batch in head:
        start = batch._replace(lines=batch.lines[:SAMPLE_BYTES])
        for line, is_tokenized in start.iter_records() if batch.is_tokenized else [(start.lines, False)]:
            (token_lists if is_tokenized else texts).append(line)
    text = b"\n".join(texts).decode(errors="ignore")[:SAMPLE_CHARACTERS]
    return text, [parse_tokens(line[:_SAMPLE_LIST_BYTES]) for line in islice(filter(None, token_lists), _SAMPLE_LISTS)]


def are_sentences(token_lists: list[list[str]], version: int) -> bool:
    """Return whether the items of `token_lists` are sentences. Tokens such as `New York` are short and rarely alone."""
    items = list(chain.from_iterable(token_lists))
    single_sentence_count = sum(
        len(tokens) == 1 and (" " in tokens[0].strip() or is_raw_chinese(tokens[0])) for tokens in token_lists
    )
    sentence_count = sum(len(item) > 7 and re.search(_SENTENCE, item) is not None for item in items)
    clause_count = sum(map(has_clause, items)) if version > 1 else 0
    return single_sentence_count > len(token_lists) / 2 or max(sentence_count, clause_count) > len(items) / 2


def check_is_segmented(block: TokenBlock, name: str) -> None:
    """Raise W2VError if `block` has unsegmented Chinese, in which each sentence would become one word."""
    lengths = get_byte_lengths(block.words)
    long_indices = np.flatnonzero(lengths >= 24)
    if (lengths[long_indices] @ block.counts[long_indices]) * 20 > lengths @ block.counts:
        sample = " ".join(block.words.take(long_indices[:1000]).to_pylist())
        if len(long_indices) >= 20 and is_raw_chinese(sample[:SAMPLE_CHARACTERS]):
            raise W2VError(
                f"Part of {name} is raw Chinese.",
                t"Segment all of it with {Option('tokenizer', 'jieba')}, or none with space.",
            )
