import concurrent.futures
import pickle

import numpy as np
import pytest

import trainkit as tk
from trainkit import nn
from trainkit.core import observers
from trainkit.core.observers import Observer, announce, observing


class Log(Observer):
    def __init__(self):
        self.events = []

    def note(self, event, subject):
        self.events.append(f"{event} {type(subject).__name__}")

    def before_forward(self, op, args):
        self.note("forward", op)

    def after_forward(self, op, args, outputs):
        self.note(f"{len(outputs)} from", op)

    def before_backward(self, op, grad):
        self.note("backward", op)

    def after_backward(self, op):
        self.note("done", op)

    def module_entered(self, module, args):
        self.note("enter", module)

    def module_left(self, module, output):
        self.note("leave", module)

    def values_read(self, tensor, how):
        self.events.append(how)

    def changed_in_place(self, tensor, source):
        self.events.append(f"changed {tensor.shape}")

    def announced(self, label, tensor):
        self.events.append(label)


def test_events_come_in_order():
    layer, x = nn.Tanh(), tk.ones(2, requires_grad=True)
    with observing(Log()) as log:
        first, _ = layer(x).chunk(2)
        announce("the loss", first)
        first.backward()
    layer(x)
    assert [event for event in log.events if event != "numpy"] == [
        *("enter Tanh", "forward Tanh", "1 from Tanh", "leave Tanh", "forward Split", "2 from Split", "the loss"),
        *("backward Output", "done Output", "backward Split", "done Split", "backward Tanh", "done Tanh"),
    ]


@pytest.mark.parametrize("needed", [True, False])
def test_layers_are_fused_unless_the_observer_needs_each(needed):
    model, log = nn.Sequential(nn.Linear(2, 2), nn.ReLU()), Log()
    log.needs_every_layer = needed
    with observing(log):
        model(tk.ones(1, 2))
    assert ("leave ReLU" in log.events) == needed


def test_every_way_to_the_values_is_reported_and_looking_at_shapes_is_not():
    x = tk.tensor([1])
    with observing(Log()) as log:
        x.numpy(), x.array, x.item(), x.tolist(), np.asarray(x), bool(x), float(x), int(x), [0, 1][x]
        x.shape, x.dtype, x.detach(), len(x), repr(x)
    assert log.events == ["numpy", "array", "item", "tolist", "NumPy", "`if` or bool", "float", "int", "as an index"]


def test_a_write_through_a_view_is_reported_for_its_root():
    x, log = tk.zeros(2, 3), Log()
    log.needs_writes_as_ops = True
    with observing(log):
        x[0][1:] = 7
    assert log.events.count("changed (2, 3)") == 1
    assert x.tolist() == [[0, 7, 7], [0, 0, 0]]


def test_other_threads_report_reads_only():
    with observing(Log()) as log, concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: nn.Tanh()(tk.ones(1)).item()).result()
    assert log.events == ["item"]


def test_an_error_ends_the_observation():
    with pytest.raises(ZeroDivisionError), observing(Log()):
        divmod(1, 0)
    assert not observers.active


def test_a_pickle_that_holds_its_values_under_array_loads():
    old = pickle.dumps(tk.ones(2), protocol=0).replace(b"V_array", b"Varray")
    assert b"Varray" in old and (pickle.loads(old) + 1).tolist() == [2, 2]
