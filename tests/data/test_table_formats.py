"""DataFrames, Parquet files and workbooks give what the CSV file of the same rows gives."""

import datetime
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import trainkit as tk
from trainkit import nn
from trainkit.cli import main
from trainkit.data import read_table
from trainkit.errors import InputError


def sales(rows=24):
    place = np.arange(rows)
    return pd.DataFrame(
        {
            "id": place + 1,
            "weight": np.where(place == 3, np.nan, 1.125 + place % 5 / 4),  # as text, 1.125 might be 1125
            "count": pd.array([None if row == 5 else row % 7 for row in place], "Int64"),
            "town": [None if row == 2 else ["Köln", "Bonn", "NA town"][row % 3] for row in place],
            "is new": place % 2 == 0,
            "sold": [
                pd.NaT if row == 4 else datetime.datetime(2023, 1 + row % 12, 1 + row, row) for row in range(rows)
            ],
            "price": place * 7 % 11 * 10.5,
        }
    )


def saved(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        (frame.to_csv if path.suffix == ".csv" else frame.to_excel)(str(path), index=False)
    return path


FORMS = {
    "pandas": lambda frame, folder: frame.set_axis(frame.index[::-1]),
    "float32 and category": lambda frame, folder: frame.astype({"weight": "float32", "town": "category"}),
    "time zone": lambda frame, folder: frame.assign(sold=frame["sold"].dt.tz_localize("Asia/Tokyo")),
    "polars": lambda frame, folder: pl.from_pandas(frame),
    "lazy polars": lambda frame, folder: pl.from_pandas(frame).lazy(),
    "parquet": lambda frame, folder: saved(frame, folder / "sales.parquet"),
    "xlsx": lambda frame, folder: saved(frame, folder / "sales.xlsx"),
    "ods": lambda frame, folder: saved(frame, folder / "sales.ods"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_rows_give_the_same_inputs(form, tmp_path):
    data, path = FORMS[form](sales(), tmp_path), saved(sales(), tmp_path / "sales.csv")
    for features in "plain", "rich":
        table, expected = (read_table(item, "price", features=features) for item in (data, path))
        assert table.fingerprint() == expected.fingerprint()
        assert table.preprocessing == expected.preprocessing


def test_a_float32_keeps_the_digits_that_it_shows():
    frame = pd.DataFrame({"x": np.float32([0.1, 0.1, 0.1]), "y": [1.5, 2.5, 4.5]})
    assert read_table(frame).preprocessing["columns"][0]["mean"] == 0.1


def test_typed_numbers_have_a_decimal_point_beside_text_with_commas():
    frame = pd.DataFrame({"typed": [1.125, 1.375], "text": ["1,5", "2,5"], "y": ["a", "b"]})
    for decimal in None, ",":
        assert [fitted["mean"] for fitted in read_table(frame, decimal=decimal).preprocessing["columns"]] == [1.25, 2]


def test_frames_go_wherever_a_table_goes_and_match_by_name(tmp_path):
    frame, path = sales(), saved(sales(), tmp_path / "sales.csv")
    trainer = tk.Trainer(nn.LazyLinear(1), "MSELoss", "adam", out=tmp_path / "run", verbose=False)
    history = trainer.fit(frame, pl.from_pandas(frame), epochs=1)
    shuffled = frame[frame.columns[::-1]]
    assert trainer.evaluate(shuffled) == trainer.evaluate(path) == {"loss": history["val_loss"][0]}
    expected = tk.predict(tmp_path / "run", path)
    assert tk.predict(tmp_path / "run", shuffled.drop(columns="price")).labels == expected.labels
    assert tk.predict(tmp_path / "run", pl.from_pandas(shuffled)[3]).labels == expected.labels[3:4]
    assert np.array_equal(trainer.predict(shuffled), expected.outputs)
    with pytest.raises(InputError, match="the DataFrame lacks the model's column 'weight', 'town'"):
        trainer.predict(frame.drop(columns=["weight", "town"]))


def test_a_model_of_arrays_takes_a_frame_by_place(capsys):
    x, y = pd.DataFrame({"a": [1.0, 2.0], "b": [0.0, 5.0]}), np.float32([[1], [2]])
    trainer = tk.Trainer(nn.Linear(2, 1), "MSELoss", "adam", verbose=False)
    trainer.fit(x, y)
    assert np.array_equal(trainer.predict(x), trainer.predict(x.to_numpy()))
    assert "in their order, and not by name" in capsys.readouterr().err
    with pytest.raises(InputError, match="was not trained on a table"):
        trainer.evaluate(x)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (sales().head(0), {}, "is empty: it has no rows"),
        (sales().rename(columns={"count": "town"}), {}, "a name of its own"),
        (sales().assign(weight=[1.5, 2.5, 3.5, np.inf] * 6), {}, "the DataFrame, row 3, column 'weight'"),
        (sales(), {"sheet": "one"}, "is for workbooks"),
        (sales(), {"encoding": "cp1251"}, "is for text files"),
        (sales(), {"header": False}, "is for text files and workbooks"),
        (sales()["price"], {}, "got Series"),
    ],
)
def test_bad_frames_are_refused(data, settings, message):
    with pytest.raises(InputError, match=message):
        read_table(data, **settings)


def test_sheets(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pd.ExcelWriter("book.xlsx") as writer:
        pd.DataFrame().to_excel(writer, sheet_name="Blank")
        sales().to_excel(writer, sheet_name="2024", index=False, startrow=3, startcol=2)
        writer.sheets["2024"]["C2"] = "Sales of the year"
        pd.DataFrame({"note": ["a"]}).to_excel(writer, sheet_name="Notes")
    for sheet, message in {None: "the sheets '2024', 'Notes'", "Blank": "'Blank' is empty", "Nots": "'Notes'?"}.items():
        assert main(["init", "book.xlsx", *(["--sheet", sheet] if sheet else [])]) == 2
        assert message in capsys.readouterr().err
    table = read_table("book.xlsx", sheet=2024)
    assert table.fingerprint() == read_table(sales()).fingerprint()
    assert table.lines[0] == 5
    trainer = tk.Trainer(nn.LazyLinear(1), "MSELoss", "adam", verbose=False)
    trainer.fit(table)
    assert np.array_equal(trainer.predict("book.xlsx"), trainer.predict(saved(sales(), tmp_path / "one.xlsx")))


@pytest.mark.parametrize("name", ["empty.xlsx", "damaged.xlsx", "damaged.ods", "damaged.parquet"])
def test_empty_and_damaged_files_are_named(name, tmp_path, capsys):
    if name.startswith("empty"):
        saved(pd.DataFrame(), tmp_path / name)
    else:
        (tmp_path / name).write_bytes(saved(sales(2), tmp_path / name).read_bytes()[:200])
    assert main(["init", str(tmp_path / name), "-o", str(tmp_path / "recipe.yaml")]) == 2
    assert name in capsys.readouterr().err


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match="pip install python-calamine"):
        read_table(tmp_path / "book.xlsx")


def test_all_unknown_columns_are_named_at_once():
    with pytest.raises(InputError, match=r"(?s)'prise'.*'price'.*'cost'.*'twon'.*`drop`.*'size'.*`numeric`"):
        read_table(sales(), ["prise", "cost"], drop=["twon"], numeric=["size"])
