import json
import os
import select
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

import w2vcli
from tests.inference.models import W2V, save_vectors

WORDS = ["国王", "男人", "女人", "king", "man", "woman", "c++", "-", "new york", "e-mail", "女王"]


@pytest.mark.parametrize(
    ("expression", "positive", "negative"),
    [
        ("国王 - 男人 + 女人", ["国王", "女人"], ["男人"]),
        ("国王-男人+女人", ["国王", "女人"], ["男人"]),
        ("国王－男人", ["国王"], ["男人"]),
        ("king-man+woman", ["king", "woman"], ["man"]),
        ("king -man +woman", ["king", "woman"], ["man"]),
        ("king woman", ["king", "woman"], []),
        ("c++ - e-mail", ["c++"], ["e-mail"]),
        ("-", ["-"], []),
        ("new york", ["new york"], []),
        ("new york - man + king", ["new york", "king"], ["man"]),
    ],
)
def test_expressions(expression, positive, negative):
    save_vectors(WORDS)
    vectors = w2vcli.load()
    assert dict(vectors.query(expression)) == pytest.approx(dict(vectors.similar(positive, negative)), abs=1e-6)


@pytest.mark.parametrize(("expression", "message"), [("king-man", "'king-man' is not"), ("king +", "lacks a word")])
def test_an_ambiguous_expression_is_rejected(expression, message):
    save_vectors(WORDS)
    with pytest.raises(w2vcli.W2VError, match=message):
        w2vcli.load().query(expression)


def test_a_pipe_continues_after_an_unknown_word(w2v):
    save_vectors(WORDS)
    lines = "\ufeffking\r\n\r\nkinf\r\n国王 - 男人\r\nking"
    result = w2v("query -n 2", input=lines)
    king, other = w2v("similar king -n 2").stdout.splitlines(), w2v("similar 国王 --not 男人 -n 2").stdout.splitlines()
    expected = [
        f"{query}\t{line}"
        for query, answer in [("king", king), ("国王 - 男人", other), ("king", king)]
        for line in answer
    ]
    assert result.stdout.splitlines() == expected
    assert "Close words: king" in result.stderr
    objects = list(map(json.loads, w2v("query -n 2 --json", input=lines).stdout.splitlines()))
    assert [list(answer) for answer in objects[:2]] == [["query", "results"], ["query", "error"]]
    assert len(objects) == 4


def test_a_batch_has_the_answers_of_single_queries():
    words = [f"w{row}" for row in range(3000)]
    save_vectors(words)
    vectors = w2vcli.load()
    answers = list(vectors.query_many([*words, "w1 + w2 - w3 + w4"], 5))
    for row in range(0, 3000, 97):
        assert dict(answers[row]) == pytest.approx(dict(vectors.similar(words[row], n=5)), abs=1e-6)
    assert {len(answer) for answer in answers} == {5}


def test_a_pipe_of_unknown_words_only(w2v):
    save_vectors(WORDS)
    result = w2v("query", input="\n".join(f"x{number}" for number in range(50)))
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 50)
    assert "UTF-8" in w2v("query", input="king\n".encode("utf-16"), status=1).stderr


def read_until(descriptor, suffix):
    output = b""
    while not output.endswith(suffix.encode()):
        assert select.select([descriptor], [], [], 60)[0], output
        output += (byte := os.read(descriptor, 1))
        assert byte, output
    return output.decode()


def test_a_waiting_program_is_answered_at_once():
    save_vectors(WORDS)
    with subprocess.Popen(
        [*W2V, "query", "-n", "1"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        for word in "king", "man":
            child.stdin.write(f"{word}\n".encode())
            assert read_until(child.stdout.fileno(), "\n").startswith(f"{word}\t")
    assert child.returncode == 0


def test_a_running_query_is_unaffected_when_the_weights_are_overwritten():
    words = [f"w{row}" for row in range(3000)]
    save_vectors(words)
    with subprocess.Popen(
        [*W2V, "query", "-n", "1"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        child.stdin.write(b"w1\n")
        expected = read_until(child.stdout.fileno(), "\n")
        Path("w2v-model/model.weights.h5").write_bytes(b"")
        assert child.communicate(b"w1\n")[0].decode() == expected


@contextmanager
def open_prompt(last_keys=b"\x04"):
    controller_fd, terminal_fd = pytest.importorskip("pty").openpty()
    environment = os.environ | {"TERM": "dumb", "LC_ALL": "C.UTF-8"}
    with subprocess.Popen(
        [*W2V, "query"], stdin=terminal_fd, stdout=terminal_fd, stderr=terminal_fd, env=environment
    ) as child:

        def send_keys(keys):
            os.write(controller_fd, keys.encode())
            return read_until(controller_fd, "w2v> ")

        try:
            send_keys("")
            yield send_keys
            os.write(controller_fd, last_keys)
            assert child.wait(60) == 0
        finally:
            child.kill()
            os.close(controller_fd)
            os.close(terminal_fd)


def test_the_prompt_aligns_wide_words_and_saves_history():
    pytest.importorskip("readline")
    save_vectors(["king", "国王陛下", "\x1b[2J", "man"], [[1, 0], [4, 3], [3, 4], [-1, 0]])
    table = "国王陛下   0.8000\r\n\\x1b[2J    0.6000\r\nman       -1.0000\r\n"
    with open_prompt() as send_keys:
        assert "Close words: king" in send_keys("kinf\n")
        assert table in send_keys("king\n")
    with open_prompt(b"exit\n") as send_keys:
        assert table in send_keys("\x10\n")  # Ctrl-P
        assert "king - man + woman" in send_keys("help\n")
        assert "'exit' is not in the vocabulary" in send_keys('"exit"\n')


def test_only_the_first_column_of_a_table_is_queried(w2v):
    save_vectors([" ", "1", "a\tb", "back\\n"])
    answers = map(json.loads, w2v("query --json", input=Path("w2v-model/vocab.tsv").read_bytes()).stdout.splitlines())
    expected = [(word, w2vcli.load().similar(word)[0].word, 3) for word in w2vcli.load()]
    assert [(answer["query"], answer["results"][0]["word"], len(answer["results"])) for answer in answers] == expected
