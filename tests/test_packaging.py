"""Installs go into a folder of their own and borrow this environment's dependencies, so they need no network."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow
RECIPE = """\
model: {layers: [Flatten, {type: Linear, out_features: 10}]}
data: {train: "fashion-mnist-mini:train", val: "fashion-mnist-mini:test"}
fit: {epochs: 2}
"""


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def from_wheel(source, folder):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder / "dist", source)  # by way of the sdist
    return next((folder / "dist").glob("*.whl"))


def from_git(source, folder):
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for command in ["init"], ["add", "."], ["commit", "-m", "All"]:
        run(*git, *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("make", [from_wheel, from_git])
def test_an_install_runs_a_recipe_outside_the_checkout(make, tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(ROOT / "trainkit", source / "trainkit", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, source)
    offline = "--no-deps", "--no-build-isolation", "--no-index"
    run(sys.executable, "-m", "pip", "install", *offline, "--target", target, make(source, tmp_path))
    shutil.rmtree(source)
    (tmp_path / "linear.yaml").write_text(RECIPE)
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    assert str(target) in run(sys.executable, "-c", "import trainkit; print(trainkit.__file__)", **there)
    assert "epoch 2/2" in run(
        next(target.glob("*/trainkit.exe"), target / "bin/trainkit"), "fit", "linear.yaml", **there
    )
    assert (tmp_path / "runs/linear/checkpoints/last.safetensors").is_file()
    assert {path.suffix for path in target.glob("trainkit/reporting/page.*")} == {".py", ".html", ".css"}
    assert (target / "trainkit/py.typed").is_file() and (target / "trainkit/core/tensor_methods.pyi").is_file()
    assert "Zalando" in (target / "trainkit/data/kinds/arrays/fashion_mnist_mini/LICENSE").read_text()
