import functools
import gzip
import hashlib
import http.server
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trainkit as tk
import trainkit.transforms as T
from tests.training.support import weights
from trainkit import datasets, nn, optim
from trainkit.data.kinds.arrays import fashion_mnist
from trainkit.data.sources import batched
from trainkit.errors import InputError
from trainkit.utils.data import DataLoader, Subset, TensorDataset, WeightedRandomSampler, random_split

USUAL = [T.ToTensor(), T.Normalize(0.3, 0.4)]
ONE_BY_ONE = T.Lambda(lambda image: image)
PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8))


def clothes(*steps):
    return Subset(datasets.FashionMNIST("data", False, T.Compose([*steps, *USUAL])), range(0, 1000, 10))


def epoch(loader):
    return b"".join(np.ascontiguousarray(column).tobytes() for batch in loader for column in batch)


def test_whole_batches_have_the_bits_of_single_samples(raw):
    steps = T.Resize(20), T.Pad(2), T.RandomHorizontalFlip(1.0), T.RandomRotation((30, 30)), T.Grayscale(3)
    fast, slow = clothes(*steps), clothes(*steps, ONE_BY_ONE)
    assert batched(fast) is not None and batched(slow) is None
    assert epoch(DataLoader(fast, 32)) == epoch(DataLoader(slow, 32))


@pytest.mark.parametrize("more", [[], [ONE_BY_ONE]])
@pytest.mark.parametrize("shuffle", [True, False])
def test_the_seed_alone_decides_order_and_augmentation(raw, more, shuffle):
    def two_epochs(seed, **options):
        tk.manual_seed(seed)
        loader = DataLoader(clothes(*[T.RandomCrop(28, 2)] * (not shuffle), *more), 32, shuffle, **options)
        return epoch(loader), epoch(loader)

    first = two_epochs(1)
    assert first == two_epochs(1, num_workers=3, pin_memory=True)
    assert len({*first, *two_epochs(2)}) == 4


def test_a_subclass_gives_its_own_samples():
    class Doubled(TensorDataset):
        def __getitem__(self, index):
            return 2 * self.tensors[0][index]

    assert next(iter(DataLoader(Subset(Doubled(tk.arange(4)), [3, 1]), 2))).tolist() == [6, 2]


def test_splits_and_samplers():
    parts = random_split(range(11), [0.5, 0.5], tk.Generator().manual_seed(1))
    assert list(map(len, parts)) == [6, 5] and sorted(parts[0] + parts[1]) == list(range(11)) != list(
        parts[0] + parts[1]
    )
    counts = np.bincount(list(WeightedRandomSampler(tk.tensor([1.0, 0, 3]), 4000)))
    assert counts[1] == 0 and counts[2] == pytest.approx(3000, abs=100)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DataLoader([1], worker_init_fn=print), "worker_init_fn"),
        (lambda: DataLoader([1], shuffle=True, sampler=[0]), "leave out shuffle"),
        (lambda: list(DataLoader([PHOTO])), "ToTensor"),
        (lambda: list(DataLoader([tk.ones(1), tk.ones(2)], 2)), "shapes"),
        (lambda: TensorDataset(tk.ones(2), tk.ones(3)), "as many rows"),
        (lambda: random_split(range(5), [2, 2]), "add up to 5"),
        (lambda: datasets.MNIST("nowhere"), "download=True"),
        (lambda: datasets.MNIST("nowhere", transform=T.ToTensor), "something to call"),
    ],
)
def test_mistakes_are_refused(call, message):
    with pytest.raises((InputError, tk.ShapeError), match=message):
        call()


def test_transforms_keep_pillow_images_until_to_tensor():
    pixels = np.asarray(PHOTO)
    assert np.array_equal(T.ToTensor()(PHOTO), pixels.transpose(2, 0, 1) / np.float32(255))
    assert T.ToTensor()(pixels).equal(T.ToTensor()(PHOTO)) and T.ToPILImage()(T.ToTensor()(PHOTO)) == PHOTO
    assert T.Resize((4, 5), T.InterpolationMode.BICUBIC)(PHOTO) == PHOTO.resize((5, 4), Image.Resampling.BICUBIC)
    assert T.RandomRotation((25, 25))(PHOTO) == PHOTO.rotate(25)
    assert np.abs(np.asarray(T.Grayscale()(PHOTO), int) - PHOTO.convert("L")).max() <= 1
    assert T.Pad((1, 2))(PHOTO) == PHOTO.crop((-1, -2, 13, 11))
    assert [T.RandomApply([abs], p)(-1) for p in (0, 1)] == [-1, 1]


def fitted(data, **options):
    tk.manual_seed(0)
    model = nn.Sequential(nn.LazyConv2d(2, 3), nn.Flatten(), nn.LazyLinear(10))
    tk.Trainer(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters()), verbose=False, **options).fit(data)
    return weights(model)


def test_data_sets_train_as_their_arrays_do(raw):
    x, y = (column[::10] for column in tk.data.load("fashion-mnist-mini:test").arrays)
    expected = fitted((x, y), transforms=USUAL[1:])
    bare = Subset(datasets.FashionMNIST("data", False), range(0, 1000, 10))
    assert expected == fitted(clothes(), out="run") == fitted(clothes(ONE_BY_ONE)) == fitted(bare, transforms=USUAL[1:])
    assert expected == fitted(TensorDataset(tk.tensor(x), tk.tensor(y)), transforms=USUAL[1:])


def test_an_image_folder(tmp_path):
    for name, image in ("dog", PHOTO), ("cat", PHOTO.convert("L").resize((20, 20))):
        (tmp_path / name).mkdir()
        image.save(tmp_path / name / "1.png")
    folder = datasets.ImageFolder(tmp_path, T.Compose([T.Resize((8, 8)), T.ToTensor()]))
    assert folder.class_to_idx == {"cat": 0, "dog": 1} and folder.samples[1] == (str(tmp_path / "dog/1.png"), 1)
    ((x, y),) = DataLoader(folder, 2)
    assert x.shape == (2, 3, 8, 8) and y.tolist() == [0, 1]
    assert fitted(folder) == fitted((x, y))


@pytest.mark.parametrize("name", ["t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte.gz"])
def test_a_file_that_was_cut_short_is_named(raw, name):
    (raw / name).write_bytes((raw / name).read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{name} was cut short"):
        datasets.FashionMNIST("data", train=False)


@pytest.mark.parametrize("kind", [datasets.MNIST, datasets.FashionMNIST])
def test_a_download_is_checked_and_kept(raw, kind, monkeypatch):
    for path in list(raw.glob("*ubyte")):
        path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes(), 0))
    packed = {path.name: path.read_bytes() for path in raw.glob("*.gz")}
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=raw)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for variable in "TRAINKIT_MNIST_URL", "TRAINKIT_FASHION_MNIST_URL":
            monkeypatch.setenv(variable, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(fashion_mnist, "cache_root", lambda: Path("cache"))
        monkeypatch.setattr(fashion_mnist, "SYSTEM_FOLDER", Path("system"))
        with pytest.raises(InputError, match="checksum is wrong"):
            kind("new", download=True)
        assert not Path("new").exists()
        for name, content in packed.items():
            monkeypatch.setitem(datasets.MNIST_CHECKSUMS, name, hashlib.md5(content).hexdigest())
            monkeypatch.setitem(fashion_mnist.CHECKSUMS, name, hashlib.sha256(gzip.decompress(content)).hexdigest())
        assert len(kind("new", download=True)) == 5000
        server.shutdown()
    assert kind("new", train=False).data.equal(datasets.FashionMNIST("data", train=False).data)
