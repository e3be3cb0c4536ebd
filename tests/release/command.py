"""Running the `trainkit` command in this process, with or without pytest."""

import contextlib
import io

from trainkit.cli import main


def output_of(*arguments):
    """Run a command that must succeed, and return what it printed."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main(list(map(str, arguments)))
    assert code == 0, f"trainkit {arguments} ended with code {code}: {err.getvalue()}"
    return out.getvalue()
