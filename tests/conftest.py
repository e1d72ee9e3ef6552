import shlex

import pytest
from click.testing import CliRunner
from hypothesis import settings

from w2vcli.cli import main
from w2vcli.corpus.tokenization import batching, corpus_tokenizer
from w2vcli.io import lines
from w2vcli.readers import fields, parquet, records, streams

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test has its own working directory and corpus cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("W2V_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("W2V_MODEL", raising=False)
    monkeypatch.setattr("w2vcli.jit.cache.clear_kernels", lambda: 0)  # the kernel cache is shared with the user


@pytest.fixture
def w2v():
    """Run a command line in this process, and check its exit status."""

    def run(line, *more, status=0, input=None):
        result = CliRunner().invoke(main, [*shlex.split(line), *map(str, more)], input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def small_batches(monkeypatch):
    """Batches of 64 bytes, so that a short corpus crosses many of their edges."""
    for module in batching, fields, parquet, records, streams, lines:
        monkeypatch.setattr(module, "BATCH_BYTES", 64)
    monkeypatch.setattr(corpus_tokenizer, "SAMPLE_BYTES", 16)
