import math
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import TINY_RECIPE
from trainkit.recipe.text import yaml_text
from trainkit.recipe.text.document import Document, RecipeError, in_yaml_words


def read(text, *overrides):
    document = Document(text, "r.yaml", Path(), overrides)
    document.raise_problems()
    return document.data


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *{"2e-3": 0.002, "1E3": 1000.0, ".5": 0.5, "-7": -7, "010": 10, "0x1F": 31, "-.inf": -math.inf}.items(),
        *{"true": True, "False": False, "TRUE": True, "null": None, "~": None, "": None}.items(),
        *((text, text) for text in ("no", "on", "1_000", "12:30", "2024-01-02", "fashion-mnist:train", "tRue")),
        *{"'5'": "5", '"null"': "null", "!!str 5": "5", "\t5\t# why": 5, "[1,\n\t2]\t\n\t\n": [1, 2]}.items(),
    ],
)
def test_values_follow_yaml_1_2(text, value):
    assert repr(read(f"key: {text}")["key"]) == repr(value)


def test_aliases_are_copies_and_merges_give_way():
    data = read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}\nd: *a", "d.x=4")
    assert (data["a"], data["c"], data["d"]) == ({"x": 1, "y": 1}, {"x": 3, "y": 1, "z": 2}, {"x": 4, "y": 1})


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: .*is empty"),
        ("- a", ":1: a recipe is a mapping"),
        ('a: "C:\\Users"', ":1: .*write / for a backslash"),
        ("a: 1\nb:2", ":2: .*a space after each"),
        ("a: b\n  c: 1", ":2: .*a line of its own"),
        ("a: [1,\nb: {c: 2}", ":2: .*commas and brackets, from line 1"),
        ("a: 'b\nc: 1", ":2: .*brackets and quotes, from line 1"),
        ("a:\n\tb: 1", ":2: .*spaces, not tabs"),
        ("```yaml\na: 1\n```", ":1: .*remove the ```"),
        ("a: 1\nb: {match: *.bias}", ":2: .*in quotes"),
        ("a: {b: 1 c: 2}", ":1: .*commas"),
        ("a:\n- Linear\n  out_features: 3", ":3: .*`- type: Name`"),
        ('a: "C:\\data"', ":1: .*write / for a backslash"),
        ('a: 1\nb: "\\UFFFFFFFF"', ":2: .*out of range"),
        ("a: 1\nb: \0", ":2: .*control character"),
        ("a: 1\n---\nb: 2", ":3: a second document"),
        ("a: 1\nb: 2\na: 3", ":3: a: is repeated: it is on line 1 too"),
        ("a: !!python/object/apply:os.getcwd []", ":1: the tag"),
        ("a: &a [*a]", r":1: \*a needs a finished &a"),
        ("[a]: 1", ":1: a key must be a plain name"),
        ("<<: 3", ":1: `<<` merges mappings only"),
        pytest.param("a: " + "[" * 100_000, ":1: .*nested 64 deep", id="deep"),
        pytest.param(BOMB, ":6: .*50,000 values", id="aliases"),
    ],
)
def test_unreadable_text_is_refused_at_its_line(text, message):
    with pytest.raises(RecipeError, match=f"^r.yaml{message}"):
        read(text)


def test_the_size_of_a_file_is_limited(tmp_path):
    path = tmp_path / "r.yaml"
    path.write_text("a: 1 #".ljust(256 << 10, "x"))
    assert Document.read(path).data == {"a": 1}
    path.write_text("a: 1 #".ljust((256 << 10) + 1, "x"))
    with pytest.raises(RecipeError, match="256 KiB"):
        Document.read(path)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["a.b=2e-3", "new.inner=[1, x]"], {"a": {"type": "SGD", "b": 0.002}, "new": {"inner": [1, "x"]}}),
        (["a.b=1", "a=Adam"], {"a": {"type": "Adam", "b": 1}}),
        (["list.0=5", "list[-1].k=x=y", "a=1", "a=null"], {"a": None, "list": [5, {"k": "x=y"}]}),
    ],
)
def test_overrides(overrides, expected):
    assert read("a: SGD\nlist: [1, {k: 2}]", *overrides) == {"list": [1, {"k": 2}]} | expected


@pytest.mark.parametrize("override", ["a", "=1", "a..b=1", "list.2=1", "list.x=1", "a=[1"])
def test_bad_overrides(override):
    with pytest.raises(RecipeError, match="override|command line"):
        read("list: [1, 2]", override)


TEXTS = st.text() | st.sampled_from(["2e-3", "no", "null", "1_000", "*.bias", "0o7", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
)


@given(VALUES)
def test_what_is_written_reads_back(value):
    assert repr(read(yaml_text.dump({"key": value}))["key"]) == repr(value)


def test_damaged_text_raises_only_recipe_errors():
    pieces = [*(bytes([code]) for code in b"\0\t\n\r\xff\xa0 :-,[]{}&*!|>'\"%@`?#\\"), b"&a ", b"*a", b"<<: ", b"---\n"]
    draw, refused = random.Random(0), 0
    for _ in range(600):
        content = bytearray(TINY_RECIPE.encode(draw.choice(["utf-8"] * 5 + ["utf-16"])))
        for _ in range(draw.randint(1, 3)):
            place = draw.randrange(len(content))
            content[place : place + draw.randint(0, 2)] = draw.choice(pieces)
        try:
            read(yaml_text.text_of(bytes(content), "recipe.yaml"))
        except RecipeError:
            refused += 1
    assert 100 < refused < 550


def test_messages_spell_constants_as_yaml_does_but_leave_the_users_text():
    message = "the layer's flag must be True or None, got 'so True it is'"
    assert in_yaml_words(message) == "the layer's flag must be true or null, got 'so True it is'"
