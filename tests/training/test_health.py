"""A run that learnt nothing or collapsed fails, and a healthy run succeeds on any corpus."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import w2vcli
from tests import planted
from tests.training.runs import MODEL, read_model_files
from w2vcli.config.settings import resolve_corpus_settings
from w2vcli.training.health import TrainingHealthError, check_vectors


@pytest.mark.parametrize("options", ["--sample 1e-7", "--neg 1024", "--lr 1e-7", "--sample 1e-6 --epochs 1"])
def test_extreme_settings_give_a_good_model_or_a_hint_that_does(w2v, options):
    planted.write_topic_corpus(Path("corpus.txt"))
    w2v("train corpus.txt --dim 16 --epochs 5")
    saved_files = read_model_files()
    try:
        w2vcli.train(dim=16, **{name: eval(value) for name, value in re.findall(r"--(\w+) (\S+)", options)})
    except TrainingHealthError as error:
        assert read_model_files() == saved_files
        w2v(f"train --dim 16 {options} " + " ".join(re.findall(r"--\w+ [\d.e-]*\d", error.hint.format_for_cli())))
    assert planted.compute_topic_purity(MODEL) > 0.9


def test_collapsed_vectors_are_rejected():
    rows = 1 + 0.001 * np.random.default_rng(0).normal(size=(100, 16)).astype(np.float32)
    corpus = SimpleNamespace(has_context=np.ones(100, bool), counts=np.full(100, 10**4), tokens=10**6)
    with pytest.raises(TrainingHealthError, match=r"collapsed.*neg=16"):
        check_vectors(rows, corpus.has_context, corpus, resolve_corpus_settings({"neg": 1024}, 10**6))


UNUSUAL_CORPORA = {
    "two words": [["a", "b"]],
    "one word": [["a"] * 50],
    "one sentence over and over": [list("abcdefgh")] * 500,
    "pairs": [[f"user{i % 40}", f"item{i % 7}"] for i in range(600)],
    "no structure": np.random.default_rng(0).integers(300, size=(2000, 6)).tolist(),
    "each word once": np.arange(12_000).reshape(-1, 6).tolist(),
    "one word is nearly all": [["x"] * 30 + [f"w{i % 20}"] for i in range(400)],
}


@pytest.mark.parametrize("arch", ["cbow", "skipgram"])
@pytest.mark.parametrize("name", UNUSUAL_CORPORA)
def test_no_small_or_unusual_corpus_is_rejected(name, arch):
    w2vcli.train(UNUSUAL_CORPORA[name], min_count=1, arch=arch, dim=16)
    assert np.isfinite(w2vcli.load().table).all()
