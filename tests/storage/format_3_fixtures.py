"""Write the format 3 fixtures, and record their answers: `python -m tests.storage.format_3_fixtures`.

They stand for the directories that users of 0.3.0 have, so a later release must not write them again.
"""

import json
import os
import random
import shlex
import shutil
import subprocess
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

from click.testing import CliRunner

import w2vcli
from tests import planted
from tests.peers import run_peer_python
from w2vcli.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-3"
ANSWERS_PATH = FIXTURES / "answers.json"
EVENT_OPTIONS = {"field": "item", "group_by": "user", "order_by": "time"}
EVENT_FLAGS = "--field item --group-by user --order-by time"
TRAINING_OPTIONS = {"dim": 8, "threads": 1, "quiet": True}
QUERIES = {
    "chinese": [
        "similar 科学 -n 3",
        "similar 一带一路 -n 3",
        "similarity 科学 数学",
        "vector 科學 科学研究所 量子星云",
        "vector 科学 --vectors input",
        "predict 科学 实验 -n 3",
        "vector --text chinese.txt",
    ],
    "english": ["vector walking unwalked", "predict walked -n 3"],
    "classifier": ["classify texts.txt -n 3 --explain"],
    "multilabel": ["classify texts.txt --explain"],
    "fasttext": ["classify texts.txt -n 3", "vector t0w1 t0w1x"],
    "fasttext-quantised": ["classify texts.txt -n 3"],
    "events": [
        "predict --next t0w1 t0w2 -n 3",
        "similar new-item -n 3",
        f"recommend events.csv {EVENT_FLAGS} --limit 24 -n 2",
        f"eval later-events.csv {EVENT_FLAGS} --next --after 2026-01-02T12:00 -n 3",
    ],
    "graph": ["similar Sweden -n 3", "predict --next Sweden -n 3"],
    "unfinished-update": ["similar walking -n 3"],
}
"""The command lines whose JSON output is recorded, for each fixture that has a model."""

_FASTTEXT_SCRIPT = """
import fasttext
options = dict(input="labeled.txt", epoch=10, lr=0.5, thread=12, verbose=0, wordNgrams=2, minn=2, maxn=3, bucket=300)
fasttext.train_supervised(dim=8, **options).save_model("fasttext.bin")
model = fasttext.train_supervised(dim=4, loss="hs", **options)
model.quantize(cutoff=280, qnorm=True)
model.save_model("fasttext.ftz")
"""


def _make_labeled_records():
    """Return records whose greatest word is a topic's."""
    return [words for words in planted.make_topic_records(count=300, length=5) if max(words).startswith("t")]


def write_inputs():
    """Write the files that `QUERIES` and the unfinished runs read into the working directory."""
    planted.write_topic_corpus(Path("topics.txt"), count=3000)
    lines = (f"__label__{max(words)[:2]} {' '.join(words)}\n" for words in _make_labeled_records())
    Path("labeled.txt").write_text("".join(lines))
    Path("texts.txt").write_text("t0w1 t0w2 filler1 t0w3\nt4w1 t5w2 t4w7\nunseen t2w0x\n")
    Path("chinese.txt").write_text("ＮＢＡ的科學家研究量子星云\n共建一带一路，南极冰川在融化\n", "utf-8")
    for name, seed, day in ("events.csv", 0, 1), ("more-events.csv", 1, 2), ("later-events.csv", 2, 3):
        rows = (
            f"u{seed}-{user},{item},2026-01-0{day} 00:{minute:02}\n"
            for user, record in enumerate(planted.make_topic_records(count=600, length=6, seed=seed))
            for minute, item in enumerate(record)
        )
        Path(name).write_text("user,item,time\n" + "".join(rows))
    for name, stems in ("english.txt", "walk talk jump cook paint clean"), ("more-english.txt", "walk talk climb"):
        rng, suffixes = random.Random(0), ["", "s", "ed", "ing", "er", "ers", "able"]
        records = ([stem + rng.choice(suffixes) for _ in range(8)] for stem in stems.split() * 300)
        Path(name).write_text("".join(" ".join(record) + "\n" for record in records))


def run_query(fixture_name, line):
    arguments = [*shlex.split(line), "--json", "--model", str(FIXTURES / fixture_name)]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def _train(fixture_name, corpus, **options):
    w2vcli.train(corpus, FIXTURES / fixture_name, **TRAINING_OPTIONS | options)


def _train_two_epochs(fixture_name, corpus, **options):
    def stop_training(metrics):
        if metrics.epoch == 2:
            raise InterruptedError

    with suppress(InterruptedError):
        _train(fixture_name, corpus, epochs=6, callback=stop_training, **options)


def _write_text_models():
    words = ["建设", "支持", "讨论", "研究", "参与", "推动"]
    texts = (EXAMPLES / "corpus.txt").read_text("utf-8").splitlines()
    texts += [f"{first}一带一路{second}，量子星云。" for first in words for second in words]
    text_options = {"lower": True, "nfkc": True, "simplified": True, "phrases": True, "phrase_threshold": 0.3}
    _train("chinese", texts, stopwords=["的"], user_dict=["量子星云"], min_count=10, bootstrap=3, **text_options)
    _train("english", "english.txt", spelling=True, loss="softmax")
    shutil.copytree(FIXTURES / "english", FIXTURES / "unfinished-update")
    _train_two_epochs("unfinished-update", "more-english.txt", update=True)
    _train_two_epochs("unfinished-replicas", "topics.txt", repeatable=True, threads=2, sample=0)
    _train_two_epochs("unfinished-keras", "topics.txt", engine="keras", optimizer="adam", lr=0.02, bias=True)


def _write_classifiers():
    _train("classifier", "labeled.txt", labels="label")
    rows = [{"words": words, "topic": [max(words)[:2], min(words)[:2]]} for words in _make_labeled_records()]
    _train("multilabel", rows, labels="topic")
    _train_two_epochs("unfinished-classifier", "labeled.txt", labels="label")
    subprocess.run([run_peer_python(), "-c", _FASTTEXT_SCRIPT], check=True)
    w2vcli.import_vectors("fasttext.bin", FIXTURES / "fasttext")
    w2vcli.import_vectors("fasttext.ftz", FIXTURES / "fasttext-quantised")


def _write_item_models():
    items = [{"item": f"t{topic}w{index}", "shelf": f"s{topic}"} for topic in range(6) for index in range(10)]
    items.append({"item": "new-item", "shelf": "s0"})
    _train("events", "events.csv", attributes=items, gap="30m", **EVENT_OPTIONS)
    _train("events", "more-events.csv", update=True, gap="30m", **EVENT_OPTIONS)
    options = {"attributes": items, "align_to": FIXTURES / "events", "hold_out_last": True}
    _train_two_epochs("unfinished-aligned", "events.csv", **options, **EVENT_OPTIONS)
    _train("graph", str(EXAMPLES / "borders.txt"), format="edges")


def write_fixtures():
    shutil.rmtree(FIXTURES, ignore_errors=True)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        os.environ["W2V_CACHE"] = str(Path(directory, "cache"))
        write_inputs()
        _write_text_models()
        _write_classifiers()
        _write_item_models()
        answers = {name: {line: run_query(name, line) for line in lines} for name, lines in QUERIES.items()}
    ANSWERS_PATH.write_text(json.dumps(answers, ensure_ascii=False, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    write_fixtures()
