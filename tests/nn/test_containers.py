import pytest

import trainkit as tk
from tests.nn.same import bits
from trainkit import nn

LISTS = {
    "Sequential": (lambda items: nn.Sequential(*items), nn.ReLU),
    "ModuleList": (nn.ModuleList, nn.ReLU),
    "ParameterList": (nn.ParameterList, lambda: nn.Parameter(tk.ones(1))),
}


def ids(items):
    return [id(item) for item in items]


@pytest.mark.parametrize(("container", "new"), LISTS.values(), ids=LISTS)
def test_a_listing_behaves_as_a_list(container, new):
    model = [new() for _ in range(12)]
    listing, extra = container(model), [new() for _ in range(6)]
    for items in model, listing:
        items.append(extra[0])
        items.insert(-2, extra[1])
        items[3] = extra[2]
        items.extend(iter(extra[3:5]))
        del items[1:3]
        items.insert(0, items.pop(4))
        items += extra[5:]
    assert ids(listing) == ids(model)
    assert ids(listing[2::3]) == ids(model[2::3])
    assert type(listing[1:]) is type(listing)
    assert listing[-1] is model[-1]
    named = [*listing.named_children(), *listing.named_parameters()]
    assert [name for name, _ in named] == [str(place) for place in range(len(model))]


@pytest.mark.parametrize("intruder", [nn.ReLU, None, [nn.ReLU()]], ids=["a class", "None", "a list"])
@pytest.mark.parametrize("kind", ["Sequential", "ModuleList"])
def test_a_refused_item_leaves_the_listing_whole(kind, intruder):
    layers = [nn.ReLU(), nn.Tanh()]
    listing = LISTS[kind][0](layers)
    with pytest.raises(TypeError, match="holds modules"):
        listing.insert(1, intruder)
    assert list(listing) == layers


def test_sequential_with_names():
    model = nn.Sequential({"first": nn.Linear(2, 3), "act": nn.ReLU(), "last": nn.Linear(3, 1)})
    x = tk.randn(4, 2)
    assert list(model[1:].state_dict()) == ["last.weight", "last.bias"]
    assert bits(model(x)) == bits(model.last(model.first(x).relu())) == bits((model[:1] + model[1:])(x))


def test_a_layer_given_twice_runs_twice():
    double = nn.Linear(1, 1, bias=False)
    nn.init.constant_(double.weight, 2)
    model = nn.Sequential(double, double)
    assert model(tk.ones(1)).item() == 4
    assert len(list(model.parameters())) == 1


@pytest.mark.parametrize(
    ("container", "new", "suffix"),
    [(nn.ModuleDict, lambda: nn.Linear(1, 1, bias=False), ".weight"), (nn.ParameterDict, lambda: tk.ones(1), "")],
)
def test_a_dict_keeps_its_order(container, new, suffix):
    named = container({"b": new(), "a": new()})
    named["c"] = new()
    named.update([("d", new())])
    del named["a"]
    assert list(named) == list(named.keys()) == [key for key, _ in named.items()] == ["b", "c", "d"]
    assert [name for name, _ in named.named_parameters()] == [key + suffix for key in "bcd"]
    assert "b" in named and "a" not in named
    assert named["c"] is named.c is list(named.values())[1]
    with pytest.raises(KeyError):
        named["training"]
    named.clear()
    assert len(named) == 0


def test_residual():
    main, shortcut, x = nn.Linear(3, 3), nn.Linear(3, 3), tk.randn(2, 3)
    assert bits(nn.Residual(main)(x)) == bits(main(x) + x)
    block = nn.Residual([main, nn.ReLU()], [shortcut])
    assert bits(block(x)) == bits(main(x).relu() + shortcut(x))
    assert list(block.state_dict()) == ["layers.0.weight", "layers.0.bias", "shortcut.0.weight", "shortcut.0.bias"]


def test_residual_does_not_broadcast():
    with pytest.raises(tk.ShapeError, match=r"\(2, 1\), to its shortcut's, \(2, 3\)"):
        nn.Residual(nn.Linear(3, 1))(tk.ones(2, 3))
