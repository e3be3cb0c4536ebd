"""A whole task in one file: the model points in a direction, and people read it as an angle."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import trainkit as tk
from trainkit.tasks import Task
from trainkit.tasks.base import Answer


class Direction(Task):
    name, default_metrics = "direction", ("rmse",)

    @classmethod
    def recognises(cls, evidence):
        targets = evidence.targets
        return targets is not None and targets.shape[1:] == (2,) and np.allclose(np.hypot(*targets.T), 1)

    def default_loss(self):
        return "HuberLoss"

    def describe(self):
        return "with a direction each"

    def decode(self, outputs):
        return (Answer(math.degrees(math.atan2(y, x)), min(math.hypot(x, y), 1.0)) for x, y in outputs.tolist())


def test_every_command_asks_it(trainkit, register):
    register("task")(Direction)
    angles = np.random.default_rng(0).uniform(-3, 3, 400)
    y = np.stack([np.cos(angles), np.sin(angles)], 1)
    x = (y @ [[2, 1, 0], [-1, 3, 1]]).astype(np.float32)
    np.savez("arrows.npz", x=x, y=y)

    assert "with a direction each" in trainkit("init", "arrows.npz").err
    trainkit("fit", "recipe.yaml", "--out", "run")
    assert "HuberLoss" in Path("run/recipe.yaml").read_text()
    assert json.loads(trainkit("inspect", "run", "--json").out)["task"] == "direction"
    scores = json.loads(trainkit("evaluate", "run", "--json").out)
    assert list(scores) == ["data", "split", "samples", "loss", "rmse"] and scores["rmse"] < 0.15
    assert tk.predict("run", x[:20]).labels == pytest.approx(np.degrees(angles[:20]), abs=8)
