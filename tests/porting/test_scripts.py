import runpy
from pathlib import Path

import pytest

import trainkit as tk
from trainkit import nn
from trainkit.errors import InputError


def test_a_tutorial_script_learns_and_repeats(raw, capsys):
    for _ in range(2):
        runpy.run_path(str(Path(__file__).with_name("tutorial_script.py")))
    lines = capsys.readouterr().out.splitlines()
    best, restored = lines[1].split()
    assert lines[:2] == lines[2:] and lines[0].startswith("(64, 1, 28, 28) int64")
    assert best == restored and float(best) > 0.7


class Own(nn.Module):
    def forward(self, x):
        return x


def test_pytorchs_arguments_to_load_never_grant_trust(tmp_path):
    tk.save(Own(), path := tmp_path / "m.pt")
    for arguments, options, message in [
        (["cpu"], {}, "trust_code"),
        ([], {"weights_only": False}, "trust_code"),
        ([], {"weights_only": True, "trust_code": True}, "whole model"),
        (["cuda"], {}, "CPU only"),
    ]:
        with pytest.raises(InputError, match=message):
            tk.load(path, *arguments, **options)


def test_older_spellings():
    assert tk.FloatTensor(2, 3).shape == (2, 3) and tk.LongTensor([2.5, 3]).tolist() == [2, 3]
    assert tk.ones(2).type(tk.LongTensor).dtype == tk.int64 and not tk.is_tensor([1])
    with pytest.raises(InputError, match="no float64"):
        tk.ones(2).double()
