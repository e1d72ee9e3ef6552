"""An unknown word is resolved to a variant, a phrase or its parts before its subwords are used."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2vcli
from tests.inference.models import parse_output, save_vectors
from w2vcli.model.vector_math import l2_normalize

FIXTURES = Path(__file__).parents[1] / "fixtures"
OPTIONS = {"dim": 16, "epochs": 3, "min_count": 1, "threads": 1, "quiet": True}
WORDS = [
    "the",
    "paris",
    "iPhone",
    "NBA",
    "ＣＢＡ",
    "科学",
    "電腦",
    "straße",
    "istanbul",
    "c++",
    "u.s.",
    "apple",
    "Apple",
]
WORDS += ["new_york", "Los_Angeles", "san jose", "一带_一路", "卡拉_ok", "丝绸", "之路", "路", "king", "of", "france"]
VARIANTS = {"Paris": "paris", "ＰＡＲＩＳ": "paris", "iphone": "iPhone", "nba": "NBA", "cba": "ＣＢＡ", "科學": "科学"}
VARIANTS |= {"电脑": "電腦", "STRASSE": "straße", "İstanbul": "istanbul", "C++": "c++", "U.S.": "u.s."}
VARIANTS |= {"APPLE": "apple", "Ａpple": "Apple"}
PHRASES = {"new york": "new_york", "New  York": "new_york", "los angeles": "Los_Angeles", "San_Jose": "san jose"}
PHRASES |= {"一带一路": "一带_一路", "一帶一路": "一带_一路", "一带 一路": "一带_一路", "卡拉OK": "卡拉_ok"}


@pytest.fixture(scope="module")
def subword_model(tmp_path_factory):
    """A model of lower-case text that was trained without `lower`, with the phrase `new_york` and a stop word."""
    directory, random = tmp_path_factory.mktemp("resolver"), np.random.default_rng(0)
    topics = [["paris", "king", "of", "france"], ["aris", "maris", "polaris", "solaris"]]
    topics += [[stem + ending for ending in ("", "s", "ed", "ing", "er")] for stem in ("garden", "market")]
    corpus = [" ".join(random.choice(topic, 6)) for topic in topics * 200] + ["the new york"] * 100
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("W2V_CACHE", str(directory / "cache"))
        w2vcli.train(corpus, directory / "model", spelling=True, phrases=True, stopwords=["the"], **OPTIONS)
    return directory / "model"


@pytest.mark.parametrize(("word", "entry"), [*VARIANTS.items(), *PHRASES.items()])
def test_a_variant_or_phrase_answers_as_its_entry(w2v, word, entry):
    save_vectors(WORDS)
    result, vectors = w2v("similar", word), w2vcli.load(quiet=True)
    assert result.stdout == w2v("similar", entry).stdout
    assert f"{'variant' if word in VARIANTS else 'phrase'} '{entry}'." in result.stderr
    assert vectors.query(word) == vectors.query(entry)
    assert vectors.query(f"king - {word}") == vectors.query(f"king - {entry}")
    assert (vectors.vector(word) == vectors[entry]).all()
    assert (vectors.text_vectors([[word, "the"]]) == vectors.text_vectors([[entry, "the"]])).all()
    assert word not in vectors
    with pytest.raises(KeyError):
        vectors[word]
    w2v("similar --known-only", word, status=1)


def test_a_variant_precedes_subwords(w2v, subword_model):
    assert w2v("similar Paris -m", subword_model).stdout == w2v("similar paris -m", subword_model).stdout
    assert w2v("predict Paris -m", subword_model).stdout == w2v("predict paris -m", subword_model).stdout


@pytest.mark.parametrize("weighting", ["frequency", "none"])
@pytest.mark.parametrize("text", ["The King Of France", "The New York King", "KING of Paris, Gardenings."])
def test_a_text_in_another_case_has_the_same_vector(subword_model, text, weighting):
    vectors = w2vcli.load(subword_model, quiet=True)
    actual, expected = vectors.text_vectors([text, text.lower()], weighting=weighting)
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert vectors.search(text, ["maris", text.lower()], weighting=weighting)[0][:2] == (1, pytest.approx(1))


def test_search_logs_the_variants_in_its_query(w2v, subword_model):
    assert "variant 'paris'" in w2v("search Paris --in - -m", subword_model, input="king\n").stderr


@pytest.mark.parametrize("tokenizer", ["jieba", "space", None])
@pytest.mark.parametrize("word", ["一带一路", "一帶一路"])
def test_known_parts_answer_as_the_separate_words(w2v, tokenizer, word):
    rules = tokenizer and {"tokenizer": tokenizer, "choice": "auto", "lower": False}
    save_vectors(["路", "一", "带", "一带", "一路", "一条", "山路", "倡议"], text=rules)
    result, vectors = w2v("similar --json", word), w2vcli.load(quiet=True)
    expected = vectors.similar(["一带", "一路"])
    assert [tuple(match.values()) for match in parse_output(result)] == [
        (w, pytest.approx(s, abs=1e-6)) for w, s in expected
    ]
    assert "parts '一带' + '一路'." in result.stderr
    assert {"一带", "一路"}.isdisjoint(dict(vectors.analogy("山路", word, "路", method="mul")))
    np.testing.assert_allclose(*vectors.text_vectors([[word, "倡议"], ["一带", "一路", "倡议"]]), atol=1e-6)


@pytest.mark.parametrize("word", ["king qqqq", "kingof", "路路路路", "newyork", " ", "_"])
def test_a_word_is_not_split_without_evidence(w2v, word):
    save_vectors(WORDS)
    assert "is not in the vocabulary" in w2v("similar", word, status=1).stderr


def test_json_lists_every_unknown_word_with_its_step(w2v):
    save_vectors(WORDS)
    answer = json.loads(w2v("similarity Paris 'King of France' --json").stdout)
    assert answer["spelled"] == ["Paris", "King of France"]
    assert answer["resolved"] == {
        "Paris": {"step": "variant", "words": ["paris"]},
        "King of France": {"step": "parts", "words": ["king", "of", "france"]},
    }


def test_the_longest_stem_moves_a_subword_vector_toward_it(subword_model, monkeypatch):
    vectors = w2vcli.load(subword_model, quiet=True)
    assert vectors.resolve_word("Gardenings") == ("subwords", ["gardening"])
    assert vectors.resolve_word("remarketed") == ("subwords", ["marketed"])
    with_stem = vectors.similarity("gardenings", "gardening")
    monkeypatch.setattr("w2vcli.inference.resolver._MIN_STEM_BYTES", 100)
    assert vectors.similarity("gardenings", "gardening") < with_stem


def test_a_format_2_model_uses_no_stem():
    shutil.copytree(FIXTURES / "format-2", "w2v-model")
    assert w2vcli.load().resolve_word("科学研究所") == ("subwords", [])


@pytest.mark.parametrize("kind", ["events", "graph"])
@pytest.mark.parametrize("word", ["FARGO", "Ｆargo", "Fargo Heat", "green tea", "Fargo,"])
def test_an_id_is_never_resolved_to_another_id(w2v, kind, word):
    ids = ["Fargo", "Heat", "green_tea"]
    if kind == "graph":
        w2vcli.train([(ids[0], ids[1]), (ids[1], ids[2])], format="edges", **OPTIONS)
    else:
        events = [{"user": user, "item": item} for user in range(20) for item in ids]
        w2vcli.train(events, field="item", group_by="user", **OPTIONS)
    w2v("similar", word, status=1)
    assert not w2vcli.load(quiet=True).text_vectors([[word]]).any()


def test_imported_ids_are_not_resolved_to_other_ids(w2v):
    save_vectors(["aB1", "cD2", "eF3", "paris"])
    w2v("similar ab1", status=1)
    w2v("similar Paris")


@given(st.lists(st.text("aAＡß科學学_ \n\\İ,", max_size=5), min_size=1, max_size=6))
def test_a_word_resolves_alike_alone_and_in_a_batch(subword_model, words):
    if not Path("w2v-model").exists():
        save_vectors(["a", "SS", "科学", "a_a", "學_科", "\\n", "\n"])
    for model in "w2v-model", subword_model:
        resolver = w2vcli.load(model)._keyed_vectors.resolver
        vectors, resolutions = resolver.resolve_words([*words, "Gardenings"])
        for word, vector, resolution in zip(words, vectors, resolutions, strict=False):
            (alone,), (alone_resolution,) = w2vcli.load(model)._keyed_vectors.resolver.resolve_words([word])
            assert (alone.tolist(), alone_resolution) == (vector.tolist(), resolution)


def test_a_token_list_does_not_depend_on_other_lists():
    table = save_vectors(["new", "york", "new york"])
    for others in [], [["new", "york"]] * 9:
        assert (w2vcli.load().text_vectors([["new york"], *others], weighting="none")[0] == table[2]).all()


def test_a_plain_mean_of_imported_vectors_does_not_depend_on_other_texts():
    table = save_vectors(["学习", "科学", "art"])
    vectors = w2vcli.load(quiet=True)
    for others in [], ["我们学习科学，我们学习科学。"] * 50, ["art art"] * 500, ["Art, at last."] * 50:
        actual = vectors.text_vectors([*others, "学习科学", "art,"], weighting="none")[-2:]
        np.testing.assert_allclose(
            l2_normalize(actual), l2_normalize(np.array([table[:2].mean(axis=0), table[2]])), atol=1e-6
        )
