import pytest

from tests.support import TINY_RECIPE, start_trainkit, write_tiny_project
from trainkit.kernels import launch, memory

TYPING_MISTAKES = [
    "fit.epohcs=1",
    "optimizer.type=SDG",
    "optimizer.momentun=0.9",
    "model.layers.1=BatchNrm2d",
    "loss=CrosEntropy",
    "metrics=[acuracy]",
    "schedule=Cosin",
    "callbacks=[EarlyStoping]",
    "data.augment.0=RandomFlp",
    "data.val=vla.npz",
]


@pytest.fixture(autouse=True)
def tiny_project(tmp_path):
    write_tiny_project(tmp_path)


@pytest.fixture
def no_kernel_may_run(monkeypatch):
    def call(kernel, tasks, *args):
        assert memory.dry_run.active

    monkeypatch.setattr(launch.Kernel, "__call__", call)


@pytest.mark.usefixtures("no_kernel_may_run")
@pytest.mark.parametrize("mistake", TYPING_MISTAKES)
def test_a_typing_mistake_is_reported_without_running_a_kernel(trainkit, mistake):
    [line] = trainkit("fit", "recipe.yaml", mistake, code=2).err.splitlines()
    assert line.startswith(f"error: command line: {mistake.partition('=')[0]}")


@pytest.mark.usefixtures("no_kernel_may_run")
def test_a_wrong_shape_is_still_reported_beside_a_typing_mistake(trainkit, tmp_path):
    write_tiny_project(tmp_path, TINY_RECIPE.replace("out_features: 3", "out_features: 2"))
    errors = trainkit("fit", "recipe.yaml", "fit.epohcs=1", code=2).err
    assert "2 mistakes" in errors and "epohcs" in errors and "data.train" in errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "code"), [("inspect a", 0), ("compare a b", 0), ("fit recipe.yaml data.val=0.2 fit.epohcs=1", 2)]
)
def test_a_command_that_computes_nothing_imports_no_numba_with_an_empty_cache(trainkit, tmp_path, command, code):
    for folder in "ab":
        trainkit("fit", "recipe.yaml", "fit.epochs=1", "--out", folder)
    process = start_trainkit(*command.split(), PYTHONPROFILEIMPORTTIME="1", TRAINKIT_CACHE=str(tmp_path / "empty"))
    imported = {line.rpartition("|")[2].strip() for line in process.communicate()[1].splitlines()}
    assert process.returncode == code
    assert "numpy" in imported and "numba" not in imported
