"""Guessing which kernels a program will need next, so that they can be compiled while it waits for one.

A program's kernels are only known as it calls them. So `usual_kernels.txt` lists those of several kinds of model, one
kind to a paragraph. A wrong or outdated guess costs some time on a core that was idle, and changes no result.
"""

import functools
from pathlib import Path

USUAL_KERNELS = Path(__file__).with_name("usual_kernels.txt")


@functools.cache
def _kinds_of_model() -> list[list[str]]:
    paragraphs = USUAL_KERNELS.read_text(encoding="utf-8").split("\n\n")
    return [[line for line in paragraph.splitlines() if not line.startswith("#")] for paragraph in paragraphs]


def likely_with(name: str) -> list[str]:
    """Return the kernels that all models with this one use. If none has it, return those that every model uses."""
    first, *others = [names for names in _kinds_of_model() if name in names] or _kinds_of_model()
    return [likely for likely in first if all(likely in names for names in others)]
