"""This module turns a `Page` into one HTML file."""

from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from trainkit._version import __version__
from trainkit.errors import InputError
from trainkit.reporting.blocks import Page
from trainkit.support import files
from trainkit.support.extras import import_extra
from trainkit.support.text import legible, shortened

_SUFFIXES = ".html", ".htm"


def check_destination(path: Path) -> None:
    """Raise if a report could not be written to `path`. Call it before any slow work."""
    import_extra("matplotlib", "trainkit report")
    if path.suffix.lower() not in _SUFFIXES or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in .html")


def write_page(path: Path, page: Page) -> None:
    """Write the page, in the place of any earlier file."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trainkit.reporting", ""),
        autoescape=True,
        finalize=_as_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shortened": shortened, "kind": lambda block: type(block).__name__}
    html = environment.get_template("page.html").render(page=page, version=__version__)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_bytes(path, html.encode())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _as_shown(value: Any) -> Any:
    return value if isinstance(value, Markup) else legible(str(value))
