"""A query's result does not depend on its batch. The rows here are so similar that rounding could reorder them."""

import numpy as np
import pytest

import w2vcli
from tests.inference.models import make_random_vectors, save_vectors
from w2vcli.model.model import History
from w2vcli.search import flat_index

WORDS = [f"w{row}" for row in range(600)]


def make_near_duplicates(dim, seed):
    return make_random_vectors(1, dim, seed=seed) + 1e-5 * make_random_vectors(len(WORDS), dim, seed=seed + 1)


@pytest.mark.parametrize("kernel_scores", [0, 2**60], ids=["kernel", "numpy"])
@pytest.mark.parametrize("vector_choice", ["input", "sum"])
@pytest.mark.parametrize("dim", [7, 128, 301])
def test_neighbours_do_not_depend_on_the_batch(monkeypatch, kernel_scores, vector_choice, dim):
    monkeypatch.setattr(flat_index, "_MIN_KERNEL_SCORES", kernel_scores)
    save_vectors(WORDS, make_near_duplicates(dim, 0), output=make_near_duplicates(dim, 2))
    vectors, query_inputs = w2vcli.load(vectors=vector_choice), WORDS[:40]
    single_results = [vectors.similar(word) for word in query_inputs]
    assert list(vectors.query_many(query_inputs)) == single_results
    assert list(vectors.query_many(query_inputs[:2])) == single_results[:2]
    assert [vectors.similar(word, n=3) for word in query_inputs] == [matches[:3] for matches in single_results]


@pytest.mark.parametrize("among", [None, WORDS[::3]], ids=["all", "among"])
@pytest.mark.parametrize("is_next", [False, True])
def test_predictions_do_not_depend_on_the_batch(is_next, among):
    save_vectors(
        WORDS, make_near_duplicates(128, 0) / 4, output=make_near_duplicates(128, 2) / 4, history=History("trained")
    )
    vectors, query_inputs = w2vcli.load(), [WORDS[first : first + 1 + first % 3] for first in range(40)]
    for words, batch_results in zip(
        query_inputs, vectors.predict_many(query_inputs, next=is_next, among=among), strict=True
    ):
        single_results = vectors.predict(words, next=is_next, among=among)
        assert [match.word for match in batch_results] == [match.word for match in single_results]
        np.testing.assert_allclose(
            [match.score for match in batch_results], [match.score for match in single_results], rtol=1e-5
        )
        assert batch_results == sorted(batch_results, key=lambda match: -match.score)
