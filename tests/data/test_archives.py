"""A .zip or .tar file stands for its folder."""

import io
import json
import shutil
import stat
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trainkit as tk
from trainkit.data import archives
from trainkit.data.archives import unpacking
from trainkit.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "cache_root", lambda: tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


def photos(prefix="", seed=0):
    files, random = {}, np.random.default_rng(seed)
    for name in (f"{prefix}{label}/{number}.png" for label in ("café", "dog") for number in range(4)):
        Image.fromarray(random.integers(0, 255, (8, 8), np.uint8)).save(content := io.BytesIO(), "PNG")
        files[name] = content.getvalue()
    return files


def pack(name, files):
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            for inner, content in files.items():
                archive.writestr(inner, content)
        return name
    with tarfile.open(name, "w" if name.endswith(".tar") else f"w:{name.rpartition('.')[2]}") as archive:
        for inner, content in files.items():
            entry = tarfile.TarInfo(inner)
            if isinstance(content, tuple):
                (entry.type, entry.linkname), content = content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return name


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("a.zip", ""), ("a.zip", "top/"), ("a.zip", "top\\"), ("a.tar", "./"), ("a.tar.gz", "top/"), ("a.tar.xz", "")],
)
def test_an_archive_gives_what_its_folder_does(name, prefix):
    for inner, content in photos("plain/").items():
        Path(inner).parent.mkdir(parents=True, exist_ok=True)
        Path(inner).write_bytes(content)
    junk = dict.fromkeys(["__MACOSX/top/._0.png", ".DS_Store", f"{prefix}dog/._1.png", "Thumbs.db"], b"junk")
    packed = tk.data.ImageFolder(pack(name, photos(prefix) | junk))
    assert packed.classes == ["café", "dog"]
    assert packed.fingerprint() == tk.data.ImageFolder("plain").fingerprint()
    assert next(packed.sample_names()) == str(Path(name, "café", "0.png"))


def test_names_from_macos_keep_their_accents():
    pack("a.zip", {name.replace("é", "XX"): content for name, content in photos().items()})
    Path("a.zip").write_bytes(Path("a.zip").read_bytes().replace(b"cafXX", "café".encode()))
    assert tk.data.load("a.zip").classes == ["café", "dog"]


def test_a_path_leads_into_an_archive_with_or_without_its_top_folder():
    inner = Path(pack("train.zip", photos("train/"))).read_bytes()
    pack("a.tar", {"top/train.zip": inner, "top/rows.csv": b"x,label\n1,a\n2,b\n5,a\n"})
    assert len(tk.data.load("a.tar/train.zip")) == len(tk.data.load("a.tar/top/train.zip/train")) == 8
    assert tk.data.read_table("a.tar/rows.csv").classes == ["a", "b"]


def test_a_run_resumes_to_the_same_bits_after_the_cache_is_gone(trainkit, cache):
    pack("a.zip", photos("a/train/") | photos("a/val/", 1))
    trainkit("init", "a.zip")
    assert "train: a.zip/train\n  val: a.zip/val\n" in Path("recipe.yaml").read_text()
    trainkit("fit", "recipe.yaml", "fit.epochs=2", "schedule=null", "--out", "whole")
    trainkit("fit", "recipe.yaml", "fit.epochs=1", "schedule=null", "--out", "halves")
    shutil.rmtree(cache)
    trainkit("resume", "halves", "fit.epochs=2")
    whole, halves = (tk.load(f"{run}/checkpoints/last.safetensors").state_dict() for run in ("whole", "halves"))
    assert all(tk.equal(whole[key], halves[key]) for key in whole)
    shutil.rmtree(cache)
    assert json.loads(trainkit("evaluate", "halves", "--json").out)["data"].endswith(str(Path("a.zip/val")))
    assert f"\n{Path('a.zip/val/dog/3.png')}," in trainkit("predict", "halves", "a.zip/val").out
    assert f"{Path('a.zip/vall')} does not exist" in trainkit("predict", "halves", "a.zip/vall", code=2).err


def test_a_changed_archive_or_a_thinned_cache_is_unpacked_again(cache):
    before = tk.data.load(pack("a.zip", photos())).fingerprint()
    next(cache.rglob("1.png")).unlink()
    assert tk.data.load("a.zip").fingerprint() == before
    assert tk.data.load(pack("a.zip", photos(seed=1) | {"notes.txt": b"new"})).fingerprint() != before


def test_init_takes_a_lone_table_in_an_archive(trainkit):
    trainkit("init", pack("a.zip", {"houses.csv": b"rooms,label\n1,a\n2,b\n5,a\n3,b\n"}))
    assert "train: a.zip/houses.csv\n" in Path("recipe.yaml").read_text()


def test_a_second_name_in_a_tar_file_is_a_copy():
    assert len(tk.data.load(pack("a.tar.gz", photos() | {"dog/9.png": (tarfile.LNKTYPE, "dog/0.png")}))) == 9


@pytest.mark.parametrize(
    ("name", "entry", "content", "problem"),
    [
        ("a.zip", "../../../out.png", b"x", "leads out"),
        ("a.zip", "dog\\..\\..\\out.png", b"x", "leads out"),
        ("a.zip", "C:/out.png", b"x", "leads out"),
        ("a.tar", "/out.png", b"x", "leads out"),
        ("a.tar", "link", (tarfile.SYMTYPE, ".."), "a link"),
        ("a.tar", "link", (tarfile.LNKTYPE, "../out.png"), "a link"),
        ("a.tar", "pipe", (tarfile.FIFOTYPE, ""), "a device"),
        ("a.tar", "./dog/0.png", b"x", "name is taken"),
        ("a.tar", "dog/0.png/in.png", b"x", "name is taken"),
        ("a.tar", "d/" * 101 + "in.png", b"x", "folders deep"),
    ],
    ids=range(10),
)
def test_entries_that_are_not_plain_files_inside_are_refused(name, entry, content, problem, tmp_path):
    with pytest.raises(InputError, match=problem):
        tk.data.load(pack(name, photos() | {entry: content}))
    assert not list(tmp_path.rglob("*.png"))


def test_a_link_in_a_zip_file_is_refused():
    link = zipfile.ZipInfo("link")
    link.external_attr = stat.S_IFLNK << 16
    with pytest.raises(InputError, match="a link"):
        tk.data.load(pack("a.zip", {link: ".."}))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_an_archive_past_a_limit_is_refused(name, monkeypatch):
    monkeypatch.setattr(unpacking, "BYTES_ALWAYS_ALLOWED", 1000)
    with pytest.raises(InputError, match="unpacks to more than"):
        tk.data.load(pack(name, {"zeros": bytes(10**6)}))
    monkeypatch.setattr(unpacking, "MOST_ENTRIES", 7)
    with pytest.raises(InputError, match="more than 7 entries"):
        tk.data.load(pack(name, photos()))


@pytest.mark.parametrize(("name", "length"), [("a.zip", 900), ("a.tar.gz", 600), ("a.tar", 6144), ("a.tar", 0)])
def test_an_archive_that_is_cut_short_is_refused(name, length):
    Path(name).write_bytes(Path(pack(name, photos())).read_bytes()[:length])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        tk.data.load(name)


@pytest.mark.parametrize(("side", "is_recommended"), [(100, True), (28, False)])
def test_init_recommends_pretrained_weights_for_few_photos(trainkit, side, is_recommended):
    Image.new("RGB", (side, side), "red").save(photo := io.BytesIO(), "PNG")
    pack("a.zip", dict.fromkeys(photos(), photo.getvalue()))
    assert ("--pretrained" in trainkit("init", "a.zip").err) == is_recommended
    assert "--pretrained" not in trainkit("init", "a.zip", "--pretrained", "-o", "tuned.yaml").err
    assert ("trainable: [layer4, fc]" in Path("tuned.yaml").read_text()) == is_recommended


@pytest.mark.parametrize("data", ["target: label", "target: label, text: words"])
def test_an_archive_of_one_table_stands_for_it(trainkit, data):
    Path("rows.csv").write_text("words,label\n" + "good film,yes\nbad film,no\n" * 6)
    pack("rows.csv.zip", {"rows.csv": Path("rows.csv").read_bytes()})
    model = "WordBag" if "text" in data else "[{type: Linear, out_features: 2}]"
    Path("r.yaml").write_text(f"data: {{train: rows.csv.zip, val: 0.3, {data}}}\nmodel: {model}\nfit: {{epochs: 1}}")
    trainkit("fit", "r.yaml", "--out", "run")
    assert json.loads(trainkit("evaluate", "run", "--json").out)["samples"] == 4
    assert np.array_equal(tk.predict("run", "rows.csv.zip").outputs, tk.predict("run", "rows.csv").outputs)
    assert tk.data.read_table("rows.csv.zip").fingerprint() == tk.data.read_table("rows.csv").fingerprint()


@pytest.mark.parametrize("lists_images", [False, True])
def test_init_takes_a_zipped_table_and_not_the_sample_submission_beside_it(trainkit, lists_images):
    Path("data").mkdir()
    Path("data/sample_submission.csv").write_text("x,label\n" + "1.5,a\n2.5,b\n" * 6)
    inputs = list(photos()) if lists_images else [f"{row * 7 % 5}.5" for row in range(8)]
    rows = "".join(f"{value},{'ab'[row % 2]}\n" for row, value in enumerate(inputs))
    pack("data/train.csv.zip", {"train.csv": f"x,label\n{rows}".encode()})
    if lists_images:
        pack("data/images.zip", photos())
    trainkit("init", "data", "-o", "r.yaml")
    assert "train: data/train.csv.zip/train.csv" in Path("r.yaml").read_text()
    assert ("image_root: images.zip" in Path("r.yaml").read_text()) == lists_images
    trainkit("fit", "r.yaml", "fit.epochs=1", "--out", "run")
    assert len(tk.predict("run", "data/train.csv.zip")) == 8


@pytest.mark.parametrize("test", ["copy.csv", "rows.csv.zip"])
def test_a_copy_of_the_training_table_is_no_test_data(trainkit, test):
    Path("rows.csv").write_text("x,label\n" + "1.5,a\n2.5,b\n" * 6)
    shutil.copy("rows.csv", "copy.csv"), pack("rows.csv.zip", {"rows.csv": Path("rows.csv").read_bytes()})
    assert "is the same as data.train" in trainkit("init", "rows.csv", "--test", test, code=2).err
