"""Run the commands of docs/examples.md."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.corpus.helpers import read_cached_corpus, read_records

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "examples.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"^## (.+?)\n.*?```sh\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))
BREAKFAST = {"coffee", "milk", "sugar", "biscuits", "honey", "cocoa", "cream", "jam", "toast"}
NEAREST = {"Events": BREAKFAST, "A graph": {"Norway", "Finland"}}


@pytest.mark.parametrize("title", ["Text", "A table", "A book", "An archive", "Events", "A graph"])
def test_an_example(w2v, title):
    shutil.copytree(ROOT / "examples", "examples")
    for command in EXAMPLES[title].splitlines():
        if command.startswith("w2v "):
            answer = w2v(command.removeprefix("w2v ")).stdout
        else:
            subprocess.run(command, shell=True, check=True)
    neighbours = [line.split()[0] for line in answer.splitlines()]
    assert len(neighbours) == 10
    if title in NEAREST:
        assert neighbours[0] in NEAREST[title]
    if title in ("A table", "A book", "An archive"):
        assert read_cached_corpus(command.split()[-1]) == read_records("examples/corpus.txt", min_count=5)
