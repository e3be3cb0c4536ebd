"""Kills, signals, full disks, damage and second processes."""

import ctypes
import errno
import os
import platform
import random
import shutil
import signal
import sys
import time
from pathlib import Path
from unittest import mock

import psutil
import pytest

import trainkit as tk
from tests.checkpoint.support import flip_bit, rewrite
from tests.support import AVX2, start_trainkit, write_tiny_project
from tests.training.support import VAL, At, checkpoint_names, fit, kept, make_trainer
from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.folder import step_files
from trainkit.errors import RunError

CHECKPOINTS = Path("run/checkpoints")
THIRD_SIGNAL = signal.SIGBREAK if sys.platform == "win32" else signal.SIGUSR1


@pytest.fixture
def project(trainkit, tmp_path):
    write_tiny_project(tmp_path)


def newest_step():
    return max(step_files(CHECKPOINTS), default=0)


def wait_for_step(process, step):
    deadline = time.monotonic() + 600  # the kernels may have to compile
    while newest_step() < step:
        assert process.poll() is None and time.monotonic() < deadline, process.stderr.read()
        time.sleep(0.002)


@pytest.mark.slow
def test_kills_at_random_moments(project, trainkit):
    command = "fit", "recipe.yaml", "fit.epochs=40", "checkpoint.every_steps=1", "--resume", "--out"
    trainkit(*command, "whole")
    draws = random.Random(0)
    for threads in 2, 1, 5, 2, 1:
        with start_trainkit(*command, "run", "--threads", threads) as process:
            wait_for_step(process, newest_step() + draws.randint(2, 6))
            time.sleep(draws.uniform(0, 0.02))
            process.kill()
        assert process.returncode == (1 if sys.platform == "win32" else -signal.SIGKILL)
        for path in CHECKPOINTS.glob("*.safetensors"):
            Checkpoint(path)
    trainkit("resume", "run")
    assert kept("run") == kept("whole") and checkpoint_names("run") == checkpoint_names("whole")


@pytest.mark.slow
def test_a_crash_at_each_rename(tmp_path, monkeypatch):
    class Crash(BaseException):
        pass

    def replace_until(count, replace=Path.replace):
        left = iter(range(count))

        def replacing(source, target):
            if next(left, None) is None:
                shutil.copy(source, source.with_name(".left.1.partial"))
                raise Crash
            return replace(source, target)

        return replacing

    def run(out):
        fit(make_trainer(tmp_path / out, checkpoint={"every_steps": 3}), resume=True, epochs=2, batch_size=35)
        return kept(tmp_path / out), checkpoint_names(tmp_path / out), sorted(os.listdir(tmp_path / out))

    with mock.patch.object(Path, "replace", autospec=True, side_effect=Path.replace) as renames:
        whole = run("whole")
    assert renames.call_count >= 9
    for count in range(renames.call_count):
        with monkeypatch.context() as patch, pytest.raises(Crash):
            patch.setattr(Path, "replace", replace_until(count))
            run(str(count))
        assert run(str(count)) == whole


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="AVX2 is an x86 instruction set")
def test_threads_and_instruction_sets_give_the_same_bytes(project, trainkit):
    for threads in 1, 2, 5:
        trainkit("fit", "recipe.yaml", "--out", threads, "--threads", threads)
    trainkit("fit", "recipe.yaml", "--out", "run", "--stop-after", 2)
    for command in ["fit", "recipe.yaml", "--out", "avx2"], ["resume", "run", "--stop-after", 12]:
        with start_trainkit(*command, **AVX2) as process:
            said = process.communicate()[1]
        assert process.returncode == 0, said
    trainkit("resume", "run")
    assert kept("1") == kept("2") == kept("5") == kept("avx2") == kept("run")


@pytest.mark.slow
def test_a_live_run_holds_its_folder(project, trainkit):
    command = "fit", "recipe.yaml", "fit.epochs=100000", "--resume", "--out", "run"
    with start_trainkit(*command) as process:
        try:
            wait_for_step(process, 10)
            psutil.Process(process.pid).suspend()
            assert "in use by another process" in trainkit(*command, code=2).err
            assert "in use by another process" in trainkit("resume", "run", code=2).err
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="one process cannot send SIGTERM to another")
def test_a_signal_from_outside_ends_a_run(project, trainkit):
    command = "fit", "recipe.yaml", "fit.epochs=100000", "--resume", "--out"
    with start_trainkit(*command, "run") as process:
        try:
            wait_for_step(process, 10)
        finally:
            process.terminate()
        said = process.communicate()[1]
    assert process.returncode == 143 and "To go on: trainkit resume run" in said and "Traceback" not in said
    stop = "--stop-after", newest_step() + 3
    trainkit("resume", "run", *stop)
    trainkit(*command, "whole", *stop)
    assert kept("run") == kept("whole")


@pytest.mark.parametrize(
    ("number", "ending"),
    [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit), (THIRD_SIGNAL, SystemExit)],
)
@pytest.mark.parametrize("during", ["step", "validation"])
def test_a_signal_saves_first(tmp_path, capsys, number, ending, during):
    read = []

    class Validation:
        def __len__(self):
            return 21

        def __getitem__(self, index):
            if trainer.step == 5 and during == "validation" and trainer.out.name == "run" and 0 not in read:
                read.append(index)
                signal.raise_signal(number)
            return VAL[0][index], VAL[1][index]

    handler = signal.getsignal(number)
    trainer = make_trainer(
        tmp_path / "run", callbacks=[At(3, lambda _: during == "step" and signal.raise_signal(number))]
    )
    with pytest.raises(ending) as stop:
        fit(trainer, val=Validation())
    assert getattr(stop.value, "code", 130) == 128 + number and signal.getsignal(number) == handler
    assert f"Stopped and saved after step {3 if during == 'step' else 5}" in capsys.readouterr().err
    assert not trainer.history
    for out in "run", "whole":
        trainer = make_trainer(tmp_path / out)
        fit(trainer, val=Validation(), resume=True)
    assert kept(tmp_path / "run") == kept(tmp_path / "whole")


def test_a_second_ctrl_c_does_not_wait(tmp_path):
    def twice(trainer):
        signal.raise_signal(signal.SIGINT)
        time.sleep(0.15)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        fit(make_trainer(tmp_path, callbacks=[At(7, twice)]))
    assert checkpoint_names(tmp_path) == ["best", "last", "step-000005"]


def failing(code):
    def fail(*arguments):
        raise OSError(code, os.strerror(code))

    return fail


def test_a_full_disk(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space.*last.safetensors and the earlier"):
        fill = At(7, lambda _: patch.setattr(os, "fsync", failing(errno.ENOSPC)))
        fit(make_trainer(tmp_path / "run", callbacks=[fill]))
    assert checkpoint_names(tmp_path / "run") == ["best", "last", "step-000005"]
    for out in "run", "whole":
        fit(make_trainer(tmp_path / out), resume=True)
    assert kept(tmp_path / "run") == kept(tmp_path / "whole")


def test_a_file_system_with_no_links_and_no_locks(tmp_path, monkeypatch, capsys):
    fit(make_trainer(tmp_path / "whole"))
    monkeypatch.setattr(os, "link", failing(errno.EPERM))
    if sys.platform == "win32":
        monkeypatch.setattr("filelock.FileLock.acquire", mock.Mock(side_effect=ctypes.WinError(50)))  # "not supported"
    else:
        monkeypatch.setattr("fcntl.flock", failing(errno.ENOSYS))
    for stop in 7, None:
        fit(make_trainer(tmp_path / "run"), resume=True, stop_after=stop)
    assert kept(tmp_path / "run") == kept(tmp_path / "whole") and "no locks" in capsys.readouterr().err


@pytest.mark.parametrize("damage", [lambda path: flip_bit(path, -9), lambda path: os.truncate(path, 5000)])
def test_a_folder_falls_back_to_its_newest_whole_checkpoint(project, trainkit, damage):
    trainkit("fit", "recipe.yaml", "--out", "whole")
    trainkit("fit", "recipe.yaml", "--out", "run", "--stop-after", 10)
    damage(CHECKPOINTS / "last.safetensors")
    assert "is damaged" in trainkit("resume", CHECKPOINTS / "last.safetensors", code=2).err
    with pytest.raises(tk.InputError, match="best.safetensors is damaged"):
        tk.load("run")
    shutil.copytree("run", "ruined")
    assert "Falling back to step-000005.safetensors" in trainkit("resume", "run").err
    assert kept("run") == kept("whole")
    damage("ruined/checkpoints/step-000005.safetensors")
    for command in ["resume"], ["fit", "recipe.yaml", "--resume", "--out"]:
        assert "is damaged" in trainkit(*command, "ruined", code=2).err


def test_a_newer_format_is_not_passed_over(project, trainkit, monkeypatch):
    trainkit("fit", "recipe.yaml", "--out", "run", "--stop-after", 7)
    with monkeypatch.context() as patch:
        patch.setattr("trainkit.checkpoint.file.FORMAT_VERSION", 2)
        rewrite(CHECKPOINTS / "last.safetensors", lambda metadata: None)
    assert "upgrade trainkit" in trainkit("resume", "run", code=2).err


def test_the_users_own_files_are_not_replaced(project, trainkit):
    recipe = Path("recipe.yaml").read_text()
    trainkit("fit", "recipe.yaml", "--out", "run", "--stop-after", 2)
    assert "would replace its recipe.yaml" in trainkit("fit", "recipe.yaml", "--out", ".", code=2).err
    shutil.copytree(CHECKPOINTS, "checkpoints")
    assert "would replace its recipe.yaml" in trainkit("resume", "checkpoints/last.safetensors", code=2).err
    assert Path("recipe.yaml").read_text() == recipe
    assert "cannot write to" in trainkit("fit", "recipe.yaml", "--out", "val.npz", code=2).err
