"""Train with w2v and its peers in turn; print whole-process seconds, peak memory and scores.

python -m benchmarks.train corpus.txt --eval pairs.txt analogies.txt --suite cbow skipgram
python -m benchmarks.train corpus.txt --eval pairs.txt --suite --also OLD_CHECKOUT --also w2v
"""

import json
from pathlib import Path

import w2vcli
from benchmarks.measure import compute_medians, print_header, print_row
from benchmarks.runs import create_parser, is_peer, open_scratch_directory, train
from w2vcli.resources import count_usable_cores

PEER_SETTINGS = "--epochs 5 --sample 1e-4 --no-spelling"
"""With these, w2v does the peers' job."""
SUITES = {
    "cbow": ["gensim --neg 16", f"w2v --neg 16 {PEER_SETTINGS}"],
    "skipgram": ["gensim --arch skipgram --neg 5", f"w2v --arch skipgram {PEER_SETTINGS}"],
    "keras": ["gensim --neg 16", f"w2v --engine keras {PEER_SETTINGS}"],
    "fasttext": ["fasttext --neg 5"],
    "curve": ["w2v --epochs 2", "w2v"],
}


def main() -> None:
    parser = create_parser(__doc__, scored=True)
    parser.add_argument("--suite", nargs="*", choices=SUITES, default=["cbow", "curve", "skipgram"])
    parser.add_argument("--also", action="append", default=[], metavar="TRAINER", help="such as 'gensim --dim 300'")
    parser.add_argument("--held-out", type=Path, nargs="*", default=[], help="test sets that chose no default")
    parser.add_argument("--flags", default="", help="added to every trainer, such as '--dim 300'")
    parser.add_argument("--threads", type=int, default=count_usable_cores())
    parser.add_argument("--peer-repeats", type=int, default=1, help="runs of the peers, which take most of the time")
    parser.add_argument("--json", type=Path, help="append the rows to this file, for benchmarks.chart")
    options = parser.parse_args()
    names = [*(name for suite in options.suite for name in SUITES[suite]), *options.also]
    results = {f"{name} {options.flags}".strip(): [] for name in names}
    with open_scratch_directory():
        w2vcli.train([["compile", "the", "kernel"]] * 5, quiet=True)
    for repeat in range(options.repeats):
        for trainer, runs in results.items():
            if not is_peer(trainer) or repeat < options.peer_repeats:
                command = f"{trainer} --threads {options.threads} --seed {repeat + 1}"
                runs.append(train(command, options.corpus, options.eval, options.held_out))
    print_header("trainer", "seconds", "peak MB", "score", "held out", "x the last row above that is not w2v")
    baseline = None
    for trainer, runs in results.items():
        seconds, megabytes, score, _, held_out_score = compute_medians(runs)
        baseline = baseline if trainer.startswith("w2v") else seconds
        ratio = f"{baseline / seconds:.2f}" if baseline else ""
        print_row(f"`{trainer}`", f"{seconds:.2f}", f"{megabytes:.0f}", f"{score:.3f}", f"{held_out_score:.3f}", ratio)
        if options.json:
            with options.json.open("a") as file:
                row = {"corpus": options.corpus.name, "trainer": trainer, "seconds": seconds, "score": score}
                print(json.dumps(row), file=file)


if __name__ == "__main__":
    main()
