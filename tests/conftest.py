import gc
import os
import sys
from collections import defaultdict
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import trainkit as tk
from tests.hub import Hub
from trainkit.cli import main
from trainkit.kernels.memory import buffers
from trainkit.support import registry

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
buffers.poison = True


def pytest_collection_finish():
    """Every fit looks through the process's objects for state that it would not save. This spares it pytest's own."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def fresh_seed_and_threads():
    threads = tk.get_num_threads()
    tk.manual_seed(0)
    yield
    tk.set_num_threads(threads)


@pytest.fixture(autouse=sys.platform == "win32")
def skip_if_links_cannot_be_made(monkeypatch):
    """Windows lets few accounts make symbolic links, and Wine only pretends to."""
    make_link, lacks_privilege = os.symlink, 1314

    def link_or_skip(target, path, *arguments, **options):
        try:
            make_link(target, path, *arguments, **options)
        except OSError as error:
            if error.winerror != lacks_privilege:
                raise
        if not os.path.islink(path):
            pytest.skip("this account cannot make symbolic links")

    monkeypatch.setattr(os, "symlink", link_or_skip)


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def trainkit(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder. `code` is the exit code that it must give."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        capsys.readouterr()
        result = Result(main(list(map(str, arguments))), *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return run


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """`hf:` names lead to this local server, with an empty cache."""
    with Hub(tmp_path / "hub-cache", monkeypatch) as server:
        yield server
        server.shutdown()


@pytest.fixture
def register(monkeypatch):
    """The registry's decorator, for classes that no other test is to see."""
    copies = {kind: dict(classes) for kind, classes in registry._BY_KIND.items()}
    monkeypatch.setattr(registry, "_BY_KIND", defaultdict(dict, copies))
    return registry.register


@pytest.fixture
def cell(tmp_path, monkeypatch):
    """Runs a cell in a real IPython shell, in an empty folder, and returns its value. `cell.shell` is that shell."""
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    shell = InteractiveShell.instance(ipython_dir=str(tmp_path), config=Config(HistoryManager={"enabled": False}))

    def run(text, store_history=True):
        result = shell.run_cell(text, store_history=store_history)
        result.raise_error()
        return result.result

    run.shell = shell
    yield run
    shell.cleanup()
    InteractiveShell.clear_instance()
