import math
import random
import shutil
import threading
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import trainkit as tk
from tests.augmentation.support import classifier, pixels, save_folder
from trainkit import transforms as T
from trainkit.core import portable_math
from trainkit.data import Arrays, ImageFolder
from trainkit.data.kinds import ImageKind
from trainkit.data.kinds.images.reading import ImageReader
from trainkit.data.loader import Loader
from trainkit.data.transforms import fusing
from trainkit.data.transforms.base import scaled

MODES = "constant", "constant", "edge", "reflect", "symmetric"
INDICES = np.array([4, 0, 5, 2, 1])


def any_step(choose):
    def numbers(count, least, most):
        return [choose.randint(least, most) for _ in range(count)]

    fill, mode = choose.choice([0, 7.9, -3, 300]), choose.choice(MODES)
    return choose.choice(
        [
            lambda: T.RandomCrop(numbers(2, 1, 20), choose.choice([None, 2, numbers(4, 0, 12)]), True, fill, mode),
            lambda: T.Pad(numbers(4, 0, 5), choose.randint(0, 255), mode),
            lambda: T.CenterCrop(numbers(2, 1, 12), fill=[1, 2, 3]),
            lambda: T.Normalize(choose.choice([0.3, [0.1, 0.5, 0.7]]), choose.choice([1, [0.2, 0.3, 3]])),
            lambda: T.RandomErasing(0.7, value=choose.choice([0, [9, 8, 7], "random"])),
            *(T.RandomHorizontalFlip, T.RandomVerticalFlip, T.AlternatingFlip, T.ToTensor, T.ColorNoise),
            lambda: T.Grayscale(3),
        ]
    )()


def one_by_one(steps, images, masks, epoch):
    for place, step in enumerate(steps):
        draws = step._draws_for(INDICES, (3, epoch, "transform", place))
        images = np.concatenate([step._apply(image[None], own[None]) for image, own in zip(images, draws, strict=True)])
        masks = step._apply_to_masks(masks, draws) if step._moves_pixels else masks
    return scaled(images), masks


@pytest.mark.parametrize("form", ["bytes", "channels last", "floats", "float16"])
def test_any_chain_gives_the_bits_of_its_steps_on_single_images(form):
    choose, x = random.Random(form), pixels(6, 9, 11)
    masks = x[:, 0] % 5
    if form == "channels last":
        x = x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
    elif form != "bytes":
        x = (x // 64 * -0.3).astype(np.float32 if form == "floats" else np.float16)  # with zeros that have a sign
    for epoch in range(100):
        steps = [any_step(choose) for _ in range(choose.randint(1, 5))]
        batch = Loader(Arrays(x, masks), steps, 3).load(INDICES, epoch)
        images, moved = one_by_one(steps, x[INDICES], masks[INDICES], epoch)
        assert (batch.inputs.shape, batch.inputs.numpy().tobytes()) == (images.shape, images.tobytes()), steps
        assert np.array_equal(batch.targets.numpy(), moved), steps


def test_a_cached_folder_takes_one_kernel_and_no_thread(tmp_path, monkeypatch):
    images, _ = save_folder(tmp_path, pixels(6, 9, 11))
    steps = [T.Resize((9, 11)), T.RandomCrop(8, 2, padding_mode="reflect"), T.AlternatingFlip(), T.Normalize(0.4, 0.2)]
    loader, passes, threads = Loader(ImageFolder(tmp_path), steps, 3), [], []
    pick, read = fusing.pick, ImageReader.read
    monkeypatch.setattr(fusing, "pick", lambda *given: passes.append(1) or pick(*given))
    monkeypatch.setattr(ImageReader, "read", lambda *given: threads.append(threading.current_thread()) or read(*given))
    with loader.reading_ahead([INDICES], 1):
        found = loader.load(INDICES, 1).inputs.numpy()
    assert len(passes) == 1 and set(threads) == {threading.current_thread()}
    x = np.stack(images)[INDICES]
    assert np.array_equal(found, one_by_one(steps, x, x[:, 0], 1)[0])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (T.RandomCrop(12, 1), r"cannot take 12 x 12 pixels from an image of shape \(2, 8, 8\)"),
        (T.Normalize([0, 0, 0], 1), "one for each of the 2 channels"),
        (T.ColorNoise(), r"colour images of shape \(3, H, W\), got \(2, 8, 8\)"),
    ],
)
def test_the_kernel_gets_no_image_that_does_not_suit(step, message):
    with pytest.raises(tk.ShapeError, match=message):
        Loader(Arrays(pixels(2, channels=2)), [step], 0).probe()


def erased_in_plain_python(step, size, draws):
    erased, (least, most) = np.zeros(size, bool), map(portable_math.log, step.ratio)
    for for_area, for_ratio in zip(draws[4::2], draws[5::2], strict=True):
        area = size[0] * size[1] * (step.scale[0] + (step.scale[1] - step.scale[0]) * for_area)
        ratio = portable_math.exp(least + (most - least) * for_ratio)
        down, across = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if down < size[0] and across < size[1]:
            top, left = int(draws[2] * (size[0] - down + 1)), int(draws[3] * (size[1] - across + 1))
            erased[top : top + down, left : left + across] = draws[0] < step.p
            break
    return erased


@pytest.mark.parametrize("error", [0, 2e-16, -2e-16])
@pytest.mark.parametrize(("scale", "ratio"), [((0, 1), (0.1, 9)), ((0.9, 1), (0.3, 3.3)), ((25 / 256,) * 2, (1, 1))])
def test_erased_windows_do_not_depend_on_the_last_bit_of_exp(monkeypatch, scale, ratio, error):
    step, exp = T.RandomErasing(0.8, scale, ratio, value=1), np.exp
    monkeypatch.setattr(np, "exp", lambda x: exp(x) * (1 + 4 * error))
    draws = step._draws_for(np.arange(40), (0,))
    expected = [erased_in_plain_python(step, (4, 16), own) for own in draws.tolist()]
    assert np.array_equal(step._apply(np.zeros((40, 4, 16), np.uint8), draws), expected)


def test_colour_noise_has_the_spread_of_the_principal_components():
    step = T.ColorNoise(0.5, [3, 2, 1], [[0, 0.6, 0.8], [1, 0, 0], [0, -0.8, 0.6]])
    noise = Loader(Arrays(np.full((1500, 3, 1, 2), 255, np.uint8)), [step], 0).load(np.arange(1500)).inputs.numpy() - 1
    assert np.array_equal(noise[..., 0], noise[..., 1])
    amounts = noise[:, :, 0, 0] @ step.eigenvectors / step.eigenvalues
    np.testing.assert_allclose(amounts.T @ amounts / 1500, np.eye(3) / 4, atol=0.03)


@pytest.mark.parametrize("steps", [[], [T.Resize((5, 7), "bicubic")], [T.CenterCrop(6), T.Resize(4, "nearest")]])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_small_images_are_decoded_once_and_give_the_same_pixels(tmp_path, suffix, steps):
    (tmp_path / "a").mkdir()
    turned = Image.Exif()
    turned[274] = 6
    for number, image in enumerate(pixels(3, 9, 11)):
        Image.fromarray(image.transpose(1, 2, 0)).save(tmp_path / f"a/{number}.{suffix}", exif=turned)
    expected = Loader(ImageFolder(tmp_path, cache_mb=0), steps, 0).load(np.arange(3)).inputs.numpy()
    folder = ImageFolder(tmp_path)
    shutil.rmtree(tmp_path / "a")
    assert np.array_equal(Loader(folder, steps, 0).load(np.arange(3)).inputs.numpy(), expected)
    assert folder.cache.used == expected.size + 3 * 600


def test_the_cache_has_no_say_in_whether_images_are_grey(tmp_path):
    (tmp_path / "a").mkdir()
    Image.new("L", (16, 16)).save(tmp_path / "a/grey.jpg")
    for colours, mode in ([(138, 128, 102), (118, 128, 154)], "L"), ([(200, 0, 0)] * 2, "RGB"):
        stripes = np.array([colours * 8] * 16, np.uint8)  # the first two are grey on average, as a JPEG's draft shows
        Image.fromarray(stripes).save(tmp_path / "a/stripes.jpg", subsampling=0, quality=95)
        assert ImageFolder(tmp_path).mode == ImageFolder(tmp_path, cache_mb=0).mode == mode


@pytest.mark.parametrize("wrap", [lambda folder: folder, tk.utils.data.DataLoader], ids=["folder", "DataLoader"])
@pytest.mark.parametrize(("before", "after"), [(8, 8), (8, 12), (12, 12)])
def test_files_that_change_are_read_again(tmp_path, before, after, wrap):
    save_folder(tmp_path, pixels(6, before, before))
    folder, trainer = wrap(ImageFolder(tmp_path)), tk.Trainer(classifier(), transforms=[T.Resize((8, 8))])
    old = trainer.predict(folder)
    images, _ = save_folder(tmp_path, pixels(6, after, after, seed=1))
    new = trainer.predict(folder)
    assert np.array_equal(new, trainer.predict(np.stack(images))) and not np.array_equal(new, old)
    shutil.rmtree(tmp_path / "0")
    with pytest.raises(tk.InputError, match="cannot read"):
        trainer.predict(folder)


def test_training_and_validation_images_stay_within_one_budget(tmp_path):
    kind = ImageKind()
    save_folder(tmp_path / "train", pixels(18, 128, 128))
    save_folder(tmp_path / "val", pixels(18, 128, 128, seed=1))
    settings = kind.default_settings() | {"cache_mb": 1}
    train = kind.open(tmp_path / "train", settings)
    assert 0.8 * 2**20 < train.cache.used <= 2**20
    tracemalloc.start()
    try:
        val = kind.open_validation(tmp_path / "val", settings, train)
        assert tracemalloc.get_traced_memory()[1] < 0.5 * 2**20  # its 18 images would take 0.84 MB
    finally:
        tracemalloc.stop()
    Loader(val, [], 0).load(np.arange(18))
    assert val.cache is train.cache and 0.95 * 2**20 < train.cache.used <= 2**20
