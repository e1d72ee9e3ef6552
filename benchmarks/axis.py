"""Measure how record scores follow record length, for `axis --in` and `search --all`, on axes of random seed words."""

import argparse

import numpy as np
from scipy.stats import spearmanr

import w2vcli
from benchmarks.measure import print_header, print_row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus")
    parser.add_argument("--field")
    options = parser.parse_args()
    vectors, random = w2vcli.load(options.model, quiet=True), np.random.default_rng(0)
    texts = [hit.text for hit in vectors.search_all(vectors.words[0], options.corpus, field=options.field)]
    texts = [texts[index] for index in random.permutation(len(texts))[:1500]]
    # Cutting at random separates the effect of length from that of topics, whose records differ in length.
    long_texts = [text for text in texts if len(text) >= 300]
    starts = random.integers(20, 300, len(long_texts))
    cut_texts = [text[(len(text) - length) // 2 :][:length] for text, length in zip(long_texts, starts, strict=True)]
    print_header("records", "axis: mean Spearman", "mean magnitude", "search: mean Spearman", "mean magnitude")
    for name, records in ("as written", texts), ("cut to random lengths", cut_texts):
        correlations = []
        for _ in range(8):
            seeds = random.choice(vectors.words[100:3000], 6, replace=False).tolist()
            kept = [text for text in records if not any(seed in text for seed in seeds)]
            results = (
                vectors.axis_records(kept, positive=seeds[:3], negative=seeds[3:]),
                vectors.search_all(seeds[:3], kept),
            )
            scores = ([item.score or 0 for item in result] for result in results)  # type: ignore[attr-defined]
            correlations.append([spearmanr(list(map(len, kept)), values).statistic for values in scores])
        print_row(
            name, *(f"{value:.2f}" for row in np.array(correlations).T for value in (row.mean(), abs(row).mean()))
        )


if __name__ == "__main__":
    main()
