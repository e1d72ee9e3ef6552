"""What attributes do for new and for rare items.

Every twentieth item of the table is left out of training. The score is how often such an item is in the top ten among
them, after the events before it. Each user's last remaining item is held out, to score the items that were trained.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas

import w2vcli
from benchmarks.measure import print_header, print_row
from benchmarks.runs import open_scratch_directory

_MAX_RARE_COUNT = 7


def compute_hits(results: Iterable[Any], targets: list[str]) -> np.ndarray:
    pairs = zip(results, targets, strict=True)
    return np.array([not isinstance(matches, Exception) and target in dict(matches) for matches, target in pairs])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a CSV file of a user, a numbered item and a time, with a header")
    parser.add_argument("attributes", type=Path, help="the table of the items' attributes")
    options = parser.parse_args()
    log = pandas.read_csv(options.log)
    user, item, time = log.columns
    new_items = {str(number) for number in log[item].unique() if number % 20 == 0}
    records = [list(map(str, items)) for items in log.sort_values(time, kind="stable").groupby(user)[item].agg(list)]
    cases = [
        (history, target, index == len(items) - 1)
        for items in records
        for index, target in enumerate(items)
        if target in new_items and (history := [value for value in items[:index] if value not in new_items])
    ]
    old_log, columns = log[log[item] % 20 > 0], {"field": item, "group_by": user, "order_by": time}
    old_records = [kept for items in records if len(kept := [value for value in items if value not in new_items]) > 1]
    counts = old_log[item].astype(str).value_counts().to_dict()
    rare_records = [items for items in old_records if counts[items[-2]] <= _MAX_RARE_COUNT]
    print_header("model", "trained items", "neighbours of rare items", "new items, all events", "last events")
    with open_scratch_directory():
        w2vcli.train(old_log, hold_out_last=True, quiet=True, threads=1, **columns)
        for name in "plain", "with attributes":
            if name != "plain":
                w2vcli.train(update=True, attributes=options.attributes)
            vectors = w2vcli.load(quiet=True)
            neighbours = vectors.query_many([items[-2] for items in rare_records])
            scores = [
                vectors.evaluate_next(old_log, **columns).score,
                compute_hits(neighbours, [items[-1] for items in rare_records]).mean(),
            ]
            if name != "plain":
                histories, targets, is_last = map(list, zip(*cases, strict=True))
                hits = compute_hits(vectors.predict_many(histories, next=True, among=new_items), targets)
                scores += [hits.mean(), hits[is_last].mean()]
            print_row(name, *(f"{score:.4f}" for score in scores))
