"""gensim and fastText have no builds for our Python, so they run in `.peers`, which `make peers` sets up."""

import os
import pickle
import subprocess
from functools import cache, partial
from pathlib import Path

import pytest

_SERVER_SCRIPT = """
import os, pickle, sys, traceback
from gensim.models import KeyedVectors
while sys.stdin.buffer.peek(1):
    directory, script, names = pickle.load(sys.stdin.buffer)
    try:
        os.chdir(directory)
        exec(script, globals(), names)
        reply = names["result"], None
    except Exception:
        reply = None, traceback.format_exc()
    pickle.dump(reply, sys.stdout.buffer)
    sys.stdout.flush()
"""
_CALL_SCRIPT = """
vectors = KeyedVectors(table.shape[1])
vectors.add_vectors(words, table)
result = getattr(vectors, method)(*arguments, **keywords)
"""
_LOAD_SCRIPT = """
vectors = KeyedVectors.load_word2vec_format(path, binary=format == "binary", no_header=format == "glove")
result = vectors.index_to_key, vectors.vectors
"""


def run_peer_python():
    program = Path(__file__).parents[1] / ".peers/bin/python"
    if not program.exists():
        abort_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        abort_test("gensim and fastText are not installed: run `make peers`")
    return program


class GensimProxy:
    """Has the methods of a `KeyedVectors` of these words."""

    def __init__(self, words, table):
        self._call = partial(_run_in_gensim, _CALL_SCRIPT, words=words, table=table)

    def __getattr__(self, method):
        return lambda *arguments, **keywords: self._call(method=method, arguments=arguments, keywords=keywords)


def load_with_gensim(path, format):
    """Return the words and the vectors."""
    return _run_in_gensim(_LOAD_SCRIPT, path=path, format=format)


def _run_in_gensim(script, **names):
    gensim = _start_gensim()
    pickle.dump((os.getcwd(), script, names), gensim.stdin)
    gensim.stdin.flush()
    result, error = pickle.load(gensim.stdout)
    assert not error, error
    return result


@cache
def _start_gensim():
    """One process serves all tests, as it takes a second to start. It ends with its input."""
    return subprocess.Popen([run_peer_python(), "-c", _SERVER_SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
