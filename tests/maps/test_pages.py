import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests.inference.models import parse_output, save_vectors
from tests.maps.pages import get_legend_values, make_records, read_page_data, save_topic_model, write_records
from w2vcli.maps.legends import create_legend


def read_map():
    return read_page_data(Path("map.html").read_text())


@pytest.mark.parametrize("words_per_topic", [20, 180])  # each of the two projections
def test_a_map_has_true_neighbours_and_keeps_topics_apart(words_per_topic):
    words = save_topic_model(words_per_topic)[:-6]
    vectors = w2vcli.load()
    data = read_page_data(vectors.map(n=len(words)).html)
    assert data["texts"] == words
    for word, neighbours, cosines in zip(words[:30], data["neighbours"], data["cosines"], strict=False):
        expected = vectors.similar(word, among=words)
        assert [words[index] for index in neighbours] == [match.word for match in expected]
        assert cosines == pytest.approx([match.score for match in expected], abs=6e-4)
    positions = np.array([data["x"], data["y"]]).T
    nearest = np.linalg.norm(positions[:, None] - positions, axis=2).argsort(axis=1)[:, :5]
    assert (nearest % 3 == np.arange(len(words))[:, None] % 3).all()


def test_the_command_and_python_give_one_page_with_the_clusters_of_the_table(w2v):
    save_topic_model()
    result = w2v("map -o map.html -n 50 -k 4")
    assert "The page holds 50 of 60 words" in result.stderr
    assert Path("map.html").read_text() == w2vcli.load().map(n=50, k=4).html
    rows = parse_output(w2v("cluster -n 50 -k 4 --json"))
    data = read_map()
    assert dict(zip(data["texts"], get_legend_values(data), strict=True)) == {row["word"]: row["name"] for row in rows}


def test_records_are_sampled_from_the_whole_corpus_and_keep_their_clusters(w2v, small_batches):
    save_topic_model()
    records = [{"text": "unknown", "topic": "", "price": 0}, *make_records(200)]
    write_records([record | {"secret": "unlisted value"} for record in records])
    source = "--in records.jsonl --field text -n 40 -k 4"
    result = w2v(f"map -o map.html {source} --color-by topic --keep-columns price")
    assert "corpus text: 40 of 200 records, sampled at random, with 'price', 'topic'" in result.stderr
    assert "unlisted value" not in Path("map.html").read_text()
    data = read_map()
    indices = list(map(int, data["ids"]))
    assert 0 < min(indices) < 50 < 150 < max(indices)
    assert data["texts"] == [records[index]["text"] for index in indices]
    assert dict(data["fields"])["price"] == [str(records[index]["price"]) for index in indices]
    assert get_legend_values(data, 0) == [records[index]["topic"] for index in indices]
    w2v(f"cluster {source} -o clusters.csv")
    rows = list(csv.DictReader(Path("clusters.csv").read_text("utf-8-sig").splitlines()))
    assert get_legend_values(data) == [rows[index]["name"] for index in indices]


def test_labels_colour_words(w2v):
    save_topic_model()
    Path("labels.csv").write_text("科学0;学科\nmusic0;艺术\nmusic19;艺术\n", "gb18030")
    result = w2v("map -o map.html -n 9 --labels labels.csv --encoding gb18030")
    assert get_legend_values(read_map(), 0) == ["学科", "艺术", *["(none)"] * 7]
    assert "Labelled words not on the map: 1" in result.stderr
    with pytest.raises(w2vcli.W2VError, match="No labelled word is among the 9 most frequent"):
        w2vcli.load().map(n=9, labels={"music19": "art"})


def test_legends_divide_many_numbers_and_bound_many_categories():
    legend = create_legend("price", [*map(str, range(69, -1, -1)), ""])
    assert legend.names == [*(f"{start} to {start + 9}" for start in range(0, 70, 10)), "(none)"]
    assert legend.groups == [*(value // 10 for value in range(69, -1, -1)), 7]
    legend = create_legend("user", [f"user{index}" for index in [*range(150), 149]] + [""])
    assert [legend.names[legend.groups[index]] for index in (149, 148, -1)] == ["user149", "(other)", "(none)"]
    assert legend.groups[149] == 0


def test_a_log_has_a_map_of_items(w2v):
    purchases = Path(__file__).parents[2] / "examples/purchases.csv"
    w2v("train --field item --group-by user --order-by time --epochs 1 --threads 1", purchases)
    w2v("map -o map.html")
    assert read_map()["noun"] == "item"
    assert "rake" in read_map()["texts"]


@pytest.mark.parametrize("word_count", [1, 2, 5, 500])
def test_few_or_equal_vectors_give_a_map(word_count, recwarn):
    save_vectors([f"word{index}" for index in range(word_count)], np.ones((word_count, 4)))
    data = read_page_data(w2vcli.load().map().html)
    assert max(map(abs, data["x"] + data["y"])) <= 50_000
    assert len(data["neighbours"][0]) == min(10, word_count - 1)
    assert not recwarn.list


def test_only_an_earlier_map_is_replaced(w2v):
    save_vectors(["a", "b", "c"])
    Path("map.html").write_text(page := '<!doctype html><p>Made with <meta name="generator" content="w2v map">')
    assert "--force" in w2v("map -o map.html", status=1).stderr
    assert Path("map.html").read_text() == page
    w2v("map -o map.html --force")
    w2v("map -o map.html -n 2")
    assert read_map()["texts"] == ["a", "b"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("-o map.png", 2, "Use a name ending in .html"),
        ("-o map.html -n 50001", 2, "up to 50,000 points"),
        ("-o map.html -k 61", 2, "-k 61 exceeds the number of distinct vectors, 60"),
        ("-o map.html --color-by topic", 2, "--color-by applies to a corpus's records"),
        ("-o map.html --field text", 2, "--field applies to a corpus's records"),
        ("-o map.html --in records.jsonl --labels records.jsonl", 2, "Colour records with --color-by"),
        ("-o map.html --in records.jsonl --field text --color-by colour", 1, "colour"),
        ("-o map.html --in records.jsonl --field topic --known-only", 1, "No record has a word with a vector"),
    ],
)
def test_invalid_requests_write_nothing(w2v, arguments, status, message):
    save_topic_model()
    write_records(make_records(5))
    assert message in w2v(f"map {arguments}", status=status).stderr
    assert not list(Path().glob("*map*"))


def test_the_help_imports_no_library_of_maps():
    script = "import sys, w2vcli.cli.maps, w2vcli.api.vectors; print({'bokeh', 'openTSNE', 'sklearn'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
