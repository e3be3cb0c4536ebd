"""What PyTorch keeps in torch.utils."""

from trainkit.utils import data

__all__ = ["data"]
