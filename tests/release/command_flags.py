"""Listing the commands, with their arguments and flags, from the output of `--help`."""

import re

from .command import output_of


def _describe_arguments(command, text):
    usage = " ".join(text.partition("\n\n")[0].split()).removeprefix(f"usage: trainkit {command}")
    required = re.sub(r"\[[^\[\]]*(\[[^\]]*\][^\[\]]*)*\]", "", usage).split()
    items, place = {}, 0
    for spellings in re.findall(r"^  (\S+(?: \S+)*)", text.partition("\n\n")[2], re.MULTILINE):
        if not spellings.startswith("-"):
            place += 1
            traits = ["argument"]
            if spellings in required:
                traits.append("required")
            if f"{spellings} ..." in usage:
                traits.append("repeats")
            items[f"{command} {place}"] = ", ".join(traits)
            continue
        flags = re.findall(r"(?:^|, )(-[\w-]+)", spellings)
        value = spellings.rpartition(flags[-1])[2].strip()
        traits = ["takes a value" if value else "switch"]
        if set(flags) & set(required):
            traits.append("required")
        items |= {f"{command} {flag}": ", ".join(traits) for flag in flags}
        if value.startswith("{"):
            items |= {f"{command} {flags[-1]}={choice}": "choice" for choice in value.strip("{}").split(",")}
    return items


def describe_commands():
    """A positional argument is known by its place, such as "fit 1", as its name means nothing to a script."""
    commands, _, options = output_of("--help").partition("\ncommands:\n")[2].partition("\noptions:\n")
    items = dict.fromkeys(re.findall(r"(?<!\S)--?[\w-]+", options), "switch")
    for command in re.findall(r"^  (\S+)", commands, re.MULTILINE):
        items[command] = "command"
        items |= _describe_arguments(command, output_of(command, "--help"))
    return items
