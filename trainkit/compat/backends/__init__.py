"""PyTorch's GPU libraries, none of which is available."""

from trainkit.compat.backends import cudnn, mps

__all__ = ["cudnn", "mps"]
