"""The layers and losses as functions. These are the ops that are declared with `@public("F")`."""

from trainkit.ops.declaration import DECLARED

globals().update(DECLARED["F"])
__all__ = sorted(DECLARED["F"])
