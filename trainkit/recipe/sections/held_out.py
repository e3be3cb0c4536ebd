"""This module reads the keys of a recipe that keep scores honest: `data.split` and `data.test`."""

import filecmp
import os
from pathlib import Path
from typing import Any

from trainkit.data.kinds.tables.formats import unpacked
from trainkit.data.kinds.tables.split_columns import groups_in
from trainkit.data.sources import Source
from trainkit.data.sources.split_rule import SplitRule
from trainkit.errors import InputError, brief, listing
from trainkit.support.notices import warn


def apply_split_rule(train: Source, section: dict[str, Any]) -> None:
    """Check `split` against the rest of the `data` section, and give it to a source that has not read it itself."""
    if (rule := SplitRule.of(section["split"])) is None:
        return
    if not isinstance(section["val"], float):
        raise InputError("chooses the share of `train` that validates, so `val` must be a share such as 0.2")
    if train.split is None and rule.column:
        raise InputError(f"names the column {brief(rule.column)}, and {train.name} is not a table; give only a seed")
    train.split = train.split or rule


def _are_the_same(first: str, second: str) -> bool:
    """Say whether two locations are one place, or files with the same bytes."""
    one, other = (os.path.realpath(unpacked(Path(location))) for location in (first, second))
    return one == other or (os.path.isfile(one) and os.path.isfile(other) and filecmp.cmp(one, other, shallow=False))


def check_test_data(test: Source, section: dict[str, Any], rule: SplitRule | None) -> None:
    """Refuse test data that the run also learns from or validates on, and warn of groups that they share."""
    for part in "train", "val":
        if isinstance(section[part], str) and _are_the_same(section[part], section["test"]):
            raise InputError(f"is the same as data.{part}, and a test needs data that the run never sees")
    if rule is None or rule.group is None or rule.keys is None:
        return
    if test.cells is None or test.cells.place_of(rule.group) is None:
        return
    if shared := sorted(set(groups_in(test.cells, rule.group).tolist()) & set(rule.keys.tolist())):
        warn(
            f"{test.name} shares {len(shared):,} values of {brief(rule.group)} with the training table: "
            f"{listing(map(brief, shared), 3)}. Its scores will be better than those for new ones."
        )
