"""Reports on several runs, a sweep and folds."""

import csv
import json
import statistics
from pathlib import Path

import pytest

from tests.release.command import output_of

from .support import Report, fit, linear, write_plants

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
def test_folds(trainkit):
    fit(linear(3), "{train: plants.csv, target: kind}", "--folds", 3)
    report, losses = Report("run"), [float(row["val_loss"]) for row in rows_in("run/folds.csv")]
    assert list(report.table("The folds")) == ["fold-1", "fold-2", "fold-3"]
    spread = [float(cell) for cell in report.table("Mean and spread")["val_loss"].values()]
    assert spread == pytest.approx([how(losses) for how in (statistics.mean, statistics.stdev, min, max)], 1e-3)
    assert "40 samples of plants.csv, the run's validation data: fold 1 of 3" in report.text("Scores")
    assert report.notices == ""
    assert "Name it alone" in trainkit("report", "run", "run/fold-1", code=2).err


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
