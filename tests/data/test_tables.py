import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainkit.data.kinds.tables.reading import read_table, read_table_like
from trainkit.data.splitting import split, split_rows
from trainkit.errors import InputError

CLEAN = "size,town,price\n1.5,Köln,1200.5\n,Bonn,80\n-3.25,Köln,15000\n4,Bonn,7\n"
SEMICOLONS = "size;town;price\n1,5;Köln;1.200,5\n;Bonn;80\n-3,25;Köln;15.000\n4;Bonn;7\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def everything(table):
    return [column.tolist() for column in table.fetch(np.arange(len(table)), (0,))]


def test_inputs_are_standardized_marked_and_one_hot(saved):
    x, y = everything(read_table(saved(CLEAN)))
    sizes, prices = np.array([1.5, -3.25, 4]), np.array([1200.5, 80, 15000, 7])
    a, b, c = (sizes - sizes.mean()) / sizes.std()
    np.testing.assert_allclose(x, [[a, 0, 0, 1], [0, 1, 1, 0], [b, 0, 0, 1], [c, 0, 1, 0]], rtol=1e-6)
    np.testing.assert_allclose(y, (prices - prices.mean()) / prices.std(), rtol=1e-6)


SPELLINGS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "stated separator": "sep=;\n" + SEMICOLONS,
    "spaces": CLEAN.replace(",", " , "),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"').replace("15000", '"15,000"'),
    "spaced thousands": SEMICOLONS.replace(".", "\u202f"),
    "wide digits": CLEAN.replace("-3.25", "\uff0d\uff13\uff0e\uff12\uff15"),
    "currency": CLEAN.replace("1200.5", "$1200.5").replace("-3.25", "(3.25)"),
    "title": "Sales, by town\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("4,Bonn", "size,town,price\n4,Bonn"),
    "case and accents": CLEAN.replace("Köln", "KO\u0308LN", 1),
    "full stop and wide letters": CLEAN.replace("Bonn", "\uff22onn.", 1),
    "identifier last": "".join(f"{line},{i or 'ID'}\n" for i, line in enumerate(CLEAN.split())),
    "unnamed index": "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.split())),
    **{f"gap {gap}": CLEAN.replace("\n,", f"\n{gap},") for gap in ("NA", "n/a", "NaN", "?", "-", "None", "#N/A")},
    **{f"no target {gap}": f"{CLEAN}900,Ulm,{gap}\n" for gap in ("", "NULL", "None", "\u200b")},
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_other_spellings_give_the_clean_result(saved, name):
    clean, other = read_table(saved(CLEAN)), saved(SPELLINGS[name], "other.csv")
    assert everything(read_table(other)) == everything(clean)
    assert everything(read_table_like(other, clean.preprocessing)) == everything(clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;y\n1.234;x\n5;z\n", "row 2, column 'a': '1.234' may be 1.234 or 1234"),
        ("a\ty\n1,234\tx\n5\tz\n", "row 2, column 'a': '1,234' may be 1234 or 1.234"),
        ("a;y\n1,5;x\n2,5;z\n3.5;z\n", "row 4, column 'a': '3.5' has the decimal mark"),
        (CLEAN.replace("-3.25", "3..2"), "row 4, column 'size': '3..2' is not a number"),
        (CLEAN.replace("-3.25", "1_0"), "row 4, column 'size': '1_0' is not a number"),
        (CLEAN.replace("price\n", "price\n-,,$\n"), "row 2, column 'price': '.' is not a number"),
        (CLEAN.replace("-3.25", "inf"), "row 4, column 'size': 'inf' is infinite"),
        (CLEAN.replace("80", "$80").replace(",7", ",7 €"), "row 5, .* another unit"),
        (CLEAN.replace("1.5", "150%"), "row 4, .* has no %"),
        (CLEAN.replace("15000", "15,000"), "row 4: the header has 3 fields and this row 4"),
        (CLEAN + "9,Ulm", "row 6: the header has 3 fields and this row 2"),
        (CLEAN.replace("Bonn", '"Bonn', 1), "row 3: .* quote"),
        (CLEAN + "Total,,16287.5\n", "row 6: 'Total' looks like a row of totals"),
        (CLEAN.partition("\n")[2], "row 1: .* looks like values"),
        (CLEAN.replace("town", "size"), "2 columns named 'size'"),
        (CLEAN.encode() + "1,Köln,2".encode("cp1252"), "row 6: .* mixed encodings"),
        ("a,y\n1,cat\n2,cat\n3,Cat\n", "row 4, column 'y': 'Cat' may be a spelling of 'cat'"),
        ("a,y\n" + "1,p\n2,q\n" * 6 + "3,None\n", "row 14, .* may be a missing value"),
        ("", "is empty"),
        ("a,y\n", "no rows"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place(saved, content, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read_table(saved(content))


def test_settings_settle_what_is_unclear(saved):
    path = saved("a;zip;y\n1.000;10;1\n3.000;20;2\n")
    found = read_table(path, categorical=["ZIP"], task="regression", decimal=",").preprocessing
    assert (found["columns"][0]["mean"], found["columns"][1]["categories"]) == (2000, ["10", "20"])
    assert found["target"]["mean"] == 1.5
    with pytest.raises(InputError, match="no column 'zap'.*Did you mean 'zip'"):
        read_table(path, drop=["zap"])


def test_what_is_inferred(saved):
    rows = [f"{i},u{i * 7},2024-01-{i % 3 + 1:02},{i * i},0{i % 2}100,{[2, 10.0][i % 2]},{i % 4}" for i in range(12)]
    table = read_table(saved("\n".join(["n,user,day,area,zip,label,rooms", *rows])))
    found = table.preprocessing
    assert (found["target"]["name"], found["task"], table.classes, len(table)) == (
        "label",
        "classification",
        ["2", "10"],
        12,
    )
    assert list(found["left_out"]) == ["n", "user", "day"]
    assert [column["name"] for column in found["columns"]] == ["area", "zip", "rooms"]
    assert "zip    2 categories: '00100', '01100'" in table.describe()


def test_levels_are_categories_and_dates_are_left_out(saved):
    rows = [f"{['1', '2', '3+'][i % 3]},{i % 2 + 1} Jan 2024,{i}.5" for i in range(12)]
    found = read_table(saved("\n".join(["beds,day,y", *rows]))).preprocessing
    assert found["columns"] == [{"name": "beds", "categories": ["1", "2", "3+"]}] and found["left_out"] == {
        "day": "dates"
    }


def test_validation_rows_do_not_reach_the_statistics(saved):
    rows = [f"{i * 1.5},{'ab'[i % 2]},{i * 2.5}" for i in range(20)]
    first = read_table(saved("\n".join(["x,c,y", *rows])))
    for row in split_rows(first, 0.25, 0)[1]:
        rows[row] = ",new,1e6" if row % 2 else "1e6,new,1e6"
    train, val = split(read_table(saved("\n".join(["x,c,y", *rows]))), 0.25, 0)
    assert json.dumps(train.preprocessing) == json.dumps(split(first, 0.25, 0)[0].preprocessing)
    assert val.preprocessing == train.preprocessing and val.targets.min() > 1000


def test_other_files_match_by_name(saved, capsys):
    train = read_table(saved("a,c,y\n1,p,cat\n3,q,dog\n2,q,emu\n"))
    x, y = everything(read_table_like(saved("Y,note,c,A\nemu,hi,z,2\n"), train.preprocessing))
    assert (x, y) == ([[0, 0, 0]], [2]) and "never learned: 'z'" in capsys.readouterr().err
    with pytest.raises(InputError, match="row 2, column 'y': 'fox' is a class that the training set lacks"):
        read_table_like(saved("a,c,y\n1,p,fox\n"), train.preprocessing)
    with pytest.raises(InputError, match="lacks the model's column 'c'"):
        read_table_like(saved("a,y\n1,cat\n"), train.preprocessing)


@given(st.lists(st.integers(-(10**9), 10**9), min_size=2, max_size=9), st.sampled_from(",;\t"), st.booleans())
def test_written_numbers_come_back(tmp_path_factory, cents, separator, is_german):
    texts = [f"{value / 100:,.2f}".translate(str.maketrans(",.", ".,") if is_german else {}) for value in cents]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(
        [("a", "y"), *((f"{i}.5", t) for i, t in enumerate(texts))]
    )
    (path := tmp_path_factory.mktemp("numbers") / "t.csv").write_text(text.getvalue())
    table = read_table(path, task="regression")
    target = table.preprocessing["target"]
    restored = table.targets.astype(float) * target["std"] + target["mean"]
    np.testing.assert_allclose(restored, np.array(cents) / 100, rtol=0, atol=1e-6 * target["std"])


@pytest.mark.parametrize(
    ("training", "new"),
    [
        ("a,b,y\n50000,1,.5\n90000,2,2\n", "a,b\n73.420,1\n"),
        ("a;b;y\n50.000;1;0,5\n90.000;2;2\n", "a;b\n73,420;1\n"),
        ("a,b,y\n50000.5,1,.5\n90000,2,2\n", "a\tb\n73.420\t1\n"),
        ("a;b;y\n50,5;1;0,5\n90;2;2\n", 'a,b\n"73,420",1\n'),
    ],
)
def test_a_lone_row_is_not_read_a_thousand_times_off(saved, training, new):
    with pytest.raises(InputError, match="row 2, column 'a': '73.420' may be .* add a 0"):
        read_table_like(saved(new, "new.csv"), read_table(saved(training)).preprocessing, with_targets=False)


@pytest.mark.parametrize("new", ["a,b\n1.234,1\n", "a\tb\n1.2340\t1\n", "a;b\n1,234;1,0\n"])
def test_three_decimals_are_read_where_training_or_the_file_shows_the_mark(saved, new):
    fitted = read_table(saved("a,b,y\n499.5,1,.5\n500.5,2,2\n")).preprocessing
    x = everything(read_table_like(saved(new, "new.csv"), fitted, with_targets=False))[0]
    assert x[0][0] == pytest.approx((1.234 - 500) / 0.5)


def test_categories_survive_a_trip_through_a_spreadsheet(saved):
    text = "grade,zip,baths,y\naverage,01067,1.5,007\ngood,50667,1,012\npoor,04109,2.5,007\n"
    train = read_table(saved(text), categorical=["baths"])
    new = saved("grade;zip;baths;y\npoor;4109;2,50;7\ngood;50667;1;12\naverage;1067;1,5;7\n", "new.csv")
    assert everything(read_table_like(new, train.preprocessing)) == [column[::-1] for column in everything(train)]
