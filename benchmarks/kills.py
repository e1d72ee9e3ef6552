"""Kill `w2v train` at random moments, and check each time that the directory holds the old model or the new one.

Runs alternate between two corpora whose vocabularies differ but have one size, so a mix would not show in the
shapes. The tables are large and the corpora small, so that much of a run is spent saving.
"""

import argparse
import hashlib
import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.measure import W2V, measure
from w2vcli.storage.commit import COMMITTED, STAGING
from w2vcli.storage.directory import find_checkpoint, read_trained
from w2vcli.storage.writer import LOCK_FILE

FLAGS = ["--min-count", "1", "--dim", "128", "--epochs", "4", "--threads", "1", "--checkpoint-every", "0.03", "-q"]


def hash_model(model_directory: Path) -> str:
    model, weights = read_trained(model_directory)
    return hashlib.sha256(b"".join([model.vocabulary.tsv, repr(model.history).encode(), *weights])).hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    kills, rng, outcomes = parser.parse_args().kills, random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["W2V_CACHE"], model_directory = f"{scratch}/cache", Path(scratch, "model")
        commands = {}
        for name in "ab":
            words = [f"{name}{i}" for i in range(20_000)] * 2
            rng.shuffle(words)
            Path(scratch, name).write_text(" ".join(words))
            command = [*W2V, "train", Path(scratch, name), "--force", "-m", model_directory, *FLAGS]
            seconds = measure(command).seconds
            commands[hash_model(model_directory)] = command
        while outcomes.total() < kills:
            old = hash_model(model_directory)
            (new,) = set(commands) - {old}
            with subprocess.Popen(commands[new]) as process:
                time.sleep(rng.uniform(0.3, 1.05) * seconds)
                process.kill()
            assert process.returncode <= 0, "a run failed"
            assert hash_model(model_directory) in (old, new), "the model was lost or mixed"
            run = find_checkpoint(model_directory)
            if process.returncode:
                saving = (model_directory / STAGING).exists() or (model_directory / COMMITTED).exists()
                outcomes[
                    "old" if hash_model(model_directory) == old else "new", "mid-save" if saving else "between saves"
                ] += 1
            if run and rng.random() < 0.1:
                measure([*W2V, "train", "--resume", "--threads", "1", "-m", model_directory])
                assert hash_model(model_directory) in commands, "a resumed run differs from an uninterrupted one"
        measure(commands[new])
        assert not {STAGING, COMMITTED, LOCK_FILE} & set(os.listdir(model_directory)), "leftovers stayed"
    for (model, moment), count in sorted(outcomes.items()):
        print(f"{count} kills {moment} left the {model} model")
    print(f"{outcomes.total()} kills, no model lost or mixed")


if __name__ == "__main__":
    main()
