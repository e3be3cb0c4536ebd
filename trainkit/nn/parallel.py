"""PyTorch's wrappers spread a model over GPUs. Here every op already uses all cores, and a `Trainer` runs the ranks."""

from typing import Any

from trainkit.errors import InputError
from trainkit.nn.module import Module

__all__ = ["DataParallel"]


class DataParallel(Module):
    """This only calls `module`, as it does in PyTorch without a GPU. Its `state_dict` keys begin with "module."."""

    def __init__(self, module: Module, device_ids: Any = None, output_device: Any = None, dim: int = 0) -> None:
        super().__init__()
        self.module, self.device_ids = module, list[int]()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)


class DistributedDataParallel(Module):
    """Scripts can import this class and test for it. Making one is refused, since it would not average gradients."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise InputError("trainkit has no DistributedDataParallel; run a Trainer under mpiexec, as docs/ranks.md shows")
