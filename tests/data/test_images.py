import shutil
import struct
import threading
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image, ImageOps

import trainkit as tk
from trainkit.data import (
    CenterCrop,
    ColorJitter,
    ImageFiles,
    ImageFolder,
    Normalize,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
    image_decoding,
)
from trainkit.data.kinds.images import folders as images
from trainkit.data.loader import Loader
from trainkit.data.order import pieces
from trainkit.data.sources import Samples, Subset

COLOUR = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
GREY = COLOUR[..., 0]


def save(path, image=COLOUR, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return path


def photos(root, classes="ab", count=6, larger_by=0):
    numbers = np.random.default_rng(1)
    for name in classes:
        for i in range(count):
            shape = larger_by + 20 + i, larger_by + 30 - i, 3
            save(root / name / f"{i}.jpg", numbers.integers(0, 256, shape, np.uint8))
    return root


def large_photos(root):
    """These are too large to be cached as the folder is checked."""
    return photos(root, larger_by=110)


def read(path, mode):
    return ImageFiles(path, mode=mode)[0].transpose(1, 2, 0).squeeze()


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "webp"])
def test_every_exif_orientation_comes_out_upright(tmp_path, suffix):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[274] = orientation
        path = save(tmp_path / f"{orientation}.{suffix}", exif=exif)
        with path.open("rb") as file:
            expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
        assert expected.shape[:2] == ((16, 12) if orientation > 4 else (12, 16))
        np.testing.assert_array_equal(read(path, "RGB"), expected)
        assert ImageFiles(path).sizes == {expected.shape[:2]: 1}


@pytest.mark.parametrize(
    ("name", "image"),
    [
        *((f"16.{suffix}", GREY.astype(np.uint16) * 257) for suffix in ("png", "tif", "pgm")),
        ("big-endian.tif", (GREY.astype(np.uint16) * 256 + GREY // 2 + 64).astype(">u2")),
        ("unit.tif", GREY / np.float32(255)),
        ("float.tif", GREY.astype(np.float32)),
        ("int.tif", GREY.astype(np.int32)),
        *((f"{mode}.png", Image.fromarray(GREY).convert(mode)) for mode in ("LA", "P", "RGB", "RGBA")),
        *((f"{mode}.tif", Image.fromarray(GREY).convert(mode)) for mode in ("CMYK", "PA")),
        ("palette.gif", GREY),
    ],
)
def test_modes_and_depths_give_the_clean_files_pixels(tmp_path, name, image):
    save(tmp_path / "clean.png", GREY)
    path = save(tmp_path / name, image)
    assert ImageFiles(tmp_path).mode == "L"
    np.testing.assert_array_equal(read(path, "L"), GREY)
    np.testing.assert_array_equal(read(path, "RGB"), np.dstack([GREY] * 3))


@pytest.mark.parametrize(("bits", "is_white_zero"), [(12, False), (16, True), (8, True)])
def test_twelve_bit_and_white_is_zero_tiffs(tmp_path, bits, is_white_zero):
    """Written by hand, since Pillow writes neither."""
    white = 2**bits - 1
    values = np.rint(GREY / 255 * white).astype(int).ravel()
    values = white - values if is_white_zero else values
    data = values.astype("<u2" if bits == 16 else "u1").tobytes()
    if bits == 12:
        data = bytes.fromhex("".join(f"{value:03x}" for value in values))
    tags = {256: 16, 257: 12, 258: bits, 259: 1, 262: int(not is_white_zero), 273: 8, 278: 12, 279: len(data)}
    directory = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    content = b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + directory + bytes(4)
    (tmp_path / "scan.tif").write_bytes(content)
    np.testing.assert_array_equal(read(tmp_path / "scan.tif", None), GREY)


def test_one_bit_and_other_colour_spaces(tmp_path):
    np.testing.assert_array_equal(read(save(tmp_path / "1.png", GREY > 99), None), (GREY > 99) * 255)
    for mode in "LAB", "YCbCr":
        path = save(tmp_path / "x.tif", Image.new("RGB", (4, 4), (200, 90, 40)).convert(mode), compression="tiff_lzw")
        np.testing.assert_allclose(read(path, None)[0, 0], (200, 90, 40), atol=3)


def test_transparent_pixels_are_white(tmp_path):
    rgba = np.array([[[9, 9, 9, 0], [0, 100, 255, 128], [1, 2, 3, 255]]], np.uint8)
    assert read(save(tmp_path / "a.png", rgba), "RGB").tolist() == [[255, 255, 255], [127, 177, 255], [1, 2, 3]]
    for values in np.array([[7, 0]], np.uint8), np.array([[7, 0]], np.uint16):
        assert read(save(tmp_path / "b.png", values, transparency=7), "L").tolist() == [255, 0]


def test_one_colour_image_makes_the_folder_rgb(tmp_path):
    save(tmp_path / "a/1.png", GREY)
    save(tmp_path / "a/2.png", Image.fromarray(COLOUR).quantize())
    assert ImageFolder(tmp_path)[0][0].shape == (3, 12, 16)


def test_odd_names_count_and_leftovers_do_not(tmp_path, capsys):
    kept = ["Z/a.PNG", "Z/deep/b.jpg", "Z/no extension", "cafe\u0301/猫.Jpeg"]
    for name in [*kept, ".ipynb_checkpoints/a.png", "__MACOSX/Z/a.png", "Z/.hidden.png", "Z/@eaDir/a.png", "loose.png"]:
        save(tmp_path / name, format="PNG")
    for name in "Z/._a.PNG", "Z/Thumbs.db", "Z/notes.txt":
        (tmp_path / name).write_text("text")
    (tmp_path / "empty").mkdir()
    (tmp_path / "Z/up").symlink_to(tmp_path)
    folder, notices = ImageFolder(tmp_path), capsys.readouterr().err
    assert folder.paths == [tmp_path / name for name in kept]
    assert (folder.classes, folder.targets.tolist()) == (["Z", "caf\u00e9"], [0, 0, 0, 1])
    assert all(name in notices for name in ("notes.txt", "empty", "loose.png")) and "Thumbs" not in notices


def test_all_damaged_files_are_named_and_can_be_skipped(tmp_path, capsys, monkeypatch):
    clean = ImageFolder(photos(tmp_path))
    jpeg, png = (tmp_path / "a/0.jpg").read_bytes(), save(tmp_path / "b/flipped.png").read_bytes()
    flipped = png[:-14] + bytes([png[-14] ^ 1]) + png[-13:]
    damaged = {"a/cut.jpg": jpeg[:-90], "a/empty.png": b"", "b/page.jpg": b"<html>", "b/flipped.png": flipped}
    for name, content in damaged.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "a/link.png").symlink_to("nowhere")
    save(tmp_path / "a/depths.tif", GREY * np.float32(1000))
    save(tmp_path / "a/huge.png", Image.new("1", (100, 100)))
    monkeypatch.setattr(image_decoding, "PIXEL_LIMIT", 9999)
    with pytest.raises(tk.InputError, match="7 images that cannot be read.*skip_damaged") as caught:
        ImageFolder(tmp_path)
    assert ImageFolder(tmp_path, skip_damaged=True).fingerprint() == clean.fingerprint()
    for message in str(caught.value), capsys.readouterr().err:
        assert all(part in message for part in [*damaged, "link.png", "which is white", "limit is 9,999 pixels"])


def test_other_splits_map_classes_by_name(tmp_path):
    val = ImageFolder(photos(tmp_path, "ac", 1))
    val.number_classes(["a", "b", "c"])
    assert [val[i][1] for i in range(2)] == [0, 2]
    with pytest.raises(tk.InputError, match="training set lacks: 'c'"):
        ImageFolder(tmp_path).number_classes(["a", "b"])


def test_folders_of_the_wrong_layout_are_refused(tmp_path):
    photos(tmp_path / "train", count=1), photos(tmp_path / "val", count=1)
    with pytest.raises(tk.InputError, match="splits train, val"):
        ImageFolder(tmp_path)
    with pytest.raises(tk.InputError, match="no subfolders"):
        ImageFolder(tmp_path / "train/a")


def test_the_fingerprint_follows_contents_and_labels_but_not_the_place(tmp_path):
    first = ImageFolder(photos(tmp_path / "one")).fingerprint()
    copy = shutil.copytree(tmp_path / "one", tmp_path / "two", copy_function=shutil.copyfile)
    assert ImageFolder(copy).fingerprint() == first
    (copy / "a/5.jpg").rename(copy / "b/!.jpg")
    save(tmp_path / "one/a/0.jpg")
    assert len({first, ImageFolder(copy).fingerprint(), ImageFolder(tmp_path / "one").fingerprint()}) == 3


@pytest.mark.parametrize(
    ("transforms", "message"),
    [([], "differ in size: .*type: Resize"), ([Resize(9)], "after the transforms"), ([RandomCrop(21)], r"0\.jpg: Ran")],
)
def test_sizes_that_cannot_be_batched_are_refused_before_they_come_up(tmp_path, transforms, message):
    with pytest.raises(tk.ShapeError, match=message):
        Loader(ImageFolder(photos(tmp_path)), transforms, 0).load(np.array([5, 11]))


def noisy(x):
    return x * tk.rng().random()


@pytest.mark.parametrize(
    "transforms",
    [
        [Resize(18), RandomResizedCrop(8), RandomHorizontalFlip(), ColorJitter(0.4, 0.4, 0.4, 0.1), Normalize(0.5, 2)],
        [Resize(12, "nearest"), CenterCrop(10), noisy, RandomCrop(8)],
    ],
)
def test_threads_and_the_cache_change_no_bit(tmp_path, transforms):
    plain = Loader(Subset(Samples(ImageFolder(photos(tmp_path))), np.arange(1, 12)), transforms, 3)
    for threads, cache_mb in (1, 0), (3, 0.005), (2, 10):
        tk.set_num_threads(threads)
        folder = ImageFolder(tmp_path, cache_mb=cache_mb)
        loader = Loader(Subset(folder, np.arange(1, 12)), transforms, 3)
        for epoch in range(2):
            batches = loader.ordering.batches(epoch, 2, shuffle=True)
            with loader.reading_ahead(batches, epoch):
                for indices in [batches[0], np.array([4]), *batches[2:]]:
                    for ours, expected in zip(
                        *(item.load(indices, epoch).columns() for item in (loader, plain)), strict=True
                    ):
                        np.testing.assert_array_equal(ours.numpy(), expected.numpy(), strict=True)
        assert (folder.cache.used > 0) == (cache_mb > 0) and folder.cache.used <= cache_mb * 2**20


def test_workers_decode_each_cached_image_once_and_then_end(tmp_path, monkeypatch):
    loader, threads = Loader(ImageFolder(large_photos(tmp_path)), [Resize((8, 8))], 0), []
    decode, batches = images.decode, pieces(np.arange(12), 4)
    monkeypatch.setattr(images, "decode", lambda *given: threads.append(threading.current_thread()) or decode(*given))
    for epoch in range(2):
        with loader.reading_ahead(batches, epoch):
            for indices in batches:
                loader.load(indices, epoch)
    assert len(threads) == 12 and not any(thread.is_alive() for thread in threads)


def test_a_file_that_vanishes_during_the_run_is_named(tmp_path):
    loader = Loader(ImageFolder(large_photos(tmp_path)), [Resize((8, 8))], 0)
    (tmp_path / "a/1.jpg").unlink()
    with pytest.raises(tk.InputError, match=r"cannot read .*1\.jpg"), loader.reading_ahead([np.arange(4)]):
        loader.load(np.arange(4))


def test_npy_inputs_stay_on_the_disk(tmp_path):
    np.save(tmp_path / "x.npy", COLOUR)
    np.save(tmp_path / "labels.npy", np.arange(12))
    with pytest.raises(tk.InputError, match="name the targets y.npy"):
        tk.data.load(tmp_path)
    (tmp_path / "labels.npy").rename(tmp_path / "y.npy")
    data = tk.data.load(tmp_path)
    np.lib.format.open_memmap(tmp_path / "x.npy", "r+")[3] = 7
    assert (data[3][0] == 7).all() and data[3][1] == 3
    assert tk.data.load(tmp_path / "x.npy").targets is None
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-9])
    with pytest.raises(tk.InputError, match="cannot read .*cut.npy"):
        tk.data.load(tmp_path / "cut.npy")


def test_a_recipe_skips_damaged_files_and_imposes_the_training_mode(trainkit, tmp_path):
    for name in "train/a/1.png", "train/a/2.png", "train/b/1.png":
        save(tmp_path / name, GREY)
    save(tmp_path / "val/b/1.png")
    (tmp_path / "val/b/bad.png").touch()
    Path("r.yaml").write_text(
        "model: {layers: [Flatten, {type: Linear, out_features: 2}]}\ndata: {train: train, val: val}"
    )
    trainkit("fit", "r.yaml", "--out", "run", code=2)
    assert not Path("run").exists()
    trainkit("fit", "r.yaml", "--out", "run", "data.skip_damaged=true", "fit.epochs=1")
    assert tk.load("run")[1].in_features == GREY.size
    trainkit("evaluate", "run")


def test_a_trainer_reads_other_images_in_the_training_mode(tmp_path):
    grey, colour = save(tmp_path / "train/a/1.png", Image.fromarray(COLOUR).convert("L")), save(tmp_path / "1.png")
    model = tk.nn.Sequential(tk.nn.Flatten(), tk.nn.LazyLinear(2))
    trainer = tk.Trainer(model, tk.nn.CrossEntropyLoss(), tk.optim.SGD(model.parameters(), lr=0.1))
    trainer.fit(tmp_path / "train")
    np.testing.assert_array_equal(trainer.predict(ImageFiles(colour)), trainer.predict(ImageFiles(grey)))


def test_the_imagenet_recipe_trains_on_a_small_folder(trainkit, tmp_path):
    recipe, root = Path(__file__).parents[2] / "recipes/alexnet-imagenet.yaml", photos(tmp_path / "d", "abcdef", 1)
    trainkit("fit", recipe, f"data.train={root}", f"data.val={root}", "fit.epochs=1", "--out", "run")
    header, row = (line.split(",") for line in Path("run/metrics.csv").read_text().splitlines())
    scores = dict(zip(header, map(float, row), strict=True))
    assert np.isfinite(scores["val_loss"]) and scores["lr"] == 0.01 and "val_top5_accuracy" in scores
    data = yaml.safe_load(Path("run/recipe.yaml").read_text())["data"]
    assert (data["views"], data["augment"][-1]["type"]) == ("ten_crop", "ColorNoise")
    shutil.rmtree("run")  # about a gigabyte
