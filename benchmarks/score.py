"""The score that every benchmark reports.

python -m benchmarks.score MODEL_OR_VECTOR_FILE... --eval pairs.txt analogies.txt
"""

import argparse
import math
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

import w2vcli
from benchmarks.measure import print_header, print_row
from w2vcli.evaluation.test_sets import Analogies, read_test_set

ANALOGY_WORDS = 30_000


def score_test_sets(model: Path | str, tests: Sequence[Path], **load_options: str) -> list[float]:
    """Return the score on each of `tests`, for a model directory or any tool's vector file.

    Analogies are answered among the most frequent words, and pairs use every word. Items with an unknown word are
    skipped. `load_options` are passed to `w2vcli.load`.
    """
    if Path(model).is_file():
        with tempfile.TemporaryDirectory() as directory:
            w2vcli.import_vectors(model, directory, quiet=True)
            return score_test_sets(directory, tests)
    vectors = w2vcli.load(model, **load_options)
    word_limits = [ANALOGY_WORDS if isinstance(read_test_set(test), Analogies) else len(vectors) for test in tests]
    scores = [vectors.evaluate(test, top=top).score for test, top in zip(tests, word_limits, strict=True)]
    return [math.nan if score is None else score for score in scores]


def compute_mean_score(model: Path | str, tests: Sequence[Path], **load_options: str) -> float:
    """The mean of `score_test_sets`, or NaN without test sets."""
    return statistics.fmean(score_test_sets(model, tests, **load_options)) if tests else math.nan


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--eval", type=Path, nargs="+", required=True)
    options = parser.parse_args()
    print_header("vectors", *(test.name for test in options.eval), "score")
    for model in options.models:
        scores = score_test_sets(model, options.eval)
        print_row(model, *(f"{score:.3f}" for score in [*scores, statistics.fmean(scores)]))
