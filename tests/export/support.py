import numpy as np
import onnx
import onnxruntime

import trainkit as tk
from trainkit.support.nested import leaves


def run_graph(path, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options).run(None, {"input": x})


def assert_exports(model, shape, folder, rows=None, **options):
    """ONNX Runtime gives the model's outputs at batch 1 and 7. With `rows`, the input is indices."""
    path, random = folder / "model.onnx", np.random.default_rng(0)
    tk.export.to_onnx(model, path, shape, **options)
    onnx.checker.check_model(path, full_check=True)
    for batch in 1, 7:
        sizes = batch, *(shape or model.input_shape)
        x = random.integers(0, rows, sizes) if rows else random.standard_normal(sizes, np.float32)
        with tk.no_grad():
            expected = model.eval()(tk.tensor(x))
        expected = leaves(expected)
        for place, (found, wanted) in enumerate(zip(run_graph(path, x), expected, strict=True)):
            wanted = wanted.numpy()
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), place
            tolerance = 1e-4 * np.abs(wanted).max() if wanted.dtype == np.float32 else 0
            np.testing.assert_allclose(found, wanted, 0, tolerance, err_msg=f"output {place}")


def with_used_weights(model):
    """Fresh normalisation layers are the identity, which would hide a swapped operand."""
    for key, tensor in model.state_dict().items():
        if tensor.is_floating_point() and (tensor.ndim == 1 or isinstance(model, tk.nn.LayerNorm)):
            tensor.detach().uniform_(*((0.5, 1.5) if key.endswith(("var", "weight")) else (-0.2, 0.2)))
    return model
