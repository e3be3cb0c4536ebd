import bs4.dammit
import numpy as np
import pytest

from trainkit.data.kinds.tables.reading import read_table, read_table_like
from trainkit.errors import InputError
from trainkit.recipe.text.document import Document
from trainkit.support.decoding import decode

RUSSIAN = "площадь,город\n1.5,Москва\n2.5,Тверь\n4.5,Москва\n"
GERMAN = "size,town\n1.5,Köln\n2.5,Bonn\n4.5,Köln\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_mark_wins_over_the_named_encoding_with_no_notice(saved, caplog, encoding):
    table = read_table(saved(f"\ufeff{RUSSIAN}".encode(encoding)), encoding="windows-1251")
    assert table.classes == ["Москва", "Тверь"] and not caplog.records


def test_a_table_that_is_not_unicode_says_how_it_was_read(saved, caplog):
    table = read_table(saved(RUSSIAN.encode("cp1251")))
    assert "encoding" not in table.preprocessing
    assert "read as windows-1252, which gives 'ïëîùàäü'" in caplog.text and "encoding=" in caplog.text


@pytest.mark.parametrize("encoding", ["windows-1251", "KOI8-R", "shift_jis", "gb18030", "utf-16-le", "utf-32-be"])
@pytest.mark.parametrize("later", [None, "utf-8", "utf-16"])
def test_the_named_encoding_is_kept_for_later_files_that_need_it(saved, encoding, later):
    table = read_table(saved(RUSSIAN.encode(encoding)), encoding=encoding)
    assert (table.classes, table.preprocessing["encoding"]) == (["Москва", "Тверь"], encoding)
    again = read_table_like(saved(RUSSIAN.encode(later or encoding), "new.csv"), table.preprocessing)
    assert again.targets.tolist() == [0, 1, 0]


def test_the_warning_shows_utf8_further_down_as_it_was_read(saved, caplog):
    read_table(saved(GERMAN.encode("cp1252") + "1,Köln\n".encode()))
    assert "which gives 'Köln', 'KÃ¶ln'" in caplog.text and caplog.records[0].levelname == "WARNING"


def test_windows_1252_that_looks_like_utf8_in_one_place_opens(saved):
    assert "NESCAFÉ®" in read_table(saved(f"{GERMAN}7.5,NESCAFÉ®\n".encode("cp1252"))).classes


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (GERMAN.encode() + "1,Köln\n".encode("cp1252"), None, "row 5: .* mixed encodings"),
        (RUSSIAN.encode()[:-2], None, "row 4: the text is damaged"),
        (RUSSIAN.encode("utf-16")[:-1], None, "row 4: the text is damaged"),
        (b"\xef\xbb\xbf" + GERMAN.encode("cp1252"), None, "row 2: the text is damaged"),
        ("a,b\r1,x\r2,ť\r".encode("cp1250"), None, "row 3: .*encoding="),
        (GERMAN.encode("utf-16-le"), None, "row 1: zero bytes.*encoding="),
        (GERMAN.encode("cp1252"), "utf-8", "row 2: .* does not fit the encoding utf-8"),
        (GERMAN.encode("cp1252"), "ascii", "row 2: .* does not fit the encoding ascii"),
        (GERMAN.encode(), "windows-9999", "no encoding named 'windows-9999'"),
        (GERMAN.encode(), "zlib", "no encoding named 'zlib'"),
    ],
)
def test_what_would_be_misread_is_refused(saved, content, encoding, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content), encoding=encoding)


def test_no_guesser_or_declaration_is_asked_and_the_library_logs_nothing(monkeypatch, caplog):
    class Guesser:
        def detect(data):
            pytest.fail("the guesser was asked")

    monkeypatch.setattr(bs4.dammit, "chardet_module", Guesser)
    assert decode(b"a\n\x81\xe4").damaged_line == 2
    assert decode(b"<?xml encoding='cp1251'?>\n\x81\xe4").damaged_line == 2
    assert decode(b"<?xml encoding='cp1251'?>\xe4").text[-1] == "ä"
    assert decode(b"").text == decode(b"\xef\xbb\xbf").text == ""
    assert not caplog.records


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("word", ["size", "Größe"])
def test_recipes_need_no_mark(saved, caplog, encoding, word):
    assert Document.read(saved(f"a: {word}\n".encode(encoding))).data == {"a": word}
    assert ("read as windows-1252" in caplog.text) == (encoding == "cp1252" and word == "Größe")


def test_a_recipe_with_a_comment_in_another_encoding_opens_with_a_warning(saved, caplog):
    assert Document.read(saved("a: 1\n# 学習率、上\nb: 2\n".encode("shift_jis"))).data == {"a": 1, "b": 2}
    assert ":2: the text is damaged" in caplog.text


def test_the_encoding_goes_from_init_to_predict(trainkit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{size:.2f},{'Москва' if size > 0 else 'Тверь'}" for size in np.linspace(-2, 2, 40)]
    (tmp_path / "t.csv").write_bytes("\n".join(["площадь,город", *rows]).encode("cp1251"))
    trainkit("init", "t.csv", "--encoding", "windows-1251")
    trainkit("fit", "recipe.yaml", "fit.epochs=10", "--out", "run")
    trainkit("predict", "run", "t.csv", "--out", "found.csv")
    lines = (tmp_path / "found.csv").read_text("utf-8").splitlines()
    assert "Тверь" in lines[1] and "Москва" in lines[-1]
