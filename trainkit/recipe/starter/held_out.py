"""This module writes the `split` and `test` keys of a first recipe."""

from pathlib import Path
from typing import Any

from trainkit.data.opening import as_location, as_source_like
from trainkit.data.sources import Source
from trainkit.data.splitting import split_rows
from trainkit.errors import InputError, as_given
from trainkit.recipe.sections.held_out import apply_split_rule, check_test_data
from trainkit.recipe.starter.draft import Draft, as_yaml
from trainkit.support.notices import notify


def usual_share(source: Source) -> float:
    """Return the share of the training data that validates, if there is no other data for that."""
    return 0.2 if len(source) < 10_000 else 0.1


def add_held_out(draft: Draft, source: Source, split: dict[str, Any] | None, test: str | None) -> None:
    """Add what --split and --test ask for, if they were given."""
    if test is not None:
        _add_test(draft, source, test, usual_share(source))
    if split is not None:
        _add_split(draft, source, split, usual_share(source))


def _add_split(draft: Draft, source: Source, split: dict[str, Any], share: float) -> None:
    """Have this share of the training data validate, by the rule `split`. Refuse a rule that cannot be followed."""
    if not isinstance(draft.val, float):
        notify(f"Left out {draft.val}, as --split sets part of the training data aside in its place.")
    try:
        apply_split_rule(source, {"split": split, "val": share})
    except InputError as error:
        raise InputError(f"--split: {error}") from None
    split_rows(source, share, 0)
    draft.val = share
    draft.data.insert(0, f"split: {{{', '.join(f'{key}: {as_yaml(value)}' for key, value in split.items())}}}")
    draft.splits_by_column = split.keys() != {"seed"}


def _add_test(draft: Draft, source: Source, test: str, share: float) -> None:
    """Name the test data. If it was found to validate on, this share of the training data does so instead."""
    draft.test = test if isinstance(as_location(test), str) else Path(test)
    if not isinstance(draft.val, float) and Path(as_given(str(draft.val))).resolve() == Path(test).resolve():
        draft.val = share
    opened = as_source_like(test, source.preprocessing)
    if opened.targets is None and source.targets is not None:
        raise InputError(f"{test} has no targets to score; leave --test out, and use `trainkit predict` on it")
    try:
        check_test_data(opened, {"train": as_given(str(draft.train)), "val": None, "test": test}, source.split)
    except InputError as error:
        raise InputError(f"--test: {error}") from None
