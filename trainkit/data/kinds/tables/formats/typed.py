"""This module spells a typed value, such as a DataFrame or a workbook holds, as a CSV file would."""

from datetime import datetime, time
from typing import Any


def as_text(value: Any) -> str:
    """Return a cell's text. A float keeps every digit, and a moment the time that its clock showed."""
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value.replace(tzinfo=None))
    return "" if value is None else str(value).strip()
