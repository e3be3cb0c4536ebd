import os
import subprocess
import sys

import pytest

from trainkit.kernels import helper_processes

NAMES = ["a", "b", "c", "d"]


@pytest.fixture
def helpers(monkeypatch):
    """Helpers that only echo what they read. `started` lists their processes."""
    helpers = helper_processes._Helpers()
    helpers.started, helpers.program = [], "import sys; print(sys.stdin.read())"

    def start():
        command = [sys.executable, "-I", "-S", "-c", helpers.program]
        helpers.started.append(subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE))
        return helpers.started[-1]

    monkeypatch.setattr(helper_processes, "_start_helper", start)
    yield helpers
    helpers.stop()


@pytest.mark.parametrize(("spare_cores", "names", "count"), [(0, 4, 0), (1, 4, 1), (9, 4, 2), (9, 1, 0)])
def test_helpers_need_spare_cores_and_enough_work(helpers, spare_cores, names, count):
    helpers.ask_for(NAMES[:names], spare_cores)
    assert len(helpers.started) == count


def test_a_running_helper_gets_each_name_once(helpers, capfd):
    for names in NAMES[:2], NAMES, NAMES:
        helpers.ask_for(names, 1)
    [process] = helpers.started
    process.stdin.close()
    process.wait()
    assert capfd.readouterr().out.split() == NAMES


def test_a_helper_that_fails_is_replaced_only_for_new_work(helpers):
    helpers.program = "raise SystemExit(1)"
    helpers.ask_for(NAMES, 1)
    assert helpers.started[0].wait() == 1
    helpers.ask_for(NAMES, 1)
    assert len(helpers.started) == 1
    helpers.ask_for([*NAMES, "e"], 1)
    assert len(helpers.started) == 2


@pytest.mark.parametrize("executable", ["", None, "/opt/frozen_program"])
def test_a_program_that_is_no_interpreter_is_not_started_again(helpers, monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    helpers.ask_for(NAMES, 1)
    assert not helpers.started


def test_a_helper_that_cannot_start_is_no_error(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    helpers = helper_processes._Helpers()
    helpers.ask_for(NAMES, 1)
    assert not helpers._processes


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_the_helpers_to_its_parent(helpers, capfd):
    helpers.ask_for(NAMES, 1)
    if not (child := os.fork()):
        helpers.disown()
        os._exit(len(helpers._processes))
    assert os.waitpid(child, 0)[1] == 0
    [process] = helpers.started
    process.stdin.close()
    assert process.wait() == 0 and capfd.readouterr().out.split() == NAMES
