"""Matching the classes of two data sets, of which either may name its classes or number them."""

import re
from collections.abc import Iterable

import numpy as np

from trainkit.core.dtypes import NDArray, int64
from trainkit.data.sources.base import Source
from trainkit.errors import InputError, brief, listing


def class_key(name: str) -> str | int:
    """Return a name that is a whole number as that number, so that "07" and "7" are one class."""
    return int(name) if re.fullmatch(r"-?[0-9]{1,18}", name) else name


def in_class_order(names: Iterable[str]) -> list[str]:
    """Sort the names of classes: by value if they are all whole numbers, and otherwise by code point."""
    ordered = sorted(names)
    return sorted(ordered, key=int) if all(isinstance(class_key(name), int) for name in ordered) else ordered


def renumbered(labels: NDArray, own: list[str], wanted: list[str], owner: str) -> NDArray:
    """Turn labels that are places in the list `own` into places in the list `wanted`."""
    by_name = {name: place for place, name in enumerate(wanted)}
    by_key = {class_key(name): place for name, place in by_name.items()}
    places = [by_name.get(name, by_key.get(class_key(name))) for name in own]
    if unknown := [brief(name) for name, place in zip(own, places, strict=True) if place is None]:
        raise InputError(
            f"{owner} has classes that the training set lacks: {listing(unknown)}. "
            f"Rename or remove them; the model's classes are {listing(map(brief, wanted), 20)}"
        )
    return np.array(places, int64)[labels]


def are_names_of(labels: NDArray, classes: list[str]) -> bool:
    """Say whether integer labels are the names of numbered classes, where those differ from the classes' places."""
    keys = list(map(class_key, classes))
    if keys == list(range(len(keys))) or not all(isinstance(key, int) for key in keys):
        return False
    return bool(np.isin(labels, keys).all())


def take_names_as_labels(source: Source, class_count: int) -> bool:
    """Give the class named "7" the label 7, for a model whose classes have no names. Say whether the names allow it."""
    labels, keys = range(class_count), map(class_key, source.classes or ())
    are_labels = source.labels_are_names and all(isinstance(key, int) and key in labels for key in keys)
    if are_labels:
        source.number_classes(list(map(str, labels)))
    return are_labels
