"""`eval --next` never scores an item that the model was trained on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2vcli
from w2vcli.evaluation import overlap

TRAINING = {"quiet": True, "threads": 1, "epochs": 10, "dim": 16, "min_count": 1}
UNORDERED = {"field": "item", "group_by": "user"}
ORDERED = UNORDERED | {"order_by": "time"}


def make_records(count=600, length=4, category_size=60, seed=0):
    """Return `count` records of `length` distinct items, each record from one of five categories."""
    random = np.random.default_rng(seed)
    return [
        [f"i{category_size * (index % 5) + item}" for item in random.choice(category_size, length, replace=False)]
        for index in range(count)
    ]


def make_log(records, first_user=0):
    """Return the records as events in random order."""
    events = [
        {"user": f"u{user}", "item": item, "time": time, "shop": f"s{(user * 7 + time) % 50}"}
        for user, record in enumerate(records, first_user)
        for time, item in enumerate(record)
    ]
    return [events[index] for index in np.random.default_rng(0).permutation(len(events))]


def evaluate(corpus, model="w2v-model", **options):
    return w2vcli.load(model, quiet=True).evaluate_next(corpus, **options)


def assert_rejected(corpus, message="knows the answers", **options):
    with pytest.raises(w2vcli.W2VError, match=message):
        evaluate(corpus, **options)


def downgrade_to_format_2():
    path = Path("w2v-model/model.json")
    manifest = json.loads(path.read_text()) | {"format": 2}
    for name in "layout", "group_keys_hash":
        manifest["corpus"].pop(name, None)
    path.write_text(json.dumps(manifest))


@pytest.mark.parametrize("is_format_2", [False, True])
@pytest.mark.parametrize("hold_out_last", [False, True])
def test_a_model_trained_in_another_order_is_rejected(hold_out_last, is_format_2):
    log = make_log(make_records())
    w2vcli.train(log, hold_out_last=hold_out_last, **UNORDERED, **TRAINING)
    if is_format_2:
        downgrade_to_format_2()
    assert_rejected(log, "knows the answers" if is_format_2 else "no `order_by`", **ORDERED)


@pytest.mark.parametrize("is_format_2", [False, True])
def test_trained_users_are_rejected_and_other_users_are_scored(is_format_2):
    records = make_records()
    w2vcli.train(make_log(records[:420]), **ORDERED, **TRAINING)
    if is_format_2:
        downgrade_to_format_2()
    assert_rejected(make_log(records), **ORDERED)
    assert_rejected(records)
    assert evaluate(make_log(records[420:], 420), **ORDERED).total == 180


@pytest.mark.parametrize("as_log", [False, True])
def test_a_few_short_trained_records_are_not_scored(as_log):
    records = make_records(1000)
    convert, options = (make_log, ORDERED) if as_log else (lambda records, first_user=0: records, {})
    w2vcli.train(convert(records[:500]), **options, **TRAINING)
    result, expected = (evaluate(convert(records[start:], start), **options) for start in (490, 500))
    assert (result.total, result.methods["model"]) == (500, expected.methods["model"])


def test_group_keys_distinguish_users_with_the_same_items():
    records = make_records(length=3, category_size=4)
    w2vcli.train(make_log(records), **ORDERED, **TRAINING)
    assert evaluate(make_log(records, first_user=600), **ORDERED).total == 600
    assert_rejected(make_log(records[:20]), **ORDERED)


def test_a_log_with_renumbered_users_is_rejected():
    records = make_records(length=6)
    w2vcli.train(make_log(records), **ORDERED, **TRAINING)
    assert_rejected(make_log(records, first_user=600), **ORDERED)


def test_another_grouping_is_rejected():
    log = make_log(make_records())
    w2vcli.train(log, field="item", group_by="shop", hold_out_last=True, **TRAINING)
    assert_rejected(log, "group_by='shop'", **ORDERED)


def test_group_keys_stay_aligned_when_records_become_empty(monkeypatch, small_batches):
    monkeypatch.setattr("w2vcli.readers.events.grouping.SORTED_ROWS", 50)
    records = [record[: 1 + index % 4] for index, record in enumerate(make_records())]
    w2vcli.train(make_log(records), hold_out_last=True, **ORDERED, **TRAINING)
    assert evaluate(make_log(records[:400]), **ORDERED).total == 300
    assert_rejected(make_log([record[:-1] for record in records]), "of 300 of 300 records", **ORDERED)


def test_a_copied_model_needs_the_cache_only_for_other_records(w2v):
    records = make_records()
    log, other_log = make_log(records[:420]), make_log(records[420:], 420)
    w2vcli.train(log, hold_out_last=True, **ORDERED, **TRAINING)
    shutil.copytree("w2v-model", "copy")
    assert evaluate(other_log, "copy", **ORDERED).total == 180
    w2v("cache --clear")
    assert evaluate(log, "copy", **ORDERED).total == 420
    assert_rejected(other_log, "not in the cache", model="copy", **ORDERED)
    w2vcli.build_vocab(log, "copy", hold_out_last=True, min_count=1, quiet=True, **ORDERED)
    assert evaluate(other_log, "copy", **ORDERED).total == 180


def test_logs_that_share_a_cache_entry_keep_their_own_group_keys():
    records = make_records()
    w2vcli.train(make_log(records, 1000), **ORDERED, **TRAINING)
    w2vcli.build_vocab(make_log(records, 2000), "other", min_count=1, quiet=True, **ORDERED)
    assert_rejected(make_log(records, 1000), **ORDERED)


def test_holding_out_every_item_names_the_option():
    with pytest.raises(w2vcli.W2VError, match=r"hold.out.last.* leaves no tokens"):
        w2vcli.train(make_log(make_records(length=1)), hold_out_last=True, **ORDERED, **TRAINING)


def test_info_shows_how_the_log_was_read(w2v):
    w2vcli.train(make_log(make_records()), gap=5, hold_out_last=True, **ORDERED, **TRAINING)
    expected = {"group_by": ["user"], "order_by": "time", "gap": "5", "hold_out_last": True}
    assert json.loads(w2v("info --json").stdout)["corpus"]["layout"] == expected
    assert "user" in w2v("info").stdout


def test_suffixes_are_found_across_chunks():
    random = np.random.default_rng(0)
    corpus = random.integers(-1, 3, 400).astype(np.int32)
    records = [random.integers(3, size=random.integers(2, 11)).tolist() for _ in range(300)]
    expected = [bytes(record[-8:]) in corpus.astype(np.uint8).tobytes() for record in records]
    assert overlap.find_suffixes(np.array_split(corpus, 90), records).tolist() == expected


@given(
    st.lists(st.lists(st.integers(0, 3), max_size=5), min_size=1, max_size=9),
    st.lists(st.lists(st.integers(0, 3), min_size=2, max_size=5), max_size=9),
    st.integers(1, 7),
)
def test_matches_equal_those_of_a_direct_search(trained, records, chunk_size):
    ids = np.array([item for record in trained for item in [*record, -1]], np.int32)
    chunks = np.split(ids, range(chunk_size, len(ids), chunk_size))
    multisets = [sorted(record) for record in trained if len(record) > 1]
    expected = [
        any(
            sorted(part) in multisets
            for index in range(len(record) - 1)
            for part in (record[index:], record[:index] + record[index + 1 :])
        )
        for record in records
    ]
    assert overlap.find_reordered_records(chunks, records).tolist() == expected
    groups, items = np.arange(len(records), dtype=np.uint64), np.array([record[-1] for record in records], np.int32)
    expected = [group < len(trained) and item in trained[group] for group, item in enumerate(items)]
    assert (
        overlap.find_group_items(chunks, np.arange(len(trained), dtype=np.uint64), groups, items).tolist() == expected
    )
