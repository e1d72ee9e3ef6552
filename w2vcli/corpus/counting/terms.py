"""Find the terms that jieba splits: sequences of segments that are cohesive, nominal, and varied on both sides."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from w2vcli.corpus.counting.counter import KeyCounter
from w2vcli.corpus.counting.phrases import compute_npmi, encode_pairs
from w2vcli.corpus.counting.spill import UNKNOWN_ID, Spill
from w2vcli.io import compute as pc
from w2vcli.io.arrow import Counts, Ids, to_bool_array, to_string_array
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.parallel import map_in_parallel
from w2vcli.text.scripts import HAN
from w2vcli.text.term_grammar import is_term_shaped, tag_words

MIN_TERM_COUNT = 10
"""Fewer occurrences cannot show variety."""
_MAX_SEGMENTS = 4
_MIN_NPMI = 0.5
_MIN_PAIR_SHARE = 0.02
"""A pair inside a term accounts for this fraction of its commoner word. Most pairs fail before they are counted."""
_MAX_NEIGHBOR_SHARE = 0.75


class Candidate(NamedTuple):
    """A sequence of segments. `cohesion` is its count over the geometric mean of its first and last segment's."""

    segments: list[str]
    frequency: int
    cohesion: float


def find_terms(spill: Spill, scratch_directory: Path, min_count: int, stopwords: Collection[str]) -> list[str]:
    """Return the terms in `spill`, most frequent first.

    `spill` holds counted fragments, with punctuation and stop words, so adjacent fragments were adjacent in the text.
    """
    candidates = find_candidates(spill, scratch_directory, max(min_count, MIN_TERM_COUNT), stopwords)
    tags = tag_words({segment for candidate in candidates for segment in candidate.segments})
    ranked_terms = sorted(
        (-frequency, "".join(segments))
        for segments, frequency, cohesion in candidates
        if is_term_shaped(segments, [tags[segment] for segment in segments], cohesion)
    )
    return list(dict.fromkeys(term for _, term in ranked_terms))


def find_candidates(
    spill: Spill, scratch_directory: Path, min_count: int, stopwords: Collection[str]
) -> list[Candidate]:
    """Return the sequences of collocated pairs that occur `min_count` times, and have no dominant neighbour."""
    words, counts, _ = spill.counter.compute_totals(min_count)
    is_han = to_bool_array(pc.match_substring_regex(words, f"^[{HAN}]+$"))
    words, counts = words.filter(is_han), counts[is_han]
    is_stopword = to_bool_array(pc.is_in(words, to_string_array(list(stopwords))))
    counter = KeyCounter(pa.int64(), scratch_directory / "term-pairs")
    pair_keys = _find_collocations(spill, counter, words, np.where(is_stopword, -counts, counts), min_count)
    if not len(pair_keys):
        return []
    counter = KeyCounter(pa.int64(), scratch_directory / "term-neighbors")
    keys, frequencies = _find_varied_sequences(spill, counter, words, pair_keys, min_count)
    pairs, word_list, candidates = np.column_stack(np.divmod(pair_keys, len(words))).tolist(), words.to_pylist(), []
    shape = len(pair_keys), len(pair_keys), _MAX_SEGMENTS + 1
    for first, last, length, frequency in np.column_stack([*np.unravel_index(keys, shape), frequencies]).tolist():
        rows = pairs[first] + pairs[last][_MAX_SEGMENTS - length :]
        cohesion = frequency / (float(counts[rows[0]]) * float(counts[rows[-1]])) ** 0.5
        candidates.append(Candidate([word_list[row] for row in rows], frequency, cohesion))
    return candidates


def _find_collocations(
    spill: Spill, counter: KeyCounter, words: pa.StringArray, counts: Counts, min_count: int
) -> Counts:
    """Return the keys of the pairs that may be inside a term. A word with a negative count is in none."""
    padded_counts = np.append(counts, [-1, -1]).astype(np.float32)  # for UNKNOWN_ID and END_OF_RECORD

    def count_pairs(item: tuple[Ids, Ids]) -> tuple[pa.Array, Counts]:
        token_counts = padded_counts.take(rows := item[0].take(item[1]))
        left, right = token_counts[:-1], token_counts[1:]
        indices = np.flatnonzero(np.minimum(left, right) > _MIN_PAIR_SHARE * np.maximum(left, right))
        keys, pair_counts = np.unique(encode_pairs(rows, indices, len(words)), return_counts=True)
        return pa.array(keys), pair_counts

    for keys, pair_counts in map_in_parallel(count_pairs, spill.iter_id_maps(words)):
        counter.add(keys, pair_counts)
    keys, pair_counts, _ = counter.compute_totals(min_count)
    first, second = np.divmod(keys.to_numpy(), max(1, len(words)))
    npmi = compute_npmi(pair_counts, counts[first], counts[second], int(np.abs(counts).sum()))
    is_frequent = pair_counts > _MIN_PAIR_SHARE * np.maximum(counts[first], counts[second])
    return np.asarray(keys.to_numpy()[(npmi >= _MIN_NPMI) & is_frequent & (first != second)])


def _find_varied_sequences(
    spill: Spill, counter: KeyCounter, words: pa.StringArray, pair_keys: Counts, min_count: int
) -> tuple[Counts, Counts]:
    """Return the keys and counts of the sequences of `pair_keys` whose neighbours vary on both sides.

    A sequence's key encodes its first pair, last pair and length. Its neighbour is the nearest of `words`, past any
    punctuation, or else the end of the record. A repeated sentence therefore has no variety.
    """
    pair_index, sequence_index = KeyIndex.from_keys(pa.array(pair_keys)), KeyIndex(pa.int64())
    is_first, is_second = np.zeros((2, len(words) + 2), bool)
    is_first[pair_keys // len(words)] = is_second[pair_keys % len(words)] = True

    def list_occurrences(item: tuple[Ids, Ids]) -> Iterator[tuple[Counts, Ids, Ids]]:
        rows = np.pad(item[0].take(item[1]), 1, constant_values=-1)
        starts = np.flatnonzero(is_first.take(rows[:-1]) & is_second.take(rows[1:]))
        pairs = np.full(len(rows), -1, np.int64)
        pairs[starts] = pair_index.find(pa.array(encode_pairs(rows, starts, len(words))), -1)
        is_known = rows != UNKNOWN_ID
        neighbors, ranks = rows[is_known] + 1, np.cumsum(is_known, dtype=np.int32) - 1
        for length in range(2, _MAX_SEGMENTS + 1):
            starts = starts[pairs.take(starts + length - 2) >= 0]
            keys = (pairs[starts] * len(pair_keys) + pairs[starts + length - 2]) * (_MAX_SEGMENTS + 1) + length
            yield keys, neighbors[ranks[starts] - 1], neighbors[ranks[starts] + length]

    neighbor_count = len(words) + 1
    for occurrences in map_in_parallel(lambda item: list(list_occurrences(item)), spill.iter_id_maps(words)):
        keys, left, right = map(np.concatenate, zip(*occurrences, strict=True))
        offsets = sequence_index.add(pa.array(keys)).astype(np.int64) * 2 * neighbor_count
        context_keys = np.append(offsets + left, offsets + neighbor_count + right)
        counter.add(pa.array(context_keys), np.ones(len(context_keys), np.int64))
    totals, max_counts = np.zeros((2, len(sequence_index)), np.int64)
    for keys, counts in counter.iter_partitions():
        np.add.at(totals, sequences := keys.to_numpy() // (2 * neighbor_count), counts)
        np.maximum.at(max_counts, sequences, counts)
    frequencies = totals // 2  # each occurrence has two neighbours
    is_varied = (frequencies >= min_count) & (max_counts <= _MAX_NEIGHBOR_SHARE * frequencies)
    return sequence_index.keys.to_numpy()[is_varied], frequencies[is_varied]
