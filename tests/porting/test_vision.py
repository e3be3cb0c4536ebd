"""The transforms beside Pillow and SciPy, masks that follow them, grids of images, and CIFAR's files."""

import hashlib
import io
import pickle
import tarfile

import numpy as np
import pytest
import scipy.ndimage
from PIL import Image, ImageEnhance, ImageOps

import trainkit as tk
import trainkit.transforms as T
import trainkit.transforms.functional as TF
from trainkit import datasets
from trainkit.data.transforms.applying import transform_images
from trainkit.transforms import v2

PIXELS = np.random.default_rng(0).integers(20, 220, (21, 30, 3), dtype=np.uint8)
PHOTO = Image.fromarray(PIXELS)


@pytest.mark.parametrize(
    ("ours", "pillows", "tolerance"),
    [
        ("TF.rotate(x, 90, expand=True)", "x.transpose(Image.ROTATE_90)", 0),
        ("TF.rotate(x, -20, expand=True, fill=[1, 2, 3])", "x.rotate(-20, expand=True, fillcolor=(1, 2, 3))", 0),
        ("TF.affine(x, 20, [2, -3], 1, 0, center=[4, 5])", "x.rotate(-20, center=(4, 5), translate=(2, -3))", 0),
        ("TF.affine(x, 0, [0, 0], 3, 0, center=[0, 0])", "x.resize((90, 63), Image.NEAREST).crop((0, 0, 30, 21))", 0),
        ("TF.crop(x, -2, 3, 10, 40)", "x.crop((3, -2, 43, 8))", 0),
        ("TF.five_crop(x, 4)[1]", "x.crop((26, 0, 30, 4))", 0),
        ("TF.resize(x, [9, 8], Image.BICUBIC)", "x.resize((8, 9), Image.BICUBIC)", 0),
        ("TF.hflip(TF.vflip(x))", "x.rotate(180)", 0),
        (
            "TF.perspective(x, [[0, 0], [30, 0], [30, 21], [0, 21]], [[30, 0], [0, 0], [0, 21], [30, 21]])",
            "O.mirror(x)",
            0,
        ),
        ("TF.invert(x)", "O.invert(x)", 0),
        ("TF.posterize(x, 3)", "O.posterize(x, 3)", 0),
        ("TF.solarize(x, 100)", "O.solarize(x, 100)", 0),
        ("TF.equalize(x)", "O.equalize(x)", 0),
        ("TF.autocontrast(x)", "O.autocontrast(x)", 1),
        ("TF.adjust_sharpness(x, 2)", "E.Sharpness(x).enhance(2)", 1),
        ("TF.adjust_contrast(x, 0.5)", "E.Contrast(x).enhance(0.5)", 1),
        ("TF.adjust_gamma(x, 2)", "x.point(lambda value: round(value * value / 255))", 0),
        ("T.RandomGrayscale(1)(x)", "x.convert('L').convert('RGB')", 1),
    ],
)
def test_a_function_gives_pillows_pixels(ours, pillows, tolerance):
    names = {"T": T, "TF": TF, "Image": Image, "O": ImageOps, "E": ImageEnhance}
    found, wanted = (eval(text, names | {"x": PHOTO}) for text in (ours, pillows))
    np.testing.assert_allclose(np.array(found, int), np.array(wanted, int), atol=tolerance, rtol=0)
    batch = eval(ours, names | {"x": tk.stack([TF.pil_to_tensor(PHOTO)] * 2)})
    assert batch[1].equal(TF.pil_to_tensor(found))


def test_blurs_and_bilinear_turns_give_scipys_values():
    image = TF.to_tensor(PHOTO)
    blurred = scipy.ndimage.gaussian_filter(image.numpy(), (0, 3, 1), radius=(0, 3, 2), mode="mirror")
    np.testing.assert_allclose(TF.gaussian_blur(image, [5, 7], [1, 3]), blurred, atol=1e-6)
    turned = scipy.ndimage.rotate(image.numpy(), 33, (1, 2), reshape=False, order=1, mode="grid-constant")
    np.testing.assert_allclose(T.RandomRotation([33, 33], "bilinear")(image), turned, atol=1e-6)
    np.testing.assert_allclose(T.RandomAffine([-33, -33], interpolation="bilinear")(image), turned, atol=1e-6)


def own_augmentation(image):
    return TF.rotate(TF.crop(image, *T.RandomCrop.get_params(image, (12, 12))), T.RandomRotation.get_params([-40, 40]))


@pytest.mark.parametrize(
    "transform",
    [
        T.RandomAffine(40, (0.2, 0.2), (0.7, 1.3), (-9, 9, -9, 9)),
        T.RandomPerspective(p=0.8, interpolation="nearest"),
        T.RandomChoice([T.RandomAffine(40), T.RandomVerticalFlip(1), T.RandomAffine(90)], [1, 2, 0]),
        T.RandomOrder([T.RandomAffine(40), T.RandomVerticalFlip(1)]),
        own_augmentation,
    ],
    ids=["affine", "perspective", "choice", "order", "functions"],
)
def test_masks_follow_their_images(transform):
    masks = np.random.default_rng(0).integers(1, 9, (6, 16, 16))
    images, move = transform_images(transform, masks[:, None].astype(np.float32), np.arange(6), (0, "test"))
    np.testing.assert_array_equal(np.stack(images)[:, 0], np.stack(move(masks, True)))
    assert not np.array_equal(np.stack(images)[:, 0], masks)


def test_masks_follow_a_policys_moves_and_not_its_colours():
    masks = np.zeros((60, 16, 16), np.int64)
    masks[:, 3:9, 5:13] = 7
    images, move = transform_images(T.RandAugment(1), (masks[:, None] * 16).astype(np.uint8), np.arange(60), (0,))
    moved = move(masks, True)
    assert set(np.unique(moved)) == {0, 7} and 5 < (moved != masks).any((1, 2)).sum() < 40
    np.testing.assert_array_equal(images[:, 0] > images.max((1, 2, 3))[:, None, None] / 2, moved == 7)


def test_erasing_fills_one_rectangle_of_the_asked_area():
    image = tk.ones(3, 40, 40)
    erased = T.RandomErasing(1, (0.25, 0.25), (4, 4), value=[2, 3, 4])(tk.ones(3, 44, 44))
    assert (erased[2] == 4).any(1).sum() == 0  # a rectangle as tall as the image is not used
    erased = T.RandomErasing(1, (0.04, 0.04), (4, 4), value=[2, 3, 4])(image)
    assert [(erased[2] == 4).any(dim).sum() for dim in (1, 0)] == [16, 4] and (image == 1).all()
    noisy = T.RandomErasing(1, (0.3, 0.3), (1, 1), value="random", inplace=True)(image)
    assert noisy is image and image[image != 1].std().item() == pytest.approx(1, abs=0.1)


def test_the_new_transforms_keep_their_bits_and_are_stored(tmp_path):
    """The digest pins the results, so that a CPU or a change that moves a bit is noticed."""
    steps = [
        T.TrivialAugmentWide(),
        T.RandAugment(3, interpolation="bilinear"),
        T.RandomAffine(30, (0.1, 0.1), (0.9, 1.1), 5, "bilinear"),
        T.RandomPerspective(),
        T.GaussianBlur(5),
        T.RandomErasing(value="random"),
    ]
    tk.save(steps, tmp_path / "steps")
    images = (np.arange(16 * 3 * 12 * 12) * 37 % 101).reshape(16, 3, 12, 12).astype(np.float32) / np.float32(100)
    for place, step in enumerate(tk.load(tmp_path / "steps")):
        assert repr(step) == repr(steps[place])
        images, _ = transform_images(step, images, np.arange(16), (0, place))
    assert hashlib.sha256(images.tobytes()).hexdigest()[:16] == "797285715d1a1d87"


def test_a_palette_is_never_mixed():
    turned = T.RandomAffine(45, interpolation="bilinear")(palette := PHOTO.quantize(4).point(lambda number: number * 9))
    assert turned.mode == "P" and set(np.unique(turned)) == set(np.unique(palette))


def test_a_gradient_flows_through_normalize_and_is_refused_elsewhere():
    x = tk.ones(3, 3, 2, 2, requires_grad=True)
    TF.normalize(x, [0, 0, 0], [1, 2, 4]).sum().backward()
    assert x.grad[0, :, 0, 0].tolist() == [1, 0.5, 0.25]
    with pytest.raises(tk.InputError, match="no gradient flows through the transform Resize"):
        (T.Resize(4)(x).sum() + x.sum()).backward()


def test_the_newer_spelling_of_to_tensor():
    assert v2.Compose([v2.ToImage(), v2.ToDtype(tk.float32, scale=True)])(PHOTO).equal(T.ToTensor()(PHOTO))
    assert TF.convert_image_dtype(TF.to_tensor(PHOTO), tk.uint8).equal(TF.pil_to_tensor(PHOTO))


def test_a_grid_is_laid_out_in_rows_and_saved(tmp_path):
    images = tk.arange(3.0).reshape(3, 1, 1, 1).requires_grad_()
    tk.utils.save_image(images, tmp_path / "grid.png", nrow=2, padding=1, normalize=True, pad_value=0.2)
    with Image.open(tmp_path / "grid.png") as saved:
        assert saved.mode == "RGB" and np.array(saved)[1::2, :, 2].tolist() == [
            [51, 0, 51, 128, 51],
            [51, 255] + [51] * 3,
        ]
    assert tk.utils.make_grid([tk.ones(3, 4, 5)]).shape == (3, 4, 5)


ROWS = np.random.default_rng(0).integers(256, size=(2, 3072), dtype=np.uint8)


def as_python_2_wrote_it(labels_key):
    """The published files hold Python 2's strings, which Python 3 writes with other opcodes."""

    def text(content):
        return b"T" + len(content).to_bytes(4, "little") + content

    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x02M\x00\x0c\x86"
    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89"
    labels = text(labels_key.encode()) + b"](K\x01K\x00e"
    return b"\x80\x02}(" + text(b"data") + array + dtype + text(ROWS.tobytes()) + b"tb" + labels + b"u."


def cifar_files(kind, version):
    is_100 = kind is datasets.CIFAR100
    parts = ["train", "test"] if is_100 else [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    if version == "binary":
        folder, names = (
            ("cifar-100-binary", "fine_label_names.txt") if is_100 else ("cifar-10-batches-bin", "batches.meta.txt")
        )
        content = np.column_stack([*[[9, 9]] * is_100, [1, 0], ROWS]).astype(np.uint8).tobytes()
        return {f"{folder}/{names}": b"cat\ndog\n\n"} | {f"{folder}/{part}.bin": content for part in parts}
    folder, names, prefix = (
        ("cifar-100-python", "meta", "fine_") if is_100 else ("cifar-10-batches-py", "batches.meta", "")
    )
    content = as_python_2_wrote_it(f"{prefix}labels")
    if version != "python":
        content = pickle.dumps({b"data": ROWS, f"{prefix}labels".encode(): [1, 0]}, version)
    meta = {f"{folder}/{names}": pickle.dumps({f"{prefix}label_names": ["cat", "dog"]})}
    return meta | {f"{folder}/{part}": content for part in parts}


def unpack(files, root):
    for name, content in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(content)


def pack(files, path):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))


@pytest.mark.parametrize("kind", [datasets.CIFAR10, datasets.CIFAR100])
@pytest.mark.parametrize(
    ("version", "packed"),
    [*((item, False) for item in ("python", "binary", 2, 4, 5)), ("python", True), ("binary", True)],
)
def test_cifar_is_read_from_each_form_of_its_files(tmp_path, kind, version, packed):
    files = cifar_files(kind, version)
    pack(files, tmp_path / f"{kind._name}-{version}.tar.gz") if packed else unpack(files, tmp_path)
    assert len(kind(tmp_path, download=True)) == (2 if kind is datasets.CIFAR100 else 10)
    test = kind(tmp_path, train=False, transform=T.ToTensor())
    assert (test.classes, test.targets, test.data.shape) == (["cat", "dog"], [1, 0], (2, 32, 32, 3))
    images, labels = next(iter(tk.utils.data.DataLoader(test, 2)))
    assert (images * 255).round().reshape(2, -1).tolist() == ROWS.tolist() and labels.tolist() == [1, 0]
    assert test[1][0].equal(images[1])


def test_cifars_download_is_checked_and_kept(tmp_path, monkeypatch):
    pack(cifar_files(datasets.CIFAR10, "python"), archive := tmp_path / "cifar-10-python.tar.gz")
    monkeypatch.setenv("TRAINKIT_CIFAR_URL", tmp_path.as_uri())
    with pytest.raises(tk.InputError, match="download=True"):
        datasets.CIFAR10(tmp_path / "root")
    with pytest.raises(tk.InputError, match="checksum is wrong"):
        datasets.CIFAR10(tmp_path / "root", download=True)
    monkeypatch.setattr(datasets.CIFAR10, "_checksum", hashlib.md5(archive.read_bytes()).hexdigest())
    assert len(datasets.CIFAR10(tmp_path / "root", download=True)) == len(datasets.CIFAR10(tmp_path / "root")) == 10


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cbuiltins\nprint\n(S'it ran'\ntR.", "would call 'builtins.print'"),
        (as_python_2_wrote_it("labels")[:99], "damaged"),
    ],
    ids=["code", "cut short"],
)
def test_a_bad_cifar_file_is_refused_and_runs_nothing(tmp_path, capsys, content, message):
    unpack(cifar_files(datasets.CIFAR10, "python") | {"cifar-10-batches-py/test_batch": content}, tmp_path)
    with pytest.raises(tk.InputError, match=message):
        datasets.CIFAR10(tmp_path, train=False)
    assert not capsys.readouterr().out


def test_fake_data_repeats_itself_and_ends():
    first, shifted = (list(datasets.FakeData(3, (1, 4, 5), transform=T.ToTensor(), random_offset=n)) for n in (0, 1))
    assert len(first) == 3 and first[0][0].shape == (1, 4, 5) and first[1][0].equal(shifted[0][0])
