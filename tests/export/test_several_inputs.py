"""Export and summary of models with several inputs and outputs, with masks, and with weighted samples."""

import numpy as np
import onnxruntime
import pytest

import trainkit as tk
from tests.export.test_command import metadata
from tests.support import pictures
from trainkit import nn, optim

PIXELS, KINDS = pictures(24)
RANDOM = np.random.default_rng(0)
TOKENS, SIZES = RANDOM.integers(0, 9, (24, 5)), RANDOM.random(24, np.float32)
SHAPES = {"image": (1, 8, 8), "tokens": (5,)}
COMMON = {"transforms": [tk.data.Normalize(0.4, 0.25)], "verbose": False, "out": "run"}


class Captioned(nn.Module):
    def __init__(self, as_dict=True):
        super().__init__()
        self.words, self.conv = nn.Embedding(9, 3), nn.Conv2d(1, 4, 3)
        self.kind, self.size, self.as_dict = nn.Linear(7, 3), nn.Linear(7, 1), as_dict

    def forward(self, image, tokens):
        both = tk.cat([self.conv(image).relu().mean((2, 3)), self.words(tokens.clamp(0, 8)).mean(1)], 1)
        kind, size = self.kind(both), self.size(both)
        return {"kind": kind, "size": size} if self.as_dict else (kind, size)


def session(path="model.onnx"):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options)


def declared_inputs(path="model.onnx"):
    return [(item.name, item.type, item.shape) for item in session(path).get_inputs()]


def train(as_dict):
    def nest(names, *parts):
        return dict(zip(names, parts, strict=True)) if as_dict else parts

    model, heads = Captioned(as_dict), ("kind", "size")
    losses = nest(heads, nn.CrossEntropyLoss(), nn.MSELoss())
    inputs = nest(SHAPES, PIXELS, TOKENS)
    trainer = tk.Trainer(model, losses, optim.SGD(model.parameters(), 0.1), **COMMON)
    trainer.fit((inputs, nest(heads, KINDS, SIZES), SIZES + 1), batch_size=8)
    return trainer.predict(inputs)


@pytest.mark.parametrize(
    ("as_dict", "inputs", "outputs"),
    [
        (True, ["image", "tokens"], ["output_kind", "output_size"]),
        (False, ["input_0", "input_1"], ["output_0", "output_1"]),
    ],
)
def test_a_run_needs_no_shapes_and_only_its_image_is_normalized(trainkit, as_dict, inputs, outputs):
    expected = train(as_dict)
    expected = expected.values() if as_dict else expected
    trainkit("export", "run", "-o", "model.onnx", "--trust-code")
    image, tokens = inputs
    assert declared_inputs() == [(image, "tensor(float)", ["batch", 1, 8, 8]), (tokens, "tensor(int64)", ["batch", 5])]
    assert metadata("model.onnx")["tasks"] == dict(zip(outputs, ["classification", "regression"], strict=True))
    for count in 1, 24:
        found = session().run(outputs, {image: PIXELS[:count] / np.float32(255), tokens: TOKENS[:count]})
        for graphs, models in zip(found, expected, strict=True):
            np.testing.assert_allclose(graphs, models[:count], 0, 1e-5)

    rows = [line.split() for line in trainkit("summary", "run", "--trust-code", "--profile").out.splitlines()]
    assert [image, "input", "(N,", "1,", "8,", "8)"] in rows and [tokens, "input", "(N,", "5)"] in rows


def test_one_input_of_a_run_takes_another_shape(trainkit):
    train(as_dict=True)
    export = "export", "run", "-o", "model.onnx", "--trust-code", "--input-shape"
    trainkit(*export, "tokens=11")
    assert [shape for _, _, shape in declared_inputs()] == [["batch", 1, 8, 8], ["batch", 11]]
    assert "(N, 11, 3)" in trainkit("summary", "run", "--trust-code", "--input-shape", "tokens=11").out
    assert "forward takes (image, tokens)" in trainkit(*export, "1,8,8", code=2).err
    assert "gets its Normalize" in trainkit(*export, "1,8,8/5", code=2).err
    assert "a name of its own" in trainkit(*export, "1,8,8/tokens=5", code=2).err


@pytest.mark.parametrize("shapes", ["tokens=5/image=1,8,8", "1x8x8/5"])
def test_a_saved_model_takes_its_shapes_from_the_command_line(trainkit, shapes):
    tk.save(Captioned(), "own.safetensors")
    options = "--trust-code", "--input-shape", shapes
    trainkit("export", "own.safetensors", "-o", "model.onnx", *options)
    assert {kind: shape[1:] for _, kind, shape in declared_inputs()} == {
        "tensor(float)": [1, 8, 8],
        "tensor(int64)": [5],
    }
    assert "(N, 5, 3)" in trainkit("summary", "own.safetensors", *options).out


@pytest.mark.parametrize(
    ("shapes", "dtypes", "tokens_dtype"),
    [
        (SHAPES, None, np.int64),
        (SHAPES, {"tokens": tk.int32}, np.int32),
        ([(1, 8, 8), [5]], ("float32", "int32"), np.int32),
    ],
)
def test_a_module_exports_from_shapes(tmp_path, shapes, dtypes, tokens_dtype):
    model, path = Captioned(as_dict=False), tmp_path / "model.onnx"
    tk.export.to_onnx(model, path, shapes, input_dtype=dtypes)
    arrays = PIXELS / np.float32(255), TOKENS.astype(tokens_dtype)
    found = session(path).run(None, {item[0]: x for item, x in zip(declared_inputs(path), arrays, strict=True)})
    for graphs, models in zip(found, model(*map(tk.tensor, arrays)), strict=True):
        np.testing.assert_allclose(graphs, models.numpy(), 0, 1e-5)


@pytest.mark.parametrize(
    ("shapes", "dtypes", "message"),
    [
        ({"image": (1, 8, 8), "words": (5,)}, None, r"takes \(image, tokens\), and was given \(image, words\)"),
        ({"image": (2, 8, 8), "tokens": (5,)}, None, r"image \(2, 8, 8\), tokens \(5,\)"),
        ({"image": (1, 8, 8), "tokens": 5}, None, "the sizes of one sample"),
        (SHAPES, {"words": tk.int64}, "input_dtype names words"),
        (SHAPES, {"tokens": tk.float32}, "whole numbers"),
    ],
)
def test_mistakes_are_named(tmp_path, shapes, dtypes, message):
    with pytest.raises(tk.InputError, match=message):
        tk.export.to_onnx(Captioned(), tmp_path / "model.onnx", shapes, input_dtype=dtypes)


@pytest.mark.parametrize("input", [SHAPES, [(1, 8, 8), (5,)], (PIXELS, TOKENS), {"tokens": (5,), "image": PIXELS[:1]}])
def test_a_summary_takes_shapes_or_batches(input):
    found = tk.summary(Captioned(), input)
    assert found.flops == 2 * (4 * 36 * 9 + 7 * 3 + 7)
    assert found.parameters == sum(layer.parameters for layer in found.layers) == 27 + 40 + 24 + 8


class SideBySide(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(3, 2), nn.Linear(50, 2)

    def forward(self, a, b):
        return self.left(a), {"right": self.right(b), "chosen": a.argmax(1)}


def test_activations_and_backward_cover_every_output():
    found = tk.profile(SideBySide(), ((3,), (50,)), batch_size=10, repeats=1)
    assert found.activation_bytes == 10 * (3 + 50) * 4
    assert [layer.name for layer in found.layers if layer.backward_seconds > 0] == ["left", "right"]


@pytest.mark.parametrize("job", ["segmentation", "weighted"])
def test_masks_and_sample_weights_are_no_inputs(trainkit, job):
    if job == "segmentation":
        model = nn.Sequential(nn.Conv2d(1, 4, 3, 2, 1), nn.ReLU(), nn.ConvTranspose2d(4, 2, 2, 2))
        data, output = (PIXELS, (PIXELS[:, 0] > 100).astype(np.int64)), "(N, 2, 8, 8)"
    else:
        model, data, output = nn.Sequential(nn.Flatten(), nn.Linear(64, 3)), (PIXELS, KINDS, SIZES + 1), "(N, 3)"
    trainer = tk.Trainer(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters(), 0.1), **COMMON)
    trainer.fit(data, batch_size=8)
    trainkit("export", "run", "-o", "model.onnx")
    assert declared_inputs() == [("input", "tensor(float)", ["batch", 1, 8, 8])]
    (found,) = session().run(None, {"input": PIXELS / np.float32(255)})
    np.testing.assert_allclose(found, trainer.predict(PIXELS), 0, 1e-5)
    assert output in trainkit("summary", "run").out
