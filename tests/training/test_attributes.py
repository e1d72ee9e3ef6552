"""`attributes` gives new items vectors, and rare items better ones."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest

import w2vcli
from tests import planted
from w2vcli.api.info import describe_model

OPTIONS = {"quiet": True, "threads": 1, "epochs": 10, "dim": 16}
COLUMNS = {"field": "item", "group_by": "user", "order_by": "time"}
SHELVES = ["camping", "kitchen", "office", "garden"]
ITEMS = [{"item": f"{shelf}{index}", "shelf": shelf} for shelf in SHELVES for index in range(22)]
"""Items 0 to 19 of each shelf have events."""


def make_log(user_count=400, item_count=20, first_time=0, seed=0):
    random = np.random.default_rng(seed)
    return [
        {"user": f"u{user}", "item": f"{SHELVES[user % 4]}{index}", "time": first_time + time}
        for user in range(user_count)
        for time, index in enumerate(random.choice(item_count, 5, replace=False))
    ]


def get_inferred_words(vectors):
    return {word for word, is_inferred in zip(vectors.words, vectors.is_inferred, strict=True) if is_inferred}


def train_log(**options):
    w2vcli.train(make_log(), **COLUMNS, **OPTIONS, **options)
    return w2vcli.load(quiet=True)


def test_an_inferred_item_is_marked_queried_recommended_and_exported():
    vectors = train_log(attributes=ITEMS)
    inferred = {f"{shelf}{index}" for shelf in SHELVES for index in (20, 21)}
    assert get_inferred_words(vectors) == inferred
    assert describe_model(Path("w2v-model"))["inferred"] == 8
    assert all(match.word.startswith("office") for match in vectors.similar("office20"))
    assert all(match.word.startswith("garden") for match in vectors.predict("garden21", next=True))
    assert {word for word, _ in vectors.predict("garden1", 2, next=True, among=inferred)} == {"garden20", "garden21"}
    vectors.export("items.parquet")
    assert set(pandas.read_parquet("items.parquet").query("is_inferred").word) == inferred
    w2vcli.import_vectors("items.parquet", "copy", quiet=True)
    assert np.array_equal(w2vcli.load("copy").table, vectors.table)


def test_an_update_without_a_corpus_only_adds_items_which_events_then_train(w2v):
    before = train_log(attributes=ITEMS)
    Path("new.csv").write_text("item,shelf\nkettle,kitchen\nmystery,attic\n")
    assert "'mystery'" in w2v("train --update --attributes new.csv").stderr
    w2v("train --update --attributes new.csv")
    added = w2vcli.load()
    assert added.words == [*before.words, "kettle"]
    assert np.array_equal(added.table[:-1], before.table)
    assert added.similar("kettle")[0].word.startswith("kitchen")
    events = [{"user": f"u{user}", "item": "kettle", "time": 11} for user in range(2, 400, 4)]
    w2vcli.train(make_log(first_time=10) + events, update=True, **COLUMNS, **OPTIONS)
    trained = w2vcli.load()
    assert get_inferred_words(trained) == get_inferred_words(before)
    assert trained.similar("kettle")[0].word.startswith("office")
    assert np.allclose(trained["camping20"], before["camping20"])


def test_a_shared_rare_attribute_raises_the_score_of_an_inferred_item(monkeypatch):
    train_log(attributes=[*ITEMS, {"item": "office3", "brand": "x"}, {"item": "office21", "brand": "x"}])

    def compute_odds():
        scores = dict(w2vcli.load().predict("office3", next=True, among=["office20", "office21"]))
        return scores["office21"] / scores["office20"]

    odds = compute_odds()
    monkeypatch.setattr("w2vcli.inference.shared_attributes._STRENGTH", 0)
    assert odds > 1.05 * compute_odds()


def test_training_again_keeps_the_attributes_unless_it_starts_over():
    first = train_log(attributes=ITEMS, hold_out_last=True)
    assert first.evaluate_next(make_log(), **COLUMNS).total == 400
    other_users = [event | {"user": "new" + event["user"]} for event in make_log(40, seed=1)]
    assert first.evaluate_next(other_users, **COLUMNS).total == 40
    assert np.array_equal(train_log(hold_out_last=True).table, first.table)
    w2vcli.train(**OPTIONS)
    assert np.array_equal(w2vcli.load().table, first.table)
    w2vcli.train(update=True, **OPTIONS)
    assert w2vcli.load().words == first.words
    assert len(train_log(force=True)) == 80


def test_rare_items_move_toward_informative_attributes_only():
    log = make_log() + [{"user": f"u{user}", "item": "office21", "time": 2} for user in (1, 5, 9)]  # kitchen users
    shuffled = [
        row | {"shelf": str(label)}
        for row, label in zip(ITEMS, np.random.default_rng(0).integers(9, size=88), strict=True)
    ]
    models = []
    for attributes in None, ITEMS, shuffled:
        w2vcli.train(log, attributes=attributes, min_count=1, force=True, **COLUMNS, **OPTIONS)
        models.append(w2vcli.load())
    plain, informed, uninformed = models
    assert informed.similar("office21")[0].word.startswith("office")
    assert informed.similarity("office21", "office1") > plain.similarity("office21", "office1") + 0.1
    assert informed.similarity("office1", plain["office1"]) > 0.95
    assert uninformed.similarity("office21", plain["office21"]) > 0.95


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.jsonl", "a.parquet", "frame"])
def test_every_format_gives_the_same_vectors(name):
    rows = [{"item": row["item"], "tags": [row["shelf"], "sale"]} for row in ITEMS]
    frame, source = pandas.DataFrame(rows), name
    if name == "frame":
        source = frame
    elif name == "a.jsonl":
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    elif name == "a.parquet":
        frame.to_parquet(name)
    elif name == "a.tsv":
        frame.assign(tags=frame.tags.str.join("|")).to_csv(name, sep="\t", index=False)
    else:
        frame.to_csv(name, index=name == "a.csv", encoding="utf-8-sig")
    assert np.array_equal(train_log(attributes=source).table, train_log(attributes=rows, force=True).table)


@pytest.mark.parametrize(
    "titles",
    [[f"A {shelf} tool, size " for shelf in SHELVES], ["露营用的帐篷", "厨房里的水壶", "办公室的钢笔", "花园浇水工具"]],
)
def test_words_of_a_text_are_features(titles):
    rows = [{"item": row["item"], "title": f"{titles[index // 22]}{index}"} for index, row in enumerate(ITEMS)]
    assert train_log(attributes=rows).similar("kitchen21", min_count=1)[0].word.startswith("kitchen")


def test_unicode_variants_of_a_value_are_one_feature():
    spellings = ["Börg Co", "Bo\u0308rg\xa0Co", "Ｂörg  CO"]
    rows = [{"item": f"new{index}", "brand": spelling} for index, spelling in enumerate(spellings)]
    vectors = train_log(attributes=[*ITEMS, {"item": "office3", "brand": spellings[0]}, *rows])
    assert np.array_equal(vectors[["new1", "new2"]], vectors[["new0", "new0"]])


def test_a_model_of_text_with_subwords_gains_words():
    w2vcli.train(planted.make_topic_records(), spelling=True, **OPTIONS)
    rows = [{"word": word, "topic": word[:2]} for word in w2vcli.load().words] + [{"word": "novel", "topic": "t1"}]
    w2vcli.train(update=True, attributes=rows, quiet=True)
    assert w2vcli.load().similar("novel")[0].word.startswith("t1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "No item"),
        ("item\ncamping1\n", "No item"),
        ("camping1,camping\ncamping2,camping\n", "no header"),
        ("item,colour\nkettle,red\n", "share no attribute"),
        (None, "no file"),
    ],
)
def test_a_bad_table_changes_nothing(w2v, content, message):
    vectors = train_log(attributes=ITEMS)
    if content is not None:
        Path("bad.csv").write_text(content)
    assert message in w2v("train --update --attributes bad.csv", status=1).stderr
    assert not vectors.has_newer_model()


def test_unrelated_items_and_inapplicable_options_are_rejected(w2v):
    with pytest.raises(w2vcli.W2VError, match="is in the vocabulary"):
        train_log(attributes=[{"shelf": "camping", "item": "camping1"}])
    with pytest.raises(w2vcli.UsageError, match="bootstrap"):
        train_log(attributes=ITEMS, bootstrap=10)
    train_log()
    assert "--epochs" in w2v("train --update --attributes new.csv --epochs 3", status=2).stderr
