import runpy

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_the_example_learns(example, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    name, score = capsys.readouterr().out.splitlines()[-1].split()
    assert name == "accuracy" and float(score) > 0.7
