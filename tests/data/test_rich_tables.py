"""`features: rich` and several targets: what becomes of each column."""

import datetime

import numpy as np
import pandas as pd
import pytest

from trainkit.data import read_table
from trainkit.data.kinds.tables.reading import read_table_like
from trainkit.data.kinds.tables.table import check_preprocessing, input_layout
from trainkit.data.splitting import split
from trainkit.errors import InputError

MOMENTS = [datetime.datetime(1998 + row, 1 + row % 12, 1 + 7 * row % 28, 5 * row % 24, row) for row in range(12)]


def with_target(**columns):
    frame = pd.DataFrame(columns)
    return frame.assign(y=np.arange(len(frame)) + 0.5)


def rich(values, **settings):
    return read_table(with_target(x=values), features="rich", **settings)


def inputs(table):
    return table.fetch(np.arange(len(table)), (0,))[0]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S.000Z",
        "%Y-%m-%d %H:%M:%S+05:30",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%d/%m/%y, %H:%M:%S",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%y %H:%M",
        "%d%b%Y %H:%M",
        "%B %d, %Y %I:%M%p",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_usual_spellings_of_dates_give_the_same_inputs(spelling):
    assert np.array_equal(inputs(rich([moment.strftime(spelling) for moment in MOMENTS])), inputs(rich(MOMENTS)))


def test_a_date_gives_trend_weekday_day_season_and_hour():
    x = inputs(rich(["1969-12-31 06:00", "2024-01-01 12:00", "2024-07-02 18:00", "NA"]))
    trend, gap, _, weekday, day, season, hour = np.split(x, [1, 2, 3, 10, 11, 14], axis=1)
    assert trend[0] < trend[1] < trend[2]
    assert weekday[:3].argmax(1).tolist() == [2, 0, 1]
    assert day[:2, 0].tolist() == [1, -1]
    np.testing.assert_allclose(season[1:3], [[-1, 1, 0], [0, -1, 0]], atol=1e-6)
    np.testing.assert_allclose(hour[:3], [[-0.5, 0, 1], [0, -1, 0], [0.5, 0, -1]], atol=1e-6)
    assert gap[:, 0].tolist() == [0, 0, 0, 1]
    assert np.count_nonzero(x[3]) == 1


def test_day_and_month_that_could_be_swapped_are_asked_about():
    unclear = ["01/02/2024", "03/04/2024", "05/05/2024"]
    with pytest.raises(InputError, match=r"row 0, column 'x': '01/02/2024' may have its day or its month.*dayfirst"):
        rich(unclear)
    expected = rich(["2024-02-01", "2024-04-03", "2024-05-05"])
    stated = rich(unclear, dayfirst=True)
    assert np.array_equal(inputs(stated), inputs(expected))
    assert not np.array_equal(inputs(rich(unclear, dayfirst=False)), inputs(expected))
    beside = read_table(with_target(x=unclear, end=["13/01/2024"] * 3), features="rich")
    assert beside.preprocessing["columns"][0]["dayfirst"] is True
    later = with_target(x=unclear[:1])
    assert np.array_equal(inputs(read_table_like(later, stated.preprocessing)), inputs(expected)[:1])
    with pytest.raises(InputError, match="with their year first"):
        read_table_like(later, expected.preprocessing)


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (["13/01/2024", "01/13/2024"], {}, "has its month first, and row 0 has '13/01/2024'"),
        (["13/01/2024", "01/01/2024"], {"dayfirst": False}, "has its day first, against"),
        (["2024-01-31"] * 9 + ["2024-02-31"], {}, "row 9, column 'x': '2024-02-31' is not a date"),
        (["2024-01-31"] * 9 + ["may"], {}, "'may' is not a date"),
        ([f"24-03-{day:02}" for day in range(1, 30)], {}, "may have its year first"),
        ([f"12-03-{day:02}" for day in range(1, 30)], {"dayfirst": True}, "may have its year first"),
    ],
)
def test_doubtful_dates_are_refused(values, settings, message):
    with pytest.raises(InputError, match=message):
        rich(values, **settings)


def test_short_years_do_not_depend_on_today():
    assert np.array_equal(inputs(rich(["31 Jan 69", "31 Jan 68"])), inputs(rich(["1969-01-31", "2068-01-31"])))


def test_versions_are_not_taken_for_dates():
    frame = with_target(version=["1.2.10", "1.3.11", "10.1.12"], x=[1.5, 5.5, 2.5])
    assert read_table(frame, features="rich").preprocessing["left_out"] == {"version": "unclear dates, or codes"}


@pytest.mark.parametrize("values", [["May", "June", "May"], ["1-2", "3-4", "1-2"]])
def test_months_and_ranges_stay_categories(values):
    assert "categories" in rich(values).preprocessing["columns"][0]


def test_dates_need_rich_features():
    frame = with_target(when=MOMENTS, x=[1, 5, 2] * 4)
    assert read_table(frame).preprocessing["left_out"] == {"when": "dates"}
    with pytest.raises(InputError, match="only if .*features.* is rich"):
        read_table(frame, dayfirst=True)


def test_an_outlier_moves_no_other_row_and_stays_small():
    usual = np.linspace(1.5, 9.5, 99).tolist()
    near, far = inputs(rich([*usual, 10.5])), inputs(rich([*usual, 1e30]))
    assert np.array_equal(near[:-1, 0], far[:-1, 0])
    assert far[-1].tolist() == [3, 1]
    assert (np.diff(near, axis=0) > 0).all()


def test_a_column_of_mostly_zeros_keeps_its_other_values_apart():
    ranks = inputs(rich([0.0] * 200 + [1.5, 2.5, 900.5]))[-4:, 1]
    np.testing.assert_allclose(ranks, [-1, -1 / 3, 1 / 3, 1], atol=1e-6)


def test_many_categories_are_kept_to_embed_and_the_width_ignores_the_split():
    shops = [f"shop {row % 300}" for row in range(900)] + ["seen once"]
    table = read_table(with_target(size=[np.nan] + [1.5, 2.5, 3.5] * 300, shop=shops), features="rich")
    layout = input_layout(table.preprocessing)
    assert layout == (303, [2], {3: 300})
    assert inputs(table)[:, 3:].sum(1).tolist() == [1] * 900 + [0]
    train, val = split(table, 0.5, seed=0)
    assert len(train.preprocessing["columns"][1]["categories"]) < 300
    assert input_layout(train.preprocessing) == layout
    assert inputs(val).shape[1] == 303


def test_several_quantities_are_each_standardised_and_gaps_leave_rows_out():
    frame = pd.DataFrame({"x": [1.5, 2.5, 9.5], "a": [10, 30, 5], "b": [4.0, 2.0, np.nan]})
    table = read_table(frame, ["a", "b"])
    assert table.preprocessing["task"] == "regression"
    assert table.targets.tolist() == [[-1, 1], [1, -1]]


def test_several_columns_of_yes_or_no_are_labels():
    frame = pd.DataFrame({"x": [1.5, 2.5, 9.5], "dog": ["yes", "No", "yes"], "cat": [1, 1, 0]})
    table = read_table(frame, ["dog", "cat"])
    assert (table.preprocessing["task"], table.classes) == ("multilabel", ["dog", "cat"])
    assert table.targets.tolist() == [[1, 1], [0, 1], [1, 0]]
    assert (
        read_table_like(frame.assign(dog=[True, False, True]), table.preprocessing).fingerprint() == table.fingerprint()
    )
    with pytest.raises(InputError, match="row 1, column 'cat': '2' does not say whether the label applies"):
        read_table_like(frame.assign(cat=[1, 2, 0]), table.preprocessing)


@pytest.mark.parametrize(
    ("targets", "task", "message"),
    [
        (["a", "kind"], None, "'kind' holds categories"),
        (["a", "x"], "classification", "the task is classification"),
        (["a", "A"], None, "named as a target twice"),
        (["a", "x", "kind"], "multilabel", "no column to learn from"),
    ],
)
def test_targets_that_do_not_go_together_are_refused(targets, task, message):
    with pytest.raises(InputError, match=message):
        read_table(pd.DataFrame({"x": [1.5, 2.5], "a": [3, 7], "kind": ["p", "q"]}), targets, task=task)


@pytest.mark.parametrize(
    ("column", "change"),
    [(0, {"knots": [2.0, 1.0]}), (0, {"spread": np.nan}), (1, {"width": 1}), (1, {"width": 10**9})],
)
def test_damaged_preprocessing_is_noticed(column, change):
    stored = read_table(with_target(x=[1.5, 2.5], kind=["p", "q"]), features="rich").preprocessing
    check_preprocessing(stored)
    stored["columns"][column] |= change
    with pytest.raises(ValueError, match="out of range"):
        check_preprocessing(stored)
