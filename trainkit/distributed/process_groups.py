"""PyTorch's process groups never exist here. Scripts can import these names, and take their branch for one process."""

from typing import Any, NoReturn

from trainkit.errors import InputError


def is_available() -> bool:
    """Return False, since there are no process groups. A `Trainer` finds its ranks by itself."""
    return False


def init_process_group(*args: Any, **kwargs: Any) -> NoReturn:
    """Refuse, since the processes would each train a model of their own, unnoticed."""
    raise InputError("trainkit has no process groups; run a Trainer under mpiexec, as docs/ranks.md shows")


is_initialized = is_available
destroy_process_group = get_rank = get_world_size = barrier = all_reduce = broadcast = init_process_group
