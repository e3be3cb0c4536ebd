"""This module tells from images whether left and right matter to their classes, as they do for digits and letters.

An image's edges and colours differ from those of its mirror image. In photos, that difference is mostly chance. In a
class that has a direction, such as the digit 3 or an arrow, all images differ from their mirror images in the same way.
"""

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.loader import Loader

_FEWEST_IMAGES, _MOST_IMAGES = 30, 100  # of each class
_CELLS = 4  # along each side
_NEGLIGIBLE = 0.05  # of a description's squares: a symmetric shape that is drawn in pixels differs that little
_MOST_AGREEMENT = 0.05  # 100 photos of a class of CIFAR-10 seldom pass 0.03, and a letter on each gives 0.08 or more


def may_be_mirrored(loader: Loader, labels: NDArray) -> bool:
    """Say whether every class has enough images to judge by, and shows no direction."""
    order = loader.order(0, shuffle=True)
    samples = (np.sort(order[labels[order] == label][:_MOST_IMAGES]) for label in np.unique(labels))
    return all(
        len(chosen) >= _FEWEST_IMAGES and direction_of(loader.load(chosen).inputs.numpy()) <= _MOST_AGREEMENT
        for chosen in samples
    )


def direction_of(images: NDArray) -> float:
    """Return how far images (N, C, H, W) agree in how they differ from their mirror images, from about 0 to 1."""
    images = images.astype(np.float64)
    return max(map(_agreement, _descriptions(images), _descriptions(images[..., ::-1])))


def _agreement(rows: NDArray, mirrored_rows: NDArray) -> float:
    """Return the mean product of two images' differences, over that of one with itself. Chance gives about 0."""
    differences = rows - mirrored_rows
    own_squares = np.square(differences).sum()
    products_of_pairs = np.square(differences.sum(0)).sum() - own_squares
    scale = (len(rows) - 1) * (own_squares + _NEGLIGIBLE * np.square(rows).sum())
    return float(products_of_pairs / scale) if scale else 0.0


def _descriptions(images: NDArray) -> list[NDArray]:
    """Describe each image by three rows: its edges, those edges once they are centred, and its colours."""
    down, across = np.gradient(images, axis=(2, 3))
    # These are the upright, level and slanting edges, be they dark on light or light on dark.
    edges = np.stack([across * across, down * down, 2 * across * down], 1).sum(2)
    colours = images - images.mean((2, 3), keepdims=True)
    return [_unit_rows(_sums_of_cells(maps)) for maps in (edges, _centred(edges), colours)]


def _centred(edges: NDArray) -> NDArray:
    """Shift each image's edges so that the strongest lie in the middle, since a shape's place may vary."""
    weights = np.square(edges[:, 0] + edges[:, 1])
    shifts = []
    for profiles in weights.sum(2), weights.sum(1):
        side, totals = profiles.shape[1], profiles.sum(1)
        distances_to_middle = (side - 1) / 2 - np.arange(side)
        shifts.append(np.rint(profiles @ distances_to_middle / np.where(totals, totals, 1)).astype(int))
    return np.stack([np.roll(maps, shift, (1, 2)) for maps, *shift in zip(edges, *shifts, strict=True)])


def _sums_of_cells(maps: NDArray) -> NDArray:
    return _cell_weights(maps.shape[2]) @ maps @ _cell_weights(maps.shape[3]).T


def _cell_weights(side: int) -> NDArray:
    """Return each pixel's weight in each cell. Cells overlap, so that half a pixel's shift changes little."""
    places = (np.arange(side) + 0.5) * _CELLS / side - 0.5
    return np.maximum(0, 1 - np.abs(places - np.arange(_CELLS)[:, None]))


def _unit_rows(values: NDArray) -> NDArray:
    """Return a row of length 1 for each image, whatever its contrast. That of a blank image stays at 0."""
    rows = values.reshape(len(values), -1)
    lengths = np.sqrt(np.square(rows).sum(1, keepdims=True))
    return rows / np.where(lengths, lengths, 1)
