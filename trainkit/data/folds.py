"""This module deals the samples into folds: with each class in proportion, in whole groups, or in the order of time."""

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.random import Generator
from trainkit.data.sources import Source
from trainkit.data.sources.split_rule import SplitRule
from trainkit.errors import InputError, brief


def fold_numbers(source: Source, rule: SplitRule, seed: int) -> NDArray:
    """Return the fold that validates on each sample, counting from 1. The earliest rows of a split by time get 0."""
    assert rule.folds is not None
    distinct = len(source) if rule.keys is None else len(np.unique(rule.keys))
    if distinct < (needed := rule.folds + 1 if rule.time else rule.folds):
        units = f"values of {brief(rule.column)}" if rule.column else "samples"
        raise InputError(f"{rule.folds:,} folds need {needed:,} {units}, and {source.name} has {distinct:,}")
    if rule.keys is not None and rule.time:
        return _blocks_of_time(rule.keys, needed)
    strata, generator = _strata(source.targets, len(source)), Generator(seed, "folds")
    if rule.keys is not None:
        return _deal_groups(rule.keys, strata, rule.folds, generator)
    order = generator.permutation(len(source))
    numbers = np.empty(len(source), np.int64)
    numbers[order[np.argsort(strata[order], kind="stable")]] = np.arange(len(source)) % rule.folds + 1
    return numbers


def fold_rows(source: Source, rule: SplitRule, seed: int) -> tuple[NDArray, NDArray]:
    """Return the samples that the rule's fold trains on, and those that it validates on."""
    numbers = fold_numbers(source, rule, seed)
    is_kept = numbers < (rule.fold or 0) if rule.time else numbers != rule.fold
    return np.flatnonzero(is_kept), np.flatnonzero(numbers == rule.fold)


def _strata(targets: object, count: int) -> NDArray:
    """Number each sample's class, from 0 for the rarest. With several labels, a sample goes by its rarest one."""
    classes = np.zeros(count, np.int64)
    if isinstance(targets, np.ndarray) and targets.ndim <= 2:
        rows = targets.reshape(count, -1)
        if rows.shape[1] == 1 and rows.dtype.kind in "biu":
            classes = rows[:, 0]
        elif ((rows == 0) | (rows == 1)).all():
            by_rarity = np.argsort(np.count_nonzero(rows, 0), kind="stable")
            classes = np.where(rows.any(1), rows[:, by_rarity].argmax(1), -1)
    _, places, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    return np.asarray(np.argsort(np.argsort(sizes, kind="stable"))[places])


def _deal_groups(names: NDArray, strata: NDArray, folds: int, generator: Generator) -> NDArray:
    """Give each group to the fold that has least of its rarest class. Rare classes and large groups go first."""
    _, groups, sizes = np.unique(names, return_inverse=True, return_counts=True)
    rarest = np.full(len(sizes), strata.max())
    np.minimum.at(rarest, groups, strata)
    shares: list[dict[int, int]] = [{} for _ in sizes]  # each group's samples by class
    for group, stratum in zip(groups.tolist(), strata.tolist(), strict=True):
        shares[group][stratum] = shares[group].get(stratum, 0) + 1
    dealt = [[0] * folds for _ in range(int(strata.max()) + 1)]  # the samples so far, by class and fold
    totals, numbers = [0] * folds, np.empty(len(sizes), np.int64)
    for group in np.lexsort((generator.permutation(len(sizes)), -sizes, rarest)).tolist():
        _, _, fold = min(zip(dealt[rarest[group]], totals, range(folds), strict=True))
        for stratum, samples in shares[group].items():
            dealt[stratum][fold] += samples
            totals[fold] += samples
        numbers[group] = fold + 1
    return np.asarray(numbers[groups])


def _blocks_of_time(times: NDArray, blocks: int) -> NDArray:
    """Cut the samples into blocks of about one size, numbered from 0. Those of one moment stay together."""
    _, moments, counts = np.unique(times, return_inverse=True, return_counts=True)
    earlier, starts = np.cumsum(counts) - counts, [0]
    for block in range(1, blocks):
        allowed = np.arange(starts[-1] + 1, len(counts) - (blocks - block) + 1)  # which leave each block a moment
        starts.append(int(allowed[np.abs(earlier[allowed] * blocks - block * len(times)).argmin()]))
    return np.asarray(np.searchsorted(starts, moments, "right") - 1)
