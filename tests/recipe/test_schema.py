import json

import pytest
from jsonschema import Draft202012Validator

from tests.recipe.support import assembled
from tests.support import ROOT, TINY_RECIPE, write_tiny_project
from trainkit.errors import InputError
from trainkit.recipe.reference.catalogue import KINDS, entries
from trainkit.recipe.reference.schema import _of_rule, recipe_schema
from trainkit.recipe.text.document import Document

SCHEMA = recipe_schema()


def mistakes(text, *overrides):
    recipe = Document(text, "a recipe", ROOT, overrides).data
    return [error.message for error in Draft202012Validator(SCHEMA).iter_errors(recipe)]


@pytest.mark.parametrize(("file", "options"), [("recipe.schema.json", []), ("recipe-reference.md", ["--markdown"])])
def test_the_generated_files_are_current(trainkit, file, options):
    is_current = trainkit("schema", *options).out == (ROOT / "docs" / file).read_text()
    assert is_current, "run `make reference`"


@pytest.mark.parametrize("recipe", sorted((ROOT / "recipes").glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_recipes_are_valid(recipe):
    assert mistakes(recipe.read_text()) == []


def test_the_schema_is_one_and_takes_every_default():
    Draft202012Validator.check_schema(SCHEMA)
    for item in (item for kind in KINDS for entry in entries(kind) for item in entry.arguments):
        if item.rule and item.has_default:
            Draft202012Validator(_of_rule(item.rule)).validate(json.loads(json.dumps(item.default)))


@pytest.mark.parametrize(
    "override",
    [
        "model.layers.2=relu",
        "model.layers.2=[ReLU, {type: residual, repeat: 2, layers: Tanh}]",
        "model.layers.0.padding=same",
        "loss={weight: balanced}",
        "loss={type: CrossEntropyLoss, weight: [1, 2, 3]}",
        "optimizer={lr: 1e-3, betas: [0.8, 0.9], groups: [{match: '0', lr: 0.1}]}",
        "schedule={warmup_steps: 3}",
        "schedule={type: MultiStepLR, milestones: [1, 2]}",
        "metrics=f1",
        "callbacks=[EMA, {type: EarlyStopping, monitor: val_accuracy}]",
        "precision={policy: mixed_float16, loss_scale: {initial_scale: 1024}}",
        "checkpoint=null",
    ],
)
def test_what_trains_is_valid_and_so_is_its_filled_in_form(tmp_path, override):
    trainer = assembled(override, recipe=write_tiny_project(tmp_path)).trainer
    assert mistakes(TINY_RECIPE, override) == mistakes(trainer.recipe_origin.recipe) == []


@pytest.mark.parametrize(
    "override",
    [
        "modle=3",
        "data=null",
        "model=null",
        "fit.epochs=0",
        "fit.batchsize=4",
        "model.layers.2=Rleu",
        "model.layers.2={type: Residual}",
        "model.layers.2={type: Residual, layers: [Rleu]}",
        "model.layers.0={type: conv2d, kernel_size: 3}",
        "model.layers.0.filters=3",
        "model.layers.0.kernel_size=2.5",
        "model.layers.0.padding=full",
        "model.layers.5.p=1.5",
        "optimizer={learning_rate: 0.1}",
        "optimizer.lr=-1",
        "schedule=Cosine",
        "metrics=[acuracy]",
        "data.augment=[Flip]",
        "callbacks={type: EMA, decay: high}",
        "precision=float8",
    ],
)
def test_a_mistake_is_refused_as_fit_refuses_it(tmp_path, override):
    assert mistakes(TINY_RECIPE, override)
    with pytest.raises(InputError):
        assembled(override, recipe=write_tiny_project(tmp_path))
