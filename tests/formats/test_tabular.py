import csv
import gzip
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import w2vcli
from tests.inference.models import save_vectors
from w2vcli.formats import tabular

WORDS = ["new york", "=1+1", "a\tb", "007", "科学", 'say "a,b"', *(f"w{row}" for row in range(30))]


def test_parquet_holds_exact_words_counts_and_vectors(w2v, monkeypatch):
    monkeypatch.setattr(tabular, "_ROW_GROUP_VALUES", 80)
    table = save_vectors(WORDS, counts=range(36, 0, -1))
    w2v("export vectors.parquet")
    expected = {"word": WORDS, "count": list(range(36, 0, -1)), "vector": table.tolist()}
    assert pq.read_table("vectors.parquet").to_pydict() == expected


def test_neighbours_are_those_of_similar_in_every_format(w2v):
    save_vectors(WORDS)
    words, neighbours, scores = zip(
        *((word, *match) for word in WORDS for match in w2vcli.load().similar(word, n=3)), strict=True
    )
    for name in "n.parquet", "n.csv", "n.txt.gz":
        w2v("export --format neighbours -n 3", name)
    columns = pq.read_table("n.parquet").to_pydict()
    assert columns == {"word": list(words), "neighbour": list(neighbours), "score": pytest.approx(scores, abs=1e-6)}
    with open("n.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["neighbour"] for row in rows] == [word.replace("=", "'=") for word in neighbours]
    assert np.allclose([float(row["score"]) for row in rows], scores, atol=1e-4)
    lines = gzip.decompress(Path("n.txt.gz").read_bytes()).decode().splitlines()
    expected = [[word.replace("\t", "\\t") for word in pair] for pair in zip(words, neighbours, strict=True)]
    assert [line.split("\t")[:2] for line in lines] == expected


@pytest.mark.parametrize(("words", "lines"), [(1, 0), (3, 6)])
def test_a_model_with_fewer_words_than_neighbours(w2v, words, lines):
    save_vectors(WORDS[:words])
    w2v("export n.tsv --format neighbours")
    assert Path("n.tsv").read_text().count("\n") == lines


def test_invalid_options_are_usage_errors(w2v):
    save_vectors(WORDS)
    assert "--format neighbours" in w2v("export v.txt -n 3", status=2).stderr
    assert "Name it v.parquet" in w2v("export v.parquet.gz", status=2).stderr
