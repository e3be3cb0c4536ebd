import pytest

import trainkit as tk
from tests.tasks.whole_data import X, Y
from trainkit import nn, optim
from trainkit.tasks.metrics import default_mode


def rising(name, **attributes):
    """A metric object whose score goes up each time it is computed."""
    values = iter(range(100))
    methods = {"update": lambda *_: None, "reset": lambda _: None, "compute": lambda _: next(values)}
    return type("Rising", (), {"name": name, **methods, **attributes})()


def fit(metric, monitor, out=None, plateau=None, mode=None, by_output=False):
    class Kind(nn.Linear):
        def forward(self, x):
            return {"kind": super().forward(x)}

    model, loss, y, metrics = nn.Linear(5, 3), nn.CrossEntropyLoss(), Y, [metric]
    if by_output:
        model, loss, y, metrics = Kind(5, 3), {"kind": loss}, {"kind": y}, {"kind": metrics}
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    trainer = tk.Trainer(
        model,
        loss,
        optimizer,
        metrics=metrics,
        callbacks=[tk.callbacks.EarlyStopping(monitor, patience=1, mode=mode)],
        schedule=plateau and tk.Schedule(optim.ReduceLROnPlateau(optimizer, plateau), monitor=monitor),
        checkpoint=out and {"monitor": monitor, "mode": mode},
        out=out,
        verbose=False,
    )
    trainer.fit((X, y), (X, y), epochs=3)
    return trainer


@pytest.mark.parametrize(
    ("metric", "monitor", "best"),
    [
        ("auc", "val_auc", 3),
        ("perplexity", "val_perplexity", 3),
        (rising("gain", higher_is_better=True), "val_gain", 3),
        (rising("inaccuracy", higher_is_better=False), "inaccuracy", 1),
    ],
)
def test_watchers_follow_the_metric(metric, monitor, best, tmp_path, capsys):
    trainer = fit(metric, monitor, tmp_path)
    assert trainer.state.best["epoch"] == best and trainer.epoch == min(best + 1, 3)
    assert "nothing says" not in capsys.readouterr().err


def test_the_score_of_one_output():
    assert fit("auc", "val_kind_auc", by_output=True, plateau="max").epoch == 3


@pytest.mark.parametrize(("name", "stated", "epochs"), [("dice", None, 3), ("iou", None, 3), ("dice", False, 2)])
def test_a_function_named_for_an_overlap(name, stated, epochs):
    def function(output, target):
        return -nn.functional.cross_entropy(output, target)

    function.__name__ = name
    if stated is not None:
        function.higher_is_better = stated
    assert fit(function, f"val_{name}").epoch == epochs


@pytest.mark.parametrize(
    ("mode", "names"),
    [
        ("max", "dice_score dice_coef Dice DiceScore mean_iou mIoU MeanIoU jaccard F1Score my_auc PSNR ssim Accuracy"),
        ("max", "mAP50 dice1 ndcg10 hit_rate cosine_similarity matthews_corrcoef SNR"),
        ("min", "neg_dice one_minus_iou neg_log_likelihood"),
        ("min", "dice_loss DiceLoss iou_error hausdorff_distance mape indices_missed acceleration_mse gain"),
    ],
)
def test_the_words_of_a_name_give_its_direction(mode, names):
    assert [name for name in names.split() if default_mode(f"val_{name}") != mode] == []


@pytest.mark.parametrize(("name", "word", "epochs"), [("gain", "lower", 2), ("my_acc", "higher", 3)])
def test_a_guess_is_announced_once_by_each_watcher(name, word, epochs, tmp_path, capsys):
    assert fit(rising(name), f"val_{name}", tmp_path).epoch == epochs
    errors = capsys.readouterr().err
    for watcher in "EarlyStopping", "checkpoint.monitor":
        assert errors.count(f"{watcher} takes a {word} val_{name} to be better") == 1


def test_a_given_mode_wins_and_needs_no_notice(tmp_path, capsys):
    assert fit(rising("gain"), "val_gain", tmp_path, plateau="max", mode="max").epoch == 3
    assert fit("auc", "val_auc", mode="min").epoch == 2
    assert "nothing says" not in capsys.readouterr().err


def test_a_resume_in_the_other_direction_names_the_epoch_that_was_passed_over(tmp_path, capsys):
    def resume(mode):
        model, checkpoint = nn.Linear(5, 3), {"monitor": "loss", "mode": mode}
        trainer = tk.Trainer(model, "CrossEntropyLoss", "sgd", checkpoint=checkpoint, out=tmp_path, verbose=False)
        trainer.fit((X, Y), epochs=3, batch_size=len(X), resume=True)
        return capsys.readouterr().err

    assert "had a better" not in resume("max") + resume("max")
    assert "epoch 3 had a better loss than epoch 1" in resume("min")


def test_a_plateau_is_checked_against_the_metric(capsys):
    for metric, monitor in ("auc", "val_auc"), (rising("gain", higher_is_better=True), "gain"):
        with pytest.raises(tk.InputError, match=f"needs mode 'max' to watch {monitor}"):
            fit(metric, monitor, plateau="min")
    fit(rising("negative_loss"), "negative_loss", plateau="max")
    fit(rising("gain"), "gain", plateau="min")
    assert "ReduceLROnPlateau takes a lower gain to be better" in capsys.readouterr().err


def test_the_score_of_one_step_among_several(capsys):
    def step_for(name):
        def step(model, batch):
            output = model[name](batch[0])
            return {"loss": nn.functional.cross_entropy(output, batch[1]), "output": output, "target": batch[1]}

        return step

    model = nn.ModuleDict({"d": nn.Linear(5, 3), "g": nn.Linear(5, 3)})
    trainer = tk.Trainer(
        model,
        optimizer={name: optim.SGD(part.parameters(), lr=0.1) for name, part in model.items()},
        step={name: step_for(name) for name in model},
        metrics=["auc", rising("gain", higher_is_better=True)],
        callbacks=[tk.callbacks.EarlyStopping(name, patience=1) for name in ("val_d_auc", "g_gain")],
    )
    trainer.fit((X, Y), (X, Y), epochs=3)
    assert trainer.epoch == 3 and "nothing says" not in capsys.readouterr().err
