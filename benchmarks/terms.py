"""Compare `w2v vocab` on raw Chinese with and without terms: its time, a sample of terms, and precision by label."""

import random
import statistics
from pathlib import Path

import w2vcli
from benchmarks.runs import compare_commands, create_parser, open_scratch_directory
from benchmarks.vocab import make_vocab_command

_SAMPLE_SIZE = 100


def time_vocab(corpus: Path, field: str | None, repeats: int, seed: int) -> None:
    """Print the times, and a random sample of the terms for labelling."""
    arguments = [corpus, *(["--field", field] if field else [])]
    with open_scratch_directory() as directory:
        commands = {"--no-terms": make_vocab_command(*arguments, "--no-terms"), "terms": make_vocab_command(*arguments)}
        compare_commands(commands, repeats)
        terms = (directory / "model/terms.txt").read_text("utf-8").split()
    print(f"{len(terms):,} terms. A sample:", *random.Random(seed).sample(terms, min(_SAMPLE_SIZE, len(terms))))


def compare_precision(corpus: Path, field: str | None, labelled: Path, seed_count: int) -> None:
    """Print the precision at 10 on the `text` and `label` columns of `labelled`, for models of `corpus`."""
    for has_terms in False, True:
        scores = []
        for seed in range(seed_count):
            with open_scratch_directory():
                w2vcli.train(corpus, field=field, terms=has_terms, seed=seed, threads=1, quiet=True)
                scores.append(w2vcli.load().evaluate_labels(labelled, labels="label", field="text", quiet=True).score)
        print(f"terms={has_terms}: mean {statistics.mean(scores):.4f} of", *(f"{score:.4f}" for score in scores))


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--field")
    parser.add_argument("--seed", type=int, default=0, help="of the sample of terms")
    parser.add_argument("--labelled", type=Path, help="a table with `text` and `label`: measure precision, not time")
    options = parser.parse_args()
    if options.labelled:
        compare_precision(options.corpus, options.field, options.labelled, options.repeats)
    else:
        time_vocab(options.corpus, options.field, options.repeats, options.seed)
