import colorsys

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import trainkit as tk
from trainkit.data import ColorJitter, RandomResizedCrop, Resize

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (21, 31, 3), np.uint8))
PIXELS = np.asarray(PICTURE).transpose(2, 0, 1)
FLOATS = PIXELS / np.float32(255)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(5, 9), (47, 13)])
def test_resize_agrees_with_pillow(interpolation, size):
    resize, how = Resize(size, interpolation), (size[::-1], Image.Resampling[interpolation.upper()])
    expected = np.asarray(PICTURE.resize(*how)).transpose(2, 0, 1)
    for given, result in (PIXELS, expected), (PIXELS[:2], expected[:2]), (PIXELS[0], expected[0]):
        np.testing.assert_array_equal(resize(given).numpy(), result, strict=True)
    assert resize(PICTURE) == PICTURE.resize(*how)
    floats = [np.asarray(Image.fromarray(plane).resize(*how)) for plane in FLOATS]
    np.testing.assert_allclose(resize(FLOATS).numpy(), np.stack(floats), atol=1e-6, strict=True)


def test_one_number_is_the_shorter_side():
    assert Resize(10)(PIXELS).shape == Resize([10])(PIXELS).shape == (3, 10, 14)
    assert Resize(10)(PIXELS.swapaxes(1, 2)).shape == (3, 14, 10)
    assert Resize(10, max_size=12)(PIXELS).shape == (3, 8, 12)


def test_random_windows_keep_to_scale_and_ratio():
    places, crop = np.indices((60, 60), np.float32), RandomResizedCrop(60, (0.2, 0.5), (0.5, 2), "nearest")
    results = np.stack([crop(places).numpy() for _ in range(200)])
    first, last = results.min((2, 3)), results.max((2, 3))
    heights, widths = (last - first + 1).T
    areas, ratios = heights * widths / 3600, widths / heights
    assert 0.19 < areas.min() < 0.22 and 0.48 < areas.max() < 0.52
    assert 0.47 < ratios.min() < 0.6 and 1.7 < ratios.max() < 2.1 and 0.85 < np.median(ratios) < 1.15
    assert first.min(0).tolist() == [0, 0] and last.max(0).tolist() == [59, 59]


def test_the_middle_is_taken_if_no_window_fits():
    result = RandomResizedCrop(21, (1, 1), (1, 1))(PIXELS)
    np.testing.assert_array_equal(result.numpy(), PIXELS[..., 5:26])


@pytest.mark.parametrize(
    ("name", "peer"),
    [("brightness", ImageEnhance.Brightness), ("contrast", ImageEnhance.Contrast), ("saturation", ImageEnhance.Color)],
)
def test_jitter_agrees_with_pillow(name, peer):
    for factor in 0.4, 1.5:
        jitter = ColorJitter(**{name: (factor, factor)})
        expected = np.asarray(peer(PICTURE).enhance(factor)).transpose(2, 0, 1).astype(int)
        np.testing.assert_allclose(jitter(PIXELS).numpy(), expected, atol=1)
        np.testing.assert_allclose(jitter(FLOATS).numpy() * 255, expected, atol=1.5)


def test_hue_agrees_with_colorsys():
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in FLOATS.reshape(3, -1).T.tolist()]
    expected = np.array([colorsys.hsv_to_rgb((h - 0.3) % 1, s, v) for h, s, v in hsv]).T.reshape(FLOATS.shape)
    np.testing.assert_allclose(ColorJitter(hue=(-0.3, -0.3))(FLOATS).numpy(), expected, atol=1e-5)


def test_jitter_draws_factors_around_one_and_leaves_grey_without_colour():
    values = [ColorJitter(0.5, 0, 0.5, 0.5)(np.full((1, 1, 1), 100, np.uint8)).item() for _ in range(200)]
    assert 50 <= min(values) < 55 and 145 < max(values) <= 150


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Resize([1, 2, 3]), "shorter side"),
        (lambda: Resize(8, "lanczos"), "interpolation"),
        (lambda: Resize((8, 8), max_size=9), "max_size"),
        (lambda: Resize(8)(PIXELS.astype(np.int64)), "uint8 or float"),
        (lambda: RandomResizedCrop(8, scale=(1, 0.5)), "least, most"),
        (lambda: ColorJitter(hue=0.6), "hue"),
        (lambda: ColorJitter(0.1)(FLOATS * 255), "from 0 to 1"),
    ],
)
def test_mistakes_are_refused(mistake, message):
    with pytest.raises(tk.InputError, match=message):
        mistake()
