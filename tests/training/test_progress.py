import contextlib
import os
import re

import pytest

from tests.training.support import fit, make_trainer
from trainkit.training import progress

PACE = r"loss \d\.\d+  accuracy \d\.\d+  [\d,]+ samples/s  \d\d:\d\d left"


@pytest.fixture(autouse=True)
def show_every_step(monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_BARS", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)


def test_plain_lines_off_a_terminal(capsys):
    fit(make_trainer(verbose=True), epochs=2)
    out, err = capsys.readouterr()
    assert not out and "\r" not in err and "\x1b" not in err
    assert re.search(rf"^epoch 1/2  step 2/5  {PACE}$", err, re.MULTILINE)
    assert re.search(r"^epoch 2/2  loss .* val_accuracy .* samples/s\nDone. Best: val_loss", err, re.MULTILINE)
    fit(make_trainer(verbose=False))
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("size", "count"), [((24, 120), "1/2  "), ((24, 80), ""), ((0, 0), "")])
def test_a_bar_on_a_terminal(size, count):
    termios = pytest.importorskip("termios", reason="Windows has no pseudo-terminals of this kind")
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, size)
    with open(terminal, "w") as stream, contextlib.redirect_stderr(stream):
        fit(make_trainer(verbose=True), epochs=2, batch_size=35)
    shown = b""
    with contextlib.suppress(OSError):  # how Linux says that all has been read
        while piece := os.read(screen, 1 << 16):
            shown += piece
    os.close(screen)
    assert re.search(rf"\repoch 1/2 +50%\|[^\r]*\| {count}{PACE}", shown.decode())
    assert shown.count(b"\n") == 3
