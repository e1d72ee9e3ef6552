"""Item vectors from an event log, beside a grid of gensim's settings.

Each user's last item is held out. The score is how often it is among the ten unseen items that are nearest by cosine to
the item before it, or to the mean of the five before it.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas
from sklearn.preprocessing import normalize

import w2vcli
from benchmarks.measure import W2V, compute_medians, make_peer_command, measure, print_header, print_row
from benchmarks.runs import create_parser, open_scratch_directory
from w2vcli.resources import count_usable_cores

GRID = [f"sg={sg},window={window},epochs={epochs}" for sg, window, epochs in product((0, 1), (5, 10), (5, 20, 50))]
_GENSIM = """import pandas
from gensim.models import Word2Vec
log = pandas.read_csv(sys.argv[1], names=["user", "item", "time"], header=0, dtype={{"item": str}})
records = [items[:-1] for items in log.sort_values("time", kind="stable").groupby("user")["item"].agg(list)]
Word2Vec(records, vector_size=128, workers={cores}, {settings}).wv.save_word2vec_format(sys.argv[2], binary=True)"""


def compute_hit_rates(records: list[list[str]]) -> list[str]:
    """Of the default model. A last item that it does not know is a miss."""
    vectors = w2vcli.load()
    rows = {word: row for row, word in enumerate(vectors.words)}
    matrix, hits = normalize(np.stack([vectors[word] for word in rows])), np.zeros(2)
    cases = [([rows[value] for value in items[:-1] if value in rows], rows.get(items[-1])) for items in records]
    cases = [(history, last) for history, last in cases if history and last is not None]
    for start, (index, recent) in product(range(0, len(cases), 1000), enumerate((1, 5))):
        batch = cases[start : start + 1000]
        scores = np.stack([matrix[history[-recent:]].mean(axis=0) for history, _ in batch]) @ matrix.T
        for cosines, (history, last) in zip(scores, batch, strict=True):
            cosines[history] = -np.inf
            hits[index] += np.count_nonzero(cosines > cosines[last]) < 10
    return [f"{value / len(records):.4f}" for value in hits]


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("log", type=Path, help="a CSV file of a user, an item and a time, with a header")
    parser.add_argument("--grid", nargs="*", default=GRID, help="gensim's keywords, such as sg=1,epochs=20")
    options = parser.parse_args()
    log = pandas.read_csv(options.log, converters={1: str})
    user, item, time = log.columns
    records = [items for items in log.sort_values(time, kind="stable").groupby(user)[item].agg(list) if len(items) > 1]
    print_header("vectors", "seconds", "hits from the last item", "from the last five")
    with open_scratch_directory() as directory:
        columns = ["--field", item, "--group-by", user, "--order-by", time, "--hold-out-last"]
        cost = compute_medians(
            [measure([*W2V, "train", options.log, *columns, "--force"]) for _ in range(options.repeats)]
        )
        print_row("w2v", f"{cost.seconds:.2f}", *compute_hit_rates(records))
        for settings in options.grid:
            command = make_peer_command(
                _GENSIM.format(cores=count_usable_cores(), settings=settings), options.log, directory / "gensim.bin"
            )
            cost = compute_medians([measure(command) for _ in range(options.repeats)])
            w2vcli.import_vectors(directory / "gensim.bin", force=True, quiet=True)
            print_row(f"gensim {settings}", f"{cost.seconds:.2f}", *compute_hit_rates(records))
