"""Code that is written with types. What Python 3.11 cannot parse stands in strings."""

import sys
import typing

import numpy as np
import pytest

import trainkit as tk
from tests.checkpoint.objects.support import as_stored, reloaded, trained, write
from trainkit.checkpoint.objects import import_file, needs_trust, pack, stored_code

T = typing.TypeVar("T", bound="Missing")  # noqa: F821
Shape, Arguments = typing.TypeVarTuple("Shape"), typing.ParamSpec("Arguments")
Width = typing.NewType("Width", int)
needs_3_12 = pytest.mark.skipif(sys.version_info < (3, 12), reason="the syntax came with Python 3.12")


class Box(typing.Generic[T]):
    def __init__(self, item):
        self.item = typing.cast(T, item)

    def doubled(self):
        return Box[Width](Width(2 * self.item))


class Pair(typing.NamedTuple, typing.Generic[T]):
    first: T
    second: T


def test_type_variables_and_subscripted_classes():
    box, pair, variables, known = reloaded([Box[int](3), Pair[int](1, 2), (T, Shape, Arguments), typing.AnyStr])
    assert (box.doubled().item, type(pair)[int](3, 4).second, known) == (6, 4, typing.AnyStr)
    assert list(map(repr, variables)) == ["~T", "Shape", "~Arguments"]


MODERN = """
    import dataclasses, typing
    from collections.abc import Callable
    import numpy as np
    import trainkit as tk
    from trainkit import nn
    if typing.TYPE_CHECKING:
        from nowhere import Missing

    type Mode = typing.Literal["sum", "mean"]
    type Tree[T] = T | list[Tree[T]]
    type Unknown = Missing | None
    type Hook[**P, *Ts] = Callable[P, tuple[*Ts]]
    type Pixels = np.typing.NDArray[np.float32] | tk.Tensor

    def first[T: Missing](items: list[T], place: int = 0) -> T:
        def pick[U](found: list[U]) -> U:
            return typing.cast(U, found[place])
        type Local = list[T]
        return typing.cast(T, pick(typing.cast(Local, items)))

    @dataclasses.dataclass
    class Setting[T]:
        value: T

    class Point[T](typing.NamedTuple):
        x: T

    class Sized[T](typing.Protocol):
        def size(self) -> T: ...

    class Base[T, *Ts](nn.Module):
        type Inner = list[T]
        def kept[U](self, x: U) -> U:
            return typing.cast(T | U, x)

    class Net[T](Base[T, int]):
        def __init__(self) -> None:
            super().__init__()
            self.linear, self.setting, self.point = nn.Linear(3, 3), Setting[int](2), Point(1)
            self.kinds = Unknown, Hook, Pixels, Sized

        def forward(self, x: Tree[T]) -> Unknown:
            modes = typing.get_args(Mode.__value__)
            x = super().kept(typing.cast(Tree[tk.Tensor], first([x])))
            return self.linear(x) * len(modes) * Setting[float](self.setting.value).value
    """


@needs_3_12
def test_type_statements_and_type_parameters(tmp_path):
    write(tmp_path, {"net.py": MODERN})
    module = import_file(tmp_path / "net.py")
    model = module.Net[int]()
    loaded = reloaded(model)
    assert trained(loaded) == trained(model)
    tree = reloaded(module.Tree)
    assert tree.__value__.__args__[1].__args__[0].__origin__ is tree
    assert "def first[T: Missing]" in stored_code(as_stored(pack({"model": model}))[0])["net"]
    assert needs_trust(pack({"model": module.Unknown}).description)


FOR_A_TYPE_CHECKER = """
    import dataclasses, typing
    import trainkit as tk
    from trainkit import nn
    if typing.TYPE_CHECKING:
        from nowhere import Missing

    @dataclasses.dataclass
    class Settings:
        width: Missing = 3

    class Net(nn.Module):
        scale: Missing
        def __init__(self, width: Missing = 3) -> None:
            super().__init__()
            self.linear, self.settings = nn.Linear(3, width), Settings(width)
            self.last = nn.Functional(scaled, {"by": tk.ones(1)})
        def forward(self, x: Missing) -> Missing.Output:
            def inner(y: Missing) -> tk.NoSuchName:
                return self.last(y)
            return inner(self.linear(x))

    def scaled(params: Missing, x: Missing) -> Missing:
        return x * params["by"]

    def loss(output: Missing, target: Missing) -> Missing:
        return nn.functional.cross_entropy(output, target)

    def step(model: Missing, batch: Missing) -> Missing:
        return loss(model(batch[0]), batch[1])

    class Watch(tk.callbacks.Callback):
        def on_epoch_end(self, trainer: Missing, logs: Missing) -> None:
            pass
    """
RECIPE = """
    model: {type: "net.py:Net", width: 2}
    data: {train: data.npz}
    callbacks: ["net.py:Watch"]
    fit: {epochs: 1}
    """


@pytest.mark.skipif(sys.version_info < (3, 14), reason="earlier, Python itself refuses such annotations")
@pytest.mark.parametrize("objective", ["loss=net.py:loss", "step=net.py:step"])
def test_annotations_may_name_what_only_a_type_checker_imports(objective, trainkit, tmp_path):
    write(tmp_path, {"net.py": FOR_A_TYPE_CHECKER, "recipe.yaml": RECIPE})
    x = np.linspace(0, 1, 24, dtype=np.float32).reshape(8, 3)
    np.savez("data.npz", x=x, y=np.arange(8) % 2)
    trainkit("fit", "recipe.yaml", objective, "--out", "run")
    (tmp_path / "net.py").unlink()
    assert tk.load("run", trust_code=True)(tk.tensor(x)).shape == (8, 2)
