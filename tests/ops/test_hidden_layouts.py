"""Weights and images lie in other orders than PyTorch's, which must not show in what is a view and what is a copy."""

import copy
import pickle

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from trainkit import nn


def with_gradient():
    layer = nn.Linear(6, 4)
    layer(tk.randn(3, 6)).sum().backward()
    return layer


SOURCES = {
    "weight": lambda: nn.Linear(6, 4).weight.data,
    "kernel": lambda: nn.Conv2d(2, 3, 2).state_dict()["weight"],
    "gradient": lambda: with_gradient().weight.grad,
    "images": lambda: tk.cat([tk.randn(2, 1, 2, 3)] * 2, 1),
}
NAMES = {"tk": tk, "nn": nn, "np": np}


@pytest.fixture(params=SOURCES)
def hidden(request):
    tensor = SOURCES[request.param]()
    assert not tensor.numpy().flags.c_contiguous and tensor.all()
    return tensor


@pytest.mark.parametrize(
    "write",
    [
        "x.flatten()[:] = 0",
        "x.reshape(3, -1).mul_(0)",
        "x.contiguous().zero_()",
        "x.view(-1).detach().view(2, -1).data.t().zero_()",
        "x.t().t().reshape(-1).zero_() if x.ndim == 2 else x.mT.mT.reshape(-1).zero_()",
        "x[None].expand(1, *x.shape).flatten().zero_()",
        "nn.init.zeros_(x.flatten())",
        "for row in tk.arange(len(x)): x[row].flatten()[...] = 0",
        "for part in x.flatten().chunk(5): part.data.zero_()",
        "x.flatten().numpy()[:] = 0",
        "x.flatten().array[:] = 0",
        "x.flatten().numpy().reshape(2, -1).T.fill(0)",
        "a = x.contiguous().numpy(); a *= 0",
        "a = x.view(-1).numpy(); np.multiply(a, 0, out=a)",
        "a = x.view(-1).numpy(); x[0] = 0; a[x[0].numel() :] = 0",
        "np.copyto(x.view(-1).numpy(), 0)",
        "flat = x.view(-1); x.numpy()[0] = 0; flat[x[0].numel() :] = 0",
    ],
)
def test_a_write_to_a_view_arrives(hidden, write):
    exec(write, NAMES | {"x": hidden})
    assert not hidden.any()


@pytest.mark.parametrize(
    "derive",
    [
        "x.transpose(0, 1).flatten()",
        "x.movedim(0, -1).contiguous()",
        "x.movedim(1, -1).reshape(-1) if x.ndim == 4 else x.T.reshape(-1)",
        "x[:, :1].contiguous()",
        "x.flatten().numpy().copy()",
        "x.flatten().numpy() * 1",
        "x.flatten().numpy()[[0, 1]]",
    ],
)
def test_what_pytorch_copies_is_a_copy(hidden, derive):
    result = eval(derive, {"x": hidden})
    result[...] = 0
    assert hidden.all() and type(result) in (tk.Tensor, np.ndarray)


@pytest.mark.parametrize("derive", [lambda x: x * 2, tk.clone, tk.ones_like, lambda x: tk.from_numpy(x.numpy())])
def test_a_result_keeps_a_transposes_order(derive):
    result = derive(tk.ones(2, 3).t())
    result.flatten().zero_()
    assert result.all()


def test_a_view_follows_a_write_by_numpy(hidden):
    flat = hidden.flatten()
    hidden.numpy()[...] = 0
    assert not flat.any()


def test_a_model_that_ends_in_a_tied_copy_trains_and_predicts():
    model, x = nn.Sequential(nn.Conv2d(1, 2, 2), nn.Flatten()), tk.randn(8, 1, 3, 3)
    trainer = tk.Trainer(model, loss=nn.CrossEntropyLoss(), optimizer=tk.optim.SGD(model.parameters()))
    trainer.fit((x, tk.arange(8)), epochs=1, batch_size=4)
    assert np.array_equal(trainer.predict(x), model(x).numpy())


def test_a_view_follows_training():
    layer = with_gradient()
    optimizer = tk.optim.SGD(layer.parameters(), lr=1, momentum=0.5)
    optimizer.step()
    wholes = layer.weight, layer.weight.grad, optimizer.state[layer.weight]["momentum_buffer"]
    views, before = [whole.flatten().detach() for whole in wholes], [whole.flatten().tolist() for whole in wholes]
    layer(tk.randn(3, 6)).sum().backward()
    optimizer.step()
    for whole, view, old in zip(wholes, views, before, strict=True):
        assert view.tolist() == whole.flatten().tolist() != old


def test_a_gradient_that_is_a_tied_copy_keeps_every_change():
    source, leaf = nn.Linear(2, 2).weight.data.fill_(1), tk.zeros(4, requires_grad=True)
    leaf.grad = source.flatten()
    leaf.sum().backward()
    assert source.tolist() == [[2, 2], [2, 2]]
    nn.utils.clip_grad_norm_(leaf, 2.0)
    assert leaf.grad.mul_(3).tolist() == pytest.approx([3] * 4)


def test_a_detached_view_changes_values_and_no_history():
    x = tk.ones(2, 2, 1, 2, requires_grad=True)
    images = tk.cat([x, x], 1)
    images.flatten().detach().mul_(3)
    images.sum().backward()
    assert images.eq(3).all() and x.grad.eq(2).all()


def test_flattened_images_can_change_although_their_op_saved_them():
    x = tk.ones(2, 2, 1, 2, requires_grad=True)
    F.relu(tk.cat([x, x], 1)).flatten(1).mul_(3).sum().backward()
    assert x.grad.eq(6).all()


def test_a_tied_array_is_stored_as_an_ordinary_one(hidden, tmp_path):
    array = hidden.flatten().numpy()
    tk.save({"array": array, "tensor": hidden.flatten()}, tmp_path / "file")
    loaded = tk.load(tmp_path / "file")
    for twin in pickle.loads(pickle.dumps(array)), copy.deepcopy(array), loaded["array"], loaded["tensor"].numpy():
        assert type(twin) is np.ndarray and twin.tolist() == array.tolist()


def test_a_view_keeps_the_place_that_its_index_had():
    x, place = tk.zeros(3, 2), tk.tensor(0)
    row, rest = x[place], x[place:]
    place += 1
    x += tk.arange(3)[:, None]
    assert (row.tolist(), len(rest.tolist())) == ([0, 0], 3)
