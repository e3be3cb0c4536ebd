"""Setting part of a data set aside for validation: at random, in whole groups, or the latest samples."""

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.random import Generator
from trainkit.data.folds import fold_rows
from trainkit.data.sources import Source
from trainkit.data.sources.split_rule import SplitRule
from trainkit.errors import InputError, brief, listing
from trainkit.support.notices import notify, warn


def are_labels(targets: object) -> bool:
    """Say whether the targets are one whole number for each sample."""
    return isinstance(targets, np.ndarray) and targets.dtype.kind in "biu" and targets.size == len(targets)


def _number_to_hold(count: int, fraction: float) -> int:
    if not 0 < fraction < 1:
        raise InputError(f"the share for validation must be between 0 and 1, such as 0.1; got {fraction}")
    held = max(1, round(count * fraction))
    if held >= count:
        raise InputError(f"setting {fraction} of {count} samples aside leaves none to train on; give a smaller share")
    return held


def _drawing_order(count: int, labels: NDArray | None, seed: int) -> NDArray:
    """Return a random order whose every beginning has the classes in proportion. One of each class comes last."""
    order = Generator(seed, "split").permutation(count)
    if labels is None:
        return order
    order = order[np.argsort(labels.reshape(-1)[order], kind="stable")]
    _, starts, sizes = np.unique(labels.reshape(-1)[order], return_index=True, return_counts=True)
    rank, size = np.arange(count) - starts.repeat(sizes), sizes.repeat(sizes)
    turn = np.where(rank == size - 1, 2.0, (rank + 0.5) / size)
    return order[np.lexsort((Generator(seed, "split", "ties").permutation(count), turn))]


def split_indices(count: int, labels: NDArray | None, fraction: float, seed: int) -> tuple[NDArray, NDArray]:
    """Return the samples to train on and those held out. Each class gives its share, and keeps one for training."""
    held, order = _number_to_hold(count, fraction), _drawing_order(count, labels, seed)
    return np.sort(order[held:]), np.sort(order[:held])


def _whole_groups(names: NDArray, labels: NDArray | None, wanted: int, seed: int) -> NDArray:
    """Mark the samples of groups that add up to about `wanted`. Each class keeps a group for training."""
    _, groups, sizes = np.unique(names, return_inverse=True, return_counts=True)
    _, classes = np.unique(np.zeros(len(groups)) if labels is None else labels.reshape(-1), return_inverse=True)
    by_rarity = np.argsort(np.argsort(np.bincount(classes), kind="stable"))
    rarest_class = np.full(len(sizes), len(by_rarity))
    np.minimum.at(rarest_class, groups, by_rarity[classes])
    order = _drawing_order(len(sizes), rarest_class, seed)
    turn = np.argsort(order)
    last_turn_by_class = np.zeros(len(by_rarity), np.int64)
    np.maximum.at(last_turn_by_class, classes, turn[groups])
    candidates = np.delete(order, last_turn_by_class)
    is_held, held = np.zeros(len(sizes), bool), 0
    for group, size in zip(candidates.tolist(), sizes[candidates].tolist(), strict=True):
        if size < 2 * (wanted - held):  # with it, the number is nearer to that wanted
            is_held[group] = True
            held += size
    if not held and len(candidates):
        is_held[candidates[sizes[candidates].argmin()]] = True
    return is_held[groups]


def _latest(times: NDArray, wanted: int) -> NDArray:
    """Mark about `wanted` of the latest samples. Those of one moment stay together, and the earliest stay unmarked."""
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) < 2:
        return np.zeros(len(times), bool)
    later = len(times) - np.cumsum(counts)[:-1]
    return np.asarray(times > moments[np.abs(later - wanted).argmin()])


def split_rows(source: Source, fraction: float, seed: int) -> tuple[NDArray, NDArray]:
    """Return the numbers of the samples that `split` puts in each part. `seed` is for a rule that has none."""
    rule, labels = source.split or SplitRule(), source.targets if are_labels(source.targets) else None
    seed = seed if rule.seed is None else rule.seed
    if rule.folds is not None:
        if abs(fraction * rule.folds - 1) > 0.02:
            raise InputError(
                f"with {rule.folds} folds, the share for validation is {1 / rule.folds:.3g}; got {fraction}"
            )
        return fold_rows(source, rule, seed)
    if rule.keys is None:
        return split_indices(len(source), labels, fraction, seed)
    wanted = _number_to_hold(len(source), fraction)
    is_held = _latest(rule.keys, wanted) if rule.time else _whole_groups(rule.keys, labels, wanted, seed)
    if not is_held.any():
        raise InputError(
            f"{source.name} cannot be split by {brief(rule.column)}: it has too few distinct values to set one aside "
            "and still train on every class. Split by another column"
        )
    if labels is not None and len(unseen := np.setdiff1d(labels[is_held], labels[~is_held])):
        names = (brief(source.classes[label] if source.classes else label) for label in unseen.tolist())
        raise InputError(
            f"in {source.name}, only the latest rows by {brief(rule.column)} have the class {listing(names)}, so it "
            "would never be trained on. Set a smaller share aside, or remove those rows"
        )
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def split(source: Source, fraction: float, seed: int) -> tuple[Source, Source]:
    """Return the training part and the validation part of a source."""
    train, val = source.parts(*split_rows(source, fraction, seed))
    rule = val.set_aside_by = source.split
    if rule is not None and rule.column:
        notify(f"{len(val):,} of {len(source):,} rows are set aside for validation, {rule.describe()}.")
        if not fraction / 2 <= (share := len(val) / len(source)) <= fraction * 2:
            warn(f"that is a share of {share:.2g} and not {fraction:.3g}, since rows with one value stay together.")
        if rule.time and rule.seed is not None:
            warn("a split by time draws nothing, so its seed has no effect.")
    return train, val
