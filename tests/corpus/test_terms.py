"""Terms that jieba splits become words in raw Chinese. The sample text is model-written."""

import json
import os
import random
import re

import numpy as np
import pytest
from click.testing import CliRunner

import w2vcli
from w2vcli.cli import main
from w2vcli.corpus.tokenization.blocks import BatchTokenizer
from w2vcli.readers.protocol import RecordBatch
from w2vcli.text import TokenizerConfig
from w2vcli.text.term_grammar import is_term_shaped

TERMS = ["一带一路", "马克龙", "中国式现代化"]
WORDS = re.findall("..", "学校医院农民工厂城市铁路市场记者学生企业专家银行森林港口电影音乐历史科学粮食天气")
PLANTED = [*TERMS, "法国、德国", "苹果 香蕉", "热带气旋预报"]


def make_lines(seed=0, planted=PLANTED):
    rng = random.Random(seed)
    return [
        f"{'和'.join(rng.sample(WORDS, 6))}，{planted[index % len(planted)]}，{'和'.join(rng.sample(WORDS, 6))}。"
        for index in range(300)
    ]


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def get_counts(vocabulary):
    return dict(zip(vocabulary.words, vocabulary.counts.tolist(), strict=True))


def train_model(corpus, model_directory, **options):
    w2vcli.train(corpus, model_directory, dim=8, epochs=1, threads=1, quiet=True, **options)
    return w2vcli.load(model_directory)


@pytest.fixture
def corpus(tmp_path):
    return write_lines(tmp_path / "corpus.txt", make_lines())


def test_terms_are_whole_and_never_span_punctuation_or_spaces(corpus, tmp_path):
    counts = get_counts(w2vcli.build_vocab(corpus, tmp_path / "model"))
    expected_terms = [*TERMS, "热带气旋预报"]
    assert (tmp_path / "model/terms.txt").read_text(encoding="utf-8").split() == sorted(expected_terms)
    assert set(counts) == {*expected_terms, *WORDS, "和", "法国", "德国", "苹果", "香蕉"}
    assert [counts[term] for term in expected_terms] == [50] * 4


def test_vocab_names_the_terms_and_no_terms_turns_them_off(corpus, tmp_path):
    arguments = ["vocab", str(corpus), "-m", str(tmp_path / "model")]
    output = CliRunner().invoke(main, arguments).output
    assert "Joined 4 terms" in output
    assert "一带一路" in output
    assert "--no-terms" in output
    assert "terms" not in CliRunner().invoke(main, [*arguments, "--no-terms"]).output
    assert "一带\t50\n" in (tmp_path / "model/vocab.tsv").read_text(encoding="utf-8")
    assert not (tmp_path / "model/terms.txt").exists()


def test_a_repeated_sentence_has_no_terms(tmp_path):
    lines = make_lines(planted=["音乐"]) + ["记者说，一带一路，很重要。"] * 50
    assert "一带" in w2vcli.build_vocab(lines, tmp_path / "model").words


def test_segmented_text_and_token_lists_are_unchanged(corpus, tmp_path):
    token_lists = [TokenizerConfig("jieba").tokenize(line) for line in make_lines(1)[:60]]
    segmented = write_lines(tmp_path / "segmented.txt", map(" ".join, token_lists))
    for source in segmented, token_lists:
        assert "一带一路" not in w2vcli.build_vocab(source, tmp_path / "model").words
        assert not (tmp_path / "model/terms.txt").exists()
    mixed_records = random.Random(0).sample(make_lines() + token_lists, 360)
    mixed = write_lines(tmp_path / "mixed.jsonl", (json.dumps({"text": record}) for record in mixed_records))
    for source in [corpus, segmented], [segmented, corpus], mixed:
        counts = get_counts(w2vcli.build_vocab(source, tmp_path / "model"))
        assert (counts["一带一路"], counts["一带"], counts["法国"]) == (50, 10, 60)


def test_queries_texts_and_updates_use_the_stored_terms(corpus, tmp_path):
    vectors = train_model(corpus, tmp_path / "model")
    assert vectors.tokenize("马克龙，“一带一路”，一带，一路") == ["马克龙", "一带一路", "一带", "一路"]
    np.testing.assert_allclose(vectors.text_vectors(["“一带一路”。"]), vectors.text_vectors([["一带一路"]]))
    assert vectors.search("一带一路", ["学校和医院", "一带一路！"], n=1)[0].score == pytest.approx(1)
    update = write_lines(tmp_path / "update.txt", make_lines(1, ["马克龙", "泽连斯基"]))
    updated = train_model(update, tmp_path / "model", update=True)
    assert "马克龙\t200\n" in (tmp_path / "model/vocab.tsv").read_text(encoding="utf-8")
    assert "泽连斯基" not in updated.words


def test_a_model_without_terms_keeps_its_tokenizing(corpus, tmp_path):
    train_model(corpus, tmp_path / "model", terms=False)
    assert train_model(corpus, tmp_path / "model", update=True).tokenize("一带一路") == ["一带", "一路"]
    with pytest.raises(w2vcli.W2VError, match="terms"):
        train_model(corpus, tmp_path / "model", update=True, terms=True)


def test_the_cache_survives_a_touched_file(corpus, tmp_path):
    w2vcli.build_vocab(corpus, tmp_path / "model", stopwords=["和"])
    os.utime(corpus, (1, 1))
    assert "马克龙" in train_model(None, tmp_path / "model").words
    with pytest.raises(w2vcli.W2VError, match="terms"):
        train_model(None, tmp_path / "model", terms=False)


def test_word_lists_take_precedence(corpus, tmp_path):
    words = set(
        w2vcli.build_vocab(corpus, tmp_path / "model", stopwords=["龙", "一带一路"], user_dict=["现代化"]).words
    )
    assert {"马克", "中国式", "现代化", "热带气旋预报"} <= words
    assert words.isdisjoint([*TERMS, "龙", "一带"])


def test_phrases_are_made_of_terms(tmp_path):
    lines = make_lines(planted=["马克龙，法国", "马克龙", "音乐", "历史"])
    vectors = train_model(lines, tmp_path / "model", phrases=True)
    assert vectors.tokenize("马克龙，法国") == ["马克龙_法国"]
    assert "马克龙_法国" in vectors.words


@pytest.mark.parametrize("seed", range(10))
def test_blocks_and_single_texts_are_joined_alike(seed):
    rng, words = random.Random(seed), ["学校", "医院", "森林"]
    terms = ["".join(rng.choices(words, k=rng.randint(2, 4))) for _ in range(6)]
    rules = TokenizerConfig("jieba", "given").with_lines("terms.txt", terms)
    lines = ["".join(rng.choices([*words * 6, "，", " ", "\t", "a", "の"], k=30)) for _ in range(100)]
    block = BatchTokenizer(rules, "jieba")(RecordBatch("".join(f"{line}\n" for line in lines).encode()))
    token_lists = [line.split() for line in bytes(block.serialize()).decode().splitlines()]
    assert token_lists == list(map(rules.tokenize, lines))
    assert any(token in terms for tokens in token_lists for token in tokens)


@pytest.mark.parametrize(
    ("segments", "tags", "cohesion", "expected"),
    [
        ("苏 纳克", "j nr", 0.4, True),
        ("冷链 物流", "n n", 0.4, True),
        ("冷链 物流", "n n", 0.2, False),
        ("一带 一路", "n m", 0.9, True),
        ("打下 基础", "v n", 0.5, False),
        ("落下 帷幕", "v n", 0.9, False),
        ("明尼苏达州 明尼阿波利斯", "ns nrt", 0.9, False),
        ("以下 简称", "f v", 0.9, False),
        ("湖南 长沙", "ns ns", 0.4, False),
        ("孙中山 先生", "nr n", 0.9, False),
    ],
)
def test_term_shapes(segments, tags, cohesion, expected):
    assert is_term_shaped(segments.split(), tags.split(), cohesion) is expected
