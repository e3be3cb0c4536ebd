import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import pictures
from trainkit.recipe.experiment import assemble
from trainkit.recipe.text.document import Document


def write_images(folder, sizes, mode="L", names=("dark", "train")):
    for label, name in enumerate(names):
        Path(folder, name).mkdir(parents=True)
        for place, size in enumerate(sizes):
            Image.new(mode, size, (40 + 150 * label + place,) * len(mode)).save(Path(folder, name, f"{place}.png"))


def built(path="recipe.yaml"):
    experiment = assemble(Document.read(Path(path)), None)
    return experiment, experiment.trainer.model(experiment.data.example).shape[1:]


def last_row(run="runs/recipe"):
    with open(f"{run}/metrics.csv") as file:
        return {name: float(value) for name, value in list(csv.DictReader(file))[-1].items()}


def test_small_images_learn_as_written(trainkit):
    write_images("my: #pictures", [(16, 18)] * 10)
    trainkit("init", "my: #pictures")
    assert built()[0].data.example.shape[1:] == (1, 18, 16)
    trainkit("fit", "recipe.yaml")
    assert last_row()["val_accuracy"] == 1


@pytest.mark.parametrize("part", ["val", "Test"])
def test_mixed_photos_with_their_own_validation_folder(trainkit, part):
    write_images("photos/train", [(200, 120), (110, 130), (30, 40)], "RGB")
    write_images(f"photos/{part}", [(150, 150)], "RGB")
    trainkit("init", "photos")
    data = built()[0].data
    assert (len(data.sources["train"]), len(data.sources["val"]), data.example.shape[1:]) == (6, 2, (3, 96, 96))


def test_strips_stay_whole_and_damaged_files_are_named(trainkit):
    write_images("strips", [(400, 100)] * 3)
    Path("strips/dark/cut.png").write_bytes(Path("strips/dark/0.png").read_bytes()[:60])
    assert "cut.png" in trainkit("init", "strips").err
    assert built()[0].data.example.shape[1:] == (1, 48, 192)


@pytest.mark.parametrize("options", [("--features", "plain"), pytest.param((), marks=pytest.mark.slow)])
def test_tables_learn_as_written(trainkit, options):
    x = np.random.default_rng(0).normal(size=(90, 2))
    rows = [[place, a, 500 + 100 * a - 50 * b, b, "yes" if a > 0 else "no"] for place, (a, b) in enumerate(x)]
    with open("table.csv", "w", newline="") as file:
        csv.writer(file).writerows([["id", "a\nb", "price: #1", "c", "true"], *rows])
    assert "--target" in trainkit("init", "table.csv", *options).err
    trainkit("fit", "recipe.yaml")
    assert last_row()["val_accuracy"] > 0.85
    trainkit("init", "table.csv", "--target", "price: #1", "-o", "price.yaml", *options)
    trainkit("fit", "price.yaml")
    assert last_row("runs/price")["val_r2"] > 0.9


NOISE = np.random.default_rng(0).normal(size=(30, 5))


@pytest.mark.parametrize(
    ("arrays", "outputs", "loss"),
    [
        (dict(zip("xy", pictures(30), strict=True)), (3,), "CrossEntropyLoss"),
        ({"x": NOISE * [1, 1e-7, 1e7, 0, 1] + 1, "y": np.eye(3)[np.arange(30) % 3]}, (3,), "CrossEntropyLoss"),
        ({"x": NOISE, "y": np.arange(30) * 7}, (1,), "MSELoss"),
        ({"x": NOISE, "y": NOISE[:, :2]}, (2,), "MSELoss"),
        ({"x": NOISE.reshape(30, 1, 5), "y": (NOISE > 0).astype(float)}, (5,), "BCEWithLogitsLoss"),
        ({"x": pictures(30)[0]}, (1, 8, 8), "MSELoss"),
    ],
)
def test_arrays_get_a_model_for_their_targets(trainkit, arrays, outputs, loss):
    np.savez("data", **arrays)
    trainkit("init", "data.npz")
    experiment, shape = built()
    assert (shape, type(experiment.trainer.loss).__name__) == (outputs, loss)
    assert abs(experiment.data.example.numpy()).max() < 5


def test_arrays_with_large_targets_learn(trainkit):
    x = np.random.default_rng(0).normal(size=(200, 3))
    np.savez("data", x=x, y=3000 + 1000 * x[:, 0])
    assert "typical size" in trainkit("init", "data.npz").err
    trainkit("fit", "recipe.yaml")
    assert last_row()["val_r2"] > 0.9


def test_a_built_in_name(trainkit):
    trainkit("init", "fashion-mnist-mini")
    experiment, shape = built()
    assert shape == (10,) and experiment.data.filled["val"] == "fashion-mnist-mini:test"


def test_paths_hold_through_links_and_after_a_move(trainkit):
    Path("project/deep/er").mkdir(parents=True)
    Path("link").symlink_to("project/deep/er")
    np.savez("project/data", x=NOISE, y=NOISE[:, 0])
    trainkit("init", "project/data.npz", "-o", "link/new/net.yaml")
    Path("project").rename("moved")
    assert built("moved/deep/er/new/net.yaml")[1] == (1,)


def test_refusals_write_nothing(trainkit):
    np.savez("data", x=NOISE, y=np.zeros(30, int))
    Path("mine.yaml").write_text("mine")
    assert "exists already" in trainkit("init", "data.npz", "-o", "mine.yaml", code=2).err
    assert "one class" in trainkit("init", "data.npz", code=2).err
    assert "not a table" in trainkit("init", "data.npz", "--target", "y", code=2).err
    assert "Did you mean 'data.npz'" in trainkit("init", "dta.npz", code=2).err
    assert Path("mine.yaml").read_text() == "mine" and not Path("recipe.yaml").exists()
