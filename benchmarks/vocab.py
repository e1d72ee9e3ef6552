"""Time `w2v vocab` beside its peers, whole process, on a corpus with spaces between its words."""

import gzip
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson
import pyarrow.csv
import pyarrow.parquet

from benchmarks.measure import W2V, Command, make_peer_command, make_python_command
from benchmarks.runs import compare_commands, create_parser, open_scratch_directory

CASES = ("text", "formats", "phrases", "mongodb-lists", "mongodb-strings", "raw", "tenfold", "flood")
_BUILD_VOCAB = "from gensim.models import Word2Vec; Word2Vec(min_count=5).build_vocab(corpus_file=sys.argv[1])"
_PHRASES = """from gensim.models import Phrases, word2vec
Phrases(word2vec.LineSentence(sys.argv[1]), min_count=5, threshold=0.5, scoring="npmi").freeze()"""
_JIEBA = """import collections, jieba; counts = collections.Counter()
for line in open(sys.argv[1], encoding="utf-8"): counts.update(jieba.cut(line))"""
_PYMONGO = "import pymongo\nfor _ in pymongo.MongoClient(sys.argv[1]).bench.corpus.find({}, {sys.argv[2]: 1}): pass"


def make_vocab_command(*arguments: object) -> Command:
    return [*W2V, "vocab", *arguments, "-q"]


@contextmanager
def open_case(case: str, corpus: Path, raw: Path | None, directory: Path) -> Iterator[dict[str, Command]]:
    if case == "text":
        yield {"text": make_vocab_command(corpus), "gensim build_vocab": make_peer_command(_BUILD_VOCAB, corpus)}
    elif case == "formats":
        write_formats(corpus, directory / "formats")
        yield {"text": make_vocab_command(corpus)} | {
            path.name: make_vocab_command(path) for path in sorted((directory / "formats").iterdir())
        }
    elif case == "phrases":
        yield {
            "--phrases": make_vocab_command(corpus, "--phrases"),
            "gensim Phrases": make_peer_command(_PHRASES, corpus),
        }
    elif case.startswith("mongodb"):
        from tests.readers.mongod import Mongod

        field, stored = ("words", str.split) if case == "mongodb-lists" else ("text", str.strip)
        with Mongod(tempfile.mkdtemp(dir=directory)) as server, open(corpus, encoding="utf-8") as lines:
            server.client.bench.corpus.insert_many({field: stored(line)} for line in lines)
            server.client.admin.command("fsync")
            uri = f"mongodb://{server.address}/bench"
            yield {
                case: make_vocab_command(uri, "--collection", "corpus"),
                "pymongo scan": make_python_command(_PYMONGO, uri, field),
            }
    elif case == "raw":
        yield {"raw Chinese": make_vocab_command(raw), "jieba loop": make_peer_command(_JIEBA, raw)}
    elif case == "tenfold":
        yield {"text ten times": make_vocab_command(*[corpus] * 10)}
    else:
        with open(directory / "flood.txt", "w") as file:
            file.writelines(f"the a{n:x} b{n:x} c{n:x} d{n:x}\n" for n in range(7_500_000))
        yield {"30 million distinct tokens": make_vocab_command(directory / "flood.txt")}


def write_formats(corpus: Path, directory: Path) -> None:
    directory.mkdir()
    texts = corpus.read_text(encoding="utf-8").split("\n")
    for name, field, values in ("strings", "text", texts), ("lists", "words", map(str.split, texts)):
        lines = [orjson.dumps({field: value}) for value in values]
        (directory / f"{name}.jsonl").write_bytes(b"\n".join(lines))
        (directory / f"{name}.json").write_bytes(b"[%b]" % b",".join(lines))
    pyarrow.parquet.write_table(pyarrow.table({"words": [text.split() for text in texts]}), directory / "lists.parquet")
    pyarrow.csv.write_csv(pyarrow.table({"id": range(len(texts)), "text": texts}), directory / "strings.csv")
    (directory / "text.gz").write_bytes(gzip.compress(corpus.read_bytes(), 6))
    with zipfile.ZipFile(directory / "text.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(corpus, "corpus.txt")


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--raw", type=Path, help="unsegmented Chinese text, for the case `raw`")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    for case in (case for case in options.cases if case != "raw" or options.raw):
        with open_scratch_directory() as directory, open_case(case, options.corpus, options.raw, directory) as commands:
            compare_commands(commands, options.repeats)
