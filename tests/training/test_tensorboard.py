import os
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import ROOT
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
    assert subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT).returncode == -9
    assert len(points(tmp_path)["step/loss"]) == 8
    (log,) = (tmp_path / "tensorboard").iterdir()
    log.write_bytes(log.read_bytes()[:-7])
    assert points(fit(logging(tmp_path), resume=True).out) == points(whole.out)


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
