import json
from pathlib import Path

import pytest

import w2vcli
from tests import planted
from w2vcli.inference.token_spans import find_token_spans


@pytest.mark.parametrize(
    ("text", "tokens", "expected"),
    [
        ("The theme: HE left", ["he", "left"], ["HE", "left"]),
        ("in New  York, again", ["in", "new_york", "again"], ["in", "New  York", "again"]),
        ("共建“一帶一路”，ＡＩ发展", ["共建", "一带一路", "ai", "发展"], ["共建", "一帶一路", "ＡＩ", "发展"]),
        ('<a href="x/cat">Straße</a> http://a.b/cat Caf&eacute; cat', ["café", "cat"], ["Caf&eacute;", "cat"]),
        ("a <unk> b", ["<unk>", "missing", "b"], ["<unk>", None, "b"]),
    ],
)
def test_tokens_are_located_as_written(text, tokens, expected):
    assert [span and text[span[0] : span[1]] for span in find_token_spans(text, tokens)] == expected


def test_uses_are_ranked_by_typicality_or_by_another_word(w2v, small_batches):
    w2vcli.train(planted.make_topic_records(), lower=True, dim=16, epochs=5, threads=1, quiet=True)
    bodies = ["t3w1 t3w2 t0w0 t3w3", "t1w1 t1w2", "t0w1 t0w2 T0W0! t0w3", "t0w4 t0w0 t0w5", "t0w6 t0w7 t0w0"]
    bodies.append("t2w1 " * 40 + "t0w0 t2w2")
    Path("uses.csv").write_text("id,body\n" + "".join(f"r{index},{body}\n" for index, body in enumerate(bodies)))
    uses = w2vcli.load().contexts("t0w0", "uses.csv", field="body")
    assert {use.record for use in uses[:3]} == {2, 3, 4}
    assert {use.record: use.left for use in uses}[5] == "t2w1 " * 10
    command = "contexts t0w0 --in uses.csv --field body --json"
    assert [use["record"] for use in json.loads(w2v(f"{command} --near t3w5 -n 1").stdout)] == [0]
    assert json.loads(w2v(f"{command} --where id=r2 --keep-columns id").stdout) == [
        {"record": 2, "columns": {"id": "r2"}, "left": "t0w1 t0w2 ", "word": "T0W0", "right": "! t0w3"}
    ]
    assert json.loads(w2v(f"{command} --where id=r1 --keep-columns id").stdout) == []
    assert "unseen" in w2v(f"{command} --near unseen", status=1).stderr


def test_raw_chinese_is_quoted_and_repeated_contexts_come_last():
    texts = ["科学家说：“实验，很重要。”"] * 20 + ["学生喜欢做实验！"] * 5
    w2vcli.train(texts, dim=8, epochs=1, threads=1, min_count=1, quiet=True)
    uses = w2vcli.load().contexts("实验", texts, n=2)
    assert [(use.left, use.word, use.right) for use in uses] == [
        ("科学家说：“", "实验", "，很重要。”"),
        ("学生喜欢做", "实验", "！"),
    ]
