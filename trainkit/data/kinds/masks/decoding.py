"""This module reads a mask's file as whole numbers. No value is scaled or blended, as a photo's is.

A *code* is a pixel as one number: a grey value as it is, and a colour above all grey values.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash
from PIL import Image

from trainkit.core.dtypes import NDArray, int64, uint8
from trainkit.data.image_decoding import opened_image, reason_of, upright
from trainkit.errors import InputError, brief

LARGEST_GREY = 2**16 - 1
MOST_VALUES = 256

_IS_COLOUR = 1 << 32
_SHIFTS = 24, 16, 8, 0  # of red, green, blue and alpha


class MaskFacts(NamedTuple):
    """This is what one look at a mask's file shows."""

    size: tuple[int, int]  # height and width, upright
    counts: dict[int, int]  # the pixels of each code, or of each place in the palette
    palette: dict[int, int]  # the code of each place that is used, if the file has a palette
    is_lossy: bool
    digest: int


def name_of(code: int) -> str:
    """Return a code as a class's name: "255", "#800000", or "#80000040" where it is not opaque."""
    return str(code) if code < _IS_COLOUR else f"#{code - _IS_COLOUR:08x}".removesuffix("ff")


def code_of(name: str) -> int:
    """Return the code of a value or a colour that is spelled as `name_of` does."""
    if re.fullmatch("[0-9]{1,5}", name) and int(name) <= LARGEST_GREY:
        return int(name)
    if not re.fullmatch("#([0-9a-fA-F]{2}){3,4}", name):
        raise InputError(f"a mask's value is a number such as 255, or a colour such as '#e0e0c0'; got {brief(name)}")
    return int(_codes(np.frombuffer(bytes.fromhex(f"{name[1:]}ff"[:8]), uint8)))


def _codes(rgba: NDArray) -> NDArray:
    red, green, blue, alpha = np.moveaxis(rgba, -1, 0).astype(int64)
    colour = np.where(alpha == 0, 0, red << 24 | green << 16 | blue << 8 | alpha)  # what is hidden does not count
    return np.where((red == green) & (red == blue) & (alpha == 255), red, colour + _IS_COLOUR)


def rgba_of(code: int) -> list[int]:
    """Return the red, green, blue and alpha of a colour's code, or of a grey value up to 255."""
    return [code, code, code, 255] if code < _IS_COLOUR else [code >> shift & 255 for shift in _SHIFTS]


def read_mask(path: Path, threshold: int | None) -> tuple[NDArray, NDArray | None, bool]:
    """Return a mask's codes, or else its places in a palette and that palette's codes. Also say if it is a JPEG.

    With a threshold, pixels that are at least so bright become 255, and the rest 0.
    """
    try:
        with path.open("rb") as file, opened_image(file) as stored:
            is_lossy, image = stored.format in ("JPEG", "MPO"), upright(stored)
            pixels, palette = _pixels_and_palette(image)
    except Exception as error:  # each of Pillow's decoders has errors of its own
        raise InputError(f"{path} cannot be read: {reason_of(error)}") from None
    if threshold is None:
        return pixels, palette, is_lossy
    return np.where(brightness(pixels if palette is None else palette[pixels]) >= threshold, 255, 0), None, False


def brightness(codes: NDArray) -> NDArray:
    """Return each grey value, and of each colour its strongest channel as it would show on black."""
    red, green, blue, alpha = (codes.astype(int64) >> shift & 255 for shift in _SHIFTS)
    return np.where(codes.astype(int64) < _IS_COLOUR, codes, np.maximum(np.maximum(red, green), blue) * alpha // 255)


def _pixels_and_palette(image: Image.Image) -> tuple[NDArray, NDArray | None]:
    if image.mode == "P":
        swatches = image.crop((0, 0, 256, 1))
        swatches.frombytes(bytes(range(256)))
        return np.asarray(image), _codes(np.asarray(swatches.convert("RGBA"))[0])
    if image.mode in ("1", "L"):
        return np.asarray(image.convert("L")), None
    if image.mode[0] not in "IF":
        return _codes(np.asarray(image.convert("RGBA"))), None
    values = np.asarray(image)
    if not 0 <= values.min() <= values.max() <= LARGEST_GREY or (values % 1).any():
        raise InputError(f"its values are not whole numbers from 0 to {LARGEST_GREY:,}")
    return values.astype(int64), None


def examine_mask(path: Path, threshold: int | None) -> MaskFacts | str:
    """Return a mask's facts, or a sentence on what is wrong with it."""
    try:
        pixels, palette, is_lossy = read_mask(path, threshold)
    except InputError as error:
        return str(error)
    values, counts = np.unique(pixels, return_counts=True)
    if len(values) > MOST_VALUES:  # a grey value for each, so that the facts of a smoothed mask stay small
        values, counts = np.unique(np.minimum(brightness(pixels), 255), return_counts=True)
        is_lossy = True
    colours = {} if palette is None else dict(zip(values.tolist(), palette[values].tolist(), strict=True))
    height, width = pixels.shape
    counted = dict(zip(values.tolist(), counts.tolist(), strict=True))
    return MaskFacts((height, width), counted, colours, is_lossy, xxhash.xxh3_64_intdigest(path.read_bytes()))
