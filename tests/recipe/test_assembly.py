import itertools
import re
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

import trainkit as tk
from tests.recipe.support import assembled, on_table
from tests.support import ROOT
from trainkit import nn
from trainkit.nn.modes import dry_run

pytestmark = pytest.mark.usefixtures("project")


def test_blocks_and_inferred_sizes_give_the_model_that_python_would():
    layers = """[
        {type: conv2d, out_channels: 4, kernel_size: 3, padding: same},
        {type: RESIDUAL, repeat: 2, layers: [{type: Conv2d, out_channels: 4, kernel_size: 1}, batchnorm2d]},
        {type: Residual, layers: {type: LazyConv2d, out_channels: 6, kernel_size: 3, stride: 2, padding: 1},
         shortcut: [{type: Conv2d, out_channels: 6, kernel_size: 1, stride: 2}]},
        [{type: GroupNorm, num_groups: 2}, flatten],
        {repeat: 2, layers: [{type: Linear, out_features: 5}, LayerNorm]},
        {type: Linear, in_features: 5, out_features: 3, repeat: 1}]"""
    model = assembled(f"model.layers={layers}", "seed=5").trainer.model
    tk.manual_seed(5)
    expected = nn.Sequential(
        nn.Conv2d(1, 4, 3, padding="same"),
        *(nn.Residual([nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4)]) for _ in range(2)),
        nn.Residual([nn.Conv2d(4, 6, 3, 2, 1)], [nn.Conv2d(4, 6, 1, 2)]),
        nn.Sequential(nn.GroupNorm(2, 6), nn.Flatten()),
        *(nn.Sequential(nn.Linear(size, 5), nn.LayerNorm(5)) for size in (96, 5)),
        nn.Linear(5, 3),
    )
    assert repr(model) == repr(expected)
    for name, tensor in expected.state_dict().items():
        np.testing.assert_array_equal(model.state_dict()[name].numpy(), tensor.numpy(), name)


def test_a_named_model_takes_its_sizes_from_the_data():
    model = assembled("model=lenet", "data={train: larger.npz}").trainer.model
    assert (model.in_channels, model.image_size, model.num_classes) == (1, (16, 16), 3)


@pytest.mark.parametrize(
    ("overrides", "loss", "metric"),
    [
        (on_table("classes", 3), "CrossEntropyLoss", "accuracy"),
        (on_table("one_hot", 3), "CrossEntropyLoss", "accuracy"),
        (on_table("yes_no", 2), "CrossEntropyLoss", "accuracy"),
        (on_table("yes_no", 1), "BCEWithLogitsLoss", "accuracy"),
        (on_table("tags", 3), "BCEWithLogitsLoss", "accuracy"),
        (on_table("quantities", 1), "MSELoss", "mae"),
        (on_table("counts", 1), "MSELoss", "mae"),
        (on_table("unlabelled", 5), "MSELoss", "mae"),
        (
            ["data={train: masks.npz}", "model={type: Conv2d, out_channels: 2, kernel_size: 1}"],
            "CrossEntropyLoss",
            "accuracy",
        ),
    ],
)
def test_the_default_loss_and_metric_follow_the_targets(overrides, loss, metric):
    experiment = assembled(*overrides, "fit.epochs=1")
    experiment.fit()
    assert type(experiment.trainer.loss).__name__ == loss
    assert list(experiment.trainer.history) == ["epoch", "step", "loss", metric, "lr"]


def test_balanced_weights():
    loss = assembled("data.train=lopsided.npz", "loss.weight=balanced").trainer.loss
    assert loss.weight.tolist() == pytest.approx([70 / 120, 70 / 60, 70 / 30])
    loss = assembled(*on_table("yes_no", 1), "loss.weight=balanced").trainer.loss
    assert loss.pos_weight.item() == pytest.approx(24 / 46)


def test_a_val_share_is_stratified():
    sources = assembled("data.train=lopsided.npz", "data.val=0.2").data.sources
    assert [np.bincount(sources[part].targets).tolist() for part in sources] == [[32, 16, 8], [8, 4, 2]]


def test_a_parameter_joins_the_first_group_that_matches():
    trainer = assembled("optimizer.groups=[{match: 6, lr: 0.5}, {match: ['*.bias', 1.*], momentum: 0}]").trainer
    names = {id(parameter): name for name, parameter in trainer.model.named_parameters()}
    groups = [
        (sorted(names[id(item)] for item in group["params"]), group["lr"], group["momentum"])
        for group in trainer.optimizer.param_groups
    ]
    assert groups == [
        (["0.weight"], 0.02, 0.9),
        (["6.bias", "6.weight"], 0.5, 0.9),
        (["0.bias", "1.bias", "1.weight"], 0.02, 0),
    ]


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("{warmup_steps: 2}", [0.5, 1, 1, 1]),
        ("{type: steplr, step_size: 2, gamma: 0.5, warmup_steps: 2}", [0.5, 1, 0.5, 0.5]),
        ("CosineAnnealingLR", (1 + np.cos(np.pi * np.arange(4) / 4)) / 2),
        ("own.py:Harmonic", [1, 1 / 2, 1 / 3, 1 / 4]),
    ],
)
def test_schedules(schedule, factors):
    experiment = assembled(f"schedule={schedule}", "fit={epochs: 4, batch_size: 70}")
    experiment.fit()
    assert experiment.trainer.history["lr"] == pytest.approx(0.02 * np.array(factors))


def test_paths_are_relative_to_the_recipe_and_on_the_command_line_to_the_current_folder(project):
    (project / "inner").mkdir()
    (project / "inner" / "r.yaml").write_text("model: ../own.py:Net\ndata: {train: ..\\train.npz}")
    filled = assembled("data.val=val.npz", recipe="inner/r.yaml").data.filled
    assert (filled["train"], filled["val"]) == (str(project / "train.npz"), str(project / "val.npz"))


def test_the_guides_recipe_assembles_with_its_overrides(project):
    guide = (ROOT / "docs" / "recipes.md").read_text()
    (project / "net.yaml").write_text(guide.split("```yaml")[1].split("```")[0])
    overrides = shlex.split(guide.split("```sh\ntrainkit fit net.yaml")[1].split("```")[0])
    assert assembled(*overrides, recipe="net.yaml").trainer.model[-1].in_features == 16 * 7 * 7


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "recipes").glob("*.yaml")))
def test_shipped_recipes_assemble(project, hub, name):
    shutil.copytree(ROOT / "recipes", project, dirs_exist_ok=True)
    text = (ROOT / "recipes" / name).read_text().replace("fashion-mnist:", "fashion-mnist-mini:")
    (project / name).write_text(text)
    for part, label in itertools.product(re.findall(r"(?:imagenet|cifar10)/\w+", text), "0123456789"):
        (folder := project / part / label).mkdir(parents=True)
        Image.new("RGB", (32, 32), "red").save(folder / "1.png")
    if "hf:timm/resnet18.a1_in1k" in text:
        hub.publish("timm/resnet18.a1_in1k", tk.models.ResNet18())
    experiment = assembled(recipe=name)
    shape = {"table.yaml": (2, 1), "autoencoder.yaml": (2, 1, 28, 28)}.get(name, (2, 10))
    with dry_run(experiment.trainer.model):  # in which a whitening layer needs no filters yet
        assert experiment.trainer.model(experiment.data.example).shape == shape
