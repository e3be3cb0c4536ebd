"""Randomness that is a function of the seed and a position, so that resuming needs no replay."""

import contextlib
import hashlib
import json
import math
import struct
import threading
from collections.abc import Iterable, Iterator, Mapping, MutableSequence
from typing import Annotated, Any

import numpy as np

from trainkit.core import journal, portable_math
from trainkit.core.dtypes import NDArray, Shape
from trainkit.core.tensor import Device, Tensor, wrap
from trainkit.core.writes import tick
from trainkit.errors import InputError
from trainkit.kernels import random as kernels
from trainkit.kernels.random import Stream
from trainkit.support.arguments import SEED, Positive, checked

Size = int | Shape | None


def _shape(size: Size) -> Shape:
    return () if size is None else tuple(int(length) for length in np.atleast_1d(size))


def _result(values: NDArray, size: Size) -> Any:
    return values.item() if size is None else values


class Generator:
    """A generator draws random numbers, with NumPy's method names.

    Each draw depends only on `seed`, `position` and the number of draws before it. A method returns one number if
    `size` is None, and an array of that shape otherwise.
    """

    # `_seeded` is when it was made or seeded, on the ops' clock: a run need not save one that each step seeds anew.
    # It is a slot, because what is in `__dict__` goes into copies and checkpoints.
    __slots__ = "__dict__", "__weakref__", "_seeded"

    device = Device()

    def __init__(self, seed: int = 0, *position: int | str, device: str = "cpu") -> None:
        Device(device)
        self.seed, self.position, self.draws, self._seeded = seed, position, 0, tick()

    @checked
    def manual_seed(self, seed: Annotated[int, SEED]) -> "Generator":
        """Start again from `seed`, and return this generator."""
        self.seed, self.draws, self._seeded = seed, 0, tick()
        return self

    def initial_seed(self) -> int:
        """Return the seed."""
        return self.seed

    def get_state(self) -> Tensor:
        """Return where the generator stands, as a tensor of bytes for `set_state`."""
        return wrap(np.frombuffer(json.dumps(self.state_dict(), default=int).encode(), np.uint8).copy())

    def set_state(self, new_state: Tensor) -> "Generator":
        """Go back to where a generator stood when `get_state` was called, and return this one."""
        try:
            self.load_state_dict(json.loads(np.asarray(new_state).tobytes()))
        except (ValueError, TypeError, KeyError):
            raise InputError("this is no state from trainkit's get_state or get_rng_state; seed anew instead") from None
        return self

    def state_dict(self) -> dict[str, Any]:
        """Return where the generator stands, as plain data."""
        return {"seed": self.seed, "position": self.position, "draws": self.draws}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go back to where the generator stood when `state_dict` was called."""
        self.seed, self.position, self.draws = (
            state_dict["seed"],
            tuple(state_dict["position"]),
            int(state_dict["draws"]),
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._seeded = tick()

    def _count_draw(self) -> None:
        self.draws += 1
        current = _current.generator
        if self is not (current or _default):
            journal.note_draw(self, self._seeded, is_loading=current is not None)

    def stream(self) -> Stream:
        """Return the key from which a kernel computes the next draw's numbers."""
        name = "/".join(map(str, (self.seed, *self.position, self.draws)))
        self._count_draw()
        return Stream(*struct.unpack("<qq", hashlib.blake2b(name.encode(), digest_size=16).digest()))

    def spawn(self) -> "Generator":
        """Return an independent generator. That costs this one a single draw, however much the new one is used."""
        self._count_draw()
        return Generator(self.seed, *self.position, self.draws - 1)

    def random(self, size: Size = None) -> Any:
        """Draw floats uniformly from 0 up to, but not, 1."""
        return self.uniform(0.0, 1.0, size)

    def _fractions(self, size: Shape) -> NDArray:
        """Draw as `random` does, in float64. Steps of 2 ** -53 can tell apart chances that float32 cannot."""
        return ((self._bits(math.prod(size)) >> np.uint64(11)) / float(1 << 53)).reshape(size)

    def uniform(self, low: float = 0.0, high: float = 1.0, size: Size = None) -> Any:
        """Draw floats uniformly between `low` and `high`."""
        return _result(kernels.uniform(self.stream(), _shape(size), low, high), size)

    def normal(self, loc: float = 0.0, scale: float = 1.0, size: Size = None) -> Any:
        """Draw floats from the normal distribution with mean `loc` and standard deviation `scale`."""
        return _result(kernels.normal(self.stream(), _shape(size), loc, scale), size)

    def standard_normal(self, size: Size = None) -> Any:
        """Draw floats from the normal distribution with mean 0 and standard deviation 1."""
        return self.normal(size=size)

    def integers(self, low: int, high: int | None = None, size: Size = None) -> Any:
        """Draw whole numbers from `low` up to, but not, `high`. Without `high`, draw from 0 up to `low`."""
        low, high = (0, low) if high is None else (low, high)
        if high <= low:
            raise InputError(f"there is no whole number from {low} up to {high}; `high` must be the larger")
        draws = self._bits(math.prod(_shape(size))) % np.uint64(high - low)
        return _result((draws.astype(np.int64) + low).reshape(_shape(size)), size)

    def permutation(self, items: Any) -> NDArray:
        """Return range(items) in a random order, or a shuffled copy of an array."""
        if np.ndim(items) == 0:
            return np.argsort(self._bits(int(items)), kind="stable")
        return np.asarray(items)[self.permutation(len(items))]

    def shuffle(self, items: MutableSequence[Any]) -> None:
        """Put a list or an array in a random order, in place."""
        order = self.permutation(len(items))
        items[:] = items[order] if isinstance(items, np.ndarray) else [items[i] for i in order]

    def choice(self, items: Any, size: Size = None, replace: bool = True) -> Any:
        """Draw from `items`, or from range(items) if that is a number. Without `replace`, no item comes twice."""
        items = np.arange(items) if np.ndim(items) == 0 else np.asarray(items)
        if replace or size is None:
            return items[self.integers(len(items), size=size)]
        if math.prod(_shape(size)) > len(items):
            raise InputError(f"cannot choose {size} different items out of {len(items)}; pass replace=True")
        return items[self.permutation(len(items))[: math.prod(_shape(size))].reshape(_shape(size))]

    @checked
    def beta(self, a: Positive, b: Positive, size: Size = None) -> Any:
        """Draw floats from the beta distribution with the shape parameters `a` and `b`."""
        own = self.spawn()
        odds = [own._log_gamma(b) - own._log_gamma(a) for _ in range(math.prod(_shape(size)))]
        values = np.array([1 / (1 + portable_math.exp(value)) for value in odds], np.float32)
        return _result(values.reshape(_shape(size)), size)

    def _log_gamma(self, shape: float) -> float:
        """Draw the logarithm of a gamma variate, by Marsaglia and Tsang's method (2000)."""
        if shape < 1:
            return self._log_gamma(shape + 1) + portable_math.log(1 - self.random()) / shape
        center = shape - 1 / 3
        while True:
            normal = self.normal()
            root = 1 + normal / math.sqrt(9 * center)
            if root > 0:
                cube = root * root * root
                bound = normal * normal / 2 + center * (1 - cube + portable_math.log(cube))
                if portable_math.log(1 - self.random()) < bound:
                    return portable_math.log(center * cube)

    def _bits(self, count: int) -> NDArray:
        return kernels.bits(self.stream(), np.arange(count))


class _Current(threading.local):
    generator: Generator | None = None


_current, _default = _Current(), Generator()


def rng() -> Generator:
    """Return the generator for user code. Under a `Trainer` it is keyed by the position in the run."""
    return _current.generator or _default


def manual_seed(seed: int) -> Generator:
    """Seed all randomness. The seed is 0 if this is never called."""
    return _default.manual_seed(seed)


def initial_seed() -> int:
    """Return the seed that `manual_seed` was last given, or 0."""
    return _default.seed


def get_rng_state() -> Tensor:
    """Return where `rng()` stands, as a tensor of bytes for `set_rng_state`."""
    return rng().get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Put `rng()` back to where it stood when `get_rng_state` was called."""
    rng().set_state(new_state)


@contextlib.contextmanager
def fork_rng(devices: Iterable[Any] | None = None, enabled: bool = True) -> Iterator[None]:
    """Undo this block's draws and seeding at its end. `devices` lists accelerators, so it must be empty."""
    if list(devices or ()):
        raise InputError("trainkit runs on the CPU only; leave out fork_rng's devices")
    before = [(generator, generator.state_dict()) for generator in (rng(), _default) if enabled]
    try:
        yield
    finally:
        for generator, state in before:
            generator.load_state_dict(state)


@contextlib.contextmanager
def drawing_from(generator: Generator) -> Iterator[None]:
    """Make `rng()` return this generator, in this block and on this thread."""
    outer, _current.generator = _current.generator, generator
    try:
        yield
    finally:
        _current.generator = outer
