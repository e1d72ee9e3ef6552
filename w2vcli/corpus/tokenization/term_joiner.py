"""Join terms in a block of fragments: the vectorised form of `TermSet.join_segments`."""

import numpy as np
import pyarrow as pa

from w2vcli.io import compute as pc
from w2vcli.io.arrow import Counts, Ids, to_string_array
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.text.terms import TermSet


class TermJoiner:
    """Walks the trie of `terms` from all positions at once, one fragment per step. It is thread-safe."""

    def __init__(self, terms: TermSet) -> None:
        self._prefixes = to_string_array(list(terms.prefixes))
        self._prefix_index = KeyIndex.from_keys(self._prefixes)
        self._is_term = np.fromiter(terms.prefixes.values(), bool)
        proper_prefixes = {prefix[:-1] for prefix in terms.prefixes}
        self._is_extensible = np.array([prefix in proper_prefixes for prefix in terms.prefixes] + [False])

    def join_terms(self, words: pa.StringArray, ids: Ids) -> tuple[pa.StringArray, Ids]:
        """Return the `words` and `ids` of a block with the leftmost-longest terms joined."""
        starts, lengths, terms = self._find_longest_matches(words, ids)
        is_kept = _select_leftmost(starts, starts + lengths)
        starts, lengths = starts[is_kept], lengths[is_kept]
        used_terms, term_indices = np.unique(terms[is_kept], return_inverse=True)
        ids, is_retained = ids.copy(), np.ones(len(ids), bool)
        ids[starts] = len(words) + term_indices
        for offset in range(1, lengths.max(initial=0)):
            is_retained[starts[lengths > offset] + offset] = False
        return pa.concat_arrays([words, self._prefixes.take(used_terms)]), ids[is_retained]

    def _find_longest_matches(self, words: pa.StringArray, ids: Ids) -> tuple[Counts, Counts, Ids]:
        """Return the start, fragment count and prefix index of the longest term at each position that has one."""
        # END_OF_RECORD, which is -1, reads the appended entries.
        word_prefixes = np.append(self._prefix_index.find(words, -1), np.int32(-1))
        can_continue = np.append(pc.binary_length(words).to_numpy() > 0, False)
        starts = np.flatnonzero(self._is_extensible.take(word_prefixes).take(ids))
        lengths, terms = np.zeros(len(starts), np.int64), np.zeros(len(starts), np.int32)
        active, prefixes, length = np.arange(len(starts)), word_prefixes.take(ids.take(starts)), 1
        while len(active):
            positions = starts.take(active) + length
            next_ids = ids.take(positions, mode="clip")
            has_next = can_continue.take(next_ids) & (positions < len(ids))
            texts = pc.binary_join_element_wise(
                self._prefixes.take(prefixes[has_next]), words.take(next_ids[has_next]), ""
            )
            prefixes, length = self._prefix_index.find(texts, -1), length + 1
            active, prefixes = active[has_next][prefixes >= 0], prefixes[prefixes >= 0]
            is_term = self._is_term.take(prefixes)
            lengths[active[is_term]], terms[active[is_term]] = length, prefixes[is_term]
        return starts[lengths > 0], lengths[lengths > 0], terms[lengths > 0]


def _select_leftmost(starts: Counts, ends: Counts) -> Counts:
    """Return the indices of the ranges that a left-to-right scan takes. Only overlapping ranges need the loop."""
    is_kept, end = np.ones(len(starts), bool), 0
    for index in (np.flatnonzero(starts[1:] < np.maximum.accumulate(ends)[:-1]) + 1).tolist():
        end = ends[index - 1] if is_kept[index - 1] else end
        is_kept[index] = starts[index] >= end
    return np.flatnonzero(is_kept)
