"""Swap pairs of words, common and rare, in one half of a corpus, and see how many lead `w2v compare`'s list."""

import random
from collections import Counter

import w2vcli
from benchmarks.measure import W2V, measure, print_header, print_row
from benchmarks.runs import create_parser, open_scratch_directory
from w2vcli.analysis.comparison import CHANGED

RANKS = 100, 200, 300, 500, 800, 1200, 2000, 3000, 5000, 8000


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("corpus", help="space-separated text")
    options = parser.parse_args()
    with open(options.corpus, encoding="utf-8") as file:
        lines = file.readlines()
    first, second = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    first_counts, second_counts = (Counter(word for line in half for word in line.split()) for half in (first, second))
    ranked = [word for word, _ in (first_counts & second_counts).most_common()]
    print_header("second half", "swapped words among the first 20", "words called changed")
    with open_scratch_directory() as directory:  # spelling plays no part in the score
        w2vcli.train(first, spelling=False, quiet=True)
        for seed in range(options.repeats + 1):
            pairs = [random.Random(seed).sample(ranked[rank : rank + rank // 3], 2) for rank in RANKS if seed]
            swaps = dict([*pairs, *map(reversed, pairs)])
            swapped = (" ".join([swaps.get(word, word) for word in line.split()]) for line in second)
            w2vcli.train(swapped, directory / "other", spelling=False, force=True, quiet=True)
            changes = w2vcli.load().compare(directory / "other", n=100)
            top_count = sum(change.word in swaps for change in changes[:20])
            print_row(
                f"swaps {seed}" if seed else "as it is", top_count, sum(change.score >= CHANGED for change in changes)
            )
        print_row("`w2v compare`, seconds", f"{measure([*W2V, 'compare', directory / 'other']).seconds:.1f}", "")


if __name__ == "__main__":
    main()
