import pytest

import trainkit as tk
import trainkit.nn.functional as F
from scripts.write_stubs import stubs
from trainkit.errors import ArgumentError
from trainkit.ops import declaration
from trainkit.ops.declaration import DECLARED, public
from trainkit.support.arguments import Count


@pytest.fixture
def declared(monkeypatch):
    """Take whatever the test declares off `Tensor` again."""
    tables = {namespace: {} for namespace in DECLARED}
    monkeypatch.setattr(declaration, "DECLARED", tables)
    yield tables
    for name in tables["Tensor"]:
        delattr(tk.Tensor, name)


def test_one_declaration_gives_every_name_and_checks_arguments(declared):
    @public("tk", "Tensor", "F.double_it", operator="lshift", in_place=True)
    def shifted(input, bits: Count = 1):
        return input * 2**bits

    assert declared["tk"] == {"shifted": shifted} and declared["F"] == {"double_it": shifted}
    x = same = tk.tensor([1, 3])
    assert x.shifted().tolist() == [2, 6] and (x << 2).tolist() == [4, 12] and x.tolist() == [1, 3]
    assert x.shifted_(bits=2) is x and x.tolist() == [4, 12]
    x <<= 1
    assert x is same and x.tolist() == [8, 24]
    with pytest.raises(ArgumentError, match="bits must be a whole number"):
        x.shifted(0)


def test_a_reflected_operator_swaps_its_operands():
    x = tk.tensor([2, 4])
    assert [(9 - x).tolist(), (9 // x).tolist(), (9 % x).tolist(), (3**x).tolist()] == [[7, 5], [4, 2], [1, 1], [9, 81]]


@pytest.mark.parametrize("name", ["tk.sum", "Tensor.sum", "Tensor.numpy"])
def test_a_name_cannot_be_declared_twice(name):
    with pytest.raises(ValueError, match=f"{name} is declared twice"):
        public(name)(lambda input: input)


def test_the_namespaces_offer_what_is_declared():
    assert F.__all__ == sorted(DECLARED["F"]) and set(DECLARED["tk"]) < set(tk.__all__)
    for namespace, owner in ("tk", tk), ("F", F):
        assert all(getattr(owner, name) is function for name, function in DECLARED[namespace].items())


def test_the_stubs_are_current():
    for path, text in stubs().items():
        assert path.read_text(encoding="utf-8") == text, "run `make reference`"
