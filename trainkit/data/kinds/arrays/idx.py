"""This module reads IDX, the file format of MNIST and Fashion-MNIST."""

import gzip
import io
import math
import struct
import zlib

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.errors import InputError

_LARGEST_FILE = 64 << 20


def read_idx(content: bytes, rank: int, name: str) -> NDArray:
    """Return the uint8 array with `rank` axes that an IDX file holds. `name` is the file's, for the error."""
    start = 4 + 4 * rank
    if content[:4] == bytes([0, 0, 8, rank]) and len(content) >= start:
        shape = struct.unpack_from(f">{rank}I", content, 4)
        if math.prod(shape) == len(content) - start:
            return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
    raise InputError(f"{name} was cut short, or is not an IDX file of bytes with {rank} axes; remove or replace it")


def unpacked(packed: bytes) -> bytes:
    """Return the content of a gzip file, or no bytes if it is damaged."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(packed)).read(_LARGEST_FILE)
    except (OSError, EOFError, zlib.error):
        return b""
