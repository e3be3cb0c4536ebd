"""What PyTorch keeps in torch.utils, and torchvision in torchvision.utils."""

from trainkit.utils import checkpoint, data
from trainkit.utils.images import make_grid, save_image

__all__ = ["checkpoint", "data", "make_grid", "save_image"]
