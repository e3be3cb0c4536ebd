"""Multiplying lines of vectors by small constant matrices, which is what Winograd's transforms do."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from trainkit.kernels.simd.access import vector_address
from trainkit.kernels.simd.deferred import cgutils, intrinsic, types
from trainkit.kernels.simd.pointer import I64, Value
from trainkit.kernels.simd.vector import FLOATS, LANES, emit_fma

Matrix = Sequence[Sequence[Fraction]]


def _weighted_sum(b: Any, terms: list[tuple[Fraction, Value]]) -> Value:
    (factor, total), *rest = sorted(terms, key=lambda term: term[0] != 1)
    if factor != 1:
        total = b.fmul(FLOATS([float(factor)] * LANES), total)
    for factor, vector in rest:
        if abs(factor) == 1:
            total = (b.fadd if factor > 0 else b.fsub)(total, vector)
        else:
            total = emit_fma(b, FLOATS([float(factor)] * LANES), vector, total)
    return total


def _are_twins(first: Sequence[Fraction], second: Sequence[Fraction]) -> bool:
    """Equal but for some signs, as the powers of the points p and -p are."""
    signs = {x == y for x, y in zip(first, second, strict=True) if x}
    return list(map(abs, first)) == list(map(abs, second)) and len(signs) == 2


def _emit_product(b: Any, matrix: Matrix, vectors: list[Value]) -> list[Value]:
    """Twin columns share a sum and a difference, and twin rows their two halves. That saves half the work."""
    rows, vectors = [list(row) for row in matrix], list(vectors)
    for j in range(len(vectors) - 1):
        if _are_twins([row[j] for row in rows], [row[j + 1] for row in rows]):
            vectors[j : j + 2] = b.fadd(*vectors[j : j + 2]), b.fsub(*vectors[j : j + 2])
            for row in rows:
                row[j : j + 2] = (row[j] + row[j + 1]) / 2, (row[j] - row[j + 1]) / 2
    results: list[Value] = []
    while rows:
        row = rows.pop(0)
        if rows and _are_twins(row, rows[0]):
            terms = [(x == y, (x, vector)) for x, y, vector in zip(row, rows.pop(0), vectors, strict=True) if x]
            halves = [_weighted_sum(b, [term for same, term in terms if same == wanted]) for wanted in (True, False)]
            results += b.fadd(*halves), b.fsub(*halves)
        else:
            results.append(_weighted_sum(b, [(x, vector) for x, vector in zip(row, vectors, strict=True) if x]))
    return results


def line_transform(matrices: Sequence[Matrix]) -> Any:
    """transform(which, source, step, line_step, target, target_step, target_line_step, lines, width), for kernels.

    For each line and each j < width, a multiple of 16, it multiplies the values source[line * line_step + k * step + j]
    by matrices[which], and writes the results likewise.
    """

    def emit(context: Any, b: Any, signature: Any, args: list[Value]) -> None:
        which, source, step, line_step, target, target_step, target_line_step, lines, width = args
        for number, matrix in enumerate(matrices):
            with (
                b.if_then(b.icmp_signed("==", which, I64(number))),
                cgutils.for_range(b, lines) as line,
                cgutils.for_range_slice(b, I64(0), width, I64(LANES)) as (j, _),
            ):
                start = b.gep(source, [b.add(b.mul(line.index, line_step), j)])
                places = [vector_address(b, start, b.mul(step, I64(k))) for k in range(len(matrix[0]))]
                start = b.gep(target, [b.add(b.mul(line.index, target_line_step), j)])
                for k, result in enumerate(_emit_product(b, matrix, [b.load(place, align=4) for place in places])):
                    b.store(result, vector_address(b, start, b.mul(target_step, I64(k))), align=4)

    @intrinsic
    def transform(typing: Any, which: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any) -> Any:
        size = types.int64
        return types.void(size, a, size, size, d, size, size, size, size), emit

    return transform
