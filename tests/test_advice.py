"""A message advises Python arguments in Python, and flags or recipe keys on the command line."""

import re

import numpy as np
import pytest

import trainkit as tk
from tests.support import write_tiny_project
from trainkit import nn

FLAG_OR_KEY = re.compile(r"--[a-z]|(?<!tk\.)\b(fit|data)\.[a-z]|trainkit (fit|resume)")


class Doubler(nn.Module):
    def forward(self, x):
        return 2 * x


def fit(**options):
    tk.manual_seed(0)
    model, x = nn.Linear(2, 1), np.arange(16, dtype=np.float32).reshape(8, 2) / 16
    tk.Trainer(model, nn.MSELoss(), tk.optim.SGD(model.parameters(), lr=0.1), out="run").fit((x, x[:, :1]), **options)


def refusal(call, *arguments, **options):
    with pytest.raises(tk.InputError) as caught:
        call(*arguments, **options)
    assert not FLAG_OR_KEY.search(str(caught.value))
    return str(caught.value)


def test_python_is_advised_arguments_alone(trainkit, capsys):
    trainkit("nothing", code=2)  # a command that has ended leaves no trace
    fit(epochs=2)
    assert re.search("resume=True.*overwrite=True.*out=", refusal(fit))
    assert re.search(r"(?s) batch_size: 32 -> 4.*allow_changed=True", refusal(fit, resume=True, batch_size=4))
    fit(epochs=2, resume=True)
    fit(epochs=3, resume=True)
    said = capsys.readouterr().err
    assert "Raise epochs" in said and "epochs was 2" in said and not FLAG_OR_KEY.search(said)
    tk.save(Doubler(), "own.safetensors")
    assert "trust_code=True" in refusal(tk.load, "own.safetensors")


def test_a_command_advises_flags_and_keys_alone(trainkit, tmp_path):
    command = "fit", write_tiny_project(tmp_path), "fit.epochs=1", "--out", "run"
    trainkit(*command)
    tk.save(Doubler(), "own.safetensors")
    said = [
        trainkit(*command, code=2).err,
        trainkit(*command, "--resume", "fit.batch_size=3", code=2).err,
        trainkit("resume", "run").err,
        trainkit("predict", "own.safetensors", "val.npz", code=2).err,
    ]
    expected = "--resume.*--overwrite.*--out", "fit.batch_size.*--allow-changed", "fit.epochs", "--code.*--trust-code"
    for message, pattern in zip(said, expected, strict=True):
        assert re.search(pattern, message, re.DOTALL) and "=True" not in message and "in Python" not in message
