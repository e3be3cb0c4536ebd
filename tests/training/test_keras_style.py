"""Parts by name, fit(x, y), class and sample weights, and what Keras spells otherwise."""

from pathlib import Path

import filelock
import numpy as np
import pytest

import trainkit as tk
from tests.support import write_tiny_project
from tests.training.support import TRAIN, VAL, At, checkpoint_names, kept, small_model, weights
from trainkit import nn, optim

X, Y = TRAIN


def named(**options):
    return tk.Trainer(small_model(), "CrossEntropyLoss", "adam", verbose=False, **options)


def test_names_build_what_objects_would():
    model = small_model()
    groups = [{"params": list(model[:5].parameters())}, {"params": list(model[5].parameters()), "lr": 0.1}]
    optimizer = optim.SGD(groups, lr=0.02, momentum=0.9)
    schedule = tk.Schedule(optim.StepLR(optimizer, 1, 0.5), warmup_steps=2)
    loss = nn.CrossEntropyLoss(label_smoothing=0.1)
    objects = tk.Trainer(model, loss, optimizer, schedule=schedule, callbacks=[tk.callbacks.EMA(0.9)])
    names = tk.Trainer(
        small_model(),
        {"type": "crossentropyloss", "label_smoothing": 0.1},
        {"type": "SGD", "lr": 0.02, "momentum": 0.9, "groups": [{"match": "5", "lr": 0.1}]},
        schedule={"type": "StepLR", "step_size": 1, "gamma": 0.5, "warmup_steps": 2},
        callbacks=[{"type": "EMA", "decay": 0.9}],
    )
    assert names.fit(X, Y, epochs=2) == objects.fit((X, Y), epochs=2)
    assert weights(names.model) == weights(objects.model)


@pytest.mark.parametrize("y", [Y, Y.tolist(), tk.tensor(Y), np.array(["a", "b", "c"])[Y]], ids=type)
def test_the_second_argument_may_be_the_targets(y):
    assert named().fit(X, y) == named().fit((X, Y))
    trainer = named()
    assert trainer.fit(X, y, val=0.2) == named().fit((X, Y), 0.2)
    assert trainer.evaluate(X, y) == trainer.evaluate(X, y, batch_size=32) == trainer.evaluate((X, Y), 32)


def test_otherwise_it_is_validation_data(capsys):
    def autoencoder():
        tk.manual_seed(0)
        return tk.Trainer(nn.Conv2d(1, 1, 1), "MSELoss", "sgd", verbose=False)

    assert named().fit(TRAIN, VAL) == named().fit(TRAIN, val=VAL)
    assert autoencoder().fit(X, VAL[0]) == autoencoder().fit(X, val=VAL[0]) and not capsys.readouterr().err
    assert autoencoder().fit(X, X[::-1]) == autoencoder().fit(X, val=X[::-1])
    assert capsys.readouterr().err.count("taken for validation data") == 1
    assert autoencoder().fit(X, X / 9, val=None) == autoencoder().fit((X, X / 9))


def test_x_and_y_may_be_plain_lists():
    def fitted(x, y):
        tk.manual_seed(0)
        return tk.Trainer(nn.Linear(2, 1), "MSELoss", "sgd", verbose=False).fit(x, y)

    x, y = [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0]], [[0.0], [1.0], [1.0]]
    assert fitted(x, y) == fitted(x, [0.0, 1.0, 1.0]) == fitted(np.array(x), np.array(y))


class TwoInTwoOut(nn.Module):
    def __init__(self):
        super().__init__()
        self.kind, self.size = nn.Linear(2, 3), nn.Linear(4, 1)

    def forward(self, narrow, wide):
        return self.kind(narrow), self.size(wide)


@pytest.mark.parametrize("several", [list, tuple])
def test_several_inputs_and_targets_may_be_listed(several):
    def trainer():
        tk.manual_seed(0)
        return tk.Trainer(TwoInTwoOut(), ("CrossEntropyLoss", "MSELoss"), "adam", verbose=False)

    flat = X.reshape(70, -1)
    x, y = (flat[:, :2], flat[:, 2:6]), (Y, flat[:, 6:7])
    wanted = trainer().fit((x, y), val=(x, y))
    assert trainer().fit(several(x), several(y), val=(several(x), several(y))) == wanted
    assert trainer().fit((x, y), (x, y)) == wanted
    assert trainer().fit(several(x), several(y))["loss"] == wanted["loss"]
    assert trainer().evaluate(several(x), several(y)) == trainer().evaluate((x, y))
    assert np.array_equal(trainer().predict(several(x))[1], trainer().predict(x)[1])


def test_sample_weight_is_a_third_column():
    counts = np.arange(70) % 4
    trainer = named()
    assert trainer.fit(X, Y, val=0.2, sample_weight=counts) == named().fit((X, Y, counts * 1.0), val=0.2)
    assert trainer.evaluate(X, Y, sample_weight=counts) == trainer.evaluate((X, Y, counts * 1.0))
    assert named().fit(list(zip(X, Y, strict=True)), sample_weight=counts) == named().fit((X, Y, counts * 1.0))


@pytest.mark.parametrize(
    ("given", "by_class"), [({"c": 4, 0: 0.5}, [0.5, 1, 4]), ("balanced", [70 / 120, 70 / 60, 70 / 30])]
)
def test_class_weight_counts_in_training_alone(given, by_class):
    labels = np.repeat([0, 1, 2], [40, 20, 10])
    history = named().fit(X, np.array(["a", "b", "c"])[labels], val=VAL, class_weight=given, micro_batch_size=9)
    assert history == named().fit((X, labels, np.array(by_class)[labels]), val=VAL, micro_batch_size=9)


def test_class_weight_takes_data_sets_and_one_hot_rows_and_is_compared_on_resume(tmp_path):
    wanted = named().fit(X[:50], Y[:50] // 2, class_weight="balanced")["loss"]
    assert named().fit(list(zip(X[:50], Y[:50] // 2, strict=True)), class_weight="balanced")["loss"] == wanted
    assert named().fit(X[:50], np.eye(3)[Y[:50] // 2], class_weight="balanced")["loss"] == pytest.approx(wanted)
    named(out=tmp_path).fit(X, Y, class_weight={0: 2}, stop_after=1)
    with pytest.raises(tk.InputError, match="class_weight"):
        named(out=tmp_path).fit(X, Y, resume=True)


@pytest.mark.parametrize("key", [1.0, np.float32(1), True, np.True_], ids=repr)
def test_a_class_may_be_named_in_the_labels_own_type(key):
    assert named().fit(X, Y, class_weight={key: 3}) == named().fit(X, Y, class_weight={1: 3})


def test_callbacks_of_one_call():
    trainer = named()
    trainer.fit(X, Y, epochs=5, callbacks=[At(2, tk.Trainer.stop), "EMA"])
    assert (trainer.step, trainer.callbacks) == (2, [])
    assert len(trainer.fit(X, Y, epochs=2)["loss"]) == 2


def test_a_lone_callback_needs_no_list():
    assert named().fit(X, Y, epochs=5, callbacks=At(2, tk.Trainer.stop))["step"] == [2]


def test_overwrite_replaces_the_run_and_nothing_else(tmp_path):
    named(out=tmp_path / "fresh").fit(X, Y)
    named(out=tmp_path / "run", seed=5).fit(X, Y, epochs=4)
    (tmp_path / "run" / "checkpoints" / "notes.txt").write_text("mine")
    before = kept(tmp_path / "run")
    with pytest.raises(tk.InputError, match="has the label 3"):
        named(out=tmp_path / "run").fit(X, Y + 1, overwrite=True)
    with filelock.FileLock(tmp_path / "run" / ".lock"), pytest.raises(tk.InputError, match="in use"):
        named(out=tmp_path / "run").fit(X, Y, overwrite=True)
    assert kept(tmp_path / "run") == before
    named(out=tmp_path / "run").fit(X, Y, overwrite=True)
    assert kept(tmp_path / "run") == kept(tmp_path / "fresh")
    assert checkpoint_names(tmp_path / "run") == ["best", "last", "notes.txt", "step-000003"]


def test_the_flag_overwrite(trainkit, tmp_path):
    fit = "fit", write_tiny_project(tmp_path), "--out", "run"
    trainkit(*fit)
    trainkit(*fit, "fit.epochs=1", "--overwrite")
    assert (
        len(Path("run/metrics.csv").read_text().splitlines())
        == len(Path("run/timing.csv").read_text().splitlines())
        == 2
    )
    assert "either resumed or overwritten" in trainkit(*fit, "--overwrite", "--resume", code=2).err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: small_model().compile(optimizer="adam"), r"write trainer = tk.Trainer\(model"),
        (lambda: small_model().fit(X, Y), r"trainer.fit\(x, y"),
        (lambda: named().fit(X, Y, validation_split=0.1), "write val="),
        (lambda: named().fit(X, Y, validation_data=VAL), "write val="),
        (lambda: optim.Adam(small_model().parameters(), learning_rate=0.1), "write lr="),
        (lambda: tk.Trainer(small_model(), "MSELoss", {"type": "adam", "learning_rate": 0.1}), "Write 'lr'"),
        (lambda: tk.Trainer(small_model(), "sparse_categorical_crossentropy"), "Did you mean 'CrossEntropyLoss'"),
        (lambda: tk.Trainer(small_model(), "binary_crossentropy"), "Did you mean 'BCEWithLogitsLoss'"),
        (lambda: named(metrics=["sparse_categorical_accuracy"]), "Did you mean 'accuracy'"),
        (lambda: tk.Trainer(small_model(), "MSELoss", "adamm"), "Did you mean 'Adam"),
        (lambda: named().fit(x=X, y=Y), r"by position, as in fit\(x, y\)"),
        (lambda: named().evaluate(X, y=Y), "evaluate has no argument y"),
        (lambda: named().predict(X, verbose=0), r"write tk.Trainer\(..., verbose=False\)"),
        (lambda: named().fit(X, Y, steps_per_epoch=2), "num_samples="),
        (lambda: named().fit(X, Y).history, r"write history\['loss'\]"),
        (lambda: named(callbacks=["ReduceLROnPlateau"]), "schedule="),
        (lambda: named(callbacks=[{"type": "ModelCheckpoint"}]), "out="),
        (lambda: named(schedule="StepLR"), "StepLR needs step_size"),
        (lambda: named(callbacks=["EarlyStop"]), "Did you mean 'EarlyStopping'"),
        (lambda: named().fit(X, Y[:-1]), "x has 70 samples and y has 69"),
        (lambda: named().fit(X, Y, sample_weight=[1, 2]), "each of the 70 samples"),
        (lambda: named().fit(X, Y, sample_weight=-np.ones(70)), "negative"),
        (lambda: named().fit((X, Y, Y * 1.0), sample_weight=Y), "third column already"),
        (lambda: named().fit(X, Y, class_weight={3: 1}), "labels go from 0 to 2"),
        (lambda: named().fit(X, Y, sample_weight=np.zeros(70)), "every sample the weight 0"),
        (lambda: named().fit(X, Y, class_weight=dict.fromkeys(range(3), 0)), "every class the weight 0"),
        (lambda: named().fit(X, Y, class_weight={0.5: 1}), "labels go from 0 to 2"),
        (lambda: named().fit(X, Y, class_weight="auto"), "'balanced', or a dict"),
        (lambda: named().fit(X, Y / 4, class_weight="balanced"), "one class for each sample"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(tk.InputError, match=message):
        call()


def test_a_model_still_lacks_what_it_lacks():
    assert not hasattr(small_model(), "fit")
    with pytest.raises(AttributeError, match="'Sequential' object has no attribute 'wieght'"):
        _ = small_model().wieght
