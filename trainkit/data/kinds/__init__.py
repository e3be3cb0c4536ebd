"""These are the kinds of data that trainkit opens. Each has a folder, in which `kind.py` is the place to start."""

from trainkit.data.kinds.arrays.kind import ArrayKind
from trainkit.data.kinds.base import DataKind, Location, Preprocessing
from trainkit.data.kinds.images.kind import ImageKind
from trainkit.data.kinds.listed_images.kind import ListedImageKind
from trainkit.data.kinds.masks.kind import MaskKind
from trainkit.data.kinds.tables.kind import TableKind
from trainkit.errors import InputError, brief
from trainkit.support.registry import classes_of

__all__ = [
    "ArrayKind",
    "DataKind",
    "ImageKind",
    "ListedImageKind",
    "MaskKind",
    "TableKind",
    "all_kinds",
    "kind_at",
    "kind_of_model",
]


def all_kinds() -> list[DataKind]:
    """Return the registered kinds."""
    return [cls() for cls in classes_of("data kind")]


def kind_at(location: Location) -> DataKind | None:
    """Return the kind of the data at a location, or None if no kind recognises it."""
    # Any folder passes for a folder of images, so that kind is asked last.
    kinds = sorted(all_kinds(), key=lambda kind: isinstance(kind, ImageKind))
    return next((kind for kind in kinds if kind.recognises(location)), None)


def kind_of_model(preprocessing: Preprocessing | None) -> DataKind:
    """Return the kind of data that a model was trained on. Arrays leave no preprocessing."""
    name = preprocessing["kind"] if preprocessing else ArrayKind.name
    for kind in all_kinds():
        if kind.name == name:
            return kind
    raise InputError(f"the model was trained on the kind of data {brief(name)}, which this trainkit lacks; upgrade it")
