"""A `DataKind` holds all that trainkit knows about one way of keeping data on the disk."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from trainkit.data.sources import Source
from trainkit.errors import InputError

Location = str | Path
"""A location is a path, or the name of a built-in data set."""
Settings = dict[str, Any]
"""Settings hold a value for each of a kind's recipe keys."""
Preprocessing = dict[str, Any]
"""This is what was learned from the training data, as JSON. Its "kind" names the kind that wrote it."""


class RecipeKey(NamedTuple):
    """This describes a key that a kind adds to the `data` section of recipes."""

    annotation: Any
    default: Any
    description: str


TASK_KEY = RecipeKey(
    Literal["classification", "regression", "multilabel", "segmentation"] | None,
    None,
    "For a table or arrays; inferred from the target. With `classification`, any numbers in `y` name classes.",
)
SPLIT_KEY = RecipeKey(
    Annotated[dict[str, Any], "a mapping such as {group: patient}"] | None,
    None,
    "How a share for `val` is chosen: a table's `{group: COLUMN}` or `{time: COLUMN}`, and a `seed` of its own. "
    "`fit --folds` adds `fold` and `folds`.",
)


class Line(NamedTuple):
    """This is a line of the `data` section that `trainkit init` writes. With no key, it is a comment alone."""

    key: str = ""
    value: Any = None
    comment: str = ""


@dataclass
class Starter:
    """This is a kind's part of the recipe that `trainkit init` writes. The model follows from the samples."""

    source: Source
    about: str | None = None  # a sentence on what was found; by default, the number of samples and their shape
    lines: list[Line] = field(default_factory=list)
    resizing: list[tuple[Any, str]] = field(default_factory=list)  # transforms that have a size, each with a comment


class DataKind:
    """This is the base of the kinds of data. A subclass with `@register("data kind")` serves every command.

    It sets `name` and `plural`, and defines `recognises`, `open` and `reopen`.
    """

    name: ClassVar[str]  # checkpoints hold it, so it never changes
    plural: ClassVar[str]  # for messages, such as "image folders"
    keys: ClassVar[dict[str, RecipeKey]] = {}
    # This is true if the inputs depend on the training set, as a table's scaled columns do. Then a model takes only
    # this kind. Where it is false, one kind can stand in for another: a model trained on arrays can predict images.
    encodes_inputs: ClassVar[bool] = True

    def recognises(self, location: Location) -> bool:
        """Say whether the data at this location, which exists, is of this kind."""
        raise NotImplementedError

    def stands_in_for(self, other: "DataKind") -> bool:
        """Say whether a model that was trained on this kind has it open what looks like the other kind, too."""
        return False

    def open(self, location: Location, settings: Settings) -> Source:
        """Open data to train on. `settings` has a value for each of `keys`."""
        raise NotImplementedError

    def reopen(self, location: Location, preprocessing: Preprocessing, with_targets: bool) -> Source:
        """Open further data, to validate or predict, in the way that the training set's `preprocessing` describes."""
        raise NotImplementedError

    def open_validation(self, location: Location, settings: Settings, train: Source) -> Source:
        """Open a recipe's validation data."""
        return self.reopen(location, train.preprocessing or {}, with_targets=True)

    def open_to_predict(self, locations: Sequence[Location], preprocessing: Preprocessing) -> list[Source]:
        """Open what is given to `predict`, which needs no targets."""
        return [self.reopen(location, preprocessing, with_targets=False) for location in locations]

    def adapt(self, source: Source, preprocessing: Preprocessing) -> None:
        """Prepare a `Source` that the user opened in Python for a model with this preprocessing, or refuse it."""
        if self.encodes_inputs and source.preprocessing != preprocessing:
            raise InputError(f"{source.name} is not scaled as the training {self.name} was; give the path of a file")

    def check_stored(self, preprocessing: Preprocessing) -> None:
        """Raise a LookupError, TypeError or ValueError if a checkpoint's preprocessing is not what this kind writes."""

    def report_choices(self, train: Source) -> Settings:
        """Tell the user what was inferred from the training data, and return it as settings for the run's recipe."""
        return {}

    def starter(self, train: Location, val: Location | None, settings: Settings) -> Starter:
        """Open the data for `trainkit init`, and return what the new recipe should say about it."""
        return Starter(self.open(train, settings))

    def default_settings(self) -> Settings:
        """Return the default of each of `keys`."""
        return {name: key.default for name, key in self.keys.items()}
