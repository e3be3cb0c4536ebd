"""`state=` on several ranks gives one process's bytes, or says why it cannot."""

import sys

import pytest

from tests.distributed.test_ranks import finish, result, start
from tests.training import outside_jobs
from tests.training.outside_jobs import FIT, JOBS

pytestmark = pytest.mark.slow


def on_two_ranks(folder, *arguments, code=0):
    return finish(start("-n", 2, sys.executable, outside_jobs.__file__, *arguments, cwd=folder), code)[1]


@pytest.mark.parametrize("job", ["teacher", "teacher_in_eval"])
def test_a_moving_teacher_gives_the_same_files_across_a_stop(job, tmp_path):
    JOBS[job](tmp_path / "whole").fit(**FIT)
    JOBS[job](tmp_path / "parts").fit(**FIT, stop_after=2)
    assert "Warning" not in on_two_ranks(tmp_path, job, "parts", 7)
    JOBS[job](tmp_path / "parts").fit(**FIT, resume=True)
    assert result(tmp_path / "parts") == result(tmp_path / "whole")


@pytest.mark.parametrize(
    ("job", "cause", "way_out"),
    [
        ("gan", "state['critic_adam']", "a step of its own"),
        ("noise", "state['noise']", "tk.rng()"),
        ("teacher_in_step", "state['teacher']", "on_step_end"),
        ("counter", "state['counter']", "on_step_end"),
    ],
)
def test_state_that_changes_in_the_step_ends_the_run(job, cause, way_out, tmp_path):
    errors = on_two_ranks(tmp_path, job, "run", code=None)
    assert cause in errors and way_out in errors and "in step 1," in errors


def test_an_unsaved_generator_in_the_step_gets_a_warning(tmp_path):
    assert on_two_ranks(tmp_path, "unsaved_noise", "run").count("may depend on the number of ranks") == 1
