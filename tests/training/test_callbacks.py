import pytest

import trainkit as tk
from tests.training.support import At, fit, make_trainer


class Scores:
    """Adds a score, one for each epoch."""

    def __init__(self, *values):
        self.values = values

    def on_epoch_end(self, trainer, logs):
        logs["score"] = self.values[trainer.epoch - 1]


def test_events_come_in_order_with_their_logs():
    events = []

    class Recorder:
        def on_fit_start(self):
            events.append("start")

        def on_step_end(self, trainer, logs):
            events.append(logs["step"])
            assert logs["lr"] == 0.02 and logs["loss"] > 0

        def on_epoch_end(self, trainer):
            events.append(f"epoch {trainer.epoch}")

        def on_fit_end(self, *arguments):
            events.append(f"end {arguments[1]['step']}")

    fit(make_trainer(callbacks=[Recorder()]), epochs=2, batch_size=35)
    assert events == ["start", 1, 2, "epoch 1", 3, 4, "epoch 2", "end 4"]


def test_a_callback_adds_a_column(tmp_path):
    trainer = fit(make_trainer(tmp_path, callbacks=[Scores(3, tk.tensor(1.0), 2)], checkpoint={"monitor": "score"}))
    assert trainer.history["score"] == [3, 1, 2] and trainer.state.best["epoch"] == 2
    assert (tmp_path / "metrics.csv").read_text().splitlines()[0].endswith(",lr,score")


@pytest.mark.parametrize(
    ("options", "epochs"), [({"patience": 2}, 6), ({"patience": 2, "min_delta": 0.5}, 4), ({"mode": "max"}, 4)]
)
def test_early_stopping(options, epochs):
    callbacks = [Scores(5, 4, 4, 3.9, 4, 4, 4, 4), tk.callbacks.EarlyStopping("score", **options)]
    assert fit(make_trainer(callbacks=callbacks), epochs=8, batch_size=70).epoch == epochs


def test_stopping_in_mid_epoch_finishes_the_run(tmp_path):
    assert fit(make_trainer(tmp_path, callbacks=[At(7, tk.Trainer.stop)])).history["step"] == [5, 7]
    assert fit(make_trainer(tmp_path), resume=True).step == 7


def test_a_misspelt_event_is_refused():
    class Keras:
        def on_epoch_ends(self):
            raise AssertionError

    with pytest.raises(tk.InputError, match="would never be called. Did you mean 'on_epoch_end'"):
        make_trainer(callbacks=[Keras()])


class Holder:
    def __init__(self, value):
        self.value = value

    def on_fit_start(self):
        self.state = {"held": self.value}

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = {"held": state["other"]}


def test_faults_in_a_callbacks_state_name_the_callback(tmp_path):
    trainer = make_trainer(tmp_path, callbacks=[Holder(object())])
    with pytest.raises(tk.InputError, match="cannot store .*Holder.0.held"):
        fit(trainer)
    assert trainer.step == 0
    fit(make_trainer(tmp_path, callbacks=[Holder(1)]), stop_after=1)
    with pytest.raises(tk.InputError, match="Holder.load_state_dict failed.*KeyError"):
        fit(make_trainer(tmp_path, callbacks=[Holder(1)]), resume=True)
