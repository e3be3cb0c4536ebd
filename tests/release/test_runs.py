"""Runs that the release left half finished predict, score and resume just as they did under it, to the bit.

Never write format_1/ again to make these pass: users hold such files.
"""

import json
import shutil

import pytest

import trainkit as tk

from . import cases
from .cases import CASES, FOLDER


def for_each(chosen):
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.name)


@pytest.fixture
def expected(case, tmp_path, monkeypatch):
    """Enter a copy of the project with the case's stopped run in it, and return what the release gave."""
    monkeypatch.chdir(shutil.copytree(FOLDER / "project", tmp_path / "project"))
    cases.copy_stopped_run(case)
    return json.loads((FOLDER / "expected" / f"{case.name}.json").read_text())


def without_additions(found, known):
    """Drop the keys that the release did not give, as a command's JSON may gain some."""
    if isinstance(found, dict) and isinstance(known, dict):
        return {key: without_additions(value, known[key]) for key, value in found.items() if key in known}
    return found


@for_each(CASES)
def test_it_predicts_the_same(case, expected):
    assert cases.predictions(case) == expected["predictions"]


@for_each(CASES)
def test_it_scores_the_same(case, expected):
    found = cases.evaluation(case, case.scored_data)
    assert without_additions(found, expected["evaluation"]) == expected["evaluation"]


@for_each(CASES)
def test_its_recipe_or_script_goes_on_to_the_same_end(case, expected):
    """`fit` refuses a run that has changed, so this also shows that the run counts as unchanged."""
    cases.fit(case)
    assert without_additions(cases.ending(case), expected["ending"]) == expected["ending"]


@for_each([case for case in CASES if case.is_recipe])
def test_its_checkpoint_alone_goes_on_to_the_same_end(case, expected):
    cases.resume_without_sources(case)
    assert without_additions(cases.ending(case), expected["ending"]) == expected["ending"]


def test_stored_code_still_needs_trust():
    with pytest.raises(tk.InputError, match="trust_code"):
        tk.load(FOLDER / "stopped/private_imports/checkpoints/last.safetensors")
