"""PyTorch's own samples, from `op_db` and `module_db`, for every name that trainkit has. New names are found unasked.

A sample must give PyTorch's values, gradients and aliasing, also when its inputs lie in a hidden layout, or else meet a
refusal that is listed here. `python -m tests.peer.test_samples` counts the ops and layers that work.
"""

import copy
import functools
import inspect
import itertools
import random
import re
from collections import Counter

import numpy as np
import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import trainkit as tk
from tests.peer.twins import assert_agree, backpropagate, copy_state, gradients_of
from trainkit.core.dtypes import as_dtype
from trainkit.core.tensor import wrap

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DTYPES = torch.float32, torch.int64, torch.bool
MOST_SAMPLES = 200  # of one op in one dtype, drawn from all that it has

# These are the differences that the docs state. For the names that match a key, a refusal may match the value.
REFUSALS = {
    "conv|pool|fold|linear|local_response|_loss|distance|dropout": "takes floats",
    "^(bfloat16|bool|byte|double|float|half|int|long|short)$": "argument 'memory_format'|has no float64",
    "^to$": "(True|False) is not a dtype",
    "avg_pool3d": "divisor_override must be",
    "embedding_bag": "(max_norm|scale_grad_by_freq|sparse) must be",
    "grid_sample": "got 'bicubic'",
    "gaussian_nll_loss": "a target of one shape",
    "pairwise_distance": "p must be a number above 0",
    "avg_pool2d": r"or a list of 2.*got \(\d?,?\)",
    "interpolate": "antialias must be",
    "(?i)(batch|group|instance|layer|rms)_?norm": (
        r"(eps|momentum) must be a number|argument 'bias'|\(N, C, ...\), got \(0,\)"
    ),
    "CrossEntropyLoss|BCE|MarginLoss": "weight must be a list",
    "LSTM": "proj_size must be 0",
    "Linear": "argument 'input'",
    "norm": "there is no SVD|got 'nuc'",
    "scatter": "argument 'reduce'|got 'prod'",
    "pow": "no negative powers",
    "gather": r"index of shape \(2, 0\) on \(5,\)",
}
# The first three give floats, and PyTorch's order of equal values is arbitrary.
ONLY_FLOATS = "hardtanh|relu6|threshold|topk|^(arg)?sort|kthvalue|^mode"
RANDOM = "(?i)rand|normal$|bernoulli|multinomial|exponential|uniform|dropout|empty"  # only shapes and dtypes can agree
# The samples of these ops are not in the order of the function's arguments.
CALLS = {
    "einsum": lambda tensors, equation: tk.einsum(equation, tensors),
    "where": tk.Tensor.where,
    "nn.functional.embedding": lambda weight, indices, **options: tk.nn.functional.embedding(
        indices, weight, **options
    ),
    "nn.functional.embedding_bag": lambda weight, indices, **options: tk.nn.functional.embedding_bag(
        indices, weight, **options
    ),
    "normal": lambda *args, **options: (
        args[0].clone().normal_(*args[1:]) if len(args) == 3 and tk.is_tensor(args[0]) else tk.normal(*args, **options)
    ),
    "zero_": lambda input: input.clone().zero_(),
}


def our_op(name):
    """Return trainkit's function, method or property that has PyTorch's dotted name, or None."""
    for root in tk, tk.Tensor:
        found = functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), root)
        if isinstance(found, property) or callable(found):
            return CALLS.get(name, getattr(found, "fget", found))
    return None


def ours_for(value, hidden):
    """Return an argument in trainkit's terms. A tensor keeps its strides, or hides others if it is contiguous."""
    if isinstance(value, torch.dtype):
        return as_dtype(str(value).removeprefix("torch."))
    if isinstance(value, torch.nn.PairwiseDistance):
        return tk.nn.PairwiseDistance(value.norm, value.eps, value.keepdim)
    if isinstance(value, torch.memory_format):
        return getattr(tk, str(value).removeprefix("torch."))
    if inspect.isroutine(value):  # an activation
        return getattr(tk.nn.functional, value.__name__)
    if not isinstance(value, torch.Tensor):
        return str(value) if isinstance(value, torch.device) else value
    array = own_copy(value).detach().numpy()
    tensor = wrap(np.array(array, order="F")) if hidden and value.is_contiguous() else tk.from_numpy(array)
    return tk.as_tensor(tensor, as_dtype(tensor.dtype)).requires_grad_(value.requires_grad)


def own_copy(tensor):
    return copy.deepcopy(tensor.detach()).requires_grad_(tensor.requires_grad)


def comparable(tensor):
    """Return a copy in a dtype that both libraries hand to NumPy."""
    return (tensor.float() if str(tensor.dtype).endswith(("float64", "bfloat16")) else tensor).detach().clone()


def outcome(lib, function, args, kwargs):
    """Return the result with the gradients, then the input tensors, and then the output tensors."""
    result = function(*args, **kwargs)
    backpropagate(lib, result)
    inputs, outputs = ([x for x in tree_leaves(part) if lib.is_tensor(x)] for part in ((args, kwargs), result))
    gradients = [lib.zeros_like(x) if x.grad is None else x.grad for x in inputs]  # rounding ends the tape here
    seen = {"result": outputs or result, "gradients": gradients}
    return tree_map_only(lib.Tensor, comparable, seen), inputs, outputs


def compare(name, ours, theirs, arguments, hidden):
    """Assert that one call agrees."""
    found, our_inputs, our_outputs = outcome(tk, ours, *tree_map(lambda x: ours_for(x, hidden), arguments))
    expected, their_inputs, their_outputs = outcome(torch, theirs, *tree_map_only(torch.Tensor, own_copy, arguments))
    if re.search(RANDOM, name) or arguments[1].get("dropout_p"):
        return assert_agree([*map(tk.zeros_like, found["result"])], [*map(torch.zeros_like, expected["result"])])
    assert_agree(found, expected, 1e-4, smallest_scale=1)
    for our_output, their_output in zip(our_outputs, their_outputs, strict=True):
        assert (our_output._strides is None) == their_output.is_contiguous(), "the nominal strides"
        if their_output.is_contiguous():
            our_output.data.view(-1).fill_(1)
            their_output.data.view(-1).fill_(1)
    assert_agree(our_inputs, their_inputs, name="the inputs, after a write to the result")


def compare_layer(name, sample, training, hidden):
    """Assert that one layer agrees, and so do its parameters' gradients and its buffers."""
    settings = sample.constructor_input.args, sample.constructor_input.kwargs
    arguments = sample.forward_input.args, sample.forward_input.kwargs
    args, kwargs = tree_map(lambda x: ours_for(x, hidden), settings)
    ours, theirs = getattr(tk.nn, name)(*args, **kwargs), getattr(torch.nn, name)(*settings[0], **settings[1])
    if name.startswith("Lazy"):
        theirs(*arguments[0])
    copy_state(theirs, ours)
    compare(name, ours.train(training), theirs.train(training), arguments, hidden)
    assert_agree(gradients_of(ours), gradients_of(theirs), 1e-4, smallest_scale=1)
    if sample.desc != "zero_batch":  # BatchNorm does not count a batch that has no statistics
        assert_agree(ours.state_dict(), dict(theirs.state_dict()), 1e-4)


def op_checks(info):
    """Yield each of an op's samples, with a function that checks it."""
    for dtype in DTYPES[:1] if re.search(ONLY_FLOATS, info.name) else DTYPES:
        if info.supports_dtype(dtype, "cpu"):
            samples = list(info.sample_inputs("cpu", dtype, dtype.is_floating_point and info.supports_autograd))
            for sample in random.Random(0).sample(samples, min(len(samples), MOST_SAMPLES)):
                arguments = (sample.input, *sample.args), sample.kwargs
                yield sample, functools.partial(compare, info.name, our_op(info.name), info.op, arguments)


def layer_checks(info):
    """Yield each of a layer's samples in training and in evaluation, with a function that checks it."""
    for training in True, False:
        for sample in info.module_inputs_func(info, "cpu", torch.float32, requires_grad=True, training=training):
            if any(isinstance(item, torch.nn.Module) for item in sample.constructor_input.args):
                continue  # it is built from one of PyTorch's own layers
            described = sample.desc, sample.constructor_input.args, sample.constructor_input.kwargs
            yield described, functools.partial(compare_layer, info.module_cls.__name__, sample, training)


OPS = {info.full_name: functools.partial(op_checks, info) for info in op_db if our_op(info.name)}
LAYERS = {info.name: functools.partial(layer_checks, info) for info in module_db if our_op(info.name)}


def verdict(name):
    """Return whether trainkit takes "all", "some" or "none" of a name's samples, or "untried" if there are none.

    Each sample that it takes must agree.
    """
    torch.manual_seed(0)
    allowed, taken = [message for names, message in REFUSALS.items() if re.search(names, name)], set()
    for (sample, check), hidden in itertools.product((OPS | LAYERS)[name](), (False, True)):
        try:
            check(hidden)
            taken.add(True)
        except Exception as error:
            if not (isinstance(error, tk.InputError | TypeError) and any(re.search(m, str(error)) for m in allowed)):
                error.add_note(f"{name} on {sample}, {hidden=}")
                raise
            taken.add(False)
    if not taken:
        return "untried"
    return "some" if len(taken) == 2 else "all" if True in taken else "none"


# Some samples of these have an option or a dtype that trainkit lacks. Every sample of `WHOLLY_REFUSED` has.
PARTLY_REFUSED = (
    r"nn\.functional\.(avg_pool.d|max_pool[23]d|conv.*|(bi)?linear|unfold|grid_sample|pairwise_distance|.*_norm"
    r"|(margin_ranking|triplet_margin.*|cosine_embedding|gaussian_nll|poisson_nll)_loss|feature_alpha.*without_train)"
    r"|nn\.((Batch|Instance)Norm.d|GroupNorm|Linear|LSTM|(BCE.*|CrossEntropy|MultiMargin|MultiLabelSoftMargin)Loss)"
    r"|linalg\.(norm.*|matrix_norm)|__rpow__|gather|scatter|bfloat16|bool|byte|double|float|half|int|long|short"
)
WHOLLY_REFUSED = r"norm\.nuc|scatter_reduce\.prod|to"
# No sample of these has a dtype and arguments that trainkit can be given.
UNTRIED = r"nn\.TransformerEncoder|nn\.functional\.(silu\.complex|batch_norm\.without_cudnn)"


def expected_verdict(name):
    patterns = {"untried": UNTRIED, "none": WHOLLY_REFUSED, "some": PARTLY_REFUSED}
    return next((taken for taken, pattern in patterns.items() if re.fullmatch(pattern, name)), "all")


@pytest.mark.parametrize("name", OPS | LAYERS)
def test_the_samples_agree(name):
    assert verdict(name) == expected_verdict(name)


@pytest.mark.parametrize(("names", "floor"), [(OPS, 350), (LAYERS, 90)], ids=["ops", "layers"])
def test_enough_names_work_on_all_their_samples(names, floor):
    """The test above holds each name to its expected verdict, so counting those needs no second run."""
    assert Counter(map(expected_verdict, names))["all"] >= floor


if __name__ == "__main__":
    for kind, ours, theirs in ("ops", OPS, op_db), ("layers", LAYERS, module_db):
        counts = Counter(map(verdict, ours))
        print(f"Of {len(theirs)} {kind}, {counts['all']} agree on all samples and {counts['some']} refuse some.")
