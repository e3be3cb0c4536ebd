"""`trainkit fit --folds`, and predicting with the folder that it leaves."""

import json
import shutil
import statistics
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import trainkit as tk
from tests.tuning.support import QUANTITY, contents, kill_again_and_again, rows_of, write_project
from trainkit.data.folds import fold_numbers, fold_rows
from trainkit.data.sources import Arrays
from trainkit.data.sources.split_rule import SplitRule

FIT = "fit", "recipe.yaml", "fit.epochs=2", "--folds", 3


@pytest.fixture(autouse=True)
def project(trainkit):
    write_project()


def labelled(labels):
    return Arrays(np.zeros((len(labels), 1), np.float32), np.array(labels))


@given(st.lists(st.integers(0, 3), min_size=5, max_size=40), st.integers(2, 5), st.integers(0, 9))
def test_each_class_is_dealt_evenly(labels, folds, seed):
    numbers = fold_numbers(labelled(labels), SplitRule(folds=folds), seed)
    for chosen in (numbers, *(numbers[np.equal(labels, label)] for label in set(labels))):
        assert np.ptp(np.bincount(chosen, minlength=folds + 1)[1:]) <= 1


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2)), max_size=30), st.integers(2, 4))
def test_groups_stay_whole_and_time_runs_forward(rows, folds):
    keys, labels = np.array([*rows, *((key, 0) for key in range(5))]).T
    for fold in range(1, folds + 1):
        kept, held = fold_rows(labelled(labels), SplitRule(group="key", keys=keys, fold=fold, folds=folds), 0)
        assert len(held) and len(kept) + len(held) == len(keys) and not set(keys[kept]) & set(keys[held])
        kept, held = fold_rows(labelled(labels), SplitRule(time="key", keys=keys, fold=fold, folds=folds), 0)
        assert sorted(kept) == list(np.flatnonzero(keys < keys[held].min())) != []


def test_folds_are_scored_kept_out_of_fold_and_averaged(trainkit):
    printed = trainkit(*FIT, "--out", "cv").out
    losses = [float(row["val_loss"]) for row in rows_of("cv/folds.csv")]
    assert len(set(losses)) == 3
    name, *figures = printed.splitlines()[1].split()
    wanted = statistics.mean(losses), statistics.stdev(losses), min(losses), max(losses)
    assert name == "val_loss" and list(map(float, figures)) == pytest.approx(wanted, abs=5e-5)

    each = [tk.predict(f"cv/fold-{fold}", "rows.csv") for fold in (1, 2, 3)]
    kept, high = rows_of("cv/out-of-fold.csv"), each[0].classes.index("high")
    assert [row["true"] for row in kept] == [row["kind"].replace("=", "'=") for row in rows_of("rows.csv")]
    own = [each[int(row["fold"]) - 1].probabilities[place, high] for place, row in enumerate(kept)]
    assert [float(row["p_high"]) for row in kept] == pytest.approx(own, rel=1e-5)
    assert json.loads(trainkit("evaluate", "cv", "--json").out)["loss"] == pytest.approx(np.mean(losses), rel=1e-5)

    mean = np.mean([found.probabilities for found in each], 0)
    trainkit("predict", "cv", "rows.csv", "--probabilities", "-o", "mean.csv")
    assert [float(row["p_high"]) for row in rows_of("mean.csv")] == pytest.approx(mean[:, high], rel=1e-4)
    truths = [each[0].classes.index(row["kind"]) for row in rows_of("rows.csv")]
    loss = -np.log(mean[np.arange(60), truths]).mean()
    assert tk.Predictor("cv").evaluate("rows.csv")["loss"] == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize(
    "head", [["model.3.out_features=1", "data.target=b"], ["model.3.out_features=2", "data.target=[b, c]"]]
)
def test_yes_or_no_outputs_are_averaged_as_probabilities(trainkit, head):
    Path("rows.csv").write_text("a,b,c\n" + "".join(f"{row * 0.37},{row % 2},{row % 3 % 2}\n" for row in range(20)))
    trainkit("fit", "recipe.yaml", *head, "data.drop=[]", "optimizer.lr=5", "fit.epochs=1", "--folds", 2, "--out", "cv")
    first, second = (tk.predict(f"cv/fold-{fold}", "rows.csv").probabilities for fold in (1, 2))
    assert np.abs(first - second).max() > 0.05  # else a mean of raw scores would pass too
    assert tk.predict("cv", "rows.csv").probabilities == pytest.approx((first + second) / 2, abs=1e-6)


def test_each_fold_fits_its_own_scale_and_keeps_groups_whole(trainkit):
    trainkit(*FIT, *QUANTITY, "data.drop=[day, kind]", "data.split.group=shop", "--out", "cv")
    rows, folds = rows_of("rows.csv"), [row["fold"] for row in rows_of("cv/out-of-fold.csv")]
    assert len({(row["shop"], fold) for row, fold in zip(rows, folds, strict=True)}) == 10
    for fold in "123":
        trained_on = [float(row["size"]) for row, other in zip(rows, folds, strict=True) if other != fold]
        fitted = tk.Predictor(f"cv/fold-{fold}")._trained.preprocessing["target"]
        assert fitted["mean"] == pytest.approx(np.mean(trained_on))
    each = [tk.predict(f"cv/fold-{fold}", "rows.csv").values for fold in "123"]
    assert tk.predict("cv", "rows.csv").values == pytest.approx(np.mean(each, 0))


def test_folds_by_time_never_validate_on_the_earliest_rows(trainkit):
    trainkit(*FIT, *QUANTITY, "data.split.time=day", "--out", "cv")
    days = dict(zip((row.input for row in tk.predict("cv", "rows.csv")), rows_of("rows.csv"), strict=True))
    folds_by_day = sorted({(int(days[row["input"]]["day"]), row["fold"]) for row in rows_of("cv/out-of-fold.csv")})
    folds = [fold for _, fold in folds_by_day]
    assert folds == sorted(folds) and set(folds) == set("123") and folds_by_day[0][0] >= 7


def test_a_class_that_one_fold_never_trains_on_keeps_its_output(trainkit):
    with open("rows.csv", "a") as file:
        file.write("5,5,shop1,1,1,zebra\n")
    assert "validates on the class 'zebra'" in trainkit(*FIT, "model.3.out_features=4", "--out", "cv").err
    assert len(tk.predict("cv", "rows.csv").classes) == 4


@pytest.mark.slow
def test_masks_are_averaged_and_kept_out_of_fold(trainkit):
    for part in "images", "masks":
        Path("cells", part).mkdir(parents=True)
        for number in range(4):
            Image.fromarray(np.tri(8, k=number, dtype=np.uint8) * 255).save(f"cells/{part}/{number}.png")
    Path("masks.yaml").write_text("model: [{type: Conv2d, out_channels: 2, kernel_size: 1}]\ndata: {train: cells}")
    trainkit("fit", "masks.yaml", "fit.epochs=1", "--folds", 2, "--out", "cv")
    assert sorted(path.stem for path in Path("cv").glob("fold-*/out-of-fold/*.png")) == list("0123")
    trainkit("predict", "cv", "cells/images", "-o", "found")
    shares = [tk.tensor(tk.predict(f"cv/fold-{fold}", "cells/images").outputs).softmax(1) for fold in (1, 2)]
    assert (np.array(Image.open("found/0.png")) == (shares[0] + shares[1]).argmax(1)[0].numpy() * 255).all()


@pytest.mark.slow
def test_paused_folds_are_not_averaged_and_resume_to_the_same_bytes(trainkit):
    trainkit(*FIT, "--out", "unbroken")
    assert "same command with --resume" in trainkit(*FIT, "--out", "cv", "--stop-after", 6).err
    assert [row["state"] for row in rows_of("cv/folds.csv")] == ["complete", "unfinished", "unfinished"]
    assert "fold-2 is not finished" in trainkit("predict", "cv", "rows.csv", code=2).err
    assert "already holds folds" in trainkit(*FIT, "--out", "cv", code=2).err
    assert "holds 3 folds, not 4" in trainkit(*FIT[:-1], 4, "--out", "cv", "--resume", code=2).err
    assert "holds a group of runs" in trainkit("fit", "recipe.yaml", "--out", "cv", code=2).err
    trainkit(*FIT, "--out", "cv", "--resume")
    assert contents("cv") == contents("unbroken")

    Path("cv/notes.txt").write_text("mine")
    trainkit(*FIT[:-1], 2, "--out", "cv", "--overwrite")
    assert not Path("cv/fold-3").exists() and Path("cv/notes.txt").exists()


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--folds", 1], "from 2 to 1,000"),
        (["--folds", 61], "61 folds need 61 samples"),
        (["--folds", 11, "data.split.group=shop"], "need 11 values of 'shop'"),
        (["--folds", 2, "optimizer.rl=1"], "rl"),
    ],
)
def test_wrong_folds_are_refused_before_anything_is_written(trainkit, arguments, message):
    assert message in trainkit("fit", "recipe.yaml", *arguments, "--out", "cv", code=2).err
    assert not Path("cv").exists()


@pytest.mark.slow
def test_folds_go_on_after_their_data_has_moved(trainkit):
    trainkit("fit", "recipe.yaml", "--folds", 2, "--out", "whole")
    trainkit("fit", "recipe.yaml", "--folds", 2, "--out", "run", "--stop-after", 10)
    Path("moved").mkdir()
    Path("rows.csv").rename("moved/rows.csv")
    trainkit("fit", "recipe.yaml", "data.train=moved/rows.csv", "--folds", 2, "--out", "run", "--resume")
    assert rows_of("run/out-of-fold.csv") == rows_of("whole/out-of-fold.csv")


@pytest.mark.slow
def test_folds_that_were_not_dealt_together_are_not_pooled(trainkit):
    for seed in 0, 1:
        trainkit("fit", "recipe.yaml", f"seed={seed}", "fit.epochs=1", "--folds", 2, "--out", seed)
    shutil.rmtree("0/fold-2")
    Path("1/fold-2").rename("0/fold-2")
    assert "some of the same samples" in trainkit("evaluate", "0", code=2).err


@pytest.mark.slow
def test_killed_folds_end_with_the_unbroken_bytes(trainkit):
    trainkit(*FIT, "--out", "unbroken")
    kill_again_and_again([*FIT, "--out", "cv"], [11, 37])
    trainkit(*FIT, "--out", "cv", "--resume")
    assert contents("cv") == contents("unbroken")
