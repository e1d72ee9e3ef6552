"""Word queries other than a single `KeyedVectors.find_similar`: analogies, outliers and batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, chain

import numpy as np

from w2vcli.errors import W2VError
from w2vcli.inference.keyed_vectors import KeyedVectors, Match
from w2vcli.inference.lookup import OutOfVocabularyError, Term, Terms, Word
from w2vcli.model.vector_math import l2_normalize, make_slices
from w2vcli.model.weights import Floats
from w2vcli.search.flat_index import compute_cosines_to_mean
from w2vcli.search.ranking import RowIndices, top_k_indices

QueryResult = list[Match] | W2VError
"""In a batch, the result of a failed query is its error, and the other queries continue."""

_MAX_BATCH_MATCHES = 2**18
_MAX_ALL_PAIRS_VALUES = 2**25
"""Scoring each pair once is twice as fast, but copies the matrix and holds all results. A larger job is streamed."""
_COSMUL_EPSILON = 1e-6


def solve_analogy(keyed_vectors: KeyedVectors, a: Word, b: Word, c: Word, n: int, method: str) -> list[Match]:
    """Return the `n` best `d` for `a : b :: c : d`, by 3CosAdd ("add") or 3CosMul ("mul"; Levy and Goldberg, 2014)."""
    if method == "add":
        return keyed_vectors.find_similar([Terms([b, c], [a])], n)[0]
    vectors, term_rows = keyed_vectors.resolve_terms([a, b, c])
    excluded_rows = list(chain(*term_rows))
    similarity_a, similarity_b, similarity_c = (1 + keyed_vectors.flat_index.compute_cosines(vectors)) / 2
    scores = similarity_b * similarity_c / (similarity_a + _COSMUL_EPSILON)
    rows = top_k_indices(scores, n + len(excluded_rows))
    rows = rows[~np.isin(rows, excluded_rows)][:n]
    return keyed_vectors.to_matches(rows, scores[rows])


def compute_similarity(keyed_vectors: KeyedVectors, a: Term, b: Term) -> float:
    first, second = l2_normalize(keyed_vectors.resolve_terms([a, b])[0])
    return float(np.clip(first @ second, -1, 1))


def find_outlier(keyed_vectors: KeyedVectors, words: Sequence[Term]) -> Match:
    """Return the one of `words` with the lowest cosine to their mean, in its vocabulary form if it has one."""
    cosines = compute_cosines_to_mean(keyed_vectors.resolve_terms(words)[0])
    index = int(cosines.argmin())
    row = keyed_vectors.lookup.find(str(words[index]))
    word = str(words[index]) if row is None else keyed_vectors.model.vocabulary.get_word(row)
    return Match(word, float(cosines[index]))


def iter_all_neighbours(keyed_vectors: KeyedVectors, n: int) -> Iterator[tuple[int, RowIndices, Floats]]:
    """Yield every word's `n` nearest words in batches: the first row, then rows and cosines, (batch_size, n) each."""
    index, batch_size = keyed_vectors.flat_index, max(1, _MAX_BATCH_MATCHES // n)
    if len(index) * (index.dim + 4 * n) <= _MAX_ALL_PAIRS_VALUES:
        from w2vcli.search.all_pairs import find_all_neighbours

        rows, cosines = find_all_neighbours(index, n)
        yield from ((batch.start, rows[batch], cosines[batch]) for batch in make_slices(len(rows), batch_size))
        return
    for start in range(0, len(index), batch_size):
        query_rows = np.arange(start, min(start + batch_size, len(index)))
        rows, cosines, _ = index.find_neighbours(index[start : start + batch_size], n, query_rows[:, None].tolist())
        yield start, rows.reshape(len(query_rows), -1), cosines.reshape(len(query_rows), -1)


def iter_similar(
    keyed_vectors: KeyedVectors, expressions: Iterable[Term], n: int, candidates: RowIndices | None
) -> Iterator[QueryResult]:
    """Yield the result of `KeyedVectors.find_similar` for each expression or vector of `expressions`."""

    def parse_query(expression: Term) -> Terms:
        if isinstance(expression, np.ndarray):
            return Terms([keyed_vectors.validate_vector(expression)], [])
        return keyed_vectors.parse_expression(expression)

    return run_in_batches(
        keyed_vectors, expressions, n, parse_query, lambda batch: keyed_vectors.find_similar(batch, n, candidates)
    )


def run_in_batches[Query](
    keyed_vectors: KeyedVectors,
    queries: Iterable[Query],
    n: int,
    parse_query: Callable[[Query], Terms],
    run_batch: Callable[[list[Terms]], list[list[Match]]],
) -> Iterator[QueryResult]:
    """Yield each query's result in order. `run_batch` gets only queries that parse and whose words have vectors."""
    for batch in batched(queries, max(1, _MAX_BATCH_MATCHES // n), strict=False):
        valid_queries: dict[int, Terms] = {}
        results: dict[int, QueryResult] = {}
        for index, query in enumerate(batch):
            try:
                valid_queries[index] = parse_query(query)
            except W2VError as error:
                results[index] = error
        if missing := keyed_vectors.find_missing(chain.from_iterable(chain(*valid_queries.values()))):
            for index, terms in list(valid_queries.items()):
                if words := [term for term in chain(*terms) if isinstance(term, str) and term in missing]:
                    results[index] = OutOfVocabularyError(words[0], keyed_vectors.lookup)
                    del valid_queries[index]
        results.update(zip(valid_queries, run_batch(list(valid_queries.values())), strict=True))
        yield from map(results.__getitem__, range(len(batch)))


def unwrap_result(results: Iterator[QueryResult]) -> list[Match]:
    """Return the matches of the first of `results`, or raise its error."""
    if isinstance(result := next(results), W2VError):
        raise result
    return result
