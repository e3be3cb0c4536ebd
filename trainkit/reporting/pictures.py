"""This module makes the small images of a page: samples, and heat or masks laid over them."""

import base64
import io

import numpy as np
from PIL import Image, ImageOps

from trainkit.core.dtypes import NDArray, float32, uint8
from trainkit.figures.drawing import matplotlib
from trainkit.reporting.blocks import Picture

_SIDE = 256
_SMALLEST_SIDE = 4
_PALETTE = [6, 2, 4, 0, 8, 18, 16, 12, 10, *range(1, 14, 2), 17, 19, 14, 15]  # in matplotlib's tab20, its greys last


def is_image(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """Say whether a sample is an image: planes (C, H, W), or bytes (H, W). Other matrices may be sequences."""
    return (len(shape) == 3 or (len(shape) == 2 and dtype == uint8)) and min(shape[-2:]) >= _SMALLEST_SIDE


def image_of(planes: NDArray) -> Image.Image:
    """Return planes as a small image. Values that are neither bytes nor within 0 to 1 are stretched to fit."""
    planes = planes.reshape(-1, *planes.shape[-2:])
    if len(planes) in (3, 4):
        planes = planes[:3]
    elif len(planes) > 1:
        planes = _stretched(planes.mean(0, keepdims=True))
    if planes.dtype != uint8:
        planes = np.rint(255 * (planes if 0 <= planes.min() <= planes.max() <= 1 else _stretched(planes))).astype(uint8)
    image = Image.fromarray(planes[0] if len(planes) == 1 else np.moveaxis(planes, 0, -1))
    scale = _SIDE / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    # Enlarged pixels stay square, as the model saw them.
    return image.resize(size, Image.Resampling.NEAREST if scale > 2 else Image.Resampling.LANCZOS)


def _stretched(values: NDArray) -> NDArray:
    values = values.astype(np.float64)
    return (values - values.min()) / (np.ptp(values) or 1)


def picture(image: Image.Image, caption: str) -> Picture:
    """Encode an image for the page."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=80)
    return Picture(f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}", caption)


def with_heat(image: Image.Image, heat: NDArray) -> Image.Image:
    """Lay a map from 0 to 1 over the image in grey, from clear through red to yellow."""
    heat = np.asarray(Image.fromarray(heat.astype(float32)).resize(image.size, Image.Resampling.BILINEAR))
    return _tinted(image, 255 * matplotlib().colormaps["autumn"](heat**2)[..., :3], 0.7 * heat)


def class_colours(classes: NDArray) -> NDArray:
    """Return red, green and blue for each class's number. Beyond twenty classes, the colours repeat."""
    return np.rint(255 * np.array(matplotlib().colormaps["tab20"].colors)[_PALETTE]).astype(uint8)[classes % 20]


def with_mask(image: Image.Image, mask: NDArray, clear: int) -> Image.Image:
    """Lay each pixel's class over the image in grey. The class `clear` and ignored pixels get no colour."""
    mask = np.asarray(Image.fromarray(mask.astype(np.int32)).resize(image.size, Image.Resampling.NEAREST))
    return _tinted(image, class_colours(mask), np.where((mask == clear) | (mask < 0), 0, 0.6))


def _tinted(image: Image.Image, colours: NDArray, opacity: NDArray) -> Image.Image:
    grey, opacity = np.asarray(ImageOps.grayscale(image))[..., None], opacity[..., None]
    return Image.fromarray(np.rint(grey * (1 - opacity) + colours * opacity).astype(uint8))
