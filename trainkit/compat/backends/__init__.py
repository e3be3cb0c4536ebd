"""PyTorch's GPU libraries, none of which is available."""

from trainkit.compat.backends import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mps"]
