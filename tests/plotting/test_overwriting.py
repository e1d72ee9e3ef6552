from pathlib import Path

import pytest
from matplotlib.figure import Figure

import w2vcli
from tests.inference.models import save_vectors
from w2vcli.model.model import History

pytestmark = pytest.mark.parametrize("format", ["pdf", "png", "svg"])
WORDS = [f"a_rather_long_word_{row}" for row in range(30)]


@pytest.fixture(autouse=True)
def vectors(workspace):
    save_vectors(WORDS, history=History("trained", loss=[2.0, 1.0]))
    return w2vcli.load()


def save_without_date(figure, format, **options):
    figure.savefig(f"plot.{format}", metadata={"CreationDate" if format == "pdf" else "Date": None}, **options)


def assert_force_is_required(w2v, path):
    original = path.read_bytes()
    assert "--force" in w2v("plot --loss -o", path, status=1).stderr
    assert path.read_bytes() == original


def test_a_users_own_matplotlib_figure_is_kept(w2v, format):
    path = Path(f"plot.{format}")
    Figure(figsize=(6.4, 4)).savefig(path)
    assert_force_is_required(w2v, path)
    save_without_date(Figure(figsize=(9, 6)), format, dpi=144)
    assert_force_is_required(w2v, path)
    w2v("plot --loss --force -o", path)
    w2v("plot -n 2 --projection pca -o", path)


def test_a_document_that_embeds_a_plot_is_kept(w2v, vectors, format):
    vectors.plot_loss(path := Path(f"plot.{format}"))
    plot = path.read_bytes()
    documents = {
        "pdf": plot + b"99 0 obj\n<< /Title (Paper) >>\nendobj\ntrailer\n<< /Info 99 0 R /Prev 1 >>\n%%EOF\n",
        "png": plot.replace(b"Software\0", b"Comment\0\0"),
        "svg": b'<svg xmlns="http://www.w3.org/2000/svg">%b</svg>' % plot.partition(b'.dtd">')[2],
    }
    path.write_bytes(documents[format])
    assert_force_is_required(w2v, path)


def test_a_plot_with_matplotlibs_default_creator_is_replaced(w2v, vectors, format):
    """Release 0.2.0 saved its plots this way."""
    labelled = vectors.plot(labels=dict.fromkeys(WORDS, "label"), projection="pca")
    for figure in vectors.plot_loss(), vectors.plot(n=2, projection="pca"), labelled:
        save_without_date(figure, format)
        w2v(f"plot --loss -o plot.{format}")
        assert b"matplotlib.org" not in Path(f"plot.{format}").read_bytes()
