"""This module writes the commands that trainkit prints, so that they can be pasted into the user's shell."""

import os
import re
import shlex
import sys


def command_line(*words: str | os.PathLike[str]) -> str:
    """Return one line of printable text that runs these words, in cmd.exe on Windows and elsewhere in a POSIX shell.

    Give a file or a folder as a Path, so that one whose name begins with a dash does not pass for an option.
    """
    quote = _for_cmd if sys.platform == "win32" else _for_posix
    return " ".join(quote(word if isinstance(word, str) else _as_argument(os.fspath(word))) for word in words)


def _as_argument(path: str) -> str:
    if path.endswith("\n") and os.path.isdir(path):
        path += os.sep  # a shell drops the line breaks that end printf's output
    return os.path.join(os.curdir, path) if path.startswith("-") else path


def _for_posix(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    spelt = "".join(chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\{byte:03o}" for byte in os.fsencode(word))
    return f"\"$(printf '{spelt}')\""


def _for_cmd(word: str) -> str:
    """Quote with double quotes, the only ones that cmd.exe knows. It expands %NAME% even there, so % stays outside."""
    if re.fullmatch(r"[\w./\\:+-]+", word):
        return word
    # The program's own parser reads backslashes before a quote as escapes.
    pieces = (re.sub(r'(\\*)("|$)', r"\1\1\2\2", piece) for piece in word.split("%"))
    return "^%".join(f'"{piece}"' if piece else "" for piece in pieces) or '""'
