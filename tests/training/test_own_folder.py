"""A run writes only in its own folder, only while it holds it, and by Windows' rules for open files."""

import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest

import trainkit as tk
from tests.support import write_tiny_project
from tests.training.support import At, checkpoint_names, fit, kept, make_trainer
from trainkit.support import files

needs_links = pytest.mark.skipif(sys.platform == "win32", reason="symbolic links need a privilege there")
deletes_open_files = pytest.mark.skipif(sys.platform == "win32", reason="Windows protects the folder of a live run")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return kept(fit(make_trainer(tmp_path_factory.mktemp("whole"))).out)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the process's maps")
def test_no_file_is_replaced_or_deleted_while_we_have_it_open(trainkit, tmp_path, monkeypatch):
    checked = []

    def checking(action, place):
        def act(*paths, **options):
            if os.path.isfile(path := os.path.abspath(paths[place])) and not path.endswith(".lock"):
                assert str(tmp_path) not in Path("/proc/self/maps").read_text()
                assert path not in [file.path for file in psutil.Process().open_files()]
                checked.append(os.path.basename(path))
            return action(*paths, **options)

        return act

    write_tiny_project(tmp_path)
    trainkit("fit", "recipe.yaml", "--out", "run", "--stop-after", 7)
    monkeypatch.setattr(os, "replace", checking(os.replace, 1))
    monkeypatch.setattr(os, "unlink", checking(os.unlink, 0))
    trainkit("resume", "run")
    tk.save(tk.load("run"), "run/checkpoints/best.safetensors")
    assert {"last.safetensors", "best.safetensors", "step-000007.safetensors"} <= set(checked)


@pytest.fixture
def held(monkeypatch):
    """Files whose names are in this set can't be written, replaced or deleted, as if Excel had them open."""
    names = set()

    def denying(action, place, always=True):
        def act(*arguments, **options):
            writes = always or (*arguments, "r")[1][0] != "r"
            if writes and Path(arguments[place]).name in names:
                raise PermissionError(13, "Access is denied")
            return action(*arguments, **options)

        return act

    monkeypatch.setattr(os, "replace", denying(os.replace, 1))
    monkeypatch.setattr(os, "unlink", denying(os.unlink, 0))
    monkeypatch.setattr(Path, "open", denying(Path.open, 0, always=False))
    monkeypatch.setattr(files, "_SECONDS_BETWEEN_TRIES", (0, 0))
    return names


def test_logs_catch_up_once_they_are_free(tmp_path, held, whole, capsys):
    hold = At(2, lambda _: held.update({"metrics.csv", "timing.csv"}))
    fit(make_trainer(tmp_path, callbacks=[hold, At(12, lambda _: held.clear())]))
    assert kept(tmp_path) == whole and len((tmp_path / "timing.csv").read_text().splitlines()) == 4
    assert capsys.readouterr().err.count("metrics.csv (Access is denied") == 1


def test_files_that_are_held_to_the_end_cost_no_run(tmp_path, held, whole, capsys):
    fit(make_trainer(tmp_path), stop_after=7)
    held.update({"metrics.csv", "step-000005.safetensors"})
    fit(make_trainer(tmp_path), resume=True)
    assert "out of date" in capsys.readouterr().err and "step-000005" in checkpoint_names(tmp_path)
    held.clear()
    assert kept(fit(make_trainer(tmp_path), resume=True).out) == whole


def test_a_checkpoint_waits_for_a_program_that_reads_it(tmp_path, held, whole, monkeypatch):
    monkeypatch.setattr(files.time, "sleep", lambda seconds: held.clear())
    fit(make_trainer(tmp_path, callbacks=[At(7, lambda _: held.add("last.safetensors"))]))
    assert kept(tmp_path) == whole and not held


@pytest.mark.parametrize("name", ["last.safetensors", "best.safetensors"])
@pytest.mark.slow
def test_a_checkpoint_that_is_held_for_long_catches_up(tmp_path, held, whole, capsys, name):
    fit(make_trainer(tmp_path / "freed", callbacks=[At(2, lambda _: held.add(name)), At(12, lambda _: held.clear())]))
    assert kept(tmp_path / "freed") == whole and capsys.readouterr().err.count(f"{name} cannot be replaced") == 1
    with pytest.raises(tk.RunError, match=name):
        fit(make_trainer(tmp_path / "held", callbacks=[At(7, lambda _: held.add(name))]))
    held.clear()
    assert kept(fit(make_trainer(tmp_path / "held"), resume=True).out) == whole


@pytest.mark.skipif(sys.platform == "win32", reason="it has no fcntl")
def test_macos_syncs_past_the_drives_cache(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda descriptor, command: commands.append(command))
    files.write_bytes(tmp_path / "file", b"content")
    assert commands == [51, 51]  # the file and its folder


@deletes_open_files
@pytest.mark.parametrize("fate", ["deleted", "moved", "taken over"])
@pytest.mark.slow
def test_a_run_that_lost_its_folder_writes_no_more(tmp_path, fate):
    run, after = tmp_path / "run", []

    def meanwhile(_):
        run.rename(tmp_path / "moved") if fate == "moved" else shutil.rmtree(run)
        if fate == "taken over":
            fit(make_trainer(run), epochs=1, batch_size=35)
        after.append(contents(tmp_path))

    with pytest.raises(tk.RunError, match="deleted, moved or replaced"):
        fit(make_trainer(run, callbacks=[At(7, meanwhile), tk.callbacks.TensorBoard(every_steps=1)]))
    assert [contents(tmp_path)] == after


def test_a_change_of_directory_does_not_move_the_run(tmp_path, monkeypatch, whole):
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path)
    fit(make_trainer("run", callbacks=[At(2, lambda _: os.chdir("other")), tk.callbacks.TensorBoard(every_steps=1)]))
    assert kept(tmp_path / "run") == whole and not contents(tmp_path / "other")


@needs_links
@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("during_run", [False, True])
@pytest.mark.slow
def test_no_link_is_written_through(tmp_path, link, during_run, whole):
    run, mine = tmp_path / "run", tmp_path / "mine"
    fit(make_trainer(run, callbacks=[tk.callbacks.TensorBoard()]), stop_after=7)
    before = {}

    def move_out_and_link(_):
        shutil.copytree(run, mine)
        for path in [path for path in run.rglob("*") if path.is_file() and not (during_run and path.name == ".lock")]:
            path.unlink()
            link(mine / path.relative_to(run), path)
        if link is os.symlink:
            shutil.rmtree(run / "tensorboard")
            link(mine / "tensorboard", run / "tensorboard")
        before.update(contents(mine))

    if not during_run:
        move_out_and_link(None)
    callbacks = [At(8 if during_run else 0, move_out_and_link), tk.callbacks.TensorBoard()]
    fit(make_trainer(run, callbacks=callbacks), resume=True)
    assert contents(mine) == before and kept(run) == whole


@needs_links
def test_a_linked_run_folder_works_and_linked_checkpoints_are_refused(tmp_path, whole):
    for name in "disk", "mine", "other":
        (tmp_path / name).mkdir()
    (tmp_path / "run").symlink_to(tmp_path / "disk")
    fit(make_trainer(tmp_path / "run"))
    assert kept(tmp_path / "disk") == whole
    (tmp_path / "other/checkpoints").symlink_to(tmp_path / "mine")
    with pytest.raises(tk.InputError, match="checkpoints is a link"):
        fit(make_trainer(tmp_path / "other"))
    assert not contents(tmp_path / "mine")
