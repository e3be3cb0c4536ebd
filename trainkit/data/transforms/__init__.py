"""Changes to a batch's images, with torchvision's names. Users find them in `tk.data` and `tk.transforms`."""

from trainkit.data.transforms.base import Transform as Transform
from trainkit.data.transforms.base import scaled as scaled
from trainkit.data.transforms.colour import ColorJitter, ColorNoise, Grayscale, Normalize
from trainkit.data.transforms.composition import Compose, Lambda, RandomApply, RandomChoice, RandomOrder
from trainkit.data.transforms.conversion import ConvertImageDtype, PILToTensor, ToPILImage, ToTensor
from trainkit.data.transforms.erasing import RandomErasing
from trainkit.data.transforms.geometry import (
    AlternatingFlip,
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomRotation,
    RandomVerticalFlip,
)
from trainkit.data.transforms.mixing.mixers import CutMix, MixUp
from trainkit.data.transforms.policies import RandAugment, TrivialAugmentWide
from trainkit.data.transforms.resizing import InterpolationMode, RandomResizedCrop, Resize
from trainkit.data.transforms.retouching import (
    GaussianBlur,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from trainkit.data.transforms.warping import RandomAffine, RandomPerspective

__all__ = [
    "AlternatingFlip",
    "CenterCrop",
    "ColorJitter",
    "ColorNoise",
    "Compose",
    "ConvertImageDtype",
    "CutMix",
    "GaussianBlur",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "MixUp",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomOrder",
    "RandomPerspective",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "ToPILImage",
    "ToTensor",
    "TrivialAugmentWide",
]
