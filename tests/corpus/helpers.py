import json
from pathlib import Path

import numpy as np

from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.loader import create_corpus_tokenizer, iter_token_blocks, load_cached_corpus, read_corpus
from w2vcli.progress import Reporter
from w2vcli.storage.directory import read_model

QUIET = Reporter(quiet=True)
RECORDS = [["科学", "技术", "科学"], ["café", "技术", "科学", "2020"]]
TEXT = "科学 技术 科学\ncafé 技术 科学 2020\n"
VOCAB_TSV = "科学\t3\n技术\t2\n2020\t1\ncafé\t1\n"


def write_file(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def format_jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def read_vocab_tsv(model_directory="w2v-model"):
    return Path(model_directory, "vocab.tsv").read_bytes().decode()


def format_records(model, encoded):
    """An encoded corpus as lists of words."""
    records = [[]]
    for row in np.fromfile(encoded.path, np.int32).tolist():
        if row < 0:
            records.append([])
        else:
            records[-1].append(model.vocabulary.words[row])
    assert records.pop() == []
    return records


def read_cached_corpus(model_directory="w2v-model"):
    """What `train` would read."""
    model = read_model(Path(model_directory))
    return format_records(model, load_cached_corpus(model, Path(model_directory), QUIET))


def read(corpus, base=None, grow=False, **options):
    return read_corpus(corpus, {"min_count": 1, **options}, Path("w2v-model"), QUIET, base=base, grow=grow)


def read_records(corpus, **options):
    return format_records(*read(corpus, **options))


def read_tokens(corpus, model, **options):
    """Each record's known words, as the model's rules split it."""
    records = [[]]
    for block in iter_token_blocks(create_corpus_tokenizer(corpus, options, model), QUIET):
        words = block.words.to_pylist()
        for number in block.ids:
            if number == END_OF_RECORD:
                records.append([])
            elif words[number] in model.vocabulary.index:
                records[-1].append(words[number])
    return records[:-1]
