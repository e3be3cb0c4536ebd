"""Models load, train on and save again in a process that has never seen their source."""

import importlib.util
import json
import shutil
import textwrap

import pytest

from tests.checkpoint.objects.support import python, write

pytestmark = pytest.mark.slow

PROJECT = {
    "train.py": """
        from __future__ import annotations
        import argparse, sys, xml.etree.ElementTree
        import numpy as np
        import trainkit as tk
        from trainkit import nn
        import helpers
        from blocks.base import Base as Parent
        from tests.checkpoint.objects.support import save

        print("the script ran")
        parser = argparse.ArgumentParser()
        parser.add_argument("--scale", type=float)
        args = parser.parse_args()
        MEAN = np.loadtxt("data.txt", dtype=np.float32).mean()
        NAMES = {"relu", "tanh", "gelu", "silu"}
        KINDS = {nn.Linear, nn.Conv2d, nn.ReLU, Parent}

        def make_gate(slope):
            class Gate(nn.Module):
                factor = slope * 2
                def forward(self, x: Undefined):
                    return x * self.factor + slope
            return Gate()

        class Net(Parent):
            def __init__(self):
                super(Net, self).__init__()
                self.second, self.gate = nn.Linear(3, 3), make_gate(0.25)
                self.second.weight = self.first.weight
                self.up, self.down = (lambda x: x + len(NAMES)), (lambda x: x - len(KINDS))

            def forward(self, x):
                import late
                from blocks import extra as more
                x = super().forward(x - float(MEAN)) * args.scale + len(xml.etree.ElementTree.XML("<a><b/></a>"))
                return late.finish(more.halve(self.down(self.up(helpers.soften(self.gate(self.second(x)))))))

        save(Net(), "../saved/script")
        """,
    "data.txt": "1 2 6",
    "helpers.py": "import trainkit.nn.functional as F\nLOG = open(__file__)\ndef soften(x): return F.tanh(x)",
    "late.py": "from helpers import *\ndef finish(x): return soften(x)",
    "blocks/__init__.py": "",
    "blocks/sizes.py": "WIDTH = 3",
    "blocks/extra.py": "def halve(x):\n    from .sizes import WIDTH\n    return x / (WIDTH - 1)",
    "blocks/base.py": """
        from trainkit import nn
        from . import sizes
        class Base(nn.Module):
            def __init__(self):
                super().__init__()
                self.first = nn.Linear(3, sizes.WIDTH)
            def forward(self, x):
                return self.first(x) / sizes.WIDTH
        """,
    "plain.py": """
        from trainkit import nn
        class Net(nn.Linear):
            def forward(self, x): return super().forward(x) * 3
        """,
}
CELLS = [
    "from trainkit import nn\nfrom tests.checkpoint.objects.support import save",
    "def act(x):\n    return x * 2\nclass Net(nn.Linear):\n    def forward(self, x): return act(super().forward(x))",
    "old = Net(3, 3)",
    "def act(x):\n    return x * 3\nclass Net(Net):\n    def forward(self, x): return super().forward(x) + 1",
    "def forward(self, x):\n    return super(Patched, self).forward(x) - 1\nclass Patched(nn.Tanh): pass",
    "Patched.forward = forward\nsave(nn.Sequential(old, Net(3, 2), Patched()), TARGET)",
]
OTHERS = f"""
import importlib.util, linecache, pathlib, trainkit as tk
from tests.checkpoint.objects.support import save
from trainkit.checkpoint.objects import import_file, pack

namespace = {{"TARGET": "../saved/cells"}}
for number, cell in enumerate({CELLS!r}):
    name = f"<cell {{number}}>"
    linecache.cache[name] = len(cell), None, cell.splitlines(True), name
    exec(compile(cell, name, "exec"), namespace)

if importlib.util.find_spec("IPython"):
    from IPython.core.interactiveshell import InteractiveShell
    shell = InteractiveShell.instance(ipython_dir="ipython")
    for cell in ["TARGET = '../saved/ipython'", *("%precision 3\\n" + cell for cell in {CELLS!r})]:
        shell.run_cell(cell).raise_error()

import plain
save(plain.Net(3, 2), "../saved/module")
save(import_file(pathlib.Path("plain.py")).Net(3, 2), "../saved/recipe")
save(tk.nn.Functional(lambda p, x: x @ p["w"], {{"w": tk.ones(3, 2)}}), "../saved/command")
"""
LOADER = """
    import json, pathlib, sys
    import numpy as np
    from tests.checkpoint.objects.support import as_stored, trained
    from trainkit.checkpoint.objects import pack, unpack

    results, main = {}, dict(vars(sys.modules["__main__"]))
    for path in sorted(pathlib.Path("../saved").glob("*.json")):
        stored = json.loads(path.read_text())["description"], dict(np.load(path.with_suffix(".npz")))
        again = as_stored(pack(unpack(*stored, trust_code=True)))
        results[path.stem] = {"description": again[0], "trained": trained(unpack(*again, trust_code=True)["model"])}
    assert not {"helpers", "late", "blocks", "plain", "train"} & sys.modules.keys()
    assert not {"Net", "act", "args"} & vars(sys.modules["__main__"]).keys()
    print(json.dumps(results))
    """


def succeeded(process):
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("travel")
    write(folder / "project", PROJECT)
    (folder / "saved").mkdir()
    assert "the script ran" in succeeded(python("train.py", "--scale", 0.5, cwd=folder / "project"))
    succeeded(python("-c", OTHERS, "an argument", cwd=folder / "project"))
    shutil.rmtree(folder / "project")
    write(folder / "elsewhere", dict.fromkeys(PROJECT, "raise SystemExit('a namesake was imported')"))
    printed = succeeded(python("-c", textwrap.dedent(LOADER), cwd=folder / "elsewhere", hash_seed=2))
    return folder, json.loads(printed)


@pytest.mark.parametrize("case", ["script", "module", "recipe", "cells", "ipython", "command"])
def test_the_description_and_the_training_are_the_same(outcome, case):
    if case == "ipython" and not importlib.util.find_spec("IPython"):
        pytest.skip("IPython is not installed")
    folder, loaded = outcome
    saved = (folder / "saved" / f"{case}.json").read_text()
    assert loaded[case] == json.loads(saved)
    assert str(folder) not in saved and "parse_args" not in saved


def test_code_from_stdin_is_refused(tmp_path):
    program = "from trainkit.checkpoint.objects import pack\npack({'step': lambda model, batch: 0})"
    error = python("-", cwd=tmp_path, stdin=program).stderr
    assert "InputError: cannot store step: Python kept no source for <lambda>, which came from <stdin>" in error
