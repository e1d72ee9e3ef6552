"""`w2v classify` on an imported fastText classifier, beside fastText's `predict`, as whole processes.

    python -m benchmarks.fasttext_models lid.176.ftz texts.txt

It also reports the largest difference in any label's probability, on the first 2,000 lines.
"""

import json
import os
from itertools import islice
from pathlib import Path

import w2vcli
from benchmarks.classification import FASTTEXT_PREDICT, read_output
from benchmarks.measure import W2V, make_peer_command, measure, print_header, print_row
from benchmarks.runs import create_parser, open_scratch_directory

FASTTEXT_PROBABILITIES = """
import fasttext, json
model = fasttext.load_model(sys.argv[1])
lines = open(sys.argv[2], newline="\\n")
print(json.dumps([{label[9:]: p for p, label in model.f.predict(line, -1, 0, "strict")} for line in lines]))
"""


def measure_max_difference(model: Path, texts: Path, directory: Path) -> float:
    with open(texts, "rb") as file:
        (sample := directory / "sample.txt").write_bytes(b"".join(islice(file, 2000)))
    expected = json.loads(read_output(make_peer_command(FASTTEXT_PROBABILITIES, model, sample)))
    actual = w2vcli.load(directory / "model", quiet=True).classify_many(sample, threshold=0)
    pairs = zip(actual, expected, strict=True)
    return max(abs(score - peer.get(label, 0)) for result, peer in pairs for label, score in result)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("texts", type=Path)
    arguments = parser.parse_args()
    model, texts = arguments.model.resolve(), arguments.texts.resolve()
    with open_scratch_directory() as directory:
        w2vcli.import_vectors(model, directory / "model", quiet=True)
        difference = measure_max_difference(model, texts, directory)
        one_core, classify = ["taskset", "-c", min(os.sched_getaffinity(0))], [*W2V, "classify", texts]
        peer = measure([*one_core, *make_peer_command(FASTTEXT_PREDICT, model, texts)])
        costs = {"fastText": peer, "w2v, one core": measure([*one_core, *classify]), "w2v": measure(classify)}
    print_header("", "seconds", "peak MB", "speed-up")
    for name, cost in costs.items():
        print_row(name, f"{cost.seconds:.2f}", f"{cost.megabytes:.0f}", f"{peer.seconds / cost.seconds:.1f}")
    print(f"\nLargest difference in probability: {difference:.5f}")


if __name__ == "__main__":
    main()
