"""Find the entries of a word list in text, in time independent of the list's size (Aho-Corasick)."""

import re
from collections.abc import Iterable


class EntryFinder:
    """Matches `entries`, except where a match starts or ends between two characters that match `letter_pattern`."""

    def __init__(self, entries: Iterable[str], letter_pattern: str) -> None:
        from ahocorasick import STORE_LENGTH, Automaton

        self._is_inside_word = re.compile(f"(?<={letter_pattern}){letter_pattern}").match
        self._automaton = Automaton(STORE_LENGTH)
        for entry in entries:
            self._automaton.add_word(entry)
        self._automaton.make_automaton()

    def split(self, text: str) -> list[str]:
        """Return `text` split at its entries, which are at the odd indices. Matching is leftmost-longest."""
        parts, previous_end = [], 0
        for start, negative_length in sorted(
            (last_index + 1 - length, -length) for last_index, length in self._automaton.iter(text)
        ):
            end = start - negative_length
            if start >= previous_end and not (self._is_inside_word(text, start) or self._is_inside_word(text, end)):
                parts += [text[previous_end:start], text[start:end]]
                previous_end = end
        return [*parts, text[previous_end:]]
