import collections
import re

import numpy as np
import pytest
import torch

import trainkit as tk
from tests.support import ROOT


def test_the_script_runs_under_both_with_only_its_imports_changed(tmp_path, monkeypatch, capsys):
    ours = (ROOT / "examples/ported_script.py").read_text()
    theirs = re.sub(r"^(import|from) trainkit", r"\1 torch", ours, flags=re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["script", "--epochs", "3"])
    results = []
    for source, library in (ours, tk), (theirs, torch):
        exec(source, names := {"__name__": "__main__"})
        assert names["torch"] is library and names["DataLoader"] is library.utils.data.DataLoader
        *epochs, last = capsys.readouterr().out.splitlines()
        results.append(([line.partition(", loss")[0] for line in epochs], float(last.split()[1])))
    assert results[0][0] == results[1][0] and min(results[0][1], results[1][1]) > 0.9


def plain(batch):
    if isinstance(batch, tk.Tensor | torch.Tensor):
        return str(batch.dtype).removeprefix("torch.").replace("float64", "float32"), batch.tolist()
    if isinstance(batch, dict):
        return {key: plain(value) for key, value in batch.items()}
    return (type(batch).__name__, list(map(plain, batch))) if isinstance(batch, tuple | list) else batch


Pair = collections.namedtuple("Pair", "x y")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 3},
        {"batch_size": 3, "drop_last": True},
        {"sampler": [4, 1]},
        {"batch_sampler": [[2, 0], [5]]},
    ],
)
@pytest.mark.parametrize(
    "make",
    [
        lambda lib: lib.utils.data.TensorDataset(lib.arange(14).view(7, 2).byte(), lib.arange(7) > 2),
        lambda lib: [(lib.ones(2) * i, i, i / 2, str(i), np.full(2, i, np.int32), i > 3) for i in range(7)],
        lambda lib: [{"pair": Pair(np.float32(i), [i, i]), "name": "a"} for i in range(7)],
    ],
)
def test_batches_are_pytorchs(make, options):
    ours, theirs = (lib.utils.data.DataLoader(make(lib), **options) for lib in (tk, torch))
    assert len(ours) == len(theirs) and plain(list(ours)) == plain(list(theirs))


@pytest.mark.parametrize("lengths", [[0.33, 0.33, 0.34], [0.8, 0.2], [16, 1]])
def test_splits_have_pytorchs_sizes(lengths):
    ours, theirs = (list(map(len, lib.utils.data.random_split(range(17), lengths))) for lib in (tk, torch))
    assert ours == theirs


def test_scatter_and_its_gradient_are_pytorchs():
    def results(lib):
        source = lib.arange(4.0).view(2, 2).requires_grad_()
        filled = lib.zeros(2, 4).scatter_(1, lib.tensor([[3, 0], [1, 2]]), source)
        (filled * lib.arange(4.0)).sum().backward()
        return plain([filled, source.grad, lib.zeros(5).scatter_(dim=0, index=lib.tensor(3), value=1)])

    assert results(tk) == results(torch)
