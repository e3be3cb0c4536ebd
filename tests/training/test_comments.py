"""Comments and layout may change between a stop and its resume. Anything else in the code may not."""

import linecache
from pathlib import Path

import pytest

import trainkit as tk
from tests.support import write_tiny_project

NET = '''
import trainkit as tk
from trainkit import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.dropout = nn.LazyLinear(3), nn.Dropout(0.2)

    def forward(self, x, gain=2):
        """Score each class."""
        x = self.linear(self.dropout(x.flatten(1)))  # one layer
        if len("a # b") > 9:
            x = x + 1
            x = x * gain
        return x * SCALE

SCALE = 1.5
'''
FIT = """
tk.manual_seed(0)
x, model = tk.randn(24, 4), Net()
trainer = tk.Trainer(model, nn.CrossEntropyLoss(), tk.optim.Adam(model.parameters()), out={out!r}, verbose=False)
trainer.fit((x, tk.arange(24) % 3), epochs=2, batch_size=8, resume=True, stop_after={stop})
[value.numpy().tobytes() for value in model.state_dict().values()]
"""
RETOUCHED = "# A note.\n\n" + (
    NET.replace("  # one layer", "\n\n        # was: other.SCALE = 2")
    .replace("Score each class.", "Return the logits.")
    .replace("nn.Dropout(0.2)", "nn.Dropout(\n            0.2,  # a guess\n        )  ")
)
CHANGES = [
    ("x + 1", "x + 2"),
    ("gain=2", "gain=3"),
    ("a # b", "a # c"),
    ("            x = x * gain", "        x = x * gain"),
    ("1.5", "2.5"),
]


@pytest.mark.parametrize("magic", ["", "%%time\n"])
def test_in_a_notebook(cell, magic, caplog):
    cell(magic + NET)
    whole = cell(FIT.format(out="whole", stop=None))
    assert cell(FIT.format(out="run", stop=1)) != whole
    for old, new in CHANGES:
        cell(magic + RETOUCHED.replace(old, new))
        with pytest.raises(tk.InputError, match="source of __main__") as refusal:
            cell(FIT.format(out="run", stop=None))
        assert "a guess" not in str(refusal.value)
    cell(magic + NET)
    cell(FIT.format(out="run", stop=2))
    cell(magic + RETOUCHED)
    cell(FIT.format(out="run", stop=4))
    assert cell(FIT.format(out="run", stop=None)) == whole and "has changed" not in caplog.text


def test_a_docstring_counts_if_the_code_reads_it(cell):
    net = NET.replace("* SCALE", "* len(self.forward.__doc__)")
    cell(net + FIT.format(out="run", stop=1))
    with pytest.raises(tk.InputError, match="Score every class"):
        cell(net.replace("each", "every") + FIT.format(out="run", stop=None))


def test_in_a_file_that_is_edited_after_its_import(cell):
    Path("net.py").write_text(NET)
    cell("exec(compile(open('net.py').read(), 'net.py', 'exec'))")
    whole = cell(FIT.format(out="whole", stop=None))
    cell(FIT.format(out="run", stop=1))
    Path("net.py").write_text(RETOUCHED.replace("Return the logits.", "Score each class."))
    linecache.checkcache()  # as any traceback does
    assert cell(FIT.format(out="run", stop=None)) == whole


def test_in_a_recipe(trainkit, tmp_path):
    recipe = write_tiny_project(tmp_path)

    def fit(version, text, *options, code=0):
        Path(version).mkdir()  # a process runs a file once, so each version needs its own
        Path(version, "net.py").write_text(text)
        return trainkit("fit", recipe, f'model={{type: "{version}/net.py:Net"}}', "--resume", *options, code=code)

    fit("a", NET, "--out", "whole")
    fit("b", NET, "--out", "run", "--stop-after", 3)
    assert "x = x + 2" in fit("c", RETOUCHED.replace(*CHANGES[0]), "--out", "run", code=2).err
    fit("d", RETOUCHED, "--out", "run")
    whole, run = (tk.load(f"{name}/checkpoints/last.safetensors", trust_code=True) for name in ("whole", "run"))
    assert all(map(tk.equal, whole.parameters(), run.parameters()))
