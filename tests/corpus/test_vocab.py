import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import w2vcli
from tests.corpus.helpers import (
    RECORDS,
    TEXT,
    VOCAB_TSV,
    format_records,
    read,
    read_cached_corpus,
    read_tokens,
    read_vocab_tsv,
    write_file,
)
from tests.training.runs import interrupt
from w2vcli.corpus import cache
from w2vcli.corpus.counting import counter
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.corpus.options import find_conflicting_options
from w2vcli.model.model import Model
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.storage.directory import find_checkpoint, read_model

MODEL_DIRECTORY = Path("w2v-model")


@pytest.fixture
def corpus(w2v):
    w2v("vocab --min-count 1", write_file("a.txt", TEXT))
    return Path("a.txt")


def test_the_summary_and_the_limits_on_words(w2v):
    write_file("a.txt", TEXT * 3)
    result = w2v("vocab a.txt")
    assert "Read 6 records and 21 tokens. Kept 2 words, which cover 71.4% of the tokens. Skipped 0" in result.stderr
    assert read_cached_corpus() == [["科学", "技术", "科学"], ["技术", "科学"]] * 3
    assert w2v("vocab a.txt --min-count 1 --max-vocab 3 -q").output == ""
    assert read_vocab_tsv() == "科学\t9\n技术\t6\n2020\t3\n"
    assert "minimum count of 10" in w2v("vocab a.txt --preset classic", status=1).stderr


def test_the_hash_is_of_tokens_and_record_ends(small_batches):
    def compute_hash(corpus):
        return read(corpus)[0].corpus.hash

    assert (
        compute_hash(write_file("a.txt", TEXT * 20))
        == compute_hash(RECORDS * 20)
        == compute_hash(write_file("b.txt", f"\n {TEXT}\n\n" * 20))
    )
    different = [[["a", "b", "c"]], [["a", "c", "b"]], [["a b", "c"]], [["a", "b"], ["c"]], [["a", "b", "\nc"]]]
    assert len(set(map(compute_hash, different))) == len(different)


def test_growing_appends_words_and_adds_counts():
    base = read(RECORDS)[0]
    model, encoded = read(["b a 技术 a b rare"], base=base, grow=True, min_count=2)
    assert model.vocabulary.tsv.decode() == VOCAB_TSV.replace("技术\t2", "技术\t3") + "a\t2\nb\t2\n"
    assert encoded.counts.tolist() == [0, 1, 0, 0, 2, 2]
    kept, encoded = read(["b a 技术 a b rare"], base=base)
    assert (kept.vocabulary, format_records(kept, encoded)) == (base.vocabulary, [["技术"]])
    with pytest.raises(w2vcli.W2VError, match="update=True"):
        read(["a b"], base=base)


def test_growing_imported_vectors():
    model, _ = read(["a Z b"], base=Model(Vocabulary.from_words(["Z", "y"], [0, 0])), grow=True)
    assert model.vocabulary.tsv == b"Z\t1\ny\t0\na\t1\nb\t1\n"


def test_tokenizing_preserves_the_record_count(small_batches):
    path = write_file("b.txt", b"\n" + "科学 x ".encode() * 50 + b"\n\xff\nx\n2020")
    assert read_tokens(path, read(RECORDS)[0], skip_bad=True) == [[], ["科学"] * 50, [], [], ["2020"]]


def test_differing_options():
    model = read([TEXT], stopwords=["x", "y"])[0]
    same = {
        "min_count": 1,
        "tokenizer": "space",
        "stopwords": write_file("stop.txt", "y\nx"),
        "field": "a",
        "lower": None,
    }
    assert find_conflicting_options(same, model) == []
    other = {"min_count": 2, "tokenizer": "jieba", "phrases": True, "stopwords": ["x"]}
    assert find_conflicting_options(other, model) == ["min_count", "tokenizer", "phrases", "stopwords"]


def test_a_large_vocabulary_is_counted_exactly(w2v, monkeypatch, small_batches):
    monkeypatch.setattr(counter, "MAX_KEYS", 100)
    lines = [f"common w{number % 7} id{number} {'late' * (number > 400)}" for number in range(600)]
    lines[::100] = [f"{line} rare" for line in lines[::100]]
    w2v("vocab", write_file("a.txt", "\n".join(lines)))
    vocabulary = read_model(MODEL_DIRECTORY).vocabulary
    expected = {word: count for word, count in Counter(" ".join(lines).split()).items() if count >= 5}
    assert dict(zip(vocabulary.words, vocabulary.counts, strict=True)) == expected


def test_counts_and_offsets_beyond_32_bits():
    sums = counter.KeyCounter(pa.string(), Path("overflow"))
    for _ in range(3):
        sums.add(pa.array(["a"]), np.array([2**31 - 1]))
    assert sums.compute_totals(1)[1].tolist() == [3 * (2**31 - 1)]
    with open("ids", "wb") as file:  # a sparse file
        file.seek(4 * (2**31 + 5))
        file.write(np.array([1, 2], np.int32).data)
    encoded = EncodedCorpus(Path("ids"), 2**31 + 7, np.array([2**31 + 5, 1, 1]))
    assert (encoded.tokens, encoded.read([2**31 + 4], 4).tolist()) == (2**31 + 7, [[0, 1, 2, -1]])


def test_weights_stay_if_the_vocabulary_is_the_same_and_otherwise_need_force(w2v, corpus):
    w2v("train --dim 8")
    before = {path: path.read_bytes() for path in MODEL_DIRECTORY.iterdir()}
    assert "weights stay" in w2v("vocab a.txt --min-count 1").stderr
    assert "--force" in w2v("vocab a.txt --min-count 2", status=1).stderr
    assert {path: path.read_bytes() for path in MODEL_DIRECTORY.iterdir()} == before
    w2v("vocab a.txt --min-count 2 --force")
    assert read_model(MODEL_DIRECTORY).weights is None


def leave_unfinished_run(w2v):
    w2v("train --dim 8")
    interrupt(2, dim=8, threads=1)


def test_an_unfinished_run_is_not_dropped_silently(w2v, corpus):
    leave_unfinished_run(w2v)
    w2v("vocab a.txt --min-count 1")
    assert "--resume" in w2v("vocab a.txt --min-count 2", status=1).stderr
    assert find_checkpoint(MODEL_DIRECTORY)
    w2v("vocab a.txt --min-count 2 --force")
    assert not find_checkpoint(MODEL_DIRECTORY)


def test_a_changed_file_stops_training_and_a_touched_one_does_not(corpus):
    status = corpus.stat()
    os.utime(corpus, (0, 0))
    assert read_cached_corpus() == RECORDS
    write_file(corpus, TEXT.replace("2020", "2021"))
    os.utime(corpus, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(w2vcli.W2VError, match=r"has changed.*a\.txt"):
        read_cached_corpus()


def test_a_file_added_to_a_directory_is_a_change(w2v):
    w2v("vocab --min-count 1", write_file("data/a.txt", TEXT).parent)
    write_file("data/b.txt", "more words")
    assert "has changed" in w2v("train", status=1).stderr


def test_models_of_identical_copies_each_follow_their_own_file(w2v, corpus):
    w2v("vocab --min-count 1 -m other", write_file("copy.txt", TEXT))
    shutil.copytree(MODEL_DIRECTORY, "moved")
    write_file("copy.txt", "new text")
    assert read_cached_corpus() == read_cached_corpus("moved") == RECORDS
    assert "copy.txt" in w2v("train -m other", status=1).stderr


def test_a_deleted_file_leaves_its_snapshot(w2v, corpus):
    corpus.unlink()
    assert time.strftime("read on %Y-") in w2v("train --dim 8").stderr


@pytest.mark.parametrize("name", ["ids", "counts", "facts.json"])
def test_a_damaged_entry_is_a_cache_miss_and_is_rebuilt(w2v, corpus, name):
    path = cache.list_entries()[0].path / name
    path.write_bytes(bytes(path.stat().st_size))
    assert "w2v train CORPUS" in w2v("train", status=1).stderr
    w2v("train a.txt --dim 8")
    assert read_cached_corpus() == RECORDS


def test_the_model_holds_no_path_and_the_cache_is_private(corpus):
    assert b"a.txt" not in b"".join(path.read_bytes() for path in MODEL_DIRECTORY.iterdir())
    assert os.name != "posix" or cache.get_corpora_path().stat().st_mode & 0o077 == 0


def test_the_cached_corpus_needs_no_pyarrow(corpus):
    code = "import sys, w2vcli; w2vcli.train(dim=8); assert 'pyarrow' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_clear_keeps_entries_in_use_and_foreign_files(w2v, corpus):
    leave_unfinished_run(w2v)
    other = write_file("cache/corpora/notes/mine.txt", "mine")
    read(["idle corpus"])
    running = read(["running corpus"])[1]
    assert len(w2v("cache").stdout.splitlines()) == 3
    with cache.CacheEntry(running.path.parent).acquire():
        assert len(w2v("cache --clear").stdout.splitlines()) == 2
    assert "a.txt\tneeded" in w2v("cache --clear").stdout
    assert (read_cached_corpus(), len(cache.list_entries()), other.exists()) == (RECORDS, 1, True)


def test_entries_long_unused_are_pruned(corpus):
    idle = read(["idle corpus"])[1].path.parent
    leftover = write_file("cache/corpora/reading-12345678/ids", "of a killed job").parent
    for path in [leftover, *(entry.path for entry in cache.list_entries())]:
        os.utime(path, (0, 0))
    assert read_cached_corpus() == RECORDS  # a use
    read(["new corpus"])
    assert (idle.exists(), leftover.exists(), read_cached_corpus()) == (False, False, RECORDS)


def test_an_unusable_cache_names_the_variable(w2v, monkeypatch):
    monkeypatch.setenv("W2V_CACHE", str(write_file("a.txt", TEXT)))
    assert "W2V_CACHE" in w2v("vocab a.txt", status=1).stderr


def test_an_update_says_when_the_limit_on_words_keeps_new_ones_out(w2v):
    w2v("train --min-count 1 --max-vocab 3 --dim 8", write_file("a.txt", TEXT))
    more = write_file("b.txt", "科学 技术 new words\n")
    assert "pass --max-vocab 5" in w2v("train --update", more).stderr
    w2v("train --update --max-vocab 5", more)
    assert read_model(MODEL_DIRECTORY).vocabulary.words[3:] == ["new", "words"]


@pytest.mark.parametrize(("rare", "min_count"), [(2, 5), (40, 1)])
def test_events_have_their_own_defaults_which_are_stored(w2v, rare, min_count):
    items = [f"i{number % 7}" for number in range(100)] + [f"rare{number}" for number in range(rare)]
    log = write_file("log.csv", "user,item\n" + "".join(f"{number % 9},{item}\n" for number, item in enumerate(items)))
    w2v("vocab --field item --group-by user", log)
    w2v("train --dim 8 --window 3")
    model = read_model(MODEL_DIRECTORY)
    settings = model.history.settings
    assert (model.kind, model.corpus.min_count, model.default_vectors) == ("events", min_count, "sum")
    assert (settings.arch, settings.window, settings.noise_exponent, model.subwords) == ("skipgram", 3, -0.65, None)
    w2v("train --update", write_file("more.txt", "i1 i2 i3\n"))
    assert read_model(MODEL_DIRECTORY).kind == "events"


def test_a_log_with_long_runs_of_one_item_trains_under_the_defaults():
    random = np.random.default_rng(0)
    runs = [
        np.repeat(user % 20 * 100 + random.integers(100, size=8), random.zipf(1.8, 8).clip(max=100))
        for user in range(1500)
    ]
    log = [{"user": user, "item": item} for user, items in enumerate(runs) for item in items.tolist()]
    w2vcli.train(log, field="item", group_by="user", epochs=10, threads=1, quiet=True)
    vectors = w2vcli.load()
    assert (
        np.mean([int(vectors.similar(item, n=1)[0].word) // 100 == int(item) // 100 for item in vectors.words[:100]])
        > 0.9
    )
