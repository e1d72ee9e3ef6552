"""Read a corpus once: tokenize and count it, select its vocabulary, and store its ids in the cache."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from w2vcli.config.options import VocabularyOptions
from w2vcli.corpus import cache
from w2vcli.corpus.counting.counter import KeyCounter
from w2vcli.corpus.counting.phrases import PhraseJoiner, find_phrases
from w2vcli.corpus.counting.rare import RareWordCounts
from w2vcli.corpus.counting.spill import Spill, open_spill
from w2vcli.corpus.counting.term_learner import TermLearner
from w2vcli.corpus.encoded import END_OF_RECORD, EncodedCorpus
from w2vcli.corpus.group_keys import GroupKeyWriter
from w2vcli.corpus.tokenization.blocks import TokenBlock
from w2vcli.corpus.tokenization.corpus_tokenizer import CorpusTokenizer
from w2vcli.corpus.tokenization.splitting import load_split_kernel
from w2vcli.errors import W2VError
from w2vcli.io import compute as pc
from w2vcli.io.arrow import (
    Counts,
    argsort_columns,
    filter_values,
    take_values,
    to_arrow,
    to_bool_array,
    to_string_array,
)
from w2vcli.jit.hashtable import load_hash_kernel
from w2vcli.messages import MessageLike, Option
from w2vcli.model.corpus_metadata import CorpusMetadata, EventTime, RecordLayout
from w2vcli.model.model import Model
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.parallel import map_in_parallel
from w2vcli.progress import Reporter
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.statistics import ReadStatistics
from w2vcli.text import TokenizerConfig
from w2vcli.text.config import PHRASE_ROUNDS, PHRASES_FILE, TERMS_FILE

_MIN_EVENT_COVERAGE = 0.9
_LOGGED_TERM_COUNT = 8
_MIN_PHRASE_COUNT = 2  # two adjacent words that each occur once have an NPMI of 1


def get_record_layout(options: ReaderOptions) -> RecordLayout:
    """Return the `candidates` that group, order and truncate records."""
    gap = None if options.gap is None else str(options.gap)
    return RecordLayout(options.group_columns, options.order_by, gap, options.hold_out_last)


def get_latest_time(statistics: ReadStatistics) -> EventTime | None:
    return None if statistics.latest_time is None else EventTime(statistics.latest_time, statistics.has_numeric_times)


class CorpusEncoder:
    """Encodes one corpus. The words of a `base` model keep their rows, and `grow` appends new words after them.

    If `min_count` is None, text gets the default. Events get the highest value up to that default whose vocabulary
    covers `_MIN_EVENT_COVERAGE` of the tokens.
    """

    def __init__(
        self, tokenizer: CorpusTokenizer, min_count: int | None, max_vocab: int | None, base: Model | None, grow: bool
    ) -> None:
        self.tokenizer, self.max_vocab, self.base = tokenizer, max_vocab, base
        self.min_count = min_count or (VocabularyOptions.min_count if tokenizer.options.kind == "text" else 1)
        self._selects_min_count = min_count is None and tokenizer.options.kind == "events"
        self.adds_words = base is None or grow
        self._term_learner: TermLearner | None = None

    def run(self, reporter: Reporter, finds_terms: bool = False) -> tuple[Model, EncodedCorpus]:
        """Return the untrained model and the encoded corpus. With `finds_terms`, raw Chinese gets its terms learnt."""
        load_hash_kernel(reporter)
        load_split_kernel(reporter)
        with cache.open_scratch_directory() as scratch, ExitStack() as files:
            if finds_terms:
                self._term_learner = TermLearner(scratch, self.min_count, self.tokenizer.rules.stopwords)
                self.tokenizer.learn_terms = self._term_learner.join_terms
            finds_phrases = (
                self.tokenizer.rules.phrase_threshold is not None and PHRASES_FILE not in self.tokenizer.rules.files
            )
            rounds = PHRASE_ROUNDS if finds_phrases else len(self.tokenizer.rules.phrases)
            names = [*(f"round-{round_index}" for round_index in range(rounds)), cache.IDS_FILE]
            spill = open_spill(scratch / names[0], files)
            group_keys = None
            if self.tokenizer.options.group_by:
                group_keys = GroupKeyWriter(files.enter_context(open(scratch / cache.GROUP_KEYS_FILE, "wb")))
            content = ContentHash()
            self._read_corpus(
                spill, content, group_keys, reporter, count=finds_phrases or (self.adds_words and not rounds)
            )
            rules = self._resolve_config(reporter)
            for round_index in range(rounds):
                if finds_phrases:
                    rules = self._add_phrases(rules, spill, KeyCounter(pa.int64(), scratch / f"pairs-{round_index}"))
                blocks = PhraseJoiner(
                    rules.phrases[round_index] if round_index < len(rules.phrases) else {}
                ).join_blocks(spill.iter_blocks())
                previous, spill = spill, open_spill(scratch / names[round_index + 1], files)
                spill.add(blocks, count=finds_phrases or (self.adds_words and round_index + 1 == rounds))
                previous.ids_file.truncate(0)
            if finds_phrases:
                reporter.log_info(f"Found {sum(map(len, rules.phrases)):,} phrases.")
            words, new_word_counts, rare_counts = self._select_words(spill, reporter)
            length, counts, checksum = spill.encode(words, None if self.base else new_word_counts)
            files.close()
            if not counts.any():
                hint = t"Add its words with {Option('update', True)}, or choose another {Option('model')} directory."
                if self.adds_words:
                    hint = t"None reaches {Option('min_count', self.min_count)} either. Include it in a larger update."
                raise W2VError(f"No word of {self._name} is in the model's vocabulary.", hint)
            metadata = CorpusMetadata(
                content.hexdigest(),
                spill.record_count,
                spill.token_count,
                self.min_count,
                self.max_vocab,
                **self._kind_metadata,
                layout=get_record_layout(self.tokenizer.options),
                group_keys_hash=group_keys.hexdigest() if group_keys else None,
                latest_time=get_latest_time(self.tokenizer.statistics),
            )
            vocabulary = self._build_vocabulary(words, counts, new_word_counts)
            model = Model(vocabulary, rules.to_stored(), rules.files, metadata, rare_counts=rare_counts)
            entry = cache.CacheEntry.from_model(model)
            encoded = entry.store(scratch, length, counts, checksum)
            if metadata.group_keys_hash:
                (scratch / cache.GROUP_KEYS_FILE).replace(entry.get_group_keys_path(metadata.group_keys_hash))
        del spill, words
        pa.default_memory_pool().release_unused()  # training may follow in this process
        reporter.log_info(self._format_summary(metadata, counts))
        return model, encoded

    @property
    def _name(self) -> str:
        return self.tokenizer.sources.name

    @property
    def _kind_metadata(self) -> dict[str, Any]:
        """The corpus kind and graph size. A model of ids keeps its kind when it is updated with plain lines of ids."""
        if self.base and (base_corpus := self.base.corpus) and self.tokenizer.options.kind == "text":
            return {"kind": base_corpus.kind, "nodes": base_corpus.nodes, "edges": base_corpus.edges}
        return {"kind": self.tokenizer.options.kind, "nodes": self.tokenizer.nodes, "edges": self.tokenizer.edges}

    def _read_corpus(
        self, spill: Spill, content: ContentHash, group_keys: GroupKeyWriter | None, reporter: Reporter, count: bool
    ) -> None:
        def iter_blocks(advance: Callable[[int, str], None]) -> Iterator[TokenBlock]:
            token_count = 0
            for block in content.iter_blocks(self.tokenizer):
                if group_keys and block.metadata:
                    group_keys.write_keys(block.metadata.group_keys)
                yield block
                advance(token_count := token_count + len(block.ids), "")

        with reporter.track_progress("Reading", "tokens") as advance:
            if self._term_learner:
                self._term_learner.on_progress = lambda token_count: advance(token_count, "")
            spill.add(iter_blocks(advance), count=count)
        options, statistics = self.tokenizer.options, self.tokenizer.statistics
        statistics.check_has_matches()
        statistics.log_notes(reporter)
        if not spill.token_count and statistics.bad_record_count:
            raise W2VError(t"Every record was skipped. The first: {statistics.first_bad_record}")
        if not spill.token_count and options.hold_out_last:
            raise W2VError(
                t"No record of {self._name} has two items, so {Option('hold_out_last', True)} leaves no tokens."
            )
        if not spill.token_count:
            hint = t"Check {Option('filter')} and {Option('field')}." if options.filter else "Name a corpus with text."
            raise W2VError(f"There are no words in {self._name}: it is empty.", hint)
        if spill.token_count == spill.record_count and options.group_by:
            gap_hint = t", or lengthen {Option('gap')}" if options.gap else ""
            raise W2VError(
                f"In {self._name} each group has only one event, so no item has neighbours.",
                t"Check {Option('group_by')}{gap_hint}.",
            )
        if spill.token_count == spill.record_count:
            events_hint = t" For a log of events, add {Option('group_by')}." if options.field else ""
            raise W2VError(
                f"In {self._name} each line or record has only one word, so no word has neighbours to learn from.",
                t"Put a sentence or a document on each line, or split the text with another {Option('tokenizer')}."
                t"{events_hint}",
            )

    def _resolve_config(self, reporter: Reporter) -> TokenizerConfig:
        if self.tokenizer.rules.choice != "given" and self.tokenizer.options.kind == "text":
            reporter.log_info(self.tokenizer.describe_choices())
        if self.base and self.base.text:
            return TokenizerConfig.from_stored(self.base.text, self.base.text_files)
        rules, learner = self.tokenizer.resolve_config(), self._term_learner
        if learner is None or learner.terms is None:
            return rules
        if terms := learner.terms:
            examples = ", ".join(terms[:_LOGGED_TERM_COUNT])
            reporter.log_info(
                t"Joined {len(terms):,} terms that jieba splits. The commonest: {examples}. "
                t"{Option('terms', False)} turns this off."
            )
        return rules.with_lines(TERMS_FILE, terms)

    def _add_phrases(self, rules: TokenizerConfig, spill: Spill, counter: KeyCounter) -> TokenizerConfig:
        assert rules.phrase_threshold is not None
        pairs = find_phrases(spill, counter, max(self.min_count, _MIN_PHRASE_COUNT), rules.phrase_threshold)
        return rules.with_phrases(pairs)

    def _select_words(self, spill: Spill, reporter: Reporter) -> tuple[pa.StringArray, Counts, bytes]:
        """Return the vocabulary, the new words' counts over all corpora so far, and the model's `rare_counts`."""
        base_words = to_string_array(self.base.vocabulary.words if self.base else [])
        stored_rare_counts = self.base.rare_counts if self.base else b""
        if not self.adds_words:
            return base_words, np.zeros(0, np.int64), stored_rare_counts
        rare = RareWordCounts(stored_rare_counts, base_words)
        frequent_words, frequent_counts, max_count = [], [], 0
        for words, counts in spill.counter.iter_partitions():
            counts = rare.add_stored_counts(words, counts)
            is_frequent, max_count = counts >= self.min_count, max(max_count, int(counts.max(initial=0)))
            frequent_words.append(filter_values(words, is_frequent))
            frequent_counts.append(counts[is_frequent])
            rare.keep_words(filter_values(words, ~is_frequent), counts[~is_frequent])
        words, counts = pa.concat_arrays(frequent_words), np.concatenate(frequent_counts)
        if self._selects_min_count:
            candidates = range(1, VocabularyOptions.min_count + 1)
            self.min_count = max(
                count for count in candidates if counts[counts >= count].sum() >= _MIN_EVENT_COVERAGE * counts.sum()
            )
            rare.keep_words(words.filter(counts < self.min_count), counts[counts < self.min_count])
            words, counts = words.filter(counts >= self.min_count), counts[counts >= self.min_count]
        if not len(words) and not self.base:
            raise W2VError(
                f"No word of {self._name} reaches the minimum count of {self.min_count:,}: the highest count is "
                f"{max_count:,}.",
                t"Lower {Option('min_count')}, or use more text.",
            )
        order = np.argsort(-counts, kind="stable")  # groups the ties first, for locality in the string sort
        order = order[argsort_columns(to_arrow(-counts[order]), take_values(words, order))]
        if self.base:
            order = order[~to_bool_array(pc.is_in(words, base_words))[order]]
        words, counts = take_values(words, order), counts[order]
        capacity = len(words) if self.max_vocab is None else max(0, self.max_vocab - len(base_words))
        if self.base and len(words) > capacity:
            reporter.log_warning(
                t"Left out {len(words) - capacity:,} new words: the vocabulary is limited to {self.max_vocab:,}. "
                t"To add them, pass {Option('max_vocab', len(base_words) + len(words))}."
            )
        rare.keep_words(words[capacity:], counts[capacity:])
        return pa.concat_arrays([base_words, words[:capacity]]), counts[:capacity], rare.serialize_entries()

    def _build_vocabulary(self, words: pa.StringArray, counts: Counts, new_word_counts: Counts) -> Vocabulary:
        if self.base and not self.adds_words:
            return self.base.vocabulary
        if self.base:
            counts = np.append(counts[: len(self.base.vocabulary)] + self.base.vocabulary.counts, new_word_counts)
        return Vocabulary.from_words(words.to_pylist(), counts)

    def _format_summary(self, metadata: CorpusMetadata, counts: Counts) -> MessageLike:
        new_note = f" ({len(counts) - len(self.base.vocabulary):,} new)" if self.base and self.adds_words else ""
        statistics, nodes = self.tokenizer.statistics, self.tokenizer.nodes
        action = (
            f"Made {metadata.records:,} walks from {nodes:,} nodes, with"
            if nodes
            else f"Read {metadata.records:,} records and"
        )
        summary = (
            f"{action} {metadata.tokens:,} tokens. Kept {len(counts):,} words{new_note}, which cover "
            f"{counts.sum() / metadata.tokens:.1%} of the tokens. Skipped {statistics.bad_record_count:,} bad records."
        )
        first_bad_record = t" The first: {statistics.first_bad_record}" if statistics.bad_record_count else ""
        return t"{summary}{first_bad_record}{f' {statistics.describe_ignored_files()}'.rstrip()}"


class ContentHash:
    """A hash of a corpus's tokens and record ends. Its format, blank lines and batch boundaries do not affect it."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def iter_blocks(self, tokenizer: CorpusTokenizer) -> Iterator[TokenBlock]:
        """Yield the blocks of `tokenizer` without empty records, and add each to the hash."""

        def prepare_block(block: TokenBlock) -> tuple[TokenBlock, memoryview]:
            block = block.drop_empty_records().precompute_counts()
            return block, block.serialize()

        def iter_nonempty_blocks() -> Iterator[tuple[TokenBlock, memoryview]]:
            is_between_records = True
            for block, text in tokenizer.iter_blocks(prepare_block):
                if is_between_records and len(block.ids) and block.ids[0] == END_OF_RECORD:
                    block = replace(block, ids=block.ids[1:], metadata=block.metadata and block.metadata[1:])
                    text = text[1:]
                if len(block.ids):
                    is_between_records = block.ids[-1] == END_OF_RECORD
                    yield block, text

        return map_in_parallel(self._hash_block, iter_nonempty_blocks(), max_threads=1)

    def _hash_block(self, item: tuple[TokenBlock, memoryview]) -> TokenBlock:
        """SHA-256 is sequential, so one thread runs it, while the main thread reads and writes."""
        block, text = item
        self._hash.update(text)
        return block

    def hexdigest(self) -> str:
        return self._hash.hexdigest()[:32]
