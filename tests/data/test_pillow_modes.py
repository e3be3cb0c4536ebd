"""Transforms keep a Pillow image's mode and values, and do what Pillow's own methods do."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import trainkit as tk
from trainkit import transforms as T
from trainkit.data.sources import Samples

MODES = "1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I", "I;16", "I;16B", "F"
BYTES = np.random.default_rng(0).integers(0, 256, (10, 14, 4), np.uint8)


def picture(mode):
    """Return an image whose values need its mode, with EXIF data that says to turn it."""
    grey = BYTES[..., 0]
    deep = {
        "1": grey > 127,
        "I": grey.astype(np.int32) * 1_000_003 - 7_000,
        "I;16": grey.astype("<u2") * 150 + 9_000,
        "I;16B": (grey.astype("<u2") * 150 + 9_000).astype(">u2"),
        "F": grey.astype(np.float32) * 3.7 - 300,
    }
    if mode in deep:
        image = Image.fromarray(deep[mode])
    else:
        image = Image.frombytes(mode, (14, 10), BYTES[..., : Image.getmodebands(mode)].tobytes())
    if mode == "P":
        image.putpalette(BYTES.tobytes()[:256] * 3)
        image.info["transparency"] = 3
    image.getexif()[274] = 6
    return image


MOVES = {
    "mirror": (T.RandomHorizontalFlip(1), ImageOps.mirror),
    "flip": (T.RandomVerticalFlip(1), ImageOps.flip),
    "crop": (T.CenterCrop((4, 6)), lambda image: image.crop((4, 3, 10, 7))),
    "whole crop": (T.RandomCrop((10, 14)), Image.Image.copy),
    "pad": (T.Pad(2), lambda image: image.crop((-2, -2, 16, 12))),
    "turn": (T.RandomRotation((90, 90)), lambda image: image.rotate(90)),
    "nearest": (T.Resize((20, 28), "nearest"), lambda image: image.resize((28, 20), Image.Resampling.NEAREST)),
}


@pytest.mark.parametrize("mode", MODES)
def test_moving_pixels_changes_no_value(mode):
    image = picture(mode)
    for name, (ours, pillows) in MOVES.items():
        result = ours(image)
        assert result.mode == mode and result.getpalette() == image.getpalette(), name
        assert result.info.get("transparency") == image.info.get("transparency")
        np.testing.assert_array_equal(result, pillows(image), name)


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode != "I;16B"])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_resampling_is_pillows(mode, interpolation):
    image = picture(mode)
    wanted = np.array(image.resize((9, 6), Image.Resampling[interpolation.upper()]), np.float64)
    whole_window = T.RandomResizedCrop((6, 9), (1, 1), (1.4, 1.4), interpolation)
    for transform in T.Resize((6, 9), interpolation), whole_window:
        result = transform(image)
        assert result.mode == mode
        np.testing.assert_allclose(np.array(result, np.float64), wanted, 0, {"F": 1e-3, "I": 1, "I;16": 1}.get(mode, 0))


@pytest.mark.parametrize("mode", MODES)
def test_to_tensor_scales_bytes_and_nothing_else(mode):
    values = np.atleast_3d(picture(mode)).transpose(2, 0, 1)
    wanted = values / np.float32(255) if values.dtype == np.uint8 else values
    np.testing.assert_array_equal(T.ToTensor()(picture(mode)).numpy(), wanted)


def test_to_pil_image_keeps_wide_integers():
    assert T.ToPILImage()(T.ToTensor()(picture("I"))).tobytes() == picture("I").tobytes()
    assert np.array(T.ToPILImage()(tk.tensor([[300]], dtype=tk.int16))).tolist() == [[300]]


def test_colour_changes_leave_alpha_and_depth():
    darker = T.ColorJitter(brightness=(0.5, 0.5))
    for mode in "LA", "RGBA":
        result, before = np.array(darker(picture(mode))), np.array(picture(mode))
        np.testing.assert_array_equal(result[..., -1], before[..., -1])
        np.testing.assert_allclose(result[..., :-1], before[..., :-1] / 2, 0, 0.5)
    np.testing.assert_allclose(darker(picture("I;16")), np.array(picture("I;16")) / 2, 0, 0.5)
    assert [darker(picture(mode)).mode for mode in ("CMYK", "P")] == ["CMYK", "RGBA"]
    for mode in "P", "RGBA", "CMYK", "1":
        np.testing.assert_array_equal(T.Grayscale()(picture(mode)), picture(mode).convert("L"))
    np.testing.assert_array_equal(T.Grayscale()(picture("F")), picture("F"))


def test_a_border_takes_any_value_that_the_dtype_holds():
    assert T.RandomCrop(3, padding=1, fill=-1)(tk.tensor([[5]])).tolist() == [[-1] * 3, [-1, 5, -1], [-1] * 3]


@pytest.mark.parametrize("mode", ["P", "1", "I;16", "F"])
def test_a_data_set_s_mask_keeps_its_values(mode):
    photo, mask = picture("RGB").copy(), picture(mode).copy()
    for sample in (photo, mask), (photo, {"mask": mask}):
        found = Samples([sample])[0][1]
        np.testing.assert_array_equal(found["mask"] if isinstance(found, dict) else found, np.array(mask)[None])
