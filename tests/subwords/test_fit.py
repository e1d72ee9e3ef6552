import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2vcli
from tests.subwords.corpora import CYRILLIC, HAN, LATIN, make_records, make_topics
from w2vcli.config.settings import resolve_settings
from w2vcli.errors import Interrupted, W2VError
from w2vcli.model.vector_math import l2_normalize
from w2vcli.storage.directory import CorruptModelError, read_model
from w2vcli.subwords import fit, ngram_index, regression

TOPICS = make_topics()


def train(corpus, model_directory="m", **options):
    sizes = {} if options.get("update") else {"dim": 64, "min_count": 1}
    w2vcli.train(corpus, model_directory, **{"epochs": 6, "threads": 1, "quiet": True, **sizes, **options})
    return read_model(Path(model_directory))


def resume_fit(model_directory="m"):
    w2vcli.train(model=model_directory, resume=True, quiet=True)
    return read_model(Path(model_directory))


def find_nearest_word(model, word):
    vectors, is_known = model.subwords.compute_vectors([word])
    assert is_known.all()
    return model.vocabulary.get_word(int((l2_normalize(model.blend[:]) @ vectors[0]).argmax()))


def read_files(model_directory):
    return {path.name: path.read_bytes() for path in Path(model_directory).iterdir()}


@pytest.mark.parametrize("scripts", [[LATIN], [CYRILLIC], [HAN], [LATIN, CYRILLIC, HAN]], ids=["en", "ru", "zh", "all"])
def test_an_unseen_word_is_nearest_to_the_topic_of_its_stem(scripts):
    topics = [topic for letters in scripts for topic in make_topics(letters, 24 // len(scripts))]
    model = train(make_records([topic[1:] for topic in topics], 3000))
    assert model.history.settings.spelling is True
    assert np.mean([find_nearest_word(model, topic[0]) in topic for topic in topics]) > 0.9


def test_too_few_known_ngrams_give_no_vector():
    vectors, is_known = train(make_records(TOPICS)).subwords.compute_vectors(
        ["", "科学", "12345", "zzqxjv", "\ud800", TOPICS[0][0] * 500]
    )
    assert not is_known.any()
    assert not vectors.any()


def test_a_word_gets_the_same_vector_alone_and_among_others():
    subwords, words = train(make_records(TOPICS)).subwords, [topic[0] + "s" * n for n, topic in enumerate(TOPICS)]
    assert subwords.compute_vectors(words)[0].tolist() == [
        subwords.compute_vectors([word])[0][0].tolist() for word in words
    ]
    assert subwords.compute_vectors([])[0].shape == (0, 64)


IDS = {
    "random letters": make_topics(has_stems=False),
    "numbers given out by topic": [[f"item{topic}{n:02}" for n in range(16)] for topic in range(12)],
}


@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
def test_ids_get_no_spelling_unless_asked(ids):
    model = train(make_records(ids))
    assert (model.subwords, model.history.settings.spelling) == (None, False)
    assert model.blend is model.weights.input
    assert train(make_records(ids), "asked", spelling=True).subwords


def test_the_fit_leaves_the_trained_tables_as_they_were():
    without_subwords, with_subwords = train(make_records(TOPICS), "plain", spelling=False), train(make_records(TOPICS))
    assert without_subwords.subwords is None
    assert all(np.array_equal(a[:], b[:]) for a, b in zip(without_subwords.weights, with_subwords.weights, strict=True))


def test_the_files_do_not_depend_on_the_number_of_cores(monkeypatch):
    for cores in 1, 2:
        monkeypatch.setattr("w2vcli.parallel.count_usable_cores", lambda cores=cores: cores)
        monkeypatch.setattr(regression, "_WORDS_PER_CALL", 50 * cores)
        train(make_records(TOPICS), f"m{cores}")
    assert read_files("m1") == read_files("m2")


def test_untrained_rows_do_not_affect_the_fit():
    train(make_records(TOPICS))
    model = train(make_records(TOPICS[:8]), keep_vocab=True)
    is_trained = model.provenance.input_tokens[:] > 0
    assert is_trained.sum() == 8 * 16
    assert not model.blend[:][~is_trained].any()
    refitted = fit.fit_subwords(replace(model.select_trained_words(), subwords=None))
    assert np.array_equal(refitted.blend[:], model.select_trained_words().blend[:])


def test_an_update_keeps_the_choice_and_the_vectors_of_absent_words():
    before = train(make_records(TOPICS[:10]))
    after = train(make_records(TOPICS[8:], 400), update=True)
    is_same = (after.blend[:160] == before.blend[:]).all(axis=1)
    assert {before.vocabulary.get_word(row) for row in np.flatnonzero(is_same)} == set(np.ravel(TOPICS[:8]))
    assert find_nearest_word(after, TOPICS[11][0] + "s") in TOPICS[11]
    assert after.kept_blend is None
    assert train(make_records(TOPICS, 200), update=True, spelling=False).subwords is None
    assert train(make_records(TOPICS, 200), update=True).subwords is None


@pytest.mark.parametrize(("failure", "error"), [(KeyboardInterrupt, Interrupted), (MemoryError, W2VError)])
@pytest.mark.parametrize("update", [False, True])
def test_a_fit_that_stops_loses_no_training_and_can_be_finished(w2v, monkeypatch, failure, error, update):
    def fail(*_):
        raise failure

    if update:
        train(make_records(TOPICS[:10]))
        shutil.copytree("m", "whole")
    corpus = make_records(TOPICS[update * 8 :])
    uninterrupted = train(corpus, "whole", update=update)
    with monkeypatch.context() as patch, pytest.raises(error, match="resume"):  # noqa: PT012
        patch.setattr(fit, "fit_ngram_vectors", fail)
        train(corpus, update=update)
    assert np.array_equal(w2vcli.load("m").table, uninterrupted.weights.input[:])
    assert "--resume" in w2v("info -m m").stdout
    assert np.array_equal(resume_fit().blend[:], uninterrupted.blend[:])
    with pytest.raises(W2VError, match="no unfinished run"):
        resume_fit()


def test_corrupt_ngram_vectors_are_detected_on_read():
    train(make_records(TOPICS))
    with h5py.File("m/model.weights.h5", "r+") as store:
        store["w2v/spelling/rows"][:, 0] = 7
    with pytest.raises(CorruptModelError, match="spelling/rows has changed"):
        read_model(Path("m")).subwords.compute_vectors([TOPICS[0][0]])


def test_keras_loads_the_weights_and_its_own_file_has_no_spelling_until_it_is_fitted_again():
    from w2vcli import keras as wk

    inputs, batches = train(make_records(TOPICS)).weights.input[:].copy(), wk.Batches("m", dim=64)
    (model := batches.model()).load_weights("m/model.weights.h5")
    assert np.array_equal(model.get_tables().input, inputs)
    model.save_weights("m/model.weights.h5")
    assert read_model(Path("m")).subwords is None
    assert find_nearest_word(resume_fit(), TOPICS[3][0] + "s") in TOPICS[3]
    wk.save(model, batches, "as it is")
    assert np.array_equal(w2vcli.load("as it is").table, inputs)
    wk.save(model, wk.Batches("m", dim=64, spelling=True), "spelled")
    assert find_nearest_word(read_model(Path("spelled")), TOPICS[3][0] + "s") in TOPICS[3]


def test_the_classic_preset_has_no_spelling():
    assert resolve_settings({"preset": "classic"}).spelling is False
    assert resolve_settings({"preset": "classic", "spelling": True}).spelling is True


def test_the_same_vocabulary_built_again_keeps_the_spelling():
    blend = train(make_records(TOPICS)).blend[:].copy()
    w2vcli.build_vocab(make_records(TOPICS), "m", min_count=1, quiet=True)
    assert np.array_equal(w2vcli.load("m").table, blend)


@given(st.lists(st.text("ab<é科\U0001f389", max_size=7), min_size=1, max_size=12, unique=True))
def test_the_ngram_index_matches_a_naive_implementation(words):
    def list_ngrams(word):
        marked = f"<{word}>"
        return {*word} | {marked[start : start + n] for n in range(2, 6) for start in range(len(marked) - n + 1)}

    expected = (
        [row for row, word in enumerate(words) if ngram in list_ngrams(word)]
        for ngram in set().union(*map(list_ngrams, words))
    )
    index = ngram_index.build_ngram_index(words)
    rows = np.arange(len(words)).repeat(np.diff(index.starts))
    actual = [rows[index.ngram_ids == ngram].tolist() for ngram in range(len(index.hashes))]
    assert sorted(actual) == sorted(word_indices for word_indices in expected if len(word_indices) > 1)
    assert index.word_counts.tolist() == list(map(len, actual))


def test_the_sweeps_solve_the_ridge_regression(monkeypatch):
    monkeypatch.setattr(regression, "_SWEEP_COUNT", 300)
    index, rng = ngram_index.build_ngram_index(list(np.ravel(TOPICS[:3]))), np.random.default_rng(0)
    vectors, ngram_weights = rng.normal(size=(48, 5)).astype("f4"), rng.random(len(index.hashes), "f4")
    l2_penalties, design = 0.1 + rng.random(48, "f4"), np.zeros((48, len(ngram_weights)))
    design[np.arange(48).repeat(np.diff(index.starts)), index.ngram_ids] = 1
    design /= np.sqrt(index.ngram_counts)[:, None]
    expected = np.linalg.solve(
        design.T / l2_penalties @ design + np.diag(1 / ngram_weights), design.T / l2_penalties @ vectors
    )
    assert regression.fit_ngram_vectors(index, ngram_weights, vectors, l2_penalties) == pytest.approx(
        expected, abs=1e-4
    )
    assert vectors == pytest.approx(design @ expected, abs=1e-4)


def test_the_default_settings_tell_a_tiny_corpus_s_words_apart():
    animals = [f"the {animal} {act}" for animal in ("cat", "dog") for act in ("chased a mouse", "sat on a mat")]
    rulers = [f"the {ruler} {act}" for ruler in ("king", "queen") for act in ("rules a country", "lives in a castle")]
    w2vcli.train([line.split() for line in animals + rulers] * 10, "m", threads=1, quiet=True)
    cat, dog, king = l2_normalize(np.array([w2vcli.load("m")[word] for word in ("cat", "dog", "king")]))
    assert cat @ dog > cat @ king + 0.2


def test_example_corpus_neighbours_are_on_topic_and_rarely_share_characters():
    w2vcli.train(Path(__file__).parents[2] / "examples/corpus.txt", "m", threads=1, quiet=True)
    neighbours = {
        word: [neighbour for neighbour, _ in w2vcli.load("m").similar(word)]
        for word in ("科学", "医生", "国王", "比赛")
    }
    assert len({"物理", "化学", "数学", "理论", "技术", "知识", "科学家", "实验"} & set(neighbours["科学"])) >= 4
    assert sum(bool(set(word) & set(neighbour)) for word in neighbours for neighbour in neighbours[word]) < 20
