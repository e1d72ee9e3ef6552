"""Draw score against time, a panel per corpus, from the rows that `benchmarks.train --json` wrote."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

COLOURS = {"w2v": "tab:blue", "gensim": "tab:orange", "fasttext": "tab:green"}


def format_label(trainer: str) -> str:
    tool, *flags = trainer.split()
    if tool not in COLOURS:  # the directory of an earlier release
        return Path(tool).name
    if tool == "w2v" and flags[:1] in ([], ["--epochs"]):
        return f"{flags[1]} epochs" if flags else "w2v, no flags"
    if "keras" in flags:
        return "w2v on Keras"
    return f"{tool} {'skip-gram' if 'skipgram' in flags else 'CBOW'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("picture", type=Path)
    options, corpora = parser.parse_args(), defaultdict(list)
    for row in map(json.loads, options.rows.read_text().splitlines()):
        corpora[row["corpus"]].append(row)
    figure = Figure(figsize=(5.5 * len(corpora), 4.2), layout="constrained")
    for axes, (corpus, rows) in zip(figure.subplots(1, len(corpora), squeeze=False)[0], corpora.items(), strict=True):
        for row in rows:
            point, colour = (row["seconds"], row["score"]), COLOURS.get(row["trainer"].split()[0], "tab:gray")
            axes.plot(*point, "o", color=colour)
            text = format_label(row["trainer"])
            offset, alignment = (-6, "right") if text.endswith("epochs") or row["seconds"] > 50 else (6, "left")
            style = {"textcoords": "offset points", "ha": alignment, "fontsize": 8, "color": colour}
            axes.annotate(text, point, (offset, -3), **style)
        axes.set(title=Path(corpus).stem, xscale="log", xlabel="seconds, whole process", ylabel="score")
        axes.set_xticks([1, 3, 10, 30, 100, 300], ["1", "3", "10", "30", "100", "300"])
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
    figure.savefig(options.picture, dpi=110)


if __name__ == "__main__":
    main()
