from itertools import product
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests.inference.models import make_random_vectors, parse_output, save_vectors
from tests.peers import GensimProxy


@pytest.fixture
def gensim_vectors():
    """Words on a noisy grid, so that some analogies hold; many have an upper-case variant."""
    words = [f"w{row}x{column}" for row in range(20) for column in range(10)]
    vectors = (make_random_vectors(20, 1, 16) + make_random_vectors(1, 10, 16, seed=1)).reshape(200, 16)
    words, vectors = words + [word.upper() for word in words[::3]], np.vstack([vectors, vectors[::3]])
    order = np.random.default_rng(0).permutation(len(words))
    words = [words[row] for row in order]
    return GensimProxy(words, save_vectors(words, vectors[order] + 0.5 * make_random_vectors(len(words), 16, seed=2)))


@pytest.mark.parametrize("top", [300_000, 200])
def test_analogies_agree_with_gensim(w2v, gensim_vectors, top):
    random, lines = np.random.default_rng(0), []
    for section in "first", "second":
        lines.append(f": {section}")
        for _ in range(300):
            (r, s), (c, d) = random.choice(21, 2, replace=False), random.choice(10, 2, replace=False)
            lines.append(f"W{r}x{c} w{r}x{d} w{s}x{c} w{s}X{d}")
    Path("test").write_text("\n".join(lines))
    score, sections = gensim_vectors.evaluate_word_analogies("test", restrict_vocab=top)
    [result] = parse_output(w2v("eval test --json --top", top))
    assert 0.1 < score < 0.9
    assert (result["file"], result["score"], result["total"]) == ("test", score, 600)
    for section, expected in zip([*result["sections"], result], sections, strict=True):
        covered = len(expected["correct"]) + len(expected["incorrect"])
        assert (section["score"], section["covered"]) == (len(expected["correct"]) / covered, covered)


def test_word_pairs_agree_with_gensim(w2v, gensim_vectors):
    rows = np.random.default_rng(0).integers(0, [22, 5, 20, 5, 6], (200, 5))
    Path("test").write_text("".join(f"W{a}x{b}\tw{c}x{d + 5}\t{score}\n" for a, b, c, d, score in rows))
    _, (rho, _), unknown_percent = gensim_vectors.evaluate_word_pairs("test")
    [result] = parse_output(w2v("eval test --json"))
    assert result["score"] == pytest.approx(rho)
    assert (result["covered"], result["total"]) == (round(200 - 2 * unknown_percent), 200)


def test_coverage_is_reported_with_every_score(w2v):
    save_vectors(list("abcd"))
    Path("analogies").write_text(": known\na b c d\n: unknown\nw x y z\n")
    Path("pairs").write_text("x y 1\ny z 2\n")
    lines = ["analogies\t1.0000\t1\t2", "  known\t1.0000\t1\t1", "  unknown\tn/a\t0\t1", "pairs\tn/a\t0\t2"]
    assert w2v("eval analogies pairs").stdout.splitlines() == lines
    Path("analogies").write_text("w x y z\n")
    assert w2vcli.load().evaluate("analogies").score is None


@pytest.fixture
def meal_vectors():
    save_vectors(
        ["tea", "lunch", "dinner", "piano", "harp", "supper"], [[9, 1], [9, 0], [8, 1], [0, 9], [1, 9], [9, 2]]
    )


@pytest.mark.parametrize(
    "text",
    [
        ",category,outliers,words\n0,food,\"['piano', 'harp', 'x', '']\",\"['tea', 'lunch']\"\n"
        "1,music,['piano'],\"['harp', 'tea']\"\n",
        "word1 word2 word3 outlier\ntea lunch dinner piano\nlunch tea dinner harp\ntea piano harp piano\nw x y z\n",
        "tea piano lunch piano\nharp lunch tea harp\nharp piano tea piano\nx y z x\n",
    ],
)
def test_outliers_get_their_own_score(w2v, meal_vectors, text):
    Path("test").write_text(text.replace("tea piano harp piano", "tea harp piano lunch"))
    [result] = parse_output(w2v("eval test --json"))
    assert (result["kind"], result["score"], result["covered"], result["total"]) == ("outliers", 2 / 3, 3, 4)


def test_headerless_outliers_are_not_scored_as_analogies(w2v, meal_vectors):
    rows = "tea lunch dinner piano\nlunch tea dinner harp\ndinner tea lunch harp\n"
    Path("test").write_text(rows)
    _, header, _, heading, _ = w2v("eval test", status=1).stderr.split("`")
    for line, score in (header, 1), (heading, 0):
        Path("test").write_text(f"{line}\n{rows}")
        assert parse_output(w2v("eval test --json"))[0]["score"] == score


def test_every_item_can_be_scored(w2v):
    save_vectors(list("abcde"), [[1, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1], [0, 0, -1]])
    Path("analogies").write_text("a b c d\na b c unknown\nunknown b c d\nc d a b\n")
    Path("pairs").write_text("a b 3\nb e 1\na unknown 2\n")
    assert w2v("eval analogies pairs --top 4").stdout == "analogies\t1.0000\t2\t4\npairs\tn/a\t1\t3\n"
    assert w2v("eval analogies pairs --top 4 --all").stdout == "analogies\t0.5000\t2\t4\npairs\t1.0000\t2\t3\n"


def test_unknown_words_are_scored_by_their_subwords(w2v):
    stems, endings = ["walking", "dolphin", "granite"], ["ed", "er", "est", "ly", "s", "ful", "less", "ish"]
    vectors = np.eye(3, 8).repeat(8, axis=0) + make_random_vectors(24, 8) / 20
    Path("file").write_text(
        "".join(
            f"{a}{b} {' '.join(map(str, row))}\n" for (a, b), row in zip(product(stems, endings), vectors, strict=True)
        )
    )
    w2v("import file --spelling")
    Path("test").write_text("word1 word2 word3 outlier\nWalkingish WALKINGNESS walkinger dolphinness\n")
    assert w2v("eval test").stdout == "test\tn/a\t0\t1\n"
    assert w2v("eval test --all").stdout == "test\t1.0000\t1\t1\n"


def test_test_words_are_normalised_as_the_corpus_was(w2v):
    w2vcli.train([["科学", "技术", "NBA"]] * 50, simplified=True, nfkc=True, quiet=True)
    Path("test").write_text("科學 技術 1\nＮＢＡ 科学 2\n")
    assert parse_output(w2v("eval test --json"))[0]["covered"] == 2
