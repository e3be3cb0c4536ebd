import collections
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trainkit as tk
from trainkit.core.random import Generator, drawing_from
from trainkit.errors import InputError


def test_the_seed_decides_everything():
    def draws(seed):
        tk.manual_seed(seed)
        return [make().tolist() for make in (lambda: tk.rand(3), lambda: tk.ones(3).normal_(), lambda: tk.randperm(9))]

    assert draws(5) == draws(np.int64(5))
    assert all(a != b for a, b in zip(draws(5), draws(2**64 - 1), strict=True))
    assert tk.initial_seed() == 2**64 - 1


def test_a_draw_depends_on_its_position_and_not_on_earlier_sizes():
    used, resumed = Generator(1, "dropout", 7), Generator(1, "dropout", 7)
    used.normal(size=1000)
    used.spawn().random(5)
    resumed.draws = 2
    assert used.random(100)[:10].tolist() == resumed.random(10).tolist()
    others = Generator(1), Generator(2), Generator(1, 1), Generator(11), Generator(1).spawn(), used, used
    assert len({generator.stream() for generator in others}) == len(others)


def test_drawing_from_holds_for_one_block_on_one_thread():
    usual, own = tk.rng(), Generator(3)
    with drawing_from(own), ThreadPoolExecutor(1) as other:
        assert tk.rand(2).tolist() == Generator(3).random(2).tolist()
        assert other.submit(tk.rng).result() is usual
    assert (tk.rng(), usual.draws) == (usual, 0)


@pytest.mark.parametrize(
    ("draw", "cdf"),
    [
        (lambda g: g.uniform(-1, 3, 20_000), lambda x: (x + 1) / 4),
        (lambda g: g.normal(1, 2, 20_000), lambda x: math.erfc((1 - x) / math.sqrt(8)) / 2),
        (lambda g: g.integers(-(10**12), 10**12, 20_000), lambda x: x / 2e12 + 0.5),
        (lambda g: g.beta(0.5, 0.5, 1500), lambda x: 2 / math.pi * math.asin(math.sqrt(x))),
        (lambda g: g.beta(3, 1, 1500), lambda x: x**3),
    ],
)
def test_distribution(draw, cdf):
    shares = np.array([cdf(x) for x in np.sort(draw(Generator())).tolist()])
    distance = np.abs(shares - np.linspace(0, 1, len(shares))).max()
    assert distance * math.sqrt(len(shares)) < 1.95  # Kolmogorov and Smirnov's test at 0.1%


def test_all_orders_are_equally_likely():
    generator = Generator()
    counts = collections.Counter("".join(generator.permutation(list("abc"))) for _ in range(3000))
    assert len(counts) == 6
    assert all(420 < count < 580 for count in counts.values())


def test_shuffle_and_choice():
    generator, items, rows = Generator(), list(range(30)), np.arange(60).reshape(30, 2)
    generator.shuffle(items)
    generator.shuffle(rows)
    assert items != sorted(items) == list(range(30))
    assert rows.tolist() != sorted(rows.tolist()) == np.arange(60).reshape(30, 2).tolist()
    assert sorted(generator.choice(np.int64(6), (2, 3), replace=False).ravel()) == list(range(6))
    assert set(generator.choice(["a", "b"], 50)) == {"a", "b"}
    assert set(generator.integers(3, size=50)) == {0, 1, 2}


def test_no_size_gives_a_python_number():
    generator = Generator()
    drawn = generator.random(), generator.standard_normal(), generator.beta(1, 1), generator.integers(2)
    assert list(map(type, drawn)) == [float, float, float, int]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tk.manual_seed(-1), "seed must be"),
        (lambda: tk.manual_seed(1.5), "seed must be"),
        (lambda: tk.rng().integers(3, 3), "no whole number"),
        (lambda: tk.rng().choice(2, 3, replace=False), "replace=True"),
        (lambda: tk.rng().beta(0, 1), "above 0"),
    ],
)
def test_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
