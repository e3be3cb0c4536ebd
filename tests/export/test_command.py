import json
import sys

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file

import trainkit as tk
from tests.export.support import run_graph
from tests.export.test_tracing import Attention
from tests.support import pictures, write_tiny_project
from trainkit.checkpoint.file import Checkpoint


def metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.05)])
def test_a_run_in_each_format(trainkit, tmp_path, precision, tolerance):
    trainkit("fit", write_tiny_project(tmp_path), "fit.epochs=1", f"precision={precision}", "--out", "run")
    x = pictures(7, 2)[0]
    expected = tk.predict("run", x).outputs

    trainkit("export", "run", "-o", "model.onnx")
    np.testing.assert_allclose(run_graph("model.onnx", x / np.float32(255))[0], expected, 0, tolerance)
    assert {item.data_type for item in onnx.load("model.onnx").graph.initializer} <= {1, 7}  # float32 and int64

    trainkit("export", "run", "-o", "weights.safetensors")
    state = {key: tensor.numpy().tobytes() for key, tensor in tk.load("run").state_dict().items()}
    assert {key: array.tobytes() for key, array in load_file("weights.safetensors").items()} == state

    trainkit("export", "run", "-o", "out/model.safetensors", "--model-only")
    path = tmp_path / "out/model.safetensors"
    assert np.array_equal(tk.predict(path, x).outputs, expected)
    assert set(Checkpoint(path).arrays) == {f"model.{key}" for key in state}
    assert "run" not in Checkpoint(path).metadata and str(tmp_path).encode() not in path.read_bytes()
    assert "no training state" in trainkit("resume", path, code=2).err
    assert "among a run's" in trainkit("export", "run", "-o", "run/checkpoints/last.safetensors", code=2).err


@pytest.mark.parametrize("target", ["price", "kind"])
def test_a_table_keeps_its_units_and_classes(trainkit, tmp_path, target):
    rows = "".join(f"{size / 4},{1000.5 + 30 * size},{'flat' if size < 20 else 'house'}\n" for size in range(40))
    (tmp_path / "homes.csv").write_text("size,price,kind\n" + rows)
    (tmp_path / "recipe.yaml").write_text(
        f"model: {{layers: [{{type: Linear, out_features: {1 + (target == 'kind')}}}]}}\nfit: {{epochs: 1}}\n"
        f"data: {{train: homes.csv, target: {target}, drop: [{'kind' if target == 'price' else 'price'}]}}"
    )
    trainkit("fit", "recipe.yaml", "--out", "run")
    trainkit("export", "run", "-o", "model.onnx")
    facts = metadata("model.onnx")
    (column,) = facts["preprocessing"]["columns"]
    x = ((np.arange(40)[:, None] / 4 - column["mean"]) / column["std"]).astype(np.float32)
    np.testing.assert_allclose(run_graph("model.onnx", x)[0], tk.predict("run", "homes.csv").outputs, 1e-4, 1e-5)
    assert facts.get("classes") == (["flat", "house"] if target == "kind" else None)


def test_saved_code_needs_trust_and_a_shape(trainkit):
    model, x = Attention(), tk.randn(3, 4, 6)
    tk.save(model, "own.safetensors")
    export = "export", "own.safetensors", "-o"
    trainkit(*export, "weights.safetensors")
    assert "--trust-code" in trainkit(*export, "own.onnx", code=2).err
    assert "--input-shape" in trainkit(*export, "own.onnx", "--trust-code", code=2).err
    assert "shape (4, 5)" in trainkit(*export, "own.onnx", "--trust-code", "--input-shape", "4,5", code=2).err
    trainkit(*export, "own.onnx", "--trust-code", "--input-shape", "4,6")
    np.testing.assert_allclose(run_graph("own.onnx", x.numpy())[0], model(x).numpy(), 0, 1e-5)
    trainkit(*export, "copy.safetensors", "--trust-code", "--model-only")
    assert tk.equal(tk.load("copy.safetensors", trust_code=True)(x), model(x))


def test_a_built_in_model_knows_its_shape_and_mistakes_are_named(trainkit, tmp_path, monkeypatch):
    tk.save(tk.models.LeNet(), "net.safetensors")
    export, before = ("export", "net.safetensors", "-o"), (tmp_path / "net.safetensors").read_bytes()
    trainkit(*export, "net.onnx")
    assert run_graph("net.onnx", np.zeros((2, 1, 28, 28), np.float32))[0].shape == (2, 10)
    for arguments, message in [
        (["net.safetensors"], "overwritten"),
        (["net.pt"], ".onnx or .safetensors"),
        (["net.onnx", "--model-only"], "--model-only"),
        (["other.safetensors", "--input-shape", "3"], "for a .onnx"),
        (["net.onnx/inner.safetensors"], "cannot write"),
    ]:
        assert message in trainkit(*export, *arguments, code=2).err
    assert (tmp_path / "net.safetensors").read_bytes() == before
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install onnx" in trainkit(*export, "net.onnx", code=2).err
