import pytest

from trainkit.core.memory_limit import memory_limit
from trainkit.kernels import workers
from trainkit.support import cgroups


@pytest.fixture
def system(tmp_path, monkeypatch):
    def lay_out(memberships, files):
        for name, text in {"cgroup": memberships, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(cgroups, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    return lay_out


def test_a_system_without_control_groups_has_no_limits(system):
    assert (cgroups.cpu_quota(), cgroups.memory_quota()) == (None, None)


def test_the_tightest_limit_of_all_the_groups_around_a_job_counts(system):
    files = {"slurm/memory.max": "9000", "slurm/job/memory.max": "4000", "slurm/job/step/memory.max": "max"}
    system("0::/slurm/job/step", files | {"slurm/cpu.max": "250000 100000", "slurm/job/cpu.max": "max 100000"})
    assert (cgroups.cpu_quota(), memory_limit.__wrapped__()) == (3, 4000)


def test_a_container_of_the_first_version_sees_its_own_group_as_the_root(system):
    files = {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}
    system("5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n3:cpuset:/", files | {"memory/memory.limit_in_bytes": "7000"})
    assert (cgroups.cpu_quota(), cgroups.memory_quota()) == (1, 7000)


def test_a_quota_of_minus_one_is_none(system):
    system("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"})
    assert cgroups.cpu_quota() is None


@pytest.mark.parametrize(("quota", "threads"), [("300000 100000", 3), ("9900000 100000", 64), ("max 100000", 64)])
def test_threads_keep_to_the_quota(system, monkeypatch, quota, threads):
    system("0::/", {"cpu.max": quota})
    monkeypatch.setattr(workers, "usable_cores", lambda: set(range(64)))
    monkeypatch.setattr(workers, "_size_from_environment", lambda: None)
    assert workers._Pool().size == threads
