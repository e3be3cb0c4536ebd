"""Changes to a batch's inputs, with torchvision's names."""

from trainkit.data.transforms.base import *  # noqa: F403
