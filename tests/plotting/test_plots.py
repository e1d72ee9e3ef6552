import itertools
import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import font_manager

import w2vcli
from tests.inference.models import make_random_vectors, save_vectors
from w2vcli.model.model import History
from w2vcli.plotting import fonts

pytestmark = pytest.mark.filterwarnings("error:Glyph")  # Matplotlib's warning that it drew a box
WORDS = [f"word{row}" for row in range(200)]


def get_labels(figure):
    return [text.get_text() for text in figure.axes[0].texts]


@pytest.mark.parametrize("projection", ["tsne", "pca"])
def test_query_words_are_drawn_among_their_neighbours(projection):
    save_vectors(WORDS, make_random_vectors(4, 16).repeat(50, axis=0) + 0.3 * make_random_vectors(200, 16, seed=1))
    vectors, query_words = w2vcli.load(), ["word0", "word50", "word100"]
    figure = vectors.plot("plot.png", query_words, 6, projection)
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
    assert set(get_labels(figure)) == {
        *query_words,
        *(match.word for word in query_words for match in vectors.similar(word, n=6)),
    }
    positions = figure.axes[0].collections[0].get_offsets()
    nearest_query = np.linalg.norm(positions[:, None] - positions[:3], axis=2).argmin(axis=1)
    assert nearest_query.tolist() == [WORDS.index(word) // 50 for word in get_labels(figure)]


def test_labels_of_crowded_words_neither_overlap_nor_leave_the_page():
    save_vectors(WORDS, make_random_vectors(2, 8).repeat(100, axis=0), counts=range(200))
    figure = w2vcli.load().plot("plot.png", n=120)
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert get_labels(figure) == WORDS[:79:-1]
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_special_characters_are_drawn_as_text():
    save_vectors(["$x$", "$\\frac$", "<script>", "--><script>", "\x1b[31m", "x" * 500])
    figure = w2vcli.load().plot("plot.svg")
    assert get_labels(figure) == ["$x$", "$\\frac$", "<script>", "--><script>", "\\x1b[31m", "x" * 23 + "…"]
    assert not [element for element in ElementTree.parse("plot.svg").iter() if element.tag.endswith("script")]


def test_chinese_labels_use_an_installed_font():
    try:
        fonts.select_fonts(["科"])
    except w2vcli.W2VError:
        pytest.skip("no Chinese font is installed")
    save_vectors(["科学", "技术", "science"])
    assert get_labels(w2vcli.load().plot("plot.png")) == ["科学", "技术", "science"]


def test_without_a_font_no_box_is_drawn(w2v, monkeypatch):
    monkeypatch.setattr(fonts, "_list_installed_fonts", list)
    save_vectors(["科学", "𠮷"])
    assert "fonts-noto-cjk" in w2v("plot -o plot.png", status=1).stderr
    assert os.listdir() == ["w2v-model"]
    assert get_labels(w2vcli.load().plot("plot.png", "𠮷", 0)) == ["<U+20BB7>"]


@pytest.mark.parametrize("vectors", [[[1]], [[1], [2], [-1], [0], [3]], np.zeros((6, 3))])
def test_degenerate_models_are_drawn(vectors):
    save_vectors(WORDS[: len(vectors)], vectors)
    assert np.isfinite(w2vcli.load().plot("plot.svg").axes[0].collections[0].get_offsets().data).all()


def test_the_loss_curve(w2v):
    save_vectors(WORDS, history=History("trained", loss=[3.0, 2.5, 2.25]))
    assert w2vcli.load().plot_loss("loss.png").axes[0].lines[0].get_xydata().tolist() == [[1, 3], [2, 2.5], [3, 2.25]]
    w2v("plot --loss -o loss.svg")
    assert "mean loss" in Path("loss.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("plot -o plot.gif", 2, ".png or .svg"),
        ("plot -n 501 -o plot.png", 2, "up to 500"),
        ("plot -n 0 -o plot.png", 2, "at least 1"),
        ("plot w1 --loss -o plot.png", 2, "draws no words"),
        ("plot --loss -o plot.png", 1, "no loss curve"),
        ("plot W1 -o plot.png", 1, "Close words"),
    ],
)
def test_a_plot_that_cannot_be_drawn(w2v, line, status, message):
    save_vectors([f"w{row}" for row in range(600)])
    assert message in w2v(line, status=status).stderr
    assert os.listdir() == ["w2v-model"]


def test_a_plot_needs_no_file_and_shows_in_a_notebook():
    save_vectors(WORDS)
    figure = w2vcli.load().plot(words="word1", n=2)
    assert (len(get_labels(figure)), os.listdir()) == (3, ["w2v-model"])
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "text", ["word1 $a\nword2 b\nword3 $a\nother c\n", "word,label\nword1,$a\nword2,b\nword3,$a\n"]
)
def test_labels_choose_the_words_and_their_colours(text):
    save_vectors([*WORDS, "word"])
    Path("labels").write_text(text)
    for label_source in "labels", {"word1": "$a", "word2": "b", "word3": "$a"}:
        figure = w2vcli.load().plot(labels=label_source)
        first, second, third = map(tuple, figure.axes[0].collections[0].get_facecolors())
        assert (get_labels(figure), first == third != second) == (WORDS[1:4], True)
        assert [entry.get_text() for entry in figure.legends[0].get_texts()] == ["$a", "b"]


def test_a_labels_file_may_hold_any_word_in_any_encoding(w2v):
    save_vectors(words := ["#tag", ":)", '"', "é"])
    Path("labels").write_text("# word, label\n" + "".join(f"{word}\tx\n" for word in words), "latin-1")
    assert "--encoding" in w2v("plot --labels labels -o plot.svg", status=1).stderr
    w2v("plot --labels labels -o plot.svg --encoding latin-1 --projection pca")
    assert get_labels(w2vcli.load().plot(labels="labels", encoding="latin-1", projection="pca")) == words


def test_many_labelled_words_are_drawn_as_dots():
    save_vectors(words := [f"n{row}" for row in range(600)])
    figure = w2vcli.load().plot(labels={word: word[-1] for word in words}, projection="pca")
    assert (get_labels(figure), len(figure.axes[0].collections[0].get_offsets())) == ([], 600)


def test_a_pdf_in_a_given_font(w2v):
    save_vectors(WORDS[:3])
    for font in "dejavu serif", font_manager.findfont("DejaVu Serif"):
        w2v("plot -o plot.pdf --font", font)
        assert b"DejaVuSerif" in Path("plot.pdf").read_bytes()
    assert "DejaVu Serif" in w2v("plot -o plot.pdf --font 'DejaVu Sarif'", status=1).stderr
    assert "not a font" in w2v("plot -o other.pdf --font w2v-model/vocab.tsv", status=1).stderr
