"""What every command shares: one model, no password in a message, and a quiet end on Ctrl-C."""

import os
import signal
import subprocess
import sys

import pytest

from tests.inference.models import save_vectors
from w2vcli.log import redact_credentials
from w2vcli.progress import Reporter


@pytest.mark.parametrize("line", ["similar a", "info", "train"])
def test_two_models_are_a_usage_error(w2v, line):
    save_vectors(["a", "b"], model_directory="one")
    save_vectors(["a", "b"], model_directory="two")
    assert "--model takes one value" in w2v(line, "-m", "one", "-m", "two", status=2).stderr


@pytest.mark.parametrize(
    "address",
    [
        "mongodb://me:hunter2@localhost/db",
        "mongodb+srv://me:a/hunter2 @x:hunter2@localhost/db",
        "mongodb://me:123/hunter2@localhost",
        "me:hunter2@localhost/db",
        "mongodb://localhost/db?tlsCertificateKeyFilePassword=hunter2",
    ],
)
def test_no_message_shows_a_password(w2v, capsys, address):
    save_vectors(["a", "b"])
    lines = [("import -m new", 1), ("eval", 1), ("similar", 1), ("export", 2), ("", 2), ("info", 2), ("query -n", 2)]
    lines += [("info -m", 1), ("vocab - --stopwords", 1), ("similar a --among", 1), ("similar --from-vector", 1)]
    for line, status in lines:
        assert "hunter2" not in w2v(line, address, status=status).stderr
    assert "hunter2" not in w2v("query", input=address.replace(" ", "")).stderr
    Reporter().log_info(f"Wrote {address}.")
    note = capsys.readouterr().err
    assert "hunter2" not in note
    assert "localhost" in note
    assert os.listdir() == ["w2v-model"]


@pytest.mark.parametrize(
    "message",
    [
        "Write mongodb://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode any @ : / ? (%40 for @).",
        "mongodb://localhost:27017/db has no collection 'a@b'.",
        "Error: me@home.txt: No such file or directory.",
    ],
)
def test_other_messages_stay_whole(message):
    assert redact_credentials(message) == message


def test_a_second_ctrl_c_ends_quietly():
    slow_to_stop = """
import atexit, time
from w2vcli.cli import main

def wait():
    print(flush=True)
    time.sleep(60)

atexit.register(wait)
main.command("wait")(wait)
main(["wait"])
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    listen = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){slow_to_stop}"
    with subprocess.Popen([sys.executable, "-c", listen], **pipes) as child:
        for _ in range(2):
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
        assert child.stderr.read() == b"Interrupted.\n"
    assert child.returncode == -signal.SIGINT
