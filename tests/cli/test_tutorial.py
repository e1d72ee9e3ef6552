"""Run the commands of docs/tutorial.md on small made-up files."""

import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas
import pytest

from tests import planted
from w2vcli.model.vector_math import l2_normalize

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
NEWS = {
    "股票": "股票 基金 银行 利率 上涨 投资 市场 债券",
    "考试": "考试 高考 志愿 大学 学生 录取 老师 成绩",
    "足球": "足球 比赛 球队 冠军 教练 进球 联赛 球迷",
}
SHELVES = ["tent stove lantern rope boots map", "tea milk sugar honey cups kettle", "pen ink paper glue tape ruler"]


@pytest.fixture
def run_section(w2v):
    """Run a section, and give the cells that each line printed."""

    def run(line):
        commands, _, file = line.partition(" > ")
        text = ""
        for command in commands.split(" | "):
            if command.startswith("w2v "):
                text = w2v(command.removeprefix("w2v "), input=text).stdout
            else:
                text = subprocess.check_output(command, shell=True, encoding="utf-8")
        if file:
            Path(file).write_text(text, encoding="utf-8")
        return [row.split("\t") for row in text.splitlines()]

    def run_commands(title):
        blocks = re.findall("```sh\n(.*?)```", PAGE.split(f"## {title}\n")[1].split("\n## ")[0], re.DOTALL)
        return list(map(run, "".join(blocks).splitlines()))

    return run_commands


def test_news(run_section):
    rng = random.Random(0)
    rows = [("、".join(rng.sample(NEWS[topic].split(), 5)), topic) for topic in list(NEWS) * 100]
    Path("news.csv").write_text("".join(f"{title},{topic}\n" for title, topic in [("title", "topic"), *rows]), "utf-8")
    Path("new.txt").write_text("球队赢得了联赛冠军\n银行利率上涨\n", "utf-8")
    _, similar, found, scored, scores, _, topics, _, labels, _ = run_section("Search and classify news")
    assert similar[0][0] in NEWS["考试"]
    assert [rows[int(record)][1] for record, _, _ in found] == ["考试"] * 5
    assert (len(scored), len(np.load("titles.npy"))) == (300, 300)
    assert scores[0] == ["model", "1.0000", "1.0000"]
    assert [topic for _, topic, _ in topics] == [label for _, label, _ in labels] == ["足球", "股票"]


def test_recommendations(run_section):
    rng, shelves = random.Random(0), [shelf.split() for shelf in SHELVES]
    items = "".join(f"{item},shelf {index}\n" for index, shelf in enumerate(shelves) for item in shelf)
    Path("items.csv").write_text("item,category\n" + items)
    Path("new.csv").write_text("item,category\nhammock,shelf 0\n")

    def write_log(name, users, get_date):
        events = (f"u{user},{get_date(user)},{item}\n" for user in users for item in rng.sample(shelves[user % 3], 4))
        Path(name).write_text("user,time,item\n" + "".join(events))

    write_log("log.csv", range(930), lambda user: f"2026-05-{1 + user % 31:02}")
    shelves[0].append("hammock")
    write_log("today.csv", range(930, 1020), lambda user: "2026-06-01")
    _, trial, _, _, _, similar, daily, _, _, _, _, _, predicted, _ = run_section("Recommend from a log")
    for scores in trial, daily:
        assert [row[0] for row in scores] == ["model", "directed counts", "co-occurrence", "popularity"]
        assert float(scores[0][1]) > 2 * float(scores[-1][1])
        assert float(scores[-1][4]) > 0
    assert {item for item, _ in similar + predicted} <= set(shelves[0])
    best = pandas.read_parquet("out.parquet").query("rank == 1")
    assert len(best) == 1020
    assert all(item in shelves[int(user[1:]) % 3] for user, item in zip(best.group, best["item"], strict=True))
    before, after = (
        pandas.read_parquet(name).set_index("word").sort_index() for name in ("before.parquet", "items.parquet")
    )
    assert not before.is_inferred.any()
    assert np.vecdot(*(l2_normalize(np.stack(frame.vector)) for frame in (before, after))).mean() > 0.8
    assert len(Path("related.csv").read_text("utf-8").splitlines()) == 1 + 19 * 5


def test_study(run_section):
    rng = random.Random(0)
    topics = ["经济 消费 物价 就业 增长 出口", "病毒 病例 医院 疫苗 感染 确诊", NEWS["足球"]]
    lines = ["date,body"]
    for year, epidemic_topic, topic_indices in (2023, 0, [0, 0, 1, 2]), (2026, 1, [0, 1, 1, 2]):
        for topic in topic_indices * 60:
            words = rng.sample(topics[topic].split(), 5) + ["疫情"] * (topic == epidemic_topic and rng.random() < 0.5)
            lines.append(f"{year}-05-01,{'、'.join(rng.sample(words, len(words)))}")
    Path("years.csv").write_text("\n".join(lines), "utf-8")
    _, listed, years, uses, similar, [similarity], _, means = run_section("Study a change over time")
    assert listed[0][0] == "疫情"
    assert [(row[3], row[5].split()[0] in topics[index]) for index, row in enumerate(years)] == [
        ("2023", True),
        ("2026", True),
    ]
    assert [(date, word) for _, date, _, word, _ in uses] == [("2026-05-01", "疫情")] * 5
    assert all(0 <= float(stability) <= 1 for _, _, stability in similar)
    score, low, high = map(float, similarity)
    assert low < score < high
    assert float(means[0][2]) < float(means[1][2])


def test_two_corpora(run_section):
    for year, names in (2010, {"t0w0": "apple", "t1w0": "tablet"}), (2020, {"t2w0": "apple", "t1w0": "tablet"}):
        records = ([names.get(word, word) for word in record] for record in planted.make_topic_records(seed=year))
        Path(f"{year}.txt").write_text("".join(" ".join(record) + "\n" for record in records))
    _, _, [changed], [apple, tablet], _ = run_section("Compare two corpora")
    assert (changed, changed[0], changed[2][:2], changed[3][:2]) == (apple, "apple", "t0", "t2")
    assert float(tablet[1]) <= 4  # the documented maximum for a word that keeps its neighbours
