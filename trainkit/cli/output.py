"""This module prints results on standard output. Text from files in them must not act on a terminal."""

import json
import math
import sys
from typing import Any

from trainkit.errors import printable
from trainkit.support.nested import map_leaves


def print_text(text: str) -> None:
    """Print `text`, with escapes for control codes and for letters that the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding))


def print_json(value: Any) -> None:
    """Print `value` as JSON."""
    print(json.dumps(map_leaves(_finite, value), indent=2, default=str))


def _finite(value: Any) -> Any:
    """Return None for NaN and infinities, which JSON lacks, and any other value as it is."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
