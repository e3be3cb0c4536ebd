"""Probability distributions over tensors, with the names and arguments of torch.distributions."""

from trainkit.distributions.base import Distribution, Independent
from trainkit.distributions.continuous import Exponential, Laplace, LogNormal, Normal, Uniform
from trainkit.distributions.discrete import Bernoulli, Categorical, OneHotCategorical
from trainkit.distributions.divergence import kl_divergence, register_kl
from trainkit.distributions.gamma_family import Beta, Dirichlet, Gamma
from trainkit.distributions.multivariate import MultivariateNormal

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "Gamma",
    "Independent",
    "Laplace",
    "LogNormal",
    "MultivariateNormal",
    "Normal",
    "OneHotCategorical",
    "Uniform",
    "kl_divergence",
    "register_kl",
]
