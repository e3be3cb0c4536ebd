"""The normal distribution over vectors. Its linear algebra takes a step for each dim, so it suits short vectors."""

from typing import Any

from trainkit.core.tensor import Tensor
from trainkit.distributions.base import Distribution, Sizes, floats
from trainkit.distributions.continuous import LOG_ROOT_OF_TWO_PI
from trainkit.errors import InputError, ShapeError
from trainkit.ops.creation import randn
from trainkit.ops.elimination import cholesky
from trainkit.ops.inputs import broadcast_shape
from trainkit.ops.shape import stack


def diagonal_of(matrices: Tensor) -> Tensor:
    """Return the diagonal of each matrix."""
    return matrices.diagonal(0, -2, -1)


def solve_lower(lower: Tensor, vectors: Tensor) -> Tensor:
    """Return the x for which lower @ x is the vector, by forward substitution."""
    solved, rest = [], vectors
    for place in range(lower.shape[-1]):
        solved.append(rest[..., place] / lower[..., place, place])
        rest = rest - lower[..., place] * solved[-1][..., None]
    return stack(solved, -1)


class MultivariateNormal(Distribution):
    """This draws vectors around `loc`. Give their `covariance_matrix`, or its Cholesky factor `scale_tril`."""

    has_rsample = True
    _shown = "loc", "scale_tril"

    def __init__(
        self, loc: Any, covariance_matrix: Any = None, *, scale_tril: Any = None, validate_args: bool | None = None
    ) -> None:
        if (covariance_matrix is None) == (scale_tril is None):
            raise InputError("MultivariateNormal takes either covariance_matrix or scale_tril")
        loc, given = floats(loc), floats(scale_tril if covariance_matrix is None else covariance_matrix)
        if not loc.ndim or given.shape[-2:] != loc.shape[-1:] * 2:
            raise ShapeError(f"MultivariateNormal takes (..., n) and (..., n, n), got {loc.shape} and {given.shape}")
        super().__init__(broadcast_shape(loc[..., 0], given[..., 0, 0]), loc.shape[-1:], validate_args)
        self._require(loc == loc, "a loc that holds numbers")
        if covariance_matrix is None:
            self._require(given.triu(1) == 0, "a scale_tril with zeros above its diagonal")
        else:
            self._require((given - given.mT).abs() <= 1e-6 + 1e-5 * given.abs(), "a symmetric covariance")
        lower = given if covariance_matrix is None else cholesky(given)
        self._require(diagonal_of(lower) > 0, "a positive definite covariance")
        self.loc, self.scale_tril = loc.expand(self._extended_shape()), lower.expand(*self._extended_shape(), -1)

    @property
    def covariance_matrix(self) -> Tensor:
        """This is the covariance of each pair of a vector's values."""
        return self.scale_tril @ self.scale_tril.mT

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale_tril.square().sum(-1)

    def rsample(self, sample_shape: Sizes = ()) -> Tensor:
        noise = randn(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.loc + (self.scale_tril * noise[..., None, :]).sum(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        distances = solve_lower(self.scale_tril, self._event(value) - self.loc).square().sum(-1)
        return (self.event_shape[0] - distances) / 2 - self.entropy()

    def entropy(self) -> Tensor:
        return diagonal_of(self.scale_tril).log().sum(-1) + self.event_shape[0] * (0.5 + LOG_ROOT_OF_TWO_PI)
