"""Plain data."""

import collections

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trainkit as tk
from tests.checkpoint.objects.support import as_stored, trained
from trainkit import nn
from trainkit.checkpoint.objects import pack, pack_state, unpack_state

ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
KEYS = ATOMS | st.tuples(ATOMS, ATOMS)
PLAIN = st.recursive(ATOMS, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner))


def again(value):
    return unpack_state(*as_stored(pack_state("state", value)))


@settings(max_examples=100)
@given(PLAIN)
def test_values_keep_their_types_and_their_order(value):
    assert repr(again(value)) == repr(value)


@pytest.mark.parametrize("dtype", [tk.bfloat16, "float16", "float64", "uint16", "uint64", "int8", "bool", ">f4"])
def test_numpy_values(dtype):
    array = np.arange(6).reshape(2, 3).astype(dtype).T
    loaded, scalar, kind, empty, point = again([array, array[1, 1], array.dtype, array[:0], array[1, 1, ...]])
    assert loaded.dtype == kind == scalar.dtype == np.dtype(dtype).newbyteorder("=")
    assert (loaded.tolist(), scalar, empty.shape, point.shape) == (array.tolist(), array[1, 1], (0, 2), ())


def test_sets_sizes_and_subclasses_of_containers():
    value = [{"b", "a", (1, 2)}, frozenset({1}), tk.ones(2, 3).shape, collections.OrderedDict(b=1)]
    assert again(value) == value
    assert [type(item) for item in again(value)] == [set, frozenset, tk.Size, dict]


def test_an_optimizers_state_has_readable_array_names():
    model = nn.Linear(3, 2)
    trained(model)
    optimizer = tk.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    optimizer.step()
    names = list(pack_state("optimizer", optimizer.state_dict()).arrays)
    assert names == ["optimizer.state.0.momentum_buffer", "optimizer.state.1.momentum_buffer"]
    assert repr(again(optimizer.state_dict())) == repr(optimizer.state_dict())


def test_keys_that_spell_the_same_name_keep_their_own_arrays():
    value = {1: np.zeros(1), "1": np.ones(1), "a.b": np.full(1, 2), "a": {"b": np.full(1, 3)}}
    assert repr(again(value)) == repr(value)


@pytest.mark.parametrize("value", [len, nn.ReLU(), np.array(["a"]), int])
def test_anything_else_is_refused_by_name(value):
    with pytest.raises(tk.InputError, match=r"cannot store state.best.0: it is a"):
        pack_state("state", {"best": [value]})


@pytest.mark.parametrize("value", [len, nn.ReLU(), lambda: 0])
def test_a_state_never_holds_code(value):
    with pytest.raises(tk.InputError, match="does not belong here"):
        unpack_state(*pack({"state": value}))
