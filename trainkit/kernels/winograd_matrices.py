"""Winograd's minimal filtering along one axis (Lavin and Gray, 2016), as exact fractions.

F(m, r) gives m outputs of a filter of r taps with n = m + r - 1 multiplications. With V(k) the values of a
polynomial of k coefficients at n points:

    outputs = V(m).T @ ((V(r) @ weights) * (inverse(V(n)).T @ inputs))

The same form with the roles of outputs and weights swapped gives the weight gradient.
"""

import math
from fractions import Fraction
from typing import NamedTuple

from trainkit.kernels.simd.lines import Matrix

# Each of these comes with its negative. Infinity is always a point, and 0 is one where n is even.
# Of the sets tried, these had the smallest errors, and their matrices are exact in float32.
_POINTS = {1: "", 4: "1", 6: "5/8 3/2", 7: "1/4 7/8 2", 8: "1/2 1 2"}


class Scheme(NamedTuple):
    outputs: int
    taps: int

    @property
    def points(self) -> int:
        return self.outputs + self.taps - 1

    @property
    def _finite_points(self) -> list[Fraction]:
        pairs = [sign * Fraction(text) for text in _POINTS[self.points].split() for sign in (1, -1)]
        return [Fraction(0)] * (self.points % 2 == 0) + pairs

    def _values(self, coefficients: int, scaled: bool) -> Matrix:
        """V(coefficients). `scaled`, it takes over the divisions of the inverse."""
        points, rows = self._finite_points, []
        for point in points:
            divisor = math.prod(point - other for other in points if other != point and scaled)
            rows.append([point**power / divisor for power in range(coefficients)])
        return [*rows, [Fraction(power == coefficients - 1) for power in range(coefficients)]]

    def of_inputs(self) -> Matrix:
        """For each point, the coefficients of the polynomial whose roots are the other finite points."""
        rows = []
        for left_out in [*self._finite_points, None]:
            row = [Fraction(1)] + [Fraction(0)] * (self.points - 1)
            for root in (point for point in self._finite_points if point != left_out):
                row = [lower - root * own for lower, own in zip([Fraction(0), *row], row, strict=False)]
            rows.append(row)
        return rows

    def of_weights(self) -> Matrix:
        return self._values(self.taps, scaled=True)

    def of_output_gradient(self) -> Matrix:
        return self._values(self.outputs, scaled=False)

    def to_outputs(self) -> Matrix:
        return list(zip(*self.of_output_gradient(), strict=True))

    def to_weight_gradient(self) -> Matrix:
        return list(zip(*self.of_weights(), strict=True))


SCHEMES = [Scheme(*sizes) for sizes in [(1, 1), (2, 3), (4, 3), (5, 3), (6, 3), (2, 5), (4, 5), (2, 7)]]
