from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup

import trainkit as tk
import trainkit.nn.functional as F
from tests.support import write_tiny_project
from trainkit import nn


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.mix, self.head = nn.Embedding(9, 8), nn.Parameter(tk.randn(8, 8)), nn.LazyLinear(3)

    def forward(self, x):
        h = self.embed(x) @ self.mix @ self.mix
        return self.head(((h @ h.transpose(1, 2)).softmax(-1) @ h).mean(1))


def test_flops_and_parameters_follow_their_definitions():
    model = nn.Sequential(nn.Conv2d(4, 6, 3, stride=2, groups=2), nn.Flatten(), nn.Linear(6 * 4 * 3, 5))
    model[0].requires_grad_(False)
    found = tk.summary(model, (4, 9, 7))
    assert [layer.shape[1:] for layer in found.layers] == [(6, 4, 3), (72,), (5,)]
    assert found.flops == 2 * (72 * 2 * 9 + 72 * 5)
    assert (found.parameters, found.trainable, found.gradient_bytes) == (114 + 365, 365, 4 * 365)
    assert tk.summary(model, (4, 9, 7), batch_size=10).activation_bytes == 10 * 72 * 4


def test_ops_in_a_custom_forward_count_and_a_shared_weight_counts_once():
    found = tk.summary(Attention(), (5,))
    assert found.flops == 2 * (2 * 5 * 64 + 2 * 25 * 8 + 24)
    assert {layer.name: layer.parameters for layer in found.layers if layer.parameters} == {
        "embed": 72,
        "mix": 64,
        "head": 27,
    }


def test_a_functional_model_has_a_row_for_each_weight():
    def forward(p, x):
        return F.linear(F.conv2d(x, p["conv"]["w"], p["conv"]["b"]).relu().flatten(1), p["out"])

    model = nn.Functional(forward, {"conv": {"w": tk.randn(4, 1, 3, 3), "b": tk.randn(4)}, "out": tk.randn(2, 16)})
    found = tk.summary(model, np.zeros((1, 1, 4, 4), np.uint8))
    assert [(layer.name, layer.parameters) for layer in found.layers] == [("conv", 40), ("out", 32)]
    assert found.flops == 2 * (16 * 9 + 32)


def test_a_profile_times_both_passes_and_changes_nothing():
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Conv2d(4, 2, 1)).eval()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    tk.manual_seed(1)
    first, *_, last = layers = tk.profile(model, (1, 6, 6), batch_size=3, repeats=2).layers
    drawn = tk.rand(3)
    tk.manual_seed(1)
    assert tk.equal(drawn, tk.rand(3))
    assert all(layer.forward_seconds > 0 and layer.backward_seconds > 0 for layer in layers)
    assert (first.backward_flops, last.backward_flops) == (first.flops, 2 * last.flops)
    assert all(tk.equal(before[name], tensor) for name, tensor in model.state_dict().items())
    assert not model.training and all(parameter.grad is None for parameter in model.parameters())


def test_a_run_without_its_data_has_its_recipes_summary(trainkit, tmp_path):
    write_tiny_project(tmp_path)
    of_recipe = trainkit("summary", "recipe.yaml").out
    assert "(N, 4, 8, 8)" in of_recipe and "parameters  243," in of_recipe and "batch of 16" in of_recipe
    trainkit("fit", "recipe.yaml", "fit.epochs=1", "--out", "run")
    Path("train.npz").unlink()
    assert trainkit("summary", "run").out == of_recipe
    assert "backward ms" in trainkit("summary", "run", "--profile").out
    assert "cannot change" in trainkit("summary", "run", "seed=1", code=2).err


@pytest.mark.parametrize(
    ("shape", "code", "words"),
    [([], 2, "--input-shape"), (["--input-shape", "5"], 2, "(..., 4)"), (["--input-shape", "7x4"], 0, "(N, 7, 2)")],
)
def test_a_saved_model_needs_an_input_shape(trainkit, shape, code, words):
    tk.save(nn.Linear(4, 2), "model.safetensors")
    result = trainkit("summary", "model.safetensors", *shape, code=code)
    assert words in result.out + result.err


def test_a_notebook_gets_a_table_with_names_as_text():
    model = nn.Sequential()
    model.add_module("<img src=x> & co", nn.Linear(4, 2))
    page = BeautifulSoup(tk.summary(model, (4,))._repr_html_(), "html.parser")
    assert [cell.text for cell in page("tr")[-1]("td")][:4] == ["<img src=x> & co", "Linear", "(N, 2)", "10"]
    assert not page("img") and "10, of which 10 are trained" in page.p.text
