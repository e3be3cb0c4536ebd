"""These start a real mpiexec: the one beside this Python, or the command in TRAINKIT_TEST_MPIEXEC."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tests.loaders import sentences
from tests.support import ROOT, WHITENED, pictures, start_trainkit, write_tiny_project
from tests.training import two_heads

pytestmark = pytest.mark.slow
MPIEXEC = shlex.split(os.environ.get("TRAINKIT_TEST_MPIEXEC", "")) or [str(Path(sys.executable).with_name("mpiexec"))]
TRAINKIT = sys.executable, "-m", "trainkit"
# 70 samples: four batches of four micro-batches, then one of six samples in two.
SETTINGS = "fit.micro_batch_size=5", "loss.weight=[1, 2, 0.5]", "fit.clip_grad_norm=1", "metrics=[accuracy, f1]"
FLOAT16 = "precision={policy: mixed_float16, loss_scale: {initial_scale: 1e6, growth_interval: 4}}"


def start(*arguments, cwd, **environment):
    if sys.platform == "win32" and "TRAINKIT_TEST_MPIEXEC" not in os.environ:
        pytest.skip("MPICH has no build for Windows")
    command, environment = [*MPIEXEC, *map(str, arguments)], os.environ | {"PYTHONPATH": str(ROOT)} | environment
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=cwd, env=environment, text=True, **pipes)


def finish(job, code=0):
    """Its output. With a `code` of None, any failure will do: launchers differ in what they make of a kill."""
    try:
        out, errors = job.communicate(timeout=200)
    finally:
        job.terminate()
    assert job.returncode == code or (code is None and job.returncode), out + errors
    return out, errors


def result(folder):
    return [(folder / name).read_bytes() for name in ("checkpoints/last.safetensors", "metrics.csv")]


@pytest.mark.parametrize(
    "more", [[FLOAT16], ["precision=bfloat16", "fit.batch_size=17", "fit.epochs=1"]], ids=["float16", "bfloat16"]
)
def test_any_number_of_ranks_gives_the_same_files(more, trainkit, tmp_path):
    fit = "fit", write_tiny_project(tmp_path), *SETTINGS, *more
    trainkit(*fit, "--out", "1")
    for ranks, overlap in (2, "1"), (3, "0"):
        _, errors = finish(start("-n", ranks, *TRAINKIT, *fit, "--out", ranks, cwd=tmp_path, TRAINKIT_OVERLAP=overlap))
        assert result(tmp_path / str(ranks)) == result(tmp_path / "1")
        assert errors.count("epoch 1/") == 1 and f"{ranks} ranks" in errors


def test_whitening_and_muon_give_the_same_files(trainkit, tmp_path):
    fit = "fit", write_tiny_project(tmp_path), *SETTINGS, *WHITENED, "fit.epochs=1"
    trainkit(*fit, "--out", "1")
    finish(start("-n", 2, *TRAINKIT, *fit, "--out", 2, cwd=tmp_path))
    assert result(tmp_path / "2") == result(tmp_path / "1")


def test_blends_give_the_same_files(trainkit, tmp_path):
    mixing = "data.augment=[RandomHorizontalFlip, {type: RandomChoice, transforms: [MixUp, CutMix]}]"
    fit = "fit", write_tiny_project(tmp_path), *SETTINGS, mixing, "fit.epochs=1"
    trainkit(*fit, "--out", "1")
    finish(start("-n", 2, *TRAINKIT, *fit, "--out", 2, cwd=tmp_path))
    assert result(tmp_path / "2") == result(tmp_path / "1")


def test_several_outputs_weights_and_masks_give_the_same_files(tmp_path):
    two_heads.run(tmp_path / "1")
    finish(start("-n", 3, sys.executable, two_heads.__file__, "3", cwd=tmp_path, TRAINKIT_OVERLAP="1"))
    assert result(tmp_path / "3") == result(tmp_path / "1")


def test_a_weighted_sampler_gives_the_same_files_across_stops(tmp_path):
    sentences.run(tmp_path / "whole")
    sentences.run(tmp_path / "parts", stop_after=2)
    finish(start("-n", 2, sys.executable, sentences.__file__, "parts", 11, cwd=tmp_path))
    assert (tmp_path / "parts/metrics.csv").read_text().count("\n") == 2  # the ranks have finished an epoch
    sentences.run(tmp_path / "parts", resume=True)
    assert result(tmp_path / "parts") == result(tmp_path / "whole")


def test_a_run_resumes_on_other_ranks_that_cannot_see_its_folder(trainkit, tmp_path):
    fit = "fit", write_tiny_project(tmp_path), *SETTINGS, FLOAT16
    trainkit(*fit, "--out", "whole")
    (tmp_path / "elsewhere").mkdir()

    def apart(others, *command):
        first = "-n", 1, "-wdir", tmp_path, *TRAINKIT, *command
        return finish(start(*first, ":", "-n", others, "-wdir", tmp_path / "elsewhere", *first[4:], cwd=tmp_path))

    apart(2, *fit, "--out", "parts", "--stop-after", 3)
    apart(1, "resume", "parts", "--stop-after", 8)
    trainkit("resume", "parts", "--stop-after", 10)
    apart(2, *fit, "--out", "parts", "--resume")
    assert result(tmp_path / "parts") == result(tmp_path / "whole")
    alone = json.loads(trainkit("evaluate", "whole", "--json").out)
    assert json.loads(apart(2, "evaluate", "parts", "--json")[0]) == alone
    assert not list((tmp_path / "elsewhere").iterdir())


SCRIPT = """
import sys
import trainkit as tk
from tests.support import pictures
from trainkit import nn, optim
from trainkit.core.fingerprints import fingerprint
from trainkit.distributed import buckets

buckets.BUCKET_VALUES = 101
fault, (x, y), loaded = sys.argv[1], pictures(50), set()

KEPT = tk.ones(200)

class Data:
    def __len__(self):
        return len(x)

    def __getitem__(self, index):
        if trainer.step == 1 and trainer.model.training:
            loaded.add(index)
        if trainer.step == 2 and trainer.rank == 1 and fault in ("raise", "exit"):
            raise OSError("the disk is gone") if fault == "raise" else SystemExit
        return x[index], y[index]

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.always, self.sometimes, self.never, self.frozen = (nn.Linear(64, 3) for _ in range(4))
        self.frozen.requires_grad_(False)
        self.register_buffer("seen", tk.zeros(()))
        self.by_hand = nn.Parameter(tk.zeros(200))

    def forward(self, x):
        x, self.by_hand.grad = x.flatten(1), KEPT
        if fault == "drift" and self.training:
            self.seen += x.sum()
        y = self.always(x) + self.frozen(x) + (self.sometimes(x) if tk.rng().random() < 0.3 else 0) + self.always(x * x)
        if fault == "all backward" and self.training or (fault, trainer.step, trainer.rank) == ("backward", 2, 1):
            x.zero_()
        return y

if fault == "none":  # ranks that all catch an error from backward can go on
    fault, model = "all backward", Net()
    trainer = tk.Trainer(model, nn.CrossEntropyLoss(), optim.SGD(model.parameters()), verbose=False)
    try:
        trainer.fit(Data(), batch_size=12, micro_batch_size=2)
    except RuntimeError:
        fault = "none"
    assert fault == "none"

model = Net()
optimizer = optim.AdamW(model.parameters(), lr=0.05)
stopping = tk.callbacks.EarlyStopping(patience=1, min_delta=10)
trainer = tk.Trainer(model, nn.CrossEntropyLoss(ignore_index=2), optimizer, callbacks=[stopping], verbose=False)
history = trainer.fit(Data(), val=pictures(11), epochs=9, batch_size=12, micro_batch_size=2)
assert KEPT.sum() == 200
weights = fingerprint({key: value.numpy() for key, value in model.state_dict().items()})
line = f"{len(loaded)} {'mpi4py' in sys.modules} {weights} {history} {trainer.evaluate(pictures(7))}"
open(f"{trainer.rank}.txt", "w").write(line)
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    return sys.executable, "train.py"


def test_a_script_ends_alike_on_every_rank_and_each_loads_its_own_samples(script, tmp_path):
    subprocess.run([*script, "none"], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
    loaded, imported_mpi, outcome = (tmp_path / "0.txt").read_text().split(" ", 2)
    assert (loaded, imported_mpi) == ("12", "False") and "'epoch': [1, 2]," in outcome
    for overlap in "01":
        finish(start("-n", 3, *script, "none", cwd=tmp_path, TRAINKIT_OVERLAP=overlap))
        assert [(tmp_path / f"{rank}.txt").read_text() for rank in range(3)] == [f"4 True {outcome}"] * 3


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", r"rank 1: Traceback(.|\n)*OSError: the disk is gone"),
        ("backward", r"rank 1: Traceback(.|\n)*was since changed in place"),
        ("exit", "rank 1 has ended"),
        ("drift", r"drifted apart: rank 1 differs from rank 0:\n  seen"),
    ],
)
def test_a_fault_on_one_rank_ends_the_job_with_the_rank_and_the_cause(fault, message, script, tmp_path):
    job = start("-n", 2, *script, fault, cwd=tmp_path, TRAINKIT_OVERLAP=str(int(fault in ("backward", "exit"))))
    assert re.search(message, finish(job, None)[1])


def test_too_few_micro_batches_is_one_error_that_says_what_to_set(tmp_path):
    _, errors = finish(start("-n", 3, *TRAINKIT, "fit", write_tiny_project(tmp_path), cwd=tmp_path), 2)
    assert errors.count("Set fit.micro_batch_size=5") == 1 and not (tmp_path / "runs").exists()


def test_the_rank_that_differs_is_named(tmp_path):
    fit = *TRAINKIT, "fit", write_tiny_project(tmp_path), *SETTINGS, "--out", "run"
    x, y = pictures(70, seed=5)
    np.savez(tmp_path / "other.npz", x=x, y=y)
    odd = "data.train=other.npz", "optimizer.lr=0.5"
    _, errors = finish(start("-n", 1, *fit, *odd, ":", "-n", 2, *fit, cwd=tmp_path), 2)
    assert re.search(r"rank 0 differs from rank 1:\n  data.train: .*\n  optimizer.lr: 0.02 -> 0.5", errors)


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"], ids=["kill", "stop"])
def test_after_a_signal_to_one_rank_the_run_resumes_to_the_same_files(name, trainkit, tmp_path):
    fit = "fit", write_tiny_project(tmp_path), *SETTINGS, "fit.epochs=40"
    job = start("-n", 2, *TRAINKIT, *fit, "--out", "parts", cwd=tmp_path)
    pid = next(int(match[1]) for line in job.stderr if (match := re.search(r"1: \S+ pid (\d+)", line)))
    while not (tmp_path / "parts/checkpoints/last.safetensors").exists() and job.poll() is None:
        time.sleep(0.005)
    os.kill(pid, signal.Signals[name])
    assert finish(job, None)[1].count("Stopped and saved") == (name == "SIGTERM")
    assert "Resuming" in trainkit("resume", "parts").err
    trainkit(*fit, "--out", "whole")
    assert result(tmp_path / "parts") == result(tmp_path / "whole")


def test_ranks_that_start_on_an_empty_kernel_cache_leave_it_whole(tmp_path):
    fit = "fit", write_tiny_project(tmp_path), "model={layers: [Flatten, {type: Linear, out_features: 3}]}", SETTINGS[0]
    # Both runs need the same kernels only on the same number of threads, as a lone thread has no workers' loop.
    cache = {"TRAINKIT_CACHE": str(tmp_path / "cache"), "TRAINKIT_NUM_THREADS": "2"}
    finish(start("-n", 3, *TRAINKIT, *fit, "--out", "3", cwd=tmp_path, **cache))
    assert "Compiling" not in finish(start_trainkit(*fit, "--out", "1", cwd=tmp_path, **cache))[1]
    assert result(tmp_path / "1") == result(tmp_path / "3")


@pytest.mark.parametrize(("hidden", "message"), [(True, "pip install mpi4py"), (False, "but MPI sees 1")])
def test_copies_that_cannot_talk_never_train(hidden, message, tmp_path):
    recipe = write_tiny_project(tmp_path)
    if hidden:
        (tmp_path / "mpi4py.py").write_text("raise ImportError('No module named mpi4py')")
    assert message in finish(start_trainkit("fit", recipe, cwd=tmp_path, SLURM_STEP_NUM_TASKS="4"), 2)[1]
    assert not (tmp_path / "runs").exists()


def test_a_launcher_that_does_not_count_its_ranks_is_noticed(tmp_path):
    if "HYDRA" not in finish(start("--version", cwd=tmp_path))[0]:
        pytest.skip("-pmi-port is an option of MPICH's launcher")
    fit = "fit", write_tiny_project(tmp_path), SETTINGS[0], "fit.epochs=1"
    assert "2 ranks" in "".join(finish(start("-pmi-port", "-n", 2, *TRAINKIT, *fit, cwd=tmp_path)))
