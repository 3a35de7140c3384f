"""Reading the memory limit from the files that Linux has under each kind of cgroup."""

import pytest

from glance_core import Budget, PluginContext
from glance_core.runtime import machine
from glance_core.runtime.machine import memory_limit

GIB = 1 << 30
NO_LIMIT_V1 = 9223372036854771712


@pytest.mark.parametrize(
    ("groups", "root", "kind", "files"),
    [
        pytest.param("0::/", "/", "cgroup2", {"memory.max": GIB, "memory.high": "max"}, id="a container"),
        pytest.param(
            "0::/system.slice/glance.service",
            "/",
            "cgroup2",
            {"system.slice/memory.max": GIB, "system.slice/glance.service/memory.max": "max", "other/memory.max": 1},
            id="a slice",
        ),
        pytest.param("0::/a", "/", "cgroup2", {"a/memory.max": 2 * GIB, "a/memory.high": GIB}, id="MemoryHigh"),
        pytest.param(
            "5:cpu:/b\n4:memory:/a\n0::/",
            "/",
            "cgroup",
            {"memory.limit_in_bytes": NO_LIMIT_V1, "a/memory.limit_in_bytes": GIB, "b/memory.limit_in_bytes": 1},
            id="version 1",
        ),
        pytest.param(
            "4:memory:/pods/p", "/pods/p", "cgroup", {"memory.limit_in_bytes": GIB}, id="only its own mounted"
        ),
    ],
)
def test_the_lowest_limit_above_the_process_counts(tmp_path, groups, root, kind, files):
    (tmp_path / "cgroup").write_text(groups + "\n")
    mounts = ["1 0 0:1 / / rw - ext4 /dev/a rw", f"2 1 0:2 {root} {tmp_path}/sys rw shared:9 - {kind} {kind} rw"]
    (tmp_path / "mountinfo").write_text("\n".join(mounts))
    for name, value in files.items():
        (path := tmp_path / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")

    assert memory_limit(tmp_path) == GIB


@pytest.mark.parametrize(
    ("limit", "workers", "mib"), [(GIB, 2, 256), (16 * GIB, 2, 4096), (GIB // 4, 8, 32), (64 * GIB, 8, 512)]
)
def test_the_workers_share_half_of_the_limit(tmp_path, monkeypatch, limit, workers, mib):
    monkeypatch.setattr(machine, "physical_memory", lambda: 64 * GIB)
    monkeypatch.setattr(machine, "memory_limit", lambda: limit)
    budget = PluginContext.local(tmp_path).shared(Budget)

    budget.divide(workers)

    assert budget.memory == mib << 20


def test_with_no_cgroups_it_is_the_machines_memory(tmp_path):
    assert memory_limit(tmp_path) >= memory_limit() > 0
