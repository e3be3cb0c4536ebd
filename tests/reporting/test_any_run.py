"""Any run gets a page, which examines the right samples or says why it cannot."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import trainkit as tk
from tests.release import cases
from tests.release.command import output_of
from trainkit import nn
from trainkit.figures.drawing import short_name
from trainkit.reporting.blocks import Code, Facts, Figure, Figures, Page, Paragraph, Section
from trainkit.reporting.page import write_page

from .support import Report, fit, linear, plants, write_plants

MISTAKES = "Most confident mistakes"


def fit_plants(val, *overrides):
    write_plants("plants.csv", 100, "kind")
    fit(linear(3), f"{{train: plants.csv, val: {val}, target: kind}}", *overrides)


def fit_in_python(y, **options):
    columns = plants(80)
    x = np.stack([columns["luck"], columns["height"]], 1)
    np.savez("all.npz", x=x, y=y)
    loss = None if "step" in options else "BCEWithLogitsLoss"
    trainer = tk.Trainer(nn.Linear(2, 1), loss, "adam", metrics=["accuracy"], out="run", verbose=False, **options)
    return trainer.fit(x, y, val=0.25)


def test_a_run_with_no_validation_data():
    fit_plants("null")
    report = Report("run")
    assert "no validation data" in report.notices and MISTAKES not in report.sections
    assert list(report.table("Scores")["loss"]) == ["training"] and report.drawn("Curves")
    assert "was trained on samples of plants.csv" in Report("run", data="plants.csv").notices
    write_plants("new.csv", 30, "kind", seed=1)
    report = Report("run", data="new.csv")
    assert report.notices == "" and report.cards(MISTAKES)[0].name.startswith("new.csv")


def test_moved_data_gives_the_same_share_and_changed_data_a_warning():
    fit_plants(0.3)
    before = Report("run")
    os.rename("plants.csv", "moved.csv")
    assert "no longer at" in Report("run").notices and "--data" in Report("run").notices
    after = Report("run", data="moved.csv")
    assert after.notices == "" and after.table("Scores") == before.table("Scores")
    assert [card.values for card in after.cards(MISTAKES)] == [card.values for card in before.cards(MISTAKES)]
    write_plants("plants.csv", 100, "kind", seed=1)
    assert "has changed" in Report("run").notices and MISTAKES not in Report("run").sections
    os.rename("plants.csv", "changed.csv")
    assert "include samples that the model was trained on" in Report("run", data="changed.csv").notices


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
def test_a_run_from_python_finds_its_share_in_a_file(dtype):
    history = fit_in_python(plants(80)["tall"].astype(dtype)[:, None])
    report = Report("run")
    assert "started from Python" in report.notices and "optimizer.type: Adam" in report.blocks("Recipe", Code)[0].text
    report = Report("run", data="all.npz")
    assert report.notices == "" and "scored on 20 samples" in report.text("Scores")
    assert report.score("loss", "validation") == pytest.approx(history["val_loss"][0], 1e-3)


def test_scores_that_training_did_not_give_are_pointed_out():
    def step(model, batch):
        output = -model(batch[0])
        return {"loss": nn.functional.binary_cross_entropy_with_logits(output, batch[1]), "output": output}

    history = fit_in_python((np.arange(80) > 3).astype("float32")[:, None], step=step)
    assert history["val_accuracy"][0] != 0.5
    assert f"other scores: accuracy {history['val_accuracy'][0]:.4f}" in Report("run", data="all.npz").notices


def test_a_model_that_only_its_step_can_call(trainkit):
    def step(model, batch):
        return model["a"](batch[0]).mean()

    x = np.ones((8, 2), np.float32)
    np.savez("all.npz", x=x)
    tk.Trainer(nn.ModuleDict({"a": nn.Linear(2, 1)}), optimizer="adam", step=step, out="run").fit(x, val=0.25)
    assert Report("run").drawn("Curves")
    assert "use trainer.evaluate" in trainkit("report", "run", "--data", "all.npz", code=2).err


def test_stored_code_needs_trust(trainkit):
    Path("own.py").write_text(
        "import pathlib\nfrom trainkit import nn\n\nclass Own(nn.Module):\n"
        "    def forward(self, x):\n        pathlib.Path('ran').touch()\n        return x\n"
    )
    fit_plants(0.3, "model=['own.py:Own', {type: Linear, out_features: 3}]")
    os.remove("ran")
    assert "--trust-code" in trainkit("report", "run", code=2).err
    assert not os.path.exists("ran") and not os.path.exists("run/report.html")
    assert Report("run", trust_code=True).cards(MISTAKES) and os.path.exists("ran")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "options"),
    [("run", []), ("run", ["--stop-after", 7]), ("run/checkpoints/last.safetensors", ["--stop-after", 7])],
)
def test_the_commands_on_the_page_reproduce_its_model(source, options):
    fit_plants(0.3, *options)
    report = Report(source)
    assert ("unfinished" in report.notices) == bool(options)
    Path("recipe.yaml").write_text(report.blocks("Recipe", Code)[0].text)
    commands = report.blocks("Reproducing it", Code)[0].text.replace("\\", "/").splitlines()
    printed = [output_of(*shlex.split(command)[1:]) for command in commands]
    assert dict(report.blocks("Reproducing it", Facts)[0].pairs)["weights' fingerprint"] in printed[1]


def test_a_run_that_diverged_before_it_saved(trainkit):
    write_plants("plants.csv", 100, "price")
    Path("recipe.yaml").write_text(f"model: {linear(1)}\ndata: {{train: plants.csv}}\nfit: {{batch_size: 4}}")
    trainkit("fit", "recipe.yaml", "optimizer={type: SGD, lr: 1e30}", "--out", "run", code=1)
    report = Report("run")
    assert "no checkpoint" in report.notices and "SGD" in report.blocks("Recipe", Code)[0].text


@pytest.mark.slow
def test_the_command_writes_the_same_file_each_time_or_says_why_not(trainkit, monkeypatch):
    fit_plants("null", "fit.epochs=1", "metrics=[]")
    assert trainkit("report", "run").out == f"{Path('run', 'report.html')}\n"
    trainkit("report", "run", "-o", "new/again.html")
    assert Path("new/again.html").read_bytes() == Path("run/report.html").read_bytes()
    assert "ends in .html" in trainkit("report", "run", "-o", "plants.csv", code=2).err
    assert "cannot write" in trainkit("report", "run", "-o", "plants.csv/page.html", code=2).err
    assert "does not exist" in trainkit("report", "missing", code=2).err
    assert "missing.csv" in trainkit("report", "run", "--data", "missing.csv", code=2).err
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in trainkit("report", "run", code=2).err


def test_letters_that_no_page_can_hold_are_spelled_out():
    name, shown = "caf\udce9 \0\N{RIGHT-TO-LEFT OVERRIDE} 猫", r"caf\udce9 \x00\u202e 猫"
    chart = Figure("", lambda axes: axes.set_title(short_name(name)))
    write_page(Path("page.html"), Page("", [], [Section("", [Paragraph(name), Figures([chart])])]))
    page = Path("page.html").read_text("utf-8")
    assert f"<p>{shown}</p>" in page and f">{shown}</text>" in page


@pytest.mark.slow
@pytest.mark.parametrize("case", cases.CASES, ids=lambda case: case.name)
def test_a_run_of_the_release(case, monkeypatch):
    monkeypatch.chdir(shutil.copytree(cases.FOLDER / "project", "project"))
    cases.copy_stopped_run(case)
    assert "--data" in Report("run", trust_code=case.holds_code).notices
    report = Report("run", data=case.scored_data, trust_code=case.holds_code)
    assert report.sections.keys() & {MISTAKES, "Largest errors", "Masks"}
    assert "baseline" in report.table("Scores")["loss"]
    if case.is_recipe:  # a script's data set may change the samples in ways that no file shows
        assert "the run's validation data" in report.text("Scores") and "other scores" not in report.notices
