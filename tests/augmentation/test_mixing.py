from pathlib import Path

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.augmentation.support import classifier, pixels, save_folder
from tests.training.support import TRAIN, fit, kept, make_trainer, weights
from trainkit import nn, optim
from trainkit.transforms import v2
from trainkit.transforms.v2 import Compose, CutMix, MixUp, RandomApply, RandomChoice
from trainkit.utils.data import DataLoader, default_collate

COUNT = 7
LABELS = np.array([0, 1, 2, 2, 1, 0, 1])
# Sample i is white in channel i alone, so a blend's channel means are the shares of the samples in it.
MARKED = np.eye(COUNT, dtype=np.float32)[:, :, None, None].repeat(6, 2).repeat(8, 3)
EITHER = RandomChoice([MixUp(alpha=2), CutMix(alpha=2)])


class Recorder(nn.Module):
    def __init__(self, two_outputs=False):
        super().__init__()
        tk.manual_seed(0)
        self.linear, self.two_outputs, self.seen = nn.Linear(COUNT, 3), two_outputs, []

    def forward(self, x):
        self.seen.append(x.numpy().copy())
        output = self.linear(x.mean((2, 3))) * 5
        return (output, -output) if self.two_outputs else output


class Forgets:
    def on_fit_start(self, trainer):
        trainer.model.seen.clear()


def trained(mixer, loss=None, data=(MARKED, LABELS), seed=0, two_outputs=False, metrics=(), **options):
    model = Recorder(two_outputs)
    optimizer, loss = optim.SGD(model.parameters(), lr=1), loss or nn.CrossEntropyLoss()
    trainer = tk.Trainer(model, loss, optimizer, augment=[mixer], metrics=metrics, seed=seed, verbose=False)
    if not isinstance(data, DataLoader):
        options = {"batch_size": COUNT, "shuffle": False} | options
    trainer.fit(data, callbacks=[Forgets()], **options)
    return trainer, np.concatenate(model.seen)


def test_cutmix_pastes_a_rectangle_and_mixup_covers_all():
    for seed in range(20):
        tk.manual_seed(seed)
        for mixer in MixUp(num_classes=COUNT), CutMix(num_classes=COUNT):
            blends, shares = (part.numpy() for part in mixer(tk.tensor(MARKED), tk.arange(COUNT)))
            np.testing.assert_allclose(blends.mean((2, 3)), shares, atol=1e-6)
            own = shares[0, 0]
            np.testing.assert_allclose(
                shares, own * np.eye(COUNT) + (1 - own) * np.roll(np.eye(COUNT), 1, 0), atol=1e-6
            )
            pasted = blends[1, 0]
            if isinstance(mixer, CutMix):
                assert np.array_equal(pasted, np.outer(pasted.any(1), pasted.any(0)))
            else:
                assert np.ptp(pasted) == 0


@pytest.mark.slow
def test_shares_follow_the_beta_distribution():
    tk.manual_seed(0)
    shares = [MixUp(alpha=0.5)(tk.zeros(2, 1), tk.eye(2))[1][0, 0].item() for _ in range(300)]
    assert np.mean(shares) == pytest.approx(0.5, abs=0.06) and np.var(shares) == pytest.approx(1 / 8, abs=0.02)


def test_a_choice_takes_a_batch_and_its_labels_in_a_collate_fn():
    mix = Compose([RandomChoice([MixUp(num_classes=3), CutMix(num_classes=3)])])
    samples = list(zip(MARKED, LABELS, strict=True))
    for collate in (lambda rows: mix(*default_collate(rows)), lambda rows: mix(default_collate(rows))):
        blends, shares = next(iter(DataLoader(samples, COUNT, collate_fn=collate)))
        np.testing.assert_allclose(blends.numpy().mean((2, 3)) @ np.eye(3)[LABELS], shares.numpy(), atol=1e-6)
    x, y = tk.tensor(MARKED), tk.tensor(LABELS)
    assert all(a is b for a, b in zip(RandomApply([mix], 0)(x, y), (x, y), strict=True))


@pytest.mark.parametrize("micro_batch_size", [None, 3, 1])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize("mixer", [MixUp(alpha=2), CutMix(alpha=8)], ids=["MixUp", "CutMix"])
def test_each_label_counts_by_its_share_and_its_own_weights(mixer, reduction, micro_batch_size):
    of_loss, of_class, of_sample = np.array([1, 2, 0.5]), np.array([3, 1, 2]), np.array([1, 0, 2, 0.5, 1, 3, 1])
    labels = np.array([0, 1, 2, -100, 1, 0, 1])
    loss = nn.CrossEntropyLoss(tk.tensor(of_loss).float(), reduction=reduction, label_smoothing=0.2)
    options = {"sample_weight": of_sample, "class_weight": dict(enumerate(of_class.tolist()))}
    trainer, seen = trained(mixer, loss, (MARKED, labels), micro_batch_size=micro_batch_size, **options)

    shares = seen.mean((2, 3))
    assert 0.02 < shares[0, 0] < 0.98
    counts = np.where(labels >= 0, of_sample * of_class[LABELS], 0)
    targets = shares @ (counts[:, None] * (0.8 * np.eye(3)[LABELS] + 0.2 / 3)) * of_loss
    start = Recorder()
    expected = -(F.log_softmax(start(tk.tensor(seen)), 1) * tk.tensor(targets).float()).sum()
    if reduction == "mean":
        expected = expected / float((counts * of_loss[LABELS]).sum())
        assert trainer.history["loss"] == [pytest.approx(expected.item(), rel=1e-5)]
    expected.backward()
    after = (start.linear.weight - start.linear.weight.grad).detach().numpy()
    np.testing.assert_allclose(trainer.model.linear.weight.detach().numpy(), after, atol=1e-4)


@pytest.mark.parametrize(
    ("loss", "targets"),
    [(nn.CrossEntropyLoss(label_smoothing=0.1), np.eye(3)[LABELS]), (nn.BCEWithLogitsLoss(), 1 - np.eye(3)[LABELS])],
    ids=["one-hot", "several labels"],
)
def test_the_loss_is_that_of_blended_targets(loss, targets):
    trainer, seen = trained(MixUp(alpha=2), loss, (MARKED, targets.astype(np.float32)))
    expected = loss(Recorder()(tk.tensor(seen)), tk.tensor(seen.mean((2, 3)) @ targets).float())
    assert trainer.history["loss"] == [pytest.approx(expected.item(), rel=1e-5)]


def test_several_losses_add_up_over_micro_batches():
    losses = nn.CrossEntropyLoss(tk.tensor([1, 5, 0.2])), nn.CrossEntropyLoss()
    data = MARKED, (LABELS, 2 - LABELS)
    whole, cut = (trained(MixUp(alpha=2), losses, data, two_outputs=True, micro_batch_size=n)[0] for n in (None, 2))
    np.testing.assert_allclose(*(item.model.linear.weight.detach().numpy() for item in (whole, cut)), atol=1e-5)


def test_metrics_count_the_label_with_the_larger_share():
    told = []

    def agreement(output, target):
        told.append(target.numpy().copy())
        return 0.0

    own_is_larger = set()
    for seed in range(6):
        _, seen = trained(MixUp(), seed=seed, metrics=[agreement])
        larger = seen.mean((2, 3)).argmax(1)
        assert np.array_equal(told[-1], LABELS[larger])
        own_is_larger.add(larger[0] == 0)
    assert own_is_larger == {True, False}


def test_blends_do_not_depend_on_micro_batches_or_workers():
    chance = RandomApply([EITHER], 0.7)
    _, expected = trained(chance, epochs=6, batch_size=4)
    assert 0 < np.isin(expected.mean((2, 3)), (0, 1)).all(1).sum() < len(expected)
    assert np.array_equal(trained(chance, epochs=6, batch_size=4, micro_batch_size=3)[1], expected)
    for workers in 0, 2:
        loader = DataLoader(list(zip(MARKED, LABELS, strict=True)), 4, num_workers=workers)
        assert np.array_equal(trained(chance, data=loader, epochs=6, micro_batch_size=2)[1], expected)
    loader = DataLoader(list(zip(MARKED, LABELS, strict=True)), batch_sampler=[[0, 1, 2, 3], [4, 5, 6]])
    assert np.array_equal(trained(chance, data=loader, epochs=6)[1], expected)
    assert not np.array_equal(trained(chance, seed=1, epochs=6, batch_size=4)[1], expected)


def test_a_run_resumes_to_the_same_bits_on_other_threads(tmp_path):
    def run(name, **options):
        return fit(make_trainer(tmp_path / name, augment=[v2.RandomCrop(8, 1), EITHER]), epochs=2, **options)

    whole = run("whole")
    for threads, stop in (3, 2), (2, 7), (1, None):
        tk.set_num_threads(threads)
        run("broken", resume=True, stop_after=stop)
    assert kept(tmp_path / "broken") == kept(tmp_path / "whole")
    plain, never = (fit(make_trainer(augment=given), epochs=1) for given in ([], [RandomApply([EITHER], 0)]))
    assert weights(plain.model) == weights(never.model)
    assert whole.evaluate(TRAIN) == make_trainer(model=whole.model, augment=[]).evaluate(TRAIN, batch_size=16)


RECIPE = """
model: [Flatten, {type: Linear, out_features: 3}]
data:
  train: photos
  val: photos
  augment:
    - {type: RandomResizedCrop, size: 8}
    - {type: RandomChoice, transforms: [{type: MixUp, alpha: 0.2}, CutMix]}
fit: {epochs: 2, batch_size: 5, micro_batch_size: 3}
"""


@pytest.mark.slow
def test_a_recipe_blends_and_its_checkpoint_needs_no_trust(trainkit):
    save_folder("photos", pixels(12))
    Path("recipe.yaml").write_text(RECIPE)
    assert "the training scores are those of blends" in trainkit("fit", "recipe.yaml", "--out", "whole").err
    trainkit("fit", "recipe.yaml", "--out", "broken", "--stop-after", "2")
    trainkit("resume", "broken/checkpoints/last.safetensors")
    assert kept("broken") == kept("whole")
    assert len(tk.predict("whole", "photos").outputs) == 12
    printed = trainkit("fit", "recipe.yaml", "data.augment=[MixUp, CutMix]", code=2).err
    assert "data.augment" in printed and "put them in one RandomChoice" in printed


IMAGES, THREE = pixels(6), np.arange(6) % 3


class TwoInputs(nn.Linear):
    def forward(self, a, b):
        return super().forward(a + b)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"augment": [MixUp(), v2.RandomErasing()]}, "put MixUp last in"),
        ({"augment": [Compose([MixUp(), RandomApply([CutMix()])])]}, "blended once"),
        ({"augment": [RandomChoice([MixUp(), v2.RandomErasing()])]}, "RandomErasing takes one image"),
        ({"augment": [], "transforms": [MixUp()]}, "blends a whole batch and its labels"),
        ({"loss": "MSELoss", "data": (IMAGES, np.full((6, 3), 0.3))}, "the task is regression"),
        ({"model": nn.Conv2d(3, 3, 1), "data": (IMAGES, IMAGES[:, 0] % 3)}, "label each pixel"),
        ({"loss": None, "step": lambda model, batch: model(batch[0]).sum()}, "call that in the step"),
        ({"model": TwoInputs(3, 3), "data": ((np.ones((6, 3)),) * 2, THREE)}, "the model has several"),
        ({"model": nn.EmbeddingBag(3, 3), "data": (THREE[:, None], THREE)}, "a batch of floats.*int64"),
        ({"model": nn.Linear(3, 3), "data": (np.ones((6, 3)), THREE), "augment": [CutMix()]}, r"\(N, C, H, W\)"),
        ({"model": nn.LazyLinear(2), "data": "table.csv"}, "a table's categories"),
        (
            {"data": DataLoader(list(zip(IMAGES, THREE, strict=True)), 6, collate_fn=lambda x: default_collate(x[:4]))},
            "the collate_fn made 4 of 7",
        ),
    ],
)
def test_runs_that_it_does_not_suit_are_refused(change, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("table.csv").write_text("size,kind\n" + "1.5,a\n2.5,b\n" * 4)
    options = {
        "model": classifier(),
        "loss": "CrossEntropyLoss",
        "augment": [MixUp()],
        "data": (IMAGES, THREE),
    } | change
    data = options.pop("data")
    trainer = tk.Trainer(optimizer="adam", verbose=False, **options)
    with pytest.raises(tk.InputError, match=message):
        trainer.fit(data)
    assert trainer.step == 0


@pytest.mark.parametrize(
    ("mixer", "labels", "message"),
    [
        (MixUp(), LABELS, "needs num_classes"),
        (MixUp(num_classes=2), LABELS, "got the label 2"),
        (CutMix(num_classes=3), LABELS[1:], r"of shape \(7,\) as labels"),
        (CutMix(num_classes=3), np.eye(COUNT), r"shares of shape \(7, 3\)"),
    ],
)
def test_labels_that_do_not_suit_a_call_are_refused(mixer, labels, message):
    with pytest.raises(tk.InputError, match=message):
        mixer(MARKED, labels)
