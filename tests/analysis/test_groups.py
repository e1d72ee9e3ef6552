import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import w2vcli
from tests import planted
from w2vcli.analysis.groups.statistics import adjust_p_values

SWAPS = {"t0w0": "t1w0", "t1w0": "t0w0"}


@pytest.fixture
def vectors():
    """A model of `news.csv`, in which two words swap topics in 2024. The other columns are random."""
    rng = np.random.default_rng(0)
    with open("news.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["date", "two", "five", "body"])
        for record in planted.make_topic_records():
            year = rng.choice([2023, 2024])
            body = " ".join(SWAPS.get(word, word) if year == 2024 else word for word in record)
            writer.writerow([f"{year}-03-15", rng.integers(2), rng.integers(5), body])
    w2vcli.train("news.csv", field="body", dim=16, epochs=5, threads=1, quiet=True)
    return w2vcli.load()


def test_swapped_words_lead_and_random_groups_list_nothing(vectors, w2v):
    rows = json.loads(w2v("compare --in news.csv --field body --by date --period year --json").stdout)
    assert {row["word"] for row in rows[:2]} == set(SWAPS)
    assert list(rows[0]) == ["word", "score"]
    assert vectors.compare_groups("news.csv", "date", n=1, field="body")[0].score == pytest.approx(rows[0]["score"])
    for column in "two", "five":
        assert vectors.compare_groups("news.csv", column, field="body") == []


def test_word_is_described_and_drawn_by_group(vectors, w2v):
    result = w2v("compare --in news.csv --field body --by date --period month t0w0 --json -o word.png")
    (row,) = json.loads(result.stdout)
    assert [(use["group"], use["neighbours"][0][:2]) for use in row["groups"]] == [("2023-03", "t0"), ("2024-03", "t1")]
    lines = [line for line in Path("news.csv").read_text().splitlines() if "t0w0" in line]
    assert [use["records"] for use in row["groups"]] == [
        sum(f"{year}-" in line for line in lines) for year in (2023, 2024)
    ]
    assert Path("word.png").read_bytes().startswith(b"\x89PNG")


def test_result_does_not_depend_on_block_boundaries(vectors, request):
    expected = vectors.compare_groups("news.csv", "date", "t0w0", field="body", limit=300)
    request.getfixturevalue("small_batches")
    assert vectors.compare_groups("news.csv", "date", "t0w0", field="body", limit=300) == expected


def test_repeating_a_word_in_one_record_is_no_evidence(vectors):
    records = [
        {"group": index % 2, "text": " ".join(words)} for index, words in enumerate(planted.make_topic_records())
    ]
    records.append({"group": 1, "text": "t0w1 t5w1 t5w2 " * 2000})
    assert vectors.compare_groups(records, "group", field="text") == []


def test_invalid_requests_are_rejected(vectors, w2v):
    Path("plain.txt").write_text("t0w0 t0w1\n")
    for arguments, status, message in [
        ("", 2, "either a model"),
        ("--in news.csv --field body", 2, "--by COLUMN"),
        ("other --period year", 2, "either a model"),
        ("--in plain.txt --format text --by year", 2, "plain text, which has no columns"),
        ("--in news.csv --field body --by two --where two=1", 1, "at least 2 groups"),
        ("--in news.csv --field body --by two -o all.png", 2, "1 to 12 words"),
        ("--in news.csv --field body --by two unseen", 1, "unseen"),
    ]:
        assert message in w2v(f"compare {arguments}", status=status).stderr


def test_q_values_match_scipy():
    p_values = np.random.default_rng(0).random(50) ** 3
    q_values = adjust_p_values(np.append(np.nan, p_values))
    np.testing.assert_allclose(q_values, np.append(np.nan, stats.false_discovery_control(p_values)))
