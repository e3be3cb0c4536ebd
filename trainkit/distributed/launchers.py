"""This module tells from the environment whether a launcher, such as mpiexec or srun, has started this process."""

import contextlib
import os
from collections.abc import Mapping
from typing import NamedTuple


class Launch(NamedTuple):
    """A launcher has started this many `ranks`. Some do not say: then `ranks` is the least, and only MPI knows."""

    ranks: int = 1
    is_counted: bool = True
    is_by_slurm: bool = False  # whose tasks need not be ranks of MPI, and whose variables a shell inherits


def find_launch(environment: Mapping[str, str] = os.environ) -> Launch:
    """Return what the innermost launcher says. An MPI's own launcher may run inside a Slurm step, so it comes first."""

    def number(name: str) -> int:
        return int(text) if (text := environment.get(name, "")).isdecimal() else 0

    if environment.get("TRAINKIT_MPI") == "0":
        return Launch()
    if ranks := number("OMPI_COMM_WORLD_SIZE"):
        return Launch(ranks)
    if "PMI_PORT" in environment and "PMI_ID" in environment:  # MPICH's mpiexec -pmi-port
        return Launch(max(number("PMI_ID") + 1, number("MPI_LOCALNRANKS")), is_counted=False)
    if "PMIX_RANK" in environment and not _is_slurms_pmix(environment):  # such as prterun
        return Launch(number("PMIX_RANK") + 1, is_counted=False)
    is_by_slurm = number("SLURM_STEP_NUM_TASKS") > 0 and "MPI_LOCALNRANKS" not in environment  # MPICH's sets that
    if is_by_slurm and "SLURM_PTY_PORT" in environment and number("SLURM_PROCID") == 0 and _was_typed():
        return Launch()
    return Launch(number("PMI_SIZE") or number("SLURM_STEP_NUM_TASKS") or 1, is_by_slurm=is_by_slurm)


def _is_slurms_pmix(environment: Mapping[str, str]) -> bool:
    return "SLURM_STEP_NUM_TASKS" in environment and environment.get("PMIX_NAMESPACE", "slurm.").startswith("slurm.")


def _was_typed() -> bool:
    """Return whether the shell of `srun --pty bash` started this process, which then has no fellow ranks.

    The variables do not tell, as the tasks of a second srun inherit them. But those have no terminal, and only an
    interactive shell gives each command a process group of its own.
    """
    import psutil  # `trainkit --help` stays quick

    task = psutil.Process()
    with contextlib.suppress(psutil.Error):
        for parent in task.parents():
            if parent.name().startswith("slurmstepd"):
                return task.terminal() is not None and os.getpgrp() != task.pid
            task = parent
    return True  # as under tmux, which leaves the task that started it
