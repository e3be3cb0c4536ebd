"""This module reads and writes YAML 1.2 as plain data. Limits keep a bad file from taking long."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from trainkit.errors import brief
from trainkit.support.decoding import decode
from trainkit.support.notices import notify, warn

LARGEST_FILE = 256 << 10
DEEPEST_NESTING = 64
MOST_VALUES = 50_000  # with every alias expanded

Key = tuple[str | int, ...]
"""The way to a value, such as ("model", "layers", 0)."""

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_NUMBERS: list[tuple[re.Pattern[str], Any]] = [
    (re.compile(r"[-+]?[0-9]+"), int),
    (re.compile(r"0o[0-7]+|0x[0-9a-fA-F]+"), lambda text: int(text, 0)),
    (re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"), float),
    (re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"), lambda text: float(text.replace(".", ""))),
]
_STANDARD_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
_PASTED_SPACE = re.compile(r"(?<!\w)\xa0|\xa0(?!\w)")  # web pages indent with no-break spaces
_BLANKS = re.compile(r"[ \t]*([#\r\n]|\Z)?")
_GENERAL_HINT = "check the indentation, brackets and quotes"
_HINTS_BY_CHARACTER = {
    "\t": "indent with spaces, not tabs",
    "`": "remove the ``` lines around the recipe",
    ":": "give each `key: value` a line of its own, indented like its neighbours; "
    "a layer with arguments starts with `- type: Name`",
}


class Unreadable(Exception):
    """The text is not YAML that a recipe may hold. `problem` says why, and `line` says where."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line, self.problem = line, problem


def text_of(content: bytes, name: str) -> str:
    """Decode the recipe file called `name`, with a notice if it is not Unicode."""
    # YAML, like JSON, allows UTF-16 and UTF-32 with no byte-order mark: the zero bytes show which it is.
    decoded = decode(content, json.detect_encoding(content) if b"\0" in content else None)
    text = decoded.text
    if decoded.damaged_line:  # it is no error, since the damage is often in a comment
        warn(f"{name}:{decoded.damaged_line}: the text is damaged or in mixed encodings; save it as UTF-8.")
        text = re.sub(r"[\x80-\x9f]", "\ufffd", text)  # YAML refuses these control codes even in a comment
    if not decoded.is_unicode:
        notify(f"{name} is not Unicode, and was read as {decoded.encoding}. If that is wrong, save it as UTF-8.")
    return _PASTED_SPACE.sub(" ", text)


def scalar(text: str) -> Any:
    """Return the number, bool or None that unquoted `text` means in YAML 1.2, or else the text itself."""
    if text.lower() in _WORDS and text in (text.lower(), text.upper(), text.title()):
        return _WORDS[text.lower()]
    return next((convert(text) for form, convert in _NUMBERS if len(text) < 100 and form.fullmatch(text)), text)


class _Loader(yaml.BaseLoader):
    """This loader allows tabs between values. PyYAML refuses them, though YAML only forbids indenting with them."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._text = text

    def scan_to_next_token(self: Any) -> None:
        """Skip blanks and comments as PyYAML does, and also any tabs that do not indent."""
        scan: Any = super().scan_to_next_token
        scan()
        while self.peek() == "\t":
            blanks: Any = _BLANKS.match(self._text, self.index)
            if self.allow_simple_key and not self.flow_level and blanks[1] is None:
                return
            self.forward(len(blanks[0]) - len(blanks[1] or ""))
            scan()


class Parsed:
    """This parses YAML text into `value`, or raises `Unreadable`.

    `lines` has the line of each key. `repeated` has each key that was given twice, with its second and first line.
    """

    def __init__(self, text: str) -> None:
        self.lines: dict[Key, int] = {}
        self.repeated: list[tuple[Key, int, int]] = []
        self.value: Any = None
        self._anchors: dict[str, Any] = {}
        self._count = 0
        self._events: Iterator[Any] = yaml.parse(text, _Loader)
        try:
            self._read_stream()
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, text) from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise Unreadable(line, "it has a control character, so it is no YAML text; remove that") from None
        except (ValueError, OverflowError):  # PyYAML converts the digits of an escape or a directive unchecked
            line = max(self.lines.values(), default=1)
            raise Unreadable(line, "this is not valid YAML: a \\U escape or a % directive is out of range") from None

    def _read_stream(self) -> None:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._read(event, ())
                if value is not None and self.value is not None:
                    raise Unreadable(_line(event), "a second document starts here; remove the `---` before it")
                self.value = self.value if value is None else value

    def _admit(self, key: Key, line: int) -> None:
        """Count one more value against the limits, and note its line."""
        self._count += 1
        if self._count > MOST_VALUES:
            raise Unreadable(line, f"a recipe may hold {MOST_VALUES:,} values, with its aliases expanded; use `repeat`")
        if len(key) > DEEPEST_NESTING:
            raise Unreadable(line, f"a recipe may be nested {DEEPEST_NESTING} deep; flatten it")
        self.lines.setdefault(key, line)

    def _read(self, event: Any, key: Key) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Unreadable(_line(event), f"*{event.anchor} needs a finished &{event.anchor} above; or quote it")
            return self._copy(self._anchors[event.anchor], key, _line(event))
        self._admit(key, _line(event))
        if event.tag is not None and event.tag not in _STANDARD_TAGS:
            raise Unreadable(_line(event), f"the tag {brief(event.tag)} is not supported; write a plain value")
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.tag.endswith(":str") if event.tag else event.style is not None
            value = event.value if is_text else scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._read(item, (*key, place)) for place, item in enumerate(self._members())]
        else:
            value = self._mapping(key)
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, key: Key) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for event in self._members():
            if not isinstance(event, yaml.ScalarEvent):
                raise Unreadable(_line(event), "a key must be a plain name")
            inner = (*key, event.value)
            if event.value in own:
                self.repeated.append((inner, _line(event), self.lines[inner]))
            self.lines[inner] = _line(event)
            own[event.value] = self._read(next(self._events), inner)
        merged = own.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise Unreadable(self.lines[(*key, "<<")], "`<<` merges mappings only")
            own = defaults | own
        return own

    def _copy(self, value: Any, key: Key, line: int) -> Any:
        """Copy an anchor's value for an alias, so that an override changes one place only."""
        self._admit(key, line)
        if isinstance(value, dict):
            return {name: self._copy(item, (*key, name), line) for name, item in value.items()}
        if isinstance(value, list):
            return [self._copy(item, (*key, place), line) for place, item in enumerate(value)]
        return value


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _syntax_error(error: Any, text: str) -> Unreadable:
    """Turn PyYAML's error into ours. Its `problem_mark` is where it stopped, and its `context_mark` where it began."""
    stop, start = error.problem_mark, error.context_mark
    hint = _syntax_hint(error, text + "\0")
    if start and start.line != stop.line:
        hint += f", from line {start.line + 1} on"
    return Unreadable(stop.line + 1, f"this is not valid YAML ({error.problem}); {hint}")


def _syntax_hint(error: Any, text: str) -> str:
    """Choose advice by the character at which PyYAML stopped, and the one that began what it was reading."""
    stop = error.problem_mark.index
    start = error.context_mark.index if error.context_mark else None
    opener = "" if start is None else text[start]
    if isinstance(error, yaml.parser.ParserError):
        lacks_value = start == stop
        return "check the commas and brackets" if lacks_value or opener in ("[", "{") else _GENERAL_HINT
    if opener == '"' and "\\" in text[max(stop - 2, 0) : stop]:
        return "in a path, write / for a backslash"
    if text[stop] == "\t" or not opener:
        return _HINTS_BY_CHARACTER.get(text[stop], _GENERAL_HINT)
    if opener == "*":
        return 'put a value that starts with * in quotes, as in "*.bias"'
    is_key = opener not in "\"'&!|>%"  # the others begin quoted text, an anchor, a tag, a block or a directive
    return "put a space after each `:` and `-`, and check the indentation" if is_key else _GENERAL_HINT


class _Dumper(yaml.SafeDumper):
    """This dumper writes no aliases, and quotes text that YAML 1.2 would take for something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if scalar(text) is text else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def dump(value: Any) -> str:
    """Return `value` as YAML text that `Parsed` reads back to the same value."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)


def on_one_line(value: Any) -> str:
    """Return `value` as YAML text for the right side of an override."""
    in_brackets = yaml.dump(
        [value], Dumper=_Dumper, sort_keys=False, default_flow_style=True, allow_unicode=True, width=2**30
    )
    return in_brackets.strip()[1:-1]
