"""Draws have the right frequencies, follow the seed alone, and refuse what is no distribution."""

import math

import numpy as np
import pytest

import trainkit as tk
from trainkit import distributions as D

N = 20_000


def shares(indices, classes):
    return np.bincount(indices.numpy().ravel(), minlength=classes) / indices.numel()


def test_multinomial_draws_each_row_in_proportion():
    weights = tk.tensor([[0.0, 2, 0, 6, 0], [1, 0, 0, 0, 3]])
    drawn = tk.multinomial(weights, N, replacement=True)
    assert drawn.dtype == tk.int64
    for row, wanted in zip(drawn, (weights / weights.sum(1, True)).numpy(), strict=True):
        np.testing.assert_allclose(shares(row, 5), wanted, atol=0.01)
        assert (wanted[row.numpy()] > 0).all()
    assert tk.multinomial(tk.tensor([0.0, 1e-40]), 1).tolist() == [1]


def test_multinomial_without_replacement_draws_from_what_is_left():
    drawn = tk.tensor([1.0, 0, 2, 7]).expand(N, 4).multinomial(3)
    assert (drawn.sort(1).values == tk.tensor([0, 2, 3])).all()
    np.testing.assert_allclose(shares(drawn[:, 0], 4), [0.1, 0, 0.2, 0.7], atol=0.012)
    np.testing.assert_allclose(shares(drawn[:, 1][drawn[:, 0] == 3], 4), [1 / 3, 0, 2 / 3, 0], atol=0.012)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("tk.multinomial(tk.tensor([0.5, -0.1]), 1)", "negative one, inf or NaN"),
        ("tk.multinomial(tk.tensor([0.5, math.nan]), 1)", "negative one, inf or NaN"),
        ("tk.multinomial(tk.zeros(2, 3), 1)", "above 0 in each row"),
        ("tk.multinomial(tk.tensor([1.0, 0]), 2)", "replacement=True"),
        ("tk.multinomial(tk.ones(2, 2, 2), 1)", "classes"),
        ("tk.bernoulli(tk.tensor([1.5]))", "from 0 to 1"),
        ("tk.zeros(2).bernoulli_(tk.ones(3, 2))", "cannot fill"),
        ("tk.normal(tk.zeros(2), -1.0)", "std of 0 or more"),
        ("tk.normal(0.0, 1.0)", "needs a size"),
        ("tk.set_rng_state(tk.zeros(5056, dtype=tk.uint8))", "no state"),
        ("tk.Generator(device='cuda')", "CPU only"),
        ("D.Normal(0, 0)", "scale above 0"),
        ("D.Categorical(logits=tk.tensor([math.nan, 0]))", "logits"),
        ("D.Categorical(tk.tensor([-1.0, -2]))", "probs of 0 or more"),
        ("D.Categorical(tk.ones(3)).log_prob(tk.tensor(-1))", "from 0 to 2"),
        ("D.Bernoulli(0.5, 0.5)", "either probs or logits"),
        ("D.Beta(1, 1).log_prob(tk.tensor(2.0))", "from 0 to 1"),
        ("D.MultivariateNormal(tk.zeros(2), tk.tensor([[1.0, 2], [2, 1]]))", "positive definite"),
    ],
)
def test_what_is_no_distribution_is_refused(call, message):
    with pytest.raises(tk.InputError, match=message):
        eval(call, {"tk": tk, "D": D, "math": math})


@pytest.mark.parametrize(
    ("call", "mean", "variance"),
    [
        ("tk.bernoulli(x + 0.2)", 0.2, 0.16),
        ("x.long().bernoulli_(0.9)", 0.9, 0.09),
        ("tk.normal(x + 3, 2)", 3, 4),
        ("tk.normal(-1, 0.5, size=x.shape)", -1, 0.25),
        ("x.exponential_(4)", 0.25, 1 / 16),
        ("x.log_normal_(2, 0.5).log()", 2, 0.25),
        ("x.random_(2, 5)", 3, 2 / 3),
        ("x.bool().random_()", 0.5, 0.25),
        ("tk.randint_like(x, 3)", 1, 2 / 3),
    ],
)
def test_draws_have_their_moments(call, mean, variance):
    drawn = eval(call, {"tk": tk, "x": tk.zeros(N)}).float()
    assert drawn.mean().item() == pytest.approx(mean, abs=4 * math.sqrt(variance / N))
    assert drawn.var().item() == pytest.approx(variance, rel=0.08)


@pytest.mark.parametrize(
    "text",
    [
        "Normal(t([1.0, -2]), 3)",
        "LogNormal(0.5, 0.3)",
        "Laplace(1, t([0.5, 2]))",
        "Uniform(-1, 3)",
        "Exponential(t([0.5, 4]))",
        "Bernoulli(logits=t([-1.0, 2]))",
        "OneHotCategorical(t([[1.0, 2, 3], [3, 1, 1]]))",
        "Gamma(t([0.5, 1, 30]), 2)",
        "Beta(t([0.5, 2]), t([0.8, 5]))",
        "Dirichlet(t([1.0, 2, 3]))",
        "Independent(Normal(t([1.0, 2]), 1), 1)",
        "MultivariateNormal(t([1.0, 2]), t([[2.0, 1], [1, 3]]))",
    ],
)
def test_a_distributions_draws_have_its_mean_variance_and_entropy(text):
    distribution = eval(text, {**vars(D), "t": tk.tensor})
    drawn = distribution.sample((N,))
    assert drawn.shape == (N, *distribution.batch_shape, *distribution.event_shape)
    assert ((drawn.mean(0) - distribution.mean).abs() < 4 * distribution.stddev / math.sqrt(N)).all()
    np.testing.assert_allclose(drawn.var(0), distribution.variance, rtol=0.08)
    np.testing.assert_allclose(-distribution.log_prob(drawn).mean(0), distribution.entropy(), atol=0.05)


def test_the_policy_gradient_flows_after_a_draw():
    logits = tk.tensor([0.0, 0, -math.inf], requires_grad=True)
    policy = D.Categorical(logits=logits)
    action = policy.sample()
    (policy.log_prob(action) + policy.entropy()).backward()
    assert logits.grad.tolist() == pytest.approx([0.5, -0.5, 0] if action == 0 else [-0.5, 0.5, 0], abs=1e-6)


def test_a_state_brings_back_the_same_draws():
    generator = tk.Generator(device="cpu").manual_seed(2**64 - 1).spawn()
    own, shared = generator.get_state(), tk.get_rng_state()
    first = tk.rand(3, generator=generator), tk.randn(3)
    tk.manual_seed(5)
    tk.set_rng_state(shared)
    assert tk.rand(3, generator=tk.Generator().set_state(own)).equal(first[0]) and tk.randn(3).equal(first[1])
