"""A container's limits, read from cgroup files that each test writes."""

import math

import pytest

from sparsa.measurement import workers
from sparsa.measurement.cpu_affinity import describe_machine
from sparsa.runtime import cgroups
from sparsa.threads.pool import count_usable_cpus
from sparsa_linear import solve
from sparsa_linear.core.limits import HEADROOM_BYTES, get_free_memory
from sparsa_linear.files.gallery import build_stencil_matrix

MIB = 1 << 20
V2_MOUNT = "30 20 0:26 {subtree} {root}/fs rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1_MOUNTS = (
    "31 20 0:27 {subtree} {root}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "32 20 0:28 {subtree} {root}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "33 20 0:29 {subtree} {root}/memory rw - cgroup cgroup rw,memory\n"
)


def clear_caches():
    cgroups.list_cgroups.cache_clear()
    cgroups.read_cpu_quota.cache_clear()


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    root = tmp_path / "mount point"

    def write(memberships, mounts, files, subtree="/"):
        mountinfo = mounts.format(root=str(root).replace(" ", r"\040"), subtree=subtree)
        for name, content in {"cgroup": memberships, "mountinfo": mountinfo, **files}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(str(content))

    monkeypatch.setattr(cgroups, "PROCESS_DIRECTORY", root)
    clear_caches()
    yield write
    clear_caches()


def test_version_2_applies_the_tightest_limit_among_ancestors(write_cgroups):
    files = {
        "fs/pod/cpu.max": "250000 100000\n",
        "fs/pod/memory.max": 1000 * MIB,
        "fs/pod/memory.current": 700 * MIB,
        "fs/pod/memory.stat": f"anon 5\nactive_file {30 * MIB}\ninactive_file {70 * MIB}\n",
        "fs/pod/app/cpu.max": "max 100000\n",
        "fs/pod/app/memory.max": "max\n",
        "fs/pod/app/job/cpu.max": "800000 100000\n",
        "fs/pod/app/job/memory.max": 900 * MIB,
        "fs/pod/app/job/memory.current": 100 * MIB,
    }
    write_cgroups("0::/pod/app/job\n", V2_MOUNT, files)
    assert (cgroups.read_cpu_quota(), cgroups.read_available_memory()) == (3, 400 * MIB)


def test_version_1_reads_a_mounted_subtree(write_cgroups):
    files = {
        "cpu/cpu.cfs_quota_us": "150000\n",
        "cpu/cpu.cfs_period_us": "100000\n",
        "memory/memory.limit_in_bytes": 512 * MIB,
        "memory/memory.usage_in_bytes": 300 * MIB,
        "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {100 * MIB}\n",
    }
    memberships = "3:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n1:cpuset:/other\n0::/\n"
    write_cgroups(memberships, V1_MOUNTS + V2_MOUNT, files, subtree="/docker/a")
    assert (cgroups.read_cpu_quota(), cgroups.read_available_memory()) == (2, 312 * MIB)


def test_version_1_without_limits_is_unlimited(write_cgroups):
    files = {
        "cpu/cpu.cfs_quota_us": "-1\n",
        "cpu/cpu.cfs_period_us": "100000\n",
        "memory/memory.limit_in_bytes": 9223372036854771712,
        "memory/memory.usage_in_bytes": MIB,
    }
    write_cgroups("3:memory:/\n2:cpu,cpuacct:/\n", V1_MOUNTS, files)
    assert (cgroups.read_cpu_quota(), cgroups.read_available_memory()) == (math.inf, math.inf)


@pytest.mark.usefixtures("write_cgroups")
def test_missing_cgroups_give_no_limit():
    assert (cgroups.read_cpu_quota(), cgroups.read_available_memory()) == (math.inf, math.inf)


def test_cpu_quota_limits_threads_and_workers(write_cgroups, monkeypatch):
    write_cgroups("0::/job\n", V2_MOUNT, {"fs/job/cpu.max": "50000 100000\n"})
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(workers, "cpu_count", lambda only_physical_cores: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert count_usable_cpus() == 1
    assert workers.LocalWorkers(4, print).count == 1
    assert describe_machine().endswith(", 1 core")


def test_memory_limit_refuses_route(write_cgroups):
    write_cgroups("0::/\n", V2_MOUNT, {"fs/memory.max": 300 * MIB, "fs/memory.current": 200 * MIB})
    assert get_free_memory() == 100 * MIB - HEADROOM_BYTES
    assert (
        "memory limit"
        in solve(build_stencil_matrix(60, 0.0, 0.0), [1.0] * 3600, route="dense").status
    )
