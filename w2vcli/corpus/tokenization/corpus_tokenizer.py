"""Read the sources in order, select the tokenizer of each, and tokenize on several threads."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, takewhile
from typing import Protocol

from w2vcli.corpus.tokenization.batching import WorkItem, merge_work_items, split_batch, to_text_batch
from w2vcli.corpus.tokenization.blocks import BatchTokenizer, Fragments, TokenBlock
from w2vcli.corpus.tokenization.detection import SAMPLE_BYTES, are_sentences, check_is_segmented, extract_sample
from w2vcli.corpus.tokenization.holdout import drop_last_items
from w2vcli.errors import W2VError
from w2vcli.io.arrow import join_lines
from w2vcli.messages import MessageLike, Option
from w2vcli.parallel import map_in_parallel
from w2vcli.readers.fields import format_field_names
from w2vcli.readers.protocol import RecordBatch
from w2vcli.readers.registry import Sources
from w2vcli.text import TokenizerConfig
from w2vcli.text.config import get_tokenizer_rank
from w2vcli.text.detect import detect_tokenizer

_TOKENIZER_DESCRIPTIONS = {
    "space": "already split into words",
    "words": "raw prose",
    "jieba": "raw Chinese",
    "icu": "raw text without spaces",
    "chars": "characters",
}
_TOKENIZER = Option("tokenizer")


class FragmentJoiner(Protocol):
    def __call__[Result](
        self, items: Iterable[Fragments], postprocess: Callable[[TokenBlock], Result]
    ) -> Iterator[Result]: ...


class CorpusTokenizer:
    """One tokenizing pass over a corpus.

    Attributes:
        options: The options that the sources are read with.
        statistics: The readers' counts and diagnostics, which are complete after `iter_blocks` is exhausted.
        rules: The tokenizer configuration.
        is_tokenizer_explicit: The user passed `tokenizer`, so the text is not checked against it.
        learn_terms: If set, it converts all batches from the first one of raw Chinese to blocks, without metadata.
    """

    def __init__(self, sources: Sources, rules: TokenizerConfig, is_tokenizer_explicit: bool) -> None:
        self.sources, self.options, self.statistics = sources, sources.options, sources.statistics
        self.rules, self.is_tokenizer_explicit = rules, is_tokenizer_explicit
        self._source_names: dict[str, list[str]] = defaultdict(list)
        self._batch_tokenizers: dict[str, BatchTokenizer] = {}
        self.lists_hold_tokens = False  # skips the check for lists of sentences, which depends on a sample
        self.on_batch: Callable[[RecordBatch], None] = lambda batch: None  # is called before a batch is tokenized
        self.learn_terms: FragmentJoiner | None = None
        self.nodes = self.edges = 0  # of a graph, once it is read

    def iter_blocks[Result](self, postprocess: Callable[[TokenBlock], Result]) -> Iterator[Result]:
        """Yield `postprocess(block)` for each block, in order. It runs on the thread that tokenized the block."""
        if self.options.hold_out_last:
            return map_in_parallel(postprocess, drop_last_items(self._iter_complete_blocks(lambda block: block)))
        return self._iter_complete_blocks(postprocess)

    def _iter_complete_blocks[Result](self, postprocess: Callable[[TokenBlock], Result]) -> Iterator[Result]:
        def tokenize_item(item: WorkItem) -> Result:
            name, tokenizer, batch = item
            block = self._batch_tokenizers[tokenizer](batch)
            if tokenizer != "jieba" and not (
                self.is_tokenizer_explicit or batch.is_tokenized or self.rules.segments_raw_lines
            ):
                check_is_segmented(block, name)
            return postprocess(block.with_metadata(batch.metadata))

        def segment_item(item: WorkItem) -> Fragments:
            fragments = self._batch_tokenizers[item.tokenizer].segment_batch(item.batch)
            fragments.block.precompute_counts()
            return fragments

        def precedes_raw_chinese(item: WorkItem) -> bool:
            if self.learn_terms and item.tokenizer == "jieba" and item.batch.is_tokenized is not True:
                deferred_items.append(item)
            return not deferred_items

        deferred_items: list[WorkItem] = []
        if self.options.kind == "graph":
            yield from map_in_parallel(postprocess, self._iter_walk_blocks())
            return
        with closing(self._iter_work_items()) as items:
            merged_items = iter(merge_work_items(items))
            yield from map_in_parallel(tokenize_item, takewhile(precedes_raw_chinese, merged_items))
            if self.learn_terms and deferred_items:
                fragments = map_in_parallel(segment_item, chain(deferred_items, merged_items))
                yield from self.learn_terms(fragments, postprocess)

    def resolve_config(self) -> TokenizerConfig:
        """Return the configuration to store in the model, after every source has been read."""
        if self.rules.choice == "given":
            return self.rules
        tokenizer = max(self._source_names, key=get_tokenizer_rank, default="space")
        return replace(self.rules, tokenizer=tokenizer, choice="per-file" if len(self._source_names) > 1 else "auto")

    def describe_choices(self) -> MessageLike:
        """Return a message that names the tokenizers which were selected automatically."""
        raw_note = " Its lines of raw text were segmented." * any(
            batch_tokenizer.has_raw_lines for batch_tokenizer in self._batch_tokenizers.values()
        )
        if len(self._source_names) < 2:
            tokenizer = next(iter(self._source_names), "space")
            description = _TOKENIZER_DESCRIPTIONS[tokenizer]
            return t"Tokenizer: {tokenizer}, for text that is {description}.{raw_note} {_TOKENIZER} chooses another."
        choices = [
            f"{tokenizer} for {names[0]}" + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
            for tokenizer, names in self._source_names.items()
        ]
        return t"Tokenizer: {'; '.join(choices)}.{raw_note} {_TOKENIZER} chooses one for all."

    def _iter_walk_blocks(self) -> Iterator[TokenBlock]:
        """Return a graph's random walks. They are node indices already, so their blocks share one word list."""
        from w2vcli.readers.graphs.edges import read_graph
        from w2vcli.readers.graphs.walks import WalkGenerator

        walker = WalkGenerator(
            read_graph(self.sources, self.options, self.statistics, self.rules.normalize), self.options
        )
        self.nodes, self.edges = len(walker.names), walker.edges
        names = hashlib.sha256(join_lines(walker.names)).digest()
        return (TokenBlock(walker.names, ids, names + ids.data) for ids in walker)

    def _iter_work_items(self) -> Generator[WorkItem]:
        for source in self.sources:
            batches, head = source.read(), []
            for batch in batches:
                head.append(batch)
                if sum(len(batch.lines) for batch in head) >= SAMPLE_BYTES:
                    break
            tokenizer, splits_lists = self._select_tokenizer(source.name, head)
            if tokenizer not in self._batch_tokenizers:
                self._batch_tokenizers[tokenizer] = BatchTokenizer(self.rules, tokenizer)
            is_slow = tokenizer in ("jieba", "icu")
            for batch in chain(head, batches):
                self.on_batch(batch := to_text_batch(batch) if splits_lists else batch)
                for part in split_batch(batch, is_slow):
                    yield WorkItem(source.name, tokenizer, part)

    def _select_tokenizer(self, name: str, head: list[RecordBatch]) -> tuple[str, bool]:
        """Return the tokenizer for a source that starts with `head`, and whether to split the items of its lists."""
        if self.options.kind != "text":
            return "space", False
        text, token_lists = extract_sample(head)
        detected = detect_tokenizer(text, self.rules.version)
        tokenizer = self.rules.select_tokenizer(detected)
        if (
            detected in ("jieba", "icu")
            and get_tokenizer_rank(tokenizer) < get_tokenizer_rank(detected)
            and not self.is_tokenizer_explicit
        ):
            stored_option, detected_option = Option("tokenizer", tokenizer), Option("tokenizer", detected)
            raise W2VError(
                t"{name} looks like {_TOKENIZER_DESCRIPTIONS[detected]}, and this model was made with {stored_option}.",
                t"Segment it first, or pass {detected_option}; {stored_option} reads it as it is.",
            )
        has_sentences = not self.lists_hold_tokens and are_sentences(token_lists, self.rules.version)
        if has_sentences and self.rules.choice != "given":
            field_note = f" ({format_field_names(self.statistics.field_names)})" if self.statistics.field_names else ""
            raise W2VError(
                f"The lists in {name} hold whole sentences, not tokens{field_note}.",
                t"Name another field with {Option('field')}, split them with {Option('tokenizer', 'jieba')}, icu or "
                t"words, or pass {Option('tokenizer', 'space')} if they are tokens.",
            )
        if text.strip():
            self._source_names[tokenizer].append(name)
        return tokenizer, has_sentences and (tokenizer != "space" or all(len(tokens) == 1 for tokens in token_lists))
