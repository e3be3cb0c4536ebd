"""These ops multiply tensors and sum over chosen dims. Each pair of operands becomes one `matmul`."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from trainkit.core.tensor import Tensor, as_tensor
from trainkit.errors import InputError, ShapeError, brief
from trainkit.ops.declaration import public
from trainkit.ops.diagonals import diagonal
from trainkit.ops.inputs import axis_of, sizes_of
from trainkit.ops.linear import matmul

Label = str | int
"""A dim's label is its letter. The dims under `...` are numbered from the right, as -1, -2 and so on."""

_TERM = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"
_EQUATION = re.compile(rf"(?>{_TERM})(,(?>{_TERM}))*(->(?>{_TERM}))?")


class _Term(NamedTuple):
    """This is a tensor with a label for each dim."""

    tensor: Tensor
    labels: Sequence[Label]

    def size(self, label: Label) -> int:
        """Return the size of a dim, or 1 if the tensor lacks it."""
        return self.tensor.shape[self.labels.index(label)] if label in self.labels else 1

    def arranged(self, *groups: Sequence[Label]) -> Tensor:
        """Return the tensor with one dim for each group of labels."""
        order = [self.labels.index(label) for group in groups for label in group if label in self.labels]
        return self.tensor.permute(order).reshape([math.prod(map(self.size, group)) for group in groups])

    def keeping(self, wanted: Collection[Label]) -> "_Term":
        """Return the sum over the dims that are not wanted."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        return _Term(self.tensor.sum(axes), [label for label in self.labels if label in wanted]) if axes else self

    def without_repeats(self) -> "_Term":
        """Return the diagonal of the dims that share a label."""
        for first, label in enumerate(self.labels):
            if label in self.labels[first + 1 :]:
                second = self.labels.index(label, first + 1)
                if self.tensor.shape[first] != self.tensor.shape[second]:
                    raise ShapeError(f"einsum: {label} names two dims of different sizes in shape {self.tensor.shape}")
                others = [other for axis, other in enumerate(self.labels) if axis not in (first, second)]
                return _Term(diagonal(self.tensor, 0, first, second), [*others, label]).without_repeats()
        return self


def _labels(letters: str, dims_under_dots: int) -> list[Label]:
    before, dots, after = letters.partition("...")
    return [*before, *range(-dims_under_dots if dots else 0, 0), *after]


def _parse(equation: str, tensors: list[Tensor]) -> tuple[list[_Term], list[Label]]:
    """Return the labelled operands, and the labels of the result."""
    if not isinstance(equation, str) or not _EQUATION.fullmatch(text := "".join(equation.split())):
        raise InputError(f"einsum takes an equation such as 'bij,bjk->bik', got {brief(equation)}")
    inputs, arrow, output = text.partition("->")
    if len(parts := inputs.split(",")) != len(tensors):
        raise InputError(f"einsum: {text!r} is for {len(parts)} tensors, got {len(tensors)}")
    terms = [_Term(x, _labels(part, x.ndim - len(part) + 3)) for part, x in zip(parts, tensors, strict=True)]
    for part, term in zip(parts, terms, strict=True):
        if len(term.labels) != term.tensor.ndim:
            raise ShapeError(f"einsum: {part!r} does not name each dim of shape {term.tensor.shape}")
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        output = "..." + "".join(sorted(label for label in counts if isinstance(label, str) and counts[label] == 1))
    result = _labels(output, sum(isinstance(label, int) for label in counts))
    if len(set(result)) < len(result) or not set(result) <= set(counts):
        raise InputError(f"einsum: each letter after the arrow of {text!r} must come before it too, and not repeat")
    return terms, result


def _product(a: _Term, b: _Term, wanted: Sequence[Label]) -> _Term:
    """Multiply two terms, and sum over the dims that are not wanted."""
    shared = [label for label in a.labels if label in b.labels]
    if any(1 != a.size(label) != b.size(label) != 1 for label in shared):
        raise ShapeError(f"einsum: dims with one label differ in size, in shapes {a.tensor.shape} and {b.tensor.shape}")
    inner = [label for label in shared if label not in wanted and a.size(label) == b.size(label)]
    a, b = a.keeping([*wanted, *inner]), b.keeping([*wanted, *inner])
    batch = [label for label in wanted if label in shared]
    rows, columns = ([label for label in term.labels if label in wanted and label not in shared] for term in (a, b))
    apart = [[label] for label in batch]
    left, right = a.arranged(*apart, rows, inner), b.arranged(*apart, inner, columns)
    product = matmul(left, right) if inner else left * right
    shape = *product.shape[:-2], *map(a.size, rows), *map(b.size, columns)
    return _Term(product.reshape(shape), [*batch, *rows, *columns])


@public("tk")
def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiply tensors, and sum over the dims whose letters the result lacks, as in `einsum("bij,bjk->bik", a, b)`.

    `...` stands for any number of dims, which broadcast. Without an arrow, the result has those dims and then the
    letters that occur once, in alphabetical order. Operands are multiplied from left to right.
    """
    listed = operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    terms, result = _parse(equation, [as_tensor(item) for item in listed])
    total, *rest = (term.without_repeats() for term in terms)
    for done, term in enumerate(rest, 1):
        needed_later = (label for later in rest[done:] for label in later.labels)
        total = _product(total, term, list(dict.fromkeys([*result, *needed_later])))
    return total.keeping(result).arranged(*([label] for label in result))


@public("tk")
def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    """Sum the products over the last `dims` dims of `a` and the first of `b`, or over a pair of lists of dims.

    The result has the other dims of `a`, and then those of `b`.
    """
    if not isinstance(dims, Sequence) and dims < 0:
        raise InputError(f"tensordot: dims must be 0 or more, or a pair of lists, got {dims}")
    of_a, of_b = dims if isinstance(dims, Sequence) else (range(-dims, 0), range(dims))
    axes_a, axes_b = ([axis_of(dim, x.ndim) for dim in sizes_of((listed,))] for x, listed in ((a, of_a), (b, of_b)))
    if not len(axes_a) == len(axes_b) == len(set(axes_a)) == len(set(axes_b)):
        raise ShapeError(f"tensordot pairs each dim with one of the other tensor, got {of_a} and {of_b}")
    partners = dict(zip(axes_b, axes_a, strict=True))
    left, right = _Term(a, range(a.ndim)), _Term(b, [partners.get(axis, a.ndim + axis) for axis in range(b.ndim)])
    return _product(left, right, [label for label in (*left.labels, *right.labels) if label not in axes_a]).tensor
