"""Read a model directory, and inject an action into a run."""

import os
import signal
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import w2vcli
from w2vcli.errors import Interrupted
from w2vcli.storage.directory import read_trained
from w2vcli.training.chunks import Schedule

MODEL = Path("w2v-model")


def read_model_files(model_directory=MODEL):
    return {path.name: path.read_bytes() for path in Path(model_directory).iterdir()}


def read_weights(model_directory=MODEL):
    return np.array(read_trained(Path(model_directory))[1].input)


@contextmanager
def call_during_chunk(chunk_number, action):
    """Call `action` as the run reads its chunk `chunk_number`, counted from 1."""
    read_chunk, calls = Schedule.read_chunk, count(1)

    def read_chunk_with_action(*arguments):
        if next(calls) == chunk_number:
            action()
        return read_chunk(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Schedule, "read_chunk", read_chunk_with_action)
        yield


def send_sigint():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(0.25)  # until the main thread has handled it


def interrupt(chunk_number, *corpus, **options):
    """Train, and send SIGINT during chunk `chunk_number`."""
    with call_during_chunk(chunk_number, send_sigint), pytest.raises(Interrupted):
        w2vcli.train(*corpus, **options)
