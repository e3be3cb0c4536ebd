"""These download two models from the Hugging Face Hub."""

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F

import trainkit as tk
from tests.support import ROOT
from trainkit.recipe.experiment import assemble
from trainkit.recipe.text.document import Document


def resnet(weights, x):
    """Its depth and its kind of block follow from the keys."""

    def unit(x, conv, norm, stride=1):
        filters = weights[f"{conv}.weight"]
        statistics = (weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2), *statistics)

    x = F.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in sorted({".".join(key.split(".")[:2]) for key in weights if key.startswith("layer")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        y, strides = x, (1, stride, 1) if f"{block}.conv3.weight" in weights else (stride, 1)
        for place, step in enumerate(strides, start=1):
            y = unit(y.relu(), f"{block}.conv{place}", f"{block}.bn{place}", step)
        if f"{block}.downsample.0.weight" in weights:
            x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = (x + y).relu()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


@pytest.mark.parametrize("depth", [18, 50])
def test_the_hubs_resnets_give_pytorchs_logits(depth):
    repository = f"timm/resnet{depth}.a1_in1k"
    weights = safetensors.torch.load_file(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    x = np.random.default_rng(0).standard_normal((2, 3, 224, 224), np.float32)
    with tk.no_grad():
        ours = getattr(tk.models, f"ResNet{depth}")(weights=f"hf:{repository}").eval()(tk.tensor(x)).numpy()
    difference = np.abs(ours - resnet(weights, torch.from_numpy(x)).numpy()).max()
    print(f"ResNet{depth}: {difference:.1e}")
    assert difference < 2e-3


def test_the_shipped_recipe_takes_timms_preprocessing_if_it_gives_none():
    document = Document.read(ROOT / "recipes/finetune-resnet18.yaml")
    del document.data["data"]["transforms"]
    resize, crop, normalize = assemble(document, None).data.transforms
    assert (resize.size, resize.interpolation, crop.size) == (235, "bicubic", (224, 224))
    assert (normalize.mean, normalize.std) == ((0.449,), (0.226,))
