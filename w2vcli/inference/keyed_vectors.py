"""A model's vocabulary with one of its embedding matrices: look up vectors, and find similar words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from w2vcli.config.validation import to_word_list, validate_optional_count
from w2vcli.errors import UsageError, W2VError
from w2vcli.inference.lookup import OutOfVocabularyError, Term, Terms, Word, WordLookup, to_word
from w2vcli.inference.resolver import Resolution, WordResolver
from w2vcli.messages import Message, MessageLike, Option
from w2vcli.model.model import TrainedModel
from w2vcli.model.vector_math import l2_normalize
from w2vcli.model.weights import Floats
from w2vcli.progress import Reporter
from w2vcli.search.flat_index import FlatIndex, make_segment_slices, sum_segments
from w2vcli.search.ranking import RowIndices

NO_ROW = -1
_MAX_MESSAGES_WITH_SUGGESTION = 20
"""A suggestion costs a pass over the vocabulary, so only the first messages about unknown words include one."""
_SCALE_SAMPLE_ROWS = 256


class Match(NamedTuple):
    """A word that answers a query.

    Attributes:
        word: The vocabulary entry.
        score: Its cosine similarity, or for predictions its probability.
    """

    word: str
    score: float


_create_match = partial(tuple.__new__, Match)  # twice as fast as the constructor


@dataclass
class KeyedVectors:
    """The words of a model whose rows in one embedding matrix were trained, and those rows.

    Attributes:
        stored: The whole model, including untrained words.
        table: The embedding matrix, one of `VECTOR_CHOICES`.
        known_only: Never resolve an out-of-vocabulary word.
        reporter: Logs how unknown words were resolved.
        command: The shell command that queries this model, for error hints.
        model: `stored` without its untrained words. Rows everywhere in this class are rows of `model`.
    """

    stored: TrainedModel
    table: str
    known_only: bool = False
    reporter: Reporter = field(default_factory=Reporter)
    command: str = "w2v similar"

    def __post_init__(self) -> None:
        if self.table in ("output", "sum"):
            check_output_matrix(self.stored, t"{Option('vectors', self.table)}")
        self.model = self.stored.select_trained_words("output" if self.table == "output" else "input")
        weights: Any = self.model.weights
        matrices = {"blend": [self.model.blend], "sum": weights[:2], "input": weights[:1], "output": weights[1:2]}
        self.flat_index = FlatIndex(*matrices[self.table])
        self.lookup = WordLookup(self.model.vocabulary, self.stored, self.command)
        self._logged: set[str] = set()
        self._match_count = 0
        self._last_count_filter: tuple[int, RowIndices] | None = None

    @property
    def words(self) -> list[str]:
        return self.model.vocabulary.words

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """Each word's count in the training corpus. All zeros for most imported vectors."""
        counts = self.model.provenance.counts[:]
        return counts if counts.any() else self.model.vocabulary.counts

    @cached_property
    def frequencies(self) -> NDArray[np.float64]:
        """Each word's relative frequency. Training tokens without counts are distributed by Zipf's law over ranks."""
        counted_tokens = self.counts.sum()
        uncounted_tokens = max(0.0, float(self.model.provenance.input_tokens[:].max()) - counted_tokens)
        if uncounted_tokens < 1e-3 * counted_tokens:  # only rounding
            return self.counts / counted_tokens
        zipf_weights = 1 / np.arange(1, len(self.flat_index) + 1)
        estimated_counts = self.counts + uncounted_tokens * zipf_weights / zipf_weights.sum()
        return estimated_counts / (counted_tokens + uncounted_tokens)

    @cached_property
    def resolver(self) -> WordResolver:
        # Subword vectors are fitted to the input matrix, so they do not apply to the output matrix.
        subwords = None if self.table == "output" else self.stored.subwords
        scale = self._compute_subword_scale() if subwords else 1.0
        return WordResolver(self.model, self.lookup, self.flat_index, subwords, scale, self.known_only)

    def find_similar(self, queries: Sequence[Terms], n: int, candidates: RowIndices | None = None) -> list[list[Match]]:
        """Return for each query the `n` words nearest to the signed sum of its terms' unit vectors.

        A query's own words are excluded. `candidates` restricts the results to those rows.
        """
        if len(queries) == 1 and (matches := self._find_similar_to_known(*queries[0], n, candidates)) is not None:
            return [matches]
        vectors, excluded_rows = self._compute_query_vectors(queries)
        rows, cosines, query_slices = self.flat_index.find_neighbours(vectors, n, excluded_rows, candidates)
        matches = self.to_matches(rows, cosines)
        return [matches[query_slice] for query_slice in query_slices]

    def get_vectors(self, terms: Sequence[Term]) -> tuple[Floats, list[int]]:
        """Return the vectors of `terms`, (len(terms), dim), and each term's row, or `NO_ROW` unless it has just one."""
        vectors, rows = self.resolve_terms(terms)
        return vectors, [term_rows[0] if len(term_rows) == 1 else NO_ROW for term_rows in rows]

    def get_vectors_or_default(self, terms: Sequence[Term], default: ArrayLike | None) -> Floats:
        """Return the vectors of `terms`, with `default` for each word that has none. If it is None, those raise."""
        if default is None:
            return self.resolve_terms(terms)[0]
        vectors = np.empty((len(terms), self.flat_index.dim), np.float32)
        default_vector = np.asarray(default)
        if default_vector.dtype.kind not in "iuf" or default_vector.shape not in ((), vectors.shape[1:]):
            raise UsageError(t"{Option('default')} must be a number, or a vector of shape {vectors.shape[1:]}.")
        terms = [term if isinstance(term, np.ndarray) else to_word(term) for term in terms]
        missing = self.find_missing(terms)
        indices = [index for index, term in enumerate(terms) if isinstance(term, np.ndarray) or term not in missing]
        vectors[:] = default_vector
        vectors[indices] = self.resolve_terms([terms[index] for index in indices])[0]
        return vectors

    def resolve_terms(self, terms: Sequence[Term]) -> tuple[Floats, Sequence[tuple[int, ...]]]:
        """Return each term's vector and the rows that it resolves to, and log how unknown words were resolved.

        Raises:
            OutOfVocabularyError: A word has no vector.
        """
        rows: list[Any] = [None if isinstance(term, np.ndarray) else self.lookup.find(to_word(term)) for term in terms]
        if None not in rows:
            return self.flat_index[np.array(rows, np.intp)], list(zip(rows))
        vectors = np.empty((len(terms), self.flat_index.dim), np.float32)
        term_rows: list[tuple[int, ...]] = [() if row is None else (row,) for row in rows]
        known_rows = {index: row for index, row in enumerate(rows) if row is not None}
        vectors[list(known_rows)] = self.flat_index[np.fromiter(known_rows.values(), np.intp)]
        unknown_words: dict[int, str] = {}
        for index, term in enumerate(terms):
            if isinstance(term, np.ndarray):
                vectors[index] = self.validate_vector(term)
            elif index not in known_rows:
                unknown_words[index] = str(term)
        if unknown_words:
            vectors[list(unknown_words)], resolutions = self.resolver.resolve_words(list(unknown_words.values()))
            for word, resolution in zip(unknown_words.values(), resolutions, strict=True):
                if not resolution.step:
                    raise OutOfVocabularyError(word, self.lookup)
            for (index, word), resolution in zip(unknown_words.items(), resolutions, strict=True):
                term_rows[index] = resolution.rows
                self._log_resolution(word, resolution)
        return vectors, term_rows

    def describe_resolution(self, word: Word) -> tuple[str, list[str]]:
        """Return the resolver step that gives `word` its vector, and the vocabulary entries that the step uses."""
        step, rows, stem_row = self.resolver.resolve_words([to_word(word)])[1][0]
        if step is None:
            raise OutOfVocabularyError(str(word), self.lookup)
        return step, list(map(self.model.vocabulary.get_word, rows if stem_row is None else [stem_row]))

    def find_missing(self, terms: Iterable[Term]) -> set[str]:
        """Return the strings among `terms` that have no vector."""
        unknown = list({term for term in terms if isinstance(term, str) and self.lookup.find(term) is None})
        resolutions = self.resolver.resolve_words(unknown)[1] if unknown else []
        return {word for word, resolution in zip(unknown, resolutions, strict=True) if not resolution.step}

    def parse_expression(self, expression: Word) -> Terms:
        return self.lookup.parse_expression(str(expression), self.resolver.has_entry)

    def validate_vector(self, vector: NDArray[Any]) -> Floats:
        """Return a user's query `vector` as float32. Raises UsageError unless it is finite, non-zero and (dim,)."""
        if vector.shape != (self.flat_index.dim,):
            raise UsageError(f"The query vector has shape {vector.shape}, but the model has dim={self.flat_index.dim}.")
        if not ((np.abs(vector) < 1e38).all() and vector.any()):
            raise UsageError("The query vector is all zeros or contains NaN or infinity, so its cosines are undefined.")
        return vector.astype(np.float32)

    def select_candidates(self, min_count: int | None, among: Word | Iterable[Word] | None) -> RowIndices | None:
        """Return the rows of the words in `among` with a count of at least `min_count`, or None if both are None."""
        if min_count is None and among is None:
            return None
        min_count = validate_optional_count(min_count, "min_count", minimum=0)
        if among is None and (cached := self._last_count_filter) and cached[0] == min_count:
            return cached[1]
        is_candidate = np.full(len(self.flat_index), among is None)
        if among is not None:
            rows = {word: self.lookup.find(word) for word in map(to_word, to_word_list(among, minimum=0))}
            is_candidate[[row for row in rows.values() if row is not None]] = True
            self.log_skipped_words([word for word, row in rows.items() if row is None], t"{Option('among')}")
        if min_count is not None:
            if not self.counts.any():
                raise W2VError(
                    t"{Option('min_count')} cannot be applied: the imported vectors have no counts.",
                    t"List the candidate words with {Option('among')}.",
                )
            is_candidate &= self.counts >= min_count
        if not is_candidate.any():
            raise W2VError(
                "No word of the vocabulary passes the filters.",
                t"Lower {Option('min_count')}, or check the words of {Option('among')}.",
            )
        candidates = np.flatnonzero(is_candidate)
        if among is None and min_count is not None:  # a loop of queries repeats it
            self._last_count_filter = min_count, candidates
        return candidates

    def to_matches(self, rows: RowIndices, scores: Any) -> list[Match]:
        # A few words are decoded without parsing the whole vocabulary.
        self._match_count += len(rows)
        is_frequent = self._match_count > len(self.flat_index) // 8
        get_word = self.words.__getitem__ if is_frequent else self.model.vocabulary.get_word
        return list(map(_create_match, zip(map(get_word, rows.tolist()), scores.tolist(), strict=True)))

    def log_skipped_words(self, unknown_words: Sequence[str], source: MessageLike) -> None:
        """Warn, once for each distinct message, that `unknown_words` of `source` were ignored."""
        if words := list(dict.fromkeys(unknown_words)):
            examples = ", ".join(f"'{word[:64]}'" for word in words[:5]) + ", ..." * (len(words) > 5)
            message = Message(t"Unknown words left out of {source}: {len(words):,} ({examples}).")
            if str(message) not in self._logged:
                self._logged.add(str(message))
                self.reporter.log_warning(message)

    def _find_similar_to_known(
        self, positive: list[Term], negative: list[Term], n: int, candidates: RowIndices | None
    ) -> list[Match] | None:
        """Answer one query of vocabulary words in few calls, which dominate its time. Return None for any other."""
        rows: list[Any] = [self.lookup.find(term) if type(term) is str else None for term in positive + negative]
        if None in rows:
            return None
        if len(rows) == 1 and positive:
            vector = self.flat_index[rows[0] : rows[0] + 1]
        else:
            signed_vectors = self.flat_index.get_unit_vectors(np.array(rows, np.intp))
            signed_vectors[len(positive) :] *= -1
            vector = signed_vectors.sum(axis=0, keepdims=True)
        return self.to_matches(*self.flat_index.find_neighbours(vector, n, [rows], candidates)[:2])

    def _compute_query_vectors(self, queries: Sequence[Terms]) -> tuple[Floats, Sequence[Sequence[int]]]:
        """Return each query's signed sum of unit vectors, (len(queries), dim), and the rows of its own words."""
        vectors, term_rows = self.resolve_terms([term for query in queries for terms in query for term in terms])
        if all(len(positive) == 1 and not negative for positive, negative in queries):
            return vectors, term_rows  # the index normalises its queries
        sizes = [len(positive) + len(negative) for positive, negative in queries]
        signs = [sign for positive, negative in queries for sign in [1] * len(positive) + [-1] * len(negative)]
        signed_vectors = l2_normalize(vectors) * np.array(signs, np.float32)[:, None]
        sums = sum_segments(signed_vectors, np.arange(len(vectors)), np.cumsum([0, *sizes])).astype(np.float32)
        # A single word gets the same vector as above, so that its scores do not depend on the other queries.
        is_word = np.array([len(positive) == 1 and not negative for positive, negative in queries])
        sums[is_word] = vectors[is_word.repeat(sizes)]
        return sums, [list(chain(*term_rows[query_slice])) for query_slice in make_segment_slices(sizes)]

    def _log_resolution(self, word: str, resolution: Resolution) -> None:
        if word in self._logged or self.reporter.quiet:
            return
        self._logged.add(word)
        if resolution.step == "subwords":
            suggestions = self.lookup.suggest_words(word) if len(self._logged) <= _MAX_MESSAGES_WITH_SUGGESTION else []
            source = "its spelling." + (f" A close known word: {suggestions[0]}." if suggestions else "")
        else:
            entries = " + ".join(f"'{self.model.vocabulary.get_word(row)}'" for row in resolution.rows)
            source = f"{'the' if resolution.step == 'phrase' else 'its'} {resolution.step} {entries}."
        self.reporter.log_info(f"'{word}' is not in the vocabulary, so its vector comes from {source}")

    def _compute_subword_scale(self) -> float:
        """Return the factor that gives subword vectors, fitted to unit vectors, the norm of the rarest words' rows."""
        if self.table == "blend" or self.stored.blend is self.stored.weights.input:
            return 1.0
        return float(np.median(np.linalg.norm(self.flat_index[-_SCALE_SAMPLE_ROWS:], axis=1)))


def check_output_matrix(model: TrainedModel, feature: MessageLike) -> None:
    """Raise W2VError, naming the `feature` that needs it, unless `model` has an output matrix."""
    if model.weights.output is None:
        raise W2VError(
            t"{feature} needs an output table, and imported vectors have none.",
            "Train them further with `w2v train CORPUS --update`, or use another query.",
        )
