import csv
import io
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import trainkit as tk
from tests.support import pictures, write_tiny_project


@pytest.fixture(autouse=True)
def tiny_project(tmp_path):
    write_tiny_project(tmp_path)


def rows_in(text):
    return list(csv.DictReader(io.StringIO(text)))


def texts_in(path):
    return [item.text for item in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_compare_shows_what_differs_and_the_best_epoch(trainkit):
    trainkit("fit", "recipe.yaml", "--out", "a")
    trainkit("fit", "recipe.yaml", "--out", "=b", "optimizer={type: Adam, lr: 0.5}", "model.layers.5.p=0.1")
    Path("a/timing.csv").write_text("epoch,seconds\n1,1.5\n2,100\n2,2\n3,4\n4,100\n")
    Path("=b/timing.csv").unlink()
    a, b = rows_in(trainkit("compare", "a", "=b", "--csv").out)
    assert list(a)[:5] == ["run", "model.layers.5.p", "optimizer.lr", "optimizer.type", "monitor"]
    assert (b["run"], b["optimizer.lr"], a["seconds"], b["seconds"]) == ("'=b", "0.5", "7.5", "")
    best = min(rows_in(Path("=b/metrics.csv").read_text()), key=lambda row: float(row["val_loss"]))
    assert (b["best_epoch"], b["val_loss"], b["val_accuracy"]) == (
        best["epoch"],
        best["val_loss"],
        best["val_accuracy"],
    )
    assert trainkit("compare", "a", "=b").out.splitlines()[1].split()[-2:] == ["3", "7.5"]


def test_runs_with_no_history(trainkit):
    tk.save(tk.nn.Linear(1, 1), "model.safetensors")
    assert "no history" in trainkit("compare", "model.safetensors", code=2).err
    trainkit("fit", "recipe.yaml", "--out", "a", "--stop-after", 1)
    assert rows_in(trainkit("compare", "a", "--csv").out)[0]["epochs"] == "0"
    assert "no curves yet" in trainkit("plot", "a", code=2).err


def test_plot_draws_curves_and_the_matrix_or_the_curves_alone(trainkit):
    names = np.array(["$x^{$", "_hidden", "a\x1b<b>"])
    for part, count in ("train", 70), ("val", 21):
        x, y = pictures(count)
        np.savez(part, x=x, y=names[y])
    trainkit("fit", "recipe.yaml", "--out", "_a")
    trainkit("fit", "recipe.yaml", "--out", "b", "fit.epochs=1")
    trainkit("plot", "_a", "b", "-o", "new/both.svg")
    assert {"_a", "b", "loss", "accuracy", "predicted", "$x^{$", "a\\x1b<b>"} <= set(texts_in("new/both.svg"))
    with Image.open(trainkit("plot", "b").out.strip()) as picture:
        assert picture.filename.endswith(str(Path("b/plot.png"))) and picture.width > 1000
    Path("val.npz").unlink()
    assert "no confusion matrix" in trainkit("plot", "b", "-o", "b.svg").err
    assert {"loss", "predicted"} & set(texts_in("b.svg")) == {"loss"}
    assert ".png" in trainkit("plot", "b", "-o", "recipe.yaml", code=2).err


def test_plot_says_how_to_get_matplotlib(trainkit, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert trainkit("plot", "a", code=2).err.endswith("python -m pip install matplotlib\n")
