import json
import platform

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.kernels.digests import digest, digests
from tests.kernels.support import run_python, values
from trainkit.kernels.simd.cpu import INSTRUCTION_SET

LAYERS = {
    "batch_norm": lambda x: F.batch_norm(x, None, None, training=True),
    "group_norm": lambda x: F.group_norm(x, 7),
    "layer_norm": lambda x: F.layer_norm(x, 17),
    "local_response_norm": lambda x: F.local_response_norm(x, 5, 0.5),
    "max_pool": lambda x: F.max_pool2d(x, 3, 2),
    "avg_pool": lambda x: F.avg_pool2d(x, 3, 2),
    "dropout": F.dropout,
    "embedding": lambda x: F.embedding(np.arange(9000) * 7 % 500, x.reshape(-1, 17)),
    "cross_entropy": lambda x: F.cross_entropy(x, np.zeros((11, 15, 17), np.int64)),
}


def layer_digests():
    found = {}
    for name, layer in LAYERS.items():
        tk.manual_seed(0)
        x = tk.tensor(values(11, 35, 15, 17), requires_grad=True)
        y = layer(x)
        y.backward(values(*y.shape))
        found[name] = digest(y.numpy(), x.grad.numpy())
    return found


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_change_no_bit(threads):
    tk.set_num_threads(1)
    alone = digests() | layer_digests()
    tk.set_num_threads(threads)
    assert digests() | layer_digests() == alone


ELSEWHERE = """
import json
from tests.kernels.digests import digests
from trainkit.kernels.simd.cpu import INSTRUCTION_SET
print(json.dumps([INSTRUCTION_SET, digests()]))
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these are paths for x86")
@pytest.mark.parametrize(
    ("path", "cpu", "features"), [("avx2", "haswell", "+avx2,+fma,+f16c"), ("generic", "x86-64", "+sse2")]
)
def test_the_instruction_set_changes_no_bit(path, cpu, features):
    if path == "avx2" and INSTRUCTION_SET == "generic":
        pytest.skip("this CPU has no AVX2")
    out, _ = run_python(ELSEWHERE, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features)
    assert json.loads(out) == [path, digests()]
