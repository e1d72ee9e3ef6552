"""Time `w2v vocab` on a random event log, beside pandas' sort and group of the same file."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import W2V, make_python_command
from benchmarks.runs import compare_commands, create_parser, open_scratch_directory

_PANDAS = """import pandas
log = pandas.read_csv(sys.argv[1]).sort_values(["user", "time"], kind="stable")
log.groupby("user", sort=False)["item"].agg(list)"""
_BATCH_ROWS = 1_000_000


def write_log(path: Path, events: int) -> None:
    """Twenty events a user, in no order, with a few items far commoner than the rest."""
    random, schema = np.random.default_rng(1), pa.schema(dict.fromkeys(["user", "item", "time"], pa.int64()))
    with pyarrow.csv.CSVWriter(path, schema) as writer:
        for start in range(0, events, _BATCH_ROWS):
            count = min(_BATCH_ROWS, events - start)
            users, items = random.integers(events // 20, size=count), (500_000 ** random.random(count)).astype(int)
            writer.write(pa.table([users, items, random.integers(1_600_000_000, 1_700_000_000, count)], schema=schema))


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("log", type=Path, help="a CSV file of user, item and time; a random one is written if missing")
    parser.add_argument("--events", type=int, default=50_000_000, help="in the random log")
    options = parser.parse_args()
    if not options.log.exists():
        write_log(options.log, options.events)
    with open_scratch_directory():
        ours = [*W2V, "vocab", options.log, "--field", "item", "--group-by", "user", "--order-by", "time"]
        compare_commands({"w2v vocab": ours, "pandas": make_python_command(_PANDAS, options.log)}, options.repeats)
