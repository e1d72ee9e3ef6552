"""Grouped help, other tools' flags, a progress bar with room, and `info`."""

import inspect
import os
import re
import struct
import subprocess
import sys

import pytest

import w2vcli
from tests.inference.models import save_vectors
from w2vcli.cli import main
from w2vcli.config.settings import Settings
from w2vcli.model.model import History


def test_the_help_lists_every_command_once_under_a_title(w2v):
    text = w2v("--help").stdout.partition("Make a model:")[2]
    assert re.findall(r"(?m)^  (\w+) ", text) == list(main.commands)
    assert "Ask about words:" in text


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("--size 9", "--dim"),
        ("--vector-size=9", "--dim"),
        ("--vector_size 9", "--dim"),
        ("-size 9", "--dim"),
        ("--negative 5", "--neg"),
        ("--iter 5", "--epochs"),
        ("--workers 4", "--threads"),
        ("-min-count 5", "--min-count"),
    ],
)
def test_other_tools_flags_point_to_ours(w2v, theirs, ours):
    assert w2v(f"train corpus.txt {theirs}", status=2).stderr.endswith(f" {ours}.\n")


def test_gensims_keywords_point_to_ours():
    with pytest.raises(w2vcli.UsageError, match="called 'dim'"):
        w2vcli.train([["a", "b"]], vector_size=9)


def test_info_says_each_thing_once(w2v):
    save_vectors(["a", "b"], history=History("trained", Settings(dim=8), [2.0, 1.0], threads=2))
    names = [line.partition("\t")[0] for line in w2v("info").stdout.splitlines()]
    assert len(names) == len(set(names))
    assert {"dim", "threads", "loss", "loss by epoch"} <= set(names)


def test_the_progress_bar_has_room_in_80_columns():
    fcntl, termios = pytest.importorskip("fcntl"), pytest.importorskip("termios")
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    code = """
import time, w2vcli.progress
with w2vcli.progress.Reporter().track_progress("Training", "tokens", 200_000_000) as advance:
    time.sleep(0.2)
    advance(100_000_000, "epoch 10/12, loss 2.891")
"""
    subprocess.run([sys.executable, "-c", code], stderr=theirs, check=True)
    terminal_output = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert len(re.search(r"50%\|(.*)\|.*loss 2.891", terminal_output)[1]) >= 20


@pytest.mark.parametrize("name", w2vcli.__all__)
def test_every_public_signature_can_be_inspected(name):
    public = getattr(w2vcli, name)
    functions = (
        [public] if inspect.isfunction(public) else dict(inspect.getmembers(public, inspect.isfunction)).values()
    )
    for function in functions:
        assert inspect.signature(function).parameters


@pytest.mark.parametrize("name", ["train", "build_vocab"])
def test_passing_the_signature_defaults_changes_nothing(name):
    function = getattr(w2vcli, name)
    keywords = [item for item in inspect.signature(function).parameters.values() if item.kind is item.KEYWORD_ONLY]
    defaults = {parameter.name: parameter.default for parameter in keywords}
    corpus = [["a", "b", "c"], ["b", "c", "d"]] * 20
    overrides = {"epochs": 1, "threads": 1} if name == "train" else {}
    results = [function(corpus, "shown", **defaults | overrides), function(corpus, "omitted", **overrides)]
    assert results[0].settings == results[1].settings if name == "train" else results[0].words == results[1].words
    assert "min_count: Drop words that occur less often" in function.__doc__
