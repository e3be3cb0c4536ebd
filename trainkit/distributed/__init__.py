"""This package trains one model in several processes. Without a launcher such as mpiexec, it never imports MPI."""

import functools
import os
from collections.abc import Mapping

from trainkit.distributed.launchers import find_launch
from trainkit.distributed.process_groups import (
    all_reduce,
    barrier,
    broadcast,
    destroy_process_group,
    get_rank,
    get_world_size,
    init_process_group,
    is_available,
    is_initialized,
)
from trainkit.distributed.world import World
from trainkit.errors import InputError

__all__ = [
    "World",
    "all_reduce",
    "barrier",
    "broadcast",
    "destroy_process_group",
    "fail",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "is_available",
    "is_initialized",
    "launched_ranks",
    "world",
]

_OPT_OUT = "For ranks that each train a model of their own, in folders of their own, set TRAINKIT_MPI=0."


def launched_ranks(environment: Mapping[str, str] = os.environ) -> int:
    """Return how many copies of this program a launcher is known to have started, or 1 if there is no launcher."""
    return find_launch(environment).ranks


@functools.cache
def world() -> World:
    """Return the ranks that this process trains with. Under a launcher, the first call must happen on every rank."""
    launch = find_launch()
    if launch.ranks == 1 and launch.is_counted:
        return World()
    started = f"a launcher has started {'' if launch.is_counted else 'at least '}{launch.ranks} ranks"
    try:
        from trainkit.distributed.mpi import MpiWorld
    except (ImportError, RuntimeError) as error:  # mpi4py raises the second when it finds no MPI library
        if launch.ranks == 1:  # if there are other ranks, they know it, and their error ends the job
            return World()
        raise InputError(
            f"{started}, which needs mpi4py ({str(error).splitlines()[0]}). Install it with "
            f"`pip install mpi4py`, or `pip install mpich mpi4py` where there is no MPI. {_OPT_OUT}"
        ) from None
    joined = MpiWorld()
    if joined.size < launch.ranks or (launch.is_counted and joined.size > launch.ranks):
        raise InputError(
            f"{started}, but MPI sees {joined.size}: the launcher belongs to another MPI "
            f"than the one that mpi4py uses, {joined.library}. Use that one's mpiexec, or srun with --mpi. {_OPT_OUT}"
        )
    return joined if joined.size > 1 else World()


def work_alone(command: str) -> None:
    """Make this process a world of its own under Slurm, and refuse `command` if mpiexec has started several of it."""
    if find_launch().is_by_slurm:
        os.environ["TRAINKIT_MPI"] = "0"  # the processes that it starts are no ranks either
    if world().size > 1:
        raise InputError(f"{command} runs in one process; start it without mpiexec")


def fail(message: str, code: int) -> int:
    """Say why this process is ending, and return its exit code."""
    has_joined = world.cache_info().currsize > 0  # the failure may be that it could not
    return (world() if has_joined else World()).fail(message, code)
