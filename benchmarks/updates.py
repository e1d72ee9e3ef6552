"""Daily updates beside a full retraining, scored on later events.

The log's users arrive in a random order: half before the first day, 40% over the days, and 10% afterwards.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas

import w2vcli
from benchmarks.measure import print_header, print_row
from benchmarks.runs import open_scratch_directory

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a CSV file of a user, an item and a time, with a header")
    parser.add_argument("--days", type=int, default=100)
    options = parser.parse_args()
    log = pandas.read_csv(options.log, names=["user", "item", "time"], header=0).sort_values("time", kind="stable")
    users, names = pandas.factorize(log["user"])
    arrivals = np.random.default_rng(0).random(len(names))[users]
    log["day"] = np.ceil((arrivals - 0.5) / 0.4 * options.days).clip(0, options.days + 1).astype(int)
    columns = {"field": "item", "group_by": "user", "order_by": "day"}  # events of one day keep their order
    schedules = {
        "full retraining": [log[log["day"] <= options.days]],
        f"{options.days} updates": [log[log["day"] == day] for day in range(options.days + 1)],
    }
    print_header("model", "CPU seconds", "hit rate", "MRR", "directed counts' hit rate")
    with open_scratch_directory():
        for name, corpora in schedules.items():
            start_time = time.process_time()
            for index, corpus in enumerate(corpora):
                w2vcli.train(corpus, update=index > 0, force=index == 0, quiet=True, threads=1, **columns)
            seconds = time.process_time() - start_time
            methods = w2vcli.load(quiet=True).evaluate_next(log, after=options.days, **columns).methods
            scores = *methods["model"].values(), methods["directed counts"]["hit_rate"]
            print_row(name, f"{seconds:.0f}", *(f"{score:.4f}" for score in scores))
