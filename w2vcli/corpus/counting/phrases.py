"""Find collocations in a tokenised corpus, and join them."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.corpus.counting.counter import KeyCounter
from w2vcli.corpus.counting.spill import Spill
from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.tokenization.blocks import TokenBlock
from w2vcli.io import compute as pc
from w2vcli.io.arrow import Counts, Ids, to_bool_array, to_string_array
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.parallel import map_in_parallel

_MAX_CARRIED_TOKENS = 1000


def find_phrases(spill: Spill, counter: KeyCounter, min_count: int, threshold: float) -> list[tuple[str, str]]:
    """Return the sorted pairs of adjacent words whose normalised pointwise mutual information reaches `threshold`.

    NPMI is 0 for independent words and 1 for words that only occur together, at any corpus size. `counter` must be
    an empty counter of integer keys.
    """
    words, counts, _ = spill.counter.compute_totals(min_count)
    is_joinable = to_bool_array(pc.match_substring_regex(words, r"^[^\t\n\r]*[\pL\pN][^\t\n\r]*$"))
    words, counts = words.filter(is_joinable), counts[is_joinable]
    frequencies = counts / spill.token_count
    # A pair occurs no more often than its rarer word, which rules most pairs out before they are counted.
    surprisals = -np.log(np.append(frequencies, [1, 1])).astype(np.float32)

    def iter_overlapping_rows() -> Iterator[Ids]:
        """Yield each block's vocabulary rows after the previous block's last, because a record may span blocks."""
        rows = np.array([END_OF_RECORD], np.int32)
        for table, ids in spill.iter_id_maps(words):
            yield (rows := np.append(rows[-1], table.take(ids)))

    def count_pairs(rows: Ids) -> tuple[pa.Array, Counts]:
        token_surprisals = surprisals.take(rows)
        is_candidate = np.minimum(token_surprisals[:-1], token_surprisals[1:]) >= (threshold - 1e-4) * np.maximum(
            token_surprisals[:-1], token_surprisals[1:]
        )
        indices = np.flatnonzero(is_candidate & (rows[:-1] >= 0) & (rows[1:] >= 0))
        keys, pair_counts = np.unique(encode_pairs(rows, indices, len(words)), return_counts=True)
        return pa.array(keys), pair_counts

    for keys, pair_counts in map_in_parallel(count_pairs, iter_overlapping_rows()):
        counter.add(keys, pair_counts)
    keys, pair_counts, _ = counter.compute_totals(min_count)
    first, second = np.divmod(keys.to_numpy(), max(1, len(words)))
    npmi = compute_npmi(pair_counts, counts[first], counts[second], spill.token_count)
    is_phrase = (npmi >= threshold) & (first != second)
    pairs = zip(words.take(first[is_phrase]).to_pylist(), words.take(second[is_phrase]).to_pylist(), strict=True)
    return sorted(pairs)


def compute_npmi(
    pair_counts: Counts, first_counts: Counts, second_counts: Counts, token_count: int
) -> NDArray[np.float64]:
    pairs, first, second = pair_counts / token_count, first_counts / token_count, second_counts / token_count
    return np.asarray(np.log(pairs / (first * second)) / -np.log(pairs))


class PhraseJoiner:
    """Joins the phrases of a block from left to right, as `TokenizerConfig.tokenize` does for one record."""

    def __init__(self, phrases: dict[tuple[str, str], str]) -> None:
        self._pairs, self._parts, self._phrases = (
            phrases,
            KeyIndex(pa.string()),
            to_string_array(list(phrases.values())),
        )
        parts = self._parts.add(to_string_array([word for pair in phrases for word in pair]))
        self._keys = KeyIndex.from_keys(pa.array(encode_pairs(parts, np.arange(0, len(parts), 2), len(self._parts))))

    def join_blocks(self, blocks: Iterable[TokenBlock]) -> Iterator[TokenBlock]:
        return map_in_parallel(lambda block: self._join_block(block).precompute_counts(), self._realign_blocks(blocks))

    def _realign_blocks(self, blocks: Iterable[TokenBlock]) -> Iterator[TokenBlock]:
        """Yield the tokens of `blocks` in blocks that never end inside a phrase."""
        carried: list[str] = []
        for block in blocks:
            if carried:
                first = len(block.words) + np.arange(len(carried), dtype=np.int32)
                block = block.with_tokens(
                    pa.concat_arrays([block.words, to_string_array(carried)]), np.append(first, block.ids)
                )
            carried = []
            while self._pairs and len(carried) < min(len(block.ids), _MAX_CARRIED_TOKENS):
                last = block.ids[-len(carried) - 1]
                if last == END_OF_RECORD or (carried and (block.words[last].as_py(), carried[0]) not in self._pairs):
                    break
                carried.insert(0, block.words[last].as_py())
            yield block.with_tokens(block.words, block.ids[: -len(carried)]) if carried else block

    def _join_block(self, block: TokenBlock) -> TokenBlock:
        if not len(self._phrases):
            return block
        parts = np.append(self._parts.find(block.words, -1), np.int32(-1)).take(block.ids)
        indices = np.flatnonzero((parts[:-1] >= 0) & (parts[1:] >= 0))
        phrases = self._keys.find(pa.array(encode_pairs(parts, indices, len(self._parts))), -1)
        indices, phrases = indices[phrases >= 0], phrases[phrases >= 0]
        # Of a run of overlapping pairs, every other one is joined.
        run_starts = np.maximum.accumulate(np.where(np.diff(indices, prepend=-2) > 1, indices, 0))
        is_joined = (indices - run_starts) % 2 == 0
        used_phrases, phrase_indices = np.unique(phrases[is_joined], return_inverse=True)
        ids = block.ids.copy()
        ids[indices[is_joined]] = len(block.words) + phrase_indices
        return block.with_tokens(
            pa.concat_arrays([block.words, self._phrases.take(used_phrases)]), np.delete(ids, indices[is_joined] + 1)
        )


def encode_pairs(rows: Ids, indices: Counts, word_count: int) -> Counts:
    return rows.take(indices).astype(np.int64) * word_count + rows.take(indices + 1)
