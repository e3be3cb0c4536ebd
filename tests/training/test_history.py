"""The history that `fit` returns, and what a notebook shows of a run."""

import json
import pickle
import sys

import matplotlib.pyplot as plt
import pytest
import yaml
from bs4 import BeautifulSoup
from IPython.utils.capture import capture_output

import trainkit as tk
from trainkit import nn

MARKUP = "<b>$a$ & $\\b$</b>"


class OwnScore:
    def on_epoch_end(self, trainer, logs):
        if trainer.epoch > 1:
            logs[MARKUP] = 0.5


def fitted(epochs=3, **options):
    model, x = nn.Linear(2, 2), tk.randn(16, 2)
    optimizer = tk.optim.SGD(model.parameters(), lr=0.1)
    trainer = tk.Trainer(model, nn.MSELoss(), optimizer, callbacks=[OwnScore()], **options)
    return trainer, trainer.fit((x, x), val=(x, x), epochs=epochs, batch_size=8)


@pytest.fixture
def notebook(cell):
    """The shell passes for a Jupyter kernel's."""
    cell.shell.kernel = object()
    return cell


def test_it_is_still_the_plain_dict(tmp_path):
    trainer, history = fitted()
    plain = dict(history)
    assert history == trainer.history == plain and repr(history) == repr(plain) and plain["epoch"] == [1, 2, 3]
    assert json.loads(json.dumps(history)) == pickle.loads(pickle.dumps(history)) == plain
    assert yaml.safe_load(yaml.safe_dump(history)) == yaml.safe_load(yaml.dump(history)) == plain
    trainer.model.history = history
    tk.save(trainer.model, tmp_path / "model.safetensors")
    assert tk.load(tmp_path / "model.safetensors").history == plain


def test_to_pandas(monkeypatch):
    _, history = fitted()
    frame = history.to_pandas()
    assert list(frame) == list(history) and frame["val_loss"].tolist() == history["val_loss"]
    assert frame[MARKUP].isna().tolist() == [True, False, False]
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(tk.InputError, match=r"to_pandas\(\) needs pandas.*pip install pandas"):
        history.to_pandas()


def test_plot_in_a_script(tmp_path, caplog):
    _, history = fitted()
    figure = history.plot(tmp_path / "curves.png")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG") and not caplog.text
    assert [list(line.get_ydata()) for line in figure.axes[0].lines[:2]] == [history["loss"], history["val_loss"]]
    plt.switch_backend("agg")
    assert history.plot() is plt.gcf() and "no window" in caplog.text
    plt.close()
    with pytest.raises(tk.InputError, match="must be a file whose name ends in"):
        history.plot(tmp_path / "curves.txt")
    with pytest.raises(tk.InputError, match="no epoch has finished"):
        tk.Trainer(nn.Linear(2, 2)).history.plot()


@pytest.mark.parametrize("text", ["history.plot()", "history.plot(); 1", "figure = history.plot('curves.svg')"])
def test_a_notebook_shows_a_plot_once(notebook, text):
    notebook.shell.user_ns["history"] = fitted(verbose=False)[1]
    with capture_output() as shown:
        notebook(text)
    assert sum("image/png" in output.data for output in shown.outputs) == 1


def test_the_table_has_names_as_text_and_the_ends_of_a_long_run():
    _, history = fitted(epochs=40, verbose=False)
    page = BeautifulSoup(history._repr_html_(), "html.parser")
    assert [name.text for name in page("th")] == list(history) and not page("b")
    assert [row.td.text for row in page.tbody("tr")] == [*map(str, range(1, 11)), "…", *map(str, range(31, 41))]
    assert page.tbody.tr("td")[2].text == f"{history['loss'][0]:.4f}"


def test_a_notebook_gets_one_bar_that_is_updated_in_place(notebook):
    with capture_output() as shown:
        fitted(epochs=30)
    assert [output.update for output in shown.outputs] == [False] + [True] * (len(shown.outputs) - 1)
    assert len({output.transient["display_id"] for output in shown.outputs}) == 1
    page = BeautifulSoup(shown.outputs[-1].data["text/html"], "html.parser")
    assert float(page.progress["value"]) == 1 and page.text.count("val_loss") == 10
    assert not shown.stderr and len(shown.stdout.splitlines()) == 1
    with capture_output() as shown:
        fitted(verbose=False)
    assert not shown.outputs and not shown.stdout
