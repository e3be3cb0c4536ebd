"""`save` and `load` take what scripts give them, and no stored code runs without trust."""

import argparse
import io
from pathlib import Path

import pytest
from trainkit.serialization import safe_globals

import trainkit as tk
from trainkit import nn
from trainkit.cli import main


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.activation = nn.Linear(2, 2), tk.nn.functional.relu

    def forward(self, x):
        return self.activation(self.layer(x))


def saved(value):
    tk.save(value, file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def test_any_plain_value_goes_through_an_open_file():
    assert tk.load(saved(tk.arange(3)), map_location=lambda storage, place: storage).tolist() == [0, 1, 2]
    first, device = tk.load(saved((tk.ones(1), tk.device("cpu"))), {"cuda:0": "cpu"})
    assert (first.item(), device) == (1, "cpu")


def test_a_scripts_arguments_and_built_in_layers_need_no_trust(tmp_path):
    arguments, layer = argparse.Namespace(lr=0.1, out=Path("runs"), device=tk.device("cpu")), nn.Linear(2, 1)
    tk.save({"args": arguments, "layer": layer, "weights": layer.state_dict()}, path := tmp_path / "last.pt")
    found = tk.load(path)
    assert found["args"] == arguments and found["layer"].weight.equal(found["weights"]["weight"])
    assert main(["inspect", str(path)]) in (0, 2)


@pytest.mark.parametrize("in_a_dict", [False, True])
def test_an_allowed_class_stands_in_for_the_stored_one(in_a_dict):
    model = Net()
    content = saved({"model": model} if in_a_dict else model).getvalue()

    def load(**options):
        found = tk.load(io.BytesIO(content), **options)
        return found["model"] if in_a_dict else found

    with safe_globals([Net, nn.functional.relu]):
        assert type(load(weights_only=True)) is Net and load()(tk.ones(2)).equal(model(tk.ones(2)))
    with safe_globals([Net]), pytest.raises(tk.InputError, match="relu.*safe_globals does not allow"):
        load()
    with pytest.raises(tk.InputError, match="trust_code"):
        load(weights_only=False)
    assert type(load(trust_code=True)) is not Net


class Call:
    def __reduce__(self):
        return print, ("it ran",)


@pytest.mark.parametrize("change", ["hook", "function", "forward", "call"])
def test_allowing_a_class_lets_no_code_through(change, capsys):
    model = Net()
    if change == "hook":
        model.layer.register_forward_hook(nn.functional.relu, with_kwargs=True)
        model.layer.register_forward_hook(print)
    else:
        setattr(model, change, {"function": lambda x: x, "forward": nn.ReLU(), "call": Call()}[change])
    with safe_globals([Net, nn.functional.relu, print]), pytest.raises(tk.InputError, match="trust_code"):
        tk.load(saved(model))
    assert not capsys.readouterr().out
