"""Code that was defined under an IPython magic can be stored."""

import pytest

import trainkit as tk
from tests.checkpoint.objects.support import batch, reloaded

NET = """
import trainkit as tk
%precision 3
@tk.no_grad()
def scale():
    return 2
class Net(tk.nn.Module):
    def __init__(self):
        super().__init__()
        self.shift = lambda x: x + 1
    def forward(self, x):
        if not self.training:
            x = x * scale()
            x = self.shift(x)
        return x
model = Net().eval()
"""


@pytest.mark.parametrize("store_history", [True, False])
@pytest.mark.parametrize(
    "magic", ["%%time", "%%time\n\n", "%%capture", "%%prun -q", "%%capture out\n%%time", "%%time\n%%capture"]
)
def test_a_class_and_functions_under_a_cell_magic(cell, magic, store_history):
    cell(magic + NET, store_history)
    assert tk.equal(reloaded(cell("model"))(batch(2, 3)), batch(2, 3) * 2 + 1)


def test_a_function_under_a_line_magic_or_in_a_timed_loop(cell):
    cell("%time triple = lambda x: 3 * x\nkept = []")
    cell("%%timeit -n1 -r1\ndef half(x):\n    return x / 2\nkept.append(half)")
    assert reloaded(cell("triple"))(2) == 6 and reloaded(cell("kept[0]"))(2) == 1


def test_each_version_of_a_timed_cell_is_stored_as_it_ran(cell):
    versions = [NET, NET.replace("x + 1", "x + 5"), NET.replace("            x = self", "        x = self")]
    models = []
    for version in versions:
        cell("%%time" + version)
        models.append(cell("model"))
    found = [[reloaded(model).train(mode)(tk.ones(1)).item() for mode in (False, True)] for model in models]
    assert found == [[3, 1], [7, 1], [3, 2]]


def test_code_from_exec_is_still_refused(cell):
    cell("%time exec('def unknown(x): return x - 41')")
    with pytest.raises(tk.InputError, match="kept no source for unknown"):
        reloaded(cell("unknown"))
