"""The files in interface/, which have a line `name: description` for each item of the release."""

from pathlib import Path

FOLDER = Path(__file__).with_name("interface")


def _with_inherited(items):
    """Give each class the members of the classes that it extends, nearest first, unless it lists its own."""
    members = {}
    for name, description in items.items():
        owner, _, member = name.rpartition(".")
        if " extends " not in name:
            members.setdefault(owner, {})[member] = description
    complete = dict(items)
    for name in items:
        cls, _, base = name.partition(" extends ")
        for member, description in members.get(base, {}).items() if base else ():
            complete.setdefault(f"{cls}.{member}", description)
    return complete


def _without_inherited(items):
    """Leave out each member that a class has just as its nearest public base has it."""
    nearest_bases = {}
    for name in items:
        cls, _, base = name.partition(" extends ")
        if base:
            nearest_bases.setdefault(cls, base)
    own = {}
    for name, description in items.items():
        cls, _, member = name.rpartition(".")
        if cls not in nearest_bases or items.get(f"{nearest_bases[cls]}.{member}") != description:
            own[name] = description
    return own


def read(listing):
    lines = (FOLDER / f"{listing}.txt").read_text().splitlines()
    return _with_inherited(dict(line.split(": ", 1) for line in lines))


def write(listing, items):
    lines = [f"{name}: {description}\n" for name, description in _without_inherited(items).items()]
    (FOLDER / f"{listing}.txt").write_text("".join(lines))
    assert read(listing) == items, "the short listing has lost something"
