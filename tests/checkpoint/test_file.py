"""The file: what `tk.save` writes, and all that the reader refuses."""

import json
import os
import pickle
import struct
import tracemalloc
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import trainkit as tk
from tests.checkpoint.support import flip_bit
from tests.training.support import VAL, fit, make_trainer, weights
from trainkit import nn
from trainkit.checkpoint import file


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_a_model_comes_back_and_other_programs_read_its_tensors(path):
    trainer = fit(make_trainer(), epochs=1)
    tk.save(trainer.model, path)
    loaded = tk.load(path)
    assert not loaded.training and np.array_equal(make_trainer(model=loaded).predict(VAL), trainer.predict(VAL))
    stored, state = safetensors.numpy.load_file(path), trainer.model.state_dict()
    assert stored.keys() == {f"model.{key}" for key in state}
    assert all(np.array_equal(stored[f"model.{key}"], tensor.numpy()) for key, tensor in state.items())
    assert weights(fit(make_trainer(model=loaded)).model) == weights(fit(make_trainer(model=trainer.model)).model)


def test_a_state_dict_with_tied_weights(path):
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    model[1].weight = model[0].weight
    tk.save(model.state_dict(), path)
    other = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    other.load_state_dict(tk.load(path))
    assert weights(other) == weights(model) and len(safetensors.numpy.load_file(path)) == 4
    for arguments in (path, model), (model, path.parent):
        with pytest.raises(tk.InputError):
            tk.save(*arguments)


def test_any_array_and_any_text(path):
    values = np.arange(24).reshape(2, 3, 4)
    kinds = bool, np.uint8, np.int16, np.float16, ml_dtypes.bfloat16, np.float64
    arrays = {np.dtype(kind).name: values.astype(kind).transpose(2, 0, 1)[::-1] for kind in kinds}
    arrays |= {"empty": np.zeros((3, 0)), "scalar é": np.array(2.5, np.float32)}
    about = ["0" * 32, '"checksum":"', "[" * 1000, "\ud800"]
    file.write(path, {"about": about}, arrays)
    checkpoint = file.Checkpoint(path)
    assert checkpoint.metadata["about"] == about
    for name, array in arrays.items():
        assert checkpoint.arrays[name].dtype == array.dtype and np.array_equal(checkpoint.arrays[name], array)


def test_writing_copies_no_whole_array(path):
    array = np.ones((4096, 2048), np.float32).T
    file.write(path, {}, {"warm": array[:64]})
    tracemalloc.start()
    file.write(path, {}, {"large": array})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 2


def test_every_flipped_bit_and_every_cut_is_refused(path):
    tk.save(nn.Linear(2, 1), path)
    size = path.stat().st_size
    for place, bit in np.ndindex(size, 8):
        flip_bit(path, place, bit)
        with pytest.raises(tk.InputError):
            file.Checkpoint(path)
        flip_bit(path, place, bit)
    tk.load(path)
    for length in size + 1, *reversed(range(size)):
        os.truncate(path, length)
        with pytest.raises(file.DamagedFile):
            file.Checkpoint(path)


def with_text(text):
    return lambda path: safetensors.numpy.save_file({}, path, {"trainkit": text})


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.pkl", pickle.dumps({}))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (with_text(json.dumps({"format_version": 2})), "format version 2.*upgrade trainkit"),
        (with_text(json.dumps({"format_version": "1"})), "damaged"),
        (with_text("[" * 1_000_000), "nested deeper than the limit of 400"),
        (with_text("9" * 100_000), "damaged"),
        (lambda path: safetensors.numpy.save_file({"w": np.ones(2)}, path), "not a trainkit checkpoint"),
        (lambda path: path.write_bytes(pickle.dumps({"w": [1.0] * 9})), "is a pickle"),
        (zipped, "is a pickle or a zip"),
        (lambda path: path.write_bytes(struct.pack("<Q", 1 << 60) + b"{}"), "limit of 32 MiB"),
        (lambda path: path.write_bytes(struct.pack("<Q", 100_001) + b"{" + b"[" * 100_000), "damaged"),
        (lambda path: path.mkdir(), "holds no checkpoint"),
        (lambda path: None, "does not exist"),
    ],
)
def test_refusals(trainkit, path, write, message):
    write(path)
    with pytest.raises(tk.InputError, match=message):
        tk.load(path)
    for command in "inspect", "resume":
        assert str(path) in trainkit(command, path, code=2).err


def test_what_exceeds_the_limits_fails_before_the_first_step(tmp_path, monkeypatch):
    monkeypatch.setattr(file, "LARGEST_HEADER", 1000)
    trainer = make_trainer(tmp_path)
    with pytest.raises(tk.InputError, match="keep large values in arrays"):
        fit(trainer)
    assert trainer.step == 0
