"""Whatever moves an image's pixels moves its mask's."""

from pathlib import Path

import numpy as np
import pytest

import trainkit as tk
from trainkit import nn, optim
from trainkit import transforms as T
from trainkit.data.loader import Loader
from trainkit.data.opening import as_source

IMAGES = np.random.default_rng(0).integers(1, 256, (24, 1, 12, 10)).astype(np.uint8)
MOVES = [
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomCrop(8, padding=3),
    T.RandomCrop(14, pad_if_needed=True, padding_mode="reflect"),
    T.CenterCrop(7),
    T.Pad(2),
    T.RandomRotation(40),
    T.Resize((7, 15), "nearest"),
    T.RandomResizedCrop(9, interpolation="nearest"),
    T.Compose([T.RandomHorizontalFlip(), T.RandomApply([T.RandomCrop((12, 10), padding=2)])]),
    T.Lambda(lambda image: T.RandomVerticalFlip()(image)),
]


def loaded(data, transforms):
    return Loader(as_source(data), transforms, 0).load(np.arange(len(IMAGES)), 3)


def as_bytes(images):
    return np.rint(images.numpy() * 255)


@pytest.mark.parametrize("move", MOVES, ids=lambda transform: type(transform).__name__)
@pytest.mark.parametrize("masks", [IMAGES, IMAGES[:, 0].astype(np.int64), IMAGES.astype(np.float32)], ids=np.shape)
@pytest.mark.parametrize("as_dataset", [False, True])
def test_a_mask_that_equals_its_image_still_does(move, masks, as_dataset):
    batch = loaded(list(zip(IMAGES, masks, strict=True)) if as_dataset else (IMAGES, masks), [move])
    assert not np.array_equal(as_bytes(batch.inputs), IMAGES)
    np.testing.assert_array_equal(batch.targets.numpy().reshape(batch.inputs.shape), as_bytes(batch.inputs))
    np.testing.assert_array_equal(batch.inputs.numpy(), loaded(IMAGES, [move]).inputs.numpy())


def test_masks_keep_their_labels():
    masks = np.where(IMAGES[:, 0] > 127, 9, 4)
    transforms = [T.Resize(31), T.RandomResizedCrop(16), T.ColorJitter(0.5), T.Pad(1, fill=200), T.Normalize(0.5, 2)]
    targets = loaded((IMAGES, masks), transforms).targets.numpy()
    assert targets.shape == (24, 18, 18) and np.unique(targets).tolist() == [0, 4, 9]


def test_among_several_inputs_and_targets_only_images_and_masks_move():
    rows, labels = np.arange(48.0).reshape(24, 2), np.arange(24)
    data = {"left": IMAGES, "right": IMAGES, "rows": rows}, {"mask": IMAGES[:, 0], "kind": labels}, labels / 2
    batch = loaded(data, [T.RandomCrop(6), T.RandomHorizontalFlip()])
    for moved in as_bytes(batch.inputs["right"]), batch.targets["mask"].numpy()[:, None]:
        np.testing.assert_array_equal(moved, as_bytes(batch.inputs["left"]))
    assert batch.inputs["left"].shape == (24, 1, 6, 6) and batch.inputs["rows"].tolist() == rows.tolist()
    assert batch.targets["kind"].tolist() == labels.tolist() and batch.weights.tolist() == (labels / 2).tolist()


def trainer_for(model, loss, **options):
    return tk.Trainer(model, loss, optim.Adam(model.parameters(), 0.1), verbose=False, **options)


def test_flips_cost_no_accuracy():
    options = {"transforms": [T.Normalize(0.5, 0.1)], "augment": [T.RandomHorizontalFlip(), T.RandomVerticalFlip()]}
    trainer = trainer_for(nn.Conv2d(1, 2, 3, padding=1), nn.CrossEntropyLoss(), metrics=["accuracy"], **options)
    history = trainer.fit((IMAGES, IMAGES[:, 0] > 127), epochs=8, batch_size=4)
    assert history["accuracy"][-1] > 0.97


def test_a_model_that_undoes_a_resize_gets_targets_of_the_first_size():
    model = nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(1, 1, 1))
    trainer = trainer_for(model, nn.MSELoss(), transforms=[T.Resize((6, 5))], augment=[T.RandomHorizontalFlip()])
    data = IMAGES, IMAGES / 255
    history = trainer.fit(data, val=data)
    wanted = np.square(trainer.predict(IMAGES) - data[1]).mean()
    assert history["val_loss"][0] == pytest.approx(wanted) == trainer.evaluate(data)["loss"]


def test_what_masks_cannot_follow_is_named(capsys):
    def mirror(image):
        return image.flip(-1)

    trainer_for(nn.Conv2d(1, 1, 1), nn.MSELoss(), augment=[mirror]).fit((IMAGES, IMAGES / 255))
    assert "nothing else that mirror does" in capsys.readouterr().err
    trainer_for(nn.Conv2d(1, 1, 2, 2), nn.MSELoss(), augment=MOVES[:1]).fit((IMAGES, IMAGES[..., ::2, ::2] / 255))
    assert "(1, 6, 5) do not get RandomHorizontalFlip" in capsys.readouterr().err
    trainer_for(nn.Conv2d(1, 1, 1), nn.MSELoss(), augment=MOVES[:1]).fit((IMAGES, IMAGES / 255))
    assert not capsys.readouterr().err


def test_every_built_in_transform_goes_in_a_recipe_and_needs_no_trust(trainkit):
    np.savez("data.npz", x=IMAGES.repeat(3, 1), y=np.arange(24) % 2)
    Path("recipe.yaml").write_text(
        "model: [Flatten, {type: Linear, out_features: 2}]\nfit: {epochs: 2, batch_size: 8}\n"
        "data:\n  train: data.npz\n"
        "  transforms: [Grayscale, {type: Pad, padding: 1}, {type: Compose, transforms: [ToPILImage, ToTensor]}]\n"
        "  augment: {type: RandomApply, transforms: {type: RandomRotation, degrees: 20}}\n"
    )
    trainkit("fit", "recipe.yaml", "--out", "whole")
    trainkit("fit", "recipe.yaml", "--out", "paused", "--stop-after", 2)
    changed = trainkit("fit", "recipe.yaml", "data.augment.p=1", "--out", "paused", "--resume", code=2).err
    assert "data.augment.0.p: 0.5 -> 1" in changed
    trainkit("resume", "paused")
    assert Path("paused/metrics.csv").read_text() == Path("whole/metrics.csv").read_text()
    assert len(tk.predict("paused", "data.npz")) == 24
    assert tk.load("paused")[1].in_features == 14 * 12


def test_masks_with_their_channel_last_get_a_warning(capsys):
    images = np.ones((4, 1, 8, 8), np.float32)
    model = nn.Conv2d(1, 1, 1)
    trainer = tk.Trainer(model, lambda output, mask: output.mean(), "sgd", augment=[tk.data.RandomHorizontalFlip()])
    trainer.fit(images, images.transpose(0, 2, 3, 1))
    assert "channels first" in capsys.readouterr().err
