"""This module puts a table's preprocessing in front of its model's graph, which then takes each column as it is.

It repeats in ONNX what `data/kinds/tables/` does with NumPy, and like that it computes in float64.
"""

import functools
import string
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from trainkit.data.kinds.tables import spellings
from trainkit.data.kinds.tables.columns import Fitted
from trainkit.data.kinds.tables.rich import encoding
from trainkit.data.kinds.tables.table import parts_of
from trainkit.data.kinds.tables.values import MISSING, NA_WORDS
from trainkit.errors import brief, listing
from trainkit.export.graph import Graph
from trainkit.support.notices import notify

_OPSET_FOR_DATES, _IR_VERSION_FOR_DATES, _ML_OPSET = 20, 9, 2
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_YEAR_FIRST = r"[12][0-9]{3}[-/.][0-9]{1,2}[-/.][0-9]{1,2}"
_YEAR_LAST = r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][12][0-9]{3}"
_TIME = r"([ t]([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,9})?(z|[-+][0-9]{2}:?[0-9]{2})?)?)?"
_BETWEEN_FIELDS = "-/. t:z+"
_DAYS_BEFORE_MONTH = np.cumsum(
    [[0, 31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] for february in (28, 29)], axis=1, dtype=np.int64
)
_DAYS_BEFORE_1970 = 719_162


class _Columns(Graph):
    """This graph turns columns of shape (batch,) into a model's inputs. Its tensors have the shape (batch, width)."""

    def __init__(self) -> None:
        super().__init__([], {})
        self.unreadable: list[str] = []  # for each column of dates, which rows the graph cannot read

    def name(self, operand: Any, dtype: Any = None) -> str:
        if isinstance(operand, str):
            return operand
        name = f"constant_{len(self.constants)}"
        self.constants[name] = np.asarray(operand)
        return name

    def inputs_of(self, column: str, fitted: Fitted, keeps_na: bool) -> list[str]:
        """Return the inputs that one column gives, as float64."""
        if "categories" in fitted:
            places = self._places(self._lowered(column), _category_places(fitted, keeps_na))
            return [self._one_hot(places, parts_of(fitted)[0].width)]
        if "dayfirst" in fitted:
            gaps, values, by_role = self._dates(self._lowered(column), fitted)
        else:
            values, by_role = self.add("Unsqueeze", column, [1]), {}
            gaps = self.add("IsNaN", values)
        inputs = []
        for part in parts_of(fitted):
            found = by_role.get(part.role) or self._numeric_input(values, fitted, part.role)
            inputs.append(self.add("Where", gaps, 0.0, found))
            if part.role in ("scaled", "standardised") and fitted["has_gaps"]:
                inputs.append(self._double(gaps))
        return inputs

    def _double(self, x: str) -> str:
        return self.add("Cast", x, to=TensorProto.DOUBLE)

    def _whole(self, x: str) -> str:
        return self.add("Cast", x, to=TensorProto.INT64)

    def _lowered(self, column: str) -> str:
        # Only the locale "C" exists on every machine. It lowers A to Z and nothing else.
        lowered = self.add("StringNormalizer", column, case_change_action="LOWER", is_case_sensitive=1, locale="C")
        return self.add("Unsqueeze", lowered, [1])

    def _places(self, texts: str, places: dict[str, int]) -> str:
        places = places or {"": -1}
        found = self.add("LabelEncoder", texts, keys_strings=list(places), values_int64s=list(places.values()))
        self.nodes[-1].domain = "ai.onnx.ml"
        return found

    def _one_hot(self, places: str, width: int) -> str:
        return self._double(self.add("Equal", places, np.arange(width, dtype=np.int64)))

    def _numeric_input(self, values: str, fitted: Fitted, role: str) -> str:
        if role == "rank" and len(knots := np.array(fitted["knots"], np.float64)) > 1:
            ramps = self.add("Clip", self.add("Div", self.add("Sub", values, knots[:-1]), np.diff(knots)), 0.0, 1.0)
            return self.add("Sub", self.add("Mul", self.add("ReduceSum", ramps, [1]), 2 / (len(knots) - 1)), 1.0)
        centre, spread = (fitted[key] for key in (("mean", "std") if role == "standardised" else ("median", "spread")))
        if role == "rank" or not spread:
            return self.add("Mul", values, 0.0)
        scaled = self.add("Div", self.add("Sub", values, float(centre)), float(spread))
        if role == "standardised":
            return scaled
        share = self.add("Div", scaled, encoding.SOFT_LIMIT)
        return self.add("Div", scaled, self.add("Sqrt", self.add("Add", self.add("Mul", share, share), 1.0)))

    def _fields(self, texts: str) -> list[str]:
        """Return the first six numbers in each text, with 0 for those that it lacks."""
        for separator in _BETWEEN_FIELDS:
            self.add("StringSplit", texts, outputs=2, delimiter=separator)
            texts = self.add("Flatten", self.nodes[-1].output[0], axis=1)
        is_field = self._whole(self.add("RegexFullMatch", texts, pattern="[0-9]+"))
        numbers = self._whole(self.add("StringConcat", np.array("0", object), texts))
        counts = self.add("CumSum", is_field, 1)
        picked = (self.add("Where", self.add("Equal", counts, count), numbers, 0) for count in range(1, 7))
        return [self.add("ReduceSum", field, [1]) for field in picked]

    def _dates(self, texts: str, fitted: Fitted) -> tuple[str, str, dict[str, str]]:
        """Return which rows have no date, the seconds since 1970, and the calendar's inputs by their roles."""
        add = self.add
        gaps = add("Equal", self._places(texts, dict.fromkeys(sorted(MISSING | {"nat", "none"}), 0)), 0)
        pattern = f"({_YEAR_FIRST if fitted['dayfirst'] is None else f'{_YEAR_FIRST}|{_YEAR_LAST}'}){_TIME}"
        has_shape = add("RegexFullMatch", texts, pattern=pattern)
        *date, hour, minute, second = self._fields(add("Where", has_shape, texts, np.array("1970-1-1", object)))
        year_last = date[::-1] if fitted["dayfirst"] else [date[2], date[0], date[1]]
        is_year_first = add("Greater", date[0], 99)
        year, month, day = (add("Where", is_year_first, *both) for both in zip(date, year_last, strict=True))

        def leap_days(years: str) -> str:
            return add("Add", add("Sub", add("Div", years, 4), add("Div", years, 100)), add("Div", years, 400))

        past_years, real_month = add("Sub", year, 1), add("Clip", month, 1, 12)
        month_end = add("Add", add("Mul", add("Sub", leap_days(year), leap_days(past_years)), 13), real_month)
        before, after = (add("Gather", _DAYS_BEFORE_MONTH.ravel(), at) for at in (add("Sub", month_end, 1), month_end))
        day_of_month = add("Sub", day, 1)
        day_of_year = add("Add", before, day_of_month)
        checks = has_shape, add("Equal", month, real_month), add("Greater", day, 0), add("Less", day_of_year, after)
        self.unreadable.append(add("Not", add("Or", gaps, functools.reduce(functools.partial(add, "And"), checks))))
        days = add("Add", add("Add", add("Mul", past_years, 365), leap_days(past_years)), day_of_year)
        days = add("Sub", days, _DAYS_BEFORE_1970)
        time = add("Add", add("Mul", add("Add", add("Mul", hour, 60), minute), 60), second)
        seconds = self._double(add("Add", add("Mul", days, encoding.SECONDS_A_DAY), time))
        return gaps, seconds, self._calendar(days, day_of_month, day_of_year, time)

    def _calendar(self, days: str, day_of_month: str, day_of_year: str, time: str) -> dict[str, str]:
        add, turn = self.add, encoding.STEPS_A_TURN
        by_role = {
            "weekday": self._one_hot(add("Mod", add("Add", days, encoding.WEEKDAY_OF_DAY_0), 7), 7),
            "day rank": add("Sub", add("Div", self._double(day_of_month), 15.0), 1.0),
        }
        for cycle, place, length in ("season", day_of_year, 366), ("hour", time, encoding.SECONDS_A_DAY):
            steps = add("Mod", add("Div", add("Mul", place, turn), length), turn)  # as a wrong date may pass the end
            by_role[f"{cycle} rank"] = add("Sub", add("Div", self._double(steps), turn / 2), 1.0)
            by_role[f"{cycle} cosine"] = add("Gather", encoding.cosines(), steps)
            by_role[f"{cycle} sine"] = add("Gather", encoding.cosines(), add("Sub", steps, turn // 4))
        return by_role


def _category_places(fitted: Fitted, keeps_na: bool) -> dict[str, int]:
    """Return the place of each category under all of its spellings, as they are once A to Z have been lowered."""
    names = fitted["categories"]
    places, truths = {name: place for place, name in enumerate(names)}, spellings.truths_in(names, ".")

    def other_spellings(name: str) -> Iterator[str]:
        if not name:
            yield from sorted(MISSING - NA_WORDS if keeps_na else MISSING)
            return
        words = [word for word, truth in spellings.TRUTHS.items() if truth == truths.get(name)]
        for text in name, *words:
            yield from (text, text.upper(), text.title(), text.capitalize(), f"{text}.")
            if (number := spellings.number_in(text, ".")) is not None and not number % 1:
                yield from (f"{int(number)}", f"{int(number)}.0", f"{int(number)}.00")

    for text, name in fitted.get("spellings", {}).items():
        places.setdefault(text.translate(_ASCII_LOWER), places[name])
    for name in names:
        for text in other_spellings(name):
            places.setdefault(text.translate(_ASCII_LOWER), places[name])
    return places


def with_raw_columns(model: Any, preprocessing: dict[str, Any]) -> Any:
    """Return the ONNX model of a table with an input for each column, in place of the one for all encoded columns."""
    front, encoded, declared = _Columns(), [], []
    for place, fitted in enumerate(preprocessing["columns"]):
        encoded += front.inputs_of(f"column_{place}", fitted, fitted["name"] in preprocessing.get("keeps_na", ()))
        kind = TensorProto.DOUBLE if "mean" in fitted else TensorProto.STRING
        declared.append(helper.make_tensor_value_info(fitted["name"], kind, ["batch"]))
    x = front.add("Cast", front.add("Concat", *encoded, axis=1), to=TensorProto.FLOAT)
    spoiler = None
    if front.unreadable:  # a graph cannot raise an error, so such a row is answered with NaN
        is_unreadable = functools.reduce(functools.partial(front.add, "Or"), front.unreadable)
        spoiler = front.add("Squeeze", front.add("Where", is_unreadable, np.float32("nan"), np.float32(0)), [1])
        dated = listing(brief(fitted["name"]) for fitted in preprocessing["columns"] if "dayfirst" in fitted)
        notify(f"The graph reads dates in digits, such as 2024-12-31 23:59, in {dated}. Any other spelling gives NaN.")
    if any("categories" in fitted and "spellings" not in fitted for fitted in preprocessing["columns"]):
        notify(
            "The graph does not know a category that is written with doubled spaces or signs such as ² and ½. "
            "A run with `features: rich` stores such spellings."
        )
    # A column may have any name, so the names inside the two halves get prefixes that keep them apart from it.
    names, back = [item.name for item in declared], compose.add_prefix_graph(model.graph, "network/")
    constants = [numpy_helper.from_array(array, name) for name, array in front.used_constants().items()]
    places = [helper.make_empty_tensor_value_info(f"column_{place}") for place in range(len(names))]
    half = compose.add_prefix_graph(helper.make_graph(front.nodes, "columns", places, [], constants), "columns/")
    nodes = [helper.make_node("Identity", [name], [item.name]) for name, item in zip(names, half.input, strict=True)]
    nodes += [*half.node, helper.make_node("Identity", [f"columns/{x}"], [back.input[0].name]), *back.node]
    outputs = list(model.graph.output)
    for output, inner in zip(outputs, back.output, strict=True):
        while output.name in names:
            output.name += "_"
        nodes += _answering(output, inner.name, spoiler and f"columns/{spoiler}")
    graph = helper.make_graph(nodes, model.graph.name, declared, outputs, [*half.initializer, *back.initializer])
    model.graph.CopyFrom(graph)
    if spoiler:
        model.opset_import[0].version, model.ir_version = _OPSET_FOR_DATES, _IR_VERSION_FOR_DATES
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", _ML_OPSET))
    onnx.checker.check_model(model)
    return model


def _answering(output: Any, inner: str, spoiler: str | None) -> list[Any]:
    """Return the nodes that pass on an output. `spoiler` has a number for each row, which is added to its values."""
    if spoiler is None:
        return [helper.make_node("Identity", [inner], [output.name])]
    shape = [-1] + [1] * (len(output.type.tensor_type.shape.dim) - 1)
    return [
        helper.make_node("Constant", [], [f"{inner}/shape"], value_ints=shape),
        helper.make_node("Reshape", [spoiler, f"{inner}/shape"], [f"{inner}/spoiler"]),
        helper.make_node("Add", [inner, f"{inner}/spoiler"], [output.name]),
    ]
