"""These functions lay a batch of images out in a grid and write it to a file, as those of torchvision.utils do."""

import math
import os
from collections.abc import Sequence
from typing import IO, Annotated, Any

from trainkit.core.dtypes import uint8
from trainkit.core.tape import no_grad
from trainkit.core.tensor import Tensor, as_tensor
from trainkit.data.transforms.pillow_images import as_image
from trainkit.errors import ShapeError
from trainkit.ops.creation import full
from trainkit.ops.shape import stack
from trainkit.support.arguments import NUMBER, Count, Flag, Natural, Number, checked, several


def _from_zero_to_one(images: Tensor, value_range: tuple[float, float] | None) -> Tensor:
    low, high = value_range or (images.min().item(), images.max().item())
    return (images.clamp(low, high) - low) / max(high - low, 1e-5)


@checked
def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: Count = 8,
    padding: Natural = 2,
    normalize: Flag = False,
    value_range: Annotated[Any, several(NUMBER, 2, single=False).or_none()] = None,
    scale_each: Flag = False,
    pad_value: Number = 0.0,
) -> Tensor:
    """Return images (N, C, H, W) as one, with `nrow` in each row. Grey ones get three channels.

    `normalize` stretches `value_range`, or else the range of all the images or with `scale_each` of each, to 0-1.
    """
    with no_grad():
        images = stack(list(tensor)) if isinstance(tensor, list | tuple) else as_tensor(tensor).detach()
        if not 2 <= images.ndim <= 4 or not images.numel():
            raise ShapeError(f"make_grid takes images (N, C, H, W), or one image, got the shape {images.shape}")
        images = images.reshape(*[1] * (4 - images.ndim), *images.shape)
        images = images.repeat(1, 3, 1, 1) if images.shape[1] == 1 else images
        if normalize and scale_each:
            images = stack([_from_zero_to_one(image, value_range) for image in images])
        elif normalize:
            images = _from_zero_to_one(images, value_range)
        count, channels, height, width = images.shape
        if count == 1:
            return images[0]
        columns, down, across = min(nrow, count), height + padding, width + padding
        size = channels, math.ceil(count / columns) * down + padding, columns * across + padding
        grid = full(size, pad_value, images.dtype)
        for place, image in enumerate(images):
            top, left = place // columns * down + padding, place % columns * across + padding
            grid[:, top : top + height, left : left + width] = image
        return grid


def save_image(
    tensor: Tensor | Sequence[Tensor], fp: str | os.PathLike[str] | IO[bytes], format: str | None = None, **options: Any
) -> None:
    """Write one image, or a grid that `make_grid` makes with `options`. Floats go from 0 to 1, and bytes to 255."""
    grid = make_grid(tensor, **options)
    if len(grid) > 4:
        raise ShapeError(f"save_image takes images of up to four channels, in the order (C, H, W), got {grid.shape}")
    pixels = grid if grid.dtype == uint8 else (grid.float() * 255 + 0.5).clamp(0, 255).to(uint8)
    as_image(pixels.numpy()).save(fp, format)
