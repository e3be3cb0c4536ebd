"""Descriptions that somebody else wrote."""

import contextlib
import copy
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trainkit as tk
from tests.checkpoint.objects.support import as_stored
from trainkit import nn
from trainkit.checkpoint.objects import (
    UntrustedCode,
    libraries,
    needs_trust,
    outline,
    pack,
    stored_code,
    unpack,
    unpack_state,
)
from trainkit.data.transforms import Normalize


class Doubling(nn.Module):
    factor = 2

    def forward(self, x):
        return x * np.float32(self.factor)


def sample():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Residual([nn.ReLU()]), nn.LazyLinear(2))
    model.notes = {(1, b"x"): [{2.5}, np.float32(1), tk.float16, float("nan"), np.ones((2, 3)).T]}
    return as_stored(pack({"model": model, "transforms": [Normalize(0, 1)], "step": Doubling()}))


def layer(name, *attributes, **arguments):
    fields = {"arguments": [*map(list, arguments.items())], "attributes": [*map(list, attributes)]}
    return {"type": "module", "class": {"builtin": ["layer", name]}, "training": True, **fields}


def of(*nodes):
    return {"roots": {"model": {"ref": 0}}, "objects": list(nodes)}


def test_code_needs_trust_only_in_the_roots_that_hold_it():
    description, arrays = sample()
    assert needs_trust(description) and not needs_trust(description, ["model", "transforms"])
    assert list(unpack(description, arrays, iter(["transforms"]))) == ["transforms"]
    with pytest.raises(UntrustedCode) as refusal:
        unpack(description, arrays)
    assert "trust_code=True" in str(refusal.value) and "--" not in str(refusal.value)
    with pytest.raises(tk.InputError, match="nothing named 'modle' is stored. Did you mean 'model'"):
        unpack(description, arrays, ["modle"])


def test_a_call_is_shown_and_refused_but_not_made(tmp_path):
    description = of({"type": "object", "call": {"library": ["os", "mkdir"]}, "arguments": [str(tmp_path / "made")]})
    assert "os.mkdir" in "".join(stored_code(description).values())
    with pytest.raises(UntrustedCode):
        unpack(description, {})
    assert not (tmp_path / "made").exists()
    unpack(description, {}, trust_code=True)
    assert (tmp_path / "made").exists()


def test_nothing_is_imported_without_trust():
    for value in {"import": ["colorsys"]}, {"builtin": ["colorsys", "hls_to_rgb"]}:
        sys.modules.pop("colorsys", None)
        with pytest.raises(tk.InputError):
            unpack(of(layer("ReLU", ("x", value))), {})
        assert "colorsys" not in sys.modules


@pytest.mark.parametrize("name", ["forward", "__class__", "__dict__", "eval", "_hooks", "_buffer_names", "p"])
@pytest.mark.parametrize("value", [{"ref": 1}, 7])
def test_attributes_cannot_change_how_a_layer_works(name, value):
    assert unpack(of(layer("Dropout", ("note", value)), layer("ReLU")), {})["model"].note
    with pytest.raises(tk.InputError):
        unpack(of(layer("Dropout", (name, value)), layer("ReLU")), {})


def doubling_lists(first, count):
    return [{"type": "list", "items": [{"ref": n + 1}] * 2} for n in range(first, first + count)]


HOSTILE = {
    "its own child": of(layer("Sequential", ("0", {"ref": 0}))),
    "doubling modules": of(
        *(layer("Sequential", ("0", {"ref": n + 1}), ("1", {"ref": n + 1})) for n in range(60)), layer("ReLU")
    ),
    "a doubling argument": of(layer("Dropout", p={"ref": 1}), *doubling_lists(1, 60), {"type": "list", "items": []}),
    "a long chain": of(*(layer("Sequential", ("0", {"ref": n + 1})) for n in range(2000)), layer("ReLU")),
    "a huge layer": of(layer("Linear", in_features=2**31 - 1, out_features=2**31 - 1)),
    "no weight": of(layer("Linear", in_features=2, out_features=2)),
    "text for a weight": of(layer("Linear", ("weight", "w"), in_features=2, out_features=2, bias=False)),
    "an unknown layer": of(layer("Teleport")),
    "an unknown argument": of(layer("ReLU", speed=1)),
    "a missing array": of({"type": "tensor", "data": {"array": ["gone"]}, "requires_grad": False}),
    "a wrong order": of({"type": "tensor", "data": {"array": ["x", [0, 0]]}, "requires_grad": False}),
    "colliding keys": of({"type": "set", "items": [n * sys.hash_info.modulus for n in range(20_000)]}),
    "a negative reference": {"roots": {"model": {"ref": -1}}, "objects": [layer("ReLU")]},
    "no description": [],
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_descriptions_are_refused(name):
    for read in unpack, unpack_state:
        with pytest.raises(tk.InputError):
            read(HOSTILE[name], {"x": np.ones((2, 2), np.float32)})
    with contextlib.suppress(tk.InputError):
        assert len(outline(HOSTILE[name], "model")) < 1_000_000


def test_a_module_that_contains_itself_loads_with_trust():
    model = nn.Sequential(nn.ReLU())
    model[0].parent = model
    packed = pack({"model": model})
    assert needs_trust(packed.description)
    loaded = unpack(*packed, trust_code=True)["model"]
    assert loaded[0].parent is loaded


def places(content):
    for key in list(content) if isinstance(content, dict) else range(len(content)) if isinstance(content, list) else ():
        yield content, key
        yield from places(content[key])


DESCRIPTION, ARRAYS = sample()
WORDS = sorted({item for holder, key in places(DESCRIPTION) for item in (key, holder[key]) if isinstance(item, str)})
TEXT = st.sampled_from([*WORDS, "", "forward", "__class__", "\x1b[2J"])
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 30) | st.sampled_from([2**31 - 1, 10**30, 0.5, 1e308]) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=1),
    max_leaves=4,
)


@settings(max_examples=400)
@given(st.randoms(use_true_random=False), st.lists(JUNK, min_size=1, max_size=2))
def test_a_damaged_description_loads_or_gives_an_input_error(random, junk):
    description = copy.deepcopy(DESCRIPTION)
    for item in junk:
        spots = list(places(description))
        (holder, key), (donor, donor_key) = random.choice(spots), random.choice(spots)
        holder[key] = random.choice([item, copy.deepcopy(donor[donor_key])])
    for read in needs_trust, libraries, lambda d: unpack_state(d, ARRAYS):
        with contextlib.suppress(tk.InputError):
            read(description)
    with contextlib.suppress(tk.InputError):
        assert "\x1b" not in outline(description, "model") + "".join(stored_code(description).values())
    try:
        loaded = unpack(description, ARRAYS, ["model", "transforms"])
    except tk.InputError:
        return
    assert not needs_trust(description, loaded)
    if isinstance(loaded["model"], nn.Module):
        assert repr(loaded["model"].eval()) and all(isinstance(p, nn.Parameter) for p in loaded["model"].parameters())
