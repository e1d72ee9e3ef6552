from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import w2vcli
from w2vcli.storage.directory import open_trained

COLUMNS = {"field": "item", "group_by": "user", "order_by": "time"}
FLAGS = "--field item --group-by user --order-by time"
SETTINGS = {"dim": 16, "epochs": 10, "threads": 1, "quiet": True}


def make_log(histories):
    rows = [(user, item, time) for user, items in enumerate(histories) for time, item in enumerate(items)]
    return pd.DataFrame(rows, columns=["user", "item", "time"]).sample(frac=1, random_state=0).reset_index(drop=True)


def make_cyclic_histories(step=1):
    return [[(start + step * offset) % 40 for offset in range(4)] for start in range(600)]


@pytest.fixture
def vectors():
    w2vcli.train(make_log(make_cyclic_histories()), **COLUMNS, **SETTINGS)
    return w2vcli.load(quiet=True)


def test_the_next_item_follows_the_order_of_the_log(vectors):
    assert [vectors.predict([item], 1, next=True)[0].word for item in range(39)] == list(map(str, range(1, 40)))
    assert sum(match.score for match in vectors.predict([3, 4], 99, next=True)) == pytest.approx(1, abs=1e-5)


def test_the_backward_weight_is_fitted_to_the_log():
    rng, weights = np.random.default_rng(0), []
    histories = [((start + np.cumsum(rng.integers(1, 4, 3))) % 300).tolist() for start in range(3000)]
    for log in histories, [rng.permutation(items).tolist() for items in histories]:
        w2vcli.train(make_log(log), **COLUMNS, **SETTINGS, force=True)
        weights.append(open_trained(Path("w2v-model")).transitions.get_parameters().backward_weight)
    assert weights[0] < 0.3 < weights[1]


def test_an_update_adds_its_transitions(vectors):
    w2vcli.train(make_log([[7, 100, 101]] * 200), **COLUMNS, **SETTINGS, update=True)
    updated = w2vcli.load()
    assert [updated.predict(history, 1, next=True)[0].word for history in ([7, 100], [20])] == ["101", "21"]


def test_a_short_list_is_the_start_of_the_full_ranking(vectors):
    rng = np.random.default_rng(0)
    histories = [rng.integers(40, size=rng.integers(1, 30)).tolist() for _ in range(50)]
    result = vectors.recommend(make_log(histories), 3, **COLUMNS)
    assert list(result) == ["group", "rank", "item", "score", "is_fallback"]
    for user, history in enumerate(histories):
        expected = [int(match.word) for match in vectors.predict(history, 40, next=True)[:3]]
        assert result[result.group == user].item.tolist() == expected
        assert not set(expected) & set(history)


@pytest.mark.usefixtures("small_batches")
def test_the_command_filters_items_and_marks_fallbacks(vectors, w2v):
    make_log([[1, 2], [900], [901] * 50 + list(range(40))]).to_csv("log.csv", index=False)
    Path("among.txt").write_text("2\n3\n4\n5\n")
    Path("exclude.txt").write_text("3\nabsent\n")
    w2v(f"recommend log.csv {FLAGS} --among among.txt --exclude exclude.txt -o out.parquet")
    result = pd.read_parquet("out.parquet")
    assert result.groupby("group").item.agg(set).to_dict() == {"0": {"4", "5"}, "1": {"2", "4", "5"}}
    assert result.is_fallback.tolist() == [False] * 2 + [True] * 3
    assert result["rank"].tolist() == [1, 2, 1, 2, 3]
    assert len(w2v(f"recommend log.csv {FLAGS} --allow-repeats -n 40").stdout.splitlines()) == 120
    assert "no item" in w2v(f"recommend log.csv {FLAGS} --among among.txt --exclude among.txt", status=1).stderr
    assert "--group-by" in w2v("recommend log.csv --field item", status=2).stderr


def test_a_model_without_transitions_recommends_as_it_predicts():
    w2vcli.train([list(map(str, items)) for items in make_cyclic_histories()], **SETTINGS)
    vectors = w2vcli.load()
    expected = [match.word for match in vectors.predict(["3", "4"], next=True)]
    assert vectors.recommend([["3", "4"]])["item"].to_pylist() == expected


def test_links_complete_a_clique_and_never_exist_already():
    edges = [(f"{name}{a}", f"{name}{b}") for name in "abc" for a in range(6) for b in range(a) if (a, b) != (1, 0)]
    w2vcli.train(edges, format="edges", **SETTINGS)
    result = w2vcli.load().recommend(edges, 20, format="edges").to_pandas()
    pairs = set(zip(result.group, result.item, strict=True))
    assert not pairs & {*edges, *(edge[::-1] for edge in edges), *((node, node) for node in result.group)}
    assert {("a0", "a1"), ("b1", "b0")} <= set(result[result["rank"] == 1][["group", "item"]].itertuples(index=False))


@pytest.mark.parametrize("options", [{}, {"bipartite": True}])
def test_a_bipartite_graph_gets_the_other_side(options):
    edges = [(f"u{user}", f"i{(user + offset) % 12}") for user in range(24) for offset in range(3)]
    w2vcli.train(edges, format="edges", **options, **SETTINGS)
    result = w2vcli.load().recommend(edges, 5, format="edges", **options).to_pandas()
    assert len(result) == 36 * 5
    assert (result.group.str[0] != result.item.str[0]).all()
