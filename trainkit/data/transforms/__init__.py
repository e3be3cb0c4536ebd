"""Changes to a batch's images, with torchvision's names. Users find them in `tk.data` and `tk.transforms`."""

from trainkit.data.transforms.base import Transform as Transform
from trainkit.data.transforms.base import scaled as scaled
from trainkit.data.transforms.colour import ColorJitter, Grayscale, Normalize
from trainkit.data.transforms.composition import Compose, Lambda, RandomApply
from trainkit.data.transforms.conversion import ToPILImage, ToTensor
from trainkit.data.transforms.geometry import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomRotation,
    RandomVerticalFlip,
)
from trainkit.data.transforms.resizing import InterpolationMode, RandomResizedCrop, Resize

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "Normalize",
    "Pad",
    "RandomApply",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "ToPILImage",
    "ToTensor",
]
