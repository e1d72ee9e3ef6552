"""Compare the standard deviation of word pairs' cosines between bootstrap models with that between disjoint corpora."""

import random
import time

import numpy as np

import w2vcli
from benchmarks.measure import print_header, print_row
from benchmarks.runs import create_parser, open_scratch_directory
from w2vcli.api.vectors import get_keyed_vectors
from w2vcli.inference.bootstrap import compute_paired_cosines, compute_variances, find_bootstrap_models

COUNT_RANGES = (10, 19), (20, 99), (100, 10**12)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("corpus", help="space-separated text")
    parser.add_argument("--slices", type=int, default=12, help="each corpus has one in this many records")
    parser.add_argument("--models", type=int, default=4, help="the number of corpora, and of bootstrap models")
    options = parser.parse_args()
    with open(options.corpus, encoding="utf-8") as file:
        lines = file.readlines()
    random.Random(0).shuffle(lines)
    models, seconds = [], []
    with open_scratch_directory() as directory:
        for index in range(options.models):
            start_time, bootstrap = time.process_time(), None if index else options.models
            w2vcli.train(
                lines[index :: options.slices], directory / str(index), bootstrap=bootstrap, seed=index, quiet=True
            )
            seconds.append(time.process_time() - start_time)
            models.append(w2vcli.load(directory / str(index)))
    words = [word for word in models[0].words if all(word in model for model in models)]
    generator, bootstrap_models = np.random.default_rng(0), find_bootstrap_models(get_keyed_vectors(models[0]))
    assert bootstrap_models is not None
    counts = np.mean([model.counts[list(map(model.index, words))] for model in models], axis=0)
    print_header("pairs", "rarer word's count", "disjoint corpora", "bootstrap", "ratio")
    for low, high in COUNT_RANGES:
        first_words = generator.choice(np.array(words)[(counts >= low) & (counts <= high)], 1000).tolist()
        candidates = np.array(words)[counts >= low].tolist()
        # Neighbours are chosen in the last corpus, which is then left out, so that the choice biases neither side.
        neighbours = [matches[-1].word for matches in models[-1].query_many(first_words, 5, among=candidates)]  # type: ignore[index]
        for name, second_words in ("random", generator.choice(candidates, 1000).tolist()), ("neighbours", neighbours):
            cosines = [list(map(model.similarity, first_words, second_words, strict=True)) for model in models[:-1]]
            pair = (
                bootstrap_models.get_unit_vectors(list(map(models[0].index, side)))
                for side in (first_words, second_words)
            )
            expected = np.var(cosines, axis=0, ddof=1).mean() ** 0.5
            actual = np.nanmean(compute_variances(compute_paired_cosines(*pair))[0]) ** 0.5
            label = f"{low} to {high}" if high < 10**12 else f"{low} and up"
            print_row(name, label, f"{expected:.4f}", f"{actual:.4f}", f"{actual / expected:.2f}")
    print(f"CPU time of a bootstrap model over a default run's: {(seconds[0] / seconds[-1] - 1) / options.models:.2f}")


if __name__ == "__main__":
    main()
