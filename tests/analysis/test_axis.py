import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import w2vcli
from tests.training.test_bootstrap import OPTIONS, create_records

SEEDS, SEED_FLAGS = {"positive": ["ap", "aq"], "negative": ["bp"]}, "--positive ap --positive aq --negative bp"


@pytest.fixture
def vectors():
    w2vcli.train(create_records(), **OPTIONS)
    return w2vcli.load()


def test_words_and_both_ends(vectors, w2v):
    units = vectors[["ap", "aq", "bp", "cr"]]
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    direction = units[:2].mean(axis=0) - units[2]
    expected = pytest.approx(units[3] @ direction / np.linalg.norm(direction), abs=1e-6)
    assert json.loads(w2v(f"axis cr {SEED_FLAGS} --json").stdout) == [{"word": "cr", "score": expected}]
    Path("seeds.txt").write_text("ap\naq\nap\nzzzz\n")
    result = w2v("axis --positive-file seeds.txt --negative bp -n 4 --json")
    assert "zzzz" in result.stderr
    ends = [item["word"] for item in json.loads(result.stdout)]
    assert ends == [item.word for item in vectors.axis(**SEEDS, n=4)]
    assert [word[0] for word in ends] == list("aaaabbbb")
    assert not {"ap", "aq", "bp"} & set(ends)
    for flags, message in [
        ("cr --positive ap", "--negative"),
        ("--positive ap --negative ap", "in both"),
        (f"{SEED_FLAGS} --by year", "needs --in"),
        (f"cr {SEED_FLAGS} -n 3", "both ends"),
        (f"cr {SEED_FLAGS} --in seeds.txt", "only one"),
    ]:
        assert message in w2v(f"axis {flags}", status=2).stderr


def test_record_score_is_independent_of_length(vectors):
    random = np.random.default_rng(0)
    lengths = random.integers(2, 200, 1000)
    records = [" ".join(random.choice(["ar", *vectors.words[:12]], length)) for length in lengths]
    *scores, unknown = (result.score for result in vectors.axis_records([*records, "zzzz"], **SEEDS))
    assert abs(stats.spearmanr(lengths, scores).statistic) < 0.1
    assert unknown is None


def test_group_interval_is_the_t_interval_of_its_records(vectors, w2v):
    lines = [f"{2024 - index % 2}-03-01,{' '.join(record)}" for index, record in enumerate(create_records(20))]
    Path("c.csv").write_text("\n".join(["date,text", *lines, "2025-01-01,ar", "2025-01-02,zzzz"]))
    scores = [item["score"] for item in json.loads(w2v(f"axis {SEED_FLAGS} --in c.csv --json").stdout)]
    assert scores[-1] is None
    w2v(f"axis {SEED_FLAGS} --in c.csv --by date --period year -o groups.json")
    groups = json.loads(Path("groups.json").read_text())
    assert [(group["group"], group["records"]) for group in groups] == [("2023", 10), ("2024", 10), ("2025", 1)]
    expected = stats.ttest_1samp(scores[1:20:2], 0).confidence_interval()
    assert (groups[0]["low"], groups[0]["high"]) == pytest.approx(tuple(expected))
    assert groups[2]["low"] is None


def test_weat_matches_its_definition(vectors, w2v, monkeypatch):
    x, y = ["ar", "cp", "dq", "bu"], ["br", "cq", "dp", "cs"]
    associations = {
        word: np.mean([vectors.similarity(word, seed) for seed in SEEDS["positive"]]) - vectors.similarity(word, "bp")
        for word in x + y
    }
    total = sum(associations.values())
    statistics = np.array([2 * sum(map(associations.get, subset)) - total for subset in combinations(x + y, 4)])
    effect_size = statistics[0] / 4 / np.std(list(associations.values()), ddof=1)
    expected = {"effect_size": effect_size, "p_value": (statistics >= statistics[0]).mean()}
    Path("x.txt").write_text("\n".join(x))
    Path("y.txt").write_text("\n".join(y))
    assert json.loads(w2v(f"axis {SEED_FLAGS} --weat x.txt y.txt --json").stdout) == pytest.approx(expected, abs=1e-4)
    exact = vectors.weat(x, y[:2], **SEEDS).p_value
    assert exact + vectors.weat(y[:2], x, **SEEDS).p_value == pytest.approx(1 + 1 / 15)
    monkeypatch.setattr("w2vcli.analysis.weat._MAX_EXACT_PARTITIONS", 1)
    assert vectors.weat(x, y[:2], **SEEDS).p_value == pytest.approx(exact, abs=0.01)


def test_bootstrap_models_give_intervals(vectors, w2v):
    records = [{"text": " ".join(record), "half": index % 2} for index, record in enumerate(create_records(20))]
    w2vcli.train(create_records(), "bootstrap", bootstrap=3, **OPTIONS)
    bootstrapped = w2vcli.load("bootstrap")
    for result in *bootstrapped.axis("cr", **SEEDS), *bootstrapped.axis_records(["cr dp ar"], **SEEDS):
        assert result.low < result.score < result.high
    weat = bootstrapped.weat(["ar", "cp"], ["br", "dp"], **SEEDS)
    assert weat.low < weat.effect_size < weat.high
    plain_group, group = (model.axis_groups(records, by="half", **SEEDS)[0] for model in (vectors, bootstrapped))
    assert group.low < group.mean == pytest.approx(plain_group.mean)
    assert group.low != plain_group.low
    assert list(json.loads(w2v(f"axis cr {SEED_FLAGS} -m bootstrap --json").stdout)[0]) == [
        "word",
        "score",
        "low",
        "high",
    ]
