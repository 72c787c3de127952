"""How many workers a machine gets."""

import pytest

from treefold_engine.settings import GIB
from treefold_service.cluster import machine


@pytest.mark.parametrize(
    ("cores", "gibs", "workers", "threads"),
    [(2, 64, 1, 2), (7, 64, 1, 7), (10, 64, 2, 5), (32, 128, 8, 4), (32, 16, 2, 16), (64, 4, 1, 64)],
)
def test_workers_share_the_cores_as_far_as_memory_allows(monkeypatch, cores, gibs, workers, threads):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(machine, "memory", lambda: gibs * GIB)
    assert machine.worker_count(None, None) == workers
    assert machine.share_of_cores(workers) == threads
    assert machine.worker_count(3, None) == machine.worker_count(None, GIB) == 1


@pytest.mark.parametrize(("quota", "is_limited"), [("50000 100000", True), ("max 100000", False)])
def test_a_containers_quota_limits_the_cores(monkeypatch, tmp_path, quota, is_limited):
    monkeypatch.setattr(machine, "CONTROL_GROUPS", tmp_path)
    unlimited = machine.cores()
    (tmp_path / "cpu.max").write_text(quota)
    assert machine.cores() == (1 if is_limited else unlimited)
