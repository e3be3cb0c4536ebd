import math
import pickle

import numpy as np
import pytest

from trainkit.core import memory_limit
from trainkit.errors import ArgumentError, InputError
from trainkit.kernels.memory import empty
from trainkit.support import arguments, registry
from trainkit.support.arguments import Configured, Count, Probability, SizePair, checked, either, one_of, several, whole


@pytest.mark.parametrize(
    ("rule", "accepted", "refused"),
    [
        (whole(1), [(np.int32(3), 3)], [0, 2**31, 1.0, True, "1", None]),
        (whole(1).or_none(), [(None, None), (2, 2)], [0]),
        (arguments.NUMBER, [(1, 1.0), (np.float32(0.5), 0.5)], [math.nan, math.inf, 1e39, 10**400, True, "1"]),
        (arguments.POSITIVE, [(1e-30, 1e-30)], [0, -1]),
        (arguments.PROBABILITY, [(0, 0.0), (1, 1.0)], [-0.1, 1.1]),
        (arguments.DECAY, [(0, 0.0)], [1]),
        (arguments.FLAG, [(np.True_, True)], [1, "no", None]),
        (one_of("a", None), [("a", "a"), (None, None)], ["A", ["a"], np.array(["a", "a"])]),
        (several(whole(1), 2), [(3, (3, 3)), ([1, 2], (1, 2)), (np.array([1, 2]), (1, 2))], [[1], [1, 0], "12"]),
        (several(whole(1), single=False), [([], ())], [1, [[1]]]),
        (either(whole(0), one_of("same")), [(np.int8(1), 1), ("same", "same")], [-1, "full"]),
    ],
)
def test_rule(rule, accepted, refused):
    for given, converted in accepted:
        assert rule.accepts(given)
        assert repr(rule.convert(given)) == repr(converted)
    assert not any(map(rule.accepts, refused))


class Layer(Configured):
    @checked
    def __init__(self, width: Count, kernel: SizePair = 3, note="", *, p: Probability = 0.5):
        self.width, self.kernel, self.note, self.p = width, kernel, note, p


def test_arguments_and_defaults_are_converted():
    assert Layer(np.int64(2)).arguments() == {"width": 2, "kernel": (3, 3), "note": "", "p": 0.5}
    assert repr(Layer(2, [3, 3], p=1)) == "Layer(width=2, p=1.0)"
    assert repr(Layer(kernel=1, width=2)) == "Layer(width=2, kernel=(1, 1))"


def test_all_mistakes_are_reported_at_once():
    with pytest.raises(ArgumentError, match="^Layer: width must be a whole number .* got 0; p must be") as caught:
        Layer(0, 3, p=2)
    assert list(pickle.loads(pickle.dumps(caught.value)).problems) == ["width", "p"]


@pytest.mark.parametrize("call", [Layer, lambda: Layer(1, colour=2), lambda: Layer(1, width=1)])
def test_missing_and_unknown_arguments_are_pythons_errors(call):
    with pytest.raises(TypeError, match="width|colour"):
        call()


def test_the_registry_ignores_case_and_suggests_the_nearest(monkeypatch):
    monkeypatch.setitem(registry._BY_KIND, "toy", {})
    monkeypatch.setattr(registry, "_KINDS", {})
    registry.register("toy")(Layer)
    assert (registry.find("LAYER", "toy"), registry.kind_of(Layer), registry.classes_of("toy")) == (
        Layer,
        "toy",
        [Layer],
    )
    with pytest.raises(InputError, match="no toy named 'Layr'. Did you mean 'Layer'"):
        registry.find("Layr", "toy")


def test_what_cannot_fit_is_refused_before_it_is_allocated():
    with pytest.raises(memory_limit.TooLarge, match="does not fit .* 4,194,304.0 GiB"), memory_limit.shapes_only():
        empty((2**25, 2**25))
