"""`train --labels`, `classify` and `eval` on a classifier, from the command line and from Python."""

import csv
import json
import shutil
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import w2vcli
from tests.classification.helpers import make_examples
from w2vcli.classification import batching
from w2vcli.config.defaults import get_labeled_run_epochs
from w2vcli.errors import Interrupted
from w2vcli.inference import classifier_fit

EXAMPLES, QUERIES = make_examples(300), ["t0w1 t0w2 filler1", "t2w3 filler2", "t1w1"]
EXPECTED = ["topic0", "topic2", "topic1"]
RECORDS = [{"text": text, "topic": labels[0]} for text, labels in EXAMPLES]
FAST = {"threads": 1, "dim": 12, "spelling": False, "quiet": True}
FLAGS = "--threads 1 --dim 12 --no-spelling"


def write_csv(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def predict(model=None):
    return [result[0].label for result in w2vcli.load(model).classify_many(QUERIES)]


def list_cached_records():
    return list(Path("cache").rglob("labeled*"))


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("classifier")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("W2V_CACHE", str(directory / "cache"))
        w2vcli.train(iter(RECORDS), directory / "model", labels="topic", **FAST)
    return directory / "model"


@pytest.fixture
def model(trained_directory):
    write_csv("train.csv", RECORDS)
    write_csv("new.csv", [{"id": f"0{index}", "text": text} for index, text in enumerate(QUERIES)])
    return shutil.copytree(trained_directory, Path("w2v-model"))


def test_unlabelled_records_train_only_the_vectors(w2v):
    write_csv("train.csv", RECORDS + [{"text": "extra t0w1", "topic": ""}] * 9)
    assert "on 300 records" in (stderr := w2v(f"train train.csv --labels topic {FLAGS}").stderr)
    assert "held-out accuracy is 1.000" in stderr
    assert "extra" in w2vcli.load()
    assert predict() == EXPECTED
    assert not list_cached_records()


def test_fasttext_lines_on_standard_input_train_a_multilabel_classifier(w2v):
    examples = make_examples(600, 4, labels_per_record=2)
    lines = "".join(f"{' '.join('__label__' + label for label in labels)} {text}\n" for text, labels in examples)
    w2v(f"train - --labels {FLAGS}", input=lines)
    (result,) = json.loads(w2v("classify --json", input="t0w1 t3w1 filler1 t3w2 t0w2 filler2\n").stdout)
    assert sorted(entry["label"] for entry in result["labels"]) == ["topic0", "topic3"]


@pytest.mark.parametrize("corpus", ["data", "data.zip"])
def test_subdirectories_are_labels(w2v, corpus):
    with zipfile.ZipFile("data.zip", "w") as archive:
        for index, (text, (label,)) in enumerate(EXAMPLES[:120]):
            (path := Path("data", label, f"{index}.txt")).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"\n{text}")
            archive.write(path)
    assert "--labels label" in w2v(f"train {corpus} --labels topic", status=2).stderr
    w2v(f"train {corpus} --labels label {FLAGS}")
    assert predict() == EXPECTED
    for flags in "", "--paragraphs":
        (result,) = json.loads(w2v(f"eval {corpus} --labels label --json {flags}").stdout)
        assert (result["total"], result["training_records"]) == (120, 120)


def test_token_lists_and_phrases_are_tokenized_as_in_training():
    records = [{"text": ["new", "york", *text.split(), "two words"], "topic": labels} for text, labels in EXAMPLES]
    w2vcli.train(records, labels="topic", phrases=True, **FAST)
    assert "new_york" in " ".join(w2vcli.load().words)
    assert w2vcli.load().evaluate_labels(records, "topic").training_records == 300


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("same.csv --labels topic", "at least 2 distinct labels"),
        ("same.csv --labels missing", "missing"),
        ("--labels topic", "needs the corpus"),
        ("same.csv --pretrained other", "needs --labels"),
        ("same.csv --labels topic --pretrained other", "no model in other"),
        ("same.csv --labels topic --pretrained same.csv", "w2v import"),
        ("same.csv --labels topic --pretrained other --dim 5", "--dim does not apply"),
        ("--labels topic --resume", "no unfinished run"),
    ],
)
def test_bad_training_input_fails_before_any_training(w2v, flags, message):
    write_csv("same.csv", [{**record, "topic": "x"} for record in RECORDS])
    status = 1 if message in ("at least 2 distinct labels", "missing", "no model in other") else 2
    assert message in w2v(f"train {flags}", status=status).stderr
    assert not Path("w2v-model").exists()
    assert not list_cached_records()


def test_a_pretrained_model_is_copied_and_never_changed(w2v, model):
    before = {path.name: path.read_bytes() for path in model.iterdir()}
    write_csv(
        "few.csv", [{"text": "t0w0", "topic": "a"}, {"text": "t1w0", "topic": "b"}, {"text": "t2w0", "topic": "c"}]
    )
    for _ in range(2):
        w2v("train few.csv --labels topic --pretrained w2v-model -m copy")
    assert "other records" in w2v("train train.csv --labels topic --pretrained w2v-model -m copy", status=1).stderr
    assert before == {path.name: path.read_bytes() for path in model.iterdir()}
    shutil.rmtree(model)
    assert predict("copy") == ["a", "c", "b"]  # only the vectors link these words to the labels


def test_pretrained_vectors_do_not_replace_other_vectors(w2v, model):
    other = Path(__file__).parents[1] / "fixtures/format-2"
    assert "--force" in w2v("train train.csv --labels topic --pretrained", other, status=1).stderr
    w2v("train train.csv --labels topic --force --pretrained", other)
    assert (predict(), w2vcli.load().words) == (EXPECTED, w2vcli.load(other).words)


@pytest.mark.parametrize(
    "command",
    [
        "train train.csv",
        "train train.csv --update",
        "train new.csv --keep-vocab",
        "train train.csv --update --labels topic",
        "vocab new.csv --min-count 1",
    ],
)
def test_no_later_command_drops_the_classifier_without_force(w2v, model, command):
    assert "--force" in w2v(command, status=1).stderr
    assert predict() == EXPECTED


def test_retraining_rebuilds_the_classifier_or_says_that_it_is_gone(w2v, model):
    w2v("vocab train.csv")
    assert predict() == EXPECTED
    w2v("train train.csv --labels topic --threads 1 --dim 20")
    assert (predict(), w2vcli.load().dim) == (EXPECTED, 20)
    assert "discards the model's classifier" in w2v("train train.csv --update --force --threads 1").stderr
    assert "has no classifier" in w2v("classify new.csv", status=1).stderr


def interrupt(*_, **__):
    raise KeyboardInterrupt


def test_an_interrupted_classifier_keeps_the_vectors_and_resumes(w2v, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(classifier_fit, "train_classifier", interrupt)
        with pytest.raises(Interrupted, match="--resume"):
            w2vcli.train(iter(RECORDS), labels="topic", **FAST)
    assert w2vcli.load().similar("t0w0")
    assert "--resume" in w2v("classify", input="a\n", status=1).stderr
    assert "--resume" in w2v("info").stdout
    shutil.copytree("w2v-model", "copy")
    w2v("train --resume")
    assert predict() == EXPECTED
    assert not list_cached_records()
    assert "--pretrained" in w2v("train --resume -m copy", status=1).stderr
    w2vcli.train(RECORDS, "copy", labels="topic", pretrained="copy")
    assert predict("copy") == EXPECTED


def test_a_run_that_stops_during_the_vectors_resumes_with_its_classifier(w2v):
    with pytest.raises(KeyboardInterrupt):
        w2vcli.train(iter(RECORDS), labels="topic", callback=interrupt, **FAST)
    w2v("train --resume")
    assert predict() == EXPECTED


def test_only_ample_labelled_text_shortens_the_training_of_the_vectors():
    assert [get_labeled_run_epochs(20, 8_500_000, byte_count) for byte_count in (10**5, 5 * 10**7)] == [20, 6]


def test_json_matches_python(w2v, model):
    actual = json.loads(w2v("classify new.csv --json -n 2 --explain --keep-columns id --where id>0").stdout)
    expected = list(w2vcli.load().classify_many("new.csv", 2, explain=True, keep_columns="id", where="id>0"))
    assert actual == [
        {
            "record": result.record,
            "columns": result.columns,
            "labels": [score._asdict() for score in result],
            "words": [{"word": word, "weight": weight} for word, weight in result.words],
        }
        for result in expected
    ]
    assert [(result.record, result.columns, result.words[0][0]) for result in expected] == [
        (1, {"id": "01"}, "t2w3"),
        (2, {"id": "02"}, "t1w1"),
    ]
    assert w2vcli.load().classify(QUERIES[1], 2) == expected[0]


def test_tables_have_a_row_for_each_label_and_keep_records_without_any(w2v, model):
    rows = [
        line.split("\t") for line in w2v("classify --threshold 0.9", input="t1w1 t1w2\n\nt0w1 t0w2").stdout.splitlines()
    ]
    assert [row[:2] for row in rows] == [["0", "topic1"], ["1", ""], ["2", "topic0"]]
    w2v("classify new.csv -n 9 --keep-columns id -o labels.parquet")
    table = pq.read_table("labels.parquet").to_pydict()
    assert (list(table), table["label"][::3], table["id"][:4]) == (
        ["record", "id", "label", "score"],
        EXPECTED,
        ["00"] * 3 + ["01"],
    )
    assert w2v("classify --json", input="").stdout == "[]\n"


@pytest.mark.usefixtures("small_batches")
def test_a_record_that_spans_blocks_is_classified_whole(w2v, model, monkeypatch):
    texts = ["t0w1", " ".join(f"t2w{index % 12} filler{index % 40}" for index in range(60)), "t1w1"]
    Path("long.txt").write_text("\n".join(texts))
    vectors = w2vcli.load()
    assert list(vectors.classify_many("long.txt")) == [vectors.classify(text.split()) for text in texts]
    monkeypatch.setattr(batching, "MAX_RECORD_TOKENS", 50)
    assert "over 50 tokens" in w2v("classify long.txt", status=1).stderr


@pytest.mark.parametrize("options", [{"n": 0}, {"threshold": 1.5}, {"threshold": "high"}, {"lower": True}])
def test_invalid_python_arguments_are_usage_errors(model, options):
    with pytest.raises(w2vcli.UsageError, match=next(iter(options))):
        list(w2vcli.load().classify_many(QUERIES, **options))


def test_eval_scores_the_classifier_and_counts_training_records(w2v, model):
    rows = [("t0w1", "topic0"), ("t1w1", "topic0"), ("t1w2", ""), ("t2w1", "new")]
    write_csv("test.csv", RECORDS[:7] + [{"text": text, "topic": topic} for text, topic in rows])
    (result,) = json.loads(w2v("eval test.csv --labels topic --json").stdout)
    assert (result["total"], result["training_records"], result["accuracy"]) == (10, 7, 0.8)
    assert [tuple(row.values()) for row in result["confusions"]] == [("topic0", "topic1", 1), ("new", "topic2", 1)]
    assert "7 were training records" in w2v("eval test.csv --labels topic").stderr
    assert "none of the labels" in w2v("eval new.csv --labels id", status=1).stderr


@pytest.mark.parametrize(
    "format_labels", [json.dumps, str, lambda labels: " ".join(f"__label__{label}" for label in labels)]
)
def test_a_table_cell_may_hold_several_labels(format_labels):
    examples = make_examples(200, labels_per_record=2)
    write_csv("train.csv", [{"text": text, "topic": format_labels(labels)} for text, labels in examples])
    w2vcli.train("train.csv", labels="topic", **FAST)
    assert sorted(score.label for score in w2vcli.load().classify("t0w1 t0w2 t2w1 t2w2")) == ["topic0", "topic2"]


def test_labels_joined_by_a_delimiter_get_a_warning(w2v):
    write_csv(
        "train.csv",
        [{"text": text, "topic": "|".join(labels)} for text, labels in make_examples(200, labels_per_record=2)],
    )
    assert "'topic0|topic1' is read as one label" in w2v(f"train train.csv --labels topic {FLAGS}").stderr


def test_a_forced_vocabulary_says_that_it_discards_the_classifier(w2v, model):
    write_csv("reversed.csv", RECORDS[::-1])
    assert "classifier weights" in w2v("vocab reversed.csv", status=1).stderr
    assert "discards the model's classifier" in w2v("vocab reversed.csv --force").stderr
    assert "has no classifier" in w2v("classify new.csv", status=1).stderr


def test_imported_vectors_serve_as_pretrained_ones(w2v, model):
    w2v("export vectors.txt")
    w2v("import vectors.txt -m imported")
    w2v("train train.csv --labels topic --pretrained imported -m copy")
    assert predict("copy") == EXPECTED
