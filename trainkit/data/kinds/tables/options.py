"""`Options` holds what the user says about a table, so that it need not be guessed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trainkit.data.sources.split_rule import SplitRule
from trainkit.errors import InputError, brief
from trainkit.support.advice import data_setting
from trainkit.support.arguments import whole

TASKS = "classification", "regression", "multilabel"
TEXT_LIMIT = whole(4, 100_000)  # a tokenizer's own marks take up to three places


@dataclass
class Options:
    """These are the arguments of `read_table`, which are also a table's keys in a recipe."""

    target: str | Sequence[str] | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    task: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    numeric: Sequence[str] = ()
    features: str | None = None
    dayfirst: bool | None = None
    sheet: str | None = None
    text: str | None = None
    tokenizer: str | None = None
    max_length: int | None = None
    split: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.task not in (None, *TASKS) or self.decimal not in (None, ".", ","):
            raise InputError(
                f"task is classification, regression or multilabel, and decimal '.' or ','; got {self.task!r}, "
                f"{self.decimal!r}"
            )
        if self.features not in (None, "plain", "rich"):
            raise InputError(f"features is 'plain' or 'rich'; got {brief(self.features)}")
        for key in "header", "dayfirst":  # to pandas, header=0 means that there is one
            if not isinstance(getattr(self, key), bool | None):
                raise InputError(f"{key} is True, False, or None to infer it; got {brief(getattr(self, key))}")
        splits_by_time = (SplitRule.of(self.split) or SplitRule()).time is not None
        if self.dayfirst is not None and self.features != "rich" and not splits_by_time:
            raise InputError(
                f"{data_setting('dayfirst')} is for dates, which are read only if {data_setting('features')} is rich"
            )
        # A name may come as a number: YAML reads 2024 as one, and columns with no header are named 1, 2, 3.
        self.sheet = None if self.sheet is None else str(self.sheet)
        for key in "drop", "categorical", "numeric":
            names = getattr(self, key)
            setattr(self, key, [names] if isinstance(names, str) and names else list(map(str, names)))
        self._check_text()

    def _check_text(self) -> None:
        if self.text is None:
            for key in (key for key in ("tokenizer", "max_length") if getattr(self, key) is not None):
                raise InputError(f"`{key}` is for a column of free text; name one with {data_setting('text')}")
            return
        if not isinstance(self.text, str | int):
            raise InputError(f"`text` is the name of one column; got {brief(self.text)}")
        self.text, self.tokenizer = str(self.text), None if self.tokenizer is None else str(self.tokenizer)
        for key in (key for key in ("features", "dayfirst") if getattr(self, key) is not None):
            raise InputError(f"{data_setting(key)} has no use with a column of text, the only input; leave it out")
        if self.max_length is not None and not TEXT_LIMIT.accepts(self.max_length):
            raise InputError(f"max_length must be {TEXT_LIMIT.expected}; got {brief(self.max_length)}")

    @property
    def targets(self) -> list[str]:
        """These are the columns that the user named to predict, which may be none."""
        if self.target is None or self.target == "":
            return []
        is_one = isinstance(self.target, str) or not isinstance(self.target, Iterable)
        return [str(self.target)] if is_one else list(map(str, self.target))
