"""`trainkit sweep`."""

import re
import sys
import time
from pathlib import Path

import pytest

from tests.support import start_trainkit
from tests.tuning.support import contents, kill_again_and_again, rows_of, write_project
from trainkit.checkpoint.file import Checkpoint
from trainkit.tuning.run_group import read_group
from trainkit.tuning.sweep.plan import plan_sweep

SWEEP = "sweep", "recipe.yaml", "optimizer.lr=log:1e-4..1", "model.0.out_features=int:2..9"
ENSEMBLE = "model=null model.type=TableEnsemble data.features=rich checkpoint.monitor=held_out_loss"
OTHER_SCALES = "data.train=rows.csv,half.csv data.target=size model.3.out_features=1 data.drop=[kind]"


@pytest.fixture(autouse=True)
def project(trainkit):
    write_project()


def best_bytes(run):
    return Path(run, "checkpoints", "best.safetensors").read_bytes()


@pytest.mark.slow
def test_a_sweep_prunes_extends_and_its_best_recipe_gives_the_best_trial(trainkit):
    done = trainkit(*SWEEP, "--trials", 8, "--out", "all")
    rows = rows_of("all/trials.csv")
    assert [row["trial"] for row in rows] == [f"trial-00{number}" for number in range(1, 9)]
    assert {(row["state"], row["epochs"] == "4") for row in rows} == {("complete", True), ("pruned", False)}
    assert all(1e-4 <= float(row["optimizer.lr"]) <= 1 and 2 <= int(row["model.0.out_features"]) <= 9 for row in rows)
    best = min((row for row in rows if row["state"] == "complete"), key=lambda row: float(row["val_loss"]))["trial"]
    assert re.search(r"7/8 trials done, best so far trial-00\d with val_loss [\d.]+, \d\d:\d\d left", done.err)
    assert done.out.splitlines()[1].startswith(best)
    trainkit("fit", "all/best.yaml", "--out", "again")
    assert best_bytes("again") == best_bytes(f"all/{best}")

    trainkit(*SWEEP, "--trials", 5, "--out", "parts")
    assert "already holds a sweep" in trainkit(*SWEEP, "--trials", 8, "--out", "parts", code=2).err
    with open("parts/journal.log", "ab") as journal:
        journal.write(b'{"op_code": 4, "torn')
    trainkit(*SWEEP, "--trials", 8, "--out", "parts", "--resume")
    assert contents("parts") == contents("all")


def test_lists_make_a_grid_in_which_all_trials_validate_alike(trainkit):
    assert "Warning" not in trainkit("sweep", "recipe.yaml", "seed=1,2", "model.1=ReLU,Tanh", "fit.epochs=1").err
    group = read_group(Path("runs/recipe-sweep"))
    tried = [tuple(item.settings.values()) for item in group.members]
    assert tried == [(1, "ReLU"), (1, "Tanh"), (2, "ReLU"), (2, "Tanh")]
    checkpoints = [Checkpoint(item.folder / "checkpoints/best.safetensors") for item in group.members]
    assert len({item.metadata["run"]["data"]["val"]["fingerprint"] for item in checkpoints}) == 1
    assert len({item.scores["val_loss"] for item in group.members}) == 4


@pytest.mark.slow
def test_trials_that_diverge_or_fail_are_recorded_and_the_sweep_goes_on(trainkit):
    spaces = "optimizer.type=RMSprop,SGD", "optimizer.lr=1e30,0.1", "optimizer.nesterov=true", "optimizer.momentum=0.9"
    assert "nesterov" in trainkit("sweep", "recipe.yaml", *spaces, code=2).err
    spaces = "optimizer.nesterov=true,false", "optimizer.momentum=0,0.9", "optimizer.lr=1e30,0.1"
    trainkit("sweep", "recipe.yaml", *spaces, "fit.epochs=1", "fit.batch_size=8", "--out", "grid")
    rows = rows_of("grid/trials.csv")
    assert [row["state"] for row in rows] == ["failed"] * 2 + ["diverged", "complete"] * 3
    assert "momentum" in rows[0]["note"] and "lower learning rate" in rows[2]["note"]
    assert "no trial trained to its end" in trainkit("sweep", "recipe.yaml", "optimizer.lr=1e30,1e31", code=1).err


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("optimizer.rl=0.1,0.2", "optimizer.rl"),
        ("optimizer.lr=-1..1 --trials 2", "optimizer.lr"),
        ("model.2.p=0.1,0.2,7", "p: must be a number from 0 to 1, got 7"),
        ("fit.batch_size=8..32 --trials 2", "write int:8..32"),
        ("optimizer.lr=0.1..0.5", "add --trials N"),
        ("optimizer.lr=0.5..0.1 --trials 2", "from a lower number to a higher one"),
        ("optimizer.lr=log:0..1 --trials 2", "starts above 0"),
        ("optimizer.lr=0,1..0,5 --trials 2", "optimizer.lr"),
        ("fit.epochs=int:1..2.5 --trials 2", "a whole number at each end"),
        ("optimizer.lr=0.1, 0.2", "no space after a comma"),
        ("optimizer.lr=0.1,0.1", "twice"),
        ("optimizer.lr=0.1", "nothing to sweep"),
        ("optimizer.lr=0.1..1 --trials 10001", "10,000 trials"),
        ("data.val=0.1,0.2", "one validation split"),
        ("data.drop=[shop] model.3.out_features=1 data.task=regression data.target=size,day", "could not be compared"),
    ],
)
def test_a_wrong_key_or_range_is_refused_before_the_first_trial(trainkit, arguments, message):
    assert message in trainkit("sweep", "recipe.yaml", *arguments.split(), code=2).err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "arguments, monitor, warning",
    [
        ("loss.type=CrossEntropyLoss loss.label_smoothing=0,0.1", "val_loss", "changes what val_loss measures"),
        ("loss.type=CrossEntropyLoss loss.label_smoothing=0,0.1 checkpoint.monitor=val_accuracy", "val_accuracy", ""),
        ("model.2.p=0,0.5 checkpoint.monitor=loss", "loss", "Give checkpoint.monitor=val_loss"),
        ("model.2.p=0,0.5 data.val=null", "loss", "Set a share aside"),
        (f"{OTHER_SCALES} data.val=val.csv", "val_loss", "checkpoint.monitor=val_mae"),
        (f"{OTHER_SCALES} data.val=val.csv checkpoint.monitor=val_mae", "val_mae", ""),
        (f"{ENSEMBLE} model.dropout=0,0.5", "val_loss", ""),
        (f"{ENSEMBLE} model.dropout=0,0.5 data.val=null", "held_out_loss", "measured in training"),
    ],
)
def test_trials_are_compared_by_a_score_that_their_keys_leave_alone_or_it_says_so(arguments, monitor, warning):
    lines = Path("rows.csv").read_text().splitlines(keepends=True)
    Path("half.csv").write_text("".join(lines[:30]))
    Path("val.csv").write_text("".join(lines[:1] + lines[50:]))
    plan = plan_sweep(Path("recipe.yaml"), arguments.split(), None, prunes=False)
    assert plan.monitor == monitor
    assert warning in plan.caveat if warning else not plan.caveat


@pytest.mark.slow
def test_an_unfair_ranking_is_said_again_at_the_end_and_in_the_report(trainkit):
    done = trainkit("sweep", "recipe.yaml", "model.2.p=0,0.5", "data.val=null", "fit.epochs=1", "--out", "unfair")
    assert "measured in training" in done.err.rpartition("trials done")[2]
    trainkit("report", "unfair")
    assert "measured in training" in Path("unfair/report.html").read_text("utf-8")


def test_a_key_with_no_effect_is_pointed_out(trainkit):
    done = trainkit("sweep", "recipe.yaml", "fit.clip_grad_norm=1e8,1e9", "fit.epochs=1")
    assert "fit.clip_grad_norm may have no effect" in done.err


def test_a_resume_refuses_other_spaces_settings_and_data(trainkit):
    begun = "sweep", "recipe.yaml", "fit.epochs=1", "--resume"
    trainkit(*begun, "optimizer.lr=0.1,0.2")
    assert "optimizer.lr=0.1,0.2 -> optimizer.lr=0.1,0.3" in trainkit(*begun, "optimizer.lr=0.1,0.3", code=2).err
    assert "fit.batch_size: 24 -> 8" in trainkit(*begun, "optimizer.lr=0.1,0.2", "fit.batch_size=8", code=2).err
    write_project(64)
    assert "data.train: 45 samples" in trainkit(*begun, "optimizer.lr=0.1,0.2", code=2).err
    assert "Name one run in it" in trainkit("evaluate", "runs/recipe-sweep", code=2).err


@pytest.mark.slow
def test_the_best_recipe_follows_data_that_has_moved(trainkit):
    sweep = "sweep", "recipe.yaml", "optimizer.lr=0.1,0.01", "fit.epochs=1", "--out", "tried", "--resume"
    trainkit(*sweep)
    before = Path("tried/best.yaml").read_text()
    Path("rows.csv").rename("moved.csv")
    trainkit(*sweep, "data.train=moved.csv")
    assert "rows.csv" in before and Path("tried/best.yaml").read_text() == before.replace("rows.csv", "moved.csv")


def test_whole_numbers_are_offered_only_where_they_help(trainkit):
    def refusal(space):
        return trainkit("sweep", "recipe.yaml", space, "--trials", 2, code=2).err

    assert "write log:int:4..16" in refusal("model.0.out_features=log:4..16")
    assert "whole numbers" not in refusal("model.2.p=0..7")


def test_a_missing_optuna_is_named(trainkit, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "python -m pip install optuna" in trainkit(*SWEEP, "--trials", 2, code=2).err


@pytest.mark.slow
def test_a_killed_sweep_ends_with_the_unbroken_bytes(trainkit):
    trainkit(*SWEEP, "--trials", 8, "--out", "unbroken")
    kill_again_and_again([*SWEEP, "--trials", 8, "--out", "killed"], [9, 101, 173])
    trainkit(*SWEEP, "--out", "killed", "--resume")
    assert contents("killed") == contents("unbroken")


# Each process waits in its first trial until another has one too, so they overlap however loaded the machine is.
MEETING = """
import os, time
from pathlib import Path

class Meet:
    def on_fit_start(self, trainer, logs):
        with open(f"worker-{os.getpid()}", "a") as file:
            print(Path(trainer.out).name, file=file)
        while len(list(Path().glob("worker-*"))) < 2:
            time.sleep(0.05)
"""
GRID = "sweep", "recipe.yaml", "optimizer.lr=0.01,0.03,0.1", "seed=1,2", "callbacks=[meeting.py:Meet]", "fit.epochs=2"


def trials_begun():
    return sorted(name for path in Path().glob("worker-*") for name in path.read_text().split())


@pytest.mark.slow
@pytest.mark.parametrize("commands", [[[], []], [["--jobs", 2, "--threads", 2]]], ids=["two commands", "two jobs"])
def test_two_processes_share_a_sweep_with_no_trial_lost_or_done_twice(trainkit, commands):
    Path("meeting.py").write_text(MEETING)
    for process in [start_trainkit(*GRID, "--out", "shared", *options) for options in commands]:
        _, errors = process.communicate(timeout=300)
        assert process.returncode == 0, errors
    assert len(list(Path().glob("worker-*"))) == 2
    assert trials_begun() == [f"trial-00{number}" for number in range(1, 7)]
    trainkit(*GRID, "--out", "alone")
    assert contents("shared") == contents("alone")


@pytest.mark.slow
def test_a_process_takes_over_the_trial_of_one_that_dies(trainkit):
    Path("meeting.py").write_text(MEETING.replace("< 2", '< 2 or os.getenv("HANGS")'))
    hanging = start_trainkit(*GRID, "--out", "shared", HANGS="1")
    try:
        while not trials_begun():
            assert hanging.poll() is None, hanging.stderr.read()
            time.sleep(0.05)
        other = start_trainkit(*GRID, "--out", "shared")
        assert any("waits, to take over" in line for line in other.stderr)
    finally:
        hanging.kill()
        hanging.communicate()
    other.communicate(timeout=300)
    assert [row["state"] for row in rows_of("shared/trials.csv")] == ["complete"] * 6
    assert trials_begun() == ["trial-001", *(f"trial-00{number}" for number in range(1, 7))]
