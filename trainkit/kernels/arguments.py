"""How a kernel gets its arguments from Python.

One compiled function serves all kernels, so that none has to compile a wrapper of its own. It reads a kernel's *form*,
which has the kernel's address and a code for each parameter, and packs each argument into a word.
"""

from collections.abc import Sequence

import numpy as np

from trainkit.kernels.simd.inlining import inline
from trainkit.kernels.simd.pointer import Array
from trainkit.kernels.simd.python_api import (
    bits_of_float,
    has_failed,
    is_subtype,
    is_true,
    python_int,
    release,
    tuple_item,
    tuple_size,
    value_of_int,
)
from trainkit.kernels.simd.threads import words_at

MOST_ARGUMENTS = 128
FUNCTION, _COUNT, _NONE, _NDARRAY, _CODES = range(5)  # the words of a form
_INT, _FLOAT, _BOOL = range(3)
_SCALARS = {"int": _INT, "float": _FLOAT, "bool": _BOOL}

# The words in which the ABIs of Python and NumPy put an object's type, an array's `data` and `descr`, and a descr's
# `type`, which is that word's second byte.
_HEADER = object.__basicsize__ // 8
_TYPE, _DATA, _DTYPE, _LETTER = _HEADER - 1, _HEADER, _HEADER + 5, _HEADER + 1


def _code_of_array(element: str) -> int:
    """Return NumPy's letters for the dtype, in two bytes. They differ where two C types have its size."""
    dtype = np.dtype(element)
    twins = [letter for letter in "lqiILQ" if letter != dtype.char and np.dtype(letter) == dtype]
    return ord(dtype.char) << 8 | ord(twins[0] if twins else dtype.char)


def form_of(address: int, parameters: Sequence[str]) -> bytes:
    """Describe the kernel at `address`. Each parameter is "int", "float", "bool" or the dtype of an array."""
    if len(parameters) > MOST_ARGUMENTS:
        raise TypeError(f"a kernel takes at most {MOST_ARGUMENTS} arguments")
    codes = [_SCALARS[name] if name in _SCALARS else _code_of_array(name) for name in parameters]
    return np.array([address, len(codes), id(None), id(np.ndarray), *codes], np.int64).tobytes()


FITS_NOTHING = np.array([0, -1], np.int64).tobytes()  # no call has -1 arguments


@inline
def as_integer(item: int) -> int:
    """Return int(item). Python's error is set if there is none that fits a word."""
    whole = python_int(item)
    value = value_of_int(whole) if whole else 0
    release(whole)
    return value


@inline
def _word_of_scalar(item: int, code: int) -> int:
    if code == _INT:
        return as_integer(item)
    return bits_of_float(item) if code == _FLOAT else is_true(item)


@inline
def pack(form: Array, items: int, packed: Array) -> bool:
    """Put each item of a tuple in a word, and return whether all fit. A wrong number also sets Python's error."""
    if tuple_size(items) != form[_COUNT]:
        return False
    for i in range(form[_COUNT]):
        item, code = tuple_item(items, i), form[_CODES + i]
        if code <= _BOOL:
            word = _word_of_scalar(item, code)
            if has_failed():
                return False
        elif item == form[_NONE]:
            word = 0
        else:
            fields = words_at(item)
            if fields[_TYPE] != form[_NDARRAY] and not is_subtype(fields[_TYPE], form[_NDARRAY]):
                return False
            word, letter = fields[_DATA], words_at(fields[_DTYPE])[_LETTER] >> 8 & 0xFF
            if letter != code >> 8 and letter != code & 0xFF:
                return False
        packed[i] = word
    return True
