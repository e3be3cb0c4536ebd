"""What `init` writes for many small colour images."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import trainkit as tk
from tests.recipe.support import assembled
from trainkit import nn, optim
from trainkit.data import AlternatingFlip
from trainkit.recipe.starter import small_images
from trainkit.recipe.starter.small_images import suits_whitened_network


@pytest.fixture
def recipe_for(trainkit, monkeypatch):
    """Run init on images whose brightness is their class. Forty of them count as many."""
    monkeypatch.setattr(small_images, "_FEWEST_SAMPLES", 40)

    def write(shape, *options, counts=(20, 20)):
        y = np.repeat(np.arange(len(counts)), counts)
        x = np.random.default_rng(0).integers(0, 100, (len(y), *shape)) + 150 * y[:, None, None, None]
        np.savez("data", x=x.astype(np.uint8), y=y)
        trainkit("init", "data.npz", *options)
        return Path("recipe.yaml")

    return write


@pytest.mark.parametrize(
    ("samples", "shape", "classes", "expected"),
    [
        (10_000, (3, 32, 32), 100, True),
        (50_000, (3, 32, 64), 2, True),
        (9_999, (3, 32, 32), 10, False),
        (50_000, (3, 31, 32), 10, False),
        (50_000, (3, 32, 65), 10, False),
        (50_000, (1, 32, 32), 10, False),
        (50_000, (3, 32, 32), 101, False),
    ],
)
def test_the_number_size_and_kind_of_images_choose_the_network(samples, shape, classes, expected):
    assert suits_whitened_network(samples, shape, classes) == expected


def test_it_learns_as_written_and_mirrors_no_class_that_is_too_small_to_judge(recipe_for, trainkit):
    recipe_for((3, 32, 36))
    trainer = assembled().trainer
    assert isinstance(trainer.model[0], nn.PatchWhitening) and isinstance(trainer.optimizer, optim.Muon)
    assert [type(step).__name__ for step in trainer.augment] == ["RandomCrop"] and trainer.views is None
    trainkit("fit", "recipe.yaml", "fit.batch_size=8", "--out", "run")
    assert re.search(r"accuracy +1\.0", trainkit("evaluate", "run").out)


def test_it_takes_no_more_arithmetic_than_ten_epochs_of_the_plain_network(recipe_for):
    def first_layer_and_flops(counts):
        recipe = recipe_for((3, 32, 32), counts=counts)
        experiment = assembled()
        recipe.unlink()
        model = experiment.trainer.model
        return type(model[0]), tk.summary(model, (3, 32, 32)).flops, experiment.settings.fit.epochs

    plain, plain_flops, _ = first_layer_and_flops((10, 10))
    whitened, flops, epochs = first_layer_and_flops((20, 20))
    assert (plain, whitened) == (nn.Conv2d, nn.PatchWhitening)
    assert flops * epochs <= plain_flops * 10


def test_the_lines_that_it_suggests_work_and_rare_classes_get_no_smoothing(recipe_for):
    recipe = recipe_for((3, 32, 32), counts=(35, 10))
    recipe.write_text(re.sub(r"# (- Alt|views:|loss:)", r"\1", recipe.read_text()))
    trainer = assembled().trainer
    assert isinstance(trainer.augment[-1], AlternatingFlip) and trainer.views == "mirror"
    assert trainer.loss.weight is not None and trainer.loss.label_smoothing == 0


def test_it_mirrors_where_no_class_has_a_direction(recipe_for):
    recipe_for((3, 32, 32), counts=(60, 60))
    trainer = assembled().trainer
    assert isinstance(trainer.augment[-1], AlternatingFlip) and trainer.views == "mirror"


def drawn(character, count):
    """Return pictures of a character in any two colours, of several sizes, off centre and noisy."""
    numbers, pictures = np.random.default_rng(ord(character)), []
    for _ in range(count):
        picture = Image.new("RGB", (32, 32), tuple(numbers.integers(0, 256, 3).tolist()))
        font, ink = ImageFont.load_default(int(numbers.integers(18, 30))), tuple(numbers.integers(0, 256, 3).tolist())
        ImageDraw.Draw(picture).text(tuple(numbers.integers(12, 21, 2).tolist()), character, ink, font, "mm")
        pictures.append(np.clip(np.asarray(picture) + numbers.normal(0, 8, (32, 32, 3)), 0, 255))
    return np.stack(pictures).astype(np.uint8).transpose(0, 3, 1, 2)


@pytest.mark.parametrize(("characters", "mirrors"), [("OX", True), ("O3", False), ("25", False), ("<>", False)])
def test_one_class_with_a_direction_turns_mirroring_off(characters, mirrors, trainkit, monkeypatch):
    monkeypatch.setattr(small_images, "_FEWEST_SAMPLES", 40)
    np.savez("data", x=np.concatenate([drawn(each, 100) for each in characters]), y=np.repeat([0, 1], 100))
    trainkit("init", "data.npz")
    assert (assembled().trainer.views == "mirror") == mirrors


def arrow_anywhere(draw, numbers):
    x, y = numbers.integers(8, 25, 2).tolist()
    corners = (-7, 0), (0, -5), (0, -1), (7, -1), (7, 1), (0, 1), (0, 5)
    draw.polygon([(x + across, y + down) for across, down in corners], "white")


def red_left_of_blue(draw, numbers):
    left, right, y = numbers.integers([5, 21, 6], [11, 27, 26]).tolist()
    draw.circle((left, y), 4, "red")
    draw.circle((right, y), 4, "blue")


def bright_left_half(draw, numbers):
    draw.rectangle((0, 0, 15, 31), (int(numbers.integers(150, 250)),) * 3)


@pytest.mark.parametrize("paint", [arrow_anywhere, red_left_of_blue, bright_left_half])
def test_classes_that_are_each_others_mirror_image_are_not_mirrored(paint, trainkit, monkeypatch):
    monkeypatch.setattr(small_images, "_FEWEST_SAMPLES", 40)
    numbers, pictures = np.random.default_rng(0), [Image.new("RGB", (32, 32), "#202020") for _ in range(100)]
    for picture in pictures:
        paint(ImageDraw.Draw(picture), numbers)
    x = np.clip(np.stack(pictures) + numbers.normal(0, 4, (100, 32, 32, 3)), 0, 255).astype(np.uint8)
    np.savez("data", x=np.concatenate([x, x[:, :, ::-1]]).transpose(0, 3, 1, 2), y=np.repeat([0, 1], 100))
    trainkit("init", "data.npz")
    trainer = assembled().trainer
    assert isinstance(trainer.model[0], nn.PatchWhitening) and trainer.views is None


def test_fine_tuning_keeps_its_own_settings(recipe_for):
    text = recipe_for((3, 32, 32), "--pretrained").read_text()
    assert "ResNet18" in text and "AdamW" in text and not re.search("Muon|smoothing|views", text)
