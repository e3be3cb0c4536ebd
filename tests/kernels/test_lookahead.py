import contextlib
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.kernels.support import ROOT, output_of, run_python, wait_until
from trainkit.kernels import cache, jobs, lookahead
from trainkit.kernels.helper_program import import_all_kernels
from trainkit.kernels.workers import Team

EXP, LOG, SCALE = (f"elementwise_{name}.f32.f32" for name in ("exp", "log", "scale"))
# It needs one kernel, and foresees two more and one that no longer exists. It has no guard for `__main__`.
PROGRAM = f"""
import sys, time
import numpy as np
from trainkit.kernels import cache, compiler, elementwise, launch, workers

print("started")
workers.set_num_threads(1)
workers.pool.start()
compiler._MOST_SECONDS_TO_WAIT = 500  # however slow the machine is
launch.spare_cores = lambda: int(sys.argv[1])
compiler.likely_with = lambda name: ["gone.f32", {EXP!r}, {LOG!r}]
x = np.ones(3, np.float32)
elementwise.scale(x, 2)
"""


@pytest.fixture
def new_cache(tmp_path):
    """A cache with nothing but the function that launches kernels, and its folder of entries."""
    Team(1)
    entries = tmp_path / "cache" / "kernels" / cache.cache_folder().name
    entries.mkdir(parents=True)
    (entries / "workers_run.kernel").write_bytes((cache.cache_folder() / "workers_run.kernel").read_bytes())
    return entries


def start(program, entries, spare_cores, **options):
    script = entries.parents[2] / "program.py"
    script.write_text(program)
    settings = {"PYTHONPATH": str(ROOT), "TRAINKIT_CACHE": str(entries.parents[1]), "PYTHONUNBUFFERED": "1"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([sys.executable, script, str(spare_cores)], env=os.environ | settings, **options)


def test_a_kernel_foretells_what_all_models_with_it_use(monkeypatch):
    kinds = [["fill", "sum", "loss"], ["fill", "conv", "norm", "loss"], ["fill", "conv", "pool", "loss"]]
    monkeypatch.setattr(lookahead, "_kinds_of_model", lambda: kinds)
    assert lookahead.likely_with("norm") == ["fill", "conv", "norm", "loss"]
    assert lookahead.likely_with("conv") == ["fill", "conv", "loss"]
    assert lookahead.likely_with("fill") == lookahead.likely_with("rare") == ["fill", "loss"]


def test_a_helper_can_find_every_usual_kernel_by_its_name():
    import_all_kernels()
    names = {name for kind in lookahead._kinds_of_model() for name in kind}
    assert len(names) > 20
    assert {name for name in names if not (job := jobs.job_named(name)) or job.name != name} == set(), "make reference"
    assert sum(len(name) + 1 for name in names) < 4096, "a pipe on Windows must hold them all"


@pytest.mark.parametrize("name", ["gone.f32", "elementwise_exp.f32", "elementwise_exp.f32.f128", ""])
def test_an_outdated_name_is_no_job(name):
    import_all_kernels()
    assert jobs.job_named(name) is None


@pytest.mark.slow
def test_the_list_of_usual_kernels_is_current():
    code = "import sys; sys.path.insert(0, 'scripts'); import write_usual_kernels as it; print(it.text(), end='')"
    assert run_python(code)[0] == lookahead.USUAL_KERNELS.read_text(), "run `make reference`"


@pytest.mark.slow
def test_a_helper_compiles_ahead_for_a_script_without_a_guard_and_ends_when_idle(new_cache):
    rest = """
import psutil
from trainkit.kernels.simd import c_functions
[helper] = psutil.Process().children()
while helper.is_running() and helper.status() != psutil.STATUS_ZOMBIE:
    time.sleep(0.02)
del c_functions.compile_function  # from here on, this process cannot compile
print(elementwise.log(elementwise.exp(x)).round(3).tolist())
"""
    assert output_of(start(PROGRAM + rest, new_cache, 1))[0].split("\n") == ["started", "[1.0, 1.0, 1.0]", ""]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="no signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "killed"])
def test_a_program_that_is_stopped_while_it_waits_leaves_no_helper(new_cache, monkeypatch, number):
    monkeypatch.setattr(cache, "cache_folder", lambda: new_cache)
    patient = PROGRAM.replace("x = np", "compiler._compile_a_guess = lambda: False\nx = np")
    with contextlib.ExitStack() as claims:
        for name in SCALE, EXP, LOG:
            assert claims.enter_context(cache.claiming(name))
        handles_ctrl_c = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
        with start(handles_ctrl_c + patient, new_cache, 1) as process:
            wait_until(psutil.Process(process.pid).children)
            [helper] = psutil.Process(process.pid).children()
            process.send_signal(number)
            assert process.wait(100) == -number
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_until(lambda: helper.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.slow
def test_a_claim_that_is_never_given_up_only_costs_time(new_cache, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: new_cache)
    with cache.claiming(SCALE):
        output_of(start(PROGRAM.replace("x = np", "compiler._MOST_SECONDS_TO_WAIT = 0\nx = np"), new_cache, 0))
        assert cache.read(SCALE)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="no pseudo-terminals")
def test_a_process_that_waits_for_another_compiles_ahead_and_shows_its_progress(new_cache, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: new_cache)
    screen, terminal = os.openpty()
    with cache.claiming(SCALE):
        process = start(PROGRAM, new_cache, 0, stderr=terminal)
        os.close(terminal)
        shown = b""
        while b"| 2/3" not in shown:
            shown += os.read(screen, 1000)
        assert cache.has(EXP) and cache.has(LOG) and not cache.has(SCALE)
    assert output_of(process)[0] == "started\n"
    os.close(screen)
