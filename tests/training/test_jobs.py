"""The examples of other jobs end on the same bytes however they are run. As a script, this resumes them all."""

import sys
from pathlib import Path

import pytest

import trainkit as tk
from examples import gan, moving_teacher, two_inputs_two_outputs, vae
from tests.distributed.test_ranks import finish, start
from tests.training.support import kept

JOBS = {job.__name__: job for job in (gan, moving_teacher, two_inputs_two_outputs, vae)}


def run(name, folder, **options):
    """Three steps an epoch, the last of which is short."""
    data = tuple(column[::6] for column in tk.data.load("fashion-mnist-mini:test").arrays)
    JOBS[name].train(data, Path(folder, name), epochs=3, micro_batch_size=24, **options)


@pytest.mark.parametrize("name", JOBS)
def test_across_a_stop_in_mid_epoch_and_on_other_threads(name, tmp_path, capsys):
    run(name, tmp_path / "whole")
    tk.set_num_threads(1)
    run(name, tmp_path / "paused", stop_after=4)
    tk.set_num_threads(3)
    run(name, tmp_path / "paused", resume=True)
    assert kept(tmp_path / "paused" / name) == kept(tmp_path / "whole" / name)
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.slow
def test_on_two_ranks_after_a_stop(tmp_path):
    for name in JOBS:
        run(name, tmp_path / "whole")
        run(name, tmp_path / "ranks", stop_after=2)
    finish(start("-n", 2, sys.executable, __file__, "ranks", cwd=tmp_path))
    for name in JOBS:
        assert kept(tmp_path / "ranks" / name) == kept(tmp_path / "whole" / name), name


if __name__ == "__main__":
    for job_name in JOBS:
        run(job_name, sys.argv[1], resume=True)
