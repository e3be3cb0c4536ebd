"""Whitening, identity filters and Muon together in a recipe."""

import platform
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trainkit as tk
from tests.recipe.support import assembled, rows_of, weights_of
from tests.support import AVX2, ROOT, WHITENED, start_trainkit
from trainkit import nn
from trainkit.errors import ShapeError

CONV = "{type: Conv2d, out_channels: 6, kernel_size: 3, padding: 1, bias: false"
HEAD = "Flatten, {type: Linear, out_features: 3}"


def test_identity_filters_pass_on_each_group_and_leave_the_others_as_drawn():
    layer, x = nn.Conv1d(4, 6, 3, padding=1, groups=2, bias=False), tk.randn(2, 4, 5)
    before = layer(x)
    nn.init.identity_filters_(layer.weight, 2)
    assert tk.equal(layer(x)[:, [0, 1, 3, 4]], x) and tk.equal(layer(x)[:, [2, 5]], before[:, [2, 5]])
    with pytest.raises(ShapeError, match="4 groups"):
        nn.init.identity_filters_(layer.weight, 4)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (f"[{CONV}}}, {CONV}, init: identity, repeat: 2}}, {HEAD}]", [False, True, True]),
        (f"[{CONV}}}, {{type: Residual, init: identity, layers: [{CONV}}}]}}, {HEAD}]", [False, True]),
        (f"{{init: identity, layers: [{CONV}}}, {CONV}}}, {HEAD}]}}", [True, True]),
    ],
)
def test_init_reaches_the_convolutions_of_its_entry(project, model, expected):
    layers = [item for item in assembled(f"model={model}").trainer.model.modules() if isinstance(item, nn.Conv2d)]
    assert [layer.weight[0, 0, 1, 1].item() == 1 for layer in layers] == expected


def test_a_wrong_init_is_reported_and_the_users_own_argument_is_left_alone(project, trainkit):
    assert "must be identity" in trainkit("summary", "recipe.yaml", "model.layers.0.init=eye", code=2).err
    assert "is for a Conv1d" in trainkit("summary", "recipe.yaml", "model.layers.6.init=identity", code=2).err
    Path("mine.py").write_text("from trainkit import nn\ndef layer(init):\n    return nn.Dropout(init)\n")
    assert assembled("model.layers.5={type: 'mine.py:layer', init: 0.125}").trainer.model[5].p == 0.125


def test_a_resume_on_other_threads_gives_the_same_bits(project, trainkit):
    trainkit("fit", "recipe.yaml", *WHITENED, "--out", "whole", "--threads", 1)
    trainkit("fit", "recipe.yaml", *WHITENED, "--out", "parts", "--threads", 3, "--stop-after", 2)
    trainkit("resume", "parts")
    assert weights_of("parts") == weights_of("whole")
    assert "accuracy" in trainkit("evaluate", "parts").out


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="AVX2 is an x86 instruction set")
def test_another_instruction_set_gives_the_same_bits(project, trainkit):
    trainkit("fit", "recipe.yaml", *WHITENED, "--out", "here")
    with start_trainkit("fit", "recipe.yaml", *WHITENED, "--out", "there", **AVX2) as process:
        errors = process.communicate()[1]
    assert process.returncode == 0, errors
    assert weights_of("there") == weights_of("here")


def test_the_cifar10_recipe_trains_on_image_folders_and_keeps_to_its_budget(project, trainkit):
    for label, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (10, 2, 32, 32, 3), np.uint8)):
        for part, image in zip(("train", "test"), pixels, strict=True):
            Path(part, str(label)).mkdir(parents=True)
            Image.fromarray(image).save(Path(part, str(label), "1.png"))
    recipe, data = ROOT / "recipes/cifar10.yaml", ("data.train=train", "data.val=test")
    experiment = assembled(*data, recipe=recipe)
    flops = tk.summary(experiment.trainer.model, (3, 32, 32)).flops
    assert 0.1e15 < 3 * flops * 50_000 * experiment.settings.fit.epochs <= 0.15e15
    trainkit("fit", recipe, *data, "fit.epochs=5", "--out", "run")
    first, *_, last = rows_of("run")
    assert last["loss"] < first["loss"] / 2
