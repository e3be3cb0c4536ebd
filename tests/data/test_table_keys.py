"""What a table's names, labels and row numbers mean, and the keys that say so where a guess can be wrong."""

from pathlib import Path

import numpy as np
import pytest

from trainkit.data.kinds.tables.reading import read_table, read_table_like
from trainkit.errors import InputError


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(header, row, rows=24, name="t.csv"):
    Path(name).write_text("".join(f"{line}\n" for line in [header, *map(row, range(rows))] if line is not None))
    return name


def new_file(text):
    Path("new.csv").write_text(text)
    return "new.csv"


def inputs_of(found):
    return [fitted["name"] for fitted in found.preprocessing["columns"]]


def rows_of(found):
    return found.fetch(np.arange(len(found)), (0,))[0].tolist()


def predicted_rows(train, text):
    return rows_of(read_table_like(new_file(text), train.preprocessing, with_targets=False))


def mushroom(i):
    return f"{('red', 'green')[i % 2]},{('round', 'flat', 'long')[i % 3]},{('eat', 'avoid')[i % 4 // 2]}"


@pytest.mark.parametrize("name", ["rownames", "Unnamed: 0.1", "level_0", "row.names", "...1", "__index_level_0__"])
@pytest.mark.parametrize("number", [lambda i: 3 * i + 5, lambda i: i % 6], ids=["filtered", "joined"])
def test_a_saved_index_is_no_input_and_no_target(name, number):
    assert inputs_of(read_table(table(f"{name},x,y", lambda i: f"{number(i)},{i % 7}.5,{i}.5"))) == ["x"]
    last = read_table(table(f"x,y,{name}", lambda i: f"{i % 7}.5,{i}.5,{number(i)}"))
    assert (inputs_of(last), last.preprocessing["target"]["name"]) == (["x"], "y")


@pytest.mark.parametrize("name", ["studyid", "Obs", "patient_no", "Serial No.", "acid", "paid", "number"])
def test_a_name_shows_an_identifier_but_its_last_letters_do_not(name):
    found = inputs_of(read_table(table(f"{name},x,y", lambda i: f"{7 * i + 100},{i % 7}.5,{i}.5")))
    assert found == ([name, "x"] if name in ("acid", "paid", "number") else ["x"])


def test_a_count_of_rows_is_seen_past_a_missing_target_and_can_be_kept():
    path = table("day,x,y", lambda i: f"{i + 1},{i % 7}.5,{'' if i == 9 else i / 2}")
    assert inputs_of(read_table(path)) == ["x"]
    assert inputs_of(read_table(path, numeric=["day"])) == ["day", "x"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('"x","y"', '"{number}",{x},{y}'),
        ('"x" "y"', '"car {number}" {x} {y}'),
        ("x\ty", "gene{number}\t{x}\t{y}"),
        ("x,y", "{number},{x},{y}"),
    ],
)
def test_row_names_as_r_writes_them(header, row):
    clean = read_table(table("x,y", lambda i: f"{i % 7}.5,{i}.5", name="clean.csv"))
    path = table(header, lambda i: row.format(number=i + 1, x=f"{i % 7}.5", y=f"{i}.5"))
    for found in read_table(path), read_table(path, target="y"), read_table_like(path, clean.preprocessing):
        assert found.fingerprint() == clean.fingerprint()


def test_a_title_or_a_stray_comma_is_not_taken_for_row_names():
    titled = table('"Sales","March"\n"shop","x","y"', lambda i: f'"s{i}",{i % 7}.5,{i}.5')
    assert inputs_of(read_table(titled)) == ["x"]
    with pytest.raises(InputError, match="the header has 2 fields and this row 3"):
        read_table(table("item,price", lambda i: f"thing {i},{i},5"), target="price")


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        (["1", "0", "1.000000", "0.000000"], {}, ["0", "1"]),
        (["+1", "-1", "1", "-1.0e+00"], {}, ["-1", "1"]),
        (["10", "2", "1e1", "02"], {}, ["2", "10"]),
        (["1", "2.000", "2", "1.0"], {"categorical": ["y"]}, ["1", "2"]),
        (["0.5", "0.50", "1.5", "1.50"], {"task": "classification"}, ["0.5", "1.5"]),
        (["True", "False", "1", "0", "True"], {}, ["0", "1"]),
        (["1.1", "1.10", "01", "1"], {"categorical": ["y"]}, ["01", "1", "1.1", "1.10"]),
        (["EU", "NA", "", "?"], {"categorical": ["y"]}, ["EU", "NA"]),
        (["EU", "NA", "AS"], {}, ["AS", "EU"]),
        (["1", "NA", "2"], {"categorical": ["y"]}, ["1", "2"]),
        (["-1", "None", "1"], {}, ["-1", "1"]),
    ],
)
def test_the_classes_that_labels_make(labels, options, classes):
    train = read_table(table("x,y", lambda i: f"{i % 7}.5,{labels[i % len(labels)]}"), **options)
    assert train.classes == classes
    assert read_table_like("t.csv", train.preprocessing).fingerprint() == train.fingerprint()


def test_na_in_a_listed_input_is_told_from_an_empty_cell():
    train = read_table(table("land,y", lambda i: f"{('DE', 'NA', '')[i % 3]},{i}.5"), categorical=["land"])
    assert predicted_rows(train, 'land\n""\nDE\nNA\n') == np.eye(3).tolist()


@pytest.mark.parametrize("trained", [("True", "False"), ("1", "0"), ("yes", "no")])
@pytest.mark.parametrize("given", [("TRUE", "FALSE"), ("1", "0"), ("1.0", "0.0"), ("Yes", "No")])
def test_truth_values_match_in_any_spelling(trained, given):
    train = read_table(table("member,y", lambda i: f"{trained[i % 2]},{trained[i % 3 % 2]}"))
    other = table("member,y", lambda i: f"{given[i % 2]},{given[i % 3 % 2]}", name="other.csv")
    assert read_table_like(other, train.preprocessing).fingerprint() == train.fingerprint()


def test_codes_and_quantities_are_not_taken_for_truth_values():
    train = read_table(table("member,age,y", lambda i: f"{bool(i % 2)},{i % 5},{i}.5"))
    assert [row[:2] for row in predicted_rows(train, "member,age\n1,3\n2,3\n")] == [[0, 0], [0, 0]]
    with pytest.raises(InputError, match="'True' is not a number.* Correct or empty it$"):
        predicted_rows(train, "member,age\n1,True\n")


@pytest.mark.parametrize(
    ("header", "text", "lines"),
    [
        ("a,b,y", "a,b\n,\n1,2\n\n , \n", [2, 3, 5]),
        ("a,b,y", "a,b\n,\n", [2]),
        ("a,y", 'a\n1\n\n2\n""\n\n', [2, 3, 4, 5]),
    ],
)
def test_empty_rows_are_predicted(header, text, lines):
    train = read_table(table(header, lambda i: ",".join([f"{i}.5"] * len(header.split(",")))))
    assert read_table_like(new_file(text), train.preprocessing, with_targets=False).lines.tolist() == lines


def test_a_table_with_no_header_is_matched_by_place():
    train = read_table(table(None, lambda i: mushroom(i) + ","), header=False, target=1)
    assert (len(train), inputs_of(train), train.classes) == (24, ["2", "3"], ["green", "red"])
    for text in "red,round,eat\n", "round,eat\n", ",round,eat,\n":
        assert predicted_rows(train, text) == rows_of(train)[:1]
    with pytest.raises(InputError, match="has 4 columns.* needs 3, or 2 without the target"):
        predicted_rows(train, "7,red,round,eat\n")


@pytest.mark.parametrize(
    "row",
    [mushroom, lambda i: f"review number {i},{('good', 'bad')[i % 2]}", lambda i: f"{i + 1},{i % 5 + 2},{i % 3 + 3}"],
    ids=["categories", "text", "series"],
)
def test_a_first_row_of_values_gets_a_warning_unless_the_header_is_stated(row, caplog):
    options = {"categorical": [row(0).split(",")[0]]}
    read_table(table(None, row), header=True, **options)
    assert not caplog.records
    read_table("t.csv", **options)
    assert "header: false" in caplog.text


def test_real_names_get_no_warning(caplog):
    read_table(table("red,shape,verdict", lambda i: "red,shape,verdict" if i == 9 else mushroom(i)))
    assert not caplog.records


def test_numbers_may_be_names_if_the_user_says_so():
    path = table("400,450,500", lambda i: f"{i % 3}.5,{i % 7}.5,{i}.5")
    with pytest.raises(InputError, match="looks like values.*header=False"):
        read_table(path)
    assert inputs_of(read_table(path, header=True)) == ["400", "450"]
    with pytest.raises(InputError, match="header is True, False"):
        read_table(path, header=0)


def test_words_in_a_numeric_column_count_as_missing_here_and_later(caplog):
    gaps = read_table(table("zip,y", lambda i: f"{'' if i == 3 else i % 9},{i}.5", name="gaps.csv"))
    train = read_table(table("zip,y", lambda i: f"{'n/k' if i == 3 else f'00{i % 9}'},{i}.5"), numeric=["zip"])
    assert rows_of(train) == rows_of(gaps) and "row 5, column 'zip': 'n/k' is no number" in caplog.text
    assert predicted_rows(train, "zip\nlost\n") == [[0, 1]]


def test_a_numeric_target_is_a_quantity_and_a_column_of_words_is_not_numeric():
    path = table("kind,stars", lambda i: f"{'ab'[i % 2]},{i % 5}")
    assert read_table(path, numeric=["stars"]).preprocessing["task"] == "regression"
    with pytest.raises(InputError, match="'a' is no number, nor is any other"):
        read_table(path, numeric=["kind"])
    with pytest.raises(InputError, match="in both"):
        read_table(path, numeric=["stars"], categorical=["Stars"])


def test_a_column_of_splits_is_not_the_target_and_is_named(caplog):
    found = read_table(table("x,y,part", lambda i: f"{i % 7}.5,{i}.5,{'train' if i < 20 else 'test'}"))
    assert found.preprocessing["target"]["name"] == "y" and "'part' seems to assign rows" in caplog.text
