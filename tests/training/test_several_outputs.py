"""Models with several inputs and outputs."""

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.training.support import kept
from tests.training.two_heads import INPUTS, KINDS, META, PIXELS, TARGETS, WEIGHTS, Net, make_trainer, run
from trainkit import nn, optim


def sgd(parameters):
    return optim.SGD(parameters, 0.1)


def values(model):
    return np.concatenate([parameter.numpy().ravel() for parameter in model.parameters()])


def test_each_output_learns_and_is_scored_and_predicted(tmp_path):
    trainer = make_trainer(out=tmp_path, checkpoint={"monitor": "val_kind_accuracy"})
    history = trainer.fit((INPUTS, TARGETS), val=0.2, epochs=25, batch_size=14)
    scores = ["loss", "kind_loss", "size_loss", "mask_loss", "kind_accuracy", "size_mae"]
    assert list(history) == ["epoch", "step", *scores, *(f"val_{name}" for name in scores), "lr"]
    last = {name: column[-1] for name, column in history.items()}
    assert last["loss"] == pytest.approx(last["kind_loss"] + 0.1 * last["size_loss"] + last["mask_loss"])
    assert last["val_kind_accuracy"] > 0.9 and last["val_size_mae"] < 0.05 and last["val_mask_loss"] < 0.2
    assert trainer.state.best["score"] == max(history["val_kind_accuracy"])

    outputs = trainer.predict(INPUTS)
    shapes = {name: rows.shape for name, rows in outputs.items()}
    assert shapes == {"kind": (70, 3), "size": (70, 1), "mask": (70, 2, 8, 8)}
    assert trainer.evaluate((INPUTS, TARGETS))["kind_accuracy"] == (outputs["kind"].argmax(1) == KINDS).mean()
    found = tk.predict(tmp_path / "checkpoints/last.safetensors", INPUTS, trust_code=True)
    np.testing.assert_array_equal(found.outputs["mask"], outputs["mask"])
    label, confidence = found[4].label, found[4].confidence
    assert (label["kind"], label["size"]) == (str(outputs["kind"][4].argmax()), outputs["size"][4, 0])
    assert label["mask"].tolist() == outputs["mask"][4].argmax(0).tolist()
    assert confidence["kind"] > 1 / 3 and confidence["size"] is None


@pytest.mark.parametrize("micro_batch_size", [None, 9])
def test_a_step_follows_the_weighted_sum_of_the_losses(micro_batch_size):
    masks = np.where(np.arange(70)[:, None, None] < 30, -100, TARGETS["mask"])  # so that each loss has its own shares
    trainer = make_trainer(sgd, transforms=[], augment=[])
    trainer.fit((INPUTS, TARGETS | {"mask": masks}), batch_size=70, micro_batch_size=micro_batch_size, shuffle=False)
    tk.manual_seed(0)
    model = Net()
    output = model(tk.tensor(PIXELS) / 255, tk.tensor(META))
    loss = F.cross_entropy(output["kind"], tk.tensor(KINDS), tk.tensor([1, 2, 0.5]))
    loss = loss + 0.1 * F.mse_loss(output["size"], TARGETS["size"]) + F.cross_entropy(output["mask"], tk.tensor(masks))
    loss.backward()
    sgd(model.parameters()).step()
    np.testing.assert_allclose(values(trainer.model), values(model), atol=1e-6)
    assert trainer.history["loss"] == [pytest.approx(loss.item())]


def test_a_resume_on_other_threads_gives_the_same_bytes(tmp_path):
    assert run(tmp_path / "whole").precision_stats.skipped_steps
    run(tmp_path / "paused", stop_after=6)
    tk.set_num_threads(3)
    run(tmp_path / "paused", resume=True)
    assert kept(tmp_path / "paused") == kept(tmp_path / "whole")


def test_other_loss_weights_are_a_change(tmp_path):
    make_trainer(out=tmp_path).fit((INPUTS, TARGETS), stop_after=1)
    with pytest.raises(tk.InputError, match="loss_weights.size: 0.1 -> 0.2"):
        make_trainer(out=tmp_path, loss_weights={"size": 0.2}).fit((INPUTS, TARGETS), resume=True)


def test_a_target_that_nothing_scores_gets_a_notice(capsys):
    make_trainer().evaluate((INPUTS, TARGETS | {"spare": KINDS}))
    assert capsys.readouterr().err.count("has no loss and no metric") == 1


def test_the_tools_of_the_trainer_take_them():
    trainer = make_trainer()
    assert len(trainer.find_lr((INPUTS, TARGETS, WEIGHTS), steps=10, end=0.01).trials) == 10
    assert "size.weight" in str(trainer.diagnose_float16((INPUTS, TARGETS)))


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 3)

    def forward(self, first, second):
        return self.layer(first), self.layer(second).sum(1)


PAIR, BOTH = (META, -META), (KINDS, TARGETS["size"])


def pair_trainer(loss, **options):
    tk.manual_seed(0)
    model = Pair()
    return tk.Trainer(model, loss, sgd(model.parameters()), verbose=False, **options)


def test_tuples_are_positional_in_arrays_and_in_data_sets(tmp_path):
    options = {"loss_weights": (1, 2), "metrics": [["accuracy"], ["mae"]]}
    samples = list(zip(zip(*PAIR, strict=True), zip(*BOTH, strict=True), strict=True))
    trainer = pair_trainer((nn.CrossEntropyLoss(), nn.MSELoss()), out=tmp_path, **options)
    history = trainer.fit((PAIR, BOTH))
    assert history == pair_trainer((nn.CrossEntropyLoss(), nn.MSELoss()), **options).fit(samples)
    assert {"output_0_accuracy", "output_1_loss", "output_1_mae"} < history.keys()
    for outputs in trainer.predict(PAIR), trainer.predict((PAIR, BOTH)), tk.predict(tmp_path, PAIR, True).outputs:
        assert [rows.tolist() for rows in outputs] == [item.tolist() for item in trainer.model(*map(tk.tensor, PAIR))]


@pytest.mark.parametrize("loss", [nn.CrossEntropyLoss(), lambda output, y: F.cross_entropy(output[0], y)])
def test_a_tuple_under_one_loss_is_scored_by_its_first_output(loss):
    trainer = pair_trainer(loss, metrics=["accuracy"])
    trainer.fit((PAIR, KINDS))
    assert trainer.evaluate((PAIR, KINDS))["accuracy"] == (trainer.predict(PAIR).argmax(1) == KINDS).mean()


@pytest.mark.parametrize("count", [3, 70])
def test_tuples_from_zip_are_still_samples(count):
    for targets in KINDS, PIXELS:
        x, y = zip(*zip(PIXELS[:count], targets[:count], strict=True), strict=True)
        assert [column.shape for column in tk.data.Arrays(x, y).arrays] == [(count, 1, 8, 8), targets[:count].shape]


def fit(loss, data=(INPUTS, TARGETS), **options):
    model = Net()
    tk.Trainer(model, loss, sgd(model.parameters()), **options).fit(data)


SIZE = {"size": nn.MSELoss()}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit({"sise": nn.MSELoss()}), "given for 'sise', and the targets have only 'kind', 'size', 'mask'"),
        (lambda: fit({"a": nn.MSELoss()}, (INPUTS, {"a": KINDS})), "given for 'a', and the model returns only 'kind'"),
        (lambda: fit(SIZE, (INPUTS, KINDS)), "the targets have one tensor"),
        (lambda: fit(SIZE, INPUTS), "the targets have none"),
        (lambda: fit(nn.MSELoss()), r"returns a dict \(kind, size, mask\)"),
        (lambda: fit(SIZE, loss_weights={"sise": 1}), "Did you mean 'size'"),
        (lambda: fit(SIZE, loss_weights={"size": -1}), "0 or more"),
        (lambda: fit(nn.MSELoss(), loss_weights={"size": 1}), "leave it out"),
        (lambda: fit(SIZE, metrics=["mae"]), "say which one a metric scores"),
        (lambda: fit({"size": 3}), "something to call"),
        (lambda: fit({}), "at least one"),
        (lambda: fit({"kind": nn.CrossEntropyLoss()}, (INPUTS, {"kind": KINDS + 1})), "target 'kind', has the label 3"),
        (lambda: fit(SIZE, ({"image": PIXELS, "meta": META[:9]}, TARGETS)), "they have 70, 9, 70"),
        (lambda: fit(SIZE, ({"image": PIXELS, "meta": META * np.nan}, TARGETS)), r"NaN in x\['meta'\]"),
        (lambda: fit(SIZE, ({"image": PIXELS, "rows": META}, TARGETS)), r"inputs \(image, rows\).*\(image, meta\)"),
        (lambda: fit(SIZE, (PIXELS, TARGETS)), r"one input.*\(image, meta\)"),
        (lambda: fit(SIZE, ({"image": META, "meta": META}, TARGETS), transforms=[abs]), "none has the shape"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(tk.InputError, match=message):
        call()
