from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests.inference.models import parse_output, save_vectors

TRAINING_OPTIONS = {"quiet": True, "threads": 1, "min_count": 2}


def make_baskets(count=600, seed=0):
    """Return `count` records of six distinct items, each record from one of five categories of 20 items."""
    random = np.random.default_rng(seed)
    return [[f"i{20 * (n % 5) + item}" for item in random.choice(20, 6, replace=False)] for n in range(count)]


def test_scores_are_those_of_predict_and_of_popularity():
    records = [*make_baskets(), ["i1", "i2", "unknown"], ["unknown", "i1"], ["i1"]]
    w2vcli.train(records, hold_out_last=True, **TRAINING_OPTIONS)
    vectors, counts = w2vcli.load(quiet=True), Counter(item for record in records for item in record[:-1])
    ranked = sorted(vectors.words, key=lambda item: -counts[item])
    recommenders = {
        "model": lambda history: [match.word for match in vectors.predict(history, 5, next=True)],
        "popularity": lambda history: [item for item in ranked if item not in history][:5],
    }
    result = vectors.evaluate_next(records, 5)
    assert (result.covered, result.total) == (600, 602)
    for method, recommend in recommenders.items():
        ranks = [
            recommended.index(last) + 1
            for *history, last in records[:600]
            if last in (recommended := recommend(history))
        ]
        assert result.methods[method] == pytest.approx(
            {"hit_rate": len(ranks) / 602, "mrr": sum(1 / rank for rank in ranks) / 602}, abs=2 / 602
        )
    assert min(result.score, result.methods["co-occurrence"]["hit_rate"]) > 2 * result.methods["popularity"]["hit_rate"]


def test_log_is_rejected_until_trained_with_hold_out_last(w2v):
    rows = (f"u{user},{item},{time}\n" for user, items in enumerate(make_baskets()) for time, item in enumerate(items))
    Path("log.csv").write_text("user,item,time\n" + "".join(rows))
    log = "log.csv --field item --group-by user --order-by time"
    w2v(f"train {log} --epochs 3 --dim 16")
    assert "--hold-out-last" in w2v(f"eval --next {log}", status=1).stderr
    w2v(f"vocab {log} --hold-out-last --force")
    w2v(f"eval --next {log}", status=1)
    w2v(f"train {log} --epochs 3 --dim 16 --hold-out-last --force")
    w2v("cache --clear")
    [result] = parse_output(w2v(f"eval --next {log} --json"))
    assert (result["kind"], result["total"], list(result["methods"]["model"])) == ("next", 600, ["hit_rate", "mrr"])


@pytest.mark.parametrize(
    "overlapping",
    [
        make_baskets()[:50],
        [record[:-1] for record in make_baskets()],
        [record[3:] for record in make_baskets()],
        make_baskets(2000),
    ],
    ids=["some users", "earlier", "later", "and new users"],
)
def test_any_part_of_the_training_corpus_is_rejected(overlapping):
    w2vcli.train(make_baskets(), **TRAINING_OPTIONS)
    with pytest.raises(w2vcli.W2VError, match="knows the answers"):
        w2vcli.load().evaluate_next(overlapping)


def test_other_records_are_scored_only_while_that_can_be_checked(w2v):
    w2vcli.train(make_baskets(), **TRAINING_OPTIONS)
    trained = set(map(frozenset, make_baskets()))
    expected = sum(frozenset(record) not in trained for record in make_baskets(seed=1))
    assert w2vcli.load().evaluate_next(make_baskets(seed=1) + make_baskets(5)).total == expected == 599
    w2v("cache --clear")
    with pytest.raises(w2vcli.W2VError, match="not in the cache"):
        w2vcli.load().evaluate_next(make_baskets(seed=1))
    w2vcli.train(make_baskets(seed=2), update=True, quiet=True, epochs=3)
    with pytest.raises(w2vcli.W2VError, match="several runs"):
        w2vcli.load().evaluate_next(make_baskets())


def test_imported_vectors_are_rejected_with_the_same_hint():
    save_vectors(["i1", "i2"])
    with pytest.raises(w2vcli.W2VError, match=r"imported.*hold_out_last"):
        w2vcli.load().evaluate_next(make_baskets())
