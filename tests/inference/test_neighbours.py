"""Candidate filters, queries with vectors, and prediction in batches."""

import json
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests.inference.models import make_random_vectors, parse_output, save_vectors
from w2vcli.config.settings import Settings
from w2vcli.inference import queries
from w2vcli.model.model import History

WORDS = [str(row) for row in range(200)]
COUNTS = list(range(200, 0, -1))


@pytest.fixture
def table():
    return save_vectors(
        WORDS, output=make_random_vectors(200, 8, seed=1), counts=COUNTS, history=History("trained", Settings())
    )


def parse_words(result):
    return [match["word"] for match in parse_output(result)]


@pytest.mark.parametrize("line", ["similar 3", "predict 3 4", "predict --next 3 4"])
def test_filtering_candidates_keeps_their_order(w2v, table, line):
    all_results = parse_words(w2v(line, "-n", 200, "--json"))
    assert (
        parse_words(w2v(line, "--min-count", 150, "--json")) == [word for word in all_results if int(word) <= 50][:10]
    )
    Path("among.txt").write_text("\ufeff3\r\n7\r\n\r\n60\t9\r\nabsent\r\n7\r\n20")
    result = w2v(line, "--among", "among.txt", "--json")
    assert parse_words(result) == [word for word in all_results if word in ("3", "7", "60", "20")]
    assert "left out of --among: 1 ('absent')" in result.stderr
    assert "60" not in parse_words(w2v(line, "--among", "among.txt", "--min-count", 150, "--json"))
    assert "No word" in w2v(line, "--min-count", 201, status=1).stderr


def test_counts(w2v, table):
    vectors, matches = w2vcli.load(), parse_output(w2v("similar 3 --counts --json"))
    assert vectors.counts.tolist() == COUNTS
    assert [match["count"] for match in matches] == [200 - int(match["word"]) for match in matches]
    assert w2v("similar 3 --counts -n 1").stdout == "{word}\t{score:.4f}\t{count}\n".format(**matches[0])
    assert (vectors[["5", 3]] == table[[5, 3]]).all()
    assert vectors[[]].shape == (0, 8)
    save_vectors(WORDS, counts=[0] * 200)
    assert "no counts" in w2v("similar 3 --min-count 2", status=1).stderr


@pytest.mark.parametrize(
    "arguments", ["-o v.npy", "-o v.csv", "-o v.txt.gz", "--json -o v.json", "-o v.parquet", "-o v.jsonl", "-o v.tsv"]
)
def test_similar_reads_whatever_vector_writes(w2v, table, arguments):
    w2v(f"vector 3 {arguments}")
    assert parse_words(w2v("similar --json --from-vector", arguments.split()[-1])) == [
        "3",
        *parse_words(w2v("similar 3 -n 9 --json")),
    ]
    w2v(f"vector 3 4 {arguments}")
    assert w2v("similar -n 1 --from-vector", arguments.split()[-1]).stdout == "0\t3\t1.0000\n1\t4\t1.0000\n"


@pytest.mark.parametrize("text", ["0 3 4", "0,3,4\r\n", "0\t3\t4", "0\n3\n4\n", "[0, 3, 4]", "[0. 3.\n 4.]", "x 0 3 4"])
def test_a_vector_as_people_write_it(w2v, text):
    save_vectors(["a", "b"], [[1, 0, 0], [0, 1, 0]])
    assert w2v("similar --from-vector -", input=text).stdout == "b\t0.6000\na\t0.0000\n"


@pytest.mark.parametrize("text", ["", "1 2", "1 2 3 4", "x 1 2 3 4", "0 0 0", "1 nan 2", "1 2 1e99", "a b c", "{}"])
def test_a_bad_vector_is_rejected(w2v, text):
    save_vectors(["a", "b"], [[1, 0, 0], [0, 1, 0]])
    assert not w2v("similar --from-vector -", input=text, status=2).stdout


def test_python_takes_vectors_instead_of_words(table):
    vectors = w2vcli.load()
    assert dict(vectors.similar(table[3])) == pytest.approx(dict(vectors.similar(table[3].tolist())), abs=1e-6)
    mixed = dict(vectors.similar([table[3], "4"], table[5], n=200))
    assert {word: mixed[word] for word in WORDS[6:]} == pytest.approx(
        {word: score for word, score in vectors.similar([3, 4], 5, n=200) if int(word) > 5}, abs=1e-6
    )
    assert [answer[0].word for answer in vectors.query_many(table[:3], 1)] == WORDS[:3]


@pytest.mark.parametrize("n", [3, 500])
@pytest.mark.parametrize("max_all_pairs_values", [0, 2**25])
def test_all_neighbours_are_those_of_similar(table, monkeypatch, n, max_all_pairs_values):
    monkeypatch.setattr(queries, "_MAX_ALL_PAIRS_VALUES", max_all_pairs_values)
    monkeypatch.setattr(queries, "_MAX_BATCH_MATCHES", 70 * n)
    vectors = w2vcli.load()
    start_rows, rows, _ = zip(*queries.iter_all_neighbours(vectors._keyed_vectors, n), strict=True)
    assert start_rows == (0, 70, 140)
    assert np.concatenate(rows)[:, :3].tolist() == [
        [int(match.word) for match in vectors.similar(w, n=3)] for w in WORDS
    ]


@pytest.mark.parametrize("flags", [[], ["--next"]])
def test_query_predicts_in_batches(w2v, table, flags):
    lines = ["1 2 3", "absent", "7", "3 2 1"]
    answers = list(map(json.loads, w2v("query --predict --json", *flags, input="\n".join(lines)).stdout.splitlines()))
    assert "'absent' is not" in answers.pop(1)["error"]
    for answer in answers:
        expected = parse_output(w2v("predict --json", *flags, *answer["query"].split()))
        assert answer["results"] == [match | {"score": pytest.approx(match["score"], 1e-4)} for match in expected]


def test_next_follows_the_latest_items_and_returns_only_new_ones(w2v):
    categories = [[f"{category}{item}" for item in range(6)] for category in "abcd"]
    random = np.random.default_rng(0)
    corpus = [random.permutation(category)[:4].tolist() for category in categories * 400]
    w2vcli.train(corpus, arch="skipgram", dim=16, epochs=30, sample=0, spelling=False, threads=1, quiet=True)
    assert set(parse_words(w2v("predict --next a0 a1 b0 b1 -n 4 --json"))) == set(categories[1][2:])
    result = w2v("predict --next b0 b1 a0 new a1 -n 99 --json")
    assert set(parse_words(result)[:4]) == set(categories[0][2:])
    assert (len(parse_words(result)), "history: 1 ('new')" in result.stderr) == (20, True)
    assert sum(match["score"] for match in parse_output(result)) == pytest.approx(1)
    w2v("predict --next a0 new --known-only", status=1)
    assert w2vcli.load().predict(np.ravel(categories), next=True) == []
