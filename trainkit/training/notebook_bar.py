"""The progress bar of a notebook. It is plain HTML, so it needs no widgets and still shows in a saved notebook."""

import html
from collections import deque
from typing import Any

from trainkit.errors import printable
from trainkit.support.notebooks import display
from trainkit.support.text import NOT_MATH

_EPOCHS_SHOWN = 10


class NotebookBar:
    """One output under the cell, which is redrawn in place: a bar for the whole run, and the latest epochs' scores."""

    def __init__(self) -> None:
        self._epoch_lines: deque[str] = deque(maxlen=_EPOCHS_SHOWN)
        self._output: Any = None

    def add_epoch(self, line: str) -> None:
        """Keep a finished epoch's line for the next `draw`."""
        self._epoch_lines.append(printable(line))

    def draw(self, share: float, status: str) -> None:
        """Show that this share of the run is done, with `status` beside the bar."""
        status, lines = printable(f"{int(100 * share)}%  {status}".rstrip()), "\n".join(self._epoch_lines)
        forms = {
            "text/plain": f"{status}\n{lines}".rstrip(),
            "text/html": f'<pre class="{NOT_MATH}" style="white-space: pre-wrap; font-family: monospace">'
            f'<progress value="{share:.4f}" style="width: 20em; vertical-align: middle"></progress> '
            f"{html.escape(status)}\n{html.escape(lines)}</pre>",
        }
        if self._output is None:
            self._output = display(forms, display_id=True)
        else:
            self._output.update(forms, raw=True)
