"""Segmentation from a folder with images/ and masks/."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

import trainkit as tk
from trainkit.data.kinds import MaskKind
from trainkit.data.kinds.masks.legend import IGNORED
from trainkit.data.loader import Loader
from trainkit.errors import InputError

COLOURS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)
ONE_LAYER = """
data: {{train: data, val: 0.25}}
model: [{{type: Conv2d, out_channels: {outputs}, kernel_size: 1}}]
loss: {loss}
fit: {{epochs: 1}}
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(number, size=(16, 16), classes=3):
    coarse = np.random.default_rng(number).permutation(np.arange(16) % classes).reshape(4, 4).astype(np.uint8)
    return coarse.repeat(size[0] // 4, 0).repeat(size[1] // 4, 1)


def with_palette(labels, colours=COLOURS):
    image = Image.fromarray(labels)
    image.putpalette(np.ravel(colours).tolist() + [0] * (768 - np.size(colours)))
    return image


def save(folder, as_mask=Image.fromarray, numbers=range(4), size=(16, 16), classes=3, ending=".png"):
    for part in "images", "masks":
        Path(folder, part).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        labels = blocks(number, size, classes)
        Image.fromarray(labels * 100).save(f"{folder}/images/{number}.bmp")
        as_mask(labels).save(f"{folder}/masks/{number}{ending}")
    return folder


FORMS = {
    "numbers": (Image.fromarray, ["0", "1", "2"]),
    "shades": (lambda labels: Image.fromarray(np.uint8([0, 128, 255])[labels]), ["0", "128", "255"]),
    "16 bits": (lambda labels: Image.fromarray(np.uint16([0, 7, 1000])[labels]), ["0", "7", "1000"]),
    "bits": (lambda labels: Image.fromarray(labels > 0), ["0", "255"]),
    "palette": (with_palette, ["0", "1", "2"]),
    "black palette": (lambda labels: with_palette(labels, [0, 0, 0]), ["0", "1", "2"]),
    "colours": (lambda labels: Image.fromarray(COLOURS[[0, 2, 1]][labels]), ["0", "#008000", "#800000"]),
    "alpha": (lambda labels: Image.fromarray(np.uint8([[0, 0, 0, 255], [0, 0, 0, 0]])[labels]), ["0", "#00000000"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_classes_are_the_values_or_colours_and_are_written_back(form):
    as_mask, classes = FORMS[form]
    data = tk.data.load(save("data", as_mask, classes=len(classes)))
    labels = blocks(1, classes=len(classes))
    assert data.classes == classes
    assert np.array_equal(data[1][1], labels)
    data.legend.picture(labels).save("written.png")
    with Image.open("written.png") as written:
        assert np.array_equal(written.convert("RGBA"), as_mask(labels).convert("RGBA"))
        assert form == "bits" or np.array_equal(written, as_mask(labels))


def test_a_reordered_palette_or_plain_colours_mean_the_same_classes():
    train = tk.data.load(save("train", with_palette))
    save("val", lambda labels: with_palette(2 - labels, COLOURS[::-1]), [0])
    save("val", lambda labels: Image.fromarray(COLOURS[labels]), [1], ending="_mask.png")
    save("val", numbers=[2])
    val = tk.data.opening.as_source_like("val", train.preprocessing)
    assert all(np.array_equal(val[number][1], blocks(number)) for number in range(3))


def test_255_beside_numbered_classes_is_neither_learned_nor_scored(trainkit):
    save("data", lambda labels: Image.fromarray(np.uint8([0, 1, 255])[labels]), range(5))
    assert np.array_equal(tk.data.load("data")[0][1], np.array([0, 1, IGNORED])[blocks(0)])
    assert "3 classes: 0, 1, 255" in trainkit("init", "data", "--ignore-value", "none", "-o", "all.yaml").err
    assert "2 classes: 0, 1; 255 is ignored" in trainkit("init", "data").err
    trainkit("fit", "recipe.yaml", "fit.epochs=1", "model.width=4", "--out", "run")
    by_class = json.loads(trainkit("evaluate", "run", "--json").out)["per_class"]
    assert {name: own["samples"] for name, own in by_class.items()} == {"0": 6 * 16, "1": 5 * 16}


@pytest.mark.parametrize(
    ("values", "outputs", "loss", "problem"),
    [
        ([0, 1, 2], 2, "CrossEntropyLoss", "3 classes, 0, 1, 2, and the model has 2"),
        ([0, 1, 255], 1, "BCEWithLogitsLoss", "cannot leave out"),
        ([0, 128, 255], 3, "{ignore_index: 255}", "set data.ignore_value"),
    ],
    ids=["few outputs", "no way to ignore", "a class"],
)
def test_a_model_or_loss_that_does_not_suit_the_masks_is_refused(trainkit, values, outputs, loss, problem):
    save("data", lambda labels: Image.fromarray(np.uint8(values)[labels]))
    Path("recipe.yaml").write_text(ONE_LAYER.format(outputs=outputs, loss=loss))
    assert problem in trainkit("fit", "recipe.yaml", code=2).err


def test_the_loss_may_name_the_ignored_value_too(trainkit):
    save("data", lambda labels: Image.fromarray(np.uint8([0, 1, 255])[labels]))
    scores = []
    for run, loss in ("plain", "CrossEntropyLoss"), ("named", "{ignore_index: 255}"):
        Path("recipe.yaml").write_text(ONE_LAYER.format(outputs=2, loss=loss))
        trainkit("fit", "recipe.yaml", "--out", run)
        scores.append(json.loads(trainkit("evaluate", run, "--json").out))
    assert scores[0] == scores[1]


def test_masks_move_with_their_images():
    steps = [tk.data.Resize((32, 32), "nearest"), tk.data.RandomCrop(20), tk.data.RandomHorizontalFlip()]
    for transforms in steps, [*steps, lambda image: image]:
        batch = Loader(tk.data.load(save("data")), transforms, 0).load(np.arange(4))
        assert np.array_equal(np.rint(batch.inputs.numpy()[:, 0] * 2.55), batch.targets.numpy())


@pytest.mark.slow
def test_from_init_to_masks_at_each_inputs_own_size(trainkit):
    save("data/train", with_palette, range(8)), save("data/val", with_palette, [8, 9])
    trainkit("init", "data")
    settings = "recipe.yaml", "schedule=null", "model.width=4", "optimizer.lr=0.03"
    trainkit("fit", *settings, "fit.epochs=14", "--out", "whole")
    trainkit("fit", *settings, "fit.epochs=1", "--out", "halves")
    trainkit("resume", "halves", "fit.epochs=14")
    whole, halves = (tk.load(f"{run}/checkpoints/last.safetensors").state_dict() for run in ("whole", "halves"))
    assert all(tk.equal(whole[key], halves[key]) for key in whole)

    scores = json.loads(trainkit("evaluate", "whole", "--json").out)
    trainkit("predict", "whole", "data/val", "-o", "out")
    found, truth = np.stack([Image.open(f"out/{n}.png") for n in (8, 9)]) == 1, np.stack([blocks(8), blocks(9)]) == 1
    assert scores["per_class"]["1"]["dice"] == pytest.approx(2 * (found & truth).sum() / (found.sum() + truth.sum()))
    assert scores["per_class"]["1"]["iou"] == pytest.approx((found & truth).sum() / (found | truth).sum())
    assert "part of a data set" in trainkit("predict", "whole", "data/val", "-o", "data/val/masks", code=2).err

    shutil.copy("whole/checkpoints/best.safetensors", "model.safetensors")
    shutil.rmtree("data"), shutil.rmtree("whole")
    trainkit("predict", "model.safetensors", save("new", numbers=[20], size=(40, 28)) + "/images", "-o", "out")
    with Image.open("out/20.png") as mask:
        assert (np.asarray(mask.convert("RGB")) == COLOURS[blocks(20, (40, 28))]).all(-1).mean() > 0.7
    shutil.copy("new/masks/20.png", "new/images")
    assert "several inputs" in trainkit("predict", "model.safetensors", "new/images", "-o", "out", code=2).err


@pytest.mark.parametrize(("outputs", "loss", "classes"), [(3, "CrossEntropyLoss", 3), (1, "BCEWithLogitsLoss", 2)])
def test_a_predictor_gives_the_masks_that_are_written(trainkit, outputs, loss, classes):
    save("data", lambda labels: Image.fromarray(labels * 100), classes=classes)
    Path("recipe.yaml").write_text(ONE_LAYER.format(outputs=outputs, loss=loss))
    trainkit("fit", "recipe.yaml", "data.transforms=[{type: Resize, size: [8, 8]}]", "--out", "run")
    save("new", numbers=[1], size=(40, 28)), save("new", numbers=[2], size=(12, 20))
    trainkit("predict", "run", "new/images", "-o", "out")
    predictor = tk.Predictor("run")
    written = [np.asarray(Image.open(f"out/{number}.png")).tolist() for number in (1, 2)]
    assert [mask.tolist() for mask in predictor("new/images").values] == written
    found = predictor(Path("new/images/1.bmp").read_bytes())
    assert found.values.tolist() == written[:1]
    assert found.labels[0].shape == found.to_pandas()["label"][0].shape == (40, 28)


@pytest.mark.parametrize("from_python", [False, True])
def test_a_run_that_took_images_and_masks_for_classes_resumes_so(trainkit, monkeypatch, capsys, from_python):
    save("data")
    Path("r.yaml").write_text("data: {train: data, val: 0.25}\nmodel: [Flatten, {type: Linear, out_features: 2}]")

    def fit(out, epochs, resume=False):
        if not from_python:
            return trainkit("fit", "r.yaml", f"fit.epochs={epochs}", "--out", out, *["--resume"] * resume).err
        tk.manual_seed(0)
        model = tk.nn.Sequential(tk.nn.Flatten(), tk.nn.Linear(256, 2))
        tk.Trainer(model, "CrossEntropyLoss", "adam", out=out).fit("data", val=0.25, epochs=epochs, resume=resume)
        return capsys.readouterr().err

    with monkeypatch.context() as as_in_the_first_release:
        as_in_the_first_release.setattr(MaskKind, "recognises", lambda *arguments: False)
        fit("whole", 2), fit("half", 1)
    assert "takes the folders images and masks for classes" in fit("half", 2, resume=True)
    assert Path("half/metrics.csv").read_text() == Path("whole/metrics.csv").read_text()


def test_all_faulty_files_are_named_at_once(trainkit):
    save("data", numbers=range(7))
    for name in "masks/0.png", "masks/1.png", "images/2.bmp":
        Path("data", name).unlink()
    Image.new("L", (9, 16)).save("data/masks/3.png")
    Path("data/masks/4.png").write_text("not a picture")
    message = trainkit("init", "data", code=2).err
    for problem in "0.bmp has no mask", "1.bmp has no mask", "2.png has no image", "3.png is 16 x 9", "4.png cannot":
        assert problem in message


def test_a_validation_mask_with_a_new_value_is_refused(trainkit):
    save("data/train", classes=2), save("data/val", numbers=[7])
    assert "7.png has 2, where the classes are 0, 1" in trainkit("init", "data", code=2).err


@pytest.mark.parametrize("ending", [".jpg", ".png"])
def test_blurred_masks_need_a_threshold_which_init_writes(trainkit, ending):
    blur = ImageFilter.GaussianBlur(0.8)
    save("data", lambda labels: Image.fromarray(labels * 255).filter(blur), size=(64, 64), classes=2, ending=ending)
    with pytest.raises(InputError, match="blended values"):
        tk.data.load("data")
    assert "2 classes: 0, 255" in trainkit("init", "data").err
    assert "mask_threshold: 128" in Path("recipe.yaml").read_text()


@pytest.mark.parametrize(
    ("first", "second", "problem"),
    [
        (Image.fromarray, lambda labels: Image.fromarray(labels * 255), "some masks have 1 and others 255"),
        (Image.fromarray, with_palette, "save all masks in one way"),
        (lambda labels: Image.fromarray(labels * 0), lambda labels: Image.fromarray(labels * 0), "have only 0"),
    ],
    ids=["1 and 255", "numbers and colours", "blank"],
)
def test_masks_whose_classes_are_unclear_are_refused(first, second, problem):
    save("data", first, [0, 1], classes=2), save("data", second, [2, 3], classes=2)
    with pytest.raises(InputError, match=problem):
        tk.data.load("data")


def test_splits_inside_the_images_folder_are_pointed_out(trainkit):
    for split, number in ("train", 0), ("train", 1), ("test", 2):
        for part, ending in ("images", "bmp"), ("masks", "png"):
            Path("data", part, split).mkdir(parents=True, exist_ok=True)
            shutil.copy(f"{save('flat')}/{part}/{number}.{ending}", f"data/{part}/{split}")
    assert "named like splits" in trainkit("init", "data").err


def test_a_changed_mask_changes_the_fingerprint():
    before = tk.data.load(save("data")).fingerprint()
    Image.fromarray(blocks(9)).save("data/masks/0.png")
    assert tk.data.load("data").fingerprint() != before


def test_unet_takes_any_size():
    model = tk.models.UNet(5, in_channels=1, width=4, depth=3)
    scores = model(tk.randn(2, 1, 13, 22))
    scores.square().sum().backward()
    assert scores.shape == (2, 5, 13, 22)
    assert all(weight.grad.abs().sum() > 0 for weight in model.parameters())
