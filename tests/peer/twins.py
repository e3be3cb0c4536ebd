"""Running the same code on trainkit and on PyTorch."""

import re

import numpy as np
import torch

import trainkit as tk

LIBRARIES = tk, torch
torch.set_num_threads(1)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def labels(classes, *shape):
    return np.asarray(np.random.default_rng([classes, *shape]).integers(classes, size=shape))


def leaf(lib, array):
    return lib.tensor(array, requires_grad=array.dtype == np.float32)


def evaluate(lib, code, **names):
    """Cases are source text, so that a test's id shows what a user would type."""
    return eval(f"({code})", {"T": lib, "nn": lib.nn, "F": lib.nn.functional, "optim": lib.optim, "np": np, **names})


def assert_agree(ours, theirs, tolerance=2e-5, name="", smallest_scale=1e-2):
    """Nesting, dtypes, shapes, and values to within a share of the largest, or of `smallest_scale`."""
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), name
        for key in theirs:
            assert_agree(ours[key], theirs[key], tolerance, f"{name} {key}", smallest_scale)
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), name
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_agree(*pair, tolerance, f"{name} {place}", smallest_scale)
    elif isinstance(theirs, torch.Tensor):
        assert isinstance(ours, tk.Tensor), name
        assert ours.requires_grad == theirs.requires_grad, name
        expected = theirs.detach().numpy()
        largest = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=smallest_scale)
        np.testing.assert_allclose(ours.numpy(), expected, rtol=0, atol=tolerance * largest, err_msg=name, strict=True)
    elif isinstance(theirs, float):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=1e-14, err_msg=name)
    else:
        assert ours == theirs, name


def backpropagate(lib, result):
    """With an uneven gradient, from every output that has one."""
    outputs = result if isinstance(result, list | tuple) else [result]
    recorded = [output for output in outputs if getattr(output, "requires_grad", False)]
    if recorded:
        sum((output * lib.tensor(normal(*output.shape, seed=7))).sum() for output in recorded).backward()


def assert_same_expression(code, arrays):
    """The result, and the gradient of every input that the code names."""
    used = [name for name in arrays if re.search(rf"\b{name}\b", code)]
    outcomes = []
    for lib in LIBRARIES:
        inputs = {name: leaf(lib, arrays[name]) for name in used}
        result = evaluate(lib, code, **inputs)
        backpropagate(lib, result)
        outcomes.append({"result": result, "gradients": {name: tensor.grad for name, tensor in inputs.items()}})
    assert_agree(*outcomes)


def copy_state(source, target):
    target.load_state_dict({key: value.numpy().copy() for key, value in source.state_dict().items()})


def gradients_of(module):
    return {name: parameter.grad for name, parameter in module.named_parameters()}
