import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import ROOT, write_tiny_project
from tests.training.support import At, fit, kept, make_trainer
from trainkit.callbacks import TensorBoard
from trainkit.errors import InputError


def points(run):
    """Without the reader's own purging, which would hide doubled points."""
    reader = EventAccumulator(str(Path(run, "tensorboard")), purge_orphaned_data=False).Reload()
    return {tag: [(point.step, point.value) for point in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]}


class AddsScore:
    def on_epoch_end(self, trainer, logs):
        logs["own"] = trainer.epoch / 2


def logging(out, *more, every_steps=3):
    callbacks = [TensorBoard(every_steps=1), AddsScore(), *more]
    return make_trainer(out, callbacks=callbacks, checkpoint={"every_steps": every_steps})


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return fit(logging(tmp_path_factory.mktemp("whole")))


def test_tensorboard_reads_every_score(whole, tmp_path):
    found = points(whole.out)
    assert [step for step, _ in found["step/loss"]] == list(range(1, 16))
    for name in "loss", "accuracy", "val_loss", "val_accuracy", "lr", "own":
        assert found[f"epoch/{name}"] == list(enumerate(map(pytest.approx, whole.history[name]), 1))
    assert kept(fit(make_trainer(tmp_path, callbacks=[AddsScore()], checkpoint={"every_steps": 3})).out) == kept(
        whole.out
    )


def crash(trainer):
    raise ZeroDivisionError


class CrashesBeforeSaving:
    def on_epoch_end(self, trainer):
        crash(trainer)


@pytest.mark.parametrize("fault", [At(2, crash), At(8, crash), CrashesBeforeSaving()])
def test_a_resume_doubles_and_loses_nothing(whole, tmp_path, fault):
    with pytest.raises(ZeroDivisionError):
        fit(logging(tmp_path, fault))
    fit(logging(tmp_path), resume=True, stop_after=10)
    for _ in range(2):
        fit(logging(tmp_path), resume=True)
        assert points(tmp_path) == points(whole.out)


@pytest.mark.slow
def test_a_kill_that_tears_the_log(whole, tmp_path):
    script = (
        "import os, sys; from tests.training.test_tensorboard import *; "
        "fit(logging(sys.argv[1], At(8, lambda trainer: os.kill(os.getpid(), 9))))"
    )
    assert (
        abs(subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT).returncode) == 9
    )  # positive on Windows
    assert len(points(tmp_path)["step/loss"]) == 8
    (log,) = (tmp_path / "tensorboard").iterdir()
    log.write_bytes(log.read_bytes()[:-7])
    assert points(fit(logging(tmp_path), resume=True).out) == points(whole.out)


def test_a_running_tensorboard_follows_a_resume(whole, tmp_path):
    with pytest.raises(ZeroDivisionError):
        fit(logging(tmp_path, At(8, crash)))
    server = plugin_event_accumulator.EventAccumulator(str(tmp_path / "tensorboard"), {"tensors": 0}).Reload()
    assert len(server.Tensors("step/loss")) == 8
    fit(logging(tmp_path), resume=True)
    server.Reload()
    for tag, expected in points(whole.out).items():
        assert [(point.step, point.tensor_proto.float_val[0]) for point in server.Tensors(tag)] == expected


@pytest.mark.parametrize("is_absolute", [True, False])
def test_only_its_own_run_follows_a_stored_log_dir_outside(trainkit, tmp_path, is_absolute):
    def steps(run):
        return [step for step, _ in points(run)["step/loss"]]

    write_tiny_project(tmp_path)
    log_dir = tmp_path / "logs/tensorboard" if is_absolute else "../logs/tensorboard"
    callbacks = f"callbacks=[{{type: TensorBoard, log_dir: '{log_dir}', every_steps: 1}}]"
    trainkit("fit", "recipe.yaml", callbacks, "--out", "run", "--stop-after", 1)
    shutil.copytree("run", "copy")
    trainkit("resume", "run", "--stop-after", 3)
    assert "is not this run's" in trainkit("resume", "copy", "--stop-after", 2).err
    trainkit("resume", "run/checkpoints/last.safetensors", "--out", "other", "--stop-after", 4)
    assert [steps("logs"), steps("copy"), steps("other")] == [[1, 2, 3], [2], [4]]
    trainkit("resume", "other", f"callbacks.0.log_dir={tmp_path / 'named/tensorboard'}", "--stop-after", 5)
    assert steps("named") == [5]


def test_only_rank_0_writes(tmp_path):
    trainer = type("OtherRank", (), {"rank": 1, "out": tmp_path, "step": 10, "state": make_trainer().state})
    callback = TensorBoard()
    callback.on_fit_start(trainer)
    callback.on_step_end(trainer, {"loss": 1.0})
    assert not list(tmp_path.iterdir())


def test_a_missing_package_is_named_before_the_first_step(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX.proto.event_pb2", None)
    trainer = logging(tmp_path)
    with pytest.raises(InputError, match="pip install tensorboardX"):
        fit(trainer)
    assert trainer.step == 0


def test_a_recipe_may_add_it_on_resume(trainkit):
    Path("r.yaml").write_text(
        "model: {layers: [Flatten, {type: Linear, out_features: 10}]}\n"
        "data: {train: 'fashion-mnist-mini:test'}\nfit: {epochs: 2, batch_size: 100}\n"
    )
    trainkit("fit", "r.yaml", "--out", "run", "--stop-after", 15)
    command = [sys.executable, "-m", "trainkit", "resume", "run", "callbacks=[TensorBoard]"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)  # where nothing has imported it
    found = points("run")
    assert [[step for step, _ in found[tag]] for tag in ("epoch/loss", "step/loss")] == [[1, 2], [20]]
