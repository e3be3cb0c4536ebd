"""A table's column of text: how it is found, read and split into tokens."""

import csv
import logging

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import trainkit as tk
from trainkit.data.kinds.tables.cells import read_cells
from trainkit.data.kinds.tables.reading import read_table_like
from trainkit.errors import InputError

REVIEWS = [f"film number {row} was {'very good' if row % 2 else 'quite bad'} to watch" for row in range(40)]
MOODS = ["down", "up"] * 20


def table_of(texts, **settings):
    frame = pd.DataFrame({"review": texts, "label": np.arange(len(texts)) % 2})
    return tk.data.read_table(frame, text="review", **settings)


def pieces(table, row):
    return [table.preprocessing["text"]["vocabulary"][token - 1] for token in table[row][0] if token]


def test_the_vocabulary_comes_from_the_training_rows_alone():
    train, val = table_of(["good film", "bad film", "good secret", "bad plot"]).parts(np.arange(2), np.arange(2, 4))
    assert train.preprocessing["text"]["vocabulary"] == ["film", "bad", "good"]
    assert pieces(val, 0) == ["good"]


def test_a_batch_is_as_long_as_its_longest_text():
    table = table_of(["a", "b c d", "", "e f"])
    assert [table.fetch(np.array(rows), (0,))[0].shape for rows in ([0, 1], [0, 3], [2])] == [(2, 3), (2, 2), (1, 1)]
    assert (table.fetch(np.array([0, 2, 3]), (0,))[0] > 0).tolist() == [[True, False], [False, False], [True, True]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don\u2019t STOP!", ["don", "'", "t", "stop", "!"]),
        ("很好看", ["很", "好", "看"]),
        ("हिंदी में।", ["हिंदी", "में", "।"]),
        ("Cafe\u0301 ДОМ👍", ["café", "дом", "👍"]),
        ("N/A", ["n", "/", "a"]),
    ],
    ids=["English", "Chinese", "Hindi", "mixed", "NA"],
)
def test_words_of_any_script(text, words):
    assert pieces(table_of([text, "other"]), 0) == words


def test_starts_and_pairs_count_if_they_recur():
    table = table_of(["not boring", "not borings", "not boring"])
    assert pieces(table, 0) == ["not", "not boring", "boring", "borin-"]
    assert pieces(table, 1) == ["not", "borings", "borin-"]


def test_cut_and_unknown_texts_are_counted(caplog):
    caplog.set_level(logging.INFO, "trainkit")
    table = table_of(["a b c d e", "f g h i"], max_length=4)
    assert pieces(table, 0) == list("abcd")
    assert "1 of 2 texts are cut to their first 4 words" in caplog.text
    assert pieces(read_table_like(pd.DataFrame({"review": ["z", ""], "label": 0}), table.preprocessing), 0) == []
    assert "1 of 2 texts have no known word" in caplog.text


def test_a_whole_document_fits_in_a_cell(tmp_path):
    limit = csv.field_size_limit()
    (tmp_path / "books.csv").write_text(f"book,label\n{'word ' * 30_000},0\nshort,1\n")
    assert pieces(tk.data.read_table(tmp_path / "books.csv", text="book", max_length=7), 0).count("word") == 7
    assert csv.field_size_limit() == limit


def test_stray_quotes_in_a_tsv_file_stay_text(tmp_path):
    texts = ['"never closed', "between, them", 'a 12" disc"', '"Great" film', '"']
    (tmp_path / "raw.tsv").write_text("review\tlabel\n" + "".join(f"{x}\t{n % 2}\n" for n, x in enumerate(texts)))
    assert tk.data.read_table(tmp_path / "raw.tsv", text="review").texts.tolist() == texts


@given(st.lists(st.text('a ,;"\t\n', max_size=6).map(lambda text: f"{text}x".strip()), min_size=1, max_size=4))
def test_a_tsv_file_that_is_quoted_by_the_rules_keeps_its_cells(tmp_path, texts):
    with open(tmp_path / "quoted.tsv", "w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([("review", "label"), *((text, 1) for text in texts)])
    assert read_cells(tmp_path / "quoted.tsv", ["review", "label"])["review"].tolist() == texts


def test_a_file_of_texts_alone_has_no_separator(tmp_path, caplog):
    (tmp_path / "new.tsv").write_text('review\none, two; three\n"Great" film\n\n"two\nlines"\n"open\nAverage\n')
    table = read_table_like(tmp_path / "new.tsv", table_of(REVIEWS).preprocessing, with_targets=False)
    assert table.texts.tolist() == ["one, two; three", '"Great" film', "", "two\nlines", '"open', "Average"]
    assert "rows 5 to 6 are between quotes" in caplog.text


def test_texts_with_no_header_keep_their_commas(tmp_path):
    (tmp_path / "train.tsv").write_text("fine film\t1\ndull film\t0\n")
    (tmp_path / "new.tsv").write_text("fine, warm\ndull, flat\n")
    trained = tk.data.read_table(tmp_path / "train.tsv", text="1", header=False).preprocessing
    assert read_table_like(tmp_path / "new.tsv", trained, False).texts.tolist() == ["fine, warm", "dull, flat"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text": "reveiw"}, "no column 'reveiw', which is to be the text.*'review'"),
        ({"text": "review", "target": "review"}, "neither the target nor dropped"),
        ({"text": "review", "drop": "review"}, "neither the target nor dropped"),
        ({"text": "review", "numeric": "year"}, "only a target is"),
        ({"text": "review", "features": "rich"}, "no use with a column of text"),
        ({"text": "review", "max_length": 0}, "max_length must be"),
        ({"text": "review", "tokenizer": "nowhere"}, "no tokenizer.json at nowhere"),
        ({"text": "review", "tokenizer": __file__}, "cannot be read"),
        ({"text": ["review", "notes"]}, "name of one column"),
        ({"text": "notes"}, "no text in its column 'notes'"),
        ({"max_length": 50}, "is for a column of free text"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        tk.data.read_table(pd.DataFrame({"review": REVIEWS, "year": 2000, "notes": "", "label": MOODS}), **settings)


@pytest.mark.parametrize(
    "columns",
    [
        {"review": REVIEWS, "mood": MOODS},
        {"id": range(40), "mood": MOODS, "review": REVIEWS},
        {"review": [f"这部电影很好看{chr(0x4E00 + row)}" for row in range(40)], "mood": MOODS},
    ],
    ids=["first", "last", "Chinese"],
)
def test_init_finds_the_text(trainkit, tmp_path, columns):
    pd.DataFrame(columns).to_csv("films.csv", index=False)
    trainkit("init", "films.csv")
    recipe = yaml.safe_load((tmp_path / "recipe.yaml").read_text("utf-8"))
    assert (recipe["data"]["text"], recipe["data"]["target"], recipe["model"]["type"]) == ("review", "mood", "WordBag")


def test_init_names_the_option_if_there_is_a_choice(trainkit):
    pd.DataFrame({"title": REVIEWS, "review": REVIEWS, "mood": MOODS}).to_csv("two.csv", index=False)
    assert "free text in 'title', 'review'" in trainkit("init", "two.csv", code=2).err
    pd.DataFrame({"price": np.arange(40) / 7, "mood": MOODS, "review": REVIEWS}).to_csv("mixed.csv", index=False)
    assert "--text" in trainkit("init", "mixed.csv", "--pretrained", code=2).err
    said = trainkit("init", "mixed.csv").err
    assert "'review' holds free text" in said
    assert "40 rows, to predict 'mood'" in said
    assert "'price' is left out" in trainkit("init", "mixed.csv", "--text", "review", "-o", "text.yaml").err
