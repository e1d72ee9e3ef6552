"""`align_to` rotates a model without changing its answers, and Python can reload it."""

import numpy as np
import pytest

import w2vcli
from tests import planted
from tests.training.test_attributes import COLUMNS, ITEMS, OPTIONS, make_log
from w2vcli.model.vector_math import l2_normalize


def compute_mean_cosine(first, second):
    return np.vecdot(l2_normalize(first.table), l2_normalize(second[first.words])).mean()


@pytest.mark.parametrize("is_text", [False, True])
def test_the_replaced_model_is_the_reference_and_no_answer_changes(is_text):
    corpus = list(planted.make_topic_records()) if is_text else make_log()
    options = OPTIONS | ({"spelling": True} if is_text else COLUMNS | {"attributes": ITEMS})
    w2vcli.train(corpus, **options)
    earlier = w2vcli.load(quiet=True)
    assert earlier.reload() is earlier
    w2vcli.train(corpus, "plain", seed=2, **options)
    w2vcli.train(corpus, seed=2, align_to="w2v-model", force=True, **options)
    assert earlier.has_newer_model()
    aligned, plain = earlier.reload(), w2vcli.load("plain", quiet=True)
    assert not aligned.has_newer_model()
    assert compute_mean_cosine(earlier, aligned) > 0.8 > compute_mean_cosine(earlier, plain) + 0.3
    words = [*plain.words[:20], plain.words[-1], *[plain.words[0] + "0"] * is_text]
    first, second = aligned.vector(words), plain.vector(words)
    assert np.allclose(first @ first.T, second @ second.T, atol=1e-2)
    scores = [[match.score for match in model.predict(words[:2], next=not is_text)] for model in (aligned, plain)]
    assert scores[0] == pytest.approx(scores[1], rel=1e-2)


def test_a_resumed_run_keeps_its_reference_and_attributes():
    def interrupt_run(metrics):
        raise RuntimeError

    options = OPTIONS | COLUMNS | {"attributes": ITEMS}
    w2vcli.train(make_log(), **options)
    w2vcli.train(make_log(), "expected", seed=2, align_to="w2v-model", **options)
    with pytest.raises(RuntimeError):
        w2vcli.train(make_log(), seed=2, align_to="w2v-model", force=True, callback=interrupt_run, **options)
    w2vcli.train(resume=True, quiet=True)
    assert np.array_equal(w2vcli.load().table, w2vcli.load("expected").table)


def test_an_unusable_reference_is_rejected_before_training():
    w2vcli.train(make_log(), **COLUMNS, **OPTIONS)
    for corpus, options, message in [
        (make_log(), COLUMNS | {"dim": 8}, "16 dimensions"),
        (make_log(), COLUMNS | {"align_to": "missing"}, "no model"),
        (planted.make_topic_records(), {}, "shares 0 words"),
    ]:
        with pytest.raises(w2vcli.W2VError, match=message):
            w2vcli.train(corpus, "new", **OPTIONS | {"align_to": "w2v-model"} | options)
