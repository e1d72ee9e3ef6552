from pathlib import Path

import pandas as pd
import pytest

from tests.inference.models import save_vectors
from w2vcli.errors import W2VError
from w2vcli.io.label_files import read_labels


@pytest.mark.parametrize(
    "text",
    [
        "class noun\nrun verb\n",
        "\ufeffWord;Label\r\nclass;noun\r\nrun;verb\r\nwalk;\r\n",
        "label,word\nnoun,class\nverb,run\n",
        ",word,count,类别,note\n0,class,7,noun,checked\n1,run,5,verb,\n",
    ],
)
def test_layouts_of_a_label_file(text):
    Path("labels").write_bytes(text.encode())
    assert read_labels(Path("labels")) == [("class", ["noun"]), ("run", ["verb"])]


def test_a_label_with_a_line_break_is_an_error():
    Path("labels").write_text('word,label\nsun,"sky\nbody"\nmoon,sky\n')
    with pytest.raises(W2VError, match="line 2"):
        read_labels(Path("labels"))


def test_a_workbook_of_labels():
    pd.DataFrame({"word": [7, "run"], "label": ["noun", "verb"]}).to_excel("labels.xlsx", startrow=1)
    assert read_labels(Path("labels.xlsx")) == [("7", ["noun"]), ("run", ["verb"])]


def test_plot_passes_its_table_options(w2v):
    save_vectors(["a", "b", "name"])
    Path("labels").write_text("name~kind\na~first\nb~second\n")
    assert "--delimiter" in w2v("plot --labels labels -o plot.svg", status=1).stderr
    w2v("plot --labels labels -o plot.svg --projection pca --delimiter ~ --header")
    assert [label in Path("plot.svg").read_text() for label in ("- first -", "- kind -")] == [True, False]
