"""Importing a recipe's files, and what is stored of them."""

import linecache
import sys

import numpy as np
import pytest

import trainkit as tk
from tests.checkpoint.objects.support import as_stored, reloaded, write
from trainkit.checkpoint.objects import CodeCache, import_file, libraries, pack, stored_code, unpack

NET = """
    import numpy as np
    from helpers import shift
    SCALE = 2
    STEPS = 0
    LOG = []
    class Net:
        calls = 0
        def run(self, x):
            global STEPS
            STEPS += 1
            Net.calls += 1
            LOG.append(x)
            self.last = lambda: x
            return np.abs(shift(x)) * SCALE
    """
HELPERS = "def shift(x):\n    return x + 1\ndef unused(): pass\n"


def net_in(folder, net=NET, helpers=HELPERS):
    write(folder, {"net.py": net, "helpers.py": helpers})
    return import_file(folder / "net.py")


def code_of(value):
    return stored_code(pack({"model": value}).description)


def test_files_of_one_name_in_two_folders_do_not_meet(tmp_path):
    path = list(sys.path)
    first, second = net_in(tmp_path / "a"), net_in(tmp_path / "b", helpers=HELPERS.replace("1", "5"))
    assert import_file(tmp_path / "b/../a/net.py") is first and first.__name__ != "__main__"
    assert [net.run(0) for net in reloaded([first.Net(), second.Net()])] == [2, 10]
    assert sys.path == path and not {"net", "helpers"} & sys.modules.keys()


def test_the_description_does_not_depend_on_the_folder(tmp_path):
    assert pack({"model": net_in(tmp_path / "a").Net}) == pack({"model": net_in(tmp_path / "b").Net})


def test_packages_beside_the_file(tmp_path):
    files = {
        "my-net.v2.py": "import numpy, parts.deep\ndef f():\n from loose import b\n return parts.deep.a() + b.B",
        "parts/__init__.py": "A = 1",
        "parts/deep.py": "def a():\n from . import A\n return A",
        "loose/b.py": "B = 10",
        "numpy/notes.txt": "a folder of data does not hide a library",
    }
    write(tmp_path, files)
    module = import_file(tmp_path / "my-net.v2.py")
    assert reloaded(module.f)() == 11 and module.numpy is np


def test_a_missing_or_broken_file(tmp_path):
    with pytest.raises(tk.InputError, match="there is no Python file at"):
        import_file(tmp_path / "net.py")
    with pytest.raises(tk.InputError, match="net.py, line 1, is not valid Python"):
        net_in(tmp_path, "def (")
    assert net_in(tmp_path).SCALE == 2


def test_stored_code_holds_what_is_needed_and_follows_only_that(tmp_path):
    net = net_in(tmp_path / "a").Net()
    code = code_of(net)
    assert code["helpers"] == "def shift(x):\n    return x + 1\n"
    assert code["net"].startswith("import numpy as np\nfrom helpers import shift\nLOG = <list>\nSCALE = 2\n")
    net.run(1)
    assert code_of(net) == code
    assert code_of(net_in(tmp_path / "b", "\n    EPOCHS = 3" + NET, "# a note\n" + HELPERS).Net()) == code
    assert code_of(net_in(tmp_path / "c", NET.replace("SCALE = 2", "SCALE = 3")).Net()) != code
    assert code_of(net_in(tmp_path / "d", helpers=HELPERS.replace("+", "-")).Net()) != code


def test_an_edit_on_disk_is_never_stored_in_place_of_the_running_code(tmp_path):
    path, namespace, cache = tmp_path / "script.py", {"__name__": "script"}, CodeCache()
    path.write_text("def f(x):\n    return x + 1\ndef g(x):\n    return x + 2\n")
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    before = pack({"model": namespace["f"]}, cache)
    path.write_text("def f(x):\n    return x - 1\n")
    linecache.clearcache()
    assert pack({"model": namespace["f"]}, cache) == before
    assert unpack(*pack({"model": namespace["g"]}, cache), trust_code=True)["model"](0) == 2
    with pytest.raises(tk.InputError, match="script.py no longer holds the f that is running"):
        pack({"model": namespace["f"]})


def test_a_library_is_named_and_a_missing_or_hidden_one_is_reported(tmp_path, monkeypatch):
    description, arrays = as_stored(pack({"model": net_in(tmp_path).Net}))
    assert libraries(description) == {"numpy": np.__version__}
    description = {"roots": {"model": {"import": ["rare"]}}, "objects": [], "libraries": {"rare": ["Rare-Kit", "1.2"]}}
    with pytest.raises(tk.InputError, match="needs rare, which is not installed; run: pip install Rare-Kit==1.2"):
        unpack(description, arrays, trust_code=True)
    write(tmp_path, {"rare.py": "raise SystemExit"})
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(tk.InputError, match="a file that is no installed library"):
        unpack(description, arrays, trust_code=True)


def test_a_long_chain_of_functions(tmp_path):
    steps = "".join(f"def f{n}():\n    return f{n + 1}() + len(HERE.name)\n" for n in range(300))
    module = net_in(tmp_path, f"import pathlib\nHERE = pathlib.PurePath('a')\n{steps}def f300():\n    return 0")
    assert reloaded(module.f0)() == 300
