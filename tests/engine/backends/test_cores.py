import pytest

from engine.backends import cores


@pytest.mark.parametrize(
    ("quota", "count"),
    [(None, 8), ("max 100000", 8), ("250000 100000", 3), ("10000 100000", 1), ("1600000 100000", 8)],
)
def test_a_container_s_quota_limits_the_cores(monkeypatch, tmp_path, quota, count):
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cores, "QUOTA", tmp_path / "cpu.max")
    if quota:
        cores.QUOTA.write_text(f"{quota}\n")
    assert cores.core_count() == count
