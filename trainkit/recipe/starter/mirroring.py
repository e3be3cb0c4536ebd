"""This module tells from images whether left and right matter to their classes, as they do for digits and letters.

An image's edges differ from those of its mirror image. In photos, that difference is mostly chance. In a class that has
a direction, such as the digit 3 or an arrow, all images differ from their mirror images in the same way.
"""

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.loader import Loader

_FEWEST_IMAGES, _MOST_IMAGES = 30, 100  # of each class
_CELLS = 4  # along each side
_MOST_AGREEMENT = 0.05  # CIFAR-10's classes stay under 0.01, and printed digits reach 0.5


def may_be_mirrored(loader: Loader, labels: NDArray) -> bool:
    """Say whether every class has enough images to judge by, and shows no direction."""
    order = loader.order(0, shuffle=True)
    for label in np.unique(labels):
        chosen = np.sort(order[labels[order] == label][:_MOST_IMAGES])
        if len(chosen) < _FEWEST_IMAGES or direction_of(loader.load(chosen).inputs.numpy()) > _MOST_AGREEMENT:
            return False
    return True


def direction_of(images: NDArray) -> float:
    """Return how far images (N, C, H, W) agree in how they differ from their mirror images, from about 0 to 1."""
    differences = _edges(images) - _edges(images[..., ::-1])
    own_squares = np.square(differences).sum()
    products_of_pairs = np.square(differences.sum(0)).sum() - own_squares
    return float(products_of_pairs / ((len(images) - 1) * own_squares)) if own_squares else 0.0


def _edges(images: NDArray) -> NDArray:
    """Return each cell's share of upright, level and slanting edges, be they dark on light or light on dark."""
    down, across = np.gradient(images.astype(np.float64), axis=(2, 3))
    strengths = np.stack([across * across, down * down, 2 * across * down], 1).sum(2)
    for axis in 2, 3:
        starts = np.arange(_CELLS) * strengths.shape[axis] // _CELLS
        strengths = np.add.reduceat(strengths, starts, axis)
    totals = strengths[:, :2].sum((1, 2, 3))
    return strengths.reshape(len(images), -1) / np.where(totals, totals, 1)[:, None]
