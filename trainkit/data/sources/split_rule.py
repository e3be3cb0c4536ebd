"""A `SplitRule` says which samples are set aside for validation, where a draw by the run's seed will not do."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from trainkit.core.dtypes import NDArray
from trainkit.errors import InputError, brief, suggestion
from trainkit.support.arguments import SEED

_KEYS = "group", "time", "seed", "fold", "folds"
MOST_FOLDS = 1000


@dataclass(frozen=True)
class SplitRule:
    """This is a recipe's `data.split`. `group` and `time` name a table's column."""

    group: str | None = None
    time: str | None = None
    seed: int | None = None
    dayfirst: bool | None = None  # how the dates in `time` were read
    keys: NDArray | None = field(default=None, compare=False)  # each sample's group or time, once a table is read
    fold: int | None = None  # which of the folds validates, counting from 1
    folds: int | None = None

    @classmethod
    def of(cls, given: Any) -> "SplitRule | None":
        """Check what the user gave as `split`, and return its rule. None stands for the usual draw."""
        if given is None:
            return None
        if not isinstance(given, Mapping) or not given:
            raise InputError(f"split is {{group: COLUMN}}, {{time: COLUMN}} or {{seed: NUMBER}}; got {brief(given)}")
        for key, value in given.items():
            if key not in _KEYS:
                raise InputError(f"split has no key {brief(key)}. {suggestion(str(key), _KEYS)}")
            if key == "seed" and not SEED.accepts(value):
                raise InputError(f"split's seed must be {SEED.expected}, got {brief(value)}")
            if key in ("group", "time") and (type(value) not in (str, int) or value == ""):
                raise InputError(f"split's {key} is the name of one column, got {brief(value)}")
        if "group" in given and "time" in given:
            raise InputError("split goes by group or by time, and not by both; leave one out")
        fold, folds = given.get("fold"), given.get("folds")
        is_a_fold = type(fold) is int and type(folds) is int and 2 <= folds <= MOST_FOLDS and 1 <= fold <= folds
        if given.keys() & {"fold", "folds"} and not is_a_fold:
            raise InputError(
                f"split names one of 2 to {MOST_FOLDS:,} folds, as in {{fold: 1, folds: 5}}; got {brief(given)}. "
                "To train them all, leave both out and use `trainkit fit --folds 5`"
            )
        group, time = (str(given[key]) if key in given else None for key in ("group", "time"))
        return cls(group, time, int(given["seed"]) if "seed" in given else None, fold=fold, folds=folds)

    @property
    def column(self) -> str | None:
        """This is the column that the split goes by, if there is one."""
        return self.group or self.time

    def as_json(self) -> dict[str, Any]:
        """Return what a checkpoint stores, which `from_json` reads."""
        return {key: value for key in (*_KEYS, "dayfirst") if (value := getattr(self, key)) is not None}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "SplitRule":
        """Rebuild a rule that a checkpoint stores."""
        rule = cls.of({key: stored[key] for key in _KEYS if key in stored} or None) or cls()
        return replace(rule, dayfirst=bool(stored["dayfirst"]) if "dayfirst" in stored else None)

    def describe(self) -> str:
        """Return a few words on the samples that are set aside."""
        if self.fold:
            order = "in the order of" if self.time else "in whole groups by"
            return f"fold {self.fold} of {self.folds}" + (f", {order} {brief(self.column)}" if self.column else "")
        if self.time:
            return f"the latest by {brief(self.time)}"
        return f"in whole groups by {brief(self.group)}" if self.group else "drawn at random"
