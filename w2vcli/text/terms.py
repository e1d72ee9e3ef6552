"""Join the consecutive segments that spell a learnt term, such as 一带 and 一路."""

from collections.abc import Iterable, Sequence


class TermSet:
    """The terms of a model. A term matches any consecutive segments whose concatenation equals it.

    Attributes:
        prefixes: For each non-empty prefix of a term, whether it is a whole term.
    """

    def __init__(self, terms: Iterable[str]) -> None:
        whole_terms = dict.fromkeys(terms, True)
        self.prefixes = {term[:length]: False for term in whole_terms for length in range(1, len(term))} | whole_terms

    def join_segments(self, segments: Sequence[str]) -> list[str]:
        """Return `segments` with the leftmost-longest terms joined. No term spans an empty segment."""
        joined, start = [], 0
        while start < len(segments):
            prefix, index, end = segments[start], start + 1, start + 1
            while index < len(segments) and segments[index] and prefix in self.prefixes:
                prefix, index = prefix + segments[index], index + 1
                end = index if self.prefixes.get(prefix) else end
            joined.append("".join(segments[start:end]))
            start = end
        return joined
