import io
import json
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests.inference.models import parse_output, save_vectors
from w2vcli.model.model import History
from w2vcli.model.vector_math import l2_normalize

LINES = "Science, at last.\n\nnothing known\n我们学习科学。\n"
MEANS = [[2, 1], [0, 0], [0, 0], [0.5, 4]]


@pytest.fixture(autouse=True)
def model(workspace):
    rules = {"tokenizer": "jieba", "choice": "auto", "lower": True}
    save_vectors(["science", "last", "学习", "科学"], [[1, 0], [3, 2], [0, 3], [1, 5]], text=rules)


def test_vectors_of_words(w2v):
    assert w2v("vector Science 科学").stdout == "Science\t1.0 0.0\n科学\t1.0 5.0\n"
    assert parse_output(w2v("vector 科学 --json")) == [{"word": "科学", "vector": [1, 5]}]
    w2v("vector last 科学 -o out.npy")
    assert np.load("out.npy").tolist() == [[3, 2], [1, 5]]


def test_each_record_gets_the_mean_of_its_words(w2v):
    Path("text.txt").write_text(LINES, "utf-8")
    result = w2v("vector --weighting none --text text.txt")
    assert np.loadtxt(io.StringIO(result.stdout)).tolist() == MEANS
    assert "zero: 2 of 4" in result.stderr
    assert parse_output(w2v("vector --weighting none --text text.txt --text ./text.txt --json"))[:4] == MEANS
    w2v("vector --weighting none --text text.txt -o out.npy")
    w2v("vector --weighting none --text text.txt -o out.txt")
    assert np.load("out.npy").tolist() == np.loadtxt("out.txt").tolist() == MEANS
    assert w2vcli.load().text_vectors(LINES.splitlines(), weighting="none").tolist() == MEANS


def test_rows_stay_with_their_records_in_other_formats(w2v, monkeypatch):
    monkeypatch.setattr("w2vcli.inference.pooling._MAX_BATCH_VALUES", 4)
    Path("a.jsonl").write_text('{"body": "last"}\n{broken\n{"body": ["科学", "学习"]}\n', "utf-8")
    assert parse_output(w2v("vector --weighting none --text a.jsonl --field body --skip-bad --json")) == [
        [3, 2],
        [0, 0],
        [0.5, 4],
    ]


def test_a_failure_leaves_the_output_and_the_corpus_intact(w2v):
    Path("a.jsonl").write_text('{"text": "last"}\n{broken\n')
    Path("out.npy").write_text("old")
    w2v("vector --text a.jsonl -o out.npy", status=1)
    assert "the corpus itself" in w2v("vector --text a.jsonl --skip-bad -o ./a.jsonl", status=2).stderr
    assert (Path("out.npy").read_text(), Path("a.jsonl").read_text()[-8:]) == ("old", "{broken\n")


@pytest.mark.parametrize(
    "line", ["vector", "vector last --text a", "vector last --field a", "vector last --json -o a.npy"]
)
def test_conflicting_options_are_rejected(w2v, line):
    assert w2v(line, status=2).stderr.startswith("Error: ")


@pytest.mark.parametrize(
    ("counts", "frequencies"), [([990, 9, 1], [0.99, 0.009, 0.001]), ([0] * 3, [6 / 11, 3 / 11, 2 / 11])]
)
def test_common_words_weigh_less_by_count_or_else_by_rank(counts, frequencies):
    save_vectors(
        ["a", "b", "c"], np.diag([5, 1, 2]), counts=counts, history=History("trained" if any(counts) else "imported")
    )
    weights = 0.001 / (0.001 + np.array(frequencies)) * [2, 1, 1]
    np.testing.assert_allclose(w2vcli.load().text_vectors(["a b zzz a c"])[0], weights / weights.sum(), 1e-5)


@pytest.mark.parametrize("text", [None, {"tokenizer": "space", "choice": "auto", "lower": False}])
def test_a_text_does_not_depend_on_the_others(text):
    save_vectors(["学习", "科学", "我们", "u.s.", "art"], text=text)
    vectors, texts = w2vcli.load(quiet=True), ["学习科学", "u.s. art,", "我们 学习 科学", "", "art " * 90]
    alone = np.concatenate([vectors.text_vectors([text]) for text in texts])
    assert (alone[:2] == vectors.text_vectors([["学习", "科学"], ["u.s.", "art"]])).all()
    for others in ["我们学习科学，我们学习科学。"] * 50, ["art art"] * 500, ["Art, at last."] * 50:
        assert (vectors.text_vectors(others + texts)[-5:] == alone).all()


def test_a_record_longer_than_a_block(small_batches):
    Path("long.txt").write_text("last\n" + "science " * 300 + "last " * 100 + "\nscience\n")
    assert w2vcli.load().text_vectors("long.txt", weighting="none").tolist() == [[3, 2], [1.5, 0.5], [1, 0]]


def test_search_ranks_records_as_their_vectors_do(w2v, small_batches):
    random = np.random.default_rng(0)
    texts = [", ".join(random.choice(["Science", "last", "学习", "科学", "x"], size)) for size in [0, 1, 2, 3, 4] * 20]
    Path("a.jsonl").write_text("".join(json.dumps({"body": text}) + "\n" for text in texts))
    vectors = w2vcli.load(quiet=True)
    cosines = l2_normalize(vectors.text_vectors(texts)) @ l2_normalize(vectors.text_vectors(["学习 last"]))[0]
    all_hits = parse_output(w2v("search 学习 last --in a.jsonl --field body --all --json"))
    assert all_hits == [
        {"record": record, "score": pytest.approx(cosines[record], abs=1e-6), "text": text}
        for record, text in enumerate(texts)
    ]
    ranked = sorted((hit for hit in all_hits if hit["score"]), key=lambda hit: -hit["score"])
    for n in 7, 1000:
        assert parse_output(w2v("search '学习 last' --in a.jsonl --field body --json -n", n)) == ranked[:n]
    assert [hit._asdict() for hit in vectors.search(["学习", "last"], texts)] == ranked[:10]


def test_search_reads_a_pipe_and_keeps_each_record_to_a_line(w2v):
    result = w2v("search last zzz --in - --format jsonl", input='{"text": "x"}\n{"text": "Last\\n\\tx"}\n')
    assert result.stdout == "1\t1.0000\tLast\\n\\tx\n"
    assert "left out of the query: 1 ('zzz')" in result.stderr
    assert sorted(path.name for path in Path().rglob("*") if path.is_file() and "w2v-model" not in path.parts) == []
    assert "no words" in w2v("search '?!' --in -", input="last", status=2).stderr
    assert "-n" in w2v("search last --in - --all -n 3", input="last", status=2).stderr


def test_vectors_are_unchanged_when_the_token_caches_overflow(small_batches, monkeypatch):
    words = [f"w{letter}{other}" for letter in "abcdef" for other in "abcdef"]
    save_vectors(words)
    tokens = [*words, *map(str.upper, words), *(f"{word},{word}" for word in words), "unknown"]
    random, vectors = np.random.default_rng(0), w2vcli.load(quiet=True)
    texts = [" ".join(random.choice(tokens, 5)) for _ in range(200)]
    expected = [vectors.text_vectors([text])[0] for text in texts[::10]]
    Path("texts.txt").write_text("\n".join(texts))
    np.testing.assert_array_equal(vectors.text_vectors("texts.txt")[::10], expected)
    monkeypatch.setattr("w2vcli.inference.pooling._MAX_CACHED_VALUES", 100)
    monkeypatch.setattr("w2vcli.inference.token_refiner._MAX_CACHED_TOKENS", 10)
    np.testing.assert_array_equal(vectors.text_vectors("texts.txt")[::10], expected)


def test_markup_gives_no_word_for_a_model_of_segmented_text():
    save_vectors(["art", "br"], text={"tokenizer": "space", "choice": "auto", "lower": False, "version": 3})
    np.testing.assert_array_equal(*w2vcli.load().text_vectors(["art <br /> art", "art"]))
