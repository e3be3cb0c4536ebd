import gzip

import pytest

import trainkit as tk
from tests.data.test_fashion_mnist import as_idx


@pytest.fixture
def raw(tmp_path, monkeypatch):
    """The small Fashion-MNIST under ./data, with the images unpacked and the labels packed."""
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "data/FashionMNIST/raw").mkdir(parents=True)
    for prefix, part in ("train", "train"), ("t10k", "test"):
        x, y = tk.data.load(f"fashion-mnist-mini:{part}").arrays
        (folder / f"{prefix}-images-idx3-ubyte").write_bytes(as_idx(x[:, 0]))
        (folder / f"{prefix}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(as_idx(y)))
    return folder
