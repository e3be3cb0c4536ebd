"""What docs/architecture.md promises of the source."""

import subprocess
import sys

import pytest

from tests.support import ROOT
from tests.test_docs import blocks

USE = """
from pathlib import Path

import numpy as np

from trainkit.cli import main

x = tk.tensor([2.0], requires_grad=True)
x.cube().backward()
assert x.grad.item() == 12

np.savez("data.npz", x=np.ones((8, 3)), y=np.full((8, 3), 0.5))
Path("recipe.yaml").write_text("model: [Gain]\\ndata: {train: data.npz}")
assert main(["fit", "recipe.yaml"]) == 0
"""


@pytest.mark.slow
def test_the_examples_of_an_op_and_a_layer_work(tmp_path, monkeypatch):
    """They run in a process of their own, because they register their names for good."""
    examples = [code for _, code in blocks(ROOT / "docs" / "architecture.md", "py")]
    (tmp_path / "examples.py").write_text("\n".join([*examples, USE]))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    done = subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_no_folder_above_the_layers_is_crowded():
    below = [ROOT / "trainkit" / name for name in ("nn", "ops", "core", "kernels")]
    folders = {path.parent for path in (ROOT / "trainkit").rglob("*.py") if not any(map(path.is_relative_to, below))}
    assert {folder: count for folder in folders if (count := len(list(folder.glob("*.py")))) > 15} == {}
