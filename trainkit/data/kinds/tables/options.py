"""`Options` holds what the user says about a table, so that it need not be guessed."""

from collections.abc import Sequence
from dataclasses import dataclass

from trainkit.errors import InputError, brief


@dataclass
class Options:
    """These are the arguments of `read_table`, which are also a table's keys in a recipe."""

    target: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    task: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    numeric: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.task not in (None, "classification", "regression") or self.decimal not in (None, ".", ","):
            raise InputError(
                f"task is classification or regression, and decimal '.' or ','; got {self.task!r}, {self.decimal!r}"
            )
        if not isinstance(self.header, bool | None):  # to pandas, header=0 means that there is one
            raise InputError(f"header is True, False, or None to infer it; got {brief(self.header)}")
        # A name may come as a number: YAML reads 2024 as one, and columns with no header are named 1, 2, 3.
        self.target = None if self.target is None else str(self.target)
        for key in "drop", "categorical", "numeric":
            names = getattr(self, key)
            setattr(self, key, [names] if isinstance(names, str) and names else list(map(str, names)))
