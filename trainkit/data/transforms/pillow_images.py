"""Moving values out of a Pillow image of any mode and back in. Nothing is converted, and EXIF data is not read."""

import numpy as np
from PIL import Image

from trainkit.core.dtypes import NDArray, int32
from trainkit.data.image_decoding import planes


def values_of(image: Image.Image) -> NDArray:
    """Return the stored values as (C, H, W): a palette's numbers, and for the mode "1" the bytes 0 and 255."""
    if image.mode in ("L", "RGB"):
        return planes(image)
    values = np.array(image.convert("L") if image.mode == "1" else image)
    if image.mode.startswith("I;16"):
        values = values.astype(int32)  # tensors have no uint16
    return values[None] if values.ndim == 2 else values.transpose(2, 0, 1)


def is_deep(image: Image.Image) -> bool:
    """Say whether the image has more than 8 bits for a value."""
    return image.mode in ("I", "F") or image.mode.startswith("I;16")


def with_values(original: Image.Image, values: NDArray) -> Image.Image:
    """Return an image that has these values of shape (C, H, W), and the original's mode and palette."""
    if original.mode == "1":
        return Image.fromarray(values[0] > 0)
    if original.mode.startswith("I;16"):
        values = values.clip(0, 65535).astype(">u2" if original.mode == "I;16B" else "<u2")
    image = Image.frombytes(original.mode, values.shape[:0:-1], values.transpose(1, 2, 0).tobytes())
    if original.mode in ("P", "PA") and original.palette is not None:
        image.putpalette(original.getpalette(original.palette.mode) or [], original.palette.mode)
    if "transparency" in original.info:
        image.info["transparency"] = original.info["transparency"]
    return image


def as_image(pixels: NDArray) -> Image.Image:
    """Make a Pillow image of pixels of shape (C, H, W). Its mode follows from their dtype and their channels."""
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
