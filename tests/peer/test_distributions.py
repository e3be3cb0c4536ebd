"""Distributions give PyTorch's densities, moments, divergences and gradients, and draw what PyTorch's draw."""

import numpy as np
import pytest
import scipy.stats
import torch

import trainkit as tk
from tests.peer.twins import assert_agree

# `a` is any numbers and `b` positive ones, of shape (2, 3).
CASES = [
    "Normal(a, b)",
    "Normal(a[0], 2)",
    "LogNormal(a, b[0])",
    "Laplace(a, b)",
    "Uniform(-b, b)",
    "Exponential(b)",
    "Categorical(b)",
    "Categorical(logits=a)",
    "Categorical(logits=a[0])",
    "OneHotCategorical(logits=a)",
    "Bernoulli(a.sigmoid())",
    "Bernoulli(logits=a)",
    "Gamma(b, a.exp())",
    "Beta(b, a.exp())",
    "Beta(b * 20, 3.0)",
    "Dirichlet(b)",
    "Independent(Normal(a, b), 1)",
    "Independent(Bernoulli(logits=a), 2)",
    "MultivariateNormal(a, b.t() @ b + T.eye(3))",
    "MultivariateNormal(a[0], scale_tril=(b[:, None] * b[..., None]).tril())",
]


def build(lib, text, seed):
    values = np.random.default_rng(seed).normal(size=(2, 2, 3)).astype(np.float32)
    a, b = lib.tensor(values[0], requires_grad=True), lib.tensor(np.abs(values[1]) + 0.4, requires_grad=True)
    return eval(text, {**vars(lib.distributions), "T": lib, "a": a, "b": b}), (a, b)


def facts(lib, text, drawn):
    (p, leaves), (q, others) = build(lib, text, 0), build(lib, text, 1)
    found = [p.log_prob(lib.tensor(drawn)), p.entropy(), lib.distributions.kl_divergence(p, q)]
    if not text.startswith("Categorical"):
        found += [p.mean, p.variance, p.stddev]
    sum(item[item.isfinite()].sum() for item in found).backward()
    if not text.startswith(("Dirichlet", "Beta")):
        found.append(p.mode)
    gradients = [lib.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in (*leaves, *others)]
    return [item.detach().float() for item in found], gradients, tuple(p.batch_shape), tuple(p.event_shape)


@pytest.mark.parametrize("text", CASES)
def test_the_formulas_agree(text):
    drawn = build(tk, text, 0)[0].sample((4,)).numpy().copy()
    assert_agree(facts(tk, text, drawn), facts(torch, text, drawn), 2e-4, smallest_scale=1)


@pytest.mark.parametrize("text", CASES)
def test_the_draws_have_one_distribution(text):
    torch.manual_seed(0)
    ours, theirs = (build(lib, text, 0)[0].sample((5000,)).numpy() for lib in (tk, torch))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert scipy.stats.ks_2samp(ours.reshape(5000, -1), theirs.reshape(5000, -1)).pvalue.min() > 1e-4
