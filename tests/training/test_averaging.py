import numpy as np
import pytest

import trainkit as tk
from tests.support import write_tiny_project
from tests.training.support import VAL, At, fit, kept, make_trainer, small_model, weights
from trainkit.callbacks import EMA, EarlyStopping
from trainkit.errors import InputError

OVERFLOWING = {"policy": "mixed_float16", "loss_scale": {"initial_scale": 2.0**19}}


def values_of(model):
    return {name: tensor.numpy().astype(np.float64) for name, tensor in model.state_dict().items()}


class Record:
    def on_fit_start(self, trainer):
        self.states = [values_of(trainer.model)]

    def on_step_end(self, trainer, logs):
        self.states += [] if logs["skipped"] else [values_of(trainer.model)]


@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-5), (OVERFLOWING, 1e-5), ("bfloat16", 2**-8)])
@pytest.mark.parametrize("warmup", [True, False])
def test_the_model_ends_as_the_average_of_a_plain_runs_updates(precision, error, warmup):
    plain = fit(make_trainer(precision=precision, callbacks=[record := Record()]))
    averaged = fit(make_trainer(precision=precision, callbacks=[EMA(0.6, warmup)]))
    assert averaged.history["loss"] == plain.history["loss"]
    assert (len(record.states) < 16) == (precision is OVERFLOWING)
    for name, found in values_of(averaged.model).items():
        expected, *later = (state[name] for state in record.states)
        for count, value in enumerate(later, start=1):
            decay = 0 if "batches" in name else min(0.6, (1 + count) / (10 + count)) if warmup else 0.6
            expected = decay * expected + (1 - decay) * value
        np.testing.assert_allclose(found, expected, rtol=error, atol=1e-6, err_msg=name)


def test_validation_and_checkpoints_hold_the_average(tmp_path):
    trainer = fit(make_trainer(tmp_path, callbacks=[EMA(0.9, warmup=False)]))
    losses = trainer.history["val_loss"]
    assert losses != fit(make_trainer()).history["val_loss"]
    assert trainer.evaluate(VAL)["loss"] == losses[-1]
    assert make_trainer(model=tk.load(tmp_path)).evaluate(VAL, 16)["loss"] == min(losses)
    assert weights(tk.load(tmp_path / "checkpoints/last.safetensors")) == weights(trainer.model)


@pytest.mark.parametrize("precision", ["float32", OVERFLOWING, "bfloat16"], ids=str)
def test_stops_and_saves_anywhere_change_no_byte(tmp_path, precision):
    def trainer(out=None, **options):
        callbacks = [EMA(0.8), EarlyStopping(restore_best_weights=True)]
        return make_trainer(out, precision=precision, callbacks=callbacks, **options)

    whole, in_memory = fit(trainer(tmp_path / "whole")), trainer()
    for stop in 1, 3, 5, 8, None:
        fit(trainer(tmp_path / "parts", checkpoint={"every_steps": 2}), resume=True, stop_after=stop)
        fit(in_memory, resume=True, stop_after=stop)
    assert kept(tmp_path / "parts") == kept(tmp_path / "whole")
    assert weights(in_memory.model) == weights(whole.model)


def test_a_frozen_weight_keeps_its_bits():
    model = small_model()
    before = model[0].weight.requires_grad_(False).clone()
    fit(make_trainer(model=model, callbacks=[EMA(0.77)]))
    assert tk.equal(model[0].weight, before)


def test_a_recipe_takes_one_average_and_may_add_it_on_resume(trainkit, tmp_path):
    write_tiny_project(tmp_path)
    assert "give one EMA" in trainkit("fit", "recipe.yaml", "callbacks=[EMA, ema]", code=2).err
    trainkit("fit", "recipe.yaml", "--out", "run", "--stop-after", 7)
    assert "callbacks.0.type: none -> EMA" in trainkit("resume", "run", "callbacks=EMA").err
    with pytest.raises(InputError, match="decay"):
        EMA(1.0)
    assert (
        "callbacks.0.patience"
        in trainkit("fit", "recipe.yaml", "callbacks={type: EarlyStopping, patience: x}", code=2).err
    )


def test_early_stopping_restores_the_best_weights_across_a_resume(tmp_path):
    def trainer():
        spoil = At(12, lambda trainer: trainer.model[-1].weight.data.mul_(-50))
        return make_trainer(tmp_path, callbacks=[spoil, EarlyStopping(patience=1, restore_best_weights=True)])

    fit(trainer(), epochs=9, stop_after=11)
    stopped = fit(trainer(), epochs=9, resume=True)
    assert stopped.epoch == 3
    assert weights(stopped.model) == weights(tk.load(tmp_path))
    assert stopped.evaluate(VAL)["loss"] == min(stopped.history["val_loss"]) < stopped.history["val_loss"][-1]
