import os
import shutil

import pytest

from tests.kernels.support import output_of, run_python, start_python
from trainkit.kernels import cache

pytestmark = pytest.mark.slow
ANNOUNCEMENT = "Compiling kernels"
# For each of its steps, it prints how many functions it compiled. Last, it says whether Numba was imported.
SCRIPT = """
import sys
import numpy as np
from trainkit.kernels import cache, compiler, elementwise, workers

workers.set_num_threads(1)
compiler._MOST_SECONDS_TO_WAIT = 500  # however slow the machine is
compiler.likely_with, write = lambda name: [], cache.write
cache.write = lambda name, code: (compiled.append(name), write(name, code))
for x in np.ones(5, np.float32), np.ones((7, 3, 9000), np.float32).T, np.broadcast_to(np.float32(1), ()):
    compiled = []
    assert (elementwise.scale(x, 3) == 3).all()
    print(len(compiled))
print("numba" in sys.modules)
"""
FIRST_STEP_ONLY, NOTHING = ["2", "0", "0", "True"], ["0", "0", "0", "False"]


@pytest.fixture(scope="module")
def first_runs(tmp_path_factory):
    """A new cache, and the output of two processes that filled it at the same time."""
    folder = tmp_path_factory.mktemp("cache")
    processes = [start_python(SCRIPT, TRAINKIT_CACHE=folder) for _ in range(2)]
    return folder, [output_of(process) for process in processes]


def test_each_kernel_is_compiled_by_one_process_and_a_new_shape_compiles_nothing(first_runs):
    counts = [list(map(int, out.split()[:3])) for out, _ in first_runs[1]]
    assert list(map(sum, zip(*counts, strict=True))) == [2, 0, 0]


def test_compiling_is_announced_once(first_runs):
    folder, outputs = first_runs
    for out, errors in outputs:
        expected = (0, 1) if out.split() == NOTHING else (1,)  # one that has only waited for another says so too
        assert errors.count(ANNOUNCEMENT) == errors.count(str(folder)) in expected


def test_a_later_process_compiles_nothing_says_nothing_and_needs_no_numba(first_runs):
    out, errors = run_python(SCRIPT, TRAINKIT_CACHE=first_runs[0])
    assert (out.split(), errors) == (NOTHING, "")


def test_a_cache_that_cannot_be_written_is_still_read(first_runs):
    read_only = "import os; os.access = lambda *_: False"  # root may write anywhere
    out, errors = run_python(read_only + SCRIPT, TRAINKIT_CACHE=first_runs[0])
    assert (out.split(), errors) == (NOTHING, "")


def test_damaged_entries_are_compiled_again_and_replaced(first_runs, tmp_path):
    folder = shutil.copytree(first_runs[0], tmp_path / "copy")
    [flipped], [emptied] = folder.rglob("*scale*.kernel"), folder.rglob("workers_run.kernel")
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    emptied.write_bytes(b"")
    assert run_python(SCRIPT, TRAINKIT_CACHE=folder)[0].split() == FIRST_STEP_ONLY
    assert run_python(SCRIPT, TRAINKIT_CACHE=folder)[0].split() == NOTHING


def test_with_no_writable_folder_kernels_run_uncached(tmp_path):
    (tmp_path / "file").touch()  # even root cannot make a folder inside a file
    out, errors = run_python(SCRIPT, TRAINKIT_CACHE=tmp_path / "file" / "cache")
    assert out.split() == FIRST_STEP_ONLY
    assert errors.count("not writable; set TRAINKIT_CACHE") == 1


def test_the_folder_depends_on_every_source_and_on_the_cpu(tmp_path, monkeypatch):
    (tmp_path / "simd").mkdir()
    monkeypatch.setenv("TRAINKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "cache.py"))
    folders = []
    for source, cpu in ("a", "one"), ("b", "one"), ("b", "other"), ("a", "one"):
        (tmp_path / "simd" / "helper.py").write_text(source)
        monkeypatch.setattr(cache, "TARGET", cpu)
        folders.append(cache.cache_folder.__wrapped__())
    assert len(set(folders)) == 3
    assert folders[0] == folders[3]


SHAPES_SCRIPT = """
import trainkit as tk
from trainkit import nn
from trainkit.kernels.compiler import names_in_use

for batch, inputs, width, size, kernel in (2, 1, 2, 4, 1), (65, 3, 48, 30, 3), (1, 6, 7, 12, 5):
    model = nn.Sequential(
        *(nn.Conv2d(inputs, width, kernel, padding="same"), nn.BatchNorm2d(width), nn.ReLU()),
        nn.Residual([nn.Conv2d(width, width, kernel, padding="same")]),
        *(nn.MaxPool2d(2), nn.Flatten(), nn.LazyLinear(10 * width)),
    )
    nn.functional.cross_entropy(model(tk.rand(batch, inputs, size, size)), tk.arange(batch) % 3).backward()
    print(len(names_in_use()))
"""


def test_other_sizes_that_take_other_algorithms_need_no_more_kernels():
    first, *later = run_python(SHAPES_SCRIPT)[0].split()
    assert later == [first, first] and int(first) > 0


FORK_SCRIPT = """
import faulthandler, os, signal, threading
import numpy as np
from numba.core import event
from trainkit.kernels import elementwise

class Compiling(event.Listener):
    on_start, on_end = lambda self, _: has_started.set(), lambda self, _: None

faulthandler.dump_traceback_later(100, exit=True)
x, has_started = np.ones(5, np.float32), threading.Event()
event.register("numba:run_pass", Compiling())
thread = threading.Thread(target=elementwise.exp, args=(x,))
thread.start()
has_started.wait()
if not (child := os.fork()):
    signal.alarm(100)
    os._exit(int(elementwise.log(x).any()))
thread.join()
print(os.waitpid(child, 0)[1])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_child_that_is_forked_while_another_thread_compiles_can_compile(first_runs, tmp_path):
    folder = shutil.copytree(first_runs[0], tmp_path / "copy")
    assert run_python(FORK_SCRIPT, TRAINKIT_CACHE=folder, TRAINKIT_NUM_THREADS=1)[0].split() == ["0"]
