"""Each mistake exits with 2 before the first step, says where it is and what to do, and leaves no run folder."""

import random
import re

import pytest

from tests.recipe.support import assembled, on_table
from tests.support import TINY_RECIPE
from trainkit.evaluation import memory
from trainkit.recipe.text.document import RecipeError

# A text of the tiny recipe, what takes its place, and the message from the line's number on.
EDITS = [
    ("optimizer:", "optimiser:", "15: optimiser: is not a key. Did you mean 'optimizer'"),
    ("  val:", "val:", "13: this is not valid YAML"),
    ("fit: {epochs: 3, batch_size: 16}", "epochs: 3", "16: epochs: .* belongs under `fit`"),
    ("epochs: 3", "epochs:3", "16: fit.epochs:3: .* Write `epochs: 3`"),
    ("epochs: 3", "epochs: 3, epochs: 4", "16: fit.epochs: is repeated"),
    ("epochs: 3", "epochs: 0", "16: fit.epochs: must be a whole number from 1 .* got 0"),
    ("epochs: 3", "epochs: 1e1", "16: fit.epochs: .* write 10"),
    ("epochs: 3", "shuffle: no", "16: fit.shuffle: must be true or false, got 'no'.* write false"),
    ("lr: 0.02", "lr: -1", "15: optimizer.lr: must be a number of 0 or more, got -1"),
    ("lr: 0.02", "lr: '0.02'", "15: optimizer.lr: .* without quotes"),
    ("lr: 0.02", "lr: 0,02", "15: optimizer.02: .* decimals with a point"),
    ("lr: 0.02", "learning_rate: 1", "15: optimizer.learning_rate: .* Did you mean 'lr'"),
    ("lr: 0.02", "groups: [{match: fc.*}]", r"15: optimizer.groups.0.match: .* there are: 6\.\*, 1"),
    ("- ReLU", "- Rleu", "5: model.layers.2: there is no layer named 'Rleu'. Did you mean 'ReLU'"),
    ("- ReLU", "- Dense", "5: model.layers.2: .* Did you mean 'Linear'"),
    ("- ReLU", "- LeakyReLU: {negative_slope: 1}", "5: model.layers.2: write this layer as {type: LeakyReLU,"),
    ("- ReLU", "- {name: ReLU}", "5: model.layers.2: needs a `type`"),
    ("- ReLU", "- {type: ReLU, repeat: 0}", "5: model.layers.2.repeat: must be a whole number from 1"),
    ("- ReLU", "- {repeat: 200, layers: {type: ReLU, repeat: 200}}", "1: model: .* the limit is 10,000"),
    ("- ReLU", "- - ReLU\n      - Tahn", "6: model.layers.2.layers.1: .* Did you mean 'Tanh'"),
    ("- ReLU", "- Residual", "5: model.layers.2.layers: must be a list of one layer or more"),
    ("- ReLU", "- {type: Residual, layers: Flatten}", r"5: model.layers.2: Residual .*256\).*4, 8, 8\)"),
    ("p: 0.2", "p: 1.5", "8: model.layers.5.p: must be a number from 0 to 1, got 1.5"),
    ("out_features", "out_feature", "9: model.layers.6.out_feature: .* Did you mean 'out_features'"),
    (", out_features: 3", "", "9: model.layers.6.out_features: is required by Linear"),
    ("- Flatten", "- ReLU", r"9: model.layers.6: Linear .* \(N, 64\), and gets \(N, 4, 4, 4\); put Flatten"),
    ("out_features", "in_features: 9, out_features", r"9: model.layers.6: .*\(N, 9\), and gets \(N, 64\); write 64"),
    ("BatchNorm2d", "BatchNorm1d", "4: model.layers.1: .* use BatchNorm2d"),
    ("kernel_size: 2", "kernel_size: 9", r"6: model.layers.3: .*9 x 9 does not fit .*\(N, 4, 8, 8\)"),
    ("out_features: 3", "out_features: 2", "11: data.train: train.npz has the label 2 .* an output for each class"),
    ("out_features: 3", "out_features: 2000000000", "9: model.layers.6: does not fit in this machine's memory"),
    ("train.npz", "trian.npz", "11: data.train: trian.npz does not exist. Did you mean 'train.npz'"),
    ("train.npz", "own.py", "11: data.train: own.py is not data"),
    ("  train: train.npz\n", "", "10: data.train: is missing"),
    ("train.npz", "nan.npz", "11: data.train: nan.npz has NaN in x, first in sample 9"),
    ("train.npz", "empty.npz", "11: data.train: empty.npz is empty"),
    ("train.npz", "channels_last.npz", r"11: data.train: .* x.transpose\(0, 3, 1, 2\)"),
    ("train.npz", "no_channels.npz", r"3: model.layers.0: .* gets \(N, 8, 8\); give x a channel axis"),
    ("val.npz", "late_label.npz", r"12: data.val: late_label.npz has the label 7 \(sample 60,"),
    ("val.npz", "larger.npz", r"12: data.val: .*\(1, 16, 16\) and the training inputs \(1, 8, 8\)"),
    ("val.npz", "named.npz", "12: data.val: named.npz names its classes and train.npz numbers them"),
    ("val.npz", "20", "12: data.val: .* a share between 0 and 1"),
    ("val.npz", "'0.1'", "12: data.val: .* without quotes"),
    ("mean: 0.5", "mean: [0, 0, 0]", "13: data.transforms.0: Normalize has 3 means"),
    ("std: 0.25", "std: 1e-99", "13: data.transforms: make NaN or infinite values"),
    ("- ReLU", "- " + "[" * 40 + "ReLU" + "]" * 40, "1: model: is past a limit once its defaults are filled in"),
    ("RandomHorizontalFlip", "{type: RandomApply, transforms: [Padd]}", "14: data.augment.0.transforms.0: .* 'Pad'"),
    ("size: 8", "size: 20", "14: data.augment.1: RandomCrop cannot take 20 x 20"),
]

TOKENS = "model=[{type: Embedding, num_embeddings: 20, embedding_dim: 2}, Flatten, {type: Linear, out_features: 3}]"
OVERRIDES = [
    (["schedule=cosine"], "schedule: .* Did you mean 'CosineAnnealingLR'"),
    (["schedule=none"], "schedule: .* write null"),
    (["schedule.warmup_steps=-1"], "schedule.warmup_steps: must be a whole number"),
    (["loss=MSELoss"], "loss: MSELoss takes an output and a target of one shape"),
    (["loss.weight=[1, 2]"], r"loss: .* class weight of shape \(3,\)"),
    (["metrics=[acc]"], "metrics.0: .* Did you mean 'accuracy'"),
    (["checkpoint.monitor=val_acc"], "checkpoint.monitor: .* Did you mean 'val_accuracy'"),
    (["data.val=null", "callbacks={type: EarlyStopping, monitor: val_loss}"], "callbacks.0.monitor: .* Give valid"),
    (["precision=16"], "precision: must be one of float32"),
    (["model=[Flatten]"], "model: has no parameters"),
    (["data={train: late_label.npz, val: 0.5}"], r"data.train: .* \(sample 60,"),
    (["data={train: channels_last.npz}", "model=LeNet"], "model: .* channels last"),
    (["data={train: tokens.npz}", TOKENS], "data.train: .* got index 99; raise num_embeddings"),
    (["data={train: classes.npz}", TOKENS], "model.layers.0: .* save x as int64"),
    (on_table("integers", 3), "model.layers.0: .* save x as float32"),
    (on_table("unlabelled", 3), "data.train: unlabelled.npz has no targets"),
    ([*on_table("classes", 1), "loss=null"], "loss: .* Give it 3 outputs.* `loss: MSELoss`"),
    ([*on_table("quantities", 3), "loss=CrossEntropyLoss"], "data.train: .* for regression use MSELoss"),
    ([*on_table("quantities", 1), "metrics=accuracy"], "metrics: .* for regression, use mae"),
    ([*on_table("quantities", 1), "loss.weight=balanced"], "loss.weight: is not an argument of MSELoss"),
    (["model=onw.py:Net"], "model: onw.py does not exist. Did you mean 'own.py'"),
    (["model=own.py:net"], "model: own.py defines no .* Did you mean 'Net'"),
    (["model=own.py"], 'model: .* "file.py:name"'),
    (["model=own.py:built"], "model: .* name its class"),
    (["model=own.py:Note"], "model: Note must give an nn.Module"),
    (["model=own.py:Net", "model.hiden=3"], "model.hiden: .* Did you mean 'hidden'"),
    (["model=own.py:Unflattened"], r"model: layer body: .*64\), got \(N, 1, 8, 8\).*own.py:\d+, in forward"),
    (["model=own.py:Net", "data={train: quantities.npz}"], "model.num_classes: does not follow from the data"),
    (["model=own.py:TwoHeads", "data.train=train.npz"], "data.train: the model returns a tuple"),
    (["loss=own.py:broken"], r"loss: your code failed with AttributeError.*own.py:\d+, in broken"),
    (["data.augment.1=own.py:broken"], r"data.augment.1: .*AttributeError.*own.py:\d+"),
    (["data.augment.1=own.py:Note"], "data.augment.1: Note is no transform"),
    (["callbacks=[{type: own.py:Note, share: 0}]"], r"callbacks.0: .*ZeroDivisionError.*own.py:\d+"),
    (["step=own.py:make_net"], r"step: .* must take \(model, batch\)"),
    (["step=own.py:step", "loss=MSELoss"], "loss: is not used beside `step`"),
]


@pytest.fixture
def refusal(trainkit, project):
    def run(*overrides, recipe=TINY_RECIPE):
        (project / "recipe.yaml").write_text(recipe)
        result = trainkit("fit", "recipe.yaml", *overrides, code=2)
        assert not (project / "runs").exists() and not result.out
        return result.err[result.err.index("error: ") :]

    return run


@pytest.mark.parametrize(("old", "new", "message"), EDITS, ids=[case[1] for case in EDITS])
def test_a_mistake_in_the_file(refusal, old, new, message):
    said = refusal(recipe=TINY_RECIPE.replace(old, new))
    assert re.fullmatch(f"error: recipe.yaml:{message}.*\n", said), said


@pytest.mark.parametrize(("overrides", "message"), OVERRIDES, ids=[" ".join(case[0]) for case in OVERRIDES])
def test_a_mistake_on_the_command_line(refusal, overrides, message):
    said = refusal(*overrides)
    assert re.fullmatch(f"error: command line: {message}.*\n", said), said


def test_all_mistakes_come_at_once_in_the_order_of_their_lines(refusal):
    recipe = TINY_RECIPE + "seed: 1\nseed: 2\n"
    for old, new in ("ReLU", "RelU7"), ("p: 0.2", "p: 2"), ("val.npz", "vl.npz"), ("lr", "rl"), ("16", "-16"):
        recipe = recipe.replace(old, new)
    said = refusal(recipe=recipe)
    assert "has 6 mistakes" in said
    assert re.findall(r"recipe.yaml:(\d+): ", said) == ["5", "8", "12", "15", "16", "18"]


def test_a_model_given_as_a_list_keeps_its_lines(refusal):
    said = refusal(recipe="data: {train: train.npz}\nmodel:\n- Flatten\n- type: Linear\n  out_features: 0\n")
    assert "recipe.yaml:5: model.layers.1.out_features: " in said


@pytest.mark.parametrize(
    ("limit", "message"),
    [(2_000, "1: model: .* Make the model smaller"), (20_000, "16: fit.batch_size: .* smaller micro_batch_size")],
)
def test_training_must_fit_in_memory(refusal, monkeypatch, limit, message):
    monkeypatch.setattr(memory, "memory_limit", lambda: limit)
    assert re.match(f"error: recipe.yaml:{message}", refusal())


@pytest.mark.slow
def test_any_value_at_any_key_assembles_or_raises_a_recipe_error(project):
    keys = """seed model model.type model.layers model.layers.0 model.layers.0.stride model.layers.0.padding
        model.layers.1.momentum model.layers.2.repeat model.layers.2.layers model.layers.4.start_dim data data.train
        model.layers.6.in_features data.val data.transforms data.transforms.0.mean data.augment.1.padding loss
        loss.weight loss.ignore_index optimizer optimizer.type optimizer.groups schedule schedule.interval
        schedule.monitor metrics precision precision.loss_scale step fit fit.batch_size fit.micro_batch_size
        checkpoint checkpoint.monitor callbacks""".split()  # noqa: SIM905
    values = [
        *["null", "true", "0", "1", "-1", "0.5", ".nan", "1e99", "9" * 30, "''", "x", "':'", "ReLU", "balanced", "[]"],
        *["[[]]", "[1, 2]", "[null]", "[{}]", "{}", "{type: 1}", "{type: []}", "{match: []}", "{layers: 1}", "{'': 1}"],
    ]
    draw, refused = random.Random(0), 0
    for key, value in draw.sample([(key, value) for key in keys for value in values], 300):
        try:
            assembled(f"{key}={value}")
        except RecipeError:
            refused += 1
    assert 200 < refused < 300


@pytest.mark.parametrize(
    ("override", "key"),
    [
        ("model.1.p=7", "model.layers.1.p"),
        ("model.layers.1.p=7", "model.layers.1.p"),
        ("model.2.0=Rleu", "model.layers.2.layers.0"),
        ("model.layers.2.layers.0=Rleu", "model.layers.2.layers.0"),
        ("model.layers=[Rleu]", "model.layers.0"),
        ("callbacks.patience=-1", "callbacks.0.patience"),
    ],
)
def test_an_override_in_a_short_form_is_blamed_on_the_command_line(refusal, override, key):
    model = "model: [Flatten, Dropout, [ReLU], {type: Linear, out_features: 3}]\ncallbacks: EarlyStopping\n"
    said = refusal(override, recipe=model + TINY_RECIPE[TINY_RECIPE.index("data:") :])
    assert said.startswith(f"error: command line: {key}: "), said
