"""PyTorch's import paths resolve, what means nothing on a CPU does nothing, and a name that is lacking says so."""

import importlib
import re

import pytest

import trainkit as tk
from scripts import write_missing_names
from trainkit import nn
from trainkit._lacking import pytorch_names
from trainkit._pytorch_paths import PATHS
from trainkit.optim.optimizer import required
from trainkit.utils.data import RandomSampler


@pytest.mark.parametrize(
    ("statement", "meant"),
    [
        ("from trainkit.nn.parameter import Parameter as found", nn.Parameter),
        ("from trainkit.nn.modules.module import Module as found", nn.Module),
        ("from trainkit.nn.modules.conv import *; found = Conv2d", nn.Conv2d),
        ("found = tk.nn.modules.sparse.Embedding", nn.Embedding),
        ("from trainkit.nn.parallel import DataParallel as found", nn.DataParallel),
        ("from trainkit.utils.data.dataloader import default_collate as found", tk.utils.data.default_collate),
        ("from trainkit.utils.data.sampler import Sampler as found", tk.utils.data.Sampler),
        ("from trainkit.autograd.function import Function as found", tk.autograd.Function),
        ("from trainkit.optim.adam import Adam as found", tk.optim.Adam),
        ("from trainkit.optim.lr_scheduler import _LRScheduler as found", tk.optim.lr_scheduler.LRScheduler),
        ("found = tk.distributions.normal.Normal", tk.distributions.Normal),
        ("import trainkit.backends.cuda as found", tk.backends.cuda),
        ("import trainkit.cuda.amp as found", tk.cuda.amp),
        ("found = tk.random.manual_seed", tk.manual_seed),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pytorchs_paths_lead_to_our_names(statement, meant):
    exec(statement, names := {"tk": tk})
    assert names["found"] is meant


def test_every_path_imports_and_hides_no_module_of_ours():
    for path in PATHS:
        assert not hasattr(importlib.import_module(f"trainkit.{path}"), "no_such_name")
    assert nn.conv.__name__ == "trainkit.nn.conv"
    assert isinstance(nn.BatchNorm2d(1), nn.modules.batchnorm._BatchNorm) and nn.modules.utils._pair(3) == (3, 3)


def test_every_lacking_name_says_so():
    lacking = 0
    for path, names in pytorch_names().items():
        namespace = tk.ones(1, 1) if path == "Tensor" else write_missing_names.namespace_at(path)
        for name in names if namespace is not None else ():
            try:
                getattr(namespace, name)
            except AttributeError as error:
                lacking += 1
                assert re.match(f"trainkit lacks PyTorch's .*{name}.*docs/missing.md|a model has no", str(error))
    assert lacking > 100


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("tk.float64", AttributeError, "no float64"),
        ("tk.nn.Linear(1, 1).double()", AttributeError, "no float64"),
        ("tk.ones(1).to_sparse()", AttributeError, "no sparse tensors"),
        ("tk.ones(1).cuda()", AttributeError, "CPU only"),
        ("tk.autograd.gradgradcheck", AttributeError, "no gradients of gradients"),
        ("tk.onnx.export", AttributeError, "to_onnx"),
        ("from trainkit import complex64", ImportError, "lacks PyTorch's complex64"),
        ("from trainkit.nn.functional import grouped_mm", ImportError, "lacks PyTorch's nn.functional.grouped_mm"),
        ("from trainkit.optim import SparseAdam", ImportError, "lacks PyTorch's optim.SparseAdam"),
        ("import trainkit.fx", ImportError, "lacks PyTorch's fx"),
        ("import trainkit.nonsense", ImportError, "No module named"),
        ("tk.nn.Nonsense", AttributeError, "'trainkit.nn' has no attribute 'Nonsense'"),
        ("tk.distributed.init_process_group('gloo')", tk.InputError, "ranks.md"),
        ("tk.nn.parallel.DistributedDataParallel(tk.nn.ReLU())", tk.InputError, "ranks.md"),
        ("tk.set_default_dtype(tk.half)", tk.InputError, "always float32"),
        ("tk.ones(1).clone(memory_format='last')", tk.InputError, "channels_last"),
    ],
)
def test_what_is_left_out_is_explained(statement, error, message):
    with pytest.raises(error, match=message):
        exec(statement, {"tk": tk})


def test_a_lacking_method_is_not_offered_and_its_name_is_free():
    x = tk.ones(1)
    assert "to_sparse" not in dir(x) and "sum" in dir(x)
    x.to_sparse = 3
    assert x.to_sparse == 3


def test_the_list_in_the_docs_is_current():
    assert write_missing_names.PAGE.read_text(encoding="utf-8") == write_missing_names.page(), "run `make reference`"


def trained(step):
    tk.manual_seed(0)
    model, x = nn.Sequential(nn.Conv2d(2, 2, 1), nn.Flatten(), nn.Linear(8, 1)), tk.randn(3, 2, 2, 2)
    step(model, x, tk.optim.SGD(model.parameters(), lr=0.1))
    return [parameter.tolist() for parameter in model.parameters()]


def plain_step(model, x, optimizer):
    model(x).sum().backward()
    optimizer.step()


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_the_habits_of_gpu_scripts_change_no_bit(device):
    def step(model, x, optimizer):
        tk.set_float32_matmul_precision("high")
        model = tk.compile(nn.DataParallel(tk.jit.script(model)), mode="max-autotune")
        assert next(iter(model.state_dict())) == "module.0.weight"
        x = x.pin_memory().to("cpu", memory_format=tk.channels_last).contiguous(memory_format=tk.channels_last)
        scaler = tk.amp.GradScaler(device)
        with tk.cuda.amp.autocast(), tk.amp.autocast("cuda", dtype=tk.float16):
            loss = tk.compile(dynamic=True)(tk.jit.ignore(tk.sum))(model.to(memory_format=tk.channels_last)(x))
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        tk.cuda.synchronize()
        assert scaler.get_scale() == (65536 if device == "cpu" else 1)

    assert trained(step) == trained(plain_step)


def test_a_scaler_that_is_on_skips_a_step_that_overflowed():
    weight, scaler = nn.Parameter(tk.ones(1)), tk.amp.GradScaler("cpu")
    scaler.scale((weight * 1e38).sum()).backward()
    scaler.step(tk.optim.SGD([weight], lr=1))
    scaler.update()
    assert (weight.item(), scaler.get_scale()) == (1, 32768)


def test_anomaly_detection_names_the_op_and_its_line():
    x = tk.zeros(1, requires_grad=True)
    with tk.autograd.detect_anomaly(), pytest.raises(RuntimeError, match=r"Sqrt, called at .*test_names.py:\d+, gave"):
        (x.sqrt() * 0).backward()
    (x.sqrt() * 0).backward()
    assert x.grad.isnan()


def test_the_shares_of_a_distributed_sampler_cover_the_data():
    shares = [list(tk.utils.data.DistributedSampler(range(7), 3, rank)) for rank in range(3)]
    assert [len(share) for share in shares] == [3, 3, 3] and {*shares[0], *shares[1], *shares[2]} == set(range(7))


def test_a_random_sampler_can_be_endless_or_go_round_again():
    endless = tk.utils.data.DataLoader(range(50), 50, sampler=RandomSampler(range(50), True, 10**10))
    assert 20 < len(set(next(iter(endless)).tolist())) < 45 and not endless._shuffles()
    twice = list(RandomSampler(range(4), num_samples=9))
    assert sorted(twice[:4]) == sorted(twice[4:8]) == [0, 1, 2, 3] and len(twice) == 9


def test_inference_mode_takes_a_flag():
    for context, records in (tk.inference_mode(True), False), (tk.inference_mode(mode=False), True):
        with context:
            assert tk.is_grad_enabled() == records
    assert tk.inference_mode(tk.is_grad_enabled)() is False


def test_grad_takes_lists():
    x = tk.ones(2, requires_grad=True)
    assert tk.autograd.grad([x * 2, x.sum()], [x], [tk.tensor([1.0, 3]), None])[0].tolist() == [3, 7]
    assert tk.autograd.grad(x * 2, x, [tk.ones(2)])[0].tolist() == [2, 2]


def test_a_required_setting_must_be_given():
    weights = [nn.Parameter(tk.ones(1))]
    assert tk.optim.Optimizer([{"params": weights, "lr": 2}], {"lr": required}).param_groups[0]["lr"] == 2
    with pytest.raises(tk.InputError, match="lr must be given"):
        tk.optim.Optimizer(weights, {"lr": required})


def test_channels_last_is_told_from_the_strides():
    images = tk.ones(2, 3, 4, 5)
    assert [x.is_contiguous(memory_format=tk.channels_last) for x in (images, images.movedim(-1, 1))] == [False, True]


def test_the_summary_writer_takes_tensors(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from trainkit.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("loss", tk.tensor(0.5, requires_grad=True), 7)
        writer.add_image("picture", img_tensor=tk.rand(3, 4, 6))
    log = EventAccumulator(str(tmp_path)).Reload()
    assert (log.Scalars("loss")[0].step, log.Scalars("loss")[0].value, log.Images("picture")[0].width) == (7, 0.5, 6)


@pytest.mark.parametrize("make", [tk.tensor, tk.Tensor, tk.FloatTensor], ids=["tensor", "Tensor", "FloatTensor"])
def test_a_listed_tensor_of_one_value_counts_as_a_number(make):
    assert make([tk.ones(1), tk.zeros(1)]).tolist() == [1, 0]
    assert make([[tk.ones(1, 1)], [tk.zeros(1, 1)]]).tolist() == [[1], [0]]
    assert make([tk.ones(2), tk.ones(2)]).shape == (2, 2) and make(tk.ones(1, 1)).shape == (1, 1)
