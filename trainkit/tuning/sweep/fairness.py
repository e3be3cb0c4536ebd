"""This module sees that trials are compared by one score on one validation split, or says why they are not."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import xxhash

from trainkit.data.kinds.tables.table import Table
from trainkit.data.kinds.tables.targets import target_columns
from trainkit.data.sources import Source, Subset
from trainkit.errors import InputError, listing
from trainkit.evaluation.objective import HELD_OUT_LOSS
from trainkit.recipe.experiment import Experiment
from trainkit.recipe.text.document import parts_of_key
from trainkit.support.notices import notify
from trainkit.tuning.sweep.spaces import Point, overrides_of
from trainkit.tuning.variants import RecipeVariants, monitor_of

_FIXED_KEYS = "data.val", "data.split", "data.test", "checkpoint.monitor", "checkpoint.mode"
_KEYS_OF_THE_LOSS = "loss", "step", "data.task"
_KEYS_OF_THE_TARGETS_SCALE = ("data.train",)


class _Yardstick(NamedTuple):
    """This is what all trials must share for their scores to be compared."""

    score: tuple[str, str]  # its name and its mode
    target: Any
    validation_samples: str


def _under(sections: Collection[str], keys: Iterable[str]) -> list[str]:
    """Return those of the keys that are one of the sections, or inside one."""
    prefixes = tuple(f"{section}." for section in sections)
    return [key for key in keys if ".".join([*parts_of_key(key), ""]).startswith(prefixes)]


def refuse_fixed_keys(keys: Iterable[str]) -> None:
    """Raise if a swept key chooses the score or the validation samples."""
    if fixed := _under(_FIXED_KEYS, keys):
        raise InputError(f"{fixed[0]} cannot be swept, as all trials are compared by one score on one validation split")


def with_fixed_split(recipe: RecipeVariants, seed: Any) -> RecipeVariants:
    """Give the validation share a seed of its own, so that it stays the same while the run's seed is swept."""
    section = recipe.document().data.get("data")
    if not isinstance(section, dict) or not isinstance(section.get("val"), float):
        return recipe
    if not isinstance(rule := section.get("split") or {}, dict) or rule.keys() & {"seed", "time"}:
        return recipe
    return RecipeVariants(recipe.text, recipe.path, (*recipe.overrides, f"data.split.seed={seed}"))


def common_score(first: Experiment, others: Iterable[tuple[Point, Experiment]]) -> tuple[str, str]:
    """Return the name and the mode of the score that compares the runs, or raise if they measure different things."""
    yardstick = _yardstick(first)
    for point, experiment in others:
        other = _yardstick(experiment)._asdict()
        if differing := [name for name, value in yardstick._asdict().items() if other[name] != value]:
            raise InputError(
                f"trials could not be compared, as {' '.join(overrides_of(point))} changes the "
                f"{differing[0].replace('_', ' ')}. Give that key one value"
            )
    if yardstick.score != monitor_of(first):
        notify(f"{HELD_OUT_LOSS} picks each trial's best epoch, and val_loss in that epoch compares the trials.")
    return yardstick.score


def _yardstick(experiment: Experiment) -> _Yardstick:
    score, val = monitor_of(experiment), experiment.data.sources.get("val")
    target = [column["name"] for column in _target_columns(experiment.data.sources["train"])]
    if val is None:
        return _Yardstick(score, target, "")
    if score[0] == HELD_OUT_LOSS:  # it is measured under dropout and on the members' own draws, so settings bias it
        score = "val_loss", "min"
    rows = val.indices if isinstance(val, Subset) else val.lines if isinstance(val, Table) else val.sample_names()
    digest = xxhash.xxh3_64_hexdigest(np.array(list(rows)).tobytes())
    location = experiment.data.filled["val" if isinstance(experiment.data.filled["val"], str) else "train"]
    return _Yardstick(score, (target, val.classes), f"{location} {digest}")


def _target_columns(source: Source) -> list[dict[str, Any]]:
    preprocessing = source.preprocessing or {}
    return target_columns(preprocessing) if "target" in preprocessing else []


def caveat(experiment: Experiment, keys: Collection[str], monitor: str) -> str:
    """Return the reason why this score may not rank the trials by their merit, or an empty text."""
    has_val = "val" in experiment.data.sources
    if not monitor.startswith("val_") and (not has_val or f"val_{monitor}" in _score_names(experiment)):
        remedy = f"Give checkpoint.monitor=val_{monitor}." if has_val else "Set a share aside, as in data.val=0.2."
        return f"{monitor} is measured in training, so it favours trials with little dropout or augmentation. {remedy}"
    is_scaled = any("std" in column for column in _target_columns(experiment.data.sources["train"]))
    redefining = _under(_KEYS_OF_THE_LOSS + (_KEYS_OF_THE_TARGETS_SCALE if is_scaled else ()), keys)
    if monitor.endswith("loss") and redefining:
        metrics = [name for name in _score_names(experiment) if name.startswith("val_") and not name.endswith("loss")]
        return (
            f"{listing(redefining)} changes what {monitor} measures, so it does not compare the trials fairly. "
            f"Watch one of the recipe's metrics instead{f', as in checkpoint.monitor={metrics[0]}' if metrics else ''}."
        )
    return ""


def _score_names(experiment: Experiment) -> list[str]:
    return experiment.trainer._as_record().score_names(validated=True)
