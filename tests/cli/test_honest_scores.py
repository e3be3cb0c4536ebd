import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import trainkit as tk
from trainkit.data.sources import Arrays
from trainkit.data.sources.split_rule import SplitRule
from trainkit.data.splitting import split, split_rows

RECIPE = """\
model: {layers: [{type: Linear, out_features: 2}]}
data: {train: visits.csv, val: 0.25, target: sick, split: {group: patient}}
fit: {epochs: 2, batch_size: 16}
"""


def visits(path="visits.csv", first=0, spelling="%Y-%m-%d"):
    """Writes 60 rows of 12 patients, in no order of time, and returns them."""
    rows = [
        (
            f"P{first + row % 12}",
            date(2024, 1, 1) + timedelta(row * 7 % 30 * 9),
            row * 37 % 50 + first,
            "ny"[row % 3 > 0],
        )
        for row in range(60)
    ]
    lines = (f"{patient},{day:{spelling}},{dose},{sick}\n" for patient, day, dose, sick in rows)
    Path(path).write_text("patient,day,dose,sick\n" + "".join(lines))
    return rows


@pytest.fixture
def rows(trainkit):
    Path("recipe.yaml").write_text(RECIPE)
    return visits()


def parts(rows, seed=0, **options):
    train, val = split(tk.data.read_table("visits.csv", "sick", **options), 0.25, seed)
    return train, *([rows[line - 2] for line in part.lines] for part in (train, val))


def fingerprint(trainkit, run):
    return json.loads(trainkit("inspect", run, "--json").out)["fingerprint"]


def test_groups_stay_whole_and_only_training_rows_are_fitted(rows):
    table, train, val = parts(rows, split={"group": "Patient"})
    assert len(val) == 15 and {row[0] for row in train}.isdisjoint(row[0] for row in val)
    (dose,) = table.preprocessing["columns"]
    assert dose["mean"] == pytest.approx(np.mean([row[2] for row in train]))
    kept = parts(rows, split={"group": "patient"}, categorical=["patient"])[0].preprocessing["columns"][0]
    assert len(kept["categories"]) == 9


@pytest.mark.parametrize("rule", [{}, {"group": "patient"}], ids=["rows", "groups"])
def test_a_split_has_a_seed_of_its_own(rows, rule):
    held = [parts(rows, run, split=rule | {"seed": own})[2] for run, own in ((0, 5), (1, 5), (0, 6))]
    assert held[0] == held[1] != held[2]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%b %d %Y", "%Y%m%d"])
def test_the_latest_rows_validate(trainkit, spelling):
    _, train, val = parts(visits(spelling=spelling), split={"time": "day"})
    assert max(row[1] for row in train) < min(row[1] for row in val) and len(val) in (14, 16)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2)), min_size=8, max_size=40), st.integers(0, 9))
def test_any_groups_leave_every_class_to_train_on(samples, seed):
    groups, labels = np.array(samples).T
    assume(len(set(groups)) > 3)
    source = Arrays(np.zeros((len(labels), 1), np.float32), labels)
    source.split = SplitRule(group="g", keys=groups)
    kept, held = split_rows(source, 0.3, seed)
    assert len(held) and sorted([*kept, *held]) == list(range(len(labels)))
    assert set(groups[kept]).isdisjoint(groups[held]) and set(labels[kept]) == set(labels)


@pytest.mark.parametrize("rule", ["{group: patient, seed: 3}", "{time: day}", "{seed: 3}"])
@pytest.mark.slow
def test_a_split_run_resumes_and_is_scored_on_the_same_rows(trainkit, rows, rule):
    fit = "fit", "recipe.yaml", f"data.split={rule}", "--out"
    trainkit(*fit, "whole")
    trainkit(*fit, "broken", "--stop-after", 4)
    assert "has changed" in trainkit("resume", "broken", "data.val=0.4", code=2).err
    trainkit("resume", "broken")
    assert fingerprint(trainkit, "whole") == fingerprint(trainkit, "broken")
    found, best = (json.loads(trainkit(command, "whole", "--json").out) for command in ("evaluate", "inspect"))
    assert found["split"] == "validation" and found["loss"] == pytest.approx(best["best"]["score"])
    words = {"g": "whole groups by 'patient'", "t": "latest by 'day'", "s": "at random"}[rule[1]]
    assert words in trainkit("evaluate", "whole").out


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("data.split={group: patiant}", "Did you mean 'patient'"),
        ("data.split={groups: patient}", "no key 'groups'"),
        ("data.split={group: patient, time: day}", "not by both"),
        ("data.split={seed: -1}", "seed must be"),
        ("data.split=patient", "a mapping such as"),
        ("data.split={time: patient}", "is no date or number"),
        ("data.split={group: sick}", "too few distinct values"),
        ("data.val=null", "must be a share"),
        ("data.test=visits.csv", "the same as data.train"),
        ("data.test=lost.csv", "does not exist"),
        ("data.test=unlabelled.csv", "lacks the model's column 'sick'"),
        ("data.train=gap.csv", "row 3, column 'patient'"),
    ],
)
def test_mistakes_show_before_the_first_step(trainkit, rows, override, words):
    Path("unlabelled.csv").write_text("dose,day\n3,2024-01-01\n")
    Path("gap.csv").write_text(Path("visits.csv").read_text().replace("P1,", ",", 1))
    assert words in trainkit("fit", "recipe.yaml", override, "--out", "run", code=2).err
    assert not Path("run").exists()


def test_a_class_that_only_the_latest_rows_have_is_refused(rows):
    with open("visits.csv", "a") as file:
        file.write("P1,2025-01-01,3,new\n")
    with pytest.raises(tk.InputError, match="have the class 'new'"):
        parts(rows, split={"time": "day"})


def test_a_split_needs_a_share_in_python_too(rows):
    trainer = tk.Trainer(tk.nn.Linear(1, 2), "CrossEntropyLoss", "adam", verbose=False)
    table = tk.data.read_table("visits.csv", "sick", split={"group": "patient"})
    with pytest.raises(tk.InputError, match="give fit a share"):
        trainer.fit(table, sample_weight=np.ones(60))
    assert "val_loss" in trainer.fit(table, val=0.25, sample_weight=np.ones(60))


@pytest.mark.slow
def test_test_data_is_scored_once_at_the_end_and_changes_nothing(trainkit, rows):
    visits("later.csv", first=10)
    trainkit("fit", "recipe.yaml", "--out", "plain")
    paused = trainkit("fit", "recipe.yaml", "data.test=later.csv", "--out", "run", "--stop-after", 4).err
    scores = Path("run/test-scores.json")
    assert "shares 2 values of 'patient'" in paused and not scores.exists()
    assert "Test, on the 60 samples" in trainkit("resume", "run").err
    assert fingerprint(trainkit, "run") == fingerprint(trainkit, "plain")
    stored, found = json.loads(scores.read_text()), tk.Predictor("run").evaluate("later.csv")
    assert found["split"] == "test" and (stored["loss"], stored["confusion"]) == (found["loss"], found["confusion"])
    assert "Test, on" not in trainkit("resume", "run").err
    assert "Test, on" not in trainkit("fit", "recipe.yaml", "data.test=later.csv", "--out", "run", "--resume").err
    scores.unlink()  # as if the run had been killed after its last checkpoint
    trainkit("resume", "run")
    assert json.loads(scores.read_text()) == stored
    trainkit("fit", "recipe.yaml", "--out", "run", "--overwrite")
    assert not scores.exists()
    assert tk.Predictor("run").evaluate("later.csv")["split"] == "other"
    assert "was trained on samples of" in trainkit("evaluate", "run", "visits.csv").err


@pytest.mark.slow
def test_init_points_out_subjects_and_times_and_writes_the_keys(trainkit, rows):
    visits("later.csv", first=20)
    said = trainkit("init", "visits.csv", "-o", "first.yaml").err
    assert "--split group=patient" in said and "--split time=day" in said
    assert "--split" not in trainkit("init", "visits.csv", "--drop", "patient", "--drop", "day", "-o", "no.yaml").err
    options = "--split", "group=patient", "--split", "seed=4", "--test", "later.csv"
    assert "--split" not in trainkit("init", "visits.csv", *options, "-o", "second.yaml").err
    text = Path("second.yaml").read_text()
    assert "split: {group: patient, seed: 4}" in text and "test: later.csv" in text and "monitor: val_loss" in text
    assert "Test, on" in trainkit("fit", "second.yaml", "fit.epochs=1").err
    assert "group=COLUMN" in trainkit("init", "visits.csv", "--split", "patient", "-o", "x.yaml", code=2).err


@pytest.mark.slow
def test_arrays_take_a_seed_and_no_column(trainkit, rows):
    np.savez("d.npz", x=np.arange(80, dtype=np.float32).reshape(40, 2) / 80, y=np.arange(40) % 2)
    fit = "fit", "recipe.yaml", "data={train: d.npz, val: 0.25, split: {seed: 2}}"
    held = []
    for seed in 0, 1:
        trainkit(*fit, f"seed={seed}", "--out", seed)
        held.append(json.loads(trainkit("inspect", seed, "--json").out)["data"]["val"]["fingerprint"])
    assert held[0] == held[1] and tk.Predictor("1").evaluate()["samples"] == 10
    assert "is not a table" in trainkit(*fit, "data.split.group=g", code=2).err


def test_a_text_is_still_the_only_input_beside_its_groups(trainkit):
    lines = (f"{row % 6},the film was {'quite ' * row}good,{'ab'[row % 4 > 1]}\n" for row in range(24))
    Path("reviews.csv").write_text("author,review,label\n" + "".join(lines))
    trainkit("init", "reviews.csv", "--split", "group=author")
    assert "text: review" in Path("recipe.yaml").read_text()
