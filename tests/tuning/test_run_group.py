"""Reading the folder of a sweep or of folds."""

import json

import pytest

from trainkit.errors import InputError
from trainkit.tuning.run_group import Member, RunGroup, read_group


def written_sweep(folder, mode="min"):
    spaces = {"optimizer.lr": "log:1e-4..1e-1", "loss": "MSELoss,null"}
    members = [
        Member(folder / "trial-001", "complete", {"optimizer.lr": 1e-05, "loss": "MSELoss"}, {"loss": 0.5}, 2, 3),
        Member(folder / "trial-002", "pruned", {"optimizer.lr": 0.1, "loss": None}, {"loss": 0.1}, 1, 1),
        Member(folder / "trial-003", "failed", {"optimizer.lr": 0.2, "loss": True}, note='no, "none"'),
        Member(folder / "trial-004", "complete", {"optimizer.lr": 3, "loss": "{a: 1}"}, {"loss": 0.7, "mae": 1}, 1, 3),
    ]
    group = RunGroup(folder, "sweep", "loss", mode, spaces, members)
    (folder / "sweep.json").write_text(json.dumps({"monitor": "loss", "mode": mode, "spaces": spaces}))
    (folder / "trials.csv").write_bytes(group.as_csv())
    return group


@pytest.mark.parametrize("mode, best", [("min", "trial-001"), ("max", "trial-004")])
def test_a_table_reads_back_and_the_best_trial_is_a_complete_one(tmp_path, mode, best):
    assert read_group(tmp_path) is None
    assert written_sweep(tmp_path, mode) == read_group(tmp_path)
    assert read_group(tmp_path).best.folder == tmp_path / best


def test_a_table_that_a_spreadsheet_has_sorted_and_saved_reads_alike(tmp_path):
    group = written_sweep(tmp_path)
    header, *rows = (tmp_path / "trials.csv").read_text().splitlines()
    (tmp_path / "trials.csv").write_bytes("\r\n".join([header, *reversed(rows), ",,,,,,,,"]).encode("utf-8-sig"))
    assert read_group(tmp_path) == group


@pytest.mark.parametrize(
    "old, new",
    [
        ("trial-002", "../other"),
        (",0.7,", ",high,"),
        (",", ";"),
        ("optimizer.lr,loss", "loss,optimizer.lr"),
        ("score:loss", "Loss"),
        ("complete", "Complete"),
    ],
)
def test_a_damaged_table_is_named(tmp_path, old, new):
    written_sweep(tmp_path)
    (tmp_path / "trials.csv").write_text((tmp_path / "trials.csv").read_text().replace(old, new))
    with pytest.raises(InputError, match="trials.csv is damaged"):
        read_group(tmp_path)
