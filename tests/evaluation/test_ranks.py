"""The ranks that `eval --next` counts, against complete rankings."""

from dataclasses import replace

import numpy as np
import pytest

import w2vcli
from w2vcli.evaluation import sequences
from w2vcli.inference.prediction import HISTORY_DECAY, Predictor
from w2vcli.transitions.counting import count_transitions
from w2vcli.transitions.histories import Histories


def make_records(count, item_count):
    random = np.random.default_rng(0)
    return [((random.zipf(1.3, 2 + index % 17) + index % 3) % item_count).tolist() for index in range(count)]


def list_all_cases(histories, item_count):
    """Return each of `histories` with each item outside it as a target."""
    pairs = [(history, item) for history in histories for item in range(item_count) if item not in history]
    return pairs, Histories.from_lists([history for history, _ in pairs]), np.int32([item for _, item in pairs])


@pytest.mark.parametrize("n", [1, 10, 500])
def test_baseline_ranks_are_those_of_a_full_sort(n):
    records = make_records(60, 120)
    ids = np.int32([item for record in records for item in [*record, -1]])
    transitions, counts = count_transitions(ids, 120), np.bincount(ids[ids >= 0], minlength=120)
    matrix, by_count = (transitions + transitions.T).toarray(), np.argsort(-counts, kind="stable").tolist()
    for history in [[], *records[:20]]:
        scores = np.zeros(120, np.float32)
        for age, item in enumerate(history[::-1][:12]):
            scores += np.float32(HISTORY_DECAY**age) * matrix[item]
        by_score = [item for item in np.argsort(scores, kind="stable")[::-1].tolist() if scores[item]]
        _, histories, targets = list_all_cases([history], 120)
        for ranks, ranking in [
            (sequences.rank_by_cooccurrence(transitions, histories, targets, n), by_score),
            (sequences.rank_by_popularity(counts, histories, targets, n), by_count),
        ]:
            top = [item for item in ranking if item not in history][:n]
            expected = [top.index(item) + 1 if item in top else n + 1 for item in targets]
            assert ranks.clip(max=n + 1).tolist() == expected


@pytest.mark.parametrize("has_transitions", [True, False])
def test_model_ranks_are_those_of_its_recommendations(has_transitions):
    log = [
        {"user": user, "time": time, "item": f"i{item}"}
        for user, record in enumerate(make_records(300, 200))
        for time, item in enumerate(record)
    ]
    w2vcli.train(log, field="item", group_by="user", order_by="time", dim=16, epochs=5, threads=1, quiet=True)
    keyed_vectors = w2vcli.load()._keyed_vectors
    assert keyed_vectors.stored.transitions
    if not has_transitions:
        keyed_vectors = replace(keyed_vectors, stored=replace(keyed_vectors.stored, transitions=None))
    scorer, item_count = Predictor(keyed_vectors).next_item_scorer, len(keyed_vectors.words)
    _, histories, targets = list_all_cases([[item_count - 1], *make_records(8, item_count)], item_count)
    for n in 1, 10, 500:
        is_target = scorer.rank_items(histories, n)[0] == targets[:, None]
        expected = np.where(is_target.any(axis=1), is_target.argmax(axis=1) + 1, n + 1)
        assert scorer.rank_targets(histories, targets, n).tolist() == expected.tolist()
