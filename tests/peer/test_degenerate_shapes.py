"""What an op or a layer gives for a tensor with no dims or no values is what PyTorch gives."""

import re

import pytest
import torch

import trainkit as tk
from tests.ops.degenerate import CALLS, cases, run
from tests.peer.twins import assert_agree

RANDOM = (  # only shapes agree
    r"rand|empty|uniform|normal_?\(|bernoulli|multinomial|exponential|"
    r"dropout|Dropout|nn\.Embedding|LSTM|GRU|RNN|Attention|Transformer"
)
# These may refuse what PyTorch takes.
NEEDS_CHANNELS = r"(?i)conv|(batch|group|instance|layer|rms)_?norm|Lazy|Dropout[23]d|double"


def plain(lib, call, shape, dim):
    tensors = [tensor.detach().float() for part in run(lib, call, shape, dim) for tensor in part]
    return [tuple(tensor.shape) for tensor in tensors] if re.search(RANDOM, call) else tensors


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("call", CALLS)
def test_the_results_and_gradients_agree(call):
    for shape, dim in cases(call):
        if re.search("(?i)multi_?margin", call) and shape[:1] == (0,):  # PyTorch returns memory that it never wrote
            continue
        try:
            expected = plain(torch, call, shape, dim)
        except Exception:  # PyTorch refuses it, or lacks the name
            continue
        try:
            assert_agree(plain(tk, call, shape, dim), expected, name=f"{shape} {dim}")
        except tk.InputError:
            assert re.search(NEEDS_CHANNELS, call), shape
