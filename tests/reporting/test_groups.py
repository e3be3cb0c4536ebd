"""Reports on several runs, a sweep and folds."""

import csv
import json
import statistics
from pathlib import Path

import pytest

from tests.release.command import output_of

from .support import PHOTO_MODEL, Report, fit, linear, write_photos, write_plants

DATA = "{train: plants.csv, val: 0.25, target: kind}"


@pytest.fixture(autouse=True)
def plants(in_an_empty_folder):
    write_plants("plants.csv", 120, "kind")


def rows_in(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_several_runs_are_ranked_and_the_best_is_examined():
    rates = {"slow": 1e-5, "fast": 0.1, "middling": 0.01}
    for name, rate in rates.items():
        fit(linear(3), DATA, f"optimizer.lr={rate}", "checkpoint.monitor=val_loss", out=name)
    report = Report(*rates)
    assert list(report.table("The runs")) == ["fast", "middling", "slow"] and "In detail: fast" in report.sections
    (chart,) = report.drawn("Score against each setting")
    losses = [json.loads(output_of("evaluate", name, "--json"))["loss"] for name in rates]
    assert chart["names"] == ("optimizer.lr", "val_loss") and chart["values"] == list(rates.values())
    assert chart["scores"] == pytest.approx(losses) and chart["kinds"] == ["whole", "best", "whole"]
    assert report.notices == ""

    fit(linear(3), DATA, "seed=1", "loss=MultiMarginLoss", out="other")
    notices = Report("fast", "other").notices
    assert "not validated on the same samples" in notices and "differ in their loss" in notices


@pytest.mark.slow
def test_runs_are_not_ranked_by_a_score_that_dropout_biases_or_it_says_so():
    for name, dropout in ("none", 0), ("much", 0.5):
        model = f"{{type: TableEnsemble, members: 2, dropout: {dropout}}}"
        fit(model, DATA, "checkpoint.monitor=held_out_loss", "fit.epochs=1", out=name)
        fit(model, "{train: plants.csv, target: kind}", "fit.epochs=1", out=f"{name}-unvalidated")
    assert "from the lowest val_loss" in Report("none", "much").text("The runs")
    assert "is measured in training" in Report("none-unvalidated", "much-unvalidated").notices


@pytest.mark.slow
def test_folds(trainkit):
    fit(linear(3), "{train: plants.csv, target: kind}", "--folds", 3)
    report, losses = Report("run"), [float(row["val_loss"]) for row in rows_in("run/folds.csv")]
    assert list(report.table("The folds")) == ["fold-1", "fold-2", "fold-3"]
    spread = [float(cell) for cell in report.table("Mean and spread")["val_loss"].values()]
    assert spread == pytest.approx([how(losses) for how in (statistics.mean, statistics.stdev, min, max)], 1e-3)
    assert report.notices == ""
    assert "Name it alone" in trainkit("report", "run", "run/fold-1", code=2).err

    answers = rows_in("run/out-of-fold.csv")
    wrong = sorted((row for row in answers if row["true"] != row["label"]), key=lambda row: -float(row["confidence"]))
    assert report.score("accuracy", "out of fold") == pytest.approx(1 - len(wrong) / 120, 1e-3)
    cards, heights = report.cards("Most confident mistakes"), [row["height"] for row in rows_in("plants.csv")]
    lines = [int(row["input"].partition(":")[2]) for row in wrong[:12]]
    assert len({row["fold"] for row in wrong[:12]}) == 3
    assert [card.name for card in cards] == [f"plants.csv, row {line}" for line in lines]
    assert [dict(card.values)["height"] for card in cards] == [heights[line - 2] for line in lines]


@pytest.mark.slow
def test_the_importance_of_folds_is_the_mean_of_their_own():
    write_plants("plants.csv", 120, "price")
    fit(linear(1), "{train: plants.csv, target: price, split: {time: luck}}", "--folds", 2)
    title = "Importance of each column"

    def rise(run, data=None):
        return float(Report(run, data=data).table(title)["height"]["rise in mae"])

    second = rise("run/fold-2")
    assert rise("run") == pytest.approx((rise("run/fold-1") + second) / 2, 2e-3)

    Path("plants.csv").rename("moved.csv")
    assert "80 samples of moved.csv, out of fold" in Report("run", data="moved.csv").text("Scores")
    assert "40 samples of moved.csv, the run's validation" in Report("run/fold-1", data="moved.csv").text("Scores")
    write_plants("new.csv", 30, "price", seed=1)
    report = Report("run", data="new.csv")
    assert "new.csv is not the data that the folds were made from" in report.notices
    assert "In detail: fold-1" in report.sections


@pytest.mark.slow
def test_each_photo_of_folds_has_the_grad_cam_of_its_own_fold():
    write_photos("photos")
    fit(PHOTO_MODEL, "{train: photos}", "--folds", 2, "optimizer.lr=0.001")
    title = "Most confident mistakes"
    by_fold = [{card.name: card for card in Report(f"run/fold-{number}").cards(title)} for number in (1, 2)]
    cards = Report("run").cards(title)
    assert all(any(card.name in own for card in cards) for own in by_fold)
    assert cards == [(by_fold[0] | by_fold[1])[card.name] for card in cards]


def test_unfinished_folds_are_examined_by_the_first():
    fit(linear(3), "{train: plants.csv, target: kind}", "--folds", 2, "--stop-after", 7)
    report = Report("run")
    assert "not all folds are finished" in report.notices and "fold 1 of 2" in report.text("Scores")


@pytest.mark.slow
def test_a_sweep_with_trials_that_diverge():
    write_plants("plants.csv", 120, "price")
    spaces = "optimizer.lr=1e30,0.001,0.1", "fit.batch_size=4,8"
    fit(linear(1), DATA.replace("kind", "price"), "optimizer.type=SGD", *spaces, command="sweep")
    report, trials = Report("run"), rows_in("run/trials.csv")
    table = report.table("The trials")
    assert {name: row["state"] for name, row in table.items()} == {row["trial"]: row["state"] for row in trials}
    assert table[list(table)[-1]]["state"] == "diverged"
    best = next(iter(table))
    assert f"In detail: {best}" in report.sections and best in Path("run/best.yaml").read_text()
    charts = report.drawn("Score against each setting")
    assert {chart["names"][0]: sorted(chart["values"]) for chart in charts} == {
        "optimizer.lr": [0.001, 0.001, 0.1, 0.1],
        "fit.batch_size": [4, 4, 8, 8],
    }
