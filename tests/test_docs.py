"""The README and docs/: Python blocks run, YAML blocks parse, and links lead somewhere."""

import re
import runpy
from urllib.parse import unquote

import pytest
from jsonschema import Draft202012Validator

from tests.support import ROOT
from trainkit.recipe.reference.schema import recipe_schema
from trainkit.recipe.text.document import Document

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def pages(language=None):
    found = [page for page in PAGES if language is None or blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.stem)


def blocks(page, language):
    """Each with its first line's place, counted from 0."""
    text = page.read_text("utf-8")
    return [(text.count("\n", 0, block.start(2)), block[2]) for block in FENCED.finditer(text) if block[1] == language]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages("python")
def test_python_blocks_run(page, tmp_path, monkeypatch):
    """As one script, in which each line has the number that it has in the page."""
    source = ""
    for line, code in blocks(page, "python"):
        source += "\n" * (line - source.count("\n")) + code
    script = tmp_path / f"{page.stem}.py"
    script.write_text(source)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    runpy.run_path(str(script), run_name="__main__")


@pages("yaml")
def test_yaml_blocks_are_recipes_or_parts_of_one(page):
    validator = Draft202012Validator(recipe_schema() | {"required": []})
    for line, text in blocks(page, "yaml"):
        recipe = Document(text, f"{page.name}:{line}", ROOT, ()).data
        if "data" in recipe:
            recipe["data"].setdefault("train", "train.npz")
        assert [error.message for error in validator.iter_errors(recipe)] == []


@pages()
def test_relative_links_lead_somewhere(page):
    prose, broken = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text("utf-8"))), []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        file, _, anchor = unquote(link).partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
