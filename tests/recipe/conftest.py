import functools
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import pictures, write_tiny_project


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """A folder with the tiny project, own.py, and data as people save it."""
    folder = tmp_path_factory.mktemp("samples")
    write_tiny_project(folder)
    shutil.copy(Path(__file__).with_name("own.py"), folder)
    (x, y), rows = pictures(70), pictures(70)[0].reshape(70, -1)[:, :5]
    table, save = rows / 255, functools.partial(_save, folder)
    save("channels_last", np.repeat(x, 3, 1).transpose(0, 2, 3, 1), y)
    save("no_channels", x[:, 0] / 255, y)
    save("larger", pictures(70, size=16)[0], y)
    save("nan", np.where(np.arange(70)[:, None, None, None] == 9, np.nan, x), y)
    save("empty", x[:0], y[:0])
    save("late_label", x, np.where(np.arange(70) == 60, 7, y))
    save("named", x, np.array(["a", "b", "c"])[y])
    save("lopsided", x, np.repeat([0, 1, 2], [40, 20, 10]))
    save("masks", x, (x[:, 0] > 100).astype(int))
    save("classes", table, y)
    save("integers", rows.astype(int), y)
    save("quantities", table, table.sum(1) * 9)
    save("counts", table, rows[:, 0] + 100.0)
    save("yes_no", table, (y > 0) * 1.0)
    save("tags", table, rows[:, :3] % 2)
    save("one_hot", table, np.eye(3, dtype=int)[y])
    save("tokens", np.where(np.arange(70)[:, None] == 50, 99, rows.astype(int) % 20), y)
    np.savez(folder / "unlabelled.npz", x=table)
    return folder


def _save(folder, name, x, y):
    np.savez(folder / f"{name}.npz", x=x, y=y)


@pytest.fixture
def project(samples, tmp_path, monkeypatch):
    """A copy of the samples, as the current folder."""
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path
