"""Learn a corpus's terms while reading it once, by keeping its segmented text on disk until they are known."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from w2vcli.corpus.counting.spill import Spill, open_spill
from w2vcli.corpus.counting.terms import find_terms
from w2vcli.corpus.tokenization.blocks import Fragments, TokenBlock
from w2vcli.corpus.tokenization.term_joiner import TermJoiner
from w2vcli.io.arrow import get_offsets
from w2vcli.parallel import map_in_parallel
from w2vcli.text.terms import TermSet


class TermLearner:
    """Finds and joins the terms of one pass over a corpus.

    Attributes:
        terms: The terms, most frequent first, once the pass has ended. None if it had no raw Chinese.
        on_progress: Is called with the approximate number of tokens read so far.
    """

    def __init__(self, scratch_directory: Path, min_count: int, stopwords: frozenset[str]) -> None:
        self._scratch_directory, self._min_count, self._stopwords = scratch_directory, min_count, stopwords
        self.terms: list[str] | None = None
        self.on_progress: Callable[[int], None] = lambda token_count: None

    def join_terms[Result](
        self, items: Iterable[Fragments], postprocess: Callable[[TokenBlock], Result]
    ) -> Iterator[Result]:
        """Read all `items`, and then yield `postprocess` of each one's tokens, in order and without metadata."""
        with ExitStack() as files:
            spills = {flag: open_spill(self._scratch_directory / f"terms-{flag}", files) for flag in (False, True)}
            deferred, token_count = [], 0
            for block, split, may_have_terms in items:
                spills[may_have_terms].add([block], count=may_have_terms)
                deferred.append((split, may_have_terms))
                token_count += _count_nonempty_fragments(block)
                self.on_progress(token_count)
            joiner = self._create_joiner(spills[True])
            blocks = {flag: spill.iter_blocks() for flag, spill in spills.items()}
            restored = (Fragments(next(blocks[flag]), split, flag) for split, flag in deferred)
            yield from map_in_parallel(lambda fragments: postprocess(fragments.to_tokens(joiner)), restored)
            for spill in spills.values():
                spill.ids_file.truncate(0)

    def _create_joiner(self, spill: Spill) -> TermJoiner | None:
        if spill.token_count:
            self.terms = find_terms(spill, self._scratch_directory, self._min_count, self._stopwords)
        return TermJoiner(TermSet(self.terms)) if self.terms else None


def _count_nonempty_fragments(block: TokenBlock) -> int:
    return int(block.counts[np.diff(get_offsets(block.words)) > 0].sum())
