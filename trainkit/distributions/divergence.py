"""The Kullback-Leibler divergence, with a formula for each pair of distributions."""

import itertools
import math
from collections.abc import Callable
from typing import Any

from trainkit.core.tensor import Tensor
from trainkit.distributions.base import Distribution, Independent
from trainkit.distributions.continuous import Exponential, Laplace, LogNormal, Normal, Uniform
from trainkit.distributions.discrete import Bernoulli, Categorical, OneHotCategorical
from trainkit.distributions.gamma_family import Beta, Dirichlet, Gamma, log_beta
from trainkit.distributions.multivariate import MultivariateNormal, solve_lower
from trainkit.ops.creation import zeros_like
from trainkit.ops.gamma import digamma, lgamma
from trainkit.ops.pointwise import where
from trainkit.ops.shape import stack

Formula = Callable[[Any, Any], Tensor]
_FORMULAS: dict[tuple[type, type], Formula] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """Return a decorator that makes a function of (p, q) the formula for these classes and their subclasses."""

    def register(formula: Formula) -> Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Return the mean of log p(x) - log q(x) over draws x from p, for each pair of variables."""
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _FORMULAS:
            return _FORMULAS[pair](p, q)
    names = f"{type(p).__name__} and {type(q).__name__}"
    raise NotImplementedError(f"kl_divergence has no formula for {names}; add one with register_kl")


@register_kl(Normal, Normal)
@register_kl(LogNormal, LogNormal)
def _of_normals(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale).square()
    return (ratio + ((p.loc - q.loc) / q.scale).square() - 1 - ratio.log()) / 2


@register_kl(MultivariateNormal, MultivariateNormal)
def _of_multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    spread = solve_lower(q.scale_tril[..., None, :, :], p.scale_tril.mT).square().sum((-2, -1))
    return spread / 2 - q.log_prob(p.loc) - p.entropy()


@register_kl(Laplace, Laplace)
def _of_laplaces(p: Laplace, q: Laplace) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-distance / p.scale).exp() + distance / q.scale - ratio.log() - 1


@register_kl(Uniform, Uniform)
def _of_uniforms(p: Uniform, q: Uniform) -> Tensor:
    return where((q.low <= p.low) & (p.high <= q.high), q.entropy() - p.entropy(), math.inf)


@register_kl(Exponential, Exponential)
def _of_exponentials(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _of_categoricals(p: Categorical, q: Categorical) -> Tensor:
    return _over_classes(p.probs, q.probs, p.logits - q.logits)


@register_kl(Bernoulli, Bernoulli)
def _of_bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    probs = (stack([1 - item.probs, item.probs], -1) for item in (p, q))
    of_p, of_q = (stack([zeros_like(item.logits), item.logits], -1).log_softmax(-1) for item in (p, q))
    return _over_classes(next(probs), next(probs), of_p - of_q)


def _over_classes(p: Tensor, q: Tensor, log_ratios: Tensor) -> Tensor:
    """Sum p * log(p / q). A class that p never draws adds nothing, and else one that q never draws adds infinity."""
    terms = p * where((p == 0) | (q == 0), 0.0, log_ratios)
    return where((q == 0) & (p > 0), math.inf, terms).sum(-1)


@register_kl(Gamma, Gamma)
def _of_gammas(p: Gamma, q: Gamma) -> Tensor:
    a, b = p.concentration, q.concentration
    return (a - b) * digamma(a) - lgamma(a) + lgamma(b) + b * (p.rate / q.rate).log() + a * (q.rate / p.rate - 1)


@register_kl(Dirichlet, Dirichlet)
def _of_dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return log_beta(b) - log_beta(a) + ((a - b) * p._mean_logs()).sum(-1)


@register_kl(Beta, Beta)
def _of_betas(p: Beta, q: Beta) -> Tensor:
    return _of_dirichlets(p._dirichlet, q._dirichlet)


@register_kl(Independent, Independent)
def _of_independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence needs both Independents to take the same number of dims as an event")
    return p._over_events(kl_divergence(p.base_dist, q.base_dist))
