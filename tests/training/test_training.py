import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests import planted
from tests.training.runs import MODEL, read_model_files, read_weights
from w2vcli.config.settings import resolve_corpus_settings, resolve_settings
from w2vcli.engines.cpu import CpuEngine
from w2vcli.storage.directory import read_trained


@pytest.fixture
def corpus():
    return planted.write_topic_corpus(Path("corpus.txt"))


@pytest.fixture
def saved_files(w2v, corpus):
    w2v("train corpus.txt --epochs 5 --dim 16 --threads 1")
    return read_model_files()


@pytest.mark.parametrize("kind", planted.OBJECTIVES, ids=str)
@pytest.mark.parametrize("threads", [1, 2, 64])
def test_planted_topics_are_found(corpus, kind, threads):
    history = w2vcli.train(corpus, dim=24, threads=threads, **kind)
    assert planted.compute_topic_purity(MODEL) > 0.95
    assert history.loss[-1] < history.loss[0] < 1.05 * history.settings.untrained_loss


def test_the_three_commands_need_no_keras_and_no_numba(corpus):
    w2vcli.train(corpus, "warm", epochs=1)
    script = """
import sys
from w2vcli.cli import main
for line in "vocab corpus.txt", "train --arch cbow --neg 16", "similar t1w1":
    main(line.split(), standalone_mode=False)
assert not {"keras", "tensorflow", "numba"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.startswith("t1w")


def test_one_thread_and_one_seed_give_identical_files(corpus):
    for name, hash_seed, seed in ("a", "1", 7), ("b", "2", 7), ("c", "1", 8):
        command = f"-m w2vcli train corpus.txt -m {name} --threads 1 --seed {seed} --epochs 2".split()
        subprocess.run([sys.executable, *command], env=os.environ | {"PYTHONHASHSEED": hash_seed}, check=True)
    assert read_model_files(Path("a")) == read_model_files(Path("b"))
    assert not np.array_equal(read_weights("a"), read_weights("c"))


@pytest.mark.parametrize("kind", planted.OBJECTIVES, ids=str)
@pytest.mark.parametrize("text", ["a b", "a b c d e", "a b " * 5000], ids=len)
def test_tiny_vocabularies_and_corpora_train(kind, text):
    w2vcli.train([text], min_count=1, neg=20, **kind)
    weights = read_trained(MODEL)[1]
    assert weights.is_finite()
    assert weights.output.any(axis=1).all()


def test_words_at_the_end_of_a_very_long_line_are_trained():
    words = [word for record in planted.make_topic_records(20_000) for word in record]
    w2vcli.train([[*words, "last", "words"]], min_count=1, epochs=1, neg=1, noise_exponent=2, dim=8)
    model, weights = read_trained(MODEL)
    assert weights.output[[model.vocabulary.index["last"], model.vocabulary.index["words"]]].any(axis=1).all()


@pytest.mark.parametrize("rate", [5, 1000])
@pytest.mark.parametrize("arch", ["cbow", "skipgram"])
def test_a_rate_that_diverges_fails_and_keeps_the_weights(w2v, saved_files, arch, rate):
    assert "lower rate" in w2v(f"train --arch {arch} --lr {rate} --checkpoint-every 0.001", status=1).stderr
    assert read_model_files() == saved_files


@pytest.mark.parametrize(
    "options",
    [
        "--neg 0",
        "--threads -1",
        "--lr nan",
        "--lr 0",
        "--sample inf",
        "--dim 10000000",
        "--epochs 0",
        "--window 0",
        "--seed -1",
        "--arch glove",
        "--loss softmax --arch skipgram",
        "--tie",
        "--pooling sum",
        "--optimizer adam",
        "--batch-size 5",
        "--update --resume",
    ],
)
def test_a_bad_option_is_named_and_changes_nothing(w2v, corpus, options):
    assert options.split()[0] in w2v(f"train corpus.txt {options}", status=2).stderr
    assert os.listdir() == ["corpus.txt"]


@pytest.mark.parametrize(
    ("line", "hint"),
    [("train", "w2v vocab"), ("info", "w2v vocab"), ("train gone.txt", "gone.txt"), ("train --resume", "w2v train")],
)
def test_a_missing_input_is_named_and_changes_nothing(w2v, line, hint):
    assert hint in w2v(f"{line} -m new/model", status=1).stderr
    assert not Path("new").exists()


def test_python_callers_get_usage_errors(corpus):
    for options in {"dimension": 3}, {"dim": "3"}, {"dim": 2.5}, {"epochs": True}:
        with pytest.raises(w2vcli.UsageError, match=next(iter(options))):
            w2vcli.train(corpus, **options)


def test_a_failing_worker_ends_the_run(saved_files, monkeypatch):
    calls = []

    def fail(self, chunk, worker):
        calls.append(worker)
        raise RuntimeError("worker")

    monkeypatch.setattr(CpuEngine, "train", fail)
    with pytest.raises(RuntimeError, match="worker"):
        w2vcli.train(threads=4, epochs=1000)
    assert len(calls) <= 4
    assert read_model_files() == saved_files


def test_subsampling_every_token_is_an_error(w2v, corpus):
    assert "--sample" in w2v("train corpus.txt --sample 1e-20", status=1).stderr


def test_weights_too_large_for_memory_are_rejected_with_the_sizes(w2v, saved_files, monkeypatch):
    monkeypatch.setattr("w2vcli.distributed.launch.get_usable_memory", lambda: 10**6)
    assert "needs 2.3 MB of memory, and 1.0 MB is free" in w2v("train --dim 4096", status=1).stderr


def test_a_changed_corpus_needs_a_choice(w2v, saved_files, corpus):
    planted.write_topic_corpus(corpus, seed=1, topics=7)
    assert "changed" in w2v("train", status=1).stderr
    for line in "train corpus.txt", "train corpus.txt --min-count 2":
        assert "--update" in w2v(line, status=1).stderr
    assert read_model_files() == saved_files
    w2v("train corpus.txt --keep-vocab --epochs 1")
    assert read_model_files()["vocab.tsv"] == saved_files["vocab.tsv"]
    w2v("train corpus.txt --force --epochs 1")
    assert len(read_weights()) == 73


def test_a_cache_miss_asks_for_the_corpus(w2v, saved_files):
    w2v("cache --clear")
    assert "w2v train CORPUS" in w2v("train", status=1).stderr
    w2v("train corpus.txt --epochs 5 --dim 16 --threads 1")
    assert read_model_files() == saved_files


def test_update_adds_words_and_keeps_what_was_learnt(w2v, corpus):
    w2v("train corpus.txt --dim 16 --arch skipgram")
    before, words = read_weights(), read_trained(MODEL)[0].vocabulary.words
    Path("more.txt").write_text(
        "".join(line for line in planted.write_topic_corpus(Path("more.txt"), topics=7).open() if "t0w" not in line)
    )
    w2v("train more.txt --update")
    model, weights = read_trained(MODEL)
    assert model.vocabulary.words[: len(words)] == words
    assert sorted(model.vocabulary.words[len(words) :]) == [f"t6w{i}" for i in range(10)]
    absent = [row for row, word in enumerate(words) if word.startswith("t0w")]
    np.testing.assert_array_equal(weights.input[absent], before[absent])
    assert (model.history.origin, model.history.settings.arch) == ("updated", "skipgram")
    assert planted.compute_topic_purity(MODEL) > 0.95
    assert "--force" in w2v("train", status=1).stderr
    assert "--dim" in w2v("train more.txt --update --dim 8", status=2).stderr
    w2v("train --force --epochs 1")


@pytest.mark.parametrize("scale", [0.01, 1, 30])
def test_update_continues_from_imported_vectors(w2v, corpus, scale):
    w2v("train corpus.txt --dim 16 --threads 1 -m first")
    words = read_trained(Path("first"))[0].vocabulary.words
    rows = (" ".join([word, *map(str, scale * row)]) for word, row in zip(words, read_weights("first"), strict=True))
    Path("vectors.txt").write_text("\n".join(row for row in rows if not row.startswith("t0")))
    w2v("import vectors.txt")
    assert "--update" in w2v("train corpus.txt", status=1).stderr
    w2v("train corpus.txt --update")
    assert read_weights().shape == (63, 16)
    assert planted.compute_topic_purity(MODEL) > 0.9


def test_info_shows_the_model(w2v, saved_files):
    description = json.loads(w2v("info --json").stdout)
    assert (description["words"], description["dim"], description["corpus"]["tokens"]) == (63, 16, 18_000)
    assert len(description["training"]["loss"]) == 5
    assert "arch\tcbow\n" in w2v("info").stdout


def test_progress_shows_speed_time_left_and_loss(w2v, corpus, monkeypatch):
    monkeypatch.setattr("w2vcli.progress.PLAIN_LINE_SECONDS", 0)
    result = w2v("train corpus.txt")
    line = next(line for line in result.stderr.splitlines() if line.startswith("Training"))
    assert all(part in line for part in ("s left", "tokens/s", "loss"))
    assert result.stdout == w2v("train -q").output == ""


def test_a_small_update_barely_moves_a_large_model(corpus):
    w2vcli.train(planted.make_topic_records(20_000), dim=16, epochs=5)
    before = read_weights()
    w2vcli.train([["t0w1", "t1w1", "t2w1", "new"]] * 20, update=True, epochs=5)
    relative_changes = np.linalg.norm(read_weights()[:-1] - before, axis=1) / np.linalg.norm(before, axis=1)
    assert 0 < relative_changes.max() < 0.05


@pytest.mark.parametrize(
    ("tokens", "overrides", "rate"),
    [
        (2_000_000, {}, 0.06),
        (2_000_000, {"epochs": 5}, 0.096),
        (2_000_000, {"epochs": 5, "arch": "skipgram"}, 0.056),
        (2_000_000, {"epochs": 5, "neg": 32}, 0.06),
        (2_000_000, {"epochs": 5, "engine": "keras", "batch_size": 8192}, 0.06),
        (2_000_000, {"epochs": 5, "lr": 0.01}, 0.01),
        (17_000_000, {"epochs": 2}, 0.0745),
        (17_000_000, {"epochs": 5}, 0.06),
    ],
)
def test_a_new_run_with_few_epochs_has_a_higher_rate(tokens, overrides, rate):
    assert resolve_corpus_settings(overrides, tokens).lr == pytest.approx(rate, abs=1e-4)
    assert resolve_corpus_settings(overrides, tokens, is_update=True).lr == resolve_settings(overrides).lr
