"""Every option of `vocab` and `train`: its name, type, default, help and limits. A group is a section of the help.

Every command imports the groups, and none compares or prints one, so those methods are not generated.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from w2vcli.config.callback import EpochCallback
from w2vcli.config.fields import define_option
from w2vcli.paths import StrPath


def _is_encoding(name: Any) -> bool:
    try:
        return isinstance("".encode(name), bytes)
    except LookupError, TypeError, ValueError:
        return False


def _is_word_list(value: Any) -> bool:
    entries = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return all(isinstance(entry, str | os.PathLike) for entry in entries)


def _is_string_list(value: Any) -> bool:
    names = value if isinstance(value, list | tuple) else [value]
    return bool(names) and all(isinstance(name, str) and name for name in names)


MAX_DIM = 4096
_COUNT = 1, 2**63 - 1
_ENCODING = _is_encoding, "the name of an encoding, such as gb18030 or utf-16"
_JSON = lambda value: isinstance(value, str | Mapping), "a JSON object"
_DELIMITER = (
    lambda value: isinstance(value, str) and bool(re.fullmatch(r'[^"\r\n\0]+', value)),
    "text without quotes or line breaks",
)
_GAP = lambda value: isinstance(value, str | int | float), "a duration, such as 30m, or a number"
_WORD_LIST: dict[str, Any] = {
    "accepts": (_is_word_list, "a file, or a list of words and pathlib.Path objects"),
    "metavar": "FILE",
    "repeated_type": Path,
}
_MODEL_DIRECTORY: dict[str, Any] = {
    "accepts": (lambda value: isinstance(value, str | os.PathLike) and value != "", "a model directory"),
    "metavar": "DIR",
}
_KERAS = ("keras",)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ReadingOptions:
    """Reading"""

    format: str | None = define_option(
        None, "text, jsonl (or json), csv, tsv, xlsx, parquet, baskets, edges or adjlist.", default_text="by extension"
    )
    field: str | None = define_option(
        None, "The field to read, dotted if nested, or a column's number.", default_text="words, else text"
    )
    encoding: str | None = define_option(
        None, "The files' encoding, such as gb18030.", default_text="utf-8", accepts=_ENCODING
    )
    delimiter: str | None = define_option(
        None,
        "A table's delimiter, such as ';', '::', tab or space.",
        default_text="detected",
        accepts=_DELIMITER,
        metavar="TEXT",
    )
    header: bool | None = define_option(None, "Whether a table's first row names its columns.", default_text="detected")
    sheet: str | None = define_option(None, "The sheet of a workbook.", default_text="the one that has the columns")
    collection: str | None = define_option(None, "The MongoDB collection.")
    filter: str | Mapping[str, Any] | None = define_option(
        None, "Read only the MongoDB documents that match.", accepts=_JSON, metavar="JSON"
    )
    where: str | Sequence[str] | None = define_option(
        None,
        "Read only rows for which this holds, such as year>=2020.",
        accepts=(_is_string_list, "a condition or a list of conditions"),
        metavar="CONDITION",
        repeated_type=str,
    )
    limit: int | None = define_option(None, "Read only the first N records.", limits=_COUNT)
    skip_bad: bool = define_option(False, "Count and skip broken records.")
    paragraphs: bool = define_option(False, "Join wrapped lines: a record ends at a blank line.")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class EventOptions:
    """Events"""

    group_by: str | Sequence[str] | None = define_option(
        None,
        "The column, such as a user, whose events make one record.",
        accepts=(_is_string_list, "a column name or a list of column names"),
        repeated_type=str,
    )
    order_by: str | None = define_option(
        None, "The column of times.", default_text="the source's order", requires="group_by"
    )
    time_format: str | None = define_option(
        None,
        "The times' strptime format, such as '%d/%m/%Y %H:%M', or number.",
        default_text="detected",
        metavar="FORMAT",
    )
    gap: str | float | None = define_option(
        None,
        "Start a new record after such a pause: 30m, or a number.",
        accepts=_GAP,
        metavar="TIME",
        requires="order_by",
    )
    hold_out_last: bool = define_option(False, "Leave out each record's last item, for `eval --next`.")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GraphOptions:
    """Graphs, with --format edges or adjlist"""

    walks: int | None = define_option(
        None, "Walks from each node.", default_text="10 to 30, by the graph", limits=(1, 10_000)
    )
    walk_length: int = define_option(80, "Nodes in a walk.", limits=(2, 10_000))
    directed: bool = define_option(False, "Follow an edge only from its first node to its second.")
    weights: bool = define_option(False, "The third column is the edge's weight.")
    ignore_columns: bool = define_option(False, "Ignore the columns after the nodes and the weight.")
    bipartite: bool | None = define_option(
        None, "The two columns are separate id spaces: nodes become source:ID and target:ID."
    )
    comments: bool | None = define_option(
        None, "Whether lines that start with #, % or // are comments.", default_text="detected"
    )
    p: float = define_option(1.0, "node2vec's return parameter: below 1, walks turn back more.", limits=(1e-3, 1e3))
    q: float = define_option(1.0, "node2vec's in-out parameter: below 1, walks go further afield.", limits=(1e-3, 1e3))


@dataclass(frozen=True, repr=False, eq=False)
class SourceOptions(GraphOptions, EventOptions, ReadingOptions):
    """Everything that decides which records a source gives."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class VocabularyOptions:
    """Vocabulary"""

    min_count: int = define_option(5, "Drop words that occur less often.", default_text="5 for text", limits=_COUNT)
    max_vocab: int | None = define_option(None, "Keep only the N most frequent words.", limits=_COUNT)
    tokenizer: str = define_option(
        "auto", "How to split text into words.", choices=("auto", "space", "words", "jieba", "icu", "chars")
    )
    lower: bool = define_option(False, "Lower-case every word.")
    nfkc: bool = define_option(False, "Fold full-width and other variant characters: ＮＢＡ is NBA.")
    simplified: bool = define_option(False, "Turn traditional Chinese into simplified.")
    stopwords: StrPath | Collection[StrPath] | None = define_option(None, "Words to drop, one a line.", **_WORD_LIST)
    user_dict: StrPath | Collection[StrPath] | None = define_option(
        None, "Words to keep whole in raw text.", **_WORD_LIST
    )
    terms: bool | None = define_option(
        None, "Join the terms that jieba splits, as in 一带一路.", default_text="on for raw Chinese"
    )
    phrases: bool = define_option(False, "Join collocations, as in new_york.")
    phrase_threshold: float = define_option(0.5, "A phrase's minimum NPMI.", limits=(1e-9, 1), requires="phrases")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TrainingOptions:
    """Training"""

    arch: str = define_option(
        "cbow",
        "Predict a word from its window, or the window from the word.",
        default_text="cbow for text",
        choices=("cbow", "skipgram"),
    )
    neg: int = define_option(
        16, "Negative samples per centre word.", default_text="12 or 16 for text; up to 32 for events", limits=(1, 1024)
    )
    dim: int = define_option(128, "Dimensions of a vector.", limits=(1, MAX_DIM))
    window: int = define_option(
        5, "Maximum context words on each side.", default_text="5 or 6 for text", limits=(1, 256)
    )
    epochs: int = define_option(5, "Passes over the corpus.", default_text="by the corpus's size", limits=(1, 100_000))
    sample: float = define_option(
        1e-4, "Subsample words above this frequency; 0 keeps all.", default_text="by size", limits=(0, 1)
    )
    lr: float = define_option(
        0.06, "The starting learning rate.", default_text="by architecture, optimiser and epochs", limits=(1e-9, 1e6)
    )
    decay: float = define_option(
        0.0,
        "Weight decay: over the run, input vectors shrink by e to this power.",
        default_text="by epochs",
        limits=(0, 20),
    )
    loss: str = define_option("sigmoid", "CBOW's loss. Skip-gram has only sigmoid.", choices=("softmax", "sigmoid"))
    noise_exponent: float = define_option(
        0.75, "Negatives are drawn by count to this power.", default_text="0.75; -0.65 for events", limits=(-1, 2)
    )
    spelling: bool | None = define_option(
        None, "Fit subword vectors, and blend them in.", default_text="on for text", before=False
    )
    bootstrap: int | None = define_option(
        None, "Also train N models on resampled records, for intervals and stability.", limits=(2, 1000), before=None
    )
    repeatable: bool = define_option(
        False, "Give the same files on every run with this seed and thread count.", before=False, engines=("cpu",)
    )
    seed: int = define_option(1, "With --repeatable or --threads 1, a seed repeats its weights.", limits=(0, 2**63 - 1))
    engine: str = define_option("cpu", "The training back end.", choices=("cpu", "keras", "gpu"))
    preset: str | None = define_option(None, "The published Keras recipes.", choices=("classic",), engines=_KERAS)
    pooling: str = define_option("mean", "How CBOW pools its window.", choices=("mean", "sum"), engines=_KERAS)
    fixed_window: bool = define_option(False, "Always use the full window.", engines=_KERAS)
    optimizer: str = define_option("sgd", "The optimiser.", choices=("sgd", "adam"), engines=_KERAS)
    batch_size: int | None = define_option(None, "Examples in a step.", limits=(1, 2**20), engines=_KERAS)
    tie: bool = define_option(False, "Share one matrix between inputs and outputs.", engines=_KERAS)
    bias: bool = define_option(False, "Train a bias for each word.", engines=_KERAS)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ClassifierOptions:
    """Classifier"""

    labels: str | None = define_option(
        None,
        "Also train a classifier for this column. In plain text, `label` is each line's __label__ tokens or else its "
        "file's subdirectory.",
        metavar="COLUMN",
        flag_value="label",
    )
    pretrained: StrPath | None = define_option(
        None,
        "Copy this model's vectors, and train only the classifier.",
        requires="labels",
        **_MODEL_DIRECTORY,
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ItemOptions:
    """Attributes and alignment"""

    attributes: str | os.PathLike[str] | Iterable[Any] | None = define_option(
        None,
        "A table of items, nodes or words, then their categories, lists or text. New items get inferred vectors.",
        accepts=(
            lambda value: (
                hasattr(value, "columns")
                or (isinstance(value, os.PathLike | Iterable) and not isinstance(value, Mapping | bytes))
            ),
            "a file, a data frame or a list of dicts",
        ),
        metavar="FILE",
    )
    align_to: StrPath | None = define_option(
        None,
        "Rotate the new vectors onto this model's, which may be the one being replaced.",
        **_MODEL_DIRECTORY,
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RunOptions:
    """The run"""

    threads: int | None = define_option(
        None, "Threads to train on.", default_text="every usable core", limits=(1, 1024)
    )
    ray: str | None = define_option(
        None, "Train on the Ray cluster at HOST:PORT; `local` starts a private one.", metavar="ADDRESS"
    )
    workers: int | None = define_option(
        None,
        "Ray workers, each with --threads threads.",
        default_text="one a machine",
        limits=(1, 1024),
        requires="ray",
    )
    checkpoint_every: float = define_option(180.0, "Seconds between checkpoints.", limits=(1e-3, 1e9))
    resume: bool = define_option(False, "Continue an unfinished run.")
    update: bool = define_option(False, "Add the corpus's new words and continue from the weights.")
    keep_vocab: bool = define_option(False, "Train from scratch on another corpus, with the stored words.")
    force: bool = define_option(False, "Start over, discarding an unfinished run or weights that cannot be remade.")


@dataclass(frozen=True, repr=False, eq=False)
class CorpusOptions(VocabularyOptions, SourceOptions):
    """Everything that decides how a corpus becomes ids."""


@dataclass(frozen=True, repr=False, eq=False)
class _CommonArguments:
    corpus: Any = None
    model: StrPath | None = None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class VocabArguments(CorpusOptions, _CommonArguments):
    """Options"""

    preset: str | None = define_option(None, "classic: a minimum count of 10.", choices=("classic",))
    force: bool = define_option(False, "Discard weights that do not fit the new vocabulary.")
    quiet: bool = define_option(False, "Show no progress or messages.")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TrainArguments(CorpusOptions, RunOptions, ItemOptions, ClassifierOptions, TrainingOptions, _CommonArguments):
    """Options"""

    callback: EpochCallback | None = define_option(
        None,
        "A function that is called with an EpochMetrics after each epoch.",
        accepts=(callable, "a function"),
        python_only=True,
    )
    quiet: bool = define_option(False, "Show no progress or messages.")
