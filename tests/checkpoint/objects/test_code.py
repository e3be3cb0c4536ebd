"""The kinds of Python that a model may hold."""

import abc
import argparse
import collections
import contextlib
import dataclasses
import enum
import functools
import itertools
import logging
import math
import operator
import pathlib
import random
import re
import threading
import traceback
import typing

import numpy as np
import pydantic
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.checkpoint.objects.support import batch, reloaded, trained
from trainkit import nn
from trainkit.checkpoint.objects import needs_trust, pack

T = typing.TypeVar("T")
TABLE = np.zeros(100_000)


@pytest.mark.parametrize(
    "value",
    [
        *(F.relu, tk.sum, tk.Tensor.relu, nn.Linear.forward, nn.init.zeros_, nn.Module, nn, math.sqrt, len, float),
        *(np.tanh, np.mean, np.float32, np.random.rand, random.random, operator.add, str.lower, type(None), ...),
        *(typing.Any, logging.getLogger("a.b"), re.IGNORECASE, collections.abc.Mapping),
    ],
    ids=lambda value: getattr(value, "__name__", None) or type(value).__name__,
)
def test_what_a_library_names_is_the_same_object(value):
    assert reloaded(value) is value


def test_our_functions_go_by_their_public_names():
    roots = pack({"a": F.gelu, "b": tk.clip, "c": tk.Tensor.sum, "d": tk.autograd.Function}).description["roots"]
    names = [".".join(value["library"]) for value in roots.values()]
    assert names[:2] + names[3:] == ["trainkit.nn.functional.gelu", "trainkit.clamp", "trainkit.autograd.Function"]
    assert names[2] in ("trainkit.sum", "trainkit.Tensor.sum")


@pytest.mark.parametrize(
    "value",
    [
        *(argparse.Namespace(b=1, a=[2]), pathlib.PurePosixPath("a/b"), re.compile("a+", re.I), 1j, range(3)),
        *(collections.OrderedDict(b=1, a=2), collections.defaultdict(list, a=[1]), collections.deque([1], 4)),
        *(collections.Counter("aab"), slice(1, None), bytearray(b"a"), tk.device("cpu"), np.array(["cat", "dog"])),
        *(functools.partial(F.softmax, dim=1), operator.itemgetter(1), list[int], np.zeros(2, "i4,f4")),
        *(itertools.count(3), itertools.count(-0.5, 2)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_objects_of_libraries(value):
    loaded = reloaded(value)
    assert (type(loaded), repr(loaded)) == (type(value), repr(value))


def test_generators_go_on_where_they_were():
    generators = [random.Random(1), np.random.default_rng(1), tk.Generator(1)]
    assert [item.random() for item in reloaded(generators)] == [item.random() for item in generators]


def test_closures_share_their_variables_and_keep_their_defaults():
    def counter():
        count = 5

        def up(step=2, *, times=3):
            nonlocal count
            count += step * times

        return up, lambda: count

    up, read = reloaded(counter())
    up()
    assert read() == 11
    assert [f() for f in reloaded([lambda i=i: i for i in range(3)])] == [0, 1, 2]


def test_lambdas_on_one_line_and_over_several():
    functions = [lambda x: x + 1, lambda x: x - 1, lambda x: lambda y: x * y, lambda x: "é" and x
        * 3]  # fmt: skip
    plus, minus, curried, triple = reloaded(functions)
    assert (plus(1), minus(1), triple(2), reloaded(curried(2))(4)) == (2, 0, 6, 8)


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def twice(function):
    @functools.wraps(function)
    def wrapper(*args):
        return 2 * function(*args)

    return wrapper


class Decorated:
    __secret = 3

    @tk.no_grad()
    @twice
    def recording(self):
        return 1 + tk.is_grad_enabled()

    @staticmethod
    @functools.lru_cache(maxsize=7)
    def cached(n):
        return factorial(n)

    @contextlib.contextmanager
    def block(self):
        yield """two
        lines"""

    @property
    def secret(self):
        return (lambda: self.__secret)()

    @secret.setter
    def secret(self, value):
        self.__secret = value

    @functools.cached_property
    def once(self):
        return []

    @classmethod
    def make(cls):
        return cls()


def test_decorators_and_descriptors():
    loaded = reloaded(Decorated).make()
    assert type(loaded) is not Decorated
    assert (loaded.recording(), loaded.cached(4), loaded.cached.cache_info().maxsize) == (2, 24, 7)
    assert (loaded.secret, loaded.recording.__name__, loaded.once is loaded.once) == (3, "recording", True)
    loaded.secret = 4
    with loaded.block() as text:
        assert (text, loaded.secret) == ("two\n        lines", 4)


def test_wrappers_applied_by_a_call():
    recording, cached = reloaded([tk.no_grad()(lambda: tk.is_grad_enabled()), functools.lru_cache(factorial)])
    assert (recording(), cached(3)) == (False, 6)


class Kind(enum.Enum):
    WIDE = (2, "w")
    NARROW = (1, "n")

    def __init__(self, width, letter):
        self.width = width

    def doubled(self):
        return 2 * self.width


class Options(enum.IntFlag):
    A = enum.auto()
    B = enum.auto()


class Point(typing.NamedTuple):
    x: int
    y: int = 2

    def total(self):
        return self.x + self.y


@dataclasses.dataclass(frozen=True, slots=True)
class Size:
    width: int = 4


@dataclasses.dataclass(order=True)
class Settings:
    size: Size
    steps: list = dataclasses.field(default_factory=lambda: [1], repr=False)
    version: typing.ClassVar[int] = 3


@dataclasses.dataclass
class MoreSettings(Settings):
    kind: Kind = Kind.WIDE
    scale: dataclasses.InitVar[int] = 1

    def __post_init__(self, scale):
        self.steps = self.steps * scale


def test_a_typed_dict():
    class Shape(typing.TypedDict):
        width: int

    assert reloaded(lambda: Shape(width=1))() == {"width": 1}


def test_enums_named_tuples_and_dataclasses():
    pair = collections.namedtuple("Pair", "a b")(1, 2)
    original = [MoreSettings(Size(5)), Options.A | Options.B, Point(1), pair, {Size(): Kind.NARROW}]
    loaded = settings, options, point, _, by_size = reloaded(original)
    assert repr(loaded) == repr(original)
    assert (settings.kind.doubled(), options & 1, point._replace(y=5).total(), type(point)(0).y) == (4, 1, 6, 2)
    assert by_size[type(settings.size)()] is type(settings.kind).NARROW
    fresh = dataclasses.replace(settings, scale=2)
    assert (fresh.steps, fresh.version, type(fresh)(settings.size) == settings) == ([1, 1], 3, True)
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings.size.width = 1


class Counting(abc.ABCMeta):
    def __new__(cls, name, bases, body, **options):
        return super().__new__(cls, name, bases, body | {"size": len(body["FIELDS"])}, **options)


class Plugin(typing.Generic[T], metaclass=Counting):
    FIELDS = ()
    heirs: typing.ClassVar = []

    def __init_subclass__(cls, *, label):
        cls.label = label
        Plugin.heirs.append(cls)

    @abc.abstractmethod
    def run(self): ...


class Slotted(Plugin[int], label="slotted"):
    __slots__ = ("value",)
    FIELDS = (1, 2)

    def run(self):
        return self.label, self.size, self.value


def test_metaclasses_and_subclass_hooks_do_not_run_again():
    original = Slotted()
    original.value = 9
    loaded = reloaded(original)
    assert (loaded.run(), loaded.heirs) == (("slotted", 2, 9), [type(loaded)])
    with pytest.raises(TypeError, match="abstract"):
        type(loaded).__base__()


class Scaled(nn.Linear):
    def __init__(self, scale):
        super().__init__(3, 3, bias=False)
        self._scale, self.rows = scale, len(TABLE)
        self.finish = functools.partial(self.shift, by=1)

    def shift(self, x, by):
        return x + by

    def forward(self, x):
        return self.finish(super().forward(x) * self._scale)


class LazyScaled(nn.LazyLinear):
    pass


class Cube(tk.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x * x

    @staticmethod
    def backward(ctx, grad):
        return 3 * grad * ctx.saved_tensors[0] * ctx.saved_tensors[0]


def test_subclasses_of_layers_and_functional_modules():
    params = {"w": tk.ones(2, 2), "deep": [{"b": tk.zeros(2)}]}
    tail = nn.Functional(lambda p, x, op=Cube.apply: op(x @ p["w"] + p["deep"][0]["b"]) * p["k"], params, {"k": 0.1})
    model = nn.Sequential(Scaled(0.5), LazyScaled(2), tail)
    loaded = reloaded(model)
    assert loaded[0].finish.func.__self__ is loaded[0]
    assert trained(loaded) == trained(model)
    assert reloaded(model[0].finish).func.__self__.finish(1) == 2


def test_data_that_only_a_constructor_saw_stays_behind():
    assert list(pack({"model": Scaled(1)}).arrays) == ["model.weight"]
    assert reloaded(lambda: len(TABLE))() == 100_000


def test_hooks_and_a_replaced_forward_travel():
    model = nn.Sequential(nn.Linear(3, 2), nn.ReLU())
    model.handle = model[0].register_forward_hook(lambda module, inputs, output: output + 10)
    model.register_forward_pre_hook(lambda module, inputs: inputs[0] * 2)
    model[0].weight.register_hook(lambda grad: grad * 3)
    model[1].forward = nn.Tanh()
    assert needs_trust(pack({"model": model[1]}).description)
    loaded = reloaded(model)
    for each in model, loaded:
        each[1].forward = nn.Identity()
    assert trained(loaded) == trained(model)
    with_hook = loaded(batch(1, 3))
    loaded.handle.remove()
    assert np.allclose(with_hook - loaded(batch(1, 3)), 10, atol=0.01)


class Logging(nn.Module):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, state):
        vars(self).update(state, lock=factorial(3))


def test_getstate_leaves_out_what_cannot_be_stored():
    model = Logging().eval()
    model.lock, model.layer = threading.Lock(), nn.Linear(2, 2)
    loaded = reloaded(model)
    assert (loaded.lock, loaded.training, list(loaded.state_dict())) == (6, False, ["layer.weight", "layer.bias"])


@functools.singledispatch
def dispatched(value):
    return 0


dispatched.register(int, factorial)


class Validated(pydantic.BaseModel):
    width: int = 1


def test_what_cannot_be_stored_is_named(tmp_path):
    model = nn.ModuleDict({"block": nn.Module()})
    with (tmp_path / "log").open("w") as log:
        for value, message in [
            (log, r"model.block.log_file: it is a TextIOWrapper.*__getstate__"),
            ({"a": [threading.Lock()]}, r"model.block.log_file\['a'\]\[0\]: it is a lock"),
            (lambda: log, "model.block.log_file > log: it is a TextIOWrapper"),
            ((n for n in ()), "it is a generator"),
            (eval("lambda: 1"), "model.block.log_file: Python kept no source"),
            (dispatched, "singledispatch would forget"),
            (Validated(), "Validated is built by a library's metaclass"),
        ]:
            model["block"].log_file = value
            with pytest.raises(tk.InputError, match=message):
                pack({"model": model})


def test_tracebacks_show_stored_lines():
    def failing(x):
        assert x
        return 1 / (x - x)

    with pytest.raises(ZeroDivisionError) as caught:
        reloaded(failing)(1)
    assert traceback.extract_tb(caught.tb)[-1].line == "return 1 / (x - x)"
