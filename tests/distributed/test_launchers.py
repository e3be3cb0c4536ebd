"""The variables are those that each launcher sets. test_ranks.py starts real ranks."""

import os
import sys
from types import SimpleNamespace

import psutil
import pytest

import trainkit as tk
from trainkit import distributed
from trainkit.distributed import launched_ranks
from trainkit.distributed.launchers import Launch, find_launch

STEP = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
SHELL = STEP | {"SLURM_PTY_PORT": "40000"}
SLURMS_PMIX = {"PMIX_RANK": "0", "PMIX_NAMESPACE": "slurm.pmix.7.0"}
PRTERUN = {"PMIX_RANK": "2", "PMIX_NAMESPACE": "prterun-host-7@1"}
PMI_PORT = {"PMI_PORT": "host:40000", "PMI_ID": "0", "MPI_LOCALNRANKS": "2"}


@pytest.fixture
def ancestors(monkeypatch):
    """Sets the processes above this one, from the nearest, each as (name, id, terminal). Our process group is 7."""

    def pretend(*processes):
        parents = [SimpleNamespace(name=lambda n=n: n, pid=pid, terminal=lambda t=t: t) for n, pid, t in processes]
        monkeypatch.setattr(psutil.Process, "parents", lambda self: parents)

    monkeypatch.setattr(os, "getpgrp", lambda: 7, raising=False)
    pretend()
    return pretend


@pytest.mark.parametrize(
    ("environment", "launch"),
    [
        ({"SLURM_NTASKS": "8"}, Launch()),
        ({"PMI_SIZE": "8", "TRAINKIT_MPI": "0"}, Launch()),
        (STEP | PRTERUN | {"OMPI_COMM_WORLD_SIZE": "8"}, Launch(8)),
        (STEP | SLURMS_PMIX, Launch(4, is_by_slurm=True)),
        (STEP | PRTERUN, Launch(3, is_counted=False)),
        (STEP | PMI_PORT, Launch(2, is_counted=False)),
        (SHELL | SLURMS_PMIX, Launch()),
        (SHELL | {"PMI_SIZE": "4"}, Launch()),
        (SHELL | {"PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}, Launch(2)),
        (SHELL | {"SLURM_PROCID": "1"}, Launch(4, is_by_slurm=True)),
    ],
)
def test_launchers_are_known_by_their_variables(environment, launch, ancestors):
    assert (find_launch(environment), launched_ranks(environment)) == (launch, launch.ranks)


@pytest.mark.parametrize(
    ("task", "ranks"),
    [(("bash", 5, "/dev/pts/1"), 1), (("job.sh", 7, "/dev/pts/1"), 4), (("job.sh", 5, None), 4)],
    ids=["typed", "srun --pty job.sh", "srun from the shell"],
)
def test_only_what_is_typed_into_sruns_shell_is_alone(task, ranks, ancestors):
    ancestors(task, ("slurmstepd", 3, None))
    assert launched_ranks(SHELL) == ranks


@pytest.fixture
def without_mpi(monkeypatch):
    """Sets a launcher's variables for a process that has not looked at them yet, and cannot import MPI."""

    def launch(environment):
        for name, value in ({"TRAINKIT_MPI": ""} | environment).items():
            monkeypatch.setenv(name, value)
        distributed.world.cache_clear()

    monkeypatch.setitem(sys.modules, "trainkit.distributed.mpi", None)
    yield launch
    distributed.world.cache_clear()


def test_commands_that_take_no_ranks_run_in_any_slurm_step(without_mpi, trainkit):
    tk.save(tk.nn.Linear(2, 3), "model.safetensors")
    without_mpi(STEP)
    assert "4 ranks, which needs mpi4py" in trainkit("evaluate", "model.safetensors", code=2).err
    assert "Linear" in trainkit("inspect", "model.safetensors").out


def test_of_uncounted_ranks_only_the_first_may_be_alone(without_mpi):
    without_mpi(PRTERUN | {"PMIX_RANK": "0"})
    assert distributed.world().size == 1
    without_mpi(PRTERUN)
    with pytest.raises(tk.InputError, match="at least 3 ranks, which needs mpi4py"):
        distributed.world()
