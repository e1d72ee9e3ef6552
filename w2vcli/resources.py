"""The cores and memory that this process may use, inside a container too.

Linux limits them by control groups. The libraries that count cores (loky, psutil) miss a limit that is not on the
topmost group, as under systemd and Slurm, so the groups are read here.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def count_usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = _read_cgroup_limits("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def get_usable_memory() -> int:
    import psutil  # reading a corpus needs only the cores

    limits = _read_cgroup_limits("memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min([int(psutil.virtual_memory().available), *(limit for (limit,) in limits)])


def _read_cgroup_limits(controller: str, v2_files: list[str], v1_files: list[str]) -> Iterator[list[int]]:
    """Yield the integers in the controller's files, for this process's control group and for each ancestor."""
    with suppress(OSError):  # not Linux
        for line in os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            mount, files = (_MOUNT / controller, v1_files) if controllers else (_MOUNT, v2_files)
            group_path = Path(group.lstrip("/"))
            for directory in group_path, *group_path.parents:
                with suppress(OSError, ValueError):  # hidden from this container, or "max"
                    yield [int(number) for file in files for number in (mount / directory / file).read_text().split()]
