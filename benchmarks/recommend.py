"""Recommendations: their quality on a log or a graph, and the cost of a large batch.

log    Trains without each user's last item, and ranks it among the unseen items, beside directed counts.
links  Trains without a tenth of the edges, and ranks each among the non-neighbours, beside personalised PageRank.
batch  Times `w2v recommend` on copies of a log, beside `implicit`'s batch `recommend` at the same dimensions.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas
from scipy.sparse import csr_array, diags_array

import w2vcli
from benchmarks.measure import W2V, make_peer_command, measure, print_header, print_row, run_command
from benchmarks.runs import create_parser, open_scratch_directory
from w2vcli.transitions.counting import count_transitions
from w2vcli.transitions.histories import Histories

_COLUMNS = ["--field", "item", "--group-by", "user", "--order-by", "time"]
_IMPLICIT = """import time, numpy, scipy.sparse, threadpoolctl
from implicit.cpu.als import AlternatingLeastSquares
threadpoolctl.threadpool_limits(1, "blas")  # as implicit advises
users, items, _ = numpy.loadtxt(sys.argv[1], int, delimiter=",", skiprows=1, unpack=True)
seen = scipy.sparse.csr_matrix((numpy.ones(len(users), "f4"), (users, items)))
model, rng = AlternatingLeastSquares(factors=128), numpy.random.default_rng(0)
model.user_factors, model.item_factors = (rng.standard_normal((count, 128), "f4") for count in seen.shape)
start = time.perf_counter()
model.recommend(numpy.arange(int(sys.argv[2])), seen[: int(sys.argv[2])], N=10)
print(time.perf_counter() - start, file=sys.stderr)"""


def print_ranks(method: str, ranks: Any, case_count: int) -> None:
    ranks = np.asarray(ranks)[np.asarray(ranks) <= 10]
    print_row(method, f"{len(ranks) / case_count:.4f}", f"{(1 / ranks).sum() / case_count:.4f}")


def compute_ranks(scores: Any, targets: Any) -> Any:
    """Return the rank of each row's target. Ties go to the lower column, and a score that is not positive misses."""
    target_scores = scores[np.arange(len(targets)), targets][:, None]
    is_ahead = (scores > target_scores) | ((scores == target_scores) & (np.arange(scores.shape[1]) < targets[:, None]))
    return np.where(target_scores[:, 0] > 0, is_ahead.sum(axis=1) + 1, np.inf)


def benchmark_log(path: Path) -> None:
    log = pandas.read_csv(path, names=["user", "item", "time"], header=0).sort_values(["user", "time"], kind="stable")
    log = log[log.duplicated("user", keep=False)].assign(item=lambda frame: pandas.factorize(frame.item)[0])
    is_last = ~log.duplicated("user", keep="last")
    earlier, last = log[~is_last], log[is_last]
    with open_scratch_directory() as directory:
        earlier.to_csv(log_path := directory / "log.csv", index=False)
        output = directory / "out.parquet"
        training = measure([*W2V, "train", log_path, *_COLUMNS])
        batch_cost = measure([*W2V, "recommend", log_path, *_COLUMNS, "-o", output])
        result = pandas.read_parquet(output).rename(columns={"group": "user"})
    print_header("method", "hit rate at 10", "MRR")
    ranks = result.merge(last[["user", "item"]].astype(str))["rank"]
    print_ranks(f"w2v: {training.seconds:.1f} s to train, {batch_cost.seconds:.1f} s to recommend", ranks, len(last))
    item_count, rows = log.item.max() + 1, earlier.item.to_numpy(np.int32)
    histories = Histories(rows, np.append(0, earlier.groupby("user").size().cumsum()))
    matrix = count_transitions(np.insert(rows, histories.offsets[1:], -1), item_count)
    counts = np.bincount(rows, minlength=item_count) + 5.0
    matrix = (diags_array(counts**-0.5) @ (matrix + matrix.T / 2) @ diags_array(counts**-0.25)).astype(np.float32)
    ranks = []
    for batch in np.array_split(np.arange(len(last)), len(last) // 200 + 1):
        selected = histories.select(batch)
        scores = (selected.compute_weights(0.6, item_count) @ matrix).toarray()
        scores[np.arange(len(batch)).repeat(selected.lengths), selected.rows] = 0
        ranks.extend(compute_ranks(scores, last.item.to_numpy()[batch]))
    print_ranks("directed counts", ranks, len(last))


def benchmark_links(path: Path, seed: int) -> None:
    edges = np.unique(np.sort(np.loadtxt(path, int), axis=1), axis=0)
    edges = np.random.default_rng(seed).permutation(edges[edges[:, 0] != edges[:, 1]])
    held_out, training = np.split(edges, [len(edges) // 10])
    cases = np.concatenate([held_out, held_out[:, ::-1]])
    with open_scratch_directory():
        w2vcli.train(training.tolist(), format="edges", quiet=True)
        result = w2vcli.load().recommend(training.tolist(), format="edges").to_pandas()
    print_header("method", "hits at 10", "MRR")
    print_ranks("w2v", result.merge(pandas.DataFrame(cases.astype(str), columns=["group", "item"]))["rank"], len(cases))
    adjacency = csr_array((np.ones(len(training), np.float32), tuple(training.T)), (edges.max() + 1,) * 2)
    adjacency += adjacency.T
    steps = diags_array(1 / np.maximum(adjacency.sum(axis=1), 1)) @ adjacency
    scores = restarts = (np.arange(edges.max() + 1) == cases[:, :1]).astype(np.float32)
    for _ in range(50):
        scores = 0.15 * restarts + 0.85 * (scores @ steps)
    scores[(adjacency[cases[:, 0]].toarray() + restarts) > 0] = 0
    print_ranks("personalised PageRank", compute_ranks(scores, cases[:, 1]), len(cases))


def benchmark_batch(source: Path, copy_count: int, peer_user_count: int | None) -> None:
    """The log is `copy_count` copies of `source`, with distinct ids. Its training run is short."""
    log = pandas.read_csv(source, names=["user", "item", "time"], header=0)
    ids = {name: pandas.factorize(log[name])[0] * copy_count for name in ("user", "item")}
    log = pandas.concat(log.assign(user=ids["user"] + copy, item=ids["item"] + copy) for copy in range(copy_count))
    user_count = log.user.nunique()
    peer_user_count = peer_user_count or user_count
    print(f"{user_count:,} users, {log.item.nunique():,} items")
    with open_scratch_directory() as directory:
        log.to_csv(path := directory / "log.csv", index=False)
        measure([*W2V, "train", path, *_COLUMNS, "--epochs", 10, "--neg", 16, "--min-count", 1])
        print_header("tool", "seconds", "MB")
        cost = measure([*W2V, "recommend", path, *_COLUMNS, "-o", directory / "out.parquet"])
        print_row("w2v recommend, whole command", f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}")
        cost, stderr = run_command(make_peer_command(_IMPLICIT, path, peer_user_count))
        seconds = float(stderr.split()[-1]) * user_count / peer_user_count
        print_row(
            f"implicit, the call alone, from {peer_user_count:,} users", f"{seconds:.1f}", f"{cost.megabytes:.0f}"
        )


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("job", choices=["log", "links", "batch"])
    parser.add_argument("path", type=Path, help="a CSV file of user, item and time, or integer edges")
    parser.add_argument("--copies", type=int, default=9, help="of the log, for batch")
    parser.add_argument("--peer-users", type=int, help="time implicit on this many users, and scale its time")
    options = parser.parse_args()
    if options.job == "log":
        benchmark_log(options.path)
    elif options.job == "links":
        for seed in range(options.repeats):
            benchmark_links(options.path, seed)
    else:
        benchmark_batch(options.path, options.copies, options.peer_users)
