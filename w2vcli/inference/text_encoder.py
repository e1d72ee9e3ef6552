"""Encode the records of any corpus as vectors, tokenising them as the model's own corpus was."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.choices import WEIGHTINGS
from w2vcli.config.fields import select_options
from w2vcli.config.options import VocabularyOptions
from w2vcli.config.validation import check_choice, is_single_word, to_word_list
from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.loader import create_corpus_tokenizer, iter_token_blocks
from w2vcli.corpus.tokenization.blocks import BatchTokenizer, TokenBlock
from w2vcli.errors import UsageError
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.lookup import OutOfVocabularyError, to_word
from w2vcli.inference.pooling import MeanPooler
from w2vcli.inference.pooling.ngram_vectors import encode_words
from w2vcli.inference.token_refiner import TokenRefiner
from w2vcli.io.arrow import split_buffer, take_values
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.model.vector_math import find_zero_rows, l2_normalize
from w2vcli.model.weights import Floats
from w2vcli.progress import Reporter
from w2vcli.readers.metadata import MetadataRequest, RecordMetadata, list_values
from w2vcli.text.config import get_tokenizer_rank


class RecordVectors(NamedTuple):
    """The vectors of some records, with the columns that `keep_columns` names.

    Attributes:
        records: Each record's 0-based index in the corpus, counting the rows that `where` rejected.
        columns: For each kept column, a list with a value per record.
        vectors: A float32 array of shape (len(records), dim).
    """

    records: NDArray[np.int64]
    columns: dict[str, list[Any]]
    vectors: Floats


class TextEncoder:
    """Turns records into weighted means of their words' vectors.

    Args:
        keyed_vectors: The word vectors.
        weighting: One of `WEIGHTINGS`.
        options: The reading and tokenising options of `build_vocab`, and `quiet`.
    """

    def __init__(self, keyed_vectors: KeyedVectors, weighting: str, options: Mapping[str, Any]) -> None:
        check_choice("weighting", weighting, WEIGHTINGS)
        self._keyed_vectors, self._weighting, self._options = keyed_vectors, weighting, dict(options)
        self._reporter = Reporter(self._options.pop("quiet", None) or keyed_vectors.reporter.quiet)
        self._vocabulary_index = KeyIndex.from_keys(split_buffer(*encode_words(keyed_vectors.words)))

    @classmethod
    def from_options(cls, keyed_vectors: KeyedVectors, options: Mapping[str, Any]) -> TextEncoder:
        """Return the encoder for `options`, which may include `weighting`."""
        options = dict(options)
        return cls(keyed_vectors, options.pop("weighting", WEIGHTINGS[0]), options)

    def tokenize_texts(self, texts: Sequence[str]) -> Iterator[TokenBlock]:
        """Return the token blocks of `texts`, each of which is one record. Nothing is logged."""
        return self.iter_blocks(texts, None, select_options(VocabularyOptions, self._options), Reporter(quiet=True))

    def iter_batches(self, corpus: Any, request: MetadataRequest | None = None) -> Iterator[tuple[Floats, Any]]:
        """Yield vectors, (record_count, dim), for batches of `corpus`, each with the requested `RecordMetadata`."""
        record_count = empty_count = 0
        blocks, has_variants = self._read_blocks(corpus, request, self._options, self._reporter, is_query=False)
        with self._reporter.track_progress("Reading", "records") as report_progress:
            for vectors, metadata in self.create_pooler().pool_blocks(blocks, has_variants):
                yield vectors, metadata if request else None
                record_count += len(vectors)
                empty_count += int(np.count_nonzero(find_zero_rows(vectors)))
                report_progress(record_count, "")
        if empty_count:
            self._reporter.log_warning(
                f"Records with no known word, whose vectors are zero: {empty_count:,} of {record_count:,}."
            )

    def iter_vectors(self, corpus: Any, column_names: Sequence[str] | None) -> Iterator[Any]:
        """Yield the vectors of `corpus` in batches: as arrays, or unless `column_names` is None as `RecordVectors`."""
        if column_names is None:
            return (vectors for vectors, _ in self.iter_batches(corpus))
        batches = self.iter_batches(corpus, MetadataRequest(columns=column_names))
        return (_to_record_vectors(vectors, metadata) for vectors, metadata in batches)

    def encode_corpus(self, corpus: Any, column_names: Sequence[str] | None) -> Any:
        """Return the concatenation of `iter_vectors`."""
        batches = list(self.iter_vectors(corpus, column_names))
        no_vectors = np.empty((0, self._keyed_vectors.flat_index.dim), np.float32)
        if column_names is None:
            return np.concatenate([no_vectors, *batches])
        return RecordVectors(
            np.concatenate([np.empty(0, np.int64), *(batch.records for batch in batches)]),
            {name: list(chain.from_iterable(batch.columns[name] for batch in batches)) for name in column_names},
            np.concatenate([no_vectors, *(batch.vectors for batch in batches)]),
        )

    def encode_query(self, query: Any) -> Floats:
        """Return the unit vector, (dim,), in the direction that `query`, a text or a list of words, has as a record.

        Raises:
            W2VError: No word of `query` has a vector, or with `known_only` any of them is out of vocabulary.
        """
        record = to_word(query) if is_single_word(query) else list(map(to_word, to_word_list(query)))
        options = select_options(VocabularyOptions, self._options)
        blocks = list(self.iter_blocks([record], None, options, self._reporter, is_query=True))
        word_arrays = (take_values(block.words, block.ids[block.ids != END_OF_RECORD]) for block in blocks)
        if not (words := [word for array in word_arrays for word in array.to_pylist()]):
            raise UsageError("The query has no words, or only stop words.", "Pass a text or some seed words.")
        missing = self._keyed_vectors.find_missing(words)
        skipped_words = [word for word in words if word in missing]
        if skipped_words and (self._keyed_vectors.known_only or len(skipped_words) == len(words)):
            raise OutOfVocabularyError(skipped_words[0], self._keyed_vectors.lookup)
        self._keyed_vectors.log_skipped_words(skipped_words, "the query")
        self._keyed_vectors.resolve_terms([word for word in words if word not in missing])  # logs their resolutions
        return l2_normalize(next(self.create_pooler().pool_blocks(blocks))[0])[0]

    def create_pooler(self) -> MeanPooler:
        return MeanPooler(self._keyed_vectors, self._vocabulary_index, self._weighting)

    def iter_blocks(
        self,
        corpus: Any,
        request: MetadataRequest | None,
        options: Mapping[str, Any],
        reporter: Reporter,
        is_query: bool = False,
    ) -> Iterator[TokenBlock]:
        """Return the token blocks of `corpus`, in order.

        `build_vocab` chooses a file's tokenizer from a sample, which would make one text's tokens depend on the other
        texts. Here text is split as the model's corpus was, and only out-of-vocabulary tokens are split further.
        """
        return self._read_blocks(corpus, request, options, reporter, is_query)[0]

    def _read_blocks(
        self,
        corpus: Any,
        request: MetadataRequest | None,
        options: Mapping[str, Any],
        reporter: Reporter,
        is_query: bool,
    ) -> tuple[Iterator[TokenBlock], bool]:
        """Return the result of `iter_blocks`, and whether an unknown token in it may have a variant in the model."""
        is_text = self._keyed_vectors.model.kind == "text"
        tokenizer = create_corpus_tokenizer(corpus, options, self._keyed_vectors.model, metadata=request)
        tokenizer.lists_hold_tokens = not is_text  # an id may contain spaces
        rules, splitter = tokenizer.rules, None
        has_segmenter = get_tokenizer_rank(rules.tokenizer) >= get_tokenizer_rank("jieba")
        if not (rules.choice == "given" or (has_segmenter and rules.choice == "auto")):
            first_pass = rules.tokenizer if rules.choice == "auto" else "space"
            tokenizer.rules = replace(rules, tokenizer=first_pass, choice="given", is_first_pass=is_text)
            tokenizer.is_tokenizer_explicit = tokenizer.lists_hold_tokens = True
            if is_text:
                splitter = BatchTokenizer(rules, rules.tokenizer if has_segmenter else "jieba")
        if not (splitter or rules.phrases or rules.stopwords):  # the pooler then resolves variants with equal results
            return iter_token_blocks(tokenizer, reporter), True
        on_unknown_tokens = self._log_replaced_tokens if is_query else None
        resolver = self._keyed_vectors.resolver
        splits_letters = rules.tokenizer == "chars"
        refiner = TokenRefiner(
            resolver, self._vocabulary_index, rules.stopwords, splitter, splits_letters, on_unknown_tokens
        )
        return iter_token_blocks(tokenizer, reporter, refiner.refine_block), bool(rules.phrases or rules.stopwords)

    def _log_replaced_tokens(self, tokens: list[str]) -> None:
        self._keyed_vectors.resolve_terms([token for token in tokens if self._keyed_vectors.resolver.has_entry(token)])


def _to_record_vectors(vectors: Floats, metadata: RecordMetadata) -> RecordVectors:
    columns = {name: list_values(column) for name, column in metadata.columns.items()}
    return RecordVectors(metadata.record_indices, columns, vectors)
