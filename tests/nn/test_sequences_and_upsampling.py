import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from trainkit import nn
from trainkit.errors import InputError


@pytest.mark.parametrize("dtype", [tk.float16, tk.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("build", "shape"),
    [(lambda: nn.ConvTranspose2d(4, 3, 3, 2), (2, 4, 5, 5)), (lambda: nn.Conv1d(4, 3, 3), (2, 4, 9))],
)
def test_autocast_rounds_the_operands_and_then_the_result_once(build, shape, dtype):
    layer = build()
    layer.weight.data = tk.randint(-40, 40, layer.weight.shape).float() / 8  # so that every sum is exact
    layer.bias.data = tk.tensor([0.375, -7.125, 100.5])
    x = (tk.randint(-40, 40, shape).float() / 8).requires_grad_()
    exact = layer(x)
    expected = tk.autograd.grad(exact.sum(), [x, layer.weight, layer.bias])
    with tk.autocast("cpu", dtype):
        rounded = layer(x * (1 + 2**-14))
    assert rounded.dtype == dtype and tk.equal(rounded, exact.to(dtype)) and not tk.equal(rounded.float(), exact)
    for found, wanted in zip(tk.autograd.grad(rounded.sum(), [x, layer.weight, layer.bias]), expected, strict=True):
        assert tk.allclose(found, wanted, rtol=0.01)


def test_output_size_picks_the_output_padding():
    layer = nn.LazyConvTranspose2d(2, 3, stride=2, padding=1)
    assert layer(tk.ones(1, 3, 4, 4), output_size=(1, 2, 8, 7)).shape == (1, 2, 8, 7)
    with pytest.raises(InputError, match="cannot give the output_size"):
        layer(tk.ones(1, 3, 4, 4), output_size=(9, 8))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Conv1d(3, 2, 3)(tk.ones(1, 9, 3)), r"Conv1d takes an input of shape \(N, 3, L\).*transpose"),
        (lambda: nn.Conv1d(3, 2, 5)(tk.ones(1, 3, 4)), "Conv1d's window of 5 does not fit"),
        (lambda: nn.Conv1d(3, 2, 3, 2, "same"), "only with a stride of 1"),
        (lambda: nn.MaxPool1d(5)(tk.ones(1, 3, 4)), "MaxPool1d's window of 5 does not fit"),
        (lambda: nn.AvgPool1d(2, padding=2), "at most half"),
        (lambda: nn.ConvTranspose2d(3, 2, 3, 2, output_padding=2), "smaller than the stride"),
        (lambda: nn.ConvTranspose2d(3, 2, 3)(tk.ones(1, 2, 4, 4)), r"\(N, 3, H, W\)"),
        (lambda: nn.ConvTranspose2d(3, 2, 3, padding=3)(tk.ones(1, 3, 4, 4)), "leaves no output"),
        (lambda: nn.Upsample(), "or size must be given"),
        (lambda: nn.Upsample(4, align_corners=True), "is for the modes"),
        (lambda: F.interpolate(tk.ones(1, 3, 4), 8, mode="bilinear"), r"\(N, C, H, W\)"),
        (lambda: F.interpolate(tk.ones(1, 3, 4), (8, 8)), "one for each side"),
        (lambda: F.interpolate(tk.ones(1, 3, 4), scale_factor=0.1), "cannot bring"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("precision", ["float32", "mixed_float16", "bfloat16"])
def test_a_recipe_of_them_resumes_to_the_same_bytes_and_loads(trainkit, tmp_path, precision):
    np.savez("data.npz", x=tk.randn(24, 2, 4, 4).numpy(), y=np.arange(24) % 3)
    (tmp_path / "net.yaml").write_text(f"""
model:
  - {{type: ConvTranspose2d, out_channels: 3, kernel_size: 2, stride: 2}}
  - {{type: Upsample, scale_factor: 1.5, mode: bilinear}}
  - {{type: Flatten, start_dim: 2}}
  - {{type: Conv1d, out_channels: 3, kernel_size: 3}}
  - {{type: MaxPool1d, kernel_size: 2}}
  - {{type: AdaptiveAvgPool1d, output_size: 1}}
  - Flatten
data: {{train: data.npz}}
precision: {precision}
fit: {{epochs: 2, batch_size: 8}}
""")
    trainkit("fit", "net.yaml", "--out", "whole")
    trainkit("fit", "net.yaml", "--out", "parts", "--stop-after", 2)
    trainkit("resume", "parts", "--threads", 3)
    whole, parts = ((tmp_path / run / "checkpoints/last.safetensors").read_bytes() for run in ("whole", "parts"))
    assert whole == parts
    assert tk.load("whole")(tk.ones(5, 2, 4, 4)).shape == (5, 3)
    assert "(N, C, L)" in trainkit("fit", "net.yaml", "model.2=Identity", code=2).err
