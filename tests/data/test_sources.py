import numpy as np
import pytest

import trainkit as tk
from tests.support import pictures
from trainkit.data.loader import Loader
from trainkit.data.opening import as_source, load
from trainkit.data.splitting import split, split_indices
from trainkit.errors import InputError

X, Y = pictures(12)
NAMES = np.array(["ant", "bee", "éft"])


def batch_of(data):
    source = as_source(data)
    source.check()
    return [tensor.numpy() for tensor in Loader(source, [], 0).load(np.arange(len(source))).columns()]


def saved(tmp_path, **arrays):
    np.savez_compressed(tmp_path / "data.npz", **arrays)
    return tmp_path / "data.npz"


def assert_is_x_and_y(batch):
    assert [item.dtype for item in batch] == [np.float32, np.int64]
    np.testing.assert_array_equal(batch[0], X / np.float32(255))
    np.testing.assert_array_equal(batch[1].reshape(-1), Y)


@pytest.mark.parametrize(
    "data",
    [
        (X, Y),
        (X / np.float32(255), Y.astype(np.uint8)),
        ((X / np.float32(255)).astype(">f8"), Y.astype(">i2")),
        (np.asfortranarray(X), Y.tolist()),
        (tk.tensor(X), tk.tensor(Y)),
        (X, NAMES[Y].astype(object)),
        list(zip(X, Y.tolist(), strict=True)),
    ],
)
def test_every_form_of_data_gives_the_same_batch(data):
    assert_is_x_and_y(batch_of(data))


def test_arrays_beside_x_and_y_are_named_as_unread(tmp_path, caplog):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    load(tmp_path)
    load(saved(tmp_path, X=X, Y=Y))
    assert "only x and y" not in caplog.text

    np.save(tmp_path / "weights.npy", np.ones(len(X)))
    assert_is_x_and_y(batch_of(tmp_path))
    assert "only x and y are read, and not weights.npy." in caplog.text
    assert_is_x_and_y(batch_of(saved(tmp_path, x=X, y=Y, w=np.ones(len(X)), x_val=X)))
    assert "only x and y are read, and not w, x_val." in caplog.text


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": X, "y": Y, "notes": np.arange(3)},
        {"X": X, "Y": Y},
        {"x": X[:, 0], "y": Y},
        {"x": X, "y": Y.astype(float)},
        {"x": X, "y": Y[:, None].astype(np.float16)},
        {"x": X, "y": NAMES[Y]},
        {"x": X, "y": np.char.encode(NAMES, "utf-8")[Y]},
    ],
)
def test_every_way_to_save_a_file_gives_the_same_batch(tmp_path, arrays):
    assert_is_x_and_y(batch_of(saved(tmp_path, **arrays)))


@pytest.mark.parametrize("y", [Y + 0.5, Y * 1e20, np.eye(3, dtype=int)[Y], np.eye(3, dtype=bool)[Y]])
def test_targets_that_are_no_labels_load_as_floats(tmp_path, y):
    targets = batch_of(saved(tmp_path, x=X, y=y))[1]
    assert targets.dtype == np.float32
    np.testing.assert_array_equal(targets, y.astype(np.float32))


def test_labels_by_name_take_the_training_sets_numbers():
    val = tk.data.Arrays(X[:2], ["éft", "bee"])
    val.number_classes(NAMES.tolist())
    assert val.targets.tolist() == [2, 1]
    with pytest.raises(InputError, match="lacks: 'cow'"):
        tk.data.Arrays(X[:2], ["cow", "bee"]).number_classes(NAMES.tolist())


def with_value(value, array):
    array = array.astype(float)
    array[7] = value
    return array


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": X, "labels": Y}, "needs arrays named x and y, and has: images, labels"),
        ({"x": X, "labels": Y}, "needs arrays named x and y"),
        ({"x": X, "y": Y[:5]}, "they have 12, 5 rows"),
        ({"x": X[:0], "y": Y[:0]}, "is empty"),
        ({"x": X[:, :0], "y": Y}, "is empty"),
        ({"x": 3, "y": 3.0}, "one row for each sample"),
        ({"x": with_value(np.nan, X), "y": Y}, "NaN in x, first in sample 7"),
        ({"x": X, "y": with_value(np.nan, Y)}, "NaN in y, first in sample 7"),
        ({"x": with_value(1e300, X), "y": Y}, "too large for float32, in x, first in sample 7"),
        ({"x": X.astype(str), "y": Y}, "holds text"),
        ({"x": X + 1j, "y": Y}, "complex128"),
        ({"x": X, "y": NAMES[Y].astype(object)}, r"Python objects.*y.astype\(str\)"),
    ],
)
def test_bad_files_are_refused_by_name(tmp_path, arrays, message):
    with pytest.raises(InputError, match=f"data.npz.*{message}"):
        batch_of(saved(tmp_path, **arrays))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({1, 2}, "got set"),
        (({0: X}, Y), "needs names as its keys"),
        ([], "is empty"),
        ([{"x": X[0]}, {"z": X[1]}], "differ in their keys"),
        ([(X[0], 0), X[1]], "a target for some samples"),
        ([(X[0], 0), (X[1, :, :4], 0)], r"\(1, 8, 8\) for sample 0 and \(1, 4, 8\) for sample 1"),
        (list(with_value(np.nan, X)), "NaN in x, first in sample 7"),
        (([[1, 2], [3]], [0, 1]), "differ in shape"),
        ("fashion-mnist:val", "Did you mean 'fashion-mnist:"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        batch_of(data)


def test_a_damaged_file_is_refused_or_read_right(tmp_path):
    path, random, refused = saved(tmp_path, x=X, y=Y), np.random.default_rng(0), 0
    whole = path.read_bytes()
    for trial in range(300):
        content, place = bytearray(whole), random.integers(len(whole))
        content[place] ^= int(random.integers(1, 256))
        path.write_bytes(content if trial % 5 else whole[:place])
        try:
            arrays = load(path).arrays
        except InputError:
            refused += 1
        else:
            assert all(map(np.array_equal, arrays, (X, Y)))
    assert refused > 200


def test_fingerprints_follow_the_values_alone():
    changed = X.copy()
    changed[-1, 0, -1, -1] ^= 1
    same, by_columns, other = (as_source((x, Y)).fingerprint() for x in (X, np.asfortranarray(X), changed))
    assert same == by_columns != other


def test_a_split_is_seeded_and_gives_each_class_its_share():
    labels = np.repeat([0, 1, 2, 3], [100, 50, 10, 1])
    kept, held = split_indices(161, labels, 0.2, seed=0)
    assert sorted([*kept, *held]) == list(range(161))
    assert np.bincount(labels[held], minlength=4).tolist() == [20, 10, 2, 0]
    assert held.tolist() == split_indices(161, labels, 0.2, 0)[1].tolist()
    assert held.tolist() != split_indices(161, labels, 0.2, 1)[1].tolist()


def test_the_parts_of_a_split_keep_inputs_with_their_targets():
    values = np.arange(20.0)
    parts = [batch_of(part) for part in split(as_source((values[:, None], values + 0.5)), 0.25, 0)]
    assert [len(x) for x, _ in parts] == [15, 5]
    assert all((x[:, 0] + 0.5 == y).all() for x, y in parts)


@pytest.mark.parametrize(("count", "share"), [(1, 0.5), (10, 0.99), (10, 0.0), (10, 1.5), (10, float("nan"))])
def test_a_split_must_leave_both_parts_something(count, share):
    with pytest.raises(InputError, match="share"):
        split_indices(count, None, share, 0)
