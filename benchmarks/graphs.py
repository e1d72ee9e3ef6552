"""From an edge list to vectors, beside PecanPy, scored on the nodes' labels. Without labels, only `w2v vocab` is timed.

PecanPy pins its own libraries, so give the path of its command in another environment.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer, normalize

import w2vcli
from benchmarks.measure import W2V, print_header, print_row
from benchmarks.runs import compare_commands, create_parser, open_scratch_directory
from w2vcli.resources import count_usable_cores


def write_graph(path: Path, edges: int) -> None:
    """A node for every twenty edges, and some with far more edges than the rest."""
    random, nodes = np.random.default_rng(1), edges // 20
    ends = [random.integers(nodes, size=edges), (nodes * random.random(edges) ** 3).astype(int)]
    pyarrow.csv.write_csv(pa.table(ends, ["source", "target"]), path)


def compute_micro_f1(vectors: np.ndarray, labels: list[list[str]], splits: int) -> float:
    """Logistic regression on half of the nodes. A node with k labels is given k; with one, this is the accuracy."""
    label_matrix, scores = MultiLabelBinarizer().fit_transform(labels), []
    for seed in range(splits):
        train_rows, test_rows = np.array_split(np.random.default_rng(seed).permutation(len(labels)), 2)
        classifier = OneVsRestClassifier(LogisticRegression(max_iter=300)).fit(
            vectors[train_rows], label_matrix[train_rows]
        )
        ranks = (-classifier.decision_function(vectors[test_rows])).argsort().argsort()
        scores.append(label_matrix[test_rows][ranks < label_matrix[test_rows].sum(axis=1, keepdims=True)].mean())
    return float(np.mean(scores))


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("edges", type=Path, help="lines of two nodes; 20 million random ones are written if missing")
    parser.add_argument("labels", type=Path, nargs="?", help="lines of a node and its labels")
    parser.add_argument("--pecanpy", type=Path)
    parser.add_argument("--p", default="1")
    parser.add_argument("--q", default="1")
    parser.add_argument("--splits", type=int, default=3, help="random halves to score on")
    options = parser.parse_args()
    if not options.edges.exists():
        write_graph(options.edges, 20_000_000)
    bias = ["--p", options.p, "--q", options.q]
    with open_scratch_directory() as directory:
        commands = {"w2v": [*W2V, "train" if options.labels else "vocab", options.edges, "--format", "edges", *bias]}
        if options.pecanpy:
            mode = "FirstOrderUnweighted" if options.p == options.q == "1" else "SparseOTF"
            files = ["--input", options.edges, "--delimiter", " ", "--output", directory / "PecanPy.txt"]
            commands["PecanPy"] = [options.pecanpy, *files, *bias, "--mode", mode, "--workers", count_usable_cores()]
        compare_commands(commands, options.repeats)
        if options.labels:
            rows = [line.split() for line in options.labels.read_text().splitlines()]
            print_header("vectors", "micro-F1 of unit vectors", "as saved")
            for name in commands:
                if name != "w2v":
                    w2vcli.import_vectors(directory / f"{name}.txt", force=True, quiet=True)
                model = w2vcli.load()
                vectors, labels = np.stack([model[row[0]] for row in rows]), [row[1:] for row in rows]
                print_row(
                    name,
                    *(
                        f"{compute_micro_f1(matrix, labels, options.splits):.3f}"
                        for matrix in (normalize(vectors), vectors)
                    ),
                )
