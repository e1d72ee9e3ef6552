from collections import Counter
from itertools import pairwise
from string import ascii_lowercase

import numpy as np
import pytest

import w2vcli
from tests.corpus.helpers import read, read_cached_corpus, read_records, write_file
from w2vcli import UsageError, W2VError

EDGES = [("1", "2"), ("2", "007"), ("007", "1"), ("007", "4")]
NAMED = [("New York", "Oslo"), ("Oslo", "Lima, Peru"), ("Lima, Peru", "北京")]


def read_walks(corpus, **options):
    return read_records(corpus, **{"format": "edges", "walks": 3, "walk_length": 6, **options})


def format_edges(pattern, rows=EDGES):
    return "".join(pattern.format(*row) + "\n" for row in rows)


def test_walks_follow_edges_and_start_from_every_node():
    result = read_walks(EDGES)
    assert Counter(walk[0] for walk in result) == dict.fromkeys(["1", "2", "007", "4"], 3)
    assert set(map(len, result)) == {6}
    assert {frozenset(step) for walk in result for step in pairwise(walk)} == set(map(frozenset, EDGES))


@pytest.mark.parametrize(
    "content",
    [
        format_edges("{} {}"),
        format_edges("  {}   {} ").strip(),
        format_edges("{} {}", EDGES[:2]) + format_edges("{}\t{}", EDGES[2:]),
        format_edges("{} {}", EDGES[::-1]) + format_edges("{1} {0}", EDGES[:2]),
        "# Nodes: 4\n% sym\n\n" + format_edges("{}\t{}") + "# the end",
        format_edges("{} {} # a note"),
        format_edges("{} {} {{}}"),
        "%%MatrixMarket matrix coordinate pattern symmetric\n4 4 4\n" + format_edges("{} {}"),
        "\ufeffSource,Target\r\n" + format_edges("{}, {}\r") + ",\r\n",
        "sep=;\nOur graph of papers;;\n\nvon;nach;\n" + format_edges("{};{};"),
        '"a"|"b"\n' + format_edges('"{}"|"{}"'),
        ",u,v\n" + format_edges("{0},{1},{2}", [(number, *edge) for number, edge in enumerate(EDGES)]),
        "from,,to\n" + format_edges("{},,{}"),
        "u,,v\n" + format_edges("{},,{}"),
        ("from to\n" + format_edges("{} {}")) * 2,
    ],
)
def test_every_way_to_write_the_edges_gives_the_same_walks(content):
    assert read_walks(write_file("a.csv", content)) == read_walks(EDGES)


@pytest.mark.parametrize("header", ["", "source{0}target\n", "city1{0}city2\n", "起点{0}终点\n"])
def test_names_may_hold_spaces_and_separators(header):
    assert read_walks(write_file("a.txt", header.format("\t") + format_edges("{}\t{}", NAMED))) == read_walks(NAMED)
    assert read_walks(write_file("a.txt", header.format(",") + format_edges('"{}","{}"', NAMED))) == read_walks(NAMED)


@pytest.mark.parametrize("first", [("node1", "node2"), ("from", "here"), ("#tag", "#other"), ("alice", "bob")])
def test_a_first_edge_is_no_header_or_comment(first):
    rows = [first, ("node3", "node4"), ("here", "#x"), ("parent", "child"), ("node5", "node6")]
    assert read_walks(write_file("a.txt", format_edges("{} {}", rows))) == read_walks(rows)


def test_files_and_batches_make_one_graph(small_batches):
    ring = [(f"n{number}", f"N{(number + 1) % 90}") for number in range(90)]
    write_file("parts/a.txt", "# a comment\n" * 20 + format_edges("{} {}", ring[:50]))
    write_file("parts/b.txt", format_edges("{},{}", ring[50:]))
    assert read_walks("parts", lower=True) == read_walks([(a, b.lower()) for a, b in ring])
    assert read_walks("parts", limit=60) == read_walks(ring[:60])


@pytest.mark.parametrize(
    ("content", "weights", "message"),
    [
        (
            "a,b,when\n1,2,1999\n2,3,2001\n",
            False,
            r"line 2, has a third column \(when\), which holds '1999'.*weights=True",
        ),
        ("1 2\n# note\n3\n", False, "line 3, does not have two nodes"),
        ("1 2\n2 3\n", True, "line 1, has no weight"),
        ("1 2 1\n2 3 -1\n", True, "line 2, has the weight '-1'"),
        ("1 2 1\n2 3 NaN\n3 4 x\n", True, "line 2, has the weight 'NaN'"),
        ("1 2 1\n2 3 1\n3 1 2 4\n", True, "line 3, has another column"),
        ("source,target\n", False, "no edges"),
        ("1;2;0,5\n2;3;1.200\n", True, "line 2, has the weight '1.200'"),
        ("# nothing\n", False, "no edges"),
    ],
)
def test_a_bad_line_is_named(content, weights, message):
    with pytest.raises(W2VError, match=message):
        read_walks(write_file("a.txt", content), weights=weights)


def test_a_header_that_may_be_an_edge_requires_the_header_option(w2v):
    write_file("a.csv", "Actor,Film\n" + format_edges("{},{}", pairwise(ascii_lowercase)))
    assert "Actor to Film, meets no other" in w2v("vocab a.csv --format edges", status=1).stderr
    assert read_walks("a.csv", header=True) == read_walks(list(pairwise(ascii_lowercase)))
    edges = [("Actor", "Film"), *pairwise(ascii_lowercase)]
    assert read_walks("a.csv", header=False) == read_walks(edges)


def test_an_isolated_first_edge_among_many_is_an_edge(w2v):
    write_file("a.csv", format_edges("{},{}", [(letter, letter.upper()) for letter in ascii_lowercase]))
    assert "Assumed that a to A is an edge" in w2v("vocab a.csv --format edges").stderr


def test_bad_lines_can_be_skipped():
    assert read_walks(write_file("a.txt", format_edges("{} {}") + "5\n6 7 8\n"), skip_bad=True) == read_walks(EDGES)


def test_weights_in_any_form():
    rows = [(*edge, weight) for edge, weight in zip(EDGES, [0.5, 2.0, 1.0, 8.0], strict=True)]
    for content in (
        format_edges("{} {} {}", rows),
        format_edges("{} {} {{'weight': {}}}", rows),
        format_edges("{};{};{}", rows).replace(".", ","),
        "Target,Type,Source,Weight\n" + format_edges("{1},Directed,{0},{2}", rows),
        format_edges("{} {} {}", [*rows[:3], (*EDGES[3], 3), (*EDGES[3], 5)]),
    ):
        assert read_walks(write_file("a.txt", content), weights=True, directed=True) == read_walks(
            rows, weights=True, directed=True
        )


@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (1000, 1000), (0.001, 1)])
@pytest.mark.parametrize("weighted", [False, True])
def test_steps_have_node2vec_probabilities(p, q, weighted):
    weights = {"ab": 1, "bc": 2, "ac": 3, "bd": 0.5, "be": 4, "de": 1}
    rows = [(*edge, weight)[: 2 + weighted] for edge, weight in weights.items()]
    weight = {pair: value if weighted else 1 for edge, value in weights.items() for pair in (edge, edge[::-1])}
    text = " ".join(map("".join, read_walks(rows, weights=weighted, p=p, q=q, walks=40, walk_length=400)))
    triples = Counter(text[index : index + 3] for index in range(len(text)))
    for before, node in weight:
        bias = {value: 1 / p if value == before else 1 if before + value in weight else 1 / q for value in "abcde"}
        probabilities = np.array([weight.get(node + value, 0) * bias[value] for value in "abcde"])
        seen = np.array([triples[before + node + value] for value in "abcde"])
        expected = seen.sum() * probabilities / probabilities.sum()
        assert (abs(seen - expected) <= 4 * np.sqrt(expected) + (expected > 0)).all()


def test_every_node_with_an_edge_gets_a_vector():
    rows = [*(("hub", f"leaf{number}", 1) for number in range(300)), ("hub", "far", 0), ("loop", "loop", 1)]
    result = read_walks(rows, directed=True, weights=True, walks=1)
    assert {step for walk in result for step in pairwise(walk)} == {row[:2] for row in rows}
    w2vcli.train(rows, "model", format="edges", directed=True, weights=True, dim=8, quiet=True)
    assert len(w2vcli.load("model")) == 303


def test_a_graph_has_its_own_defaults_and_its_communities_are_found(w2v):
    random = np.random.default_rng(0)
    rows = [random.integers(30, size=2) + 30 * (number % 3) for number in range(400)] + [(0, 30), (30, 60)]
    w2v("vocab --format edges", write_file("a.txt", format_edges("{} {}", rows)))
    settings = w2vcli.train(dim=16, quiet=True).settings
    assert (settings.arch, settings.spelling) == ("skipgram", False)
    vectors = w2vcli.load()
    assert all(int(match.word) // 30 == node // 30 for node in range(90) for match in vectors.similar(str(node), n=3))
    before = read_cached_corpus()
    write_file("a.txt", format_edges("{},{}", rows))
    assert read_cached_corpus() == before


def test_a_title_and_a_header_above_a_single_edge_are_not_edges():
    walks = read_walks(write_file("a.txt", "My report\nsource target\nd116ddbf 1d03f05e\n"))
    assert {node for walk in walks for node in walk} == {"d116ddbf", "1d03f05e"}


def test_options_that_cannot_apply_are_refused():
    with pytest.raises(UsageError, match="`walks` is for a graph"):
        read(["a b"], walks=3)
    with pytest.raises(UsageError, match="`phrases` has no meaning for a graph"):
        read_walks(EDGES, phrases=True)
