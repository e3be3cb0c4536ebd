"""Image folders as people really lay them out: splits, numbered classes, copies, and files that lose their detail."""

import json
import shutil
import struct
import sys
import types
import zlib
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import trainkit as tk
from trainkit import datasets, nn, optim
from trainkit import transforms as T
from trainkit.data import ImageFolder, image_decoding
from trainkit.data.kinds.images import folders
from trainkit.utils.data import DataLoader, Subset, random_split


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def fill(*paths, count=2):
    numbers = np.random.default_rng(0)
    for path in paths:
        for number in range(count):
            save(f"{path}/{number}.png", numbers.integers(0, 256, (8, 8), np.uint8))


def data_of_init(trainkit):
    said = trainkit("init", "photos").err
    return yaml.safe_load(Path("recipe.yaml").read_text())["data"], said


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("training_set", "test_set"),
        ("Train", "Valid"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("TRAIN", "TEST"),
        ("trainset", "valset"),
        ("TrainingImages", "Testing Images"),
        ("signs-train", "signs-test"),
        ("train2019", "val2019"),
        ("scans/train/images", "scans/validation/images"),
    ],
)
def test_splits_are_not_classes(train, val, trainkit):
    fill(*(f"photos/{part}/{name}" for part in (train, val) for name in ("cat", "dog")))
    data, said = data_of_init(trainkit)
    assert (data["train"], data["val"]) == (f"photos/{train}", f"photos/{val}") and "2 classes: cat, dog" in said
    with pytest.raises(tk.InputError, match="which are not classes"):
        ImageFolder("photos/scans" if "scans" in train else "photos")


def test_classes_may_be_named_like_splits(trainkit):
    fill("photos/train_station/platform", "photos/test_tube/empty", "photos/bullet_train/fast")
    assert "3 classes" in data_of_init(trainkit)[1]


def test_splits_without_classes_are_named(trainkit, capsys):
    fill("photos/train", "photos/test")
    assert "has no classes" in trainkit("init", "photos", code=2).err
    assert ImageFolder("photos").classes == ["test", "train"] and "named like splits" in capsys.readouterr().err


def test_a_folder_that_was_unpacked_into_its_own_name():
    fill("seg_test/seg_test/cat", "seg_test/seg_test/dog", "more/cat/2024")
    assert ImageFolder("seg_test").classes == ["cat", "dog"] and ImageFolder("more").classes == ["cat"]


@pytest.mark.parametrize("unlabelled", ["test", "test/test", "test/unknown", "val/images"])
def test_an_unlabelled_folder_is_left_out(unlabelled, trainkit):
    fill("photos/train/a", "photos/train/b", f"photos/{unlabelled}")
    data, said = data_of_init(trainkit)
    assert data["val"] == 0.2 and f"Left out {Path('photos', unlabelled.split('/')[0])}" in said


def trainer(outputs, **options):
    tk.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, outputs))
    adam = optim.Adam(model.parameters(), 0.1)
    return tk.Trainer(model, nn.CrossEntropyLoss(), adam, metrics=["accuracy"], verbose=False, **options)


def test_copies_across_splits_are_named(trainkit, capsys):
    fill("photos/train/a", "photos/train/b", "photos/val/a", "photos/val/b")
    trainer(2).fit("photos/train", "photos/val")
    trainer(2).fit("photos/train", "photos/train")
    assert "copies" not in capsys.readouterr().err
    shutil.copy("photos/train/a/1.png", "photos/val/b/again.png")
    pair = f"{Path('photos/val/b/again.png')} is {Path('photos/train/a/1.png')}"
    assert pair in data_of_init(trainkit)[1]
    trainer(2).fit("photos/train", "photos/val")
    said = capsys.readouterr().err
    assert pair in said and "1 of the 5" in said
    grey = T.Compose([T.Grayscale(), T.ToTensor()])
    trainer(2).fit(*(DataLoader(datasets.ImageFolder(f"photos/{part}", grey)) for part in ("train", "val")))
    assert pair in capsys.readouterr().err


def test_init_names_copies_in_a_test_set_beside_the_validation_set(trainkit):
    fill("photos/train/a", "photos/train/b", "photos/val/a", "photos/test/b")
    shutil.copy("photos/train/a/1.png", "photos/test/b/again.png")
    assert f"1 of the images in {Path('photos/test')}" in data_of_init(trainkit)[1]


@pytest.mark.slow
def test_a_run_that_took_splits_for_classes_goes_on_with_a_warning(trainkit, monkeypatch):
    fill("photos/training_set/a", "photos/test_set/a", count=4)
    Path("r.yaml").write_text(
        "model: [Flatten, {type: Linear, out_features: 2}]\ndata: {train: photos, val: 0.3}\nfit: {epochs: 2}"
    )
    with monkeypatch.context() as as_first_released:
        as_first_released.setattr(folders, "check_classes", lambda *_: None)
        trainkit("fit", "r.yaml", "--out", "run", "--stop-after", 1)
    for command in "resume", "evaluate":
        assert "takes the splits test_set, training_set for classes" in trainkit(command, "run").err
    assert "which are not classes" in trainkit("fit", "r.yaml", "--out", "fresh", code=2).err


def test_copies_on_both_sides_of_a_share_are_named(capsys):
    fill("photos/a", "photos/b", count=1)
    for name in "ab":
        shutil.copy(f"photos/{name}/0.png", f"photos/{name}/copy.png")
    trainer(2).fit("photos", val=0.5)
    assert "2 of the 2 validation images" in capsys.readouterr().err


def numbered(names, root="photos"):
    """Write a folder in which one bright pixel tells the class, and return the same data as arrays."""
    y = np.array([int(name) for name in names] * 3)
    x = np.zeros((len(y), 1, 8, 8), np.uint8)
    x.reshape(len(y), -1)[np.arange(len(y)), y] = 255 - np.arange(len(y))
    for place, image in enumerate(x):
        save(f"{root}/{names[place % len(names)]}/{place}.png", image[0])
    return x, y


TWELVE = list(map(str, range(12)))


@pytest.mark.parametrize("names", [TWELVE, ["1", "2", "10"], ["01", "02", "03"]], ids=["from 0", "gaps", "padded"])
def test_numbered_folders_match_numbered_labels(names, trainkit):
    x, y = numbered(names)
    np.savez("same.npz", x=x, y=y)
    fitted = trainer(len(names), out="run")
    assert ImageFolder("photos").classes == names == tk.data.Arrays(x, np.resize(names, len(x))).classes
    assert fitted.fit("photos", (x, y), epochs=3)["val_accuracy"][-1] == 1
    assert json.loads(trainkit("evaluate", "run", "same.npz", "--json").out)["accuracy"] == 1
    assert fitted.evaluate((x, np.arange(len(y)) % len(names)))["accuracy"] == 1  # the classes' places still serve


def test_a_model_of_numbered_labels_takes_a_folder_with_some_of_them(trainkit):
    x, y = numbered(TWELVE)
    numbered(["2", "7", "11"], "some")
    assert trainer(12, out="run").fit((x, y), "some", epochs=3)["val_accuracy"][-1] == 1
    assert json.loads(trainkit("evaluate", "run", "some", "--json").out)["accuracy"] == 1


@pytest.mark.parametrize("wrap", [lambda part: part, DataLoader], ids=["subset", "loader"])
def test_part_of_a_folder_with_fewer_classes_is_numbered_as_in_training(wrap):
    numbered(TWELVE)
    numbered(["2", "7", "11"], "some")
    fitted = trainer(12)
    fitted.fit("photos", epochs=3)
    assert fitted.evaluate(wrap(Subset(ImageFolder("some"), range(1, 5))))["accuracy"] == 1


@pytest.mark.slow
def test_a_run_on_a_random_split_that_put_10_before_2_resumes(monkeypatch):
    def fit(out, **options):
        parts = random_split(ImageFolder("photos"), [0.75, 0.25], tk.Generator().manual_seed(1))
        return trainer(12, out=out).fit(*map(DataLoader, parts), epochs=2, **options)

    numbered(TWELVE)
    with monkeypatch.context() as as_first_released:
        as_first_released.setattr(folders, "in_class_order", sorted)
        unbroken = fit(None)
        fit("run", stop_after=1)
    assert fit("run", resume=True) == unbroken
    fit("newer", stop_after=1)
    assert fit("newer", resume=True) == fit(None) != unbroken


def test_torchvision_s_folder_keeps_its_order():
    numbered(TWELVE)
    found = datasets.ImageFolder("photos")
    assert found.classes == sorted(TWELVE)
    assert all(Path(path).parent.name == found.classes[label] for path, label in found.samples)


@pytest.mark.slow
def test_a_run_that_put_10_before_2_resumes_and_scores(trainkit, monkeypatch):
    x, y = numbered(TWELVE)
    np.savez("same.npz", x=x, y=y)
    Path("r.yaml").write_text(
        "model: [Flatten, {type: Linear, out_features: 12}]\ndata: {train: photos, val: 0.3}\n"
        "optimizer: {type: Adam, lr: 0.1}\nfit: {epochs: 4}"
    )
    with monkeypatch.context() as as_first_released:
        as_first_released.setattr(folders, "in_class_order", sorted)
        unbroken = trainer(12).fit("photos", 0.3, epochs=3)["val_loss"]
        trainer(12, out="python").fit("photos", 0.3, epochs=3, stop_after=1)
        trainkit("fit", "r.yaml", "--out", "whole")
        trainkit("fit", "r.yaml", "--out", "a", "--stop-after", 1)
    shutil.copytree("a", "b")
    assert trainer(12, out="python").fit("photos", 0.3, epochs=3, resume=True)["val_loss"] == unbroken
    trainkit("resume", "a")
    trainkit("fit", "r.yaml", "--out", "b", "--resume")
    assert len({Path(run, "metrics.csv").read_text() for run in ("a", "b", "whole")}) == 1
    assert json.loads(trainkit("evaluate", "a", "same.npz", "--json").out)["accuracy"] == 1


@pytest.mark.parametrize(
    ("low", "high", "suffix", "is_noticed"),
    [(0, 4095, "png", True), (0, 16383, "tif", True), (32000, 33500, "png", True), (0, 60000, "png", False)],
)
def test_16_bit_images_that_lose_their_detail_are_noticed(low, high, suffix, is_noticed, capsys):
    for number in range(11):
        pixels = np.linspace(low, high if number else 65535, 64).astype(np.uint16)  # the first has hot pixels
        save(f"scans/a/{number}.{suffix}", pixels.reshape(8, 8))
    ImageFolder("scans")
    assert ("16-bit" in capsys.readouterr().err) == is_noticed


def test_dim_16_bit_colour_is_noticed_and_dim_bytes_are_not(capsys):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header, row = b"IHDR" + struct.pack(">2I5B", 1, 1, 16, 2, 0, 0, 0), struct.pack(">B3H", 0, 900, 2000, 4000)
    Path("deep.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, b"IDAT" + zlib.compress(row), b"IEND"]))
    )
    save("dark.png", np.ones((8, 8), np.uint8))
    tk.data.ImageFiles("dark.png")
    assert not capsys.readouterr().err
    tk.data.ImageFiles("deep.png")
    assert "from 3 to 15" in capsys.readouterr().err


@pytest.fixture
def heic_plugin(monkeypatch):
    """Call it with a stand-in for pillow_heif, or with None to have none installed."""

    def install(module):
        monkeypatch.setitem(sys.modules, "pillow_heif", module)
        image_decoding._formats.cache_clear()
        image_decoding.image_suffixes.cache_clear()

    image_decoding._formats()
    for registry in "ID", "OPEN", "EXTENSION":
        monkeypatch.setattr(Image, registry, getattr(Image, registry).copy())
    yield install
    image_decoding._formats.cache_clear()


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "renamed.jpg"])
def test_a_heic_photo_names_its_plug_in_and_uses_it(name, heic_plugin):
    Path(name).write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    heic_plugin(None)
    with pytest.raises(tk.InputError, match="pip install pillow-heif"):
        tk.data.ImageFiles(name)

    def register():
        Image.register_extension("HEIF", ".heic")
        Image.register_open("HEIF", lambda *_: Image.new("RGB", (5, 4), "red"), lambda start: b"ftypheic" in start)

    heic_plugin(types.SimpleNamespace(register_heif_opener=register))
    assert tk.data.ImageFiles(name)[0].shape == (3, 4, 5)
