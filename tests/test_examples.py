import runpy

import numpy as np
import pytest

import trainkit as tk
from tests.recipe.support import rows_of
from tests.support import ROOT
from trainkit.data.opening import as_source

pytestmark = pytest.mark.slow


GPT = ROOT / "examples/character_gpt.py"


@pytest.mark.parametrize("example", sorted(set(GPT.parent.glob("*.py")) - {GPT}), ids=lambda path: path.stem)
def test_the_example_learns(example, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    name, score = capsys.readouterr().out.splitlines()[-1].split()
    assert name == "accuracy" and float(score) > 0.7


def test_the_gpt_learns_a_text_and_writes_it(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.txt").write_text("the quick brown fox jumps over the lazy dog. " * 40)
    monkeypatch.setattr("sys.argv", [str(GPT), "text.txt", "--steps", "80"])
    runpy.run_path(str(GPT), run_name="__main__")
    assert "jumps over the lazy dog" in capsys.readouterr().out


def test_the_autoencoder_reconstructs_its_input(trainkit):
    trainkit("fit", ROOT / "recipes/autoencoder.yaml", "fit.epochs=1", "--out", "run")
    test_set = as_source("fashion-mnist-mini:test")
    x = np.stack([test_set[place][0] for place in range(len(test_set))]).reshape(-1, 1, 28, 28) / np.float32(255)
    error = np.square(tk.load("run")(tk.tensor(x)).numpy() - x).mean()
    assert error < x.var(0).mean() / 2  # the mean picture's error
    assert rows_of("run")[-1]["val_loss"] == pytest.approx(error, rel=1e-4)
    assert f"{error:.3f}"[:4] in trainkit("evaluate", "run").out


def test_mixup_learns_from_blends(trainkit):
    trainkit("fit", ROOT / "recipes/mixup.yaml", "fit.epochs=1", "--out", "run")
    (row,) = rows_of("run")
    assert row["val_accuracy"] > 0.7 and row["loss"] > row["val_loss"]
