"""A fingerprint is a hash of arrays that depends neither on their layout in memory nor on the CPU."""

from collections.abc import Iterator, Mapping

import numpy as np
import xxhash

from trainkit.core.dtypes import FLOATS, NDArray
from trainkit.kernels.layout import contiguous
from trainkit.support.files import SLAB_BYTES


def slabs(array: NDArray) -> Iterator[NDArray]:
    """Yield the array's values in C order, as flat pieces of a few megabytes."""
    array = np.atleast_1d(array)
    rows = max(1, SLAB_BYTES * len(array) // max(array.nbytes, 1))
    rows = rows // 16 * 16 or rows  # whole vectors, for the copy that transposes
    for first in range(0, len(array) if array.size else 0, rows):
        yield contiguous(array[first : first + rows]).reshape(-1)


def fingerprint(arrays: Mapping[str, NDArray]) -> str:
    """Return a hash of names, dtypes, shapes and values. All NaNs count as one, since CPUs make different ones."""
    digest = xxhash.xxh3_128()
    for name in sorted(arrays):
        array = arrays[name]
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        for slab in slabs(array):
            if slab.dtype in FLOATS and (missing := np.isnan(slab)).any():
                slab = np.where(missing, np.array(np.nan, slab.dtype), slab)
            digest.update(slab.view(np.uint8).data)
    return digest.hexdigest()
