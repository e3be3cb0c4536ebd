"""Decoding an image file to upright 8-bit pixels."""

import contextlib
import functools
import io
import os
import re
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
import xxhash
from PIL import Image, UnidentifiedImageError

from trainkit.core.dtypes import NDArray, uint8
from trainkit.errors import InputError
from trainkit.support.extras import import_extra

PIXEL_LIMIT = 80_000_000

# Pillow identifies these too, but they are documents, videos or data, or it would start another program.
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "PDF", "WMF"}
_SUFFIXES_NEEDING_PLUGINS = {".avif", ".cr2", ".dng", ".heic", ".heif", ".hif", ".jxl", ".nef"}
_HEIC_BRANDS = b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1"  # from the fifth byte on, whatever the file's name
_ORIENTATION, _BITS_PER_SAMPLE, _PHOTOMETRIC, _WHITE_IS_ZERO = 274, 258, 262, 0
_UPRIGHTING = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTER_TURNS = 5, 6, 7, 8


class Facts(NamedTuple):
    """What one look at an image file shows."""

    size: tuple[int, int]  # height and width, upright
    is_stored_grey: bool
    looks_grey: bool | None  # a colour JPEG is judged by its draft, so this is None if it was decoded in full
    digest: int
    levels: tuple[int, int] | None  # if it is stored with 16 bits: its darkest and brightest value, as bytes
    pixels: NDArray | None  # as (C, H, W), if they were to be kept
    stamp: int | None  # from before the file was read


def _heic_plugin() -> ModuleType:
    return import_extra("pillow_heif", "a HEIC photo", "pillow-heif")


@functools.cache
def _formats() -> list[str]:
    Image.preinit()  # puts the usual formats first
    Image.init()
    with contextlib.suppress(InputError):  # only a HEIC photo needs it, and that will say so
        _heic_plugin().register_heif_opener()
    return [name for name in Image.ID if name not in _NOT_PICTURES]


@functools.cache
def image_suffixes() -> set[str]:
    formats = _formats()  # first, as it may register more
    return {
        suffix for suffix, name in Image.registered_extensions().items() if name in formats
    } | _SUFFIXES_NEEDING_PLUGINS


def opened_image(file: io.BufferedReader) -> Image.Image:
    """Open a picture in a format that is allowed, and refuse one that is too large."""
    limit = f"the limit is {PIXEL_LIMIT:,} pixels"
    try:
        image = Image.open(file, formats=_formats())
    except UnidentifiedImageError:
        file.seek(4)
        if file.read(8).startswith(_HEIC_BRANDS):
            _heic_plugin()
        raise
    except Image.DecompressionBombError:
        raise InputError(f"it is too large: {limit}") from None
    if image.width * image.height > PIXEL_LIMIT:
        image.close()
        raise InputError(f"it is too large, at {image.width:,} x {image.height:,}: {limit}")
    return image


def reason_of(error: Exception) -> str:
    """Say in a few words why a file could not be decoded."""
    if isinstance(error, UnidentifiedImageError):
        return "it is not an image that Pillow reads"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def stamp_of(file: str | Path) -> int | None:
    """Return a number that changes when the file is written or replaced, or None if it cannot be found."""
    try:
        facts = os.stat(file)
    except OSError:
        return None
    return hash((facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))


def examine(path: Path, bytes_to_keep: int = 0) -> Facts | str | None:
    """Decode a whole file. Return its facts, or what is wrong with it, or None if it is no image by name or content.

    The facts hold the pixels if those take at most `bytes_to_keep`, so that they need not be decoded again.
    """
    is_named_image = path.suffix.lower() in image_suffixes()
    try:
        if not os.path.isfile(path):
            return "it is a broken link, or not a file" if is_named_image else None
        stamp = stamp_of(path)
        with path.open("rb") as file, opened_image(file) as image:
            full_size, is_jpeg = image.size, image.format in ("JPEG", "MPO")
            is_kept = image.width * image.height * (1 if image.mode == "L" else 3) <= bytes_to_keep
            if is_jpeg and not is_kept:
                image.draft(None, (1, 1))  # reads all the data, in a fraction of the time
            is_turned = is_jpeg and _orientation(image) in _QUARTER_TURNS
            has_16_bits = _has_16_bits(image)
            plain = _plain(image)
            levels = (int((values := planes(plain)).min()), int(values.max())) if has_16_bits else None
            width, height = (full_size[::-1] if is_turned else full_size) if is_jpeg else plain.size
            kept = planes(plain).copy() if is_kept else None  # the copy is one object, and so takes less memory
            looks_grey = plain.mode == "L" or (None if is_jpeg and is_kept else _are_channels_equal(planes(plain)))
            is_stored_grey = plain.mode == "L" or (image.mode in ("P", "PA") and bool(looks_grey))
            if image.format == "PNG":
                opened_image(file).verify()  # decoding ignores the checksums
            file.seek(0)
            digest = xxhash.xxh3_64_intdigest(file.read())
            return Facts((height, width), is_stored_grey, looks_grey, digest, levels, kept, stamp)
    except Exception as error:  # each of Pillow's decoders has errors of its own
        return None if isinstance(error, UnidentifiedImageError) and not is_named_image else reason_of(error)


def _are_channels_equal(pixels: NDArray) -> bool:
    return bool((pixels == pixels[0]).all())


def _has_16_bits(image: Image.Image) -> bool:
    """Say whether a file that is not loaded yet has 16 bits for a value. For colours, only its decoder shows that."""
    decodes_16_bits = any(re.search(r";16[BLN]", str(tile[3])) for tile in getattr(image, "tile", ()))
    return decodes_16_bits or _is_16_bit_grey(image)


def _is_16_bit_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM"))


def decode(path: Path, mode: str) -> Image.Image:
    """Read an image file, upright and in the mode "L" or "RGB"."""
    try:
        with path.open("rb") as file:
            image = _plain(opened_image(file))
    except Exception as error:
        raise InputError(f"cannot read {path}: {reason_of(error)}") from None
    return image if image.mode == mode else image.convert(mode)


def decode_held(held: Image.Image | bytes | bytearray | memoryview, mode: str, name: str) -> Image.Image:
    """Do as `decode` for one of Pillow's images, or for the bytes of a file. `name` is for the message."""
    try:
        image = _plain(held if isinstance(held, Image.Image) else opened_image(io.BufferedReader(io.BytesIO(held))))
    except Exception as error:
        raise InputError(f"cannot read {name}: {reason_of(error)}") from None
    return image if image.mode == mode else image.convert(mode)


def pixels_of(image: Image.Image) -> NDArray:
    """Return any of Pillow's images as its file would be read: upright, opaque, and as uint8 of shape (C, H, W)."""
    return planes(_plain(image))


def planes(image: Image.Image) -> NDArray:
    """Return an "L" or "RGB" image as (C, H, W). NumPy is slow on rows of three, so each channel lies together."""
    data = bytearray().join(image.tobytes("raw", band) for band in image.mode)
    return np.frombuffer(data, uint8).reshape(-1, image.height, image.width)


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(_ORIENTATION, 1))
    except Exception:  # viewers too show an image with unreadable EXIF data as it is stored
        return 1


def upright(image: Image.Image) -> Image.Image:
    """Turn an image as its EXIF data says."""
    image.load()  # Pillow turns a TIFF itself as it loads it
    orientation = _orientation(image)
    return image.transpose(_UPRIGHTING[orientation]) if orientation in _UPRIGHTING else image


def _plain(image: Image.Image) -> Image.Image:
    """Return the image upright, on white where it is transparent, and in the mode "L" or "RGB"."""
    image.load()
    tags, is_16_bit_grey = getattr(image, "tag_v2", {}), _is_16_bit_grey(image)
    image = upright(image)
    if is_16_bit_grey:
        values, white = np.asarray(image).astype(np.uint32), (1 << tags.get(_BITS_PER_SAMPLE, (16,))[0]) - 1
        values = white - values if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO else values
        values[values == image.info.get("transparency", -1)] = white
        return Image.fromarray(((values * 255 + white // 2) // white).astype(uint8))
    if image.mode in ("I", "F"):
        return Image.fromarray(_from_open_range(np.asarray(image)))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _from_open_range(values: NDArray) -> NDArray:
    """Make bytes of floats and 32-bit integers, whose files do not say which value is white."""
    low, high = values.min(), values.max()
    if not 0 <= low <= high <= 255:
        raise InputError(
            f"its {values.dtype} values go from {low:g} to {high:g}, and it does not say which is white; "
            "save it with 8 or 16 bits"
        )
    return np.rint(values * 255 if values.dtype.kind == "f" and high <= 1 else values).astype(uint8)
