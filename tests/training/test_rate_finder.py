import numpy as np
import pytest

import trainkit as tk
from tests.support import write_tiny_project
from tests.training.support import TRAIN, fit, make_trainer, weights
from trainkit import nn, optim
from trainkit.errors import InputError


def line_fitter(scale):
    """Gradient descent on it diverges at rates above 1 / scale**2."""
    x, model = np.full((8, 1), scale, np.float32), nn.Linear(1, 1, bias=False)
    return tk.Trainer(model, nn.MSELoss(), optim.SGD(model.parameters())), (x, 3 * x)


@pytest.mark.parametrize("scale", [1, 30])
def test_the_suggestion_is_stable_and_not_timid(scale):
    trainer, data = line_fitter(scale)
    report = trainer.find_lr(data)
    assert 0.02 < report.suggestion * scale**2 < 1
    assert report.trials[0].lr == 1e-6 and f": lr={report.suggestion:g}" in str(report)


def test_it_says_when_the_range_is_wrong():
    trainer, data = line_fitter(1)
    assert "still falling" in str(trainer.find_lr(data, end=1e-2, steps=20))
    too_high = trainer.find_lr(data, start=1e6, end=1e9)
    assert too_high.suggestion is None and "No suggestion" in str(too_high)
    with pytest.raises(InputError, match="must rise"):
        trainer.find_lr(data, start=1, end=0.1)


@pytest.mark.parametrize("precision", ["float32", "mixed_float16", "bfloat16"])
def test_it_leaves_no_trace(tmp_path, precision):
    def run(out, look):
        trainer = make_trainer(tmp_path / out, precision=precision, schedule=optim.OneCycleLR)
        for stop in 4, None:
            if look:
                assert len(trainer.find_lr(TRAIN, steps=20, batch_size=16).trials) > 5
                assert (tmp_path / out).exists() == (stop is None)
            fit(trainer, stop_after=stop, resume=True)
        return weights(trainer.model), trainer.history, tk.rand(2).tolist()

    assert run("looked", True) == run("plain", False)


def test_the_command_prints_an_override_that_trains_well(trainkit, tmp_path):
    write_tiny_project(tmp_path)
    header, *rows, advice = trainkit("find-lr", "recipe.yaml").out.splitlines()
    assert header.startswith("lr") and len(rows) > 10 and not (tmp_path / "runs").exists()
    trainkit("fit", "recipe.yaml", advice.split()[1].rstrip(","), "fit.epochs=8", "--out", "run")
    assert (
        make_trainer(model=tk.load("run"), transforms=[tk.data.Normalize(0.5, 0.25)]).evaluate(TRAIN)["accuracy"] > 0.8
    )
