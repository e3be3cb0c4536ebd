"""MNIST's file format, IDX, and fetching such files."""

import gzip
import http.client
import io
import math
import struct
import urllib.request
import zlib

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.errors import InputError

_LARGEST_FILE = 64 << 20


def read_idx(content: bytes, rank: int, name: str) -> NDArray:
    start = 4 + 4 * rank
    if content[:4] == bytes([0, 0, 8, rank]) and len(content) >= start:
        shape = struct.unpack_from(f">{rank}I", content, 4)
        if math.prod(shape) == len(content) - start:
            return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
    raise InputError(f"{name} was cut short, or is not an IDX file of bytes with {rank} axes; remove or replace it")


def unpacked(packed: bytes) -> bytes:
    """Nothing, if it is no whole gzip file."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(packed)).read(_LARGEST_FILE)
    except (OSError, EOFError, zlib.error):
        return b""


def downloaded(url: str, ways_out: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            return response.read(_LARGEST_FILE)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(f"could not download {url}: {error}. {ways_out}") from None


def wrong_checksum(url: str, ways_out: str) -> InputError:
    return InputError(f"{url} was cut short or is another file: its checksum is wrong. Try again. {ways_out}")
