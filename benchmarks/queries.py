"""Time queries, texts, evaluation, import and export beside gensim, as whole processes.

    python -m benchmarks.queries MODEL --analogies questions-words.txt
    python -m benchmarks.queries CHINESE_MODEL --titles titles.txt --only texts
    python -m benchmarks.queries MODEL --only similar-loop
    python -m benchmarks.queries OLD_MODEL --corpus corpus.txt --baseline OLD_CHECKOUT --only search vector-text

MODEL is a trained model's directory. gensim loads the same vectors from its own format, memory-mapped, which is its
fastest way. The large model is random vectors. The million texts each join two halves of random titles, so few repeat.
`similar-loop` times 3,000 calls within the process, the first ones included. `search` and `vector-text` are compared
with the earlier w2v in the directory `--baseline`, which must be able to open MODEL.
"""

import random
from pathlib import Path
from statistics import median

import w2vcli
from benchmarks.measure import (
    W2V,
    Command,
    make_peer_command,
    make_python_command,
    make_release_command,
    measure,
    print_header,
    print_row,
    run_command,
)
from benchmarks.runs import compare_commands, create_parser, open_scratch_directory

QUERIES, TEXTS, LARGE_WORDS = 10_000, 1_000_000, 2_000_000
LOAD = "kv = KeyedVectors.load(sys.argv[1], mmap='r')\n"
SIMILAR = LOAD + "print(kv.most_similar(sys.argv[2]))"
NEIGHBOURS = """
for asked in {}:
    sys.stdout.write("".join(f"{{asked}}\\t{{word}}\\t{{score:.4f}}\\n" for word, score in kv.most_similar(asked)))
"""
LOOP = """
import time
words = open(sys.argv[2], encoding="utf-8").read().split("\\n")[:-1][:3000]
start = time.perf_counter()
for word in words:
    find_similar(word)
print((time.perf_counter() - start) / len(words), file=sys.stderr)
"""
MEANS = """
import jieba
with open(sys.argv[2], encoding="utf-8") as lines:
    means = np.array([kv.get_mean_vector(jieba.lcut(line)) for line in lines])
"""
IMPORT = "KeyedVectors.load_word2vec_format(sys.argv[1], binary={}).save(sys.argv[2], separately=['vectors'])"
MAKE_LARGE = f"""
kv = KeyedVectors(128)
kv.index_to_key = [f"word{{row}}" for row in range({LARGE_WORDS})]
kv.key_to_index = {{word: row for row, word in enumerate(kv.index_to_key)}}
kv.vectors = np.random.default_rng(0).standard_normal(({LARGE_WORDS}, 128), np.float32)
kv.save(sys.argv[1], separately=["vectors"])
kv.save_word2vec_format(sys.argv[2], binary=True)
"""


def make_gensim_command(script: str, *arguments: object) -> Command:
    return make_peer_command("import sys, numpy as np\nfrom gensim.models import KeyedVectors\n" + script, *arguments)


def list_jobs(work_directory: Path, model: Path, analogies: Path | None) -> dict[str, tuple[Command, Command]]:
    """For each job, our command and gensim's."""
    ours, kv, texts, out = (
        ["-m", model],
        work_directory / "model.kv",
        work_directory / "texts.txt",
        work_directory / "out",
    )
    word = (work_directory / "queries.txt").read_text("utf-8").partition("\n")[0]
    return {
        "similar": ([*W2V, "similar", *ours, "--", word], make_gensim_command(SIMILAR, kv, word)),
        "similar-large": (
            [*W2V, "similar", "-m", work_directory / "large", "word7"],
            make_gensim_command(SIMILAR, work_directory / "large.kv", "word7"),
        ),
        "piped-queries": (
            [*W2V, "query", *ours],
            make_gensim_command(LOAD + NEIGHBOURS.format("map(str.strip, sys.stdin)"), kv),
        ),
        "all-neighbours": (
            [*W2V, "export", f"{out}.tsv", "--format", "neighbours", *ours],
            make_gensim_command(LOAD + NEIGHBOURS.format("kv.index_to_key"), kv),
        ),
        "texts": (
            [*W2V, "vector", "--text", texts, "-o", f"{out}.npy", *ours],
            make_gensim_command(LOAD + MEANS + "np.save(sys.argv[3], means)", kv, texts, out),
        ),
        "analogies": (
            [*W2V, "eval", analogies, *ours],
            make_gensim_command(LOAD + "print(kv.evaluate_word_analogies(sys.argv[2])[0])", kv, analogies),
        ),
        "import-text": (
            [*W2V, "import", work_directory / "model.txt", "-m", work_directory / "imported", "--force"],
            make_gensim_command(IMPORT.format(False), work_directory / "model.txt", f"{out}.kv"),
        ),
        "export-text": (
            [*W2V, "export", f"{out}.txt", *ours],
            make_gensim_command(LOAD + "kv.save_word2vec_format(sys.argv[2])", kv, f"{out}.txt"),
        ),
    }


def list_corpus_jobs(work_directory: Path, model: Path, corpus: Path, baseline: Path) -> dict[str, dict[str, Command]]:
    """For each job, our command and that of the w2v in `baseline`."""
    query = w2vcli.load(model, mmap=True).words[1000]
    jobs = {
        "search": ["search", "--in", corpus, "-m", model, "--", query],
        "vector-text": ["vector", "--text", corpus, "-o", work_directory / "out.npy", "-m", model],
    }
    old_w2v = make_release_command(baseline)
    return {name: {f"{name}: w2v": [*W2V, *job], f"{name}: baseline": [*old_w2v, *job]} for name, job in jobs.items()}


def compare_loops(work_directory: Path, model: Path, repeats: int) -> None:
    """Print the time per call of a Python loop over `similar`, and of one over gensim's `most_similar`."""
    queries = work_directory / "queries.txt"
    commands = [
        make_python_command("import w2vcli\nfind_similar = w2vcli.load(sys.argv[1]).similar" + LOOP, model, queries),
        make_gensim_command(
            "find_similar = KeyedVectors.load(sys.argv[1]).most_similar" + LOOP, work_directory / "model.kv", queries
        ),
    ]
    rounds = [[float(run_command(command)[1].split()[-1]) for command in commands] for _ in range(repeats)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    print_header("job", "microseconds a call", "x the first row's time")
    for name, seconds in ("w2v", ours), ("gensim", theirs):
        print_row(f"similar-loop: {name}", f"{seconds * 1e6:.0f}", f"{seconds / ours:.2f}")


def prepare(work_directory: Path, model: Path, titles: Path | None, large: bool) -> None:
    """gensim's copy of the model, and the other inputs. Those that `work_directory` has are kept."""
    rng = random.Random(0)
    if not (work_directory / "queries.txt").exists():
        vectors = w2vcli.load(model)
        vectors.export(work_directory / "model.txt")
        vectors.export(work_directory / "model.bin")
        measure(make_gensim_command(IMPORT.format(True), work_directory / "model.bin", work_directory / "model.kv"))
        query_words = rng.sample(vectors.words, min(QUERIES, len(vectors)))
        (work_directory / "queries.txt").write_text("".join(f"{word}\n" for word in query_words), "utf-8")
    if titles and not (work_directory / "texts.txt").exists():
        lines = titles.read_text("utf-8").splitlines()
        pairs = zip(rng.choices(lines, k=TEXTS), rng.choices(lines, k=TEXTS), strict=True)
        (work_directory / "texts.txt").write_text(
            "".join(f"{a[: len(a) // 2]}{b[len(b) // 2 :]}\n" for a, b in pairs), "utf-8"
        )
    if large and not (work_directory / "large").exists():
        binary = work_directory / "large.bin"
        measure(
            make_gensim_command(MAKE_LARGE, work_directory / "large.kv", binary),
            [*W2V, "import", binary, "-m", work_directory / "large"],
        )
        binary.unlink()


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--analogies", type=Path, help="a test set, for the job of that name")
    parser.add_argument("--titles", type=Path, help="raw Chinese, a title a line, for the job `texts`")
    parser.add_argument("--corpus", type=Path, help="text, for the jobs `search` and `vector-text`")
    parser.add_argument("--baseline", type=Path, help="a directory with an earlier `w2vcli`, for those jobs")
    parser.add_argument("--only", nargs="*", help="the jobs to time; with none named, just prepare --work")
    parser.add_argument("--work", type=Path, help="keep the prepared inputs in this directory, and use them again")
    options = parser.parse_args()
    lacks_input = {"analogies": not options.analogies, "texts": not options.titles}
    with open_scratch_directory() as directory:
        (work_directory := options.work or directory).mkdir(exist_ok=True)
        if options.corpus and options.baseline:
            jobs = list_corpus_jobs(work_directory, options.model, options.corpus, options.baseline)
            for name in [name for name in jobs if options.only is None or name in options.only]:
                compare_commands(jobs[name], options.repeats)
            if options.only and set(options.only) <= set(jobs):
                return
        prepare(
            work_directory, options.model, options.titles, large=options.only is None or "similar-large" in options.only
        )
        if options.only is None or "similar-loop" in options.only:
            compare_loops(work_directory, options.model, options.repeats)
        for name, (ours, theirs) in list_jobs(work_directory, options.model, options.analogies).items():
            if (options.only is None or name in options.only) and not lacks_input.get(name):
                compare_commands(
                    {f"{name}: w2v": ours, f"{name}: gensim": theirs}, options.repeats, work_directory / "queries.txt"
                )


if __name__ == "__main__":
    main()
