"""This module fits a rich column to the training rows, and turns its values into inputs. See docs/tables.md.

The whole file decides how many inputs a column gets, so a model can be sized before any rows are set aside. What the
inputs stand for is fitted to the training rows alone. All arithmetic here is rounded alike on every CPU.
"""

import functools
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from trainkit.core.dtypes import NDArray, float32, int32, int64
from trainkit.core.portable_math import cos_pi
from trainkit.data.kinds.tables import columns
from trainkit.data.kinds.tables.columns import Fitted, Values
from trainkit.data.kinds.tables.values import Categories, Dates, counted
from trainkit.errors import brief, listing

FEW_CATEGORIES = 40  # a column with more is embedded
MOST_CATEGORIES = 10_000
SOFT_LIMIT = 3.0  # which a scaled number approaches, and never passes
FARTHEST = 1e100  # of scaled numbers, so that their squares stay finite
SECONDS_A_DAY = 86_400
WEEKDAY_OF_DAY_0 = 3  # 1970 began on a Thursday, and Monday is 0
STEPS_A_TURN = 1440  # of the table of cosines
_QUANTILES = 32


class Part(NamedTuple):
    """This is a run of neighbouring inputs that a column gives."""

    role: str  # "scaled", "rank", "category", or for dates also "weekday" and those in `cycles_of`
    width: int = 1


def fit_column(name: str, column: Values, rows: NDArray) -> Fitted:
    """Return what a checkpoint stores of a column."""
    if isinstance(column, Categories):
        width = len(_worth_an_input(column, slice(None)))
        kept = set(_worth_an_input(column, rows))
        spellings = {text: category for text, category in (column.spellings or {}).items() if category in kept}
        return {"name": name, "categories": sorted(kept), "width": width, "spellings": spellings}
    if isinstance(column, Dates):
        has_time = bool((column.seconds % SECONDS_A_DAY > 0).any())
        return {"name": name, "dayfirst": column.dayfirst, "has_time": has_time} | _quantiles(column.seconds, rows)
    return columns.fit_column(name, column, rows) | _quantiles(column.values, rows)


def _worth_an_input(column: Categories, rows: NDArray | slice) -> list[str]:
    """Return the categories of these rows, the commonest first. Among many, one row is too little to learn from."""
    fewest_rows = 2 if len(column.names) > columns.MOST_CATEGORIES else 1
    commonest = sorted(counted(column, rows).items(), key=lambda item: (-item[1], item[0]))
    return [name for name, count in commonest[:MOST_CATEGORIES] if count >= fewest_rows]


def _quantiles(all_values: NDArray, rows: NDArray) -> Fitted:
    gaps = np.isnan(all_values)
    known = np.sort(all_values[rows][~gaps[rows]])
    knots = known[np.arange(_QUANTILES + 1) * (len(known) - 1) // _QUANTILES].tolist() if len(known) else [0.0]
    lowest, lower, median, upper, highest = (knots[quarter * (len(knots) - 1) // 4] for quarter in range(5))
    distinct = sorted(set(knots))
    if len(distinct) <= _QUANTILES // 2 and len(known):  # a value that fills most rows would hide all the others
        others = np.unique(known)
        distinct = sorted({*knots, *others[np.arange(9) * (len(others) - 1) // 8].tolist()})
    return {
        "median": median,
        "spread": (upper - lower) or (highest - lowest) / 2,
        "knots": distinct,
        "has_rank": len(np.unique(all_values[~gaps])) > 2,
        "has_gaps": bool(gaps.any()),
    }


def parts_of(fitted: Fitted) -> list[Part]:
    """Return the inputs that a column becomes, in their order."""
    if "categories" in fitted:
        return [Part("category", fitted["width"])]
    parts = [Part("scaled", 1 + fitted["has_gaps"])]
    if fitted["has_rank"]:
        parts.append(Part("rank"))
    if "dayfirst" in fitted:
        parts += [Part("weekday", 7), Part("day rank")]
        parts += [Part(f"{cycle} {form}") for cycle in cycles_of(fitted) for form in ("rank", "cosine", "sine")]
    return parts


def cycles_of(fitted: Fitted) -> list[str]:
    """Return the cycles that a column of dates has inputs for."""
    return ["season", "hour"] if fitted["has_time"] else ["season"]


def encoded(fitted: Fitted, column: Values, rows: NDArray) -> list[NDArray]:
    """Return an array for each of a column's parts: floats with NaN for gaps, or places with -1 for none."""
    if isinstance(column, Categories):
        return [columns.places_in(fitted["categories"], column)[rows]]
    values = (column.seconds if isinstance(column, Dates) else column.values)[rows]
    by_role = {"scaled": _scaled(values, fitted), "rank": _rank(values, np.array(fitted["knots"]))}
    if isinstance(column, Dates):
        by_role |= _calendar(values, cycles_of(fitted))
    return [by_role[part.role] for part in parts_of(fitted)]


def _scaled(values: NDArray, fitted: Fitted) -> NDArray:
    """Scale by the quartiles and clip softly, so that an outlier neither squeezes the other rows nor swamps its own."""
    if not fitted["spread"]:
        return (values * 0).astype(float32)
    with np.errstate(over="ignore"):
        scaled = np.clip((values - fitted["median"]) / fitted["spread"], -FARTHEST, FARTHEST)
    return (scaled / np.sqrt(1 + np.square(scaled / SOFT_LIMIT))).astype(float32)


def _rank(values: NDArray, knots: NDArray) -> NDArray:
    """Map the knots to even steps from -1 to 1, with straight lines between. np.interp may fuse its arithmetic."""
    if len(knots) < 2:
        return (values * 0).astype(float32)
    values = np.clip(values, knots[0], knots[-1])
    below = np.searchsorted(knots[1:-1], values, side="right")
    steps = below + (values - knots[below]) / np.diff(knots)[below]
    return (steps * (2 / (len(knots) - 1)) - 1).astype(float32)


@functools.cache
def cosines() -> NDArray:
    """Return the cosine at each step of one turn."""
    return np.array([cos_pi(2 * step / STEPS_A_TURN) for step in range(STEPS_A_TURN)])


def _calendar(seconds: NDArray, cycles: list[str]) -> dict[str, NDArray]:
    gaps = np.isnan(seconds)
    days, time = np.divmod(np.where(gaps, 0, seconds).astype(int64), SECONDS_A_DAY)
    dates = days.astype("datetime64[D]")
    day_of_month, day_of_year = ((dates - dates.astype(f"datetime64[{unit}]")).astype(int64) for unit in "MY")
    steps = {"season": day_of_year * STEPS_A_TURN // 366, "hour": time * STEPS_A_TURN // SECONDS_A_DAY}
    numbers = {"day rank": day_of_month / 15 - 1}
    for cycle in cycles:
        numbers[f"{cycle} rank"] = steps[cycle] / (STEPS_A_TURN / 2) - 1
        numbers[f"{cycle} cosine"] = cosines()[steps[cycle]]
        numbers[f"{cycle} sine"] = cosines()[steps[cycle] - STEPS_A_TURN // 4]
    weekday = np.where(gaps, -1, (days + WEEKDAY_OF_DAY_0) % 7).astype(int32)
    return {"weekday": weekday} | {role: np.where(gaps, np.nan, x).astype(float32) for role, x in numbers.items()}


def describe_column(fitted: Fitted) -> str:
    """Return a line for the user on what a column holds."""
    if "categories" in fitted:
        names = [brief(name) if name else "missing" for name in fitted["categories"]]
        return f"{len(names):,} categories{', to embed' if is_many(fitted) else ''}: {listing(names, 5)}"
    gaps = "; gaps are marked" if fitted["has_gaps"] else ""
    lowest, highest = fitted["knots"][0], fitted["knots"][-1]
    if "dayfirst" not in fitted:
        return f"numbers from {lowest:.6g} to {highest:.6g}, median {fitted['median']:.6g}{gaps}"
    first, last = ((datetime(1970, 1, 1) + timedelta(seconds=end)).date() for end in (lowest, highest))
    order = {True: ", read day first", False: ", read month first", None: ""}[fitted["dayfirst"]]
    inputs = listing(["trend", "weekday", "day", *cycles_of(fitted)])
    return f"dates from {first} to {last}{order}, as {inputs}{gaps}"


def is_many(fitted: Fitted) -> bool:
    """Say whether a column has so many categories that a model should embed them."""
    return fitted.get("width", 0) > FEW_CATEGORIES


def check_column(fitted: Fitted) -> None:
    """Raise a LookupError, TypeError or ValueError unless this is what `fit_column` returns."""
    if "categories" in fitted:
        if not isinstance(fitted["width"], int) or not len(fitted["categories"]) <= fitted["width"] <= MOST_CATEGORIES:
            raise ValueError("a column's width is out of range")
        if not set(dict(fitted["spellings"]).values()) <= set(fitted["categories"]):
            raise ValueError("a spelling belongs to no category")
        return
    knots, flags = fitted["knots"], ["has_gaps", "has_rank", *(["has_time"] if "dayfirst" in fitted else [])]
    is_sound = np.isfinite([fitted["median"], fitted["spread"], knots[0], *knots]).all() and (np.diff(knots) > 0).all()
    if not is_sound or not all(isinstance(fitted[flag], bool) for flag in flags):
        raise ValueError("a column's statistics are out of range")
