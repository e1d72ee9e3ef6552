import json
import os
import shlex
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

import w2vcli
from tests.inference.models import W2V, make_random_vectors, parse_output, run_process, save_vectors
from tests.peers import GensimProxy
from w2vcli.config.settings import Settings
from w2vcli.inference.lookup import WordLookup
from w2vcli.model.model import History, Model
from w2vcli.model.vocabulary import Vocabulary

WORDS = [f"w{row}" for row in range(500)]


@pytest.fixture
def gensim_vectors():
    return GensimProxy(
        WORDS, save_vectors(WORDS, make_random_vectors(500, 24) * np.abs(make_random_vectors(500, 1, seed=1)))
    )


def assert_ranked(result, expected):
    assert [match["word"] for match in parse_output(result)] == [word for word, _ in expected]
    assert [match["score"] for match in parse_output(result)] == pytest.approx(
        [score for _, score in expected], abs=1e-5
    )


def test_similar_agrees_with_gensim(w2v, gensim_vectors):
    assert_ranked(w2v("similar w3 --json"), gensim_vectors.most_similar("w3"))
    expected = gensim_vectors.most_similar(["w3", "w4", "w4"], ["w9", "w8"], topn=40)
    assert_ranked(w2v("similar w3 w4 w4 --not w9 --not w8 -n 40 --json"), expected)


def test_analogy_agrees_with_gensim(w2v, gensim_vectors):
    assert_ranked(w2v("analogy w1 w2 w3 --json"), gensim_vectors.most_similar(["w2", "w3"], ["w1"]))
    assert_ranked(w2v("analogy w1 w2 w3 --method mul --json"), gensim_vectors.most_similar_cosmul(["w2", "w3"], ["w1"]))


def test_similarity_and_outlier_agree_with_gensim(w2v, gensim_vectors):
    assert parse_output(w2v("similarity w1 w2 --json"))["score"] == pytest.approx(
        gensim_vectors.similarity("w1", "w2"), abs=1e-6
    )
    assert w2v("similarity w1 w2").stdout == f"{gensim_vectors.similarity('w1', 'w2'):.4f}\n"
    for start in range(0, 60, 5):
        words = WORDS[start : start + 5]
        assert w2v("outlier", *words).stdout == gensim_vectors.doesnt_match(words) + "\n"
    assert parse_output(w2v("outlier --json", *words))["word"] == gensim_vectors.doesnt_match(words)
    assert "at least 3" in w2v("outlier w1 w2", status=2).stderr


def test_piped_answers_are_word_tab_score(w2v):
    save_vectors(["a", "科学", "c"], [[1, 0], [3, 4], [-1, 0]])
    assert w2v("similar a").stdout == "科学\t0.6000\nc\t-1.0000\n"


def test_another_table_can_be_chosen(w2v):
    output = make_random_vectors(500, 8, seed=2)
    table = save_vectors(WORDS, output=output)
    assert_ranked(w2v("similar w1 --vectors output --json"), GensimProxy(WORDS, output).most_similar("w1"))
    assert_ranked(w2v("similar w1 --vectors sum --json"), GensimProxy(WORDS, table + output).most_similar("w1"))


@pytest.mark.parametrize("line", ["predict w1", "similar w1 --vectors output", "similar w1 --vectors sum"])
def test_imported_vectors_have_no_output_table(w2v, line):
    save_vectors(WORDS)
    assert "needs an output table" in w2v(line, status=1).stderr


@pytest.mark.parametrize(("pooling", "hidden"), [("mean", 0.5), ("sum", 1.0)])
def test_predict_corrects_for_the_negative_distribution(w2v, pooling, hidden):
    history = History("trained", Settings(engine="keras", pooling=pooling, noise_exponent=0.5))
    output, bias = np.float32([[1], [2], [0.5], [0]]), np.float32([0, 0, 0.25, 0])
    save_vectors(list("abcd"), [[1], [0], [5], [5]], output=output, bias=bias, counts=[100, 4, 1, 0], history=history)
    weights = np.array([10 * np.exp(hidden), 2 * np.exp(2 * hidden), np.exp(0.5 * hidden + 0.25)])
    matches = parse_output(w2v("predict a b --json"))
    probabilities = np.array([match["score"] for match in matches])
    odds = probabilities / (1 - probabilities)
    assert [match["word"] for match in matches] == list("abc")
    assert probabilities.sum() == pytest.approx(1)
    assert odds / odds.sum() == pytest.approx(weights / weights.sum(), abs=1e-6)


@pytest.mark.parametrize("options", [{"loss": "softmax"}, {"loss": "sigmoid"}, {"arch": "skipgram"}])
def test_predict_recovers_the_frequencies_in_a_corpus(options):
    corpus = ([["x", "common"]] * 4 + [["x", "rare"]] + [[f"a{i}", f"b{i}"] for i in range(5)]) * 2000
    np.random.default_rng(0).shuffle(corpus)
    w2vcli.train(corpus, dim=16, sample=0, epochs=30, decay=0, threads=1, quiet=True, **options)
    probabilities = dict(w2vcli.load().predict("x"))
    assert (probabilities["common"], probabilities["rare"]) == pytest.approx((0.8, 0.2), abs=0.02)


@pytest.mark.parametrize(("other_word_count", "neg"), [(0, 16), (10, 16), (10, 2), (10, 64), (300, 16)])
def test_predict_after_softmax_is_unbiased(other_word_count, neg):
    corpus = ([["x", "a"]] * 7 + [["x", "b"]] * 2 + [["x", "c"]]) * 1000
    corpus += [[f"p{i % other_word_count}", f"q{i % other_word_count}"] for i in range(other_word_count and 10_000)]
    np.random.default_rng(0).shuffle(corpus)
    w2vcli.train(corpus, dim=16, sample=0, epochs=30, decay=0, threads=1, quiet=True, loss="softmax", neg=neg)
    vectors = w2vcli.load()
    matches = vectors.predict("x", n=3)
    assert dict(matches) == pytest.approx({"a": 0.7, "b": 0.2, "c": 0.1}, abs=0.02)
    assert vectors.predict("x", among=["c", "b"]) == matches[1:]


@pytest.mark.parametrize("line", ["similar zero", "similar a", "analogy a a a", "analogy zero zero zero --method mul"])
def test_a_zero_vector_and_a_large_n_give_every_other_word(w2v, line):
    save_vectors(["a", "zero", "b"], [[1, 0], [0, 0], [1, 1]])
    matches = parse_output(w2v(line, "-n", 10**12, "--json"))
    assert {match["word"] for match in matches} == {"a", "zero", "b"} - set(line.split())
    assert np.isfinite([match["score"] for match in matches]).all()
    assert w2v("similarity zero a").stdout == "0.0000\n"


def test_a_model_of_one_word_has_no_neighbours(w2v):
    save_vectors(["a"])
    assert parse_output(w2v("similar a --json")) == []


@pytest.mark.parametrize(
    ("word", "hint"),
    [
        ("sceince", "Close words: science."),
        ("PARIS", "Close words: Paris."),
        ("球", "Close words: 足球."),
        ("qqqq", "No known word is close"),
        ("paris" * 5000, "No known word is close"),
        ("Paris science", "`w2v similar Paris science`"),
    ],
    ids=lambda text: text[:12],
)
def test_an_unknown_word_gets_close_words(w2v, word, hint):
    save_vectors(["science", "Paris", "art", "足球"])
    result = w2v("similar --known-only", word, status=1)
    assert hint in result.stderr
    assert len(result.stderr) < 200
    assert not result.stdout


@given(st.lists(st.text("abБбé\t", min_size=1, max_size=8), min_size=2, max_size=40, unique_by=str.lower))
def test_close_words_are_those_that_a_full_search_finds(words):
    word, *known = [word.lower() if row % 2 else word.upper() for row, word in enumerate(words)]
    lookup = WordLookup(vocabulary := Vocabulary.from_words(known, [1] * len(known)), Model(vocabulary), "")
    distances = {other: OSA.distance(word.lower(), other.lower()) for other in known}
    expected = [other for other in known if distances[other] <= (len(word) >= 2) + (len(word) >= 5)]
    assert lookup.suggest_words(word) == sorted(expected, key=distances.get)[:5]


def test_a_chinese_compound_gets_a_command_that_works(w2v):
    save_vectors(["量", "子", "量子", "计算", "机", "计算机"], model_directory="my model")
    message = w2v("similar 量子计算机 --known-only -m 'my model'", status=1).stderr
    assert "量子 + 计算机" in message
    command = shlex.split(message.split("`")[1])
    assert len(w2v("", *command[1:]).stdout.splitlines()) == 4


def test_queries_are_normalized_as_the_corpus_was(w2v):
    save_vectors(["paris", "café", "x"], text={"tokenizer": "words", "choice": "auto", "lower": True})
    assert w2v("similarity PARIS CAFE\u0301").stdout == w2v("similarity paris café").stdout


def test_imported_words_are_found_in_either_unicode_form():
    table = save_vectors(["cafe\u0301", "naïve"])
    assert (np.stack([w2vcli.load()["café"], w2vcli.load()["nai\u0308ve"]]) == table).all()


def test_control_characters_are_escaped_in_output(w2v):
    words = ["\x1b[31mred", "two\nlines", "a\tb", "\x85\u2028\x9b", "back\\n", "$x$", "<script>", "月\u3000", "5%s"]
    save_vectors(["a", *words], [[1, row] for row in range(10)])
    escaped = [r"\x1b[31mred", r"two\nlines", r"a\tb", r"\x85\u2028\x9b", r"back\\n", *words[5:]]
    assert [line.split("\t")[0] for line in w2v("similar a").stdout.splitlines()] == escaped
    assert [line.split("\t")[1] for line in w2v("query", input="a").stdout.splitlines()] == escaped
    assert w2v("query -n 1", input="5%s").stdout.startswith("5%s\t月")
    result = w2v("similar a --json")
    assert [match["word"] for match in parse_output(result)] == words
    assert not set(result.stdout[:-1]) & set("\x1b\n\x85\x9b\u2028")
    assert "\x1b" not in w2v("similar \x1b[31mrex", status=1).stderr


@pytest.mark.parametrize(
    "environment",
    [{"LC_ALL": "C"}, {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, {"PYTHONIOENCODING": "gbk"}],
)
def test_queries_print_in_any_locale(environment):
    save_vectors(["科学", "🙂技术"], [[1, 0], [1, 0]])
    assert run_process("similar", "科学", **environment).stdout.decode() == "🙂技术\t1.0000\n"
    assert run_process("query", input="科学".encode(), **environment).stdout.decode() == "科学\t🙂技术\t1.0000\n"


@pytest.mark.parametrize("command", ["similar w1 -n 20000", "query -n 20000", "export /dev/stdout --format text"])
def test_a_closed_pipe_ends_quietly(command):
    save_vectors([f"w{row}" for row in range(20_000)])
    process = subprocess.run(f"echo w1 | {shlex.join(W2V)} {command} | head -1", shell=True, capture_output=True)
    assert process.stdout.count(b"\n") == 1
    assert not process.stderr


def test_similar_imports_nothing_heavy():
    save_vectors(WORDS)
    code = "import sys, w2vcli; w2vcli.load().similar('w1'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"keras", "tensorflow", "numba", "pyarrow", "matplotlib"} & set(modules)


def test_a_missing_model_has_a_hint(w2v):
    assert "w2v train" in w2v("similar a", status=1).stderr
    assert not os.listdir()


def test_python_has_the_same_answers(w2v):
    table, vectors = save_vectors(WORDS), w2vcli.load()
    assert [match._asdict() for match in vectors.similar("w1", negative="w2")] == json.loads(
        w2v("similar w1 --not w2 --json").stdout
    )
    assert (len(vectors), vectors.dim, list(vectors), "w1" in vectors, "x" in vectors) == (500, 8, WORDS, True, False)
    assert (vectors.table == table).all()
    with pytest.raises(KeyError, match="Close words: w1"):
        vectors["W1"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: w2vcli.load(vectors="both"),
        lambda: w2vcli.load().similar([]),
        lambda: w2vcli.load().similar("w1", n=0),
        lambda: w2vcli.load().similar([1.5]),
        lambda: w2vcli.load().similar(b"w1"),
        lambda: w2vcli.load().analogy("w1", "w2", "w3", method="times"),
    ],
)
def test_python_rejects_invalid_arguments(call):
    save_vectors(WORDS)
    with pytest.raises(w2vcli.UsageError):
        call()


def test_integers_stand_for_their_digits():
    table = save_vectors(["7", "8", "9", "10"])
    vectors = w2vcli.load()
    assert (7 in vectors, np.int64(8) in vectors, 6 in vectors) == (True, True, False)
    assert (vectors[7] == table[0]).all()
    assert vectors.similar(np.int32(7), 8) == vectors.similar(np.array([7]), ["8"]) == vectors.query("7 - 8")
    assert next(vectors.query_many([7])) == vectors.query(7) == vectors.similar("7")
    assert vectors.analogy(7, 8, 9)[0].word == "10"
