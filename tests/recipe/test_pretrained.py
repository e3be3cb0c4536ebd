import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import trainkit as tk
from tests.recipe.support import assembled, weights_of

CONFIG = {"input_size": [3, 16, 16], "crop_pct": 0.875, "interpolation": "bicubic", "mean": [0.3, 0.4, 0.8]}
CONFIG["std"] = [0.2, 0.2, 0.2]
FROM_HUB = """\
model: {type: LeNet, weights: "hf:us/net", trainable: [classifier]}
data: {train: train.npz}
fit: {epochs: 2, batch_size: 16}
"""


@pytest.fixture
def published(project, hub):
    hub.publish("us/net", tk.models.LeNet(in_channels=3, image_size=16), {"pretrained_cfg": CONFIG})
    Path("hub.yaml").write_text(FROM_HUB)
    return hub


def test_preprocessing_comes_from_the_hub_and_no_resume_goes_back_there(published, trainkit):
    trainkit("fit", "hub.yaml", "--out", "whole", "--resume")
    resize, crop, normalize = yaml.safe_load(Path("whole/recipe.yaml").read_text())["data"]["transforms"]
    assert (resize["size"], resize["interpolation"], crop["size"]) == (18, "bicubic", [16, 16])
    assert (normalize["mean"], normalize["std"]) == (0.5, 0.2)  # for grey images
    for run in "a", "b":
        trainkit("fit", "hub.yaml", "--out", run, "--stop-after", 3)
    shutil.rmtree(published.cache)
    published.disconnect()
    trainkit("resume", "a")
    trainkit("fit", "hub.yaml", "--out", "b", "--resume")
    assert weights_of("a") == weights_of("b") == weights_of("whole")
    refusal = trainkit("fit", "hub.yaml", "model.weights=hf:us/other", "--out", "b", "--resume", code=2).err
    assert "model.weights: hf:us/net -> hf:us/other" in refusal
    assert "not in the cache" in trainkit("fit", "hub.yaml", "--out", "new", code=2).err


def test_a_recipes_own_transforms_win_and_a_bad_config_is_named(published):
    published.publish("us/net", tk.models.LeNet(image_size=16), CONFIG | {"interpolation": "lanczos"})
    own = assembled("data.transforms=[{type: Resize, size: 16}]", recipe="hub.yaml")
    assert [type(item) for item in own.data.transforms] == [tk.data.Resize]
    with pytest.raises(tk.InputError, match="model.weights: .*config.json.*lanczos.*write data.transforms"):
        assembled(recipe="hub.yaml")


def test_frozen_layers_keep_a_runs_weights_through_resumes_without_it(project, trainkit):
    trainkit("fit", "recipe.yaml", "--out", "first", "fit.epochs=1")
    first = weights_of("first")
    settings = "model.weights=first", "model.trainable=[6.*]", "optimizer.weight_decay=0.1"
    for run, pause in ("whole", ()), ("a", ("--stop-after", 7)), ("b", ("--stop-after", 7)):
        trainkit("fit", "recipe.yaml", *settings, "--out", run, *pause)
    shutil.rmtree("first")
    trainkit("resume", "a")
    trainkit("fit", "recipe.yaml", *settings, "--out", "b", "--resume")
    assert weights_of("a") == weights_of("b") == weights_of("whole")
    assert {key for key, value in weights_of("a").items() if value != first[key]} == {"model.6.weight", "model.6.bias"}
    refusal = trainkit("fit", "recipe.yaml", settings[0], settings[2], "--out", "b", "--resume", code=2).err
    assert "requires_grad: False -> True" in refusal


def test_groups_give_layers_their_own_rates(project):
    optimizer = assembled("optimizer.groups=[{match: 6.*, lr: 0.5}]").trainer.optimizer
    assert [(group["lr"], len(group["params"])) for group in optimizer.param_groups] == [(0.02, 4), (0.5, 2)]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.trainable=[fc.*]", r"model.trainable: 'fc.\*' matches no parameter"),
        ("model.trainable=[]", "model.trainable: that leaves no parameter"),
        ("model.weights=true", "model.weights: must be a safetensors file"),
        ("model.weights=gone", "model.weights: there are no weights at"),
        ("model=[{type: LeNet, weights: file}]", "is for the whole model"),
    ],
)
def test_mistakes(project, override, message):
    with pytest.raises(tk.InputError, match=message):
        assembled(override)


def test_init_writes_recipes_that_fine_tune(project, hub, trainkit):
    hub.publish("timm/resnet18.a1_in1k", trained := tk.models.ResNet18(), CONFIG | {"input_size": [3, 224, 224]})
    for number in range(10):
        Path(f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (120, 100), (number, 9, 90)).save(f"photos/{number % 2}/{number}.png")
    for data, shape, classes in ("photos", (3, 224, 224), 2), ("train.npz", (1, 112, 112), 3):
        trainkit("init", data, "--pretrained", "-o", f"{data}.yaml")
        experiment = assembled(recipe=f"{data}.yaml")
        model = experiment.trainer.model
        assert (experiment.data.example.shape[1:], model.fc.out_features) == (shape, classes)
        assert np.array_equal(model.layer1[0].conv1.weight.numpy(), trained.layer1[0].conv1.weight.numpy())
    assert "grey or colour images" in trainkit("init", "classes.npz", "--pretrained", "-o", "t.yaml", code=2).err


@pytest.mark.parametrize(
    ("settings", "resized", "resample"),
    [
        ({}, (18, 45), "BICUBIC"),
        ({"crop_mode": "squash", "crop_pct": 0.8}, (20, 20), "BICUBIC"),
        ({"crop_mode": "border", "crop_pct": 1.0, "interpolation": "bilinear"}, (6, 16), "BILINEAR"),
        ({"crop_mode": "border", "input_size": [3, 28, 21]}, (10, 24), "BICUBIC"),
        ({"crop_mode": "center", "input_size": [3, 28, 21], "interpolation": "bicubic"}, (32, 80), "BILINEAR"),
        ({"input_size": [3, 16, 64], "crop_pct": 1.0}, (26, 64), "BILINEAR"),
    ],
    ids=["defaults", "squash", "border", "tall border", "tall center", "wide center"],
)
def test_photos_are_prepared_as_timm_does(project, hub, settings, resized, resample):
    settings = {"input_size": [3, 16, 16], "mean": [0.2, 0.4, 0.8], "std": [0.5] * 3} | settings
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 100, 3), np.uint8))
    for label in "ab":
        Path("photos", label).mkdir(parents=True)
        photo.save(f"photos/{label}/0.png")
    hub.publish("us/net", tk.nn.Sequential(tk.nn.Conv2d(3, 2, 1)), {"pretrained_cfg": settings})
    layers = "[{type: Conv2d, out_channels: 2, kernel_size: 1}, {type: AdaptiveAvgPool2d, output_size: 1}, Flatten]"
    Path("hub.yaml").write_text(f"model: {{layers: {layers}, weights: 'hf:us/net'}}\ndata: {{train: photos}}")
    size = settings["input_size"][1:]
    top, left = (
        (new - old) // 2 if new > old else -round((old - new) / 2) for old, new in zip(resized, size, strict=True)
    )
    expected = Image.new("RGB", size[::-1], (51, 102, 204))
    expected.paste(photo.resize(resized[::-1], Image.Resampling[resample]), (left, top))
    expected = (np.asarray(expected) / 255 - settings["mean"]) / 0.5
    assert np.allclose(assembled(recipe="hub.yaml").data.example[0], expected.transpose(2, 0, 1), atol=1e-6)


def test_cached_weights_with_no_config_work_offline(published, trainkit):
    published.publish("us/net", tk.models.LeNet(image_size=16))
    np.savez("train.npz", x=np.linspace(0, 1, 1024, dtype=np.float32).reshape(4, 1, 16, 16), y=[0, 1, 0, 1])
    trainkit("fit", "hub.yaml", "--out", "online")
    published.disconnect()
    assert "no config.json" in trainkit("fit", "hub.yaml", "--out", "offline").err
    assert weights_of("online") == weights_of("offline")
