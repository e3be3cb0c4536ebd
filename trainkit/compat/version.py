"""Scripts print the versions of the GPU libraries, and there are none."""

__all__ = ["cuda", "hip"]

cuda = hip = None
