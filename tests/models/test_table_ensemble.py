"""`TableEnsemble`, and the way from `init` on a table to predictions and to a graph that takes its raw columns."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import trainkit as tk
from trainkit import nn
from trainkit.cli import main
from trainkit.errors import ArgumentError, InputError
from trainkit.models import TableEnsemble

SMALL = {"members": 2, "width": 8, "depth": 1}
TARGETS = {"quantity": ["price"], "class": ["grade"], "quantities": ["price", "cost"], "labels": ["big", "late"]}


def orders(rows=200):
    draw = np.random.default_rng(0)
    when = pd.Timestamp("1965-01-01") + pd.to_timedelta(draw.integers(0, 4 * 10**7, rows), "min")
    size, shop = draw.lognormal(size=rows).round(2), draw.integers(0, 60, rows)
    return pd.DataFrame(
        {
            "output": np.where(np.arange(rows) % 17, size, np.nan),
            "when": np.where(np.arange(rows) % 19, when.strftime("%d.%m.%Y %H:%M"), None),
            "shop": [f"McShop {number}" for number in shop],
            "unit": draw.choice(np.array(["m²", "Öre", "St.", None]), rows),
            "fixed": 2.5,
            "price": 1000 + 100.5 * (shop % 2) + 100 * (when.day_of_week > 4),
            "cost": size / 1000,
            "grade": np.array(["a", "b", "c"])[shop % 3],
            "big": size > 1,
            "late": np.where(when.hour > 12, "yes", "no"),
        }
    )


def start(folder, targets, *options):
    """Write the orders with these targets alone, and return the command that fits the recipe that `init` gives."""
    frame = orders()
    frame[[*frame.columns[:5], *targets]].to_csv(folder / "orders.csv", index=False)
    named = [word for target in targets for word in ("--target", target)]
    assert main(["init", str(folder / "orders.csv"), "-o", str(folder / "recipe.yaml"), *named, *options]) == 0
    small = [] if options else [f"model.{name}={value}" for name, value in SMALL.items()]
    return ["fit", str(folder / "recipe.yaml"), "fit.epochs=2", *small]


def raw_outputs(path, frame):
    session = onnxruntime.InferenceSession(path)
    feeds = {
        item.name: frame[item.name].to_numpy(float)
        if item.type == "tensor(double)"
        else frame[item.name].fillna("").to_numpy(object)
        for item in session.get_inputs()
    }
    return session.run(None, feeds)[0]


@pytest.mark.parametrize(
    ("kind", "options"), [*((kind, ()) for kind in TARGETS), ("quantity", ("--features", "plain"))]
)
def test_from_init_to_a_graph_of_raw_columns(kind, options, tmp_path, capsys):
    run, graph = str(tmp_path / "run"), str(tmp_path / "model.onnx")
    assert main([*start(tmp_path, TARGETS[kind], *options), "--out", run]) == 0
    assert main(["evaluate", run]) == 0
    assert main(["export", run, "-o", graph, "--raw-columns"]) == 0
    new = orders()
    if options:
        assert "signs such as ²" in capsys.readouterr().err
        new = new.replace("m²", "M2")
    new.loc[1, ["shop", "unit", "when", "output"]] = "unknown", "ÖRE", "2024-02-29T23:59:58.5+01:00", -1e3
    expected = tk.predict(run, new).outputs
    assert expected.shape == (200, 3 if kind == "class" else len(TARGETS[kind]))
    np.testing.assert_allclose(raw_outputs(graph, new), expected, rtol=1e-5, atol=1e-6)
    if kind == "quantities":
        np.testing.assert_allclose(expected.mean(0), new[["price", "cost"]].mean(), rtol=0.5)
        capsys.readouterr()
        assert main(["predict", run, str(tmp_path / "orders.csv")]) == 0
        header, first, *_ = capsys.readouterr().out.splitlines()
        assert header == "input,price,cost"
        np.testing.assert_allclose(list(map(float, first.split(",")[-2:])), expected[0])
        wrong = new.head(5).assign(when=["5 May 2024", "2023-02-29", "01.13.2024", "2024-01-00", "NA"])
        assert np.isnan(raw_outputs(graph, wrong)).all(1).tolist() == [True, True, True, True, False]


def test_raw_columns_need_a_table(tmp_path):
    with pytest.raises(InputError, match="trained on a table"):
        tk.export.to_onnx(nn.Linear(2, 1), tmp_path / "model.onnx", (2,), raw_columns=True)


def test_a_resumed_run_has_the_same_bits(tmp_path):
    fit = start(tmp_path, ["grade"])
    assert main([*fit, "--out", str(tmp_path / "whole")]) == 0
    main([*fit, "--out", str(tmp_path / "paused"), "--stop-after", "1"])
    assert main(["resume", str(tmp_path / "paused")]) == 0
    (tmp_path / "orders.csv").unlink()
    whole, paused = (tk.predict(tmp_path / name, orders()).outputs for name in ("whole", "paused"))
    assert np.array_equal(whole, paused)


def test_it_learns_from_weekdays_and_embedded_categories():
    table = tk.data.read_table(orders(600)[["when", "shop", "price"]].dropna(), features="rich")
    model = TableEnsemble.for_table(table, **SMALL)
    assert model.category_counts == (60,)
    trainer = tk.Trainer(model, "MSELoss", {"type": "Adam", "lr": 0.02}, metrics=["r2"], verbose=False)
    assert trainer.fit(table, val=0.2, epochs=10, batch_size=64)["val_r2"][-1] > 0.9


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_each_member_has_its_own_loss_and_validation_that_of_their_mean(reduction):
    model, x, y = TableEnsemble(3, 1, dropout=0, hold_out=False, **SMALL), tk.randn(6, 3), tk.randn(6, 1)
    weights = np.float32([1, 2, 0, 1, 3, 1])
    outputs = model(x, each_member=True).detach()
    trainer = tk.Trainer(model, nn.MSELoss(reduction=reduction), {"type": "SGD", "lr": 0}, verbose=False)
    history = trainer.fit((x, y, weights), val=(x, y, weights))
    for name, errors in ("loss", ((outputs - y) ** 2).mean(0)), ("val_loss", (outputs.mean(0) - y) ** 2):
        total = float(errors.numpy()[:, 0] @ weights)
        assert history[name][0] == pytest.approx(total / weights.sum(), rel=1e-5)


@pytest.mark.parametrize(("micro_batch_size", "members", "judges"), [(12, 3, 1), (5, 12, 2)])
def test_each_member_is_scored_on_the_rows_that_it_does_not_learn_from(micro_batch_size, members, judges):
    model, x, y = TableEnsemble(3, 1, dropout=0, **SMALL | {"members": members}), tk.randn(12, 3), tk.randn(12, 1)
    is_held = (model.judges_and_learners(np.arange(12))[0] == np.arange(members)[:, None, None]).any(1)
    assert is_held.sum(0).tolist() == [judges] * 12
    assert np.ptp(is_held.sum(1)) <= 2
    errors = (model(x, each_member=True) - y).detach().numpy()[..., 0]
    trainer = tk.Trainer(model, nn.MSELoss(), {"type": "SGD", "lr": 1}, verbose=False)
    history = trainer.fit((x, y), val=(x, y), batch_size=12, micro_batch_size=micro_batch_size)
    assert history["held_out_loss"][0] == pytest.approx(np.square((errors * is_held).sum(0) / judges).mean(), rel=1e-5)
    assert history["loss"][0] == pytest.approx(np.square(errors[~is_held]).mean(), rel=1e-5)
    assert "val_held_out_loss" not in history
    gradients = 2 * (errors * ~is_held).sum(1) / (12 * (members - judges))
    np.testing.assert_allclose(model.biases[-1].detach().numpy().ravel(), -gradients, atol=1e-6)


@pytest.mark.parametrize(("task", "outputs"), [("classification", 3), ("classification", 1), ("multilabel", 3)])
def test_probabilities_are_averaged(task, outputs):
    model, scores = TableEnsemble(2, outputs, task=task, **SMALL), tk.randn(2, 5, outputs) * 4
    activation = nn.Softmax(-1) if (task, outputs) == ("classification", 3) else nn.Sigmoid()
    np.testing.assert_allclose(activation(model.combine(scores)).numpy(), activation(scores).mean(0).numpy(), atol=1e-6)


@pytest.mark.parametrize(
    "places", [{"ranks": [4]}, {"category_starts": [0]}, {"category_starts": [0, 1], "category_counts": [2, 2]}]
)
def test_places_outside_the_input_are_refused(places):
    with pytest.raises(ArgumentError):
        TableEnsemble(4, 1, **places)
