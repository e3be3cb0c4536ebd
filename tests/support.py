"""Small data sets and recipes, and running the command."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c"}

# Dropout, BatchNorm and augmentation: all that could keep a run from reproducing. Five steps an epoch.
TINY_RECIPE = """\
model:
  layers:
    - {type: Conv2d, out_channels: 4, kernel_size: 3, padding: 1}
    - BatchNorm2d
    - ReLU
    - {type: MaxPool2d, kernel_size: 2}
    - Flatten
    - {type: Dropout, p: 0.2}
    - {type: Linear, out_features: 3}
data:
  train: train.npz
  val: val.npz
  transforms: [{type: Normalize, mean: 0.5, std: 0.25}]
  augment: [RandomHorizontalFlip, {type: RandomCrop, size: 8, padding: 1}]
optimizer: {type: SGD, lr: 0.02, momentum: 0.9}
fit: {epochs: 3, batch_size: 16}
"""
# Overrides that give the tiny recipe a layer that is fitted to the data, identity filters and Muon.
WHITENED = (
    "model.layers.0=[PatchWhitening, {type: Conv2d, out_channels: 12, kernel_size: 3, padding: 1, init: identity}]",
    "optimizer={type: Muon, lr: 0.05, normalize_filters: true, adamw_lr_ratio: 0.1}",
)


def pictures(count, seed=0, size=8, classes=3):
    """uint8 images whose brightness tells their class. Integer arithmetic makes them the same everywhere."""
    y = np.arange(count) % classes
    places = np.arange(count * size * size, dtype=np.uint64) + np.uint64(seed << 20)
    noise = (places * places * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(57)).astype(np.int64)
    return (noise.reshape(count, 1, size, size) + y[:, None, None, None] * (128 // classes)).astype(np.uint8), y


def write_tiny_project(folder, recipe=TINY_RECIPE):
    for name, count, seed in ("train", 70, 0), ("val", 21, 1):
        x, y = pictures(count, seed)
        np.savez(folder / f"{name}.npz", x=x, y=y)
    (folder / "recipe.yaml").write_text(recipe)
    return folder / "recipe.yaml"


def start_trainkit(*arguments, cwd=None, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "trainkit", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
