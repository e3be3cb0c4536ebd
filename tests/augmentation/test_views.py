import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trainkit as tk
import trainkit.nn.functional as F
from tests.augmentation.support import classifier, pixels, save_folder
from tests.recipe.support import rows_of, weights_of
from trainkit import nn
from trainkit.data import CenterCrop, Normalize, Pad
from trainkit.transforms import Compose

IMAGES, LABELS = pixels(12), np.arange(12) % 3
RECIPE = """
model: [Flatten, {type: Linear, out_features: 3}]
data:
  train: photos
  val: photos
  transforms: [{type: CenterCrop, size: 8}, {type: Normalize, mean: 0.5, std: 0.25}]
  augment: [{type: RandomCrop, size: 8}, AlternatingFlip]
  views: ten_crop
fit: {epochs: 2, batch_size: 5}
"""


def crops_of(x, size=8):
    top, left = (round((length - size) / 2) for length in x.shape[-2:])
    ends = slice(size), slice(-size, None)
    return [x[..., top : top + size, left : left + size], *(x[..., down, across] for down in ends for across in ends)]


@pytest.mark.parametrize("wrap", [list, Compose])
@pytest.mark.parametrize(("views", "count"), [("none", 1), ("mirror", 2), ("five_crop", 5), ("ten_crop", 10)])
def test_outputs_are_the_mean_over_the_views(views, count, wrap):
    x, model, normalize = pixels(12, 11, 14), classifier(), Normalize([0.1, 0.5, 0.7], 0.3)
    seen = crops_of(x)[: 5 if "crop" in views else 1]
    seen += [crop[..., ::-1] for crop in seen] if count > len(seen) else []
    expected = np.mean([tk.Trainer(model, transforms=[normalize]).predict(view.copy()) for view in seen], 0)
    trainer = tk.Trainer(model, "CrossEntropyLoss", metrics=["accuracy"], transforms=wrap([CenterCrop(8), normalize]))
    found = trainer.predict(x, views=views)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert np.array_equal(trainer.predict(x, batch_size=5, views=views), found)
    assert trainer.evaluate(x, LABELS, views=views) == pytest.approx(
        {
            "loss": F.cross_entropy(tk.tensor(expected), tk.tensor(LABELS)).item(),
            "accuracy": np.mean(expected.argmax(1) == LABELS),
        },
        abs=1e-5,
    )


def test_crops_of_an_image_that_is_too_small_get_the_border():
    x, model = pixels(2, 6, 10), classifier()
    found = tk.Trainer(model, transforms=[CenterCrop(8)], views="five_crop").predict(x)
    bordered = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)])
    expected = np.mean([tk.Trainer(model).predict(crop.copy()) for crop in crops_of(bordered)], 0)
    np.testing.assert_allclose(found, expected, atol=1e-5)


class TwoWays(nn.Module):
    def forward(self, image, mask, extra):
        return {"picture": image * mask[:, None], "corner": image[:, :, 0, 0] + extra}


def test_a_picture_is_mirrored_back_and_other_inputs_stay():
    image, mask = IMAGES / np.float32(255), (IMAGES[:, 0] > 99).astype(np.float32)
    extra = image[:, :, 3, 3].copy()
    found = tk.Trainer(TwoWays(), views="mirror").predict({"image": image, "mask": mask, "extra": extra})
    assert np.array_equal(found["picture"], image * mask[:, None])
    np.testing.assert_allclose(found["corner"], (image[:, :, 0, 0] + image[:, :, 0, -1]) / 2 + extra, atol=1e-6)


class EndsInAFunction(nn.Module):
    def forward(self, x):
        return (x[:, 0, 0, :1] - 0.5).sigmoid()


def test_a_mean_of_probabilities_is_still_read_as_probabilities():
    trainer = tk.Trainer(EndsInAFunction(), "MSELoss", metrics=["accuracy"], views="mirror")
    says_yes = (trainer.predict(IMAGES) > 0.5).astype(np.float32)
    assert 0 < says_yes.mean() < 1
    assert trainer.evaluate(IMAGES, says_yes)["accuracy"] == 1


def test_validation_and_all_commands_agree(trainkit):
    images, labels = save_folder("photos", pixels(12, 11, 14))
    Path("recipe.yaml").write_text(RECIPE)
    trainkit("fit", "recipe.yaml", "--out", "run")
    best = min(row["val_loss"] for row in rows_of("run"))
    printed = json.loads(trainkit("evaluate", "run", "--json").out)
    assert (printed["views"], printed["loss"]) == ("ten_crop", pytest.approx(best, rel=1e-5))
    assert "averaged over five crops" in trainkit("evaluate", "run").out

    outputs = tk.Predictor("run")("photos").outputs
    assert F.cross_entropy(tk.tensor(outputs), tk.tensor(labels)).item() == pytest.approx(best, rel=1e-5)
    assert np.array_equal(tk.predict("run", np.stack(images)).outputs, outputs)
    trainkit("export", "run", "-o", "small.safetensors", "--model-only")
    assert np.array_equal(tk.predict("small.safetensors", "photos").outputs, outputs)
    assert "the graph computes one view" in trainkit("export", "run", "-o", "model.onnx").err

    trainkit("fit", "recipe.yaml", "--out", "plain", "data.views=none")
    assert weights_of("plain") == weights_of("run")
    trainkit("predict", "plain", "photos", "--views", "ten_crop", "-o", "chosen.npy")
    assert np.array_equal(np.load("chosen.npy"), outputs)
    turned_off = json.loads(trainkit("evaluate", "run", "--views", "none", "--json").out)
    assert (
        turned_off == tk.Predictor("plain").evaluate() != printed == tk.Predictor("plain", views="ten_crop").evaluate()
    )
    assert "data.views: ten_crop -> mirror" in trainkit("resume", "run", "data.views=mirror").err


def test_mask_files_are_averaged_too(trainkit):
    model = nn.Conv2d(3, 2, 3, padding=1)
    tk.Trainer(model, "CrossEntropyLoss", "adam", out="run", verbose=False).fit(IMAGES, IMAGES[:, 0] // 128)
    np.save("x.npy", IMAGES)
    plain, mirrored = (tk.Trainer(model).predict(x.copy()) for x in (IMAGES, IMAGES[..., ::-1]))
    trainkit("predict", "run", "x.npy", "-o", "masks", "--views", "mirror")
    written = np.stack([np.asarray(Image.open(f"masks/{number}.png")) > 0 for number in range(len(IMAGES))])
    assert np.array_equal(written, (plain + mirrored[..., ::-1]).argmax(1))
    assert not np.array_equal(written, plain.argmax(1))


@pytest.mark.parametrize(
    ("model", "x", "options", "message"),
    [
        (nn.Identity(), np.zeros((4, 9), np.float32), {}, r"are for images of shape \(C, H, W\)"),
        (nn.Identity(), np.zeros((4, 9, 9), np.float32), {}, r"a sample has \(9, 9\)"),
        (nn.Identity(), IMAGES.transpose(0, 2, 3, 1), {}, r"a sample has \(8, 8, 3\)"),
        (nn.Flatten(2), IMAGES, {}, "neither one row of numbers nor a picture"),
        (nn.Identity(), IMAGES, {"views": "ten_crop"}, "and there is none"),
        (nn.Identity(), IMAGES, {"views": "ten_crop", "transforms": [CenterCrop(6)]}, "each crop shows another part"),
        (nn.Flatten(), IMAGES, {"views": "ten_crop", "transforms": [CenterCrop(6), Pad(1)]}, "they end in Pad"),
        (nn.Flatten(), IMAGES, {"views": "flip"}, "views must be"),
    ],
)
def test_views_that_mean_nothing_are_refused(model, x, options, message):
    with pytest.raises(tk.InputError, match=message):
        tk.Trainer(model, **{"views": "mirror"} | options).predict(x)


def test_fit_refuses_them_before_its_first_step(trainkit):
    def step(model, batch):
        return F.cross_entropy(model(batch[0]), batch[1])

    with pytest.raises(tk.InputError, match="calls the model itself"):
        tk.Trainer(classifier(), None, "adam", step=step, views="mirror").fit(IMAGES, LABELS)
    np.savez("rows.npz", x=np.ones((12, 4), np.float32), y=LABELS)
    Path("recipe.yaml").write_text("model: [{type: Linear, out_features: 3}]\ndata: {train: rows.npz, views: mirror}")
    assert "data.views: the views 'mirror' are for images" in trainkit("fit", "recipe.yaml", code=2).err
