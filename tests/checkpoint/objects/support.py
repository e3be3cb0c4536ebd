"""What the tests share. The processes that they start import it too."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import trainkit as tk
from trainkit.checkpoint.objects import pack, unpack

ROOT = Path(__file__).parents[3]


def as_stored(packed):
    """As a file gives it back: sorted strict JSON, and read-only arrays in C order."""
    arrays = {name: np.array(array, order="C") for name, array in packed.arrays.items()}
    for array in arrays.values():
        array.flags.writeable = False
    return json.loads(json.dumps(packed.description, sort_keys=True, allow_nan=False)), arrays


def reloaded(value, trust_code=True):
    """A copy through the format, which must describe itself as the original did."""
    description, arrays = as_stored(pack({"model": value}))
    copy = unpack(description, arrays, trust_code=trust_code)["model"]
    assert as_stored(pack({"model": copy}))[0] == description
    return copy


def batch(*shape):
    return tk.tensor(np.linspace(-1, 2, int(np.prod(shape))).reshape(shape))


def trained(model, shape=(4, 3)):
    """The bytes of the outputs and the weights over two steps."""
    tk.manual_seed(5)
    optimizer, seen = tk.optim.SGD(model.parameters(), lr=0.01, momentum=0.9), []
    for _ in range(2):
        optimizer.zero_grad()
        output = model(batch(*shape))
        (output * output).mean().backward()
        optimizer.step()
        seen.append(output.numpy().tobytes().hex())
    return seen + [f"{key} {value.numpy().tobytes().hex()}" for key, value in model.state_dict().items()]


def save(model, target):
    """Write the model, and what training it from here must give."""
    description, arrays = as_stored(pack({"model": model}))
    np.savez(f"{target}.npz", **arrays)
    Path(f"{target}.json").write_text(json.dumps({"description": description, "trained": trained(model)}))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


def python(*arguments, cwd, hash_seed=1, stdin=None):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONHASHSEED": str(hash_seed)}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment, input=stdin, capture_output=True, text=True)
