import io
import logging
import subprocess
import sys

import pytest

from trainkit.support import notices


def stderr_after(setup):
    """In a process of its own, as pytest has set up this one's logging."""
    program = f"""import logging, logging.config
from trainkit.support import notices
{setup}
notices.notify("100% of %s"), notices.warn("odd"), notices.print_progress("epoch 1")"""
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stderr


PLAIN = "100% of %s\nWarning: odd\nepoch 1\n"


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("", PLAIN),
        ("logging.basicConfig()", "INFO:trainkit:100% of %s\nWARNING:trainkit:odd\nepoch 1\n"),
        ("logging.basicConfig(); logging.root.handlers[0].setLevel('ERROR')", PLAIN),
        ("logging.getLogger('trainkit').setLevel(logging.WARNING)", "Warning: odd\nepoch 1\n"),
        ("logging.config.dictConfig({'version': 1})", "epoch 1\n"),
        ("notices.silence(True); logging.config.dictConfig({'version': 1, 'disable_existing_loggers': False})", ""),
        ("notices.silence(True); notices.silence(False)", PLAIN),
    ],
)
def test_each_notice_appears_once_unless_it_is_turned_off(setup, expected):
    assert stderr_after(setup) == expected


def test_a_log_file_gets_notices_and_so_does_the_terminal(capsys, monkeypatch):
    file = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(file)])
    notices.notify("a\x1b[2J")
    assert file.getvalue() == capsys.readouterr().err == "a\\x1b[2J\n"


def test_records_have_their_level_and_their_caller(caplog):
    notices.notify("a")
    notices.warn("b")
    assert caplog.record_tuples == [("trainkit", logging.INFO, "a"), ("trainkit", logging.WARNING, "b")]
    assert {record.filename for record in caplog.records} == {"test_notices.py"}
