"""The transforms and the augmentation of a first recipe."""

import numpy as np

from trainkit.data.kinds.base import Starter
from trainkit.data.kinds.images.kind import LARGEST_SMALL_SIDE
from trainkit.data.loader import Loader
from trainkit.data.order import pieces
from trainkit.recipe.starter.draft import Draft, as_yaml, with_comment

_SAMPLES_FOR_STATISTICS = 512


def resized(starter: Starter) -> Loader:
    """Return a loader of the training samples at the size that the recipe will give them."""
    return Loader(starter.source, [step for step, _ in starter.resizing], 0)


def add_transforms(draft: Draft, starter: Starter) -> tuple[int, ...]:
    """Add the data's resizing, and a Normalize that fits its values. Return one sample's shape after them."""
    loader = resized(starter)
    chosen = np.sort(loader.order(0, shuffle=True)[:_SAMPLES_FOR_STATISTICS])
    x = np.concatenate([loader.load(indices).inputs.numpy() for indices in pieces(chosen, 32)])
    axes = (0, *range(2, x.ndim))
    mean, std = x.mean(axes, np.float64), x.std(axes, np.float64)
    std = np.where(std > 1e-6 * np.abs(mean), std, 1)
    places = np.maximum(2 - np.floor(np.log10(std)).astype(int), 0).tolist()  # three digits of the spread
    means, stds = (
        [round(value, digits) for value, digits in zip(row.tolist(), places, strict=True)] for row in (mean, std)
    )
    for step, comment in starter.resizing:
        draft.transforms.append(with_comment(f"- {{type: {type(step).__name__}, size: {as_yaml(step.size)}}}", comment))
    draft.transforms.append(f"- {{type: Normalize, mean: {means}, std: {stds}}}")
    return tuple(x.shape[1:])


def add_augmentation(draft: Draft, shape: tuple[int, ...]) -> None:
    """Add random crops and flips for photos, and small shifts for small images."""
    height, width = shape[1:]
    size = height if height == width else [height, width]
    if height == width > LARGEST_SMALL_SIDE:
        draft.augment = [
            f"- {{type: RandomResizedCrop, size: {size}, scale: [0.5, 1.0]}}",
            "- RandomHorizontalFlip  # remove it if a mirror image may be of another class, as with text",
        ]
    elif padding := min(height, width) // 16:
        draft.augment = [
            f"- {{type: RandomCrop, size: {size}, padding: {padding}}}  # small shifts",
            "# - RandomHorizontalFlip  # helps if a mirror image is of the same class",
        ]
