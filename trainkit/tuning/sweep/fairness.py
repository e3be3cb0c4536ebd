"""This module sees that trials are compared by one score on one validation split, or says why they are not."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
import xxhash

from trainkit.core.fingerprints import fingerprint
from trainkit.data.kinds.tables.table import Table
from trainkit.data.kinds.tables.targets import target_columns
from trainkit.data.sources import Subset
from trainkit.errors import InputError, listing
from trainkit.evaluation.objective import HELD_OUT_LOSS
from trainkit.recipe.experiment import Experiment
from trainkit.recipe.text.document import parts_of_key
from trainkit.support.nested import leaves
from trainkit.support.notices import notify
from trainkit.training.trainer import record_of
from trainkit.tuning.sweep.spaces import Point, overrides_of
from trainkit.tuning.variants import RecipeVariants, monitor_of

_FIXED_KEYS = "data.val", "data.split", "data.test", "checkpoint.monitor", "checkpoint.mode"
_KEYS_OF_THE_LOSS = "loss", "step"


class Comparison(NamedTuple):
    """This is the score by which a sweep ranks its trials."""

    monitor: str
    mode: str  # "min" or "max"
    caveat: str  # why that may not be fair, if there is a reason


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


def comparison_of(first: Experiment, others: Iterable[tuple[Point, Experiment]], keys: Collection[str]) -> Comparison:
    """Choose the score that compares these runs, which differ in the `keys`. Raise if they measure different things."""
    yardstick, answers, other_answers = _yardstick(first), _digest_of_answers(first), ""
    for point, experiment in others:
        other, settings = _yardstick(experiment)._asdict(), " ".join(overrides_of(point))
        if differing := [name for name, value in yardstick._asdict().items() if other[name] != value]:
            raise InputError(
                f"trials could not be compared, as {settings} changes the {differing[0].replace('_', ' ')}. "
                "Give that key one value"
            )
        if _digest_of_answers(experiment) != answers:
            other_answers = other_answers or settings
    monitor, mode = yardstick.score
    if yardstick.score != monitor_of(first):
        notify(f"{HELD_OUT_LOSS} picks each trial's best epoch, and {monitor} in that epoch compares the trials.")
    return Comparison(monitor, mode, _caveat(first, monitor, _under(_KEYS_OF_THE_LOSS, keys), other_answers))


def _yardstick(experiment: Experiment) -> _Yardstick:
    score, val = monitor_of(experiment), experiment.data.sources.get("val")
    target = [column["name"] for column in _target_columns(experiment)]
    if val is None:
        return _Yardstick(score, target, "")
    if score[0] == HELD_OUT_LOSS:  # it is measured under dropout and on the members' own draws, so settings bias it
        score = "val_loss", "min"
    rows = val.indices if isinstance(val, Subset) else val.lines if isinstance(val, Table) else val.sample_names()
    digest = xxhash.xxh3_64_hexdigest(np.array(list(rows)).tobytes())
    location = experiment.data.filled["val" if isinstance(experiment.data.filled["val"], str) else "train"]
    return _Yardstick(score, (target, val.classes), f"{location} {digest}")


def _target_columns(experiment: Experiment) -> list[dict[str, Any]]:
    preprocessing = experiment.data.sources["train"].preprocessing or {}
    return target_columns(preprocessing) if "target" in preprocessing else []


def _digest_of_answers(experiment: Experiment) -> str:
    """Hash what the first validation outputs are held against. A mask's size or a target's scale can change that."""
    if "val" not in experiment.data.sources:
        return ""
    batch = experiment.data.loader("val", seed=0).probe()
    answers = leaves(batch.inputs if batch.targets is None else batch.targets)
    return fingerprint({str(place): tensor.numpy() for place, tensor in enumerate(answers)})


def _caveat(experiment: Experiment, monitor: str, keys_of_the_loss: list[str], other_answers: str) -> str:
    """Return why the score may not rank trials by merit. `other_answers` are settings that change the targets."""
    has_val, scores = "val" in experiment.data.sources, record_of(experiment.trainer).score_names(validated=True)
    if monitor == HELD_OUT_LOSS or f"val_{monitor}" in scores:
        remedy = f"Give checkpoint.monitor=val_{monitor}." if has_val else "Set a share aside, as in data.val=0.2."
        return f"{monitor} is measured in training, so it favours trials with little dropout or augmentation. {remedy}"
    unfair = f"changes what {monitor} measures, so it does not compare the trials fairly."
    if other_answers and not any("std" in column for column in _target_columns(experiment)):
        return f"{other_answers} gives the model other targets, which {unfair}"
    if monitor.endswith("loss") and (keys_of_the_loss or other_answers):  # metrics undo a target's scale
        metrics = [name for name in scores if name.startswith("val_") and not name.endswith("loss")]
        example = f", as in checkpoint.monitor={metrics[0]}" if metrics else ""
        return f"sweeping {listing(keys_of_the_loss) or other_answers} {unfair} Watch a metric instead{example}."
    return ""
