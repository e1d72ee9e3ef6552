"""After any sequence of commands, the words served are the trained ones, and each error's hint works."""

import re
import shlex
import tempfile
from contextlib import chdir, nullcontext
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import w2vcli
from tests import planted
from tests.training.runs import MODEL, call_during_chunk, read_model_files, send_sigint
from w2vcli.cli import main
from w2vcli.storage.directory import find_checkpoint, find_model

CORPORA = {
    "few.txt": planted.make_topic_records(150, topics=2, words=4),
    "more.txt": planted.make_topic_records(150, topics=4, words=4, seed=1),
    "other.txt": [[word.upper() for word in record] for record in planted.make_topic_records(150, topics=2, words=4)]
    + [["t0w0", "t0w1"], ["alone"]] * 20,
}
IMPORTED = ["t0w0", "t0w1", "t3w0", "foreign"]
MODES = "--update", "--keep-vocab", "--force"
SMALL_RUN_FLAGS = "--dim 8 --threads 1"


def run_command(line):
    line += f" {SMALL_RUN_FLAGS}" * (line.startswith("train") and "--resume" not in line)
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def iter_suggested_commands(message, line, stored_corpus):
    """Yield the commands that `message` suggests: complete ones, and `line` with a flag added or removed."""
    corpus = next((name for name in CORPORA if name in line), stored_corpus or "few.txt")
    if "and the same options" in message:
        yield f"{line} {corpus}"
        return
    yield from (command.replace("CORPUS", corpus) for command in re.findall("`w2v (.*?)`", message))
    for flag in re.findall("|".join(MODES), re.sub("`.*?`", "", message)):
        yield f"{line} {flag}"
    if "omit that option" in message:
        yield re.sub(" --lower| --min-count 2", "", line)


class ModelDirectoryMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.working_directory = chdir(tempfile.mkdtemp(dir=".", prefix="example"))
        self.working_directory.__enter__()
        for name, records in CORPORA.items():
            Path(name).write_text("".join(" ".join(record) + "\n" for record in records))
        rows = np.random.default_rng(0).normal(size=(len(IMPORTED), 8))
        Path("vectors.txt").write_text(
            "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(IMPORTED, rows, strict=True))
        )
        self.trained = None  # the words that should have a vector
        self.trained_by_run = None  # the same, once the unfinished run ends
        self.corpus = None  # the one that `train` takes if none is named

    def teardown(self):
        self.working_directory.__exit__()

    def try_command(self, line, interrupted=False):
        before = read_model_files() if MODEL.exists() else {}
        with call_during_chunk(2, send_sigint) if interrupted else nullcontext():
            result = run_command(line)
        if result.exit_code in (0, 130):
            return True
        assert (read_model_files() if MODEL.exists() else {}) == before
        self.check_suggested_commands(line, result.stderr, before)
        return False

    def check_suggested_commands(self, line, message, before):
        suggested = list(iter_suggested_commands(message, line, self.corpus))
        assert suggested or "nothing to resume" in message, message
        for command in suggested:
            if (result := run_command(command)).exit_code:
                # An unfinished run and a lost cache are separate errors, which may hide or follow another.
                assert any((fault in message) != (fault in result.stderr) for fault in ("unfinished", "cache")), (
                    f"{line}\n{message}{command}\n{result.stderr}"
                )
                self.check_suggested_commands(command, result.stderr, before)
            for path in MODEL.glob("*"):
                path.unlink()
            for name, data in before.items():
                (MODEL / name).write_bytes(data)

    @rule(corpus=st.sampled_from(list(CORPORA)), flags=st.sampled_from(["", "--force", "--lower --force"]))
    def build_vocab(self, corpus, flags):
        before = find_model(MODEL)
        if self.try_command(f"vocab {corpus} {flags}"):
            self.corpus = corpus
            if not before or before.vocabulary.words != find_model(MODEL).vocabulary.words:
                self.trained = None

    @rule(flags=st.sampled_from(["", "--force"]))
    def import_vectors(self, flags):
        if self.try_command(f"import vectors.txt {flags}"):
            self.trained, self.corpus = set(IMPORTED), None

    @rule(
        corpus=st.sampled_from(["", *CORPORA]),
        mode=st.sampled_from(["", "--update", "--keep-vocab"]),
        force=st.sampled_from(["", "--force"]),
        option=st.sampled_from(["", "", "", "--lower", "--min-count 2"]),
        interrupted=st.sampled_from([False, False, False, True]),
    )
    def train(self, corpus, mode, force, option, interrupted):
        source = corpus or self.corpus or (self.trained_by_run and self.trained_by_run[1])
        if self.try_command(f"train {corpus} {mode} {force} {option}", interrupted):
            model = find_checkpoint(MODEL).model if interrupted else find_model(MODEL)
            known, normalize = set(model.vocabulary.words), str.lower if model.text["lower"] else str
            records = ([word for word in map(normalize, record) if word in known] for record in CORPORA[source])
            trained = {word for record in records if len(record) > 1 for word in record}
            self.trained_by_run = trained | (self.trained or set() if mode == "--update" else set()), source
            if not interrupted:
                self.trained, self.corpus = self.trained_by_run

    @rule()
    def resume(self):
        if self.try_command("train --resume"):
            self.trained, self.corpus = self.trained_by_run

    @rule()
    def clear_cache(self):
        assert self.try_command("cache --clear")

    @invariant()
    def check_served_words_are_trained(self):
        if self.trained is None:
            assert run_command("export out.txt").exit_code == 1
            return
        vectors = w2vcli.load()
        assert set(vectors.words) == self.trained
        assert {word for word, _ in vectors.similar(vectors.words[0], n=1000)} == self.trained - {vectors.words[0]}
        if (model := find_model(MODEL)).history.origin != "imported":
            has_output_row = dict(zip(model.vocabulary.words, model.weights.output[:].any(axis=1), strict=True))
            assert all(has_output_row[word] for word in self.trained - set(IMPORTED))
            assert {word for word, _ in vectors.predict(vectors.words[0], n=1000)} <= self.trained


def test_any_sequence_of_commands():
    run_state_machine_as_test(ModelDirectoryMachine, settings=settings(max_examples=20, stateful_step_count=12))
