"""Spelling beside fastText's n-grams, as whole processes: score, time, size on disk, and one query.

    python -m benchmarks.spelling en.txt --eval TESTS...
    python -m benchmarks.spelling zh.txt --eval TESTS... --ngrams 1 3 --fit-words 2000000

fastText has 128 dimensions and otherwise its own defaults, and runs once. `--fit-words` also times the fit alone, on
random vectors for that many words, which are the corpus's own words in pairs.
"""

import random
import tempfile
from pathlib import Path

import numpy as np

import w2vcli
from benchmarks.measure import W2V, make_peer_command, measure, print_header, print_row
from benchmarks.runs import compare_commands, create_parser, open_scratch_directory
from benchmarks.score import score_test_sets
from w2vcli.config.settings import Settings
from w2vcli.model.model import History, TrainedModel
from w2vcli.model.provenance import Provenance
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.model.weights import Weights
from w2vcli.resources import count_usable_cores
from w2vcli.storage.writer import open_writer

FASTTEXT = """
import fasttext
corpus, saved, arch, *numbers = sys.argv[1:]
minn, maxn, threads = map(int, numbers)
fasttext.train_unsupervised(corpus, arch, dim=128, minn=minn, maxn=maxn, thread=threads, verbose=0).save_model(saved)
"""


def print_result(name: str, seconds: float, saved: Path, tests: list[Path]) -> None:
    test_scores, size = score_test_sets(saved, tests), sum(path.stat().st_size for path in [saved, *saved.glob("*")])
    print_row(name, f"{seconds:.1f}", f"{size / 1e6:.0f}", *(f"{x:.3f}" for x in [*test_scores, np.mean(test_scores)]))


def time_fit(words: list[str], count: int, model_directory: Path) -> None:
    rng, joined = random.Random(0), dict[str, None]()
    while len(joined) < min(count, len(words) ** 2 // 4):
        joined[rng.choice(words) + rng.choice(words)] = None
    counts = 5 + 10**8 // np.arange(1, len(joined) + 1)
    inputs, outputs = np.random.default_rng(0).standard_normal((2, len(joined), 128), np.float32)
    trained = Provenance.create_untrained(len(joined)).record_training(counts, counts > 0, np.ones(len(joined)))
    weights, history = (
        Weights(inputs, outputs, np.zeros(len(joined), np.float32)),
        History("trained", Settings(spelling=True)),
    )
    with open_writer(model_directory) as writer:
        writer.save(
            TrainedModel(
                Vocabulary.from_words(list(joined), counts), weights=weights, history=history, provenance=trained
            )
        )
    seconds, megabytes = measure([*W2V, "train", "--resume", "-m", model_directory])
    matrix_megabytes = inputs.nbytes / 1e6
    print(f"\nThe fit of {len(joined):,} words: {seconds:.1f} s and {megabytes:.0f} MB.")
    print(f"Each matrix is {matrix_megabytes:.0f} MB.")


def main() -> None:
    parser = create_parser(__doc__, scored=True)
    parser.add_argument("--ngrams", type=int, nargs=2, default=[3, 6], help="fastText's shortest and longest")
    parser.add_argument("--peers", nargs="*", default=["cbow", "skipgram"], help="fastText's models")
    parser.add_argument("--fit-words", type=int)
    options = parser.parse_args()
    print_header("trainer", "seconds", "MB on disk", *(test.name for test in options.eval), "score")
    with tempfile.TemporaryDirectory() as name:
        plain, with_subwords, peer = (Path(name) / part for part in ("plain", "spelled", "fasttext.bin"))
        for saved, flags in (with_subwords, []), (plain, ["--no-spelling"]):
            times = []
            for _ in range(options.repeats):
                with open_scratch_directory():  # so that the corpus is not cached
                    times.append(measure([*W2V, "train", options.corpus, "-m", saved, "--force", *flags]).seconds)
            print_result(" ".join(["w2v", *flags]), float(np.median(times)), saved, options.eval)
        for arch in options.peers:
            cost = measure(
                make_peer_command(FASTTEXT, options.corpus, peer, arch, *options.ngrams, count_usable_cores())
            )
            print_result(f"fastText {arch}", cost.seconds, peer, options.eval)
        words = w2vcli.load(with_subwords).words
        known = max(words[:1000], key=len)
        queries = {
            "no spelling": (plain, known),
            "known word": (with_subwords, known),
            "unknown word": (with_subwords, known * 2),
        }
        print()
        compare_commands(
            {job: [*W2V, "similar", word, "-m", model] for job, (model, word) in queries.items()}, 3 * options.repeats
        )
        if options.fit_words:
            time_fit(words, options.fit_words, Path(name) / "large")


if __name__ == "__main__":
    main()
