import pytest

from w2vcli import resources

LAYOUTS = {
    "version 2": ("0::/job/step", {"job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000"}, "job/memory.max"),
    "version 1": (
        "4:memory:/job/step\n3:cpu,cpuacct:/job/step\n1:name=systemd:/",
        {"cpu/job/cpu.cfs_quota_us": "50000", "cpu/job/step/cpu.cfs_quota_us": "-1"}
        | {f"cpu/{group}/cpu.cfs_period_us": "100000" for group in ("job", "job/step")},
        "memory/job/memory.limit_in_bytes",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_limits_of_a_parent_group_hold(layout, tmp_path, monkeypatch):
    membership, files, memory_file = LAYOUTS[layout]
    for name, text in {**files, memory_file: "12345", "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_MOUNT", tmp_path)
    assert (resources.count_usable_cores(), resources.get_usable_memory()) == (1, 12345)
