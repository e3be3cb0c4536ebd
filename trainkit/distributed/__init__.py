"""This package trains one model in several processes. Without a launcher such as mpiexec, it never imports MPI."""

import functools
import os
from collections.abc import Mapping

from trainkit.distributed.world import World
from trainkit.errors import InputError

__all__ = ["World", "fail", "launched_ranks", "world"]

_COUNTS = "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"
_OPT_OUT = "For ranks that each train a model of their own, in folders of their own, set TRAINKIT_MPI=0."


def launched_ranks(environment: Mapping[str, str] = os.environ) -> int:
    """Return how many copies of this program a launcher has started, or 1 if there is no launcher."""
    if environment.get("TRAINKIT_MPI") == "0":
        return 1
    return next((int(count) for name in _COUNTS if (count := environment.get(name, "")).isdecimal()), 1)


@functools.cache
def world() -> World:
    """Return the ranks that this process trains with. Under a launcher, the first call must happen on every rank."""
    ranks = launched_ranks()
    if ranks <= 1:
        return World()
    try:
        from trainkit.distributed.mpi import MpiWorld
    except (ImportError, RuntimeError) as error:  # mpi4py raises the second when it finds no MPI library
        raise InputError(
            f"a launcher has started {ranks} ranks, which needs mpi4py ({str(error).splitlines()[0]}). Install it with "
            f"`pip install mpi4py`, or `pip install mpich mpi4py` where there is no MPI. {_OPT_OUT}"
        ) from None
    joined = MpiWorld()
    if joined.size != ranks:
        raise InputError(
            f"a launcher has started {ranks} ranks, but MPI sees {joined.size}: the launcher belongs to another MPI "
            f"than the one that mpi4py uses, {joined.library}. Use that one's mpiexec, or srun with --mpi. {_OPT_OUT}"
        )
    return joined


def fail(message: str, code: int) -> int:
    """Say why this process is ending, and return its exit code."""
    has_joined = world.cache_info().currsize > 0  # the failure may be that it could not
    return (world() if has_joined else World()).fail(message, code)
