from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests.inference.models import make_random_vectors, parse_output, save_vectors

WORDS = [f"w{row}" for row in range(120)]
TOPICS = np.arange(120) % 3


@pytest.fixture
def embedding_matrix():
    return save_vectors(WORDS, make_random_vectors(3, 8)[TOPICS] + make_random_vectors(120, 8, seed=1))


def test_precision_is_the_fraction_of_neighbours_with_the_label(w2v, embedding_matrix):
    Path("words.csv").write_text("word,kind\n" + "".join(f"w{row},k{row % 3}\n" for row in range(120)))
    unit_vectors = embedding_matrix / np.linalg.norm(embedding_matrix, axis=1, keepdims=True)
    nearest = np.argsort(-unit_vectors @ unit_vectors.T, axis=1)[:, 1:6]
    [result] = parse_output(w2v("eval words.csv --field word --labels kind -n 5 --json"))
    assert result["score"] == pytest.approx((TOPICS[nearest] == TOPICS[:, None]).mean())
    assert (result["kind"], result["covered"], result["total"]) == ("labels", 120, 120)
    assert result["methods"]["model"]["accuracy"] > 0.7 > result["methods"]["commonest label"]["accuracy"]
    assert result["methods"]["commonest label"]["precision"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(("header", "line"), [("", "{} {}\n"), ("node,label\r\n", "{},{}\r\n"), ("", "{}\t{}\n")])
def test_plain_lines_of_a_word_and_its_labels(w2v, embedding_matrix, header, line):
    Path("nodes.txt").write_text(header + "".join(map(line.format, WORDS, TOPICS, strict=True)))
    records = [{"text": word, "label": int(topic)} for word, topic in zip(WORDS, TOPICS, strict=True)]
    expected = w2vcli.load().evaluate_labels(records, "label").methods
    assert parse_output(w2v("eval nodes.txt --labels 2 --json"))[0]["methods"] == expected


def test_several_labels_on_one_line_or_on_several(w2v):
    save_vectors(WORDS, np.stack([TOPICS == 0, TOPICS == 1, TOPICS == 2, np.arange(120) % 2], axis=1))
    labels = [[f"k{row % 3}", *["odd"] * (row % 2)] for row in range(120)]
    Path("wide.txt").write_text("".join(f"w{row} {' '.join(labels[row])}\n" for row in range(120)))
    Path("long.txt").write_text("".join(f"w{row} {label}\n" for row in range(120) for label in labels[row]))
    wide, long = (parse_output(w2v("eval --labels 2 --json", name))[0] for name in ("wide.txt", "long.txt"))
    assert wide["methods"] == long["methods"]
    assert wide["methods"]["model"] == {"precision": 1, "accuracy": 1}


def test_baselines_outscore_uninformative_vectors(w2v):
    save_vectors(WORDS, np.ones((120, 4)))
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(WORDS[row % 3 : 30 : 3], 6)) for row in range(300)]
    Path("texts.tsv").write_text("text\tlabel\n" + "".join(f"{text}\t{row % 3}\n" for row, text in enumerate(texts)))
    rows = [line.split("\t") for line in w2v("eval texts.tsv --labels label").stdout.splitlines()]
    accuracy = {method: float(value) for method, _, value in rows}
    assert list(accuracy) == ["model", "TF-IDF of words", "TF-IDF of characters", "commonest label"]
    assert accuracy["TF-IDF of words"] == 1 > 0.5 > accuracy["model"]


def test_duplicates_are_merged_and_unknown_texts_are_counted(embedding_matrix):
    random = np.random.default_rng(0)
    records = [{"text": word, "label": str(random.integers(3))} for word in [*WORDS, "qq", "zz"]]
    result = w2vcli.load().evaluate_labels([*records * 20, {"text": "w1 w2", "label": ""}], "label")
    assert (result.covered, result.total, result.score < 0.45) == (120, 122, True)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("t.csv --labels id", 1, "120 labels for 120"),
        ("t.csv --labels same", 1, "1 labels"),
        ("t.csv --labels nope", 1, "nope"),
        ("t.csv --labels kind --field id", 1, "--field"),
        ("t.txt --labels kind", 2, "--labels 2"),
        ("t.csv --labels kind --next", 2, "only one of them"),
        ("t.csv --labels kind --top 5", 2, "only to test sets"),
        ("t.csv --field text", 2, "--labels or --next"),
    ],
)
def test_invalid_evaluations_are_rejected(w2v, embedding_matrix, line, status, message):
    Path("t.csv").write_text("id,text,kind,same\n" + "".join(f"{row},w{row},{row % 3},x\n" for row in range(120)))
    Path("t.txt").write_text("w1 a\n")
    assert message in w2v(f"eval {line}", status=status).stderr
