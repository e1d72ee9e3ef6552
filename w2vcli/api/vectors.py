"""`load` and `Vectors`, the public interface to a trained model. Methods import slow modules when they are called."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from w2vcli.api.gensim_hints import check_gensim_attribute, explain_gensim_keywords
from w2vcli.config.choices import (
    ANALOGY_METHODS,
    DEFAULT_EVALUATION_WORD_COUNT,
    DEFAULT_MAP_POINT_COUNT,
    PROJECTIONS,
    VECTOR_CHOICES,
)
from w2vcli.config.validation import (
    check_choice,
    is_single_word,
    parse_column_names,
    to_word_list,
    validate_count,
    validate_optional_count,
)
from w2vcli.errors import UsageError
from w2vcli.inference import queries
from w2vcli.inference.keyed_vectors import KeyedVectors, Match
from w2vcli.inference.lookup import Term, Terms, Word, quote_argument
from w2vcli.inference.queries import QueryResult
from w2vcli.messages import Option
from w2vcli.model.weights import Floats
from w2vcli.paths import StrPath, get_model_path
from w2vcli.progress import Reporter
from w2vcli.storage.directory import open_trained, read_model_stamp

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from w2vcli.analysis.axis import AxisScore
    from w2vcli.analysis.axis_records import GroupScore, RecordScore
    from w2vcli.analysis.clustering import Cluster
    from w2vcli.analysis.comparison import Comparison
    from w2vcli.analysis.groups.comparison import GroupDifference
    from w2vcli.analysis.weat import WeatResult
    from w2vcli.classification.metrics import ClassifierEvaluation
    from w2vcli.evaluation.results import Evaluation, TaskEvaluation
    from w2vcli.inference.classification import Classification, CorpusClassifier
    from w2vcli.inference.concordance import Context
    from w2vcli.inference.prediction import Predictor
    from w2vcli.inference.text_encoder import TextEncoder
    from w2vcli.inference.text_search import Hit
    from w2vcli.io.tables import TableOptions
    from w2vcli.maps.page import MapPage
    from w2vcli.plotting.plots import Labels

Words = Word | Iterable[Word]
ColumnNames = str | Iterable[str] | None


def load(
    model: StrPath | None = None,
    vectors: str | None = None,
    *,
    known_only: bool = False,
    quiet: bool = False,
    mmap: bool = False,
) -> "Vectors":
    """Load a trained model.

    Args:
        model: The model directory. Defaults to `$W2V_MODEL`, else `./w2v-model`.
        vectors: The table to query: "blend", "input", "output" or "sum". Defaults to "blend", or "sum" for ids.
        known_only: Raise an error for every out-of-vocabulary word instead of resolving it.
        quiet: Log no messages and show no progress.
        mmap: Memory-map the weights instead of reading them. The file must then not be overwritten in place.

    Returns:
        The model's `Vectors`.

    Raises:
        W2VError: The directory holds no trained model, or the model is corrupt.
    """
    return Vectors(get_model_path(model), vectors, known_only, quiet, mmap)


class Vectors:
    """A trained model's words and vectors, and the queries on them. Create it with `load`.

    An out-of-vocabulary word gets the vector of a variant, a phrase, its parts or its subwords, which is logged.
    If none applies, or with `known_only`, the method raises a `W2VError` that is also a `KeyError`. An integer stands
    for its decimal digits wherever a word is expected. An invalid argument raises `UsageError`.

    `len(vectors)`, `word in vectors`, iteration and `vectors[words]` cover the vocabulary only.

    Attributes:
        model_directory: The directory that the model was loaded from.
    """

    def __init__(
        self,
        model_directory: Path,
        vectors: str | None = None,
        known_only: bool = False,
        quiet: bool = False,
        mmap: bool = False,
    ) -> None:
        self.model_directory, self._mmap = model_directory, mmap
        self._load_options, self._absolute_directory = (vectors, known_only, quiet, mmap), model_directory.absolute()
        self._stamp = read_model_stamp(model_directory)  # read first, so that a concurrent save is never missed
        model = open_trained(model_directory, mmap=mmap)
        if vectors is None:
            vectors = "sum" if model.default_vectors == "sum" else "blend"
        check_choice("vectors", vectors, VECTOR_CHOICES)
        command = "w2v similar"
        if model_directory != get_model_path(None):
            command += " " + Option("model", quote_argument(str(model_directory))).format_flag()
        self._keyed_vectors = KeyedVectors(model, vectors, known_only, Reporter(quiet), command)

    @property
    def words(self) -> list[str]:
        """The words that have a trained vector, in row order."""
        return self._keyed_vectors.words

    @property
    def counts(self) -> NDArray[np.int64]:
        """Each word's count in the training corpus, of shape (len(self),). All zeros for most imported vectors."""
        return self._keyed_vectors.counts

    @property
    def is_inferred(self) -> NDArray[np.bool_]:
        """Whether each word's vector comes from its attributes alone, of shape (len(self),)."""
        return self._keyed_vectors.model.provenance.is_inferred

    @property
    def dim(self) -> int:
        """The number of dimensions of a vector."""
        return self._keyed_vectors.flat_index.dim

    @property
    def table(self) -> Floats:
        """The embedding matrix, of shape (len(self), dim). Treat it as read-only: it may be a view of the weights."""
        return self._keyed_vectors.flat_index[:]

    def __len__(self) -> int:
        return len(self._keyed_vectors.flat_index)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, Word) and self._keyed_vectors.lookup.find(str(word)) is not None

    def __getitem__(self, words: Any) -> Floats:
        """Return the vector of a vocabulary word, of shape (dim,), or of several, of shape (len(words), dim)."""
        if is_single_word(words):
            return self._keyed_vectors.flat_index[self.index(words)].copy()
        return self._keyed_vectors.flat_index[np.fromiter(map(self.index, words), np.intp)]

    if not TYPE_CHECKING:  # a type checker would accept every attribute

        def __getattr__(self, name: str) -> Any:
            check_gensim_attribute(name)
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        return f"<Vectors of {len(self):,} words in {self.dim} dimensions from {self.model_directory}>"

    def has_newer_model(self) -> bool:
        """Return whether a model has been saved in `model_directory` since this one was loaded. It reads no weights."""
        return read_model_stamp(self._absolute_directory) not in (None, self._stamp)

    def reload(self) -> "Vectors":
        """Load the directory's current model with the same options. This object keeps answering as before.

        Returns:
            The new `Vectors`, or this object if there is no newer model.

        Raises:
            W2VError: The newer model has no vectors, or is corrupt.
        """
        return Vectors(self._absolute_directory, *self._load_options) if self.has_newer_model() else self

    # Words

    def index(self, word: Word) -> int:
        """Return the index of a word in `words`, `counts` and `table`.

        Args:
            word: A vocabulary word, as typed or in a form that the model normalises to it.

        Raises:
            W2VError: `word` is not in the vocabulary. The error is also a `KeyError`.
        """
        return self._keyed_vectors.lookup.get_row(word)

    def vector(self, words: Words, default: ArrayLike | None = None) -> Floats:
        """Return the vectors of words. Unlike `vectors[words]`, this resolves out-of-vocabulary words.

        Args:
            words: One word, or several.
            default: The value for a word that has no vector: a number such as `0` or `numpy.nan`, or a vector of
                shape (dim,). With `known_only`, that is every out-of-vocabulary word.

        Returns:
            A float32 array of shape (dim,) for one word, or (len(words), dim) for several.

        Raises:
            W2VError: A word has no vector and `default` is None. The error is also a `KeyError`.
        """
        vectors = self._keyed_vectors.get_vectors_or_default(to_word_list(words, minimum=0), default)
        return vectors[0] if is_single_word(words) else vectors

    def resolve_word(self, word: Word) -> tuple[str, list[str]]:
        """Return how a word gets its vector.

        Args:
            word: Any word.

        Returns:
            The step ("word", "variant", "phrase", "parts" or "subwords"), and the vocabulary entries that it uses.
            For "subwords", those are the stem or nothing.

        Raises:
            W2VError: `word` has no vector. The error is also a `KeyError`.
        """
        return self._keyed_vectors.describe_resolution(word)

    def tokenize(self, text: str) -> list[str]:
        """Split and normalise a text as the training corpus was.

        Args:
            text: One record.

        Returns:
            Its tokens, including out-of-vocabulary ones.
        """
        return self._keyed_vectors.lookup.rules.tokenize(text)

    # Word queries

    @explain_gensim_keywords
    def similar(
        self,
        words: Term | Iterable[Term],
        negative: Term | Iterable[Term] = (),
        n: int = 10,
        *,
        min_count: int | None = None,
        among: Words | None = None,
    ) -> list[Match]:
        """Find the words nearest by cosine to a sum of unit vectors. The query's own words are excluded.

        Args:
            words: The word or words to add. A float array of shape (dim,) may replace any word.
            negative: The words or vectors to subtract.
            n: The number of matches.
            min_count: Return only words with at least this count.
            among: Return only words from this list.

        Returns:
            Up to `n` matches, highest cosine first. With bootstrap models, each is a `BootstrapMatch` with `stability`.

        Raises:
            W2VError: A word has no vector, or no word passes `min_count` and `among`.
        """
        terms = Terms(to_word_list(words), to_word_list(negative, minimum=0))
        candidates = self._keyed_vectors.select_candidates(min_count, among)
        matches = self._keyed_vectors.find_similar([terms], validate_count(n), candidates)[0]
        if self._keyed_vectors.model.bootstrap is None:
            return matches
        from w2vcli.inference.bootstrap import add_stability

        return add_stability(self._keyed_vectors, terms, matches, candidates)

    @explain_gensim_keywords
    def analogy(self, a: Word, b: Word, c: Word, n: int = 10, method: str = "add") -> list[Match]:
        """Complete the analogy "`a` is to `b` as `c` is to what?".

        Args:
            a: The first word of the example pair.
            b: The second word of the example pair.
            c: The first word of the pair to complete.
            n: The number of matches.
            method: "add" for 3CosAdd, or "mul" for 3CosMul.

        Returns:
            Up to `n` matches, best first, excluding `a`, `b` and `c`.

        Raises:
            W2VError: A word has no vector.
        """
        check_choice("method", method, ANALOGY_METHODS)
        return queries.solve_analogy(self._keyed_vectors, a, b, c, validate_count(n), method)

    def similarity(self, a: Term, b: Term) -> float:
        """Return the cosine similarity of two words, from -1 to 1.

        With bootstrap models, the float is an `Estimate`, whose `low` and `high` are its 95% interval.

        Args:
            a: A word, or a float array of shape (dim,).
            b: Another word or array.

        Raises:
            W2VError: A word has no vector.
        """
        score = queries.compute_similarity(self._keyed_vectors, a, b)
        if self._keyed_vectors.model.bootstrap is None:
            return score
        from w2vcli.inference.bootstrap import estimate_similarity

        return estimate_similarity(self._keyed_vectors, a, b, score)

    def outlier(self, words: Iterable[Word]) -> Match:
        """Find the word that is least similar to the others.

        Args:
            words: At least three words.

        Returns:
            The word with the lowest cosine to the mean of all their unit vectors, and that cosine.

        Raises:
            W2VError: A word has no vector.
        """
        return queries.find_outlier(self._keyed_vectors, to_word_list(words, minimum=3))

    def query(
        self, expression: Word, n: int = 10, *, min_count: int | None = None, among: Words | None = None
    ) -> list[Match]:
        """Run `similar` on an expression.

        Args:
            expression: A word, or words with signs such as `king - man + woman`.
            n: The number of matches.
            min_count: Return only words with at least this count.
            among: Return only words from this list.

        Returns:
            Up to `n` matches, highest cosine first.

        Raises:
            W2VError: The expression is malformed, or one of its words has no vector.
        """
        return queries.unwrap_result(self.query_many([expression], n, min_count=min_count, among=among))

    def query_many(
        self, expressions: Iterable[Term], n: int = 10, *, min_count: int | None = None, among: Words | None = None
    ) -> Iterator[QueryResult]:
        """Run `query` in batches, which is many times faster than a loop.

        Args:
            expressions: Expressions, or float arrays of shape (dim,).
            n: The number of matches for each.
            min_count: Return only words with at least this count.
            among: Return only words from this list.

        Returns:
            An iterator with one result per expression, in order: its matches, or its `W2VError` if it failed.
        """
        candidates = self._keyed_vectors.select_candidates(min_count, among)
        return queries.iter_similar(self._keyed_vectors, expressions, validate_count(n), candidates)

    @explain_gensim_keywords
    def predict(
        self,
        context: Words,
        n: int = 10,
        *,
        next: bool = False,
        min_count: int | None = None,
        among: Words | None = None,
    ) -> list[Match]:
        """Predict the words that occur in a context, or the items that follow a history.

        Args:
            context: One word or several. With `next`, a history of items, oldest first.
            n: The number of matches.
            next: Predict the next item. The history's own items are excluded, and its unknown items are skipped.
            min_count: Return only words with at least this count.
            among: Return only words from this list.

        Returns:
            Up to `n` matches, likeliest first. Scores are probabilities that sum to 1 over the vocabulary.

        Raises:
            W2VError: A word has no vector, or the model has no output table, as imported vectors do not.
        """
        contexts = [to_word_list(context)]
        return queries.unwrap_result(self.predict_many(contexts, n, next=next, min_count=min_count, among=among))

    def predict_many(
        self,
        contexts: Iterable[Words],
        n: int = 10,
        *,
        next: bool = False,
        min_count: int | None = None,
        among: Words | None = None,
    ) -> Iterator[QueryResult]:
        """Run `predict` in batches, which is many times faster than a loop.

        Args:
            contexts: Contexts, or with `next` histories.
            n: The number of matches for each.
            next: Predict the next item of each history.
            min_count: Return only words with at least this count.
            among: Return only words from this list.

        Returns:
            An iterator with one result per context, in order: its matches, or its `W2VError` if it failed.

        Raises:
            W2VError: The model has no output table.
        """
        candidates = self._predictor.output_vectors.select_candidates(min_count, among)
        return self._predictor.iter_predictions(contexts, validate_count(n), candidates, next)

    def recommend(
        self,
        corpus: Any,
        n: int = 10,
        *,
        among: Words | None = None,
        exclude: Words | None = None,
        allow_repeats: bool = False,
        **options: Any,
    ) -> Any:
        """Recommend items for each group of a log, or with `format="edges"` links for each node of a graph.

        Args:
            corpus: A data frame, or any other corpus that `build_vocab` takes.
            n: The number of items for each group.
            among: Recommend only these items.
            exclude: Never recommend these items.
            allow_repeats: Also recommend items that the group already had.
            **options: The reading options of `build_vocab`, such as `field`, `group_by` and `order_by`.

        Returns:
            A pandas or Polars frame if `corpus` is one, and otherwise an Arrow table. Its columns are `group`, `rank`,
            `item`, `score` and `is_fallback`, which marks the popular items that a group with no known item gets.

        Raises:
            W2VError: The corpus cannot be read, no item passes the filters, or the model has no output table.
        """
        from w2vcli.inference.recommendation import Recommender, to_frame

        recommender = Recommender(self._predictor, validate_count(n), among, exclude, allow_repeats)
        return to_frame(recommender.iter_batches(corpus, options), corpus, options)

    # Texts

    def text_vectors(
        self, corpus: Any, *, weighting: str = "frequency", keep_columns: ColumnNames = None, **options: Any
    ) -> Any:
        """Encode each record of a corpus as a weighted mean of its words' vectors.

        A record in which no word has a vector gets zeros, so rows stay aligned with records.

        Args:
            corpus: Any corpus that `build_vocab` reads. A string names a file, so pass one text as `["some text"]`.
            weighting: "frequency" to give frequent words less weight, or "none" for the plain mean.
            keep_columns: Columns to return with the vectors, as `["id", "date"]` or `"id,date"`. An empty list returns
                only the record indices with them, which identifies the rows that `where` selected.
            **options: The reading options of `build_vocab`, such as `field` and `where`.

        Returns:
            A float32 array of shape (record_count, dim). With `keep_columns`, the named tuple
            `RecordVectors(records, columns, vectors)`: the record indices, a list of values by column name, and that
            array.

        Raises:
            W2VError: The corpus cannot be read, or lacks a column.
        """
        return self._create_text_encoder(weighting, options).encode_corpus(corpus, parse_column_names(keep_columns))

    def text_vector_batches(
        self, corpus: Any, *, weighting: str = "frequency", keep_columns: ColumnNames = None, **options: Any
    ) -> Iterator[Any]:
        """Run `text_vectors` in bounded memory.

        Args:
            corpus: As for `text_vectors`.
            weighting: "frequency" or "none".
            keep_columns: Columns to return with the vectors.
            **options: The reading options of `build_vocab`.

        Returns:
            An iterator of what `text_vectors` returns, for consecutive batches of records.
        """
        return self._create_text_encoder(weighting, options).iter_vectors(corpus, parse_column_names(keep_columns))

    def search(
        self,
        query: Words,
        corpus: Any,
        n: int = 10,
        *,
        weighting: str = "frequency",
        keep_columns: ColumnNames = None,
        **options: Any,
    ) -> "list[Hit]":
        """Find the records nearest to a query by cosine. The corpus is read once, and no index is stored.

        Args:
            query: A text, or a list of seed words.
            corpus: As for `text_vectors`.
            n: The number of hits.
            weighting: "frequency" or "none".
            keep_columns: Columns to copy into each hit's `columns`.
            **options: The reading options of `build_vocab`, such as `field` and `where`.

        Returns:
            Up to `n` hits, best first. Records without a vector are excluded.

        Raises:
            W2VError: No word of `query` has a vector, or the corpus cannot be read.
        """
        return list(self._iter_hits(query, corpus, validate_count(n), weighting, keep_columns, options))

    def search_all(
        self,
        query: Words,
        corpus: Any,
        *,
        weighting: str = "frequency",
        keep_columns: ColumnNames = None,
        **options: Any,
    ) -> "Iterator[Hit]":
        """Score every record as `search` does, in bounded memory.

        Args:
            query: A text, or a list of seed words.
            corpus: As for `text_vectors`.
            weighting: "frequency" or "none".
            keep_columns: Columns to copy into each hit's `columns`.
            **options: The reading options of `build_vocab`.

        Returns:
            An iterator with a hit for each record, in corpus order. A record without a vector scores 0.
        """
        return self._iter_hits(query, corpus, None, weighting, keep_columns, options)

    def contexts(
        self,
        word: Word,
        corpus: Any,
        n: int = 10,
        *,
        near: Word | None = None,
        keep_columns: ColumnNames = None,
        **options: Any,
    ) -> "list[Context]":
        """Find a word's uses in a corpus, with the text around them as written.

        Args:
            word: A vocabulary word or phrase.
            corpus: As for `text_vectors`.
            n: The number of uses.
            near: Rank the uses by how close their context is to this word, instead of by how typical it is.
            keep_columns: Columns to copy into each use's `columns`.
            **options: The reading options of `build_vocab`, such as `field` and `where`.

        Returns:
            Up to `n` uses, best first. Those that repeat a context come last.

        Raises:
            W2VError: `word` or `near` is not in the vocabulary, or the corpus cannot be read.
        """
        from w2vcli.inference.concordance import find_uses, list_contexts

        n, columns = validate_count(n), parse_column_names(keep_columns)
        return list_contexts(find_uses(self._keyed_vectors, word, corpus, n, near, columns, options))

    # Axes

    def axis(
        self,
        words: Words = (),
        *,
        positive: Words,
        negative: Words,
        n: int = 10,
        min_count: int | None = None,
        among: Words | None = None,
    ) -> "list[AxisScore]":
        """Project words on the direction from the negative to the positive seed words.

        Args:
            words: The words to score. By default, those at both ends, without the seeds.
            positive: The seed words of the positive end. Those without a vector are skipped with a warning.
            negative: The seed words of the negative end.
            n: Without `words`, the number of words at each end.
            min_count: Without `words`, return only words with at least this count.
            among: Without `words`, return only words from this list.

        Returns:
            The scores of `words` in order, or of both ends from highest to lowest.

        Raises:
            W2VError: One of `words`, or every seed of an end, has no vector, or a seed is at both ends.
        """
        from w2vcli.analysis.axis import Axis

        axis = Axis(self._keyed_vectors, positive, negative)
        if words := to_word_list(words, minimum=0):
            return axis.score_words(words)
        return axis.list_ends(validate_count(n), self._keyed_vectors.select_candidates(min_count, among))

    def axis_records(
        self, corpus: Any, *, positive: Words, negative: Words, keep_columns: ColumnNames = None, **options: Any
    ) -> "Iterator[RecordScore]":
        """Score each record by the weighted mean of its words' `axis` scores, in bounded memory.

        Args:
            corpus: As for `text_vectors`.
            positive: The seed words of the positive end. Those without a vector are skipped with a warning.
            negative: The seed words of the negative end.
            keep_columns: Columns to copy into each result's `columns`.
            **options: The reading options of `build_vocab`, such as `field` and `where`.

        Returns:
            An iterator with one result per record, in order.

        Raises:
            W2VError: The seeds are invalid, as for `axis`, or the corpus cannot be read.
        """
        from w2vcli.analysis.axis import Axis
        from w2vcli.analysis.axis_records import iter_record_scores

        axis = Axis(self._keyed_vectors, positive, negative)
        return iter_record_scores(axis, corpus, parse_column_names(keep_columns), options)

    def axis_groups(
        self, corpus: Any, by: str, *, positive: Words, negative: Words, period: str | None = None, **options: Any
    ) -> "list[GroupScore]":
        """Average the scores of `axis_records` within groups.

        Args:
            corpus: As for `text_vectors`.
            by: The column that holds each record's group or date.
            positive: The seed words of the positive end. Those without a vector are skipped with a warning.
            negative: The seed words of the negative end.
            period: "year" or "month", to group the dates of `by`.
            **options: The reading options of `build_vocab`, such as `field` and `where`.

        Returns:
            Each group's mean with its 95% interval, in the order of the labels.

        Raises:
            W2VError: The seeds are invalid, as for `axis`, or the corpus cannot be read or lacks `by`.
        """
        from w2vcli.analysis.axis import Axis
        from w2vcli.analysis.axis_records import score_groups

        return score_groups(Axis(self._keyed_vectors, positive, negative), corpus, by, period, options)

    def weat(self, x: Words, y: Words, *, positive: Words, negative: Words) -> "WeatResult":
        """Run the Word Embedding Association Test (Caliskan et al., 2017), with the seeds as its attribute words.

        Args:
            x: The target words that are hypothesised to be nearer to `positive`.
            y: The other target words.
            positive: The seed words of the positive end. Those without a vector are skipped with a warning.
            negative: The seed words of the negative end.

        Returns:
            The effect size and the one-sided permutation p-value.

        Raises:
            W2VError: No word of a list has a vector, or a word is in both target lists or at both ends.
        """
        from w2vcli.analysis.axis import Axis
        from w2vcli.analysis.weat import run_weat

        return run_weat(Axis(self._keyed_vectors, positive, negative), x, y)

    # Classification

    def classify(
        self, text: str | Iterable[str], n: int | None = None, *, threshold: float | None = None, explain: bool = False
    ) -> "Classification":
        """Predict the labels of one text. For many texts, `classify_many` is much faster than a loop.

        Args:
            text: A text, or a list of its tokens.
            n: The maximum number of labels. Without `n` or `threshold`, the result is the most probable label, and
                from a multi-label model any others with a probability of at least 0.5.
            threshold: The minimum probability of a label.
            explain: Set the result's `words` to those that weigh most towards its first label.

        Returns:
            A list of `LabelScore(label, score)`, most probable first.

        Raises:
            W2VError: The model has no classifier.
        """
        (result,) = self.classify_many(iter([text]), n, threshold=threshold, explain=explain, quiet=True)
        return result

    def classify_many(
        self,
        corpus: Any,
        n: int | None = None,
        *,
        threshold: float | None = None,
        explain: bool = False,
        keep_columns: ColumnNames = None,
        **options: Any,
    ) -> "Iterator[Classification]":
        """Run `classify` on each record of a corpus, in bounded memory.

        Args:
            corpus: As for `text_vectors`, such as a list of texts or the name of a file.
            n: The maximum number of labels for each record.
            threshold: The minimum probability of a label.
            explain: Set each result's `words`.
            keep_columns: Columns to copy into each result's `columns`.
            **options: The reading options of `build_vocab`, such as `field` and `where`.

        Returns:
            An iterator with one result per record, in order.

        Raises:
            W2VError: The model has no classifier, or the corpus cannot be read.
        """
        selection, columns = self._classifier.select_labels(n, threshold), parse_column_names(keep_columns)
        return self._classifier.iter_classifications(corpus, selection, explain, columns, options)

    # Evaluation and comparison

    def evaluate(
        self,
        file: StrPath,
        *,
        top: int = DEFAULT_EVALUATION_WORD_COUNT,
        encoding: str = "utf-8",
        all: bool = False,
        delimiter: str | None = None,
        header: bool | None = None,
        sheet: str | None = None,
    ) -> "Evaluation":
        """Score the vectors on a test set of word pairs, analogies or outliers.

        Args:
            file: The test set. Its columns determine its kind.
            top: Use only the first `top` words of the vocabulary.
            encoding: The text encoding of `file`.
            all: Score every item, including those with out-of-vocabulary words.
            delimiter: The cell delimiter of `file`, if it is ambiguous.
            header: Whether `file` has a header row, if that is ambiguous.
            sheet: The sheet to read from a workbook.

        Returns:
            The score, and how many items it covers.

        Raises:
            W2VError: `file` cannot be read as a test set.
        """
        from w2vcli.evaluation.scoring import BenchmarkEvaluator
        from w2vcli.evaluation.test_sets import read_test_set

        test_set = read_test_set(
            Path(file), _create_table_options(encoding, delimiter=delimiter, header=header, sheet=sheet)
        )
        return BenchmarkEvaluator(self._keyed_vectors, validate_count(top, "top"), all).evaluate(str(file), test_set)

    def evaluate_labels(
        self, corpus: Any, labels: str, n: int = 10, **options: Any
    ) -> "TaskEvaluation | ClassifierEvaluation":
        """Score the model's classifier on labelled records, or if it has none, how well their vectors predict labels.

        Args:
            corpus: The labelled records, as for `text_vectors`.
            labels: The column that holds each record's label or labels.
            n: The number of nearest neighbours to score for each record. A classifier ignores it.
            **options: The options of `text_vectors`.

        Returns:
            The classifier's scores, or else those of the vectors and of the baselines.

        Raises:
            W2VError: The corpus cannot be read, or has too few labelled records.
        """
        if self._keyed_vectors.stored.classifier:
            from w2vcli.evaluation.classifier import evaluate_classifier

            return evaluate_classifier(self._classifier, corpus, str(labels), options)
        from w2vcli.evaluation.tasks import evaluate_labels

        return evaluate_labels(self._keyed_vectors, corpus, str(labels), validate_count(n), options)

    def evaluate_next(self, corpus: Any, n: int = 10, *, after: Any = None, **options: Any) -> "TaskEvaluation":
        """Score the prediction of each record's last item, which training must have excluded with `hold_out_last`.

        Args:
            corpus: The sequences, including their last items.
            n: The number of predictions for each record.
            after: Score the events later than this time instead: a number, a datetime or a string. The model must have
                been trained only on events up to it, in any number of runs.
            **options: The reading options of `build_vocab`, such as `field`, `group_by` and `order_by`.

        Returns:
            The scores of the model and of the baselines, and a 95% interval for each difference.

        Raises:
            W2VError: The model may have been trained on the last items, or no record can be scored.
        """
        from w2vcli.evaluation.tasks import check_single_training_run, evaluate_next

        if after is None:
            check_single_training_run(self._keyed_vectors.model)
        return evaluate_next(self._predictor, corpus, validate_count(n), options, after)

    def compare(self, other: "StrPath | Vectors", words: Words = (), n: int | None = None) -> "Comparison":
        """Measure how words differ in meaning between this model and another.

        Args:
            other: The other model, or its directory.
            words: The words to compare.
            n: Without `words`, return the `n` words that differ most. Without either, return the words that changed.

        Returns:
            The changes. Its `inconclusive_count` counts the words for which the corpora are too small to tell.

        Raises:
            W2VError: `other` is not a trained model, or the models share too few words.
        """
        from w2vcli.analysis.comparison import compare_models

        if not isinstance(other, Vectors):
            if Path(other).is_file():
                raise UsageError(f"{other} is a file, not a model.", "Create a model with `w2v train` or `w2v import`.")
            other = load(other, mmap=self._mmap)
        words, n = to_word_list(words, minimum=0), validate_optional_count(n)
        return compare_models(self._keyed_vectors, other._keyed_vectors, words, n)

    def compare_groups(
        self,
        corpus: Any,
        by: str,
        words: Words = (),
        n: int | None = None,
        *,
        period: str | None = None,
        output: StrPath | None = None,
        font: StrPath | None = None,
        force: bool = False,
        **options: Any,
    ) -> "list[GroupDifference]":
        """Find the words that groups of records, such as years or sources, use differently.

        Args:
            corpus: Records with columns, as for `text_vectors`.
            by: The column that holds each record's group or date.
            words: The words to describe group by group.
            n: Without `words`, the maximum number of words.
            period: "year" or "month", to group the dates of `by`.
            output: A PNG, SVG or PDF file in which to draw `words` over the groups.
            font: A font file for that picture.
            force: Replace an existing `output` that is not an earlier plot.
            **options: The reading options of `build_vocab`, such as `field` and `where`.

        Returns:
            `words`, or else the words that differ at a false discovery rate of 5%, highest score first.

        Raises:
            W2VError: A word is not in the vocabulary, the corpus cannot be read, or it has fewer than 2 or more than
                1,000 groups.
        """
        from w2vcli.analysis.groups.comparison import compare_groups
        from w2vcli.api.groups import compare_and_plot

        words, n = to_word_list(words, minimum=0), validate_optional_count(n)
        compare = partial(compare_groups, self._keyed_vectors, corpus, by, period, words, n, options)
        return compare() if output is None else compare_and_plot(compare, words, output, font, force)

    # Plots and export

    def plot(
        self,
        file: StrPath | None = None,
        words: Words = (),
        n: int | None = None,
        projection: str = "tsne",
        *,
        labels: "Labels | None" = None,
        encoding: str = "utf-8",
        delimiter: str | None = None,
        header: bool | None = None,
        sheet: str | None = None,
        font: StrPath | None = None,
        force: bool = False,
    ) -> "Figure":
        """Plot words in two dimensions.

        Args:
            file: The PNG, SVG or PDF file to write, or None to only return the figure.
            words: The words to plot with their neighbours. By default, the most frequent words.
            n: The number of neighbours for each of `words` (10), or without `words` the number of words (150).
            projection: "tsne" or "pca".
            labels: Colours the words: a mapping from word to label, or a file of words and labels.
            encoding: The text encoding of the `labels` file.
            delimiter: The cell delimiter of the `labels` file, if it is ambiguous.
            header: Whether the `labels` file has a header row, if that is ambiguous.
            sheet: The sheet to read from a workbook.
            font: A font file for the words. By default, an installed font that has their characters.
            force: Replace an existing `file` that is not an earlier plot.

        Returns:
            The Matplotlib figure.

        Raises:
            W2VError: A word has no vector, or `file` may not be replaced.
        """
        from w2vcli.plotting.plots import plot_words, resolve_word_labels, save_plot

        check_choice("projection", projection, PROJECTIONS)
        words = to_word_list(words, minimum=0)
        table_options = _create_table_options(encoding, delimiter=delimiter, header=header, sheet=sheet)
        word_labels = {} if labels is None else resolve_word_labels(self._keyed_vectors, labels, table_options)
        n = validate_optional_count(n, minimum=0 if words else 1)
        return save_plot(lambda: plot_words(self._keyed_vectors, words, n, projection, word_labels, font), file, force)

    def plot_loss(self, file: StrPath | None = None, *, force: bool = False) -> "Figure":
        """Plot the mean training loss of each epoch.

        Args:
            file: The PNG, SVG or PDF file to write, or None to only return the figure.
            force: Replace an existing `file` that is not an earlier plot.

        Returns:
            The Matplotlib figure.

        Raises:
            W2VError: The model has no recorded loss, or `file` may not be replaced.
        """
        from w2vcli.plotting.plots import plot_loss, save_plot

        return save_plot(lambda: plot_loss(self._keyed_vectors.model), file, force)

    def map(
        self,
        file: StrPath | None = None,
        n: int = DEFAULT_MAP_POINT_COUNT,
        *,
        k: int | None = None,
        labels: "Labels | None" = None,
        corpus: Any = None,
        color_by: str | None = None,
        keep_columns: ColumnNames = None,
        force: bool = False,
        **options: Any,
    ) -> "MapPage":
        """Make an interactive map of the most frequent words, or of a corpus's records, as one HTML page.

        Args:
            file: The HTML file to write, or None to only return the page.
            n: The number of words, or of records to sample, up to 50,000.
            k: The number of clusters, as for `cluster`.
            labels: Colours the words: a mapping from word to label, or a file of words and labels.
            corpus: The records to map, as for `text_vectors`. The page then holds their text.
            color_by: The column that colours the records.
            keep_columns: Columns to show with each record.
            force: Replace an existing `file` that is not an earlier map.
            **options: With `corpus`, the options of `text_vectors`. With a `labels` file, its `encoding`,
                `delimiter`, `header` and `sheet`.

        Returns:
            The page, which a notebook displays.

        Raises:
            W2VError: The corpus or the labels cannot be read, or `file` may not be replaced.
        """
        from w2vcli.maps.request import create_map
        from w2vcli.plotting.plots import resolve_word_labels

        word_labels = {}
        if labels is not None:
            if corpus is not None:
                raise UsageError(t"{Option('labels')} colours words.", t"Colour records with {Option('color_by')}.")
            layout = {name: options.pop(name, None) for name in ("delimiter", "header", "sheet")}
            table_options = _create_table_options(options.pop("encoding", "utf-8"), **layout)
            word_labels = resolve_word_labels(self._keyed_vectors, labels, table_options)
        return create_map(
            self._keyed_vectors,
            file,
            validate_count(n),
            validate_optional_count(k, "k"),
            word_labels=word_labels,
            corpus=corpus,
            color_by=color_by,
            column_names=parse_column_names(keep_columns),
            options=options,
            force=force,
        )

    def cluster(
        self,
        k: int | None = None,
        n: int = DEFAULT_MAP_POINT_COUNT,
        *,
        corpus: Any = None,
        keep_columns: ColumnNames = None,
        **options: Any,
    ) -> "list[Cluster]":
        """Group the most frequent words, or a corpus's records, into the clusters that `map` shows.

        Args:
            k: The number of clusters. By default 50, or fewer for under 5,000 words or records.
            n: The number of words. With `corpus`, the number of records that the clusters are fitted to; every record
                that has a vector is then assigned to one.
            corpus: The records to cluster, as for `text_vectors`.
            keep_columns: Columns to copy into each record's `columns`.
            **options: With `corpus`, the options of `text_vectors`.

        Returns:
            The clusters, largest first.

        Raises:
            W2VError: The corpus cannot be read, or `k` exceeds the number of distinct vectors.
        """
        from w2vcli.analysis.clustering import list_clusters

        k, n = validate_optional_count(k, "k"), validate_count(n)
        return list_clusters(self._keyed_vectors, k, n, corpus, parse_column_names(keep_columns), options)

    def export(
        self, file: StrPath, format: str | None = None, n: int | None = None, *, force: bool = False
    ) -> dict[str, str]:
        """Write the vectors in another tool's format.

        Args:
            file: The file to write.
            format: "binary", "text", "glove", "keras", "projector", "parquet" or "neighbours". By default, the format
                that the extension of `file` names.
            n: For "neighbours", the number of nearest words to list for each word (10).
            force: Replace an existing `file` that has another format or other columns.

        Returns:
            The new name of each word that the format could not hold as written.

        Raises:
            W2VError: `file` may not be replaced, or cannot be written.
        """
        from w2vcli.formats.dispatch import export_vectors

        return export_vectors(self._keyed_vectors, Path(file), format, validate_optional_count(n), force)

    @cached_property
    def _classifier(self) -> "CorpusClassifier":
        from w2vcli.inference.classification import CorpusClassifier

        return CorpusClassifier(self._keyed_vectors.stored, self.model_directory, self._keyed_vectors.reporter)

    @cached_property
    def _predictor(self) -> "Predictor":
        from w2vcli.inference.prediction import Predictor

        return Predictor(self._keyed_vectors)

    def _create_text_encoder(self, weighting: str, options: dict[str, Any]) -> "TextEncoder":
        from w2vcli.inference.text_encoder import TextEncoder

        return TextEncoder(self._keyed_vectors, weighting, options)

    def _iter_hits(
        self,
        query: Words,
        corpus: Any,
        n: int | None,
        weighting: str,
        keep_columns: ColumnNames,
        options: dict[str, Any],
    ) -> "Iterator[Hit]":
        from w2vcli.inference.text_search import iter_hits, score_records

        encoder = self._create_text_encoder(weighting, options)
        return iter_hits(score_records(encoder, query, corpus, n, parse_column_names(keep_columns)))


def get_predictor(vectors: Vectors) -> "Predictor":
    """Return the predictor of `vectors`, for commands that stream its results."""
    return vectors._predictor


def get_keyed_vectors(vectors: Vectors) -> KeyedVectors:
    """Return the internal object behind `vectors`, for commands that need more than the public methods."""
    return vectors._keyed_vectors


def _create_table_options(encoding: str, **options: Any) -> "TableOptions":
    from w2vcli.config.fields import validate_options
    from w2vcli.config.options import SourceOptions
    from w2vcli.io.tables import TableOptions

    return TableOptions(encoding=encoding, **validate_options(SourceOptions, options))
