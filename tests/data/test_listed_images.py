"""Images that a table lists, with a class, labels or quantities."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import trainkit as tk
from trainkit.data import archives
from trainkit.errors import InputError

ROWS = range(10)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "cache_root", lambda: tmp_path / ".cache")
    monkeypatch.chdir(tmp_path)


def images(pattern, numbers=ROWS, darkest=0):
    for number in numbers:
        path = Path(pattern.format(n=number, kind=kind_of(number)))
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), darkest + number).save(path)


def kind_of(number):
    return ("cat", "dog")[number % 2]


def table(path, header, row, numbers=ROWS):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    rows = (row.format(n=n, kind=kind_of(n), odd=n % 2, big=int(n > 3), size=1000.5 + 7 * n) for n in numbers)
    Path(path).write_text("\n".join([header, *rows]) + "\n")
    return path


def shades(source):
    return [int(source[place][0].max()) for place in range(len(source))]


def data_section():
    return yaml.safe_load(Path("recipe.yaml").read_text())["data"]


@pytest.mark.parametrize(
    ("files", "listed", "root"),
    [
        ("d/{n}.png", "{n}.png", None),
        ("d/img/{n}.png", "img\\{n}.png", None),
        ("d/img/{n}.PNG", " {n}.png", "img"),
        ("d/img/a.{n}.png", "a.{n}", "d/img"),
        ("d/train/train/{n}.png", "{n}", None),
        ("d/img/{kind}/{n}.png", "{n}.png", None),
        ("elsewhere/{n}.png", "{n}", "../elsewhere"),
    ],
    ids=range(7),
)
def test_names_are_found_as_people_write_them(files, listed, root):
    images(files)
    data = tk.data.read_table(table("d/rows.csv", "file,kind", listed + ",{kind}"), image="file", image_root=root)
    assert shades(data) == list(ROWS)
    assert [data.classes[label] for label in data.targets] == list(map(kind_of, ROWS))


@pytest.mark.parametrize("given", ["d", "d/labels.csv", "d.zip", "packed"])
def test_init_recognises_ids_without_an_extension_beside_a_test_folder(trainkit, given):
    images("d/train/{n}.png"), images("d/test/{n}.png", darkest=100)
    table("d/labels.csv", "id,breed", "{n},{kind}"), table("d/sample_submission.csv", "id,breed", "{n},cat")
    shutil.make_archive("d", "zip", ".", "d")
    shutil.make_archive("packed/train", "zip", "d", "train"), shutil.copy("d/labels.csv", "packed")
    trainkit("init", given)
    root = "train.zip" if given == "packed" else "train"
    assert data_section().items() >= {"image": "id", "image_root": root, "target": "breed"}.items()
    assert "8 images, listed in 'id'" in trainkit("summary", "recipe.yaml").err  # two are set aside


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "row", "task"),
    [
        ("id,kind", "{n},{kind}", "classification"),
        ("id,odd,big", "{n},{odd},{big}", "multilabel"),
        ("id,size", "{n},{size}", "regression"),
    ],
    ids=["class", "labels", "quantity"],
)
def test_a_run_resumes_to_the_same_bits_and_predicts_from_its_checkpoint(trainkit, header, row, task):
    images("d/train/{n}.png"), images("d/test/{n}.png", [1, 2], darkest=100)
    table("d/train.csv", header, row), table("d/test.csv", "id", "{n}", [2, 1])
    trainkit("init", "d")
    assert data_section()["task"] == task
    trainkit("fit", "recipe.yaml", "schedule=null", "fit.epochs=2", "--out", "whole")
    trainkit("fit", "recipe.yaml", "schedule=null", "fit.epochs=1", "--out", "halves")
    Path("d").rename("moved")
    trainkit("resume", "halves", "fit.epochs=2", "data.train=moved/train.csv")
    last = "halves/checkpoints/last.safetensors"
    whole, halves = tk.load(last.replace("halves", "whole")).state_dict(), tk.load(last).state_dict()
    assert all(tk.equal(whole[key], halves[key]) for key in whole)
    assert json.loads(trainkit("evaluate", last, "--json").out)["samples"] == 2

    shutil.rmtree("moved/train")
    by_table = list(csv.reader(io.StringIO(trainkit("predict", last, "moved/test.csv").out)))[1:]
    by_file = list(csv.reader(io.StringIO(trainkit("predict", last, "moved/test").out)))[1:]
    assert [Path(row[0]).name for row in by_table] == ["2.png", "1.png"]
    assert [row[1:] for row in by_table] == [row[1:] for row in reversed(by_file)]
    assert task != "regression" or abs(float(by_table[0][1]) - 1030) < 500


def test_a_later_table_reads_the_folder_that_is_named_like_it():
    images("d/train_images/{n}.png"), images("d/test_images/{n}.png", darkest=100)
    train = tk.data.read_table(table("d/train.csv", "id,kind", "{n},{kind}"), image="id")
    for name, darkest in ("test", 100), ("sample_submission", 100), ("val", 0):
        later = tk.data.opening.as_source_like(table(f"d/{name}.csv", "id,kind", "{n},dog", [3]), train.preprocessing)
        assert (shades(later), later.targets.tolist()) == ([darkest + 3], [1])


def test_a_column_of_lists_gives_several_labels():
    images("{n}.png", range(5))
    Path("rows.csv").write_text("file,tags\n0,sky\n1,sky sea\n2,sea\n3,sea sky\n4,\n")
    data = tk.data.read_table("rows.csv", image="file")
    assert data.classes == ["sea", "sky"]
    assert data.targets.tolist() == [[0, 1], [1, 1], [1, 0], [1, 1], [0, 0]]
    Path("more.csv").write_text("file,tags\n0,sea\n1,sand\n")
    with pytest.raises(InputError, match=r"row 3.*'sand'"):
        tk.data.opening.as_source_like("more.csv", data.preprocessing)


def test_quantities_are_scaled_by_the_training_rows_alone():
    images("{n}.png")
    data = tk.data.read_table(table("rows.csv", "file,size", "{n},{size}"), image="file")
    train, val = data.parts(np.array([0, 2]), np.array([4]))
    assert (shades(train), train.targets.tolist(), shades(val), val.targets.tolist()) == ([0, 2], [-1, 1], [4], [3])


def test_a_split_by_group_and_a_kept_column_work_as_for_any_table(trainkit):
    images("d/{n}.png"), table("d/rows.csv", "file,patient,kind", "{n}.png,p{big},{kind}")
    trainkit("init", "d/rows.csv", "--target", "kind", "--split", "group=patient")
    trainkit("fit", "recipe.yaml", "fit.epochs=1", "--out", "run")
    assert json.loads(trainkit("evaluate", "run", "--json").out)["samples"] in (4, 6)
    rows = csv.DictReader(io.StringIO(trainkit("predict", "run", "d/rows.csv", "--keep", "patient").out))
    assert [row["patient"] for row in rows] == ["p0"] * 4 + ["p1"] * 6


def test_all_missing_and_ambiguous_files_are_named(trainkit):
    images("d/img/{n}.png", range(3, 10)), images("d/img/{n}.bmp", [9])
    table("d/labels.csv", "id,kind", "{n},{kind}")
    message = trainkit("init", "d", code=2).err
    for problem in "row 2: '0' is missing", "row 3: '1' is missing", "row 4: '2' is missing", "row 11: '9' may be":
        assert problem in message


def test_a_damaged_image_is_refused_or_skipped_with_its_row(trainkit):
    images("{n}.png"), Path("4.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"4\.png"):
        tk.data.read_table(table("rows.csv", "file,kind", "{n}.png,{kind}"), image="file")
    trainkit("init", "rows.csv")
    assert data_section()["skip_damaged"] is True
    kind = tk.data.kinds.ListedImageKind()
    data = kind.open(Path("rows.csv"), kind.default_settings() | {"image": "file", "skip_damaged": True})
    assert [shade % 2 for shade in shades(data)] == data.targets.tolist() == [0, 1, 0, 1, 1, 0, 1, 0, 1]


def test_init_names_the_option_that_settles_it(trainkit):
    images("d/a/{n}.png"), images("d/b/{n}.png")
    table("d/labels.csv", "file,kind,size", "{n}.png,{kind},{size}")
    assert "each of a, b; name one with --image-root" in trainkit("init", "d", code=2).err
    assert (
        "'kind', 'size'. Name what to predict with --target" in trainkit("init", "d", "--image-root", "a", code=2).err
    )
    assert "no column 'path'" in trainkit("init", "d", "--image", "path", code=2).err
    trainkit("init", "d", "--image-root", "d/b", "--target", "size")
    assert data_section().items() >= {"image_root": "b", "task": "regression"}.items()


def test_class_folders_and_other_tables_stay_what_they_are(trainkit):
    images("d/{kind}/{n}.png"), table("d/labels.csv", "file,kind", "{kind}/{n}.png,{kind}")
    trainkit("init", "d")
    assert "image" not in data_section()
    Path("recipe.yaml").unlink()
    trainkit("init", table("d/houses.csv", "rooms,size", "{odd},{size}"))
    assert "image" not in data_section()
