"""A checkpoint is one safetensors file: arrays, and one metadata key of JSON with a checksum over both.

docs/checkpoints.md describes the format.
"""

import contextlib
import functools
import json
import re
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import safetensors
import xxhash

from trainkit.core import fingerprints
from trainkit.core.dtypes import NDArray
from trainkit.errors import InputError, brief
from trainkit.support import files
from trainkit.support.advice import advice

FORMAT_VERSION = 1
LARGEST_HEADER = 32 << 20
DEEPEST_NESTING = 400

_KEY = "trainkit"
_NO_CHECKSUM = "0" * 32
_BEFORE_CHECKSUM = rb"\"checksum\":\""  # as the header spells it
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_CODES = {"bool": "BOOL", "bfloat16": "BF16"}


class DamagedFile(InputError):
    """The file is not as it was written. `damage` is the message without its advice."""

    def __init__(self, path: Path, problem: str) -> None:
        self.damage = f"{path} is damaged: {problem}"
        super().__init__(f"{self.damage}. Use an earlier checkpoint, or copy the file again")


def _in_file_order(arrays: Mapping[str, NDArray]) -> list[str]:
    """Return the names with wide dtypes first, so that each array is aligned in the file."""
    return sorted(arrays, key=lambda name: (-arrays[name].itemsize, name))


def _header(arrays: Mapping[str, NDArray], metadata: dict[str, str]) -> bytes:
    entries: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name in _in_file_order(arrays):
        array = arrays[name]
        code = _CODES.get(array.dtype.name) or f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        entries[name] = {"dtype": code, "shape": array.shape, "data_offsets": (end, end + array.nbytes)}
        end += array.nbytes
    header = json.dumps(entries, separators=(",", ":"), ensure_ascii=False).encode()
    if len(header) > LARGEST_HEADER:
        raise InputError("the description of what is to be saved exceeds 32 MiB; keep large values in arrays")
    return header + b" " * (-len(header) % 8)


def write_safetensors(path: Path, arrays: Mapping[str, NDArray], metadata: dict[str, str]) -> None:
    """Write a safetensors file a slab at a time. The library's writer would need a C-ordered copy of everything.

    If `metadata` has trainkit's key, the zeros that stand for its checksum are filled in.
    """
    header = _header(arrays, metadata)
    with files.replacing(path) as file:
        file.write(struct.pack("<Q", len(header)) + header)
        write_piece = functools.partial(files.write_through, file)
        digests = {name: _digest(name, arrays[name], write_piece) for name in _in_file_order(arrays)}
        if _KEY in metadata:
            file.seek(8 + header.index(_BEFORE_CHECKSUM) + len(_BEFORE_CHECKSUM))
            file.write(_checksum(metadata[_KEY], digests).encode())


def _stamped(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Return the safetensors metadata: ours as JSON, with the format's version and room for the checksum."""
    stamped = {**metadata, "format_version": FORMAT_VERSION, "checksum": _NO_CHECKSUM}
    text = json.dumps(stamped, sort_keys=True, separators=(",", ":"), allow_nan=False)
    if _nesting(text) > DEEPEST_NESTING:
        raise InputError(f"what is to be saved is nested more than {DEEPEST_NESTING} deep; flatten the model")
    return {_KEY: text}


def check_limits(metadata: Mapping[str, Any], arrays: Mapping[str, NDArray]) -> None:
    """Raise the error that `write` would raise for too large or deep a description, without writing."""
    _header(arrays, _stamped(metadata))


def write(path: Path, metadata: Mapping[str, Any], arrays: Mapping[str, NDArray]) -> None:
    """Write a checkpoint. `metadata` must be plain JSON data."""
    write_safetensors(path, arrays, _stamped(metadata))


def _digest(name: str, array: NDArray, consume: Any = len) -> bytes:
    """Hash an array with its name, dtype and shape. Each slab of its bytes also goes to `consume`."""
    digest = xxhash.xxh3_128(f"{name} {array.dtype.name} {array.shape}".encode())
    for slab in fingerprints.slabs(array):
        content = slab.view(np.uint8).data
        digest.update(content)
        consume(content)
    return digest.digest()


def _checksum(text: str, digests: Mapping[str, bytes]) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode() + b"".join(digests[name] for name in sorted(digests)))


def _nesting(text: str) -> int:
    """Return how deep JSON text is nested, without parsing it."""
    codes = np.frombuffer(_JSON_STRING.sub("", text).encode(), np.uint8) | 0x20  # [ and ] become { and }
    return int(np.cumsum((codes == ord("{")).astype(np.int32) - (codes == ord("}"))).max(initial=0))


class Tensors(dict[str, NDArray]):
    """This maps names to the arrays of any safetensors file.

    All are read at once and the file is closed, since Windows lets nobody replace or delete one that is open or mapped.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._check_start()
            with cast(Any, safetensors).safe_open(path, "np") as file:
                self.metadata: dict[str, str] = file.metadata() or {}
                for name in file.keys():  # noqa: SIM118, as the file is no dict
                    self[name] = self._read(file, name)
        except safetensors.SafetensorError as error:
            raise DamagedFile(path, f"it was cut short or changed ({str(error)[:200]})") from None
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}") from None

    def _check_start(self) -> None:
        with self.path.open("rb") as file:
            start = file.read(9)
        if start[8:] != b"{" and start.startswith((b"PK\x03\x04", b"\x80")):
            raise InputError(
                f"{self.path} is a pickle or a zip archive, as torch.save writes. trainkit never opens those, as they "
                "can run code. Convert it where PyTorch is installed: safetensors.torch.save_file(state_dict, path)"
            )
        if start[8:] != b"{":
            raise DamagedFile(self.path, "it does not start as a safetensors file does")
        if struct.unpack("<Q", start[:8])[0] > LARGEST_HEADER:
            raise DamagedFile(self.path, "its header is larger than the limit of 32 MiB")

    def _read(self, file: Any, name: str) -> NDArray:
        try:
            return file.get_tensor(name)
        except (safetensors.SafetensorError, AttributeError, TypeError, ValueError) as error:
            raise DamagedFile(self.path, f"tensor {brief(name)} cannot be read ({error})") from None

    @property
    def is_ours(self) -> bool:
        """Tell whether the file is a trainkit checkpoint."""
        return _KEY in self.metadata


class Checkpoint:
    """This is a trainkit file whose checksum has been verified. Opening it runs none of its code."""

    def __init__(self, path: Path) -> None:
        self.path, self.arrays = path, Tensors(path)
        if not self.arrays.is_ours:
            remedy = advice(
                python="pass safetensors.numpy.load_file(path) to load_state_dict",
                command="give it as model.weights in a recipe",
            )
            raise InputError(
                f"{path} is a safetensors file, but not a trainkit checkpoint. If it holds weights, {remedy}"
            )
        text = self.arrays.metadata[_KEY]
        if _nesting(text) > DEEPEST_NESTING:
            raise DamagedFile(path, f"its description is nested deeper than the limit of {DEEPEST_NESTING}")
        with self.interpreting():
            self.metadata: dict[str, Any] = json.loads(text)
            version = self.metadata["format_version"]
            if type(version) is not int or version < 1:
                raise ValueError(f"{brief(version)} is no format version")
            if version > FORMAT_VERSION:
                raise NewerFormat(
                    f"{path} has format version {version}, and this trainkit reads up to {FORMAT_VERSION}; "
                    "upgrade trainkit"
                )
            stated = self.metadata["checksum"]
            digests = {name: _digest(name, array) for name, array in self.arrays.items()}
            if stated != _checksum(text.replace(f'"checksum":"{stated}"', f'"checksum":"{_NO_CHECKSUM}"', 1), digests):
                raise DamagedFile(path, "its checksum does not match its content")

    @contextlib.contextmanager
    def interpreting(self) -> Iterator[None]:
        """Report a missing or mistyped entry of the metadata, met inside this block, as damage to the file."""
        try:
            yield
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
            raise DamagedFile(self.path, f"its description makes no sense ({brief(error)})") from error

    def arrays_of(self, root: str) -> dict[str, NDArray]:
        """Return the arrays of the module stored under the name `root`, by their state_dict keys."""
        prefix = f"{root}."
        return {name.removeprefix(prefix): self.arrays[name] for name in self.arrays if name.startswith(prefix)}

    def model_arrays(self) -> dict[str, NDArray]:
        """Return the model's arrays, by their state_dict keys."""
        return self.arrays_of("model")


class NewerFormat(InputError):
    """A later trainkit wrote the file."""
