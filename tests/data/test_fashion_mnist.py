import gzip
import hashlib
import http.server
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import pictures
from trainkit.data import load
from trainkit.data.kinds.arrays import fashion_mnist
from trainkit.errors import InputError
from trainkit.support.web import downloads

X, Y = pictures(9)
IMAGES, LABELS = "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"


def as_idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">i4").tobytes() + array.astype(np.uint8).tobytes()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server with a test set of nine pictures."""
    contents = {IMAGES: as_idx(X[:, 0]), LABELS: as_idx(Y)}
    files = {name: gzip.compress(content) for name, content in contents.items()}
    state = SimpleNamespace(files=files, asked=[], cut=None, kept=tmp_path / "cache" / "fashion-mnist")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(name := self.path.removeprefix("/"))
            if name not in files:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(files[name])))
            self.end_headers()
            self.wfile.write(files[name][: state.cut])

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("TRAINKIT_FASHION_MNIST_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(fashion_mnist, "cache_root", lambda: tmp_path / "cache")
        monkeypatch.setattr(fashion_mnist, "SYSTEM_FOLDER", tmp_path / "system")
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
        monkeypatch.setattr(fashion_mnist, "CHECKSUMS", checksums)
        yield state
        server.shutdown()


def assert_loads():
    x, y = load("fashion-mnist:test").arrays
    assert np.array_equal(x, X) and np.array_equal(y, Y)


def test_it_is_downloaded_once_and_again_if_the_copy_is_damaged(mirror):
    assert_loads()
    assert_loads()
    assert mirror.asked == [IMAGES, LABELS]
    (mirror.kept / LABELS).write_bytes(mirror.files[LABELS][:-12])
    assert_loads()
    assert mirror.asked[2:] == [LABELS]
    assert {path.name: path.read_bytes() for path in mirror.kept.iterdir()} == mirror.files


def test_the_systems_copy_comes_first(mirror):
    fashion_mnist.SYSTEM_FOLDER.mkdir()
    for name, packed in mirror.files.items():
        (fashion_mnist.SYSTEM_FOLDER / name).write_bytes(gzip.compress(gzip.decompress(packed), 0))
    assert_loads()
    assert not mirror.asked


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda mirror: mirror.files.update({IMAGES: gzip.compress(as_idx(X[::-1, 0]))}), "checksum"),
        (lambda mirror: mirror.files.update({IMAGES: b"<html>Please log in</html>"}), "checksum"),
        (lambda mirror: setattr(mirror, "cut", 100), "cut short"),
        (lambda mirror: mirror.files.clear(), "404"),
    ],
)
def test_a_bad_download_is_refused_and_not_kept(mirror, spoil, message):
    spoil(mirror)
    with pytest.raises(InputError, match=f"{message}.*fashion-mnist-mini"):
        load("fashion-mnist:test")
    assert not list(mirror.kept.glob("*"))


def test_a_cache_that_cannot_be_written_only_warns(mirror, capsys):
    mirror.kept.parent.write_text("a file in the folder's place")
    assert_loads()
    assert "Could not keep" in capsys.readouterr().err


def test_the_embedded_data_is_balanced_disjoint_and_licensed():
    seen = set()
    for part, count in ("train", 500), ("test", 100):
        source = load(f"fashion-mnist-mini:{part}")
        x, y = source.arrays
        assert (x.shape, x.dtype, source.classes[9]) == ((10 * count, 1, 28, 28), np.uint8, "Ankle boot")
        assert np.bincount(y).tolist() == [count] * 10
        seen |= {image.tobytes() for image in x}
    assert len(seen) == 6000
    licence = (Path(fashion_mnist.__file__).with_name("fashion_mnist_mini") / "LICENSE").read_text()
    assert "MIT" in licence and "Zalando" in licence


def test_a_download_past_the_limit_is_refused(mirror, monkeypatch):
    monkeypatch.setattr(downloads, "LARGEST_DOWNLOAD", 1 << 20)
    mirror.files[IMAGES] = bytes((1 << 20) + 1)
    with pytest.raises(InputError, match="larger than the limit of 1 MiB.*fashion-mnist-mini"):
        load("fashion-mnist:test")
