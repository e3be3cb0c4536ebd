"""The user's names cannot forge a line or act on a terminal, and printed commands work for any name."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import write_tiny_project
from trainkit.support.shell import command_line

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs a POSIX shell or its file names")
NAMES = [
    "plain",
    "two words",
    "it's",
    '"$HOME" `id` \\ %s',
    "-rf",
    "~",
    "a*;b&c",
    "a\nb\x1b[2J",
    "end\n",
    "ü\xa0\udcff",
]


def assert_unforged(*results):
    for text in (text for result in results for text in (result.out, result.err)):
        assert "\x1b" not in text and not any(line.strip().startswith("FORGED") for line in text.splitlines())


@posix_only
@pytest.mark.parametrize("tail", ["\nFORGED", "\r\n  FORGED\x1b[2J"], ids=["break", "indent"])
@pytest.mark.slow
def test_no_name_forges_a_line(trainkit, tail):
    rows = [f'{number},"k{number % 3}{tail}","c{number % 2}{tail}"' for number in range(40)]
    Path("t.csv").write_text("\n".join([f'"x{tail}","kind{tail}",label', *rows]))
    run = f"run{tail}"
    results = [
        trainkit("init", "t.csv", "--target", "label", "-o", "t.yaml"),
        trainkit("fit", "t.yaml", "fit.epochs=2", "--out", run, "--stop-after", 1),
        *(trainkit(command, run) for command in ("resume", "inspect", "compare", "evaluate")),
        trainkit("compare", run, "--csv"),
        trainkit("fit", "t.yaml", "--out", run, code=2),
        trainkit("fit", "t.yaml", "data.target=missing", code=2),
        trainkit("fit", run, code=2),
        trainkit("inspect", f"missing{tail}", code=2),
    ]
    assert_unforged(*results)
    assert "FORGED" in results[3].out.partition("classes")[2].splitlines()[0]


@posix_only
def test_a_posix_shell_gets_each_folder_as_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMES:
        Path(name).mkdir()
    command = command_line("printf", "%s\\0", *map(Path, NAMES))
    received = subprocess.run(["sh", "-c", command], capture_output=True, check=True).stdout.split(b"\0")[:-1]
    assert command.isprintable() and not any(word.startswith(b"-") for word in received)
    assert [Path(word.decode(errors="surrogateescape")) for word in received] == list(map(Path, NAMES))


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        ("runs\\net-1", "runs\\net-1"),
        ("my runs\\it's & (1)", '"my runs\\it\'s & (1)"'),
        ("my runs\\", '"my runs\\\\"'),
        ("50%PATH%", '"50"^%"PATH"^%'),
    ],
)
def test_cmd_gets_double_quotes_and_no_variables(monkeypatch, word, quoted):
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line(word) == quoted


def test_the_printed_command_resumes_and_wildcards_need_no_shell(trainkit, tmp_path):
    told = trainkit("fit", write_tiny_project(tmp_path), "--out=-run", "--stop-after", 1).err
    trainkit(*told.partition("To go on: trainkit ")[2].split(), "--stop-after", 2)
    assert "-run" in trainkit("compare", "*run").out
