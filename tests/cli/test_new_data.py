"""A trained run meets data that differs from what it was trained on, or that has moved."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trainkit as tk
from tests.support import ROOT
from trainkit.support.text import table


@pytest.fixture
def icons(trainkit):
    for colour in "blue", "red":
        Path("icons", colour).mkdir(parents=True)
        for number in range(5):
            Image.new("RGB", (8, 8), colour).save(f"icons/{colour}/{number}.png")
    Image.new("RGB", (40, 30), "red").save("large.png")


def test_a_starter_for_small_images_predicts_any_size(trainkit, icons):
    trainkit("init", "icons")
    trainkit("fit", "recipe.yaml", "fit.epochs=1", "--out", "run")
    small, large = tk.predict("run", ["icons/red/0.png", "large.png"]).outputs
    np.testing.assert_array_equal(large, small)
    np.testing.assert_array_equal(tk.predict("run", [Image.new("RGB", (9, 7), "red")]).outputs[0], small)


def test_another_size_is_named_when_nothing_resizes(trainkit, icons):
    layers = "[{type: AdaptiveAvgPool2d, output_size: 1}, Flatten, {type: Linear, out_features: 2}]"
    Path("r.yaml").write_text(f"model: {{layers: {layers}}}\ndata: {{train: icons}}")
    trainkit("fit", "r.yaml", "fit.epochs=1", "--out", "run")
    problem = "large.png is 30 x 40, and the model was trained on 8 x 8"
    assert problem in trainkit("predict", "run", "large.png").err
    assert problem in trainkit("predict", "run", "icons", "large.png", code=2).err


def test_evaluate_follows_a_resume_to_moved_data(trainkit):
    shutil.copy(ROOT / "recipes/data/rents.csv", "old.csv")
    settings = "data.train=old.csv", "fit.epochs=2", "optimizer.lr=0"  # so the best epoch stays the first
    trainkit("fit", ROOT / "recipes/table.yaml", *settings, "--out", "run")
    before = json.loads(trainkit("evaluate", "run", "--json").out)
    Path("old.csv").rename("new.csv")
    assert "Put it back" in trainkit("evaluate", "run", code=2).err
    trainkit("resume", "run", "data.train=new.csv", "fit.epochs=3")
    assert json.loads(trainkit("evaluate", "run", "--json").out)["mae"] == before["mae"]
    Path("new.xlsx").write_bytes(b"PK\x03\x04")
    assert "save it as CSV" in trainkit("predict", "run", "new.xlsx", code=2).err


def test_a_reconstruction_gets_no_r2(trainkit):
    np.savez("x.npz", x=np.random.default_rng(0).random((20, 6), np.float32))
    trainkit("init", "x.npz")
    trainkit("fit", "recipe.yaml", "fit.epochs=1", "--out", "run")
    found = json.loads(trainkit("evaluate", "run", "--json").out)
    assert set(found) == {"data", "split", "samples", "loss", "mae", "rmse"}


def test_wide_letters_keep_columns_aligned():
    assert table(("class", "n"), [("\u72ac", 1)]) == "class  n\n\u72ac     1"
